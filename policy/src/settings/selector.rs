//! A node selector in settings.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::variables;
use crate::kubernetes::labels::{self, Labels};

/// Valid labels, written `a=b,c=d` or as a map.
#[derive(Clone, Debug, Default)]
pub struct Selector(pub Labels);

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm).map(Self)
    }
}

fn check(key: &str, value: &str) -> Result<(), String> {
    variables::check_key(key).and_then(|()| variables::check_value(value))
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("\"a=b,c=d\" or a map of labels")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Labels, E> {
        labels::parse_pairs(text, check).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Labels, A::Error> {
        let selector = Labels::deserialize(MapAccessDeserializer::new(map))?;
        selector.iter().try_for_each(|(key, value)| check(key, value)).map_err(A::Error::custom)?;
        Ok(selector)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Selector {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Selector".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "Labels, written `a=b,c=d` or as a map.",
            "type": ["string", "object"],
            "additionalProperties": {"type": "string"},
        })
    }
}

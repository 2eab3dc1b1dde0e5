//! Text to tree, in one pass.

use std::{borrow::Cow, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use super::{Json, Unreadable};

/// How far to open a document while parsing it. This only saves passes over the bytes: whatever
/// stays raw is opened when it is first needed. A list passes its shape on to its items.
#[derive(Clone, Copy)]
pub enum Shape {
    /// All levels.
    Everything,
    /// This level, and below it the named members.
    Only(&'static [(&'static str, Shape)]),
}

impl Shape {
    pub(crate) const TOP: Self = Self::Only(&[]);

    /// The members that are named at this level.
    pub fn members(self) -> &'static [(&'static str, Shape)] {
        match self {
            Self::Everything => &[],
            Self::Only(members) => members,
        }
    }

    /// The shape of one member, unless it is left raw.
    pub fn of_member(self, key: &str) -> Option<Self> {
        match self {
            Self::Everything => Some(self),
            Self::Only(members) => members.iter().find(|(name, _)| *name == key).map(|(_, shape)| *shape),
        }
    }
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str, shape: Shape) -> Result<Self, Unreadable> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let json = shape.deserialize(&mut parser)?;
        parser.end()?;
        Ok(json)
    }
}

impl<'a> DeserializeSeed<'a> for Shape {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<Json<'a>, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Shape {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Json<'a>, E> {
        Number::from_f64(value).map(Json::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::text(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json<'a>, E> {
        Ok(Json::text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Json<'a>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Json<'a>, A::Error> {
        let mut members = Vec::new();
        while let Some(Key(key)) = map.next_key()? {
            let value = match self.of_member(&key) {
                Some(shape) => map.next_value_seed(shape)?,
                None => Json::Raw(map.next_value()?),
            };
            members.push((key, value));
        }
        Ok(Json::Object(members))
    }
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

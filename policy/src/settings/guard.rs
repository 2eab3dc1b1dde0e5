//! `namespaceGuard` and `bindingGuard`, as they are written.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::Patterns;

/// `false` switches a guard off, `true` on, and a map says whom it trusts.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(untagged))]
pub enum Guard {
    /// While it is on, it trusts whoever has the right cluster-wide.
    Switch(bool),
    /// It is on, and trusts only these.
    Listed(Trusted),
}

/// Whom a guard trusts, besides `system:masters` and exempt users.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Trusted {
    /// Patterns of user names.
    pub trusted_users: Option<Patterns>,
    /// Patterns of group names.
    pub trusted_groups: Option<Patterns>,
    /// Also trust whoever has the right cluster-wide, as a guard does that is not written.
    pub cluster_wide: Option<bool>,
}

impl<'de> Deserialize<'de> for Guard {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Guard;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("false, or a map with trustedUsers, trustedGroups or clusterWide")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Guard, E> {
        Ok(Guard::Switch(is_on))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Guard, A::Error> {
        Trusted::deserialize(MapAccessDeserializer::new(map)).map(Guard::Listed)
    }
}

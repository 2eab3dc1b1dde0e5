//! When a toleration is valid, what it tolerates, and when it covers another.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Toleration;
use serde::{Deserialize, Serialize};

use super::labels;
use crate::{
    json::{Json, Unreadable},
    text::{Plain, Quoted},
};

pub(crate) const NO_SCHEDULE: &str = "NoSchedule";
pub(crate) const NO_EXECUTE: &str = "NoExecute";
const EQUAL: &str = "Equal";
const EXISTS: &str = "Exists";

/// A taint on a node.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Taint {
    /// A label key.
    pub key: String,
    /// A label value; may be left out.
    #[serde(default)]
    pub value: String,
    /// What happens to Pods that do not tolerate it.
    pub effect: Effect,
}

/// What a taint does to Pods that do not tolerate it.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[expect(missing_docs, reason = "Kubernetes' own names")]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoSchedule => NO_SCHEDULE,
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => NO_EXECUTE,
        }
    }
}

impl Taint {
    /// Whether the scheduler would let a Pod with this toleration past the taint.
    pub fn is_tolerated_by(&self, toleration: &Toleration) -> bool {
        let value = text(&toleration.value);
        self.has_key_and_effect_of(toleration)
            && match text(&toleration.operator) {
                "" | EQUAL => value == self.value,
                EXISTS => true,
                comparison @ ("Gt" | "Lt") => labels::meets(Some(&self.value), comparison, &[value.to_owned()]),
                _ => false,
            }
    }

    pub(crate) fn has_key_and_effect_of(&self, toleration: &Toleration) -> bool {
        let (key, effect) = (text(&toleration.key), text(&toleration.effect));
        (key.is_empty() || key == self.key) && (effect.is_empty() || effect == self.effect.name())
    }

    /// Whether it keeps Pods off, and does not merely discourage them.
    pub fn repels(&self) -> bool {
        self.effect != Effect::PreferNoSchedule
    }

    /// The narrowest toleration for it. `Exists` would let in other values of the same key.
    pub fn toleration(&self) -> Toleration {
        Toleration {
            key: Some(self.key.clone()),
            operator: Some(EQUAL.into()),
            value: Some(self.value.clone()).filter(|value| !value.is_empty()),
            effect: Some(self.effect.name().into()),
            toleration_seconds: None,
        }
    }
}

/// As `kubectl taint` writes it.
impl std::fmt::Display for Taint {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", Plain(&self.key), Plain(&self.value), self.effect.name())
    }
}

/// Go does not tell an absent string from an empty one.
fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn text_fields(toleration: &Toleration) -> [(&'static str, &str); 4] {
    let Toleration { key, operator, value, effect, .. } = toleration;
    [("key", text(key)), ("operator", text(operator)), ("value", text(value)), ("effect", text(effect))]
}

/// A toleration without the difference between absent and empty, for equality and sets.
pub fn identity(toleration: &Toleration) -> ([&str; 4], Option<i64>) {
    (text_fields(toleration).map(|(_, value)| value), toleration.toleration_seconds)
}

/// The value, if it tolerates only one.
pub fn single_value(toleration: &Toleration) -> Option<&str> {
    matches!(text(&toleration.operator), "" | EQUAL).then(|| text(&toleration.value))
}

/// Whether it has only the operators, fields and keys that Kubernetes has today. A later one may tolerate anything.
pub(crate) fn is_interpretable(toleration: &Toleration) -> bool {
    matches!(text(&toleration.operator), "" | EQUAL | EXISTS | "Gt" | "Lt") && !text(&toleration.key).contains('*')
}

/// A field that we do not know may change what the operator means, so it is kept as a part of that. The toleration
/// then covers no other, and equals only one that is written alike.
pub(crate) fn keep_unknown_fields(toleration: &mut Toleration, written: &mut Json) -> Result<(), Unreadable> {
    for (field, value) in written.members()? {
        if !matches!(field.as_ref(), "key" | "operator" | "value" | "effect" | "tolerationSeconds") && !value.is_null()
        {
            let operator = toleration.operator.get_or_insert_with(|| EQUAL.into());
            *operator += &format!(" with {field}: {}", value.canonical()?);
        }
    }
    Ok(())
}

/// The toleration of every taint.
pub(crate) fn of_everything() -> Toleration {
    exists("", "", None)
}

/// A toleration for every value of a key.
pub fn exists(key: &str, effect: &str, seconds: Option<i64>) -> Toleration {
    Toleration {
        key: Some(key.into()),
        operator: Some(EXISTS.into()),
        value: None,
        effect: Some(effect.into()),
        toleration_seconds: seconds,
    }
}

pub(crate) fn to_json(toleration: &Toleration) -> Json<'static> {
    let texts = text_fields(toleration).into_iter().filter(|(_, value)| !value.is_empty());
    let seconds = toleration.toleration_seconds.map(|seconds| ("tolerationSeconds", Json::Number(seconds.into())));
    Json::object(texts.map(|(name, value)| (name, Json::text(value.to_owned()))).chain(seconds))
}

/// As it would be written in a manifest.
pub fn describe(toleration: &Toleration) -> String {
    let texts = text_fields(toleration).into_iter().filter(|(_, value)| !value.is_empty());
    let seconds = toleration.toleration_seconds.map(|seconds| format!("tolerationSeconds: {seconds}"));
    let fields: Vec<_> = texts.map(|(name, value)| format!("{name}: {}", Plain(value))).chain(seconds).collect();
    format!("{{{}}}", fields.join(", "))
}

/// Why the API server would refuse a Pod with this toleration.
pub(crate) fn check(toleration: &Toleration) -> Result<(), String> {
    let ([key, operator, value, effect], seconds) = identity(toleration);
    match operator {
        "" | EQUAL => labels::check_value(value)?,
        EXISTS if value.is_empty() => {}
        EXISTS => return Err("operator Exists takes no value".into()),
        // Newer clusters compare numbers; whether this one does is for its API server to say.
        "Gt" | "Lt" => {}
        other => return Err(format!("operator {} should be Equal or Exists", Quoted(other))),
    }
    match key {
        "" if operator != EXISTS => return Err("a toleration without a key needs operator Exists".into()),
        "" => {}
        key => labels::check_key(key)?,
    }
    match effect {
        NO_EXECUTE => Ok(()),
        "" | NO_SCHEDULE | "PreferNoSchedule" if seconds.is_none() => Ok(()),
        "" | NO_SCHEDULE | "PreferNoSchedule" => Err("tolerationSeconds needs effect NoExecute".into()),
        other => Err(format!("effect {} should be NoSchedule, PreferNoSchedule or NoExecute", Quoted(other))),
    }
}

/// For each toleration, whether `earlier` lacks it.
pub fn new_since<'a>(earlier: &'a [Toleration], list: impl Iterator<Item = &'a Toleration>) -> Vec<bool> {
    let mut known = BTreeSet::new();
    known.extend(earlier.iter().map(identity));
    list.map(|toleration| !known.contains(&identity(toleration))).collect()
}

/// Decides which tolerations cover which. Every pair may be compared, so strings are numbered
/// first: the cost then does not depend on how long a tenant makes them.
#[derive(Default)]
pub(crate) struct Coverage<'a>(BTreeMap<&'a str, u32>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Entry {
    key: u32,
    operator: u32,
    value: u32,
    effect: u32,
    seconds: Option<i64>,
}

impl<'a> Coverage<'a> {
    pub fn entry(&mut self, toleration: &'a Toleration) -> Entry {
        let (texts, seconds) = identity(toleration);
        let [key, operator, value, effect] = texts.map(|text| self.number(text));
        Entry { key, operator, value, effect, seconds }
    }

    fn number(&mut self, text: &'a str) -> u32 {
        let next = Entry::FIRST_FREE + self.0.len() as u32;
        match text {
            "" => Entry::EMPTY,
            EQUAL => Entry::EQUAL,
            EXISTS => Entry::EXISTS,
            NO_EXECUTE => Entry::NO_EXECUTE,
            NO_SCHEDULE => Entry::NO_SCHEDULE,
            other => *self.0.entry(other).or_insert(next),
        }
    }
}

impl Entry {
    const EMPTY: u32 = 0;
    const EQUAL: u32 = 1;
    const EXISTS: u32 = 2;
    const NO_EXECUTE: u32 = 3;
    const NO_SCHEDULE: u32 = 4;
    const FIRST_FREE: u32 = 5;

    /// Upstream's `isSuperset`, which does not take `other`'s omitted operator for Equal.
    pub fn covers(&self, other: &Self) -> bool {
        let key = self.key == other.key || (self.key == Self::EMPTY && self.operator == Self::EXISTS);
        let effect = self.effect == other.effect || self.effect == Self::EMPTY;
        let time = match self.seconds {
            Some(limit) if self.effect == Self::NO_EXECUTE => other.seconds.is_some_and(|seconds| seconds <= limit),
            _ => true,
        };
        let value = match self.operator {
            Self::EXISTS => true,
            Self::EQUAL | Self::EMPTY => other.operator == Self::EQUAL && other.value == self.value,
            _ => false,
        };
        key && ((effect && time && value) || self == other)
    }

    pub fn with_default_operator(self) -> Self {
        Self { operator: if self.operator == Self::EMPTY { Self::EQUAL } else { self.operator }, ..self }
    }
}

/// Whether `list` tolerates all that `toleration` does, and for as long.
pub fn is_covered(toleration: &Toleration, list: &[Toleration]) -> bool {
    let mut coverage = Coverage::default();
    let entry = coverage.entry(toleration).with_default_operator();
    list.iter().any(|other| coverage.entry(other).covers(&entry))
}

/// For each toleration, whether it survives upstream's merge: it goes if a kept one covers it, or
/// a later, different one does.
pub fn survivors<'a>(list: impl Iterator<Item = &'a Toleration>) -> Vec<bool> {
    let mut coverage = Coverage::default();
    let entries: Vec<Entry> = list.map(|toleration| coverage.entry(toleration)).collect();
    let mut kept: Vec<Entry> = Vec::new();
    let decide = |(index, entry): (usize, &Entry)| {
        let mut later = entries.iter().skip(index + 1);
        let keep =
            !kept.iter().any(|other| other.covers(entry)) && !later.any(|other| other.covers(entry) && other != entry);
        kept.extend(keep.then_some(entry));
        keep
    };
    entries.iter().enumerate().map(decide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{taint, toleration};

    #[test]
    fn tolerates_as_the_scheduler_does() {
        for (text, expected) in [
            ("team=7:NoSchedule", true),
            ("team=7", true),
            ("team", true),
            ("", true),
            ("team>6", true),
            ("team>7", false),
            ("team=8", false),
            ("team:NoExecute", false),
            ("other", false),
        ] {
            assert_eq!(taint("team=7:NoSchedule").is_tolerated_by(&toleration(text)), expected, "{text}");
        }
    }

    #[test]
    fn a_wider_toleration_covers_a_narrower_one_and_not_the_reverse() {
        let lasting = |seconds| exists("a", NO_EXECUTE, seconds);
        for (wide, narrow) in [
            (toleration(""), toleration("a")),
            (toleration("a"), toleration("a=b")),
            (toleration("a=b"), toleration("a=b:NoSchedule")),
            (lasting(None), lasting(Some(60))),
            (lasting(Some(60)), lasting(Some(59))),
        ] {
            let mut coverage = Coverage::default();
            let (a, b) = (coverage.entry(&wide), coverage.entry(&narrow));
            assert!(a.covers(&b) && !b.covers(&a), "{} and {}", describe(&wide), describe(&narrow));
        }
    }

    #[test]
    fn merging_keeps_the_first_of_equals_and_the_widest_of_others() {
        let list = ["a=1", "b=1", "b=1", "a"].map(toleration);
        assert_eq!(survivors(list.iter()), [false, true, false, true]);
    }
}

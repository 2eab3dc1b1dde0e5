//! The Namespace annotations that upstream's plugins read, and their syntax.

use k8s_openapi::api::core::v1::Toleration;
use serde::de::Error;

use super::{labels, tolerations};
use crate::{
    json::{Json, Shape, Unreadable},
    limits,
};

/// An annotation of a Namespace that places its Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Annotation {
    /// The labels that its Pods select.
    NodeSelector,
    /// The tolerations that they get.
    DefaultTolerations,
    /// The most that they may tolerate.
    TolerationsWhitelist,
}

impl Annotation {
    /// All three.
    pub const ALL: [Self; 3] = [Self::NodeSelector, Self::DefaultTolerations, Self::TolerationsWhitelist];

    /// As it is written in a Namespace.
    pub fn key(self) -> &'static str {
        match self {
            Self::NodeSelector => "scheduler.alpha.kubernetes.io/node-selector",
            Self::DefaultTolerations => "scheduler.alpha.kubernetes.io/defaultTolerations",
            Self::TolerationsWhitelist => "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
        }
    }

    /// How to write it, for someone who got it wrong.
    pub fn form(self) -> &'static str {
        match self {
            Self::NodeSelector => "comma-separated key=value pairs, such as env=prod,disk=ssd",
            _ => r#"a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]"#,
        }
    }

    /// Why `text` would make this annotation refuse Pods.
    pub fn check(self, text: &str) -> Result<(), String> {
        match self {
            Self::NodeSelector => labels::parse_selector(text).map(drop),
            Self::DefaultTolerations => parse_tolerations(text)?.iter().try_for_each(check_default),
            Self::TolerationsWhitelist => parse_tolerations(text).map(drop),
        }
    }
}

pub fn check_default(toleration: &Toleration) -> Result<(), String> {
    let invalid = |problem| format!("{} would make the Pod invalid: {problem}", tolerations::describe(toleration));
    tolerations::check(toleration).map_err(invalid)
}

/// Reads a toleration annotation as Go's `encoding/json` does: field names in any letter case,
/// unknown fields and nulls ignored, and the last duplicate wins.
pub fn parse_tolerations(text: &str) -> Result<Vec<Toleration>, String> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let read = || {
        let mut list = Json::parse(text, Shape::TOP)?;
        let items = list.items()?;
        if items.len() > limits::TOLERATIONS {
            let (count, limit) = (items.len(), limits::TOLERATIONS);
            return Err(Unreadable::custom(format_args!("it has {count} tolerations, over the limit of {limit}")));
        }
        let numbered = items.iter_mut().enumerate();
        numbered.map(|(index, item)| read_like_go(item).map_err(|error| error.in_item(index))).collect()
    };
    read().map_err(|error: Unreadable| error.to_string())
}

fn read_like_go(item: &mut Json) -> Result<Toleration, Unreadable> {
    // Go folds these two non-ASCII letters as well.
    let fold = |c: char| match c {
        '\u{212a}' => 'k',
        '\u{17f}' => 's',
        other => other.to_ascii_lowercase(),
    };
    let mut toleration = Toleration::default();
    for (name, value) in item.members()? {
        let needs_folding = !name.bytes().all(|byte| byte.is_ascii_lowercase());
        let folded: Option<String> = needs_folding.then(|| name.chars().map(fold).collect());
        let field = match folded.as_deref().unwrap_or(name) {
            "key" => &mut toleration.key,
            "operator" => &mut toleration.operator,
            "value" => &mut toleration.value,
            "effect" => &mut toleration.effect,
            "tolerationseconds" => {
                // A pointer in Go, so null clears it.
                toleration.toleration_seconds = match value {
                    Json::Raw(raw) if raw.get() == "-0" => Some(0),
                    value => value.read().map_err(|error| error.under(name))?,
                };
                continue;
            }
            _ => continue,
        };
        if !value.is_null() {
            *field = value.read().map_err(|error| error.under(name))?;
        }
    }
    Ok(toleration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::tolerations::describe;

    fn read(text: &str) -> Result<String, String> {
        Ok(parse_tolerations(text)?.iter().map(describe).collect())
    }

    #[test]
    fn accepts_what_go_accepts() {
        for (text, expected) in [
            ("", ""),
            ("null", ""),
            ("[null]", "{}"),
            (r#"[{"KEY":"a","note":1e999}]"#, "{key: a}"),
            (r#"[{"\u212aey":"a"}]"#, "{key: a}"),
            (r#"[{"key":"a","Key":"b","key":null}]"#, "{key: b}"),
            (r#"[{"tolerationSeconds":5,"tolerationseconds":null}]"#, "{}"),
            (r#"[{"tolerationSeconds":-0}]"#, "{tolerationSeconds: 0}"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn rejects_what_go_rejects() {
        for (text, reason) in [
            (" ", "not valid JSON"),
            ("[] []", "not valid JSON"),
            ("{}", "expected a list, found an object"),
            ("[[]]", "[0]: expected an object, found a list"),
            (r#"[{"value":true,"value":"a"}]"#, "[0].value: expected a string, found a boolean; put it in quotes"),
            (r#"[{"tolerationSeconds":5.0}]"#, "expected a whole number"),
            (r#"[{"tolerationSeconds":9223372036854775808}]"#, "expected a whole number"),
        ] {
            let message = read(text).unwrap_err();
            assert!(message.contains(reason), "{text}: {message}");
        }
    }
}

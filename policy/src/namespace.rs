//! What the policy reads of a Namespace, and how it gets one.

use k8s_openapi::api::core::v1::Toleration;
use serde::{Deserialize, de::Error};

use crate::{
    json::{Json, Shape, Unreadable},
    kubernetes::labels::{self, Labels},
    limits,
    settings::Pool,
    wording::Quoted,
};

/// The policy's one need from outside. It asks at most once per request.
pub trait Namespaces {
    /// The Namespace as JSON, or why it could not be had.
    fn get(&self, name: &str) -> Result<String, String>;
}

impl<F: Fn(&str) -> Result<String, String>> Namespaces for F {
    fn get(&self, name: &str) -> Result<String, String> {
        self(name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Annotation {
    NodeSelector,
    DefaultTolerations,
    TolerationsWhitelist,
}

impl Annotation {
    pub const ALL: [Self; 3] = [Self::NodeSelector, Self::DefaultTolerations, Self::TolerationsWhitelist];

    pub fn key(self) -> &'static str {
        match self {
            Self::NodeSelector => "scheduler.alpha.kubernetes.io/node-selector",
            Self::DefaultTolerations => "scheduler.alpha.kubernetes.io/defaultTolerations",
            Self::TolerationsWhitelist => "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
        }
    }

    pub fn malformed(self, namespace: &str, problem: &str) -> String {
        let form = match self {
            Self::NodeSelector => "comma-separated key=value pairs, such as env=prod,disk=ssd",
            _ => r#"a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]"#,
        };
        format!(
            "annotation {} of Namespace {} is malformed: {problem}; write it as {form}",
            self.key(),
            Quoted(namespace)
        )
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
    use crate::kubernetes::tolerations::{check, describe};
    check(toleration).map_err(|problem| format!("{} would make the Pod invalid: {problem}", describe(toleration)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    pub name: String,
    generate_name: String,
    pub labels: Labels,
    annotations: Labels,
}

impl Namespace {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        const SHAPE: Shape = Shape::Only(&[(
            "metadata",
            Shape::Only(&[("labels", Shape::Everything), ("annotations", Shape::Everything)]),
        )]);
        Self::read(&Json::parse(text, SHAPE)?)
    }

    pub fn read(object: &Json) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Namespace,
        }
        let mut namespace = object.read::<Object>()?.metadata;
        if namespace.name.is_empty() {
            // The API server draws the five random characters after mutating admission.
            namespace.name = format!("{}xxxxx", namespace.generate_name);
        }
        // The API server keeps this label on every Namespace; a manifest does not have it yet.
        namespace.labels.insert("kubernetes.io/metadata.name".into(), namespace.name.clone());
        Ok(namespace)
    }

    pub fn has_generated_name(&self) -> bool {
        !self.generate_name.is_empty()
    }

    pub fn annotation(&self, annotation: Annotation) -> Option<&str> {
        self.annotations.get(annotation.key()).map(String::as_str)
    }

    /// Why `annotation` does not do what was meant: its value is malformed, or its key misspelt.
    pub fn problem_with(&self, annotation: Annotation) -> Option<String> {
        // Enough for `scheduler.kubernetes.io/`, and too few for the old key `…/tolerations`.
        const EDITS: usize = 6;
        if let Some(text) = self.annotation(annotation) {
            return annotation.check(text).err().map(|problem| annotation.malformed(&self.name, &problem));
        }
        let key = annotation.key();
        let typo = self.annotations.keys().find(|other| strsim::osa_distance(other, key) <= EDITS)?;
        let (typo, name) = (Quoted(typo), Quoted(&self.name));
        Some(format!("annotation {typo} of Namespace {name} has no effect; did you mean {key}?"))
    }

    pub fn is_in(&self, pool: &Pool) -> bool {
        pool.namespaces.matches(&self.name)
            || pool.namespace_selector.as_ref().is_some_and(|selector| labels::selects(selector, &self.labels))
    }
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
        let field = match name.chars().map(fold).collect::<String>().as_str() {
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

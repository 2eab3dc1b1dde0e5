//! A finding's rule and source as JSON. They are words there, and types everywhere else.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::IntoDeserializer, de::value::Error};

use crate::{
    constraints::Source,
    findings::Topic,
    kubernetes::Annotation,
    settings::{Plugin, Rule},
};

impl Serialize for Topic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Topic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let mut known = Rule::ALL.iter().copied().map(Self::Pod).chain([Self::NamespaceGuard, Self::PodSecurity]);
        Ok(known.find(|topic| topic.name() == name).unwrap_or(Self::Request))
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(source_named(&text).unwrap_or_else(|| Self::Other(text.into())))
    }
}

fn source_named(text: &str) -> Option<Source> {
    let unquoted = |text: &str| Some(text.strip_prefix('"')?.strip_suffix('"')?.into());
    match text.split_once(' ')? {
        ("pool", name) => unquoted(name).map(Source::Pool),
        ("setting", path) => Some(Source::setting(path)),
        ("plugin", name) => {
            Plugin::deserialize(IntoDeserializer::<Error>::into_deserializer(name)).ok().map(Source::Plugin)
        }
        ("annotation", rest) => {
            let (key, namespace) = rest.split_once(" of Namespace ")?;
            let annotation = Annotation::ALL.into_iter().find(|annotation| annotation.key() == key)?;
            Some(Source::Annotation(annotation, unquoted(namespace)?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_reads_back_as_it_was_written() {
        for source in [
            Source::Pool("a \"quoted\" name".into()),
            Source::setting("podNodeSelector.whitelists.shop"),
            Source::Plugin(Plugin::AlwaysPullImages),
            Source::Annotation(Annotation::DefaultTolerations, "shop".into()),
            Source::Other("a later release's words".into()),
        ] {
            assert_eq!(from_value::<Source>(json!(source)).unwrap(), source);
        }
        for topic in [Topic::Pod(Rule::NodeName), Topic::NamespaceGuard, Topic::PodSecurity, Topic::Request] {
            assert_eq!(from_value::<Topic>(json!(topic)).unwrap(), topic);
        }
    }
}

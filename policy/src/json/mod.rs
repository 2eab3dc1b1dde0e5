//! Lossless editing of borrowed JSON.
//!
//! Kubewarden diffs the object that a policy returns, so whatever a typed round trip drops is
//! deleted from the user's Pod. Here a document is a tree that is only opened along the paths that
//! the rules use. The rest stays raw text and is written back byte for byte.

mod parse;
mod read;
mod unreadable;

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::{Number, value::RawValue};

pub use parse::Shape;
pub use unreadable::Unreadable;

pub type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

#[derive(Clone, Debug, Default)]
pub enum Json<'a> {
    /// Not looked into yet.
    Raw(&'a RawValue),
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Members<'a>),
}

impl<'a> Json<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn object(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// The members of this object, which is created in place of null.
    pub fn members(&mut self) -> Result<&mut Members<'a>, Unreadable> {
        if let Self::Null = self.open()? {
            *self = Self::Object(Vec::new());
        }
        match self {
            Self::Object(members) => Ok(members),
            other => Err(Unreadable::wrong_type("an object", other)),
        }
    }

    /// The items of this list, which is created in place of null.
    pub fn items(&mut self) -> Result<&mut Vec<Self>, Unreadable> {
        if let Self::Null = self.open()? {
            *self = Self::Array(Vec::new());
        }
        match self {
            Self::Array(items) => Ok(items),
            other => Err(Unreadable::wrong_type("a list", other)),
        }
    }

    /// The value at `path`, for writing: what is missing is created, as null at the end.
    pub fn at(&mut self, path: &[&'a str]) -> Result<&mut Self, Unreadable> {
        path.iter().try_fold(self, |node, &key| {
            let members = node.members().map_err(|error| error.above(key))?;
            let index = members.iter().rposition(|(name, _)| name == key).unwrap_or_else(|| {
                members.push((key.into(), Self::Null));
                members.len() - 1
            });
            members.get_mut(index).map(|(_, value)| value).ok_or_else(Unreadable::missing)
        })
    }

    /// The value at `path`, unless it is absent or null. Creates nothing.
    pub fn get(&mut self, path: &[&str]) -> Result<Option<&mut Self>, Unreadable> {
        let mut node = self;
        for key in path {
            if node.is_null() {
                return Ok(None);
            }
            let members = node.members().map_err(|error| error.above(key))?;
            match members.iter_mut().rfind(|(name, _)| name == key) {
                Some((_, value)) => node = value,
                None => return Ok(None),
            }
        }
        Ok((!node.is_null()).then_some(node))
    }

    /// Moves the value at `path` out, leaving null.
    pub fn take(&mut self, path: &[&str]) -> Result<Option<Self>, Unreadable> {
        Ok(self.get(path)?.map(std::mem::take))
    }

    pub fn is_null(&self) -> bool {
        match self {
            Self::Raw(raw) => raw.get() == "null",
            other => matches!(other, Self::Null),
        }
    }

    pub fn to_raw(&self) -> Result<Box<RawValue>, Unreadable> {
        Ok(serde_json::value::to_raw_value(self)?)
    }

    /// Whether two values say the same, whatever their spacing and key order.
    pub fn same_as(&self, other: &Self) -> Result<bool, Unreadable> {
        Ok(self.canonical()? == other.canonical()?)
    }

    /// On one line, with sorted keys.
    pub fn canonical(&self) -> Result<Box<str>, Unreadable> {
        let text = self.to_raw()?;
        let mut tree = Json::parse(text.get(), Shape::Everything)?;
        tree.sort_keys();
        Ok(tree.to_raw()?.into())
    }

    fn sort_keys(&mut self) {
        match self {
            Self::Array(items) => items.iter_mut().for_each(Self::sort_keys),
            Self::Object(members) => {
                members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                members.iter_mut().for_each(|(_, value)| value.sort_keys());
            }
            _ => {}
        }
    }

    fn open(&mut self) -> Result<&mut Self, Unreadable> {
        if let Self::Raw(raw) = self {
            *self = Self::parse(raw.get(), Shape::TOP)?;
        }
        Ok(self)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Raw(raw) => raw.serialize(serializer),
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Number(value) => value.serialize(serializer),
            Self::Text(value) => value.serialize(serializer),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => serializer.collect_map(members.iter().map(|(k, v)| (k, v))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edit: impl FnOnce(&mut Json)) -> String {
        let mut json = Json::parse(text, Shape::TOP).unwrap();
        edit(&mut json);
        json.to_raw().unwrap().get().to_owned()
    }

    #[test]
    fn keeps_what_it_does_not_edit_byte_for_byte() {
        let kept = r#""z":123456789012345678901234567890,"f":[1e999, 1.10,"\ud800"]"#;
        let result = edited(&format!(r#"{{"spec":{{{kept}}}}}"#), |json| {
            *json.at(&["spec", "a", "b"]).unwrap() = Json::text("\"c\"");
        });
        assert_eq!(result, format!(r#"{{"spec":{{{kept},"a":{{"b":"\"c\""}}}}}}"#));
    }

    #[test]
    fn reading_creates_nothing() {
        let text = r#"{"a":null,"b":{}}"#;
        let result = edited(text, |json| {
            assert!(json.get(&["a", "x"]).unwrap().is_none());
            assert!(json.get(&["b", "x", "y"]).unwrap().is_none());
        });
        assert_eq!(result, text);
    }

    #[test]
    fn compares_meaning_and_not_spelling() {
        let parse = |text| Json::parse(text, Shape::TOP).unwrap();
        let original = parse(r#"{"a":{"x":1,"y":[1,2]}}"#);
        assert!(original.same_as(&parse(r#"{"a":{ "y":[1, 2], "x":1 }}"#)).unwrap());
        assert!(!original.same_as(&parse(r#"{"a":{"x":1,"y":[2,1]}}"#)).unwrap());
    }
}

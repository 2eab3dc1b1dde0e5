//! Typed copies of parts of a tree, with errors that give the path.

use std::{borrow::Cow, iter::Enumerate, slice};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor, value::StrDeserializer,
};

use super::{Json, Shape, Unreadable};

impl Json<'_> {
    /// Reads the fields that `T` has, and passes over the others.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        T::deserialize(Reader { json: self, deny_unknown: false })
    }

    /// Refuses any key that `T` lacks, at every depth and in k8s-openapi's types too.
    pub fn read_exactly<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        T::deserialize(Reader { json: self, deny_unknown: true })
    }

    fn opened(&self) -> Result<Cow<'_, Json<'_>>, Unreadable> {
        let Json::Raw(raw) = self else { return Ok(Cow::Borrowed(self)) };
        Json::parse(raw.get(), Shape::TOP).map(Cow::Owned)
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    json: &'a Json<'a>,
    deny_unknown: bool,
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Unreadable;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unreadable> {
        let deny_unknown = self.deny_unknown;
        match &*self.json.opened()? {
            Json::Raw(_) | Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(value) => match value.as_i64() {
                Some(whole) => visitor.visit_i64(whole),
                None => visitor.visit_f64(value.as_f64().unwrap_or_default()),
            },
            Json::Text(value) => visitor.visit_str(value),
            Json::Array(items) => visitor.visit_seq(Items { rest: items.iter().enumerate(), deny_unknown }),
            Json::Object(members) => {
                visitor.visit_map(Entries { rest: members.iter(), current: None, fields: None, deny_unknown })
            }
        }
    }

    // Derived code would also take a list for a struct.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Unreadable> {
        match &*self.json.opened()? {
            Json::Object(members) => visitor.visit_map(Entries {
                rest: members.iter(),
                current: None,
                fields: Some(fields),
                deny_unknown: self.deny_unknown,
            }),
            other => Err(Unreadable::wrong_type("an object", other)),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Unreadable> {
        match &*self.json.opened()? {
            Json::Text(variant) => visitor.visit_enum(StrDeserializer::new(variant)),
            other => Err(Unreadable::wrong_type("a name", other)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unreadable> {
        if self.json.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unreadable> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map identifier
    }
}

struct Items<'a> {
    rest: Enumerate<slice::Iter<'a, Json<'a>>>,
    deny_unknown: bool,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Unreadable;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Unreadable> {
        let Some((index, json)) = self.rest.next() else { return Ok(None) };
        let item = seed.deserialize(Reader { json, deny_unknown: self.deny_unknown });
        item.map(Some).map_err(|error| error.in_item(index))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

type Member<'a> = (Cow<'a, str>, Json<'a>);

struct Entries<'a> {
    rest: slice::Iter<'a, Member<'a>>,
    current: Option<&'a Member<'a>>,
    /// Set for a struct, where a null member counts as absent, as it does in Kubernetes.
    fields: Option<&'static [&'static str]>,
    deny_unknown: bool,
}

impl<'a> Entries<'a> {
    fn next_wanted(&mut self) -> Result<Option<&'a Member<'a>>, Unreadable> {
        let Some(fields) = self.fields else { return Ok(self.rest.next()) };
        for member @ (key, value) in self.rest.by_ref() {
            let known = fields.contains(&key.as_ref());
            if known && !value.is_null() {
                return Ok(Some(member));
            } else if !known && self.deny_unknown {
                return Err(Unreadable::unknown_field(key, fields));
            }
        }
        Ok(None)
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Unreadable;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Unreadable> {
        self.current = self.next_wanted()?;
        self.current.map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Unreadable> {
        let (key, json) = self.current.ok_or_else(Unreadable::missing)?;
        seed.deserialize(Reader { json, deny_unknown: self.deny_unknown }).map_err(|error| error.under(key))
    }
}

//! Why a value could not be read, and where it is.

use std::fmt;

use serde::de::{Error, Expected, Unexpected};

use super::Json;
use crate::text::{Quoted, did_you_mean, joined};

/// Names keys and types but never a value: a request may hold secrets.
#[derive(Debug)]
pub struct Unreadable(Box<Located>);

#[derive(Debug)]
struct Located {
    path: String,
    problem: String,
}

impl Unreadable {
    pub fn missing() -> Self {
        Self::custom("is missing")
    }

    pub fn wrong_type(expected: impl fmt::Display, found: &Json) -> Self {
        Self::expected(expected, found.as_unexpected())
    }

    /// Places the problem inside the member `key`.
    pub fn under(self, key: &str) -> Self {
        self.prefixed(format!("{:.317}", key.escape_debug().to_string()))
    }

    /// Places the problem inside a list's item.
    pub fn in_item(self, index: usize) -> Self {
        self.prefixed(format!("[{index}]"))
    }

    /// Says that the problem is with what should hold the member `key`.
    pub fn above(self, key: &str) -> Self {
        Self::custom(format_args!("the parent of {key}: {self}"))
    }

    pub fn into_parts(self) -> (String, String) {
        (self.0.path, self.0.problem)
    }

    fn prefixed(mut self, step: String) -> Self {
        let dot = if self.0.path.is_empty() || self.0.path.starts_with('[') { "" } else { "." };
        self.0.path = format!("{step}{dot}{}", self.0.path);
        self
    }

    fn expected(expected: impl fmt::Display, found: Unexpected) -> Self {
        let expected = match expected.to_string().as_str() {
            "a sequence" => "a list".to_owned(),
            "a map" => "an object".to_owned(),
            "i32" | "i64" => "a whole number".to_owned(),
            other => other.to_owned(),
        };
        let (found, quotable) = match found {
            Unexpected::Bool(_) => ("a boolean", true),
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => ("a number", true),
            Unexpected::Str(_) => ("a string", false),
            Unexpected::Seq => ("a list", false),
            Unexpected::Map => ("an object", false),
            _ => ("null", false),
        };
        let hint = if quotable && expected == "a string" { "; put it in quotes" } else { "" };
        Self::custom(format_args!("expected {expected}, found {found}{hint}"))
    }
}

impl Json<'_> {
    fn as_unexpected(&self) -> Unexpected<'static> {
        match self {
            Self::Raw(_) | Self::Null => Unexpected::Unit,
            Self::Bool(_) => Unexpected::Bool(false),
            Self::Number(_) => Unexpected::Signed(0),
            Self::Text(_) => Unexpected::Str(""),
            Self::Array(_) => Unexpected::Seq,
            Self::Object(_) => Unexpected::Map,
        }
    }
}

/// Offers the valid name that `typo` was probably meant to be, or else all of them.
fn suggestion(typo: &str, valid: &[&str]) -> String {
    match did_you_mean(typo, &mut valid.iter().copied(), |name| name.len().div_ceil(2)) {
        Some(nearest) => format!("did you mean \"{nearest}\"?"),
        None => format!("expected one of {}", joined(valid, ", ")),
    }
}

impl Error for Unreadable {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self(Box::new(Located { path: String::new(), problem: problem.to_string() }))
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected, found)
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("is out of range for {expected}"))
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown value {}; {}", Quoted(variant), suggestion(variant, valid)))
    }

    fn unknown_field(field: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown key; {}", suggestion(field, valid))).under(field)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::missing().under(field)
    }
}

/// The tree accepts any JSON, so these are syntax errors, which give a position and no content.
impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::custom(format_args!("not valid JSON: {error}"))
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.path.as_str() {
            "" => f.write_str(&self.0.problem),
            path => write!(f, "{path}: {}", self.0.problem),
        }
    }
}

impl std::error::Error for Unreadable {}

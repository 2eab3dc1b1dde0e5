//! JSON, held to the nesting limit.

use std::fmt;

use podfence_policy::limits::NESTING;
use serde::Deserialize;
use serde_json::{Deserializer, Value};

/// Why text is not JSON that podfence reads.
#[derive(Debug)]
pub struct InvalidJson {
    /// Counted from 1.
    pub line: usize,
    /// The same.
    pub column: usize,
    /// The cause.
    pub message: String,
}

impl fmt::Display for InvalidJson {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for InvalidJson {}

/// The message for text that is past the limit.
pub fn too_deep() -> String {
    format!("nested deeper than the limit of {NESTING} levels")
}

/// Refuses JSON that is nested too deeply, without parsing it.
pub fn check_nesting(text: &str) -> Result<(), InvalidJson> {
    count_values(text).map(drop)
}

/// The same, and says roughly how many values there are.
pub fn count_values(text: &str) -> Result<usize, InvalidJson> {
    let (mut depth, mut line, mut in_string, mut values) = (0_usize, 1, false, 1);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'\n', _) => line += 1,
            (b'[' | b'{', false) if depth == NESTING => {
                return Err(InvalidJson { line, column: 1, message: too_deep() });
            }
            (b'[' | b'{', false) => (depth, values) = (depth + 1, values + 1),
            (b',', false) => values += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(values)
}

/// Parses one JSON value.
pub fn parse(text: &str) -> Result<Value, InvalidJson> {
    check_nesting(text)?;
    let mut parser = Deserializer::from_str(text);
    // serde_json's own limit is one level short of ours.
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(InvalidJson::from)
}

impl From<serde_json::Error> for InvalidJson {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        Self { line: error.line(), column: error.column(), message: format!("not valid JSON: {cause}") }
    }
}

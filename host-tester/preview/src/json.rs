//! JSON, held to the nesting limit.

use podfence_policy::limits::NESTING;
use serde::Deserialize;
use serde_json::{Deserializer, Value};

use crate::Problem;

pub(crate) fn too_deep() -> String {
    format!("nested deeper than the limit of {NESTING} levels")
}

/// Refuses JSON that is nested too deeply, without parsing it.
pub fn check_nesting(text: &str) -> Result<(), Problem> {
    count_values(text).map(drop)
}

/// The same, and says roughly how many values there are.
pub fn count_values(text: &str) -> Result<usize, Problem> {
    let (mut depth, mut line, mut in_string, mut values) = (0_usize, 1, false, 1);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'\n', _) => line += 1,
            (b'[' | b'{', false) if depth == NESTING => return Err(Problem::at(line, 1, too_deep())),
            (b'[' | b'{', false) => (depth, values) = (depth + 1, values + 1),
            (b',', false) => values += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(values)
}

/// Parses one JSON value.
pub fn parse(text: &str) -> Result<Value, Problem> {
    check_nesting(text)?;
    let mut parser = Deserializer::from_str(text);
    // serde_json's own limit is one level short of ours.
    parser.disable_recursion_limit();
    Value::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(|error| problem(&error))
}

pub(crate) fn problem(error: &serde_json::Error) -> Problem {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Problem::at(error.line(), error.column(), format!("not valid JSON: {cause}"))
}

//! JSON to block-style YAML in which every string stays a string, for YAML 1.1 and 1.2 alike.

use std::fmt::Write;

use serde_json::Value;

use super::scalar;

/// What stands between two documents.
pub const SEPARATOR: &str = "---\n";

/// One document, without a separator.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    block(&mut out, value, 0);
    out
}

/// Documents separated by `---`.
pub fn to_documents<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(to_string).collect::<Vec<_>>().join(SEPARATOR)
}

/// Writes `value` from the current position, and further lines at `indent`.
fn block(out: &mut String, value: &Value, indent: usize) {
    let pad =
        |out: &mut String, index: usize| out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indent }));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, index);
                out.push_str("- ");
                block(out, item, indent + 2);
            }
        }
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, member)) in members.iter().enumerate() {
                pad(out, index);
                member_block(out, key, member, indent);
            }
        }
        Value::String(text) if suits_a_literal(text) && indent > 0 => {
            out.push_str("|\n");
            for line in text.lines() {
                let _ = writeln!(out, "{:1$}{line}", "", if line.is_empty() { 0 } else { indent });
            }
        }
        Value::String(text) => _ = writeln!(out, "{}", string(text)),
        other => _ = writeln!(out, "{other}"),
    }
}

fn member_block(out: &mut String, key: &str, member: &Value, indent: usize) {
    let key = string(key);
    // YAML looks only 1,024 characters ahead for the colon.
    let _ = if key.len() > 1000 { write!(out, "? {key}\n{:indent$}:", "") } else { write!(out, "{key}:") };
    let (own_lines, inner) = match member {
        Value::Array(items) => (!items.is_empty(), indent),
        Value::Object(members) => (!members.is_empty(), indent + 2),
        _ => (false, indent + 2),
    };
    let _ = if own_lines { write!(out, "\n{:inner$}", "") } else { write!(out, " ") };
    block(out, member, inner);
}

fn suits_a_literal(text: &str) -> bool {
    text.ends_with('\n')
        && !text.ends_with("\n\n")
        && !text.starts_with([' ', '\n'])
        && !text.contains(" \n")
        && text.bytes().all(|byte| matches!(byte, b'\n' | b' '..=b'~'))
}

fn string(text: &str) -> String {
    // Nothing that starts with a digit goes unquoted: some reader takes it for a number or a date.
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:=@,()*".contains(c))
        && scalar::resolve(&text.to_ascii_lowercase()).is_ok_and(|value| value.is_string());
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            '\n' => write!(quoted, "\\n"),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                write!(quoted, "\\u{:04x}", c as u32)
            }
            _ if c.is_control() => write!(quoted, "\\u{:04x}", c as u32),
            _ => write!(quoted, "{c}"),
        };
    }
    quoted + "\""
}

//! JSON to block-style YAML in which every string stays a string, for YAML 1.1 and 1.2 alike.

use std::fmt::Write;

use serde_json::Value;

use super::scalar;

/// What stands between two documents.
pub const SEPARATOR: &str = "---\n";

/// One document, without a separator.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    block(&mut out, value, 0, 0);
    out
}

/// Documents separated by `---`.
pub fn to_documents<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(to_string).collect::<Vec<_>>().join(SEPARATOR)
}

/// The same, but a list or a map that fits on a line of 140 characters is written on one.
pub fn to_compact_documents(values: &[Value]) -> String {
    let mut out = String::new();
    for value in values {
        out += if out.is_empty() { "" } else { SEPARATOR };
        block(&mut out, value, 0, 140);
    }
    out
}

/// In flow style, if that ends the current line within `width`.
fn on_this_line(out: &str, value: &Value, width: usize) -> Option<String> {
    if width == 0 || !value.is_array() && !value.is_object() {
        return None;
    }
    flow(value, width.checked_sub(out.len() - out.rfind('\n').map_or(0, |end| end + 1))?)
}

fn flow(value: &Value, room: usize) -> Option<String> {
    let scalar = |text: &str| if text.contains([',', ':']) { quoted(text) } else { string(text) };
    let text = match value {
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|it| flow(it, room)).collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::Object(members) => {
            let members = members.iter().map(|(key, it)| Some(format!("{}: {}", scalar(key), flow(it, room)?)));
            format!("{{{}}}", members.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::String(text) if suits_a_literal(text) => return None,
        Value::String(text) => scalar(text),
        other => other.to_string(),
    };
    (text.len() < room).then_some(text)
}

/// Writes `value` from the current position, and further lines at `indent`. With a `width` of 0, nothing is in flow style.
fn block(out: &mut String, value: &Value, indent: usize, width: usize) {
    if let Some(line) = on_this_line(out, value, width) {
        return out.extend([&line, "\n"]);
    }
    in_block_style(out, value, indent, width);
}

fn in_block_style(out: &mut String, value: &Value, indent: usize, width: usize) {
    let pad =
        |out: &mut String, index: usize| out.extend(std::iter::repeat_n(' ', if index == 0 { 0 } else { indent }));
    match value {
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, index);
                out.push_str("- ");
                block(out, item, indent + 2, width);
            }
        }
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, member)) in members.iter().enumerate() {
                pad(out, index);
                member_block(out, key, member, indent, width);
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

fn member_block(out: &mut String, key: &str, member: &Value, indent: usize, width: usize) {
    let key = string(key);
    // YAML looks only 1,024 characters ahead for the colon.
    let _ = if key.len() > 1000 { write!(out, "? {key}\n{:indent$}:", "") } else { write!(out, "{key}:") };
    if let Some(line) = on_this_line(out, member, width) {
        return out.extend([" ", &line, "\n"]);
    }
    let (own_lines, inner) = match member {
        Value::Array(items) => (!items.is_empty(), indent),
        Value::Object(members) => (!members.is_empty(), indent + 2),
        _ => (false, indent + 2),
    };
    let _ = if own_lines { write!(out, "\n{:inner$}", "") } else { write!(out, " ") };
    // A list in flow style may not start at its key's indent, as one in block style does.
    if member.is_array() { in_block_style(out, member, inner, width) } else { block(out, member, inner, width) }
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
    if is_plain { text.to_owned() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::to_compact_documents;
    use crate::documents;

    #[test]
    fn the_compact_form_reads_back_wherever_a_line_ends() {
        for length in 100..150 {
            let text = "a".repeat(length);
            let value =
                json!({"outer": [{"a long key": [[text]], "another": {"key": [text]}, "last": [{"key": text}]}]});
            let written = to_compact_documents(std::slice::from_ref(&value));
            let read: Vec<_> = documents(&written).map(|document| document.ok().map(|it| it.value)).collect();
            assert_eq!(read, [Some(value)], "{written}");
        }
    }
}

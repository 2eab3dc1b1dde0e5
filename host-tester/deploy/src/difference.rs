//! How a stored object differs from the one that podfence would print, in words that follow its name.

use serde_json::Value;

/// What the API server fills in where a manifest is silent.
const DEFAULTS: [(&str, &str); 4] =
    [("matchPolicy", "Equivalent"), ("scope", "*"), ("failurePolicy", "Fail"), ("reinvocationPolicy", "Never")];
const LONGEST_VALUE: usize = 160;

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// Absent, empty and the default mean the same, and the order of a list means nothing.
    Manifest,
    /// Everything counts: `plugins: []` is not the same as no `plugins`.
    Settings,
}

/// The first difference between two parts of a manifest, which are at `path`.
pub fn in_manifest(path: &str, expected: &Value, stored: &Value) -> Option<String> {
    first(Reading::Manifest, path, expected, stored)
}

/// The first difference between two sets of settings.
pub fn in_settings(expected: &Value, stored: &Value) -> Option<String> {
    first(Reading::Settings, "", expected, stored)
}

fn first(reading: Reading, path: &str, expected: &Value, stored: &Value) -> Option<String> {
    let key = path.rsplit('.').next().unwrap_or_default();
    if expected == stored || reading == Reading::Manifest && is_default(key, expected) && is_default(key, stored) {
        return None;
    }
    match (expected, stored) {
        (Value::Object(ours), Value::Object(theirs)) => ours.keys().chain(theirs.keys()).find_map(|key| {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            first(reading, &path, &expected[key], &stored[key])
        }),
        (Value::Array(ours), Value::Array(theirs)) => in_lists(reading, path, ours, theirs),
        (_, Value::Null) => Some(format!("lacks {path}: {}", short(expected))),
        (Value::Null, _) => Some(format!("has an extra {path}: {}", short(stored))),
        _ => Some(format!("has {path}: {} in place of {}", short(stored), short(expected))),
    }
}

fn in_lists(reading: Reading, path: &str, expected: &[Value], stored: &[Value]) -> Option<String> {
    let unmatched = |list: &[Value], other: &[Value]| {
        let is_same = |a: &Value, b: &Value| match reading {
            Reading::Manifest => first(reading, "", a, b).is_none(),
            Reading::Settings => a == b,
        };
        list.iter().position(|item| !other.iter().any(|candidate| is_same(item, candidate)))
    };
    match (unmatched(expected, stored), unmatched(stored, expected)) {
        (Some(ours), Some(theirs)) => first(reading, &format!("{path}[{theirs}]"), &expected[ours], &stored[theirs]),
        (Some(ours), None) => Some(format!("lacks {} in {path}", short(&expected[ours]))),
        (None, Some(theirs)) => Some(format!("has an extra {} in {path}", short(&stored[theirs]))),
        (None, None) => (reading == Reading::Settings).then(|| format!("has {path} in another order")),
    }
}

fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.iter().all(|(key, value)| is_default(key, value)),
        Value::String(text) => DEFAULTS.contains(&(key, text)),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

fn short(value: &Value) -> String {
    let text = value.to_string();
    text.char_indices().nth(LONGEST_VALUE).map_or_else(|| text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn defaults_and_order_count_in_settings_but_not_in_manifests() {
        let expected = json!({"rules": [{"operations": ["CREATE", "UPDATE"]}], "failurePolicy": "Fail"});
        let rule = |operations| json!([{"operations": operations, "scope": "*"}]);
        for (stored, difference) in [
            (json!({"rules": rule(json!(["UPDATE", "CREATE"])), "objectSelector": {}}), None),
            (json!({"rules": rule(json!(["CREATE"]))}), Some(r#"lacks "UPDATE" in spec.rules[0].operations"#)),
            (
                json!({"rules": expected["rules"], "failurePolicy": "Ignore"}),
                Some(r#"has spec.failurePolicy: "Ignore" in place of "Fail""#),
            ),
            (
                json!({"rules": expected["rules"], "objectSelector": {"matchLabels": {"a": ""}}}),
                Some(r#"has an extra spec.objectSelector: {"matchLabels":{"a":""}}"#),
            ),
        ] {
            assert_eq!(in_manifest("spec", &expected, &stored).as_deref(), difference);
        }
        assert_eq!(in_settings(&json!({"plugins": []}), &json!({})).unwrap(), "lacks plugins: []");
        let swapped = in_settings(&json!({"pools": [1, 2]}), &json!({"pools": [2, 1]}));
        assert_eq!(swapped.unwrap(), "has pools in another order");
    }
}

//! Label syntax, `key=value` selectors and label requirements.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::text::{Plain, Quoted, joined};

/// Labels, or a selector that demands all of them.
pub type Labels = BTreeMap<String, String>;

const NAME_RULE: &str = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";

fn is_name(text: &str) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= 63
        && [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
}

pub fn is_dns_subdomain(text: &str) -> bool {
    let is_part = |part: &[u8]| {
        !matches!(part, [] | [b'-', ..] | [.., b'-'])
            && part.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    text.len() <= 253 && text.as_bytes().split(|byte| *byte == b'.').all(is_part)
}

/// Whether a Namespace can have this name.
pub fn is_namespace_name(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

pub fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

pub fn check_key(key: &str) -> Result<(), String> {
    if is_key(key) {
        return Ok(());
    }
    Err(format!("{} is not a valid label key (an optional lower-case DNS name and '/', then {NAME_RULE})", Quoted(key)))
}

pub fn check_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_name(value) {
        return Ok(());
    }
    Err(format!("{} is not a valid label value ({NAME_RULE})", Quoted(value)))
}

pub fn check(labels: &Labels) -> Result<(), String> {
    labels.iter().try_for_each(|(key, value)| check_key(key).and_then(|()| check_value(value)))
}

/// Reads `a=b,c=d` as PodNodeSelector does: pairs are trimmed, and the last duplicate wins.
pub fn parse_selector(text: &str) -> Result<Labels, String> {
    parse_pairs(text, |key, value| check_key(key).and_then(|()| check_value(value)))
}

pub fn parse_pairs(text: &str, check: fn(&str, &str) -> Result<(), String>) -> Result<Labels, String> {
    let mut labels = Labels::new();
    for pair in text.split(',').filter(|_| !text.is_empty()) {
        let (key, value) = pair.split_once('=').ok_or_else(|| format!("{} is not a key=value pair", Quoted(pair)))?;
        let (key, value) = (key.trim(), value.trim());
        check(key, value)?;
        labels.insert(key.to_owned(), value.to_owned());
    }
    Ok(labels)
}

pub fn describe(labels: &Labels) -> String {
    joined(labels.iter().map(|(key, value)| format!("{}={}", Plain(key), Plain(value))), ",")
}

/// Whether a label's value, or its absence, meets one requirement. Unknown operators match nothing.
pub fn meets(actual: Option<&str>, operator: &str, values: &[String]) -> bool {
    let listed = || actual.is_some_and(|actual| values.iter().any(|value| value == actual));
    let ordering = || Some(actual?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match operator {
        "In" => listed(),
        "NotIn" => !listed(),
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => ordering().is_some_and(|ordering| ordering.is_gt()),
        "Lt" => ordering().is_some_and(|ordering| ordering.is_lt()),
        _ => false,
    }
}

/// Whether an object with these labels matches a label selector.
pub fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|requirement| {
            let actual = labels.get(&requirement.key).map(String::as_str);
            meets(actual, &requirement.operator, requirement.values.as_deref().unwrap_or_default())
        })
}

/// The label keys that a selector mentions.
pub fn keys_of(selector: &LabelSelector) -> impl Iterator<Item = &str> {
    let exact = selector.match_labels.iter().flatten().map(|(key, _)| key);
    exact.chain(selector.match_expressions.iter().flatten().map(|requirement| &requirement.key)).map(String::as_str)
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any run of characters.
///
/// Taking each literal part at its first occurrence is always right, so nothing backtracks.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let Some(between) = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)) else { return false };
    let mut parts = middle.split('*').filter(|part| !part.is_empty());
    parts.try_fold(between, |rest, part| rest.split_once(part).map(|(_, after)| after)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_selectors_as_upstream_does() {
        let read = |text| parse_selector(text).map(|labels| describe(&labels));
        assert_eq!(read(" a = b ,c=\n").unwrap(), "a=b,c=");
        assert_eq!(read("a=b,a=c").unwrap(), "a=c");
        assert_eq!(read("").unwrap(), "");
        for (text, reason) in [
            (" ", "not a key=value pair"),
            ("a=b,", "not a key=value pair"),
            ("a==b", "not a valid label value"),
            ("a!=b", "not a valid label key"),
            ("A.b/c=d", "not a valid label key"),
            ("a..b/c=d", "not a valid label key"),
            ("a/b/c=d", "not a valid label key"),
        ] {
            assert!(read(text).unwrap_err().contains(reason), "{text}");
        }
    }

    #[test]
    fn a_pattern_matches_the_whole_string() {
        for (pattern, text, expected) in [
            ("blue", "blue-1", false),
            ("blue-*", "blue-", true),
            ("*-prod", "shop-prod-2", false),
            ("a*a", "a", false),
            ("a*b*c", "a-c-b-c", true),
            ("a*b*b*c", "abc", false),
            ("**", "", true),
        ] {
            assert_eq!(matches_pattern(pattern, text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        let pattern = format!("{}*b*", "*a".repeat(5_000));
        assert!(!matches_pattern(&pattern, &"a".repeat(100_000)));
    }
}

//! Values and conditions from the settings, as CEL. All of a user's text passes through `string`.

use k8s_openapi::{
    api::core::v1::{NodeSelectorTerm, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use podfence_policy::{
    constraints::Members,
    kubernetes::tolerations,
    settings::{
        Patterns,
        variables::{Part, is_variable, parts},
    },
};
use serde_json::{Value, json};

/// `@` is escaped too, because it means something to the linker.
pub fn string(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        ' '..='~' if c != '@' => c.into(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

/// A pool's value, with its variables read from the Namespace.
fn with_variables(text: &str) -> String {
    let part = |part| match part {
        Part::Text(text) => string(text),
        Part::Label(key) => format!("@namespaceLabels[?{}].orValue('')", string(key)),
    };
    let parts: Vec<_> = parts(text).into_iter().map(part).collect();
    if parts.is_empty() { string("") } else { format!("string({})", parts.join(" + ")) }
}

pub fn of(value: &Value) -> String {
    write(value, string, true).0
}

/// As `dyn`, so that whether a fragment compiles does not depend on what the settings hold.
pub fn table(value: &Value) -> String {
    format!("dyn({})", of(value))
}

/// The same, where values may hold a pool's variables.
pub fn table_of_pool_values(value: &Value) -> String {
    let text = |text: &str| if is_variable(text) { with_variables(text) } else { string(text) };
    format!("dyn({})", write(value, text, true).0)
}

/// Returns the text and its type. Kubernetes refuses a list or a map whose items differ in type, unless all are `dyn`.
fn write(value: &Value, text: fn(&str) -> String, is_outermost: bool) -> (String, String) {
    let (brackets, items): (_, Vec<_>) = match value {
        Value::String(value) => return (text(value), "string".into()),
        Value::Array(items) => {
            (('[', ']'), items.iter().map(|item| (String::new(), write(item, text, false))).collect())
        }
        Value::Object(members) => (
            ('{', '}'),
            members.iter().map(|(key, it)| (format!("{}: ", string(key)), write(it, text, false))).collect(),
        ),
        number => return (number.to_string(), "int".into()),
    };
    let first = items.first().map_or("none", |(_, (_, kind))| kind);
    let is_mixed = items.iter().any(|(_, (_, kind))| kind != first);
    let written =
        items.iter().map(|(key, (it, _))| if is_mixed { format!("{key}dyn({it})") } else { format!("{key}{it}") });
    let is_table = is_outermost && items.iter().any(|(_, (it, _))| it.starts_with(['[', '{']));
    let written = written.collect::<Vec<_>>().join(if is_table { ",\n " } else { ", " });
    let (open, close) = brackets;
    (format!("{open}{written}{close}"), format!("{open}{}{close}", if is_mixed { "dyn" } else { first }))
}

/// In the form that `tolerations.cel` compares.
pub fn toleration(toleration: &Toleration) -> Value {
    let ([key, operator, value, effect], seconds) = tolerations::identity(toleration);
    let mut fields = json!({"key": key, "operator": operator, "value": value, "effect": effect});
    json_patch::merge(&mut fields, &json!({"tolerationSeconds": seconds}));
    fields
}

/// In the form that `terms.cel` compares.
pub fn term(term: &NodeSelectorTerm) -> Value {
    let lists = [("", &term.match_expressions), ("field:", &term.match_fields)];
    let requirements = lists.into_iter().flat_map(|(prefix, list)| list.iter().flatten().map(move |it| (prefix, it)));
    requirements
        .map(|(prefix, it)| {
            let values = it.values.as_deref().unwrap_or_default();
            json!({"key": format!("{prefix}{}", it.key), "operator": it.operator, "values": values})
        })
        .collect()
}

pub fn any(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " || ", "false")
}

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    joined(conditions, " && ", "true")
}

fn joined(conditions: impl IntoIterator<Item = String>, operator: &str, neutral: &str) -> String {
    let conditions: Vec<_> = conditions.into_iter().filter(|condition| condition != neutral).collect();
    match &conditions[..] {
        [] => neutral.into(),
        [only] => only.clone(),
        _ => format!("({})", conditions.join(operator)),
    }
}

/// Whether the expression `subject` matches any of the patterns.
pub fn matches(patterns: &Patterns, subject: &str) -> String {
    let (wild, whole): (Vec<_>, Vec<_>) = patterns.0.iter().partition(|pattern| pattern.contains('*'));
    let of_wild = wild.into_iter().map(|pattern| match pattern.split('*').collect::<Vec<_>>()[..] {
        [prefix, ""] => format!("{subject}.startsWith({})", string(prefix)),
        ["", suffix] => format!("{subject}.endsWith({})", string(suffix)),
        ref parts => {
            let quote = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.into() };
            let parts: Vec<String> = parts.iter().map(|part| part.chars().map(quote).collect()).collect();
            format!("{subject}.matches({})", string(&format!("(?s)^{}$", parts.join(".*"))))
        }
    });
    any((!whole.is_empty()).then(|| format!("{subject} in {}", of(&json!(whole)))).into_iter().chain(of_wild))
}

/// Whether any item of the list `subjects` does.
pub fn matches_any(patterns: &Patterns, subjects: &str) -> String {
    if patterns.0.is_empty() { any([]) } else { format!("{subjects}.exists(name, {})", matches(patterns, "name")) }
}

pub fn selects(selector: &LabelSelector, labels: &str) -> String {
    let is_among = |key: &str, values: &[String]| {
        format!("({0} in {labels} && {labels}[{0}] in {1})", string(key), of(&json!(values)))
    };
    let exact = selector.match_labels.iter().flatten().map(|(key, value)| is_among(key, std::slice::from_ref(value)));
    let others = selector.match_expressions.iter().flatten().map(|it| match it.operator.as_str() {
        "In" => is_among(&it.key, it.values.as_deref().unwrap_or_default()),
        "NotIn" => format!("!{}", is_among(&it.key, it.values.as_deref().unwrap_or_default())),
        "Exists" => format!("{} in {labels}", string(&it.key)),
        _ => format!("!({} in {labels})", string(&it.key)),
    });
    all(exact.chain(others))
}

pub fn is_member(Members { names, selector }: Members) -> String {
    any([matches(names, "@namespaceName")].into_iter().chain(selector.map(|it| selects(it, "@namespaceLabels"))))
}

/// The list of those names whose conditions hold.
pub fn names_where<'a>(conditions: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let items: Vec<_> =
        conditions.into_iter().map(|(name, holds)| format!("{holds} ? {} : ''", string(name))).collect();
    if items.is_empty() { "[]".into() } else { format!("[{}].filter(name, name != '')", items.join(",\n ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_string() {
        assert_eq!(string("a'\\\n@é😀"), r"'a\'\\\u000a\u0040\u00e9\U0001f600'");
        assert_eq!(matches(&Patterns(vec!["a.*|*b".into()]), "x"), r"x.matches('(?s)^a\\..*\\|.*b$')");
    }

    #[test]
    fn only_items_of_different_types_become_dyn() {
        assert_eq!(of(&json!({"a": "b", "c": "d"})), "{'a': 'b', 'c': 'd'}");
        assert_eq!(of(&json!({"a": "b", "c": 1})), "{'a': dyn('b'), 'c': dyn(1)}");
    }
}

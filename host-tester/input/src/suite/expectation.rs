//! What a case expects, and how an outcome falls short of it.

use podfence_model::Outcome;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::yaml::{diff, diff_of};

/// The `expect` of a case.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    allowed: bool,
    #[serde(default)]
    message: Phrases,
    code: Option<u16>,
    warnings: Option<Phrases>,
    exempt: Option<bool>,
    exceptions: Option<Vec<String>>,
    unchanged: Option<bool>,
    pod: Option<Value>,
    object: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a phrase or a list of phrases")]
enum Phrases {
    One(String),
    Many(Vec<String>),
}

impl Default for Phrases {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Phrases {
    fn all(&self) -> &[String] {
        match self {
            Self::One(phrase) => std::slice::from_ref(phrase),
            Self::Many(phrases) => phrases,
        }
    }

    fn missing_from(&self, what: &str, text: &str) -> impl Iterator<Item = String> {
        let missing = self.all().iter().filter(move |phrase| !text.contains(*phrase));
        missing.map(move |phrase| format!("expected the {what} to contain: {phrase}\nbut got: {text}"))
    }
}

impl Expectation {
    /// Refuses an expectation that could pass for the wrong reason, or that is never looked at.
    pub(crate) fn check(&self) -> Result<(), String> {
        let has_reason = self.message.all().iter().any(|phrase| !phrase.is_empty());
        let has_object = self.pod.is_some() || self.object.is_some() || self.unchanged.is_some();
        Err(match self.allowed {
            false if !has_reason => "a refusal needs a message to look for, or any error would pass",
            false if has_object => "a refused request has no resulting object",
            true if has_reason || self.code.is_some() => "an admitted request has no message or code",
            _ => return Ok(()),
        }
        .into())
    }

    /// `exceptions` is the audit annotation that names those which applied.
    pub(crate) fn failures(&self, outcome: &Outcome, exceptions: &str) -> Vec<String> {
        let message = outcome.message.as_deref().unwrap_or_default();
        match (self.allowed, outcome.allowed) {
            (true, false) => return vec![format!("expected it to be admitted, but it was refused: {message}")],
            (false, true) => return vec!["expected it to be refused, but it was admitted".into()],
            _ => {}
        }
        let mut failures: Vec<_> = self.message.missing_from("message", message).collect();
        if let Some(code) = self.code.filter(|code| outcome.code != Some(*code)) {
            failures.push(format!("expected code {code}, but got {}", json!(outcome.code)));
        }
        if let Some(expected) = &self.warnings {
            let warnings = outcome.warnings.join("\n");
            failures.extend(expected.missing_from("warnings", &warnings));
            if expected.all().is_empty() && !warnings.is_empty() {
                failures.push(format!("expected no warnings, but got: {warnings}"));
            }
        }
        match (self.exempt, &outcome.exempt) {
            (Some(true), None) => failures.push("expected it to be exempt, but it was judged".into()),
            (Some(false), Some(reason)) => failures.push(format!("expected it to be judged, but {reason}")),
            _ => {}
        }
        if let Some(expected) = self.exceptions.as_ref().map(|names| names.join(",")).filter(|it| it != exceptions) {
            failures.push(format!("expected the exceptions [{expected}] to apply, but got [{exceptions}]"));
        }
        match (self.unchanged, outcome.is_changed()) {
            (Some(true), true) => {
                failures.push(format!("expected no change, but got:\n{}", diff_of(outcome).join("\n")))
            }
            (Some(false), false) => failures.push("expected a change, but got none".into()),
            _ => {}
        }
        let pod = self.pod.as_ref().map(|spec| json!({"spec": spec}));
        for expected in pod.iter().chain(&self.object) {
            let completed = overlay(&outcome.object, expected);
            if completed != outcome.object {
                let lines = diff(&completed, &outcome.object).join("\n");
                failures.push(format!("the admitted object differs (- expected, + actual):\n{lines}"));
            }
        }
        failures
    }
}

/// `actual` as it would be if it met `expected`. A map need only have the keys that are listed, and
/// null means absent; a list must have exactly as many items, in order.
fn overlay(actual: &Value, expected: &Value) -> Value {
    match expected {
        Value::Object(wanted) => {
            let mut members = actual.as_object().cloned().unwrap_or_default();
            for (key, value) in wanted {
                match value {
                    Value::Null => members.shift_remove(key),
                    value => members.insert(key.clone(), overlay(&actual[key], value)),
                };
            }
            members.into()
        }
        Value::Array(wanted) => wanted.iter().enumerate().map(|(index, item)| overlay(&actual[index], item)).collect(),
        scalar => scalar.clone(),
    }
}

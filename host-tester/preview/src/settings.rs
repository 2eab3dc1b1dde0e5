//! Settings files.

use podfence_policy::Policy;
use serde_json::{Value, json};

use crate::{Document, Problem, documents};

/// Reads valid settings from YAML or JSON: either bare, or those of the first
/// ClusterAdmissionPolicy. An empty file means the defaults.
pub fn read_settings(text: &str) -> Result<(Value, Policy), Problem> {
    let documents = documents(text).collect::<Result<Vec<_>, _>>()?;
    let is_policy = |document: &&Document| document.value["kind"] == "ClusterAdmissionPolicy";
    let (document, prefix) = match (documents.iter().find(is_policy), documents.as_slice()) {
        (Some(policy), _) => (Some(policy), "spec.settings."),
        (None, [_, second, ..]) => return Err(second.problem("", "settings are one document, and this is a second")),
        (None, only) => (only.first(), ""),
    };
    let root = document.map(|document| prefix.split_terminator('.').fold(&document.value, |value, key| &value[key]));
    let mut settings = root.filter(|root| !root.is_null()).cloned().unwrap_or_else(|| json!({}));
    // That says how far a policy is rolled out. Whoever reads its settings wants the rules.
    if let Some(members) = settings.as_object_mut().filter(|_| !prefix.is_empty()) {
        members.shift_remove("monitor");
    }
    match Policy::new(&settings.to_string()) {
        Ok(policy) => Ok((settings, policy)),
        Err(error) => Err(document.map_or_else(
            || Problem::at(1, 1, error.to_string()),
            |document| document.problem(&format!("{prefix}{}", error.path), error.to_string()),
        )),
    }
}

//! Settings files, and the manifests that carry settings.

use podfence_policy::Policy;
use serde_json::{Value, json};

use crate::{
    Document, Problem, documents,
    manifest::{items, text},
    yaml,
};

/// Carries the settings on objects that have no other place for them.
pub const SETTINGS_ANNOTATION: &str = "podfence/settings";
/// The key of the settings in the server's ConfigMap.
pub const SETTINGS_FILE: &str = "settings.yaml";

/// Valid settings, as they are written and as they are understood.
type Valid = (Value, Policy);

/// Reads valid settings from YAML or JSON: either bare, or from what `podfence manifest` or the Helm
/// chart printed. An empty file means the defaults.
pub fn read_settings(text: &str) -> Result<(Value, Policy), Problem> {
    let defaults = || checked(json!({})).map_err(|error| Problem::at(1, 1, error.to_string()));
    written_in(text)?.map_or_else(defaults, Ok)
}

/// Whether [`read_settings`] gives the defaults only because nothing is written, bare or in what carries them.
pub fn are_settings_blank(text: &str) -> bool {
    matches!(written_in(text), Ok(None))
}

fn written_in(text: &str) -> Result<Option<Valid>, Problem> {
    let documents = documents(text).collect::<Result<Vec<_>, _>>()?;
    for document in &documents {
        let items = items(&document.value["items"]).iter().enumerate();
        for (object, path) in
            items.map(|(index, item)| (item, format!("items[{index}]."))).chain([(&document.value, String::new())])
        {
            if let Some(found) = carried_by(object, document, &path) {
                return found;
            }
        }
    }
    match documents.as_slice() {
        [] => Ok(None),
        [first, ..] if first.value["kind"].is_string() => Err(first.problem(
            "kind",
            "these objects hold no podfence settings; pass the settings themselves, or all that podfence manifest printed",
        )),
        [only] => checked(only.value.clone())
            .map(Some)
            .map_err(|error| yaml::no_break_space(text).unwrap_or_else(|| only.problem(&error.path, error.to_string()))),
        [_, second, ..] => Err(second.problem("", "settings are one document, and this is a second")),
    }
}

/// What is valid in a file of settings or a suite, but loses some of it.
pub fn slips_in(text: &str) -> Vec<Problem> {
    documents(text).flatten().flat_map(|document| document.repeated_keys()).collect()
}

fn checked(settings: Value) -> Result<Valid, podfence_policy::settings::SettingsError> {
    Policy::new(&settings.to_string()).map(|policy| (settings, policy))
}

/// `path` leads to `object` in `document`.
fn carried_by(object: &Value, document: &Document, path: &str) -> Option<Result<Option<Valid>, Problem>> {
    if text(object, "/kind") == "ClusterAdmissionPolicy" {
        return Some(of_kubewarden(&object["spec"], document, &format!("{path}spec.")));
    }
    let (place, embedded) = embedded_in(object)?;
    Some(written_in(embedded).map_err(|problem| document.problem(&format!("{path}{place}"), problem.message)))
}

/// The path to the settings that an object carries as text, and that text.
fn embedded_in(object: &Value) -> Option<(&'static str, &str)> {
    let in_config_map = object["data"][SETTINGS_FILE].as_str().filter(|_| object["kind"] == "ConfigMap");
    let in_annotation = object["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str();
    in_config_map.map(|text| ("data", text)).or(in_annotation.map(|text| ("metadata.annotations", text)))
}

fn of_kubewarden(spec: &Value, document: &Document, path: &str) -> Result<Option<Valid>, Problem> {
    // Kubernetes would drop the key, and the policy would run with the defaults.
    let is_typo = |key: &&String| *key != "settings" && strsim::osa_distance(&key.to_lowercase(), "settings") <= 2;
    if let Some(typo) = spec.as_object().into_iter().flat_map(|members| members.keys()).find(is_typo) {
        return Err(
            document.problem(&format!("{path}{typo}"), format!("spec.{typo}: unknown key; did you mean \"settings\"?"))
        );
    }
    let mut settings = spec["settings"].clone();
    if settings.is_null() {
        return Ok(None);
    }
    // That says how far a policy is rolled out. Whoever reads its settings wants the rules.
    if let Some(members) = settings.as_object_mut() {
        members.shift_remove("monitor");
    }
    checked(settings)
        .map(Some)
        .map_err(|error| document.problem(&format!("{path}settings.{}", error.path), error.to_string()))
}

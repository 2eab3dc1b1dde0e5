//! Settings files, and the manifests that carry settings.

use podfence_model::manifest::{items, text};
use podfence_policy::{Policy, did_you_mean};
use serde_json::{Value, json};

use crate::{Document, Problem, documents, yaml};

/// Carries the settings on objects that have no other place for them.
pub const SETTINGS_ANNOTATION: &str = "podfence/settings";
/// The key of the settings in the server's ConfigMap.
pub const SETTINGS_FILE: &str = "settings.yaml";

/// Valid settings, as they are written and as they are understood.
type Valid = (Value, Policy);

/// Reads valid settings from YAML or JSON: either bare, or from what `podfence manifest` or the Helm chart printed.
pub fn read_settings(text: &str) -> Result<Valid, Problem> {
    let documents = documents(text).collect::<Result<Vec<_>, _>>()?;
    for document in &documents {
        let items = items(&document.value["items"]).iter().enumerate();
        for (object, path) in
            items.map(|(index, item)| (item, format!("items[{index}]."))).chain([(&document.value, String::new())])
        {
            if let Some(found) = carried_by(object, document, &path) {
                return without_repeated_keys(document).and(found);
            }
        }
    }
    match documents.as_slice() {
        // `> FILE` empties a file before anything reads it, and the defaults have no pools.
        [] => Err(Problem::at(1, 1, "the settings are empty; write {} if the defaults are meant")),
        [first, ..] if first.value["kind"].is_string() => Err(first.problem(
            "kind",
            "these objects hold no podfence settings; pass the settings themselves, or all that podfence manifest printed",
        )),
        [only] => {
            without_repeated_keys(only)?;
            checked(only.value.clone())
                .map_err(|error| yaml::no_break_space(text).unwrap_or_else(|| only.problem(&error.path, error.to_string())))
        }
        [_, second, ..] => Err(second.problem("", "settings are one document, and this is a second")),
    }
}

/// A second `pools:` would drop the first, and with it a fence.
fn without_repeated_keys(document: &Document) -> Result<(), Problem> {
    document.repeated_keys().into_iter().next().map_or(Ok(()), |repeated| Err(repeated.problem()))
}

fn checked(settings: Value) -> Result<Valid, podfence_policy::settings::SettingsError> {
    Policy::new(&settings.to_string()).map(|policy| (settings, policy))
}

/// `path` leads to `object` in `document`.
fn carried_by(object: &Value, document: &Document, path: &str) -> Option<Result<Valid, Problem>> {
    if text(object, "/kind") == "ClusterAdmissionPolicy" {
        return Some(of_kubewarden(&object["spec"], document, &format!("{path}spec.")));
    }
    let (place, embedded) = embedded_in(object)?;
    Some(read_settings(embedded).map_err(|problem| document.problem(&format!("{path}{place}"), problem.message)))
}

/// The path to the settings that an object carries as text, and that text.
fn embedded_in(object: &Value) -> Option<(&'static str, &str)> {
    let in_config_map = object["data"][SETTINGS_FILE].as_str().filter(|_| object["kind"] == "ConfigMap");
    let in_annotation = object["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str();
    in_config_map.map(|text| ("data", text)).or(in_annotation.map(|text| ("metadata.annotations", text)))
}

fn of_kubewarden(spec: &Value, document: &Document, path: &str) -> Result<Valid, Problem> {
    // Kubernetes would drop the key, and the policy would run with the defaults.
    let is_typo =
        |key: &&String| *key != "settings" && did_you_mean(key, &mut ["settings"].into_iter(), |_| 2).is_some();
    if let Some(typo) = spec.as_object().into_iter().flat_map(|members| members.keys()).find(is_typo) {
        return Err(
            document.problem(&format!("{path}{typo}"), format!("spec.{typo}: unknown key; did you mean \"settings\"?"))
        );
    }
    // As for Kubewarden, a policy without settings has the defaults.
    let mut settings = if spec["settings"].is_null() { json!({}) } else { spec["settings"].clone() };
    // That says how far a policy is rolled out. Whoever reads its settings wants the rules.
    if let Some(members) = settings.as_object_mut() {
        members.shift_remove("monitor");
    }
    checked(settings).map_err(|error| document.problem(&format!("{path}settings.{}", error.path), error.to_string()))
}

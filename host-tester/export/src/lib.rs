//! What to apply to a cluster, for each host.

pub mod attestation;
pub mod cel;
pub mod difference;
pub mod gatekeeper;
pub mod kubewarden;
mod matching;
mod settings;
pub mod webhook;
pub mod webhooks;

use anyhow::{Context, Result};
use podfence_policy::{kubernetes::is_namespace_name, settings::Patterns};
use podfence_preview::{SETTINGS_ANNOTATION, items};
use serde_json::{Value, json};

pub use settings::Settings;

/// The API server makes these itself, so nobody else ever creates one.
const BUILT_IN_NAMESPACES: [&str; 4] = ["kube-system", "kube-node-lease", "kube-public", "default"];

/// What every host's manifests are made from.
#[derive(Clone)]
pub struct Installation {
    /// The name of the objects.
    pub name: String,
    /// What to enforce.
    pub settings: Settings,
    /// Where podfence's server runs, if it has one. Its Pods cannot wait for it, so it is left out too.
    pub own_namespace: Option<String>,
    /// Report, and neither refuse nor change anything.
    pub monitor: bool,
}

impl Installation {
    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "podfence", "app.kubernetes.io/instance": self.name})
    }

    /// The exempt namespaces, and the server's own.
    pub fn left_out(&self) -> Patterns {
        let mut all = self.settings.policy.settings().exempt.all_namespaces();
        if let Some(own) = self.own_namespace.as_ref().filter(|own| !all.matches(own)) {
            all.0.push(own.clone());
        }
        all
    }

    /// Those of them that exist as long as the installation does. A selector also hides the creation of the Namespaces
    /// that it leaves out, so only these may be in one that the guard depends on.
    fn always_there(&self) -> Vec<&str> {
        let exempt = &self.settings.policy.settings().exempt;
        let mut names = Vec::from_iter(BUILT_IN_NAMESPACES.into_iter().filter(|name| exempt.has_namespace(name)));
        names.extend(self.own_namespace.as_deref().filter(|own| !names.contains(own)));
        names
    }

    /// The annotation from which `-s` reads the settings back, unless they are too large for one.
    fn settings_annotation(&self) -> Value {
        const LARGEST: usize = 64 << 10;
        let is_small = self.settings.json.to_string().len() <= LARGEST;
        if is_small { json!({SETTINGS_ANNOTATION: self.settings.in_lines()}) } else { json!({}) }
    }
}

/// Null if there are no names. Kubewarden would drop `matchLabels` without a word.
fn selector_without(names: &[&str]) -> Value {
    let excluded = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names});
    if names.is_empty() { Value::Null } else { json!({"matchExpressions": [excluded]}) }
}

/// The name of the installation that an object's labels put it in.
pub fn instance_of(object: &Value) -> Option<&str> {
    let labels = &object["metadata"]["labels"];
    labels["app.kubernetes.io/instance"].as_str().filter(|_| labels["app.kubernetes.io/name"] == "podfence")
}

/// The namespaces that a stored selector leaves out by name.
pub fn left_out_by(selector: &Value) -> Vec<&str> {
    let by_name = |it: &&Value| it["key"] == "kubernetes.io/metadata.name" && it["operator"] == "NotIn";
    let expression = items(&selector["matchExpressions"]).iter().find(by_name);
    expression.into_iter().flat_map(|it| items(&it["values"])).filter_map(Value::as_str).collect()
}

/// What a flag or the chart adds to `exempt.namespaces`. Each is a name, or one with `*` at an end.
pub fn excluded_namespaces<'a>(written: impl IntoIterator<Item = &'a str>) -> Result<Patterns> {
    let check = |pattern: &str| {
        let example = if pattern == pattern.trim_matches('*') {
            pattern.into()
        } else {
            format!("a{}a", pattern.trim_matches('*'))
        };
        let is_sound = is_namespace_name(&example) && !pattern.trim_matches('*').is_empty();
        is_sound.then(|| pattern.to_owned()).with_context(|| {
            format!("cannot exclude {pattern:?}; write a namespace's name, or part of one with * at an end, as in openshift-*")
        })
    };
    written.into_iter().map(str::trim).filter(|it| !it.is_empty()).map(check).collect::<Result<_>>().map(Patterns)
}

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

pub use matching::SKIP_EXCLUDED;
pub use settings::Settings;

/// Lists the excluded namespaces, so that `--verify` can tell them from a selector that was narrowed later.
pub const EXCLUDED_ANNOTATION: &str = "podfence/excluded-namespaces";

/// What every host's manifests are made from.
#[derive(Clone)]
pub struct Installation {
    /// The name of the objects.
    pub name: String,
    /// What to enforce.
    pub settings: Settings,
    /// Never sent to the policy, so that they keep working while it is down.
    pub excluded_namespaces: Patterns,
    /// Report, and neither refuse nor change anything.
    pub monitor: bool,
}

impl Installation {
    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "podfence", "app.kubernetes.io/instance": self.name})
    }

    /// Leaves out the excluded namespaces that are whole names, and is null if there are none. Kubewarden would drop
    /// `matchLabels` without a word.
    fn namespace_selector(&self) -> Value {
        let names: Vec<_> = self.excluded_namespaces.0.iter().filter(|name| !name.contains('*')).collect();
        let excluded = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names});
        if names.is_empty() { Value::Null } else { json!({"matchExpressions": [excluded]}) }
    }

    /// The others, which no selector can express.
    fn excluded_families(&self) -> Patterns {
        Patterns(self.excluded_namespaces.0.iter().filter(|name| name.contains('*')).cloned().collect())
    }

    /// The annotations in which an installation describes itself, beside `others`.
    fn record(&self, mut others: Value) -> Value {
        others[EXCLUDED_ANNOTATION] = self.excluded_namespaces.0.join(",").into();
        others
    }

    /// Also for `-s` to read the settings back, unless they are too large for an annotation.
    fn record_with_settings(&self) -> Value {
        const LARGEST: usize = 64 << 10;
        let is_small = self.settings.json.to_string().len() <= LARGEST;
        self.record(if is_small { json!({SETTINGS_ANNOTATION: self.settings.in_lines()}) } else { json!({}) })
    }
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

/// Each is a name, or one with `*` at an end, which is what every host can match.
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

//! What to apply to a cluster, for each host.

pub mod cel;
pub mod gatekeeper;
pub mod kubewarden;
mod matching;
pub mod webhook;

use podfence_preview::SETTINGS_ANNOTATION;
use serde_json::{Value, json};

use crate::options::{Settings, checksum};

/// What every host's manifests are made from.
pub struct Installation {
    pub name: String,
    pub settings: Settings,
    /// Never sent to the policy, so that they keep working while it is down.
    pub excluded_namespaces: Vec<String>,
    /// Report, and neither refuse nor change anything.
    pub monitor: bool,
}

impl Installation {
    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "podfence", "app.kubernetes.io/instance": self.name})
    }

    /// Null if no namespace is left out. Kubewarden would drop `matchLabels` without a word.
    fn namespace_selector(&self) -> Value {
        let excluded =
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": self.excluded_namespaces});
        if self.excluded_namespaces.is_empty() { Value::Null } else { json!({"matchExpressions": [excluded]}) }
    }

    /// For `-s` to read the settings back, unless they are too large for an annotation.
    fn settings_annotation(&self) -> Value {
        const LARGEST: usize = 64 << 10;
        let text = self.settings.json.to_string();
        if text.len() <= LARGEST { json!({SETTINGS_ANNOTATION: text}) } else { json!({}) }
    }
}

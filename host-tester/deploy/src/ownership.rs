//! Tools that would undo what podfence writes to their objects.

use podfence_model::items;
use serde_json::Value;

use crate::object::{annotation, label};

/// The label or annotation with which each marks its objects.
const MARKS: [(&str, &str); 8] = [
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("configmanagement.gke.io/managed", "Config Sync"),
    ("objectset.rio.cattle.io/id", "Fleet"),
    ("kapp.k14s.io/app", "kapp"),
    ("meta.helm.sh/release-name", "Helm"),
];

/// The tool that owns `object`, if one does.
pub fn owner_of(object: &Value) -> Option<&'static str> {
    let is_marked = |key| annotation(object, key).is_some() || label(object, key).is_some();
    let marked = MARKS.into_iter().find(|(key, _)| is_marked(key)).map(|(_, tool)| tool);
    // Argo CD can be set to track by a label that podfence uses too.
    let writers = items(&object["metadata"]["managedFields"]);
    marked.or(writers.iter().any(|writer| writer["manager"] == "argocd-controller").then_some("Argo CD"))
}

//! Pods in kinds that Kubernetes does not define.

use serde_json::Value;

use crate::manifest::{text, type_of};

/// Kinds that keep Pod templates elsewhere than at `spec.template`. In any other kind, what looks like
/// one may be a pattern, a patch or a chart's values.
const WITH_TEMPLATES: &[(&str, &[&str])] = &[
    ("", &["PodTemplate"]),
    ("apps.kruise.io", &["AdvancedCronJob", "UnitedDeployment"]),
    ("argoproj.io", &["Experiment"]),
    ("batch.volcano.sh", &["Job"]),
    ("jobset.x-k8s.io", &["JobSet"]),
    ("keda.sh", &["ScaledJob"]),
    ("kubeflow.org", &["JAXJob", "MPIJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"]),
    ("leaderworkerset.x-k8s.io", &["LeaderWorkerSet"]),
    ("ray.io", &["RayCluster", "RayJob", "RayService"]),
    ("agones.dev", &["Fleet"]),
];

/// Kinds whose Pods come from somewhere else.
const POINTERS: &[(&str, &[&str])] = &[
    ("argoproj.io", &["Application", "ApplicationSet"]),
    ("helm.cattle.io", &["HelmChart"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("kustomize.config.k8s.io", &["Component", "Kustomization"]),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
    ("monitoring.coreos.com", &["Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"]),
];

/// Their `containers` describe the Pods of others, or of nobody.
const WITHOUT_PODS: [&str; 5] =
    ["apiextensions.k8s.io", "gatekeeper.sh", "kyverno.io", "kubewarden.io", "metrics.k8s.io"];

fn is_among(kinds: &[(&str, &[&str])], object: &Value) -> bool {
    let (group, _, kind) = type_of(object);
    kinds.iter().any(|(own, kinds)| *own == group && kinds.contains(&kind))
}

fn is_template(value: &Value) -> bool {
    value["spec"]["containers"].as_array().is_some_and(|containers| !containers.is_empty())
}

/// Where its Pod templates are, each as a path for people and as a JSON pointer.
pub fn templates(object: &Value) -> Vec<(String, String)> {
    fn search(value: &Value, path: String, pointer: String, found: &mut Vec<(String, String)>) {
        match value {
            _ if is_template(value) => found.push((path.trim_start_matches('.').into(), pointer)),
            Value::Object(members) => {
                for (key, member) in members.iter().filter(|(key, _)| *key != "status" && !key.contains(['/', '~'])) {
                    search(member, format!("{path}.{key}"), format!("{pointer}/{key}"), found);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    search(item, format!("{path}[{index}]"), format!("{pointer}/{index}"), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    if is_template(&object["spec"]["template"]) {
        found.push(("spec.template".into(), "/spec/template".into()));
    } else if is_among(WITH_TEMPLATES, object) {
        search(object, String::new(), String::new(), &mut found);
    }
    found
}

/// The workload whose template it uses, as its kind and name.
pub fn workload_ref(object: &Value) -> Option<(&str, &str)> {
    let reference = &object["spec"]["workloadRef"];
    reference.is_object().then(|| (text(reference, "/kind"), text(reference, "/name")))
}

/// How an object without a template still leads to Pods.
pub fn hidden_pods(object: &Value) -> Option<&'static str> {
    fn has_containers(value: &Value) -> bool {
        let is_container = |value: &Value| value["image"].is_string();
        match value {
            Value::Array(items) => items.iter().any(has_containers),
            Value::Object(members) => members.iter().any(|(key, member)| match (key.as_str(), member) {
                ("containers" | "initContainers" | "steps", Value::Array(items)) if items.iter().any(is_container) => {
                    true
                }
                ("container" | "script", single) if is_container(single) => true,
                _ => has_containers(member),
            }),
            _ => false,
        }
    }
    if is_among(POINTERS, object) {
        return Some("only points at its Pods; render it, and pass the result");
    }
    let is_about_others = WITHOUT_PODS.iter().any(|suffix| type_of(object).0.ends_with(suffix));
    (!is_about_others && has_containers(object)).then_some("holds containers, but no Pod template that podfence knows")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_known_kind_is_searched_for_templates() {
        let template = json!({"spec": {"containers": [{"image": "a"}]}});
        let of =
            |version, kind| json!({"apiVersion": version, "kind": kind, "spec": {"groups": [{"template": template}]}});
        assert_eq!(templates(&of("ray.io/v1", "RayCluster"))[0].0, "spec.groups[0].template");
        assert!(
            templates(&of("example.com/v1", "Other")).is_empty()
                && hidden_pods(&of("example.com/v1", "Other")).is_some()
        );
        assert_eq!(hidden_pods(&of("kyverno.io/v1", "ClusterPolicy")), None);
    }
}

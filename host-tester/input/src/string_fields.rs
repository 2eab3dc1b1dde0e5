//! Fields in which Kubernetes needs a string, and in which YAML easily gives something else.

use podfence_model::{manifest::type_of, workload_of};
use serde_json::Value;

/// `*` stands for every member of a map, and `[]` for every item of a list.
pub const METADATA: &[&str] = &["metadata.name", "metadata.namespace", "metadata.labels.*", "metadata.annotations.*"];

pub const POD_SPEC: &[&str] = &[
    "spec.nodeName",
    "spec.nodeSelector.*",
    "spec.serviceAccountName",
    "spec.tolerations.[].key|operator|value|effect",
    "spec.containers|initContainers.[].name|image|imagePullPolicy",
    "spec.containers|initContainers.[].command|args.[]",
    "spec.containers|initContainers.[].env.[].name|value",
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.\
     nodeSelectorTerms.[].matchExpressions|matchFields.[].values.[]",
    "spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution.\
     [].preference.matchExpressions|matchFields.[].values.[]",
];

/// What is wrong at a path.
pub struct Misfit {
    pub path: String,
    pub problem: String,
}

impl Misfit {
    pub fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }

    pub fn under(self, step: &str) -> Self {
        let dot = if step.is_empty() || self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        Self { path: format!("{step}{dot}{}", self.path), ..self }
    }
}

/// Refuses a Pod, workload or Namespace that the API server would not decode.
pub fn check_manifest(object: &mut Value) -> Result<(), Misfit> {
    check(object, METADATA)?;
    let path = match workload_of(object) {
        Some(workload) => workload.template_path(),
        None if type_of(object).2 == "Pod" => &[],
        None => return Ok(()),
    };
    let pod = path.iter().try_fold(object, |value, key| value.get_mut(key));
    pod.map_or(Err(Misfit::new("", "is missing")), check_pod).map_err(|misfit| misfit.under(&path.join(".")))
}

pub fn check_pod(pod: &mut Value) -> Result<(), Misfit> {
    check(pod, METADATA)?;
    check(pod, POD_SPEC)?;
    match pod["spec"]["containers"].as_array() {
        Some(containers) if !containers.is_empty() => Ok(()),
        _ => Err(Misfit::new("spec.containers", "is missing; a Pod needs at least one container")),
    }
}

/// Refuses what the API server would not decode. A null becomes the empty string, as it does in Go.
pub fn check(object: &mut Value, patterns: &[&str]) -> Result<(), Misfit> {
    patterns.iter().try_for_each(|pattern| visit(object, pattern))
}

fn visit(value: &mut Value, pattern: &str) -> Result<(), Misfit> {
    let (step, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
    let misfit = |problem: &str| Err(Misfit::new("", problem));
    match (step, &mut *value) {
        ("", Value::String(_)) => Ok(()),
        ("", Value::Null) => {
            *value = "".into();
            Ok(())
        }
        ("", Value::Bool(_)) => misfit("Kubernetes needs a string here, but this is read as a boolean; quote it"),
        ("", Value::Number(_)) => misfit("Kubernetes needs a string here, but this is read as a number; quote it"),
        ("", _) => misfit("Kubernetes needs a string here, but this is read as a list or a map; quote it"),
        (_, Value::Null) => Ok(()),
        ("[]", Value::Array(items)) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| visit(item, rest).map_err(|misfit| misfit.under(&format!("[{index}]")))),
        ("[]", _) => misfit("expected a list"),
        (_, Value::Object(members)) => {
            let is_wanted = |key: &str, member: &Value| match step {
                "*" => true,
                names => !member.is_null() && names.split('|').any(|name| name == key),
            };
            let mut wanted = members.iter_mut().filter(|(key, member)| is_wanted(key, member));
            wanted.try_for_each(|(key, member)| visit(member, rest).map_err(|misfit| misfit.under(key)))
        }
        _ => misfit("expected a map"),
    }
}

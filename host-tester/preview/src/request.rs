//! Admission requests, as an API server would send them.

use podfence_policy::{FindingType, Reply, Workload};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    Explained, Outcome, json,
    manifest::{self, pod_of, text, type_of, workload_of},
};

/// Who sends a request.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// Empty for an audit of a stored object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub username: String,
    /// Its groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// Someone without any special standing.
impl Default for User {
    fn default() -> Self {
        Self { username: "podfence-preview".into(), groups: vec!["system:authenticated".into()] }
    }
}

impl User {
    /// Nobody: how an audit replays a stored object.
    pub const AUDIT: Self = Self { username: String::new(), groups: Vec::new() };

    /// The controller that creates a workload's Pods.
    pub fn controller_of(workload: Workload) -> Self {
        Self { username: workload.controller().into(), groups: Workload::CONTROLLER_GROUPS.map(String::from).into() }
    }
}

/// The name in URLs and webhook rules of any kind that the policy judges.
pub fn resource_of(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// The request to create `object`.
pub fn create_request(mut object: Value, namespace: &str, user: &User) -> Value {
    let (group, version, kind) = type_of(&object);
    let name = text(&object, "/metadata/name");
    let is_namespace = kind == "Namespace";
    let mut request = json!({
        "uid": "00000000-0000-0000-0000-000000000000",
        "kind": {"group": group, "version": version, "kind": kind},
        "resource": {"group": group, "version": version, "resource": resource_of(kind)},
        "name": name,
        "namespace": if is_namespace { name } else { namespace },
        "operation": "CREATE",
        "userInfo": user,
    });
    if !is_namespace {
        manifest::set_namespace(&mut object, namespace);
    }
    request["object"] = object;
    request
}

/// One thing to evaluate.
#[derive(Debug)]
pub struct Subject {
    /// The file and line that it came from.
    pub source: String,
    /// The kind of the manifest, which for a workload is not that of the request.
    pub kind: String,
    /// The name of the manifest.
    pub name: String,
    /// The namespace that it is judged in.
    pub namespace: String,
    /// The AdmissionRequest. Thousands may wait their turn, and a tree takes far more memory.
    request: String,
    /// The request for a DaemonSet itself, which alone gets the warning about Pending Pods.
    daemon_set: Option<String>,
}

impl Subject {
    /// An AdmissionRequest, to be evaluated as it is.
    pub fn of_request(source: String, request: &Value) -> Self {
        let name = Some(text(request, "/name")).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| name_of(&request["object"])).into();
        let (kind, namespace) = (text(request, "/kind/kind").into(), text(request, "/namespace").into());
        Self { source, kind, name, namespace, request: request.to_string(), daemon_set: None }
    }

    pub(crate) fn of_manifest(
        source: String,
        object: Value,
        default_namespace: &str,
        user: &User,
    ) -> Result<Self, String> {
        let namespace = manifest::namespace_of(&object, default_namespace);
        let workload = workload_of(&object);
        // The output of `kubectl get`: its nodeName is the scheduler's doing.
        let is_stored = !text(&object, "/metadata/uid").is_empty() && !text(&object, "/status/phase").is_empty();
        let creator = match workload {
            Some(workload) => User::controller_of(workload),
            None if is_stored => User::AUDIT,
            None => user.clone(),
        };
        let pod = owned_pod_of(&object, &namespace)?;
        Ok(Self {
            source,
            kind: text(&object, "/kind").into(),
            name: name_of(&object).into(),
            request: create_request(pod, &namespace, &creator).to_string(),
            daemon_set: (workload == Some(Workload::DaemonSet))
                .then(|| create_request(object, &namespace, user).to_string()),
            namespace,
        })
    }

    /// The controller of a custom kind is unknown, so it counts as having no special standing.
    pub(crate) fn of_template(
        source: String,
        [kind, namespace, name]: [&str; 3],
        template: &Value,
    ) -> Result<Self, String> {
        let pod = pod_of(&manifest::instance_of(template, name), namespace)?;
        let request = create_request(pod, namespace, &User::default()).to_string();
        Ok(Self {
            source,
            kind: kind.into(),
            name: name.into(),
            namespace: namespace.into(),
            request,
            daemon_set: None,
        })
    }

    /// The object as the policy receives it, or null.
    pub(crate) fn object(&self) -> Result<Value, String> {
        #[derive(Deserialize)]
        struct Request<'a> {
            #[serde(borrow)]
            object: Option<&'a RawValue>,
        }
        let request: Request = serde_json::from_str(&self.request).map_err(|error| error.to_string())?;
        json::parse(request.object.map_or("null", RawValue::get)).map_err(|problem| problem.message)
    }

    /// The owner that a DaemonSet's Pod was given has no uid, so no cluster would take a Pod with it.
    pub(crate) fn hide_stand_in_owner(&self, pod: &mut Value) {
        if let Some(Value::Object(metadata)) = pod.get_mut("metadata").filter(|_| self.daemon_set.is_some()) {
            metadata.shift_remove("ownerReferences");
        }
    }

    /// Has `review` answer its request, which is given as JSON.
    pub fn evaluate(self, review: impl Fn(&str) -> Result<Reply, String>) -> Result<Outcome, String> {
        self.explain(review).map(|explained| explained.outcome)
    }

    /// The same, with the findings.
    pub fn explain(self, review: impl Fn(&str) -> Result<Reply, String>) -> Result<Explained, String> {
        let mut reply = review(&self.request)?.with_findings();
        if let Some(daemon_set) = self.daemon_set.as_ref().filter(|_| reply.accepted) {
            let of_template = review(daemon_set)?.with_findings();
            if !of_template.accepted {
                return Explained::new(self, of_template);
            }
            for warning in of_template.findings.into_iter().filter(|finding| finding.kind == FindingType::Warning) {
                reply.add_warning(warning);
            }
        }
        Explained::new(self, reply)
    }
}

/// `pod_of`, with the owner by which exceptions know a DaemonSet's Pods.
pub fn owned_pod_of(object: &Value, namespace: &str) -> Result<Value, String> {
    let mut pod = pod_of(object, namespace)?;
    if workload_of(object) == Some(Workload::DaemonSet) {
        pod["metadata"]["ownerReferences"] =
            json!([{"kind": "DaemonSet", "name": name_of(object), "controller": true}]);
    }
    Ok(pod)
}

fn name_of(object: &Value) -> &str {
    let names = [text(object, "/metadata/name"), text(object, "/metadata/generateName")];
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
}

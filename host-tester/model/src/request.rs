//! Admission requests, as an API server would send them.

use podfence_policy::{Workload, kubernetes};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest::{self, text, type_of};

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

    /// As the policy reads it from a request.
    pub(crate) fn as_read(&self) -> kubernetes::User {
        kubernetes::User { username: self.username.clone(), groups: self.groups.clone() }
    }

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

//! The requests by which a tenant gets onto a group of Nodes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::tenant::{Permit, binding};
use crate::{asking::CLAIM, manifest::text};

/// On an object of a witness: the ServiceAccount that must send it.
pub const SEND_AS: &str = "podfence/send-as";

#[derive(Clone)]
pub struct Witness {
    /// A Pod or a workload. Alike namespaces share it, so its own namespace does not count.
    pub manifest: Value,
    /// The ServiceAccount that sends it, if it takes one.
    pub account: Option<String>,
    /// Of all its requests.
    pub exceptions: Vec<String>,
    pub exemption: Option<String>,
    /// The pools on request that gave it anything, or that it asked for.
    pub pools: BTreeSet<String>,
    /// The Namespace that is written first.
    pub write: Option<(Value, Permit)>,
    /// The Node that the Pod is bound to afterwards.
    pub binding: Option<(String, Permit)>,
}

impl Witness {
    /// One object, or a List of them in the order in which to send them.
    pub fn objects(&self, namespace: &str) -> Value {
        let namespace = self.write.as_ref().map_or(namespace, |(written, _)| text(written, "/metadata/name"));
        let mut manifest = self.manifest.clone();
        manifest["metadata"]["namespace"] = namespace.into();
        let sent_as = |mut object: Value, account: &Option<String>| {
            if let Some(account) = account {
                object["metadata"]["annotations"][SEND_AS] = account.as_str().into();
            }
            object
        };
        let mut objects =
            Vec::from_iter(self.write.clone().map(|(namespace, permit)| sent_as(namespace, &permit.account)));
        // Its Pod would wait for that.
        if [&manifest["spec"], &manifest["spec"]["template"]["spec"]].iter().any(|it| it["resourceClaims"].is_array()) {
            let metadata = json!({"name": CLAIM, "namespace": namespace});
            objects.push(
                json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": {}}),
            );
        }
        objects.push(sent_as(manifest, &self.account));
        if let Some((node, permit)) = &self.binding {
            let name = text(&self.manifest, "/metadata/name");
            let pod = if self.manifest["kind"] == "Pod" { name } else { "the-name-of-its-pod" };
            objects.push(sent_as(binding(pod, namespace, node), &permit.account));
        }
        one_or_list(objects)
    }
}

pub fn one_or_list(objects: Vec<Value>) -> Value {
    match <[_; 1]>::try_from(objects) {
        Ok([only]) => only,
        Err(several) => json!({"apiVersion": "v1", "kind": "List", "items": several}),
    }
}

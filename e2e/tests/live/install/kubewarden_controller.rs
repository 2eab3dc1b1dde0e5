//! Stands in for Kubewarden's controller, which needs a kubelet. The policies run in a real policy-server.
//!
//! It does what that controller's source does: it replaces the server whenever a policy changes, registers a policy's
//! webhook and calls it active only then, and holds a deleted policy back until its webhook is gone.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use podfence_e2e::{
    cluster::Cluster,
    http::{Client, path_of},
    objects::merged,
    process::{eventually, when},
    webhook::{Launcher, PolicyServer},
};
use serde_json::{Value, json};

const POLICIES: &str = "/apis/policies.kubewarden.io/v1/clusteradmissionpolicies";
/// Longer than the API server takes to act on a webhook.
const ROLL_OUT: Duration = Duration::from_millis(1500);

pub struct Controller(Option<(Sender<()>, JoinHandle<()>)>);

impl Controller {
    pub fn start(cluster: &Cluster) -> Self {
        define_policies(cluster);
        let (api, launcher, bundle) = (cluster.api.clone(), Launcher::new(cluster), cluster.authority.bundle());
        let (running, ended) = channel();
        let thread = thread::spawn(move || {
            let (mut server, mut loaded) = (None::<PolicyServer>, Vec::new());
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                let mut policies = api.list(POLICIES);
                policies.retain(|policy| !finalize(&api, policy));
                let specs =
                    Vec::from_iter(policies.iter().map(|it| (it["metadata"]["uid"].clone(), it["spec"].clone())));
                if specs.iter().all(|spec| loaded.contains(spec)) {
                    continue;
                }
                let next = launcher.start(&policies, &[]);
                // For a while, a new replica validates what an old one has mutated.
                for is_mutating in [false, true] {
                    for policy in policies.iter().filter(|policy| policy["spec"]["mutating"] == is_mutating) {
                        api.replace(&configuration_for(policy, &next.client.url, &bundle));
                    }
                    thread::sleep(ROLL_OUT);
                }
                for policy in &policies {
                    api.patch(&format!("{}/status", path_of(policy)), &json!({"status": {"policyStatus": "active"}}));
                }
                drop(server.replace(next));
                loaded = specs;
            }
        });
        Self(Some((running, thread)))
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

/// With the two rules by which Kubewarden refuses an update.
fn define_policies(cluster: &Cluster) {
    let rules = ["self.policyServer == oldSelf.policyServer", "self.mode == oldSelf.mode || self.mode == 'protect'"];
    let spec = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"policyServer": {"type": "string"}, "mode": {"type": "string", "default": "protect"}},
        "x-kubernetes-validations": rules.map(|rule| json!({"rule": rule})),
    });
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"spec": spec}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}});
    let names = json!({"kind": "ClusterAdmissionPolicy", "plural": "clusteradmissionpolicies"});
    cluster.store(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusteradmissionpolicies.policies.kubewarden.io"},
        "spec": {"group": "policies.kubewarden.io", "scope": "Cluster", "names": names, "versions": [version]},
    }));
    eventually("the kind", || when(cluster.api.get(POLICIES), |response| response.is_ok()));
}

/// Says whether the policy is gone.
fn finalize(api: &Client, policy: &Value) -> bool {
    let is_deleted = policy["metadata"]["deletionTimestamp"].is_string();
    if is_deleted {
        api.send("DELETE", &path_of(&configuration_for(policy, "", "")), "");
    }
    let finalizers = json!((!is_deleted).then_some(["kubewarden.io/finalizer"]));
    if policy["metadata"]["finalizers"] != finalizers {
        api.patch(&path_of(policy), &json!({"metadata": {"finalizers": finalizers}}));
    }
    is_deleted
}

fn configuration_for(policy: &Value, url: &str, bundle: &str) -> Value {
    let (name, spec) = (policy["metadata"]["name"].as_str().unwrap(), &policy["spec"]);
    let copied = ["rules", "namespaceSelector", "matchConditions", "failurePolicy"].map(|key| (key, spec[key].clone()));
    let webhook = json!({
        "name": format!("clusterwide-{name}.kubewarden.admission"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("{url}/validate/{name}"), "caBundle": bundle},
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": if spec["mutating"] == true { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" },
        "metadata": {"name": format!("clusterwide-{name}")},
        "webhooks": [merged(webhook, Value::from_iter(copied))],
    })
}

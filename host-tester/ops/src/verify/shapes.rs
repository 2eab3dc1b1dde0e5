//! Ordinary Pods for probes to start from. One must get past a namespace's LimitRange and its other policies.

use podfence_client::{self as cluster, Client};
use podfence_deploy::attestation::PROBE_NAME;
use podfence_model::{asking::request_device, items};
use podfence_policy::kubernetes::MIRROR_ANNOTATION;
use serde_json::{Value, json};

use super::probes::Probe;
use crate::audit::replay::unplaced_copy;

/// How many of a namespace's Pods to copy at most.
const EXAMPLES: usize = 3;

/// It meets the strictest Pod Security level, and takes little of a quota.
pub fn neutral() -> Value {
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    with_resources(json!({"requests": amounts, "limits": amounts}))
}

fn with_resources(resources: Value) -> Value {
    let container = json!({
        "name": "probe",
        "image": "podfence.invalid/dry-run:1",
        "resources": resources,
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let metadata = json!({"generateName": format!("{PROBE_NAME}-")});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container], "securityContext": security}})
}

/// One that takes a LimitRange's defaults, copies of Pods that the namespace has admitted, and one that fits any quota
/// on resources.
pub async fn alternatives(client: &Client, namespace: &str) -> Vec<Value> {
    let listed = cluster::get(client, &format!("/api/v1/namespaces/{namespace}/pods?limit={EXAMPLES}")).await;
    let listed = listed.unwrap_or_default();
    let examples =
        items(&listed["items"]).iter().filter(|pod| pod["metadata"]["annotations"][MIRROR_ANNOTATION].is_null());
    let nothing = json!({"cpu": "0", "memory": "0"});
    let free = with_resources(json!({"requests": nothing, "limits": nothing}));
    examples.map(copy_of).chain([with_resources(json!({})), free]).collect()
}

/// Without all that podfence may have added.
fn copy_of(stored: &Value) -> Value {
    let mut pod = json!({});
    let template = json!({"spec": {"containers": stored["spec"]["containers"]}});
    json_patch::merge(&mut pod, &unplaced_copy(stored, &template));
    containers_of(&mut pod).for_each(|container| container["imagePullPolicy"] = "IfNotPresent".into());
    pod
}

/// So that the model need not know what a LimitRange adds.
pub fn take_resources(pod: &mut Value, admitted: &Value) {
    for container in containers_of(pod) {
        if let Some(own) = items(&admitted["spec"]["containers"]).iter().find(|it| it["name"] == container["name"]) {
            container["resources"] = own["resources"].clone();
        }
    }
}

pub fn pod_for(probe: &Probe, shape: &Value) -> Value {
    let mut pod = shape.clone();
    if let Some((way, written, pool)) = &probe.asks {
        way.apply(written, pool, &mut pod);
    }
    json_patch::merge(&mut pod, &probe.patch);
    if let Some(device) = &probe.device {
        request_device(&mut pod, device);
    }
    pod
}

fn containers_of(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    pod["spec"]["containers"].as_array_mut().into_iter().flatten()
}

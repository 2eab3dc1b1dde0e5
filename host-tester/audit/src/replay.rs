//! What the policy would say to a stored Pod, or to a workload's next one, if it were created now.

use anyhow::{Result, anyhow};
use podfence_policy::{FindingType, ReportedFinding, Workload, kubernetes::tolerations::is_covered};
use podfence_preview::{Engine, SharedNamespaces, User, create_request, json, nodes::Needs, owned_pod_of, workload_of};
use serde_json::Value;

use super::snapshot::Snapshot;

pub struct Replayer<'a> {
    snapshot: &'a Snapshot,
    engine: &'a dyn Engine,
    lookup: SharedNamespaces,
}

pub struct Replay {
    /// The violations of a Pod that is refused, or else the edits, unless those change nothing that matters.
    pub findings: Vec<ReportedFinding>,
    /// What the Pod needs of a Node as it is submitted.
    pub own: Needs,
    /// The same once it is admitted, with what the API server then adds. `None` if it is refused.
    pub admitted: Option<Needs>,
    /// Whether it has a RuntimeClass that is not in the snapshot.
    pub has_unknown_class: bool,
}

impl Replay {
    pub fn is_refused(&self) -> bool {
        self.admitted.is_none()
    }

    pub fn reasons(&self) -> String {
        self.findings.iter().map(|violation| violation.message.as_str()).collect::<Vec<_>>().join(". ")
    }

    pub fn edits(&self) -> String {
        self.findings.iter().map(|edit| format!("{} ({})", edit.message, edit.source)).collect::<Vec<_>>().join("; ")
    }
}

/// The Pod of a snapshot's Pod or controller.
pub fn pod_in(object: &str, namespace: &str) -> Result<Value> {
    let object = json::parse(object)?;
    if workload_of(&object).is_some() {
        owned_pod_of(&object, namespace).map_err(|cause| anyhow!(cause))
    } else {
        Ok(object)
    }
}

pub fn needs_of(pod: &Value) -> Result<Needs> {
    Needs::of(pod).map_err(|cause| anyhow!(cause))
}

impl<'a> Replayer<'a> {
    pub fn new(snapshot: &'a Snapshot, engine: &'a dyn Engine) -> Self {
        Self { snapshot, engine, lookup: snapshot.namespaces.clone() }
    }

    /// `object` is a Pod that `controller` made, or an unknown user; or it is that controller.
    pub fn replay(&self, object: &str, namespace: &str, controller: Option<Workload>) -> Result<Replay> {
        self.replay_pod(pod_in(object, namespace)?, namespace, &controller.map_or(User::AUDIT, User::controller_of))
    }

    pub fn replay_pod(&self, pod: Value, namespace: &str, user: &User) -> Result<Replay> {
        let mut request = create_request(pod, namespace, user);
        let reply = self.engine.review(&request.to_string(), &self.lookup).map_err(|cause| anyhow!(cause))?;
        let (submitted, mut findings) = (request["object"].take(), reply.findings);
        findings.retain(|finding| finding.kind != FindingType::Warning);
        let own = needs_of(&submitted)?;
        if !reply.accepted {
            return Ok(Replay { findings, own, admitted: None, has_unknown_class: false });
        }

        let mut admitted = reply.mutated_object.map_or_else(|| Ok(submitted.clone()), |pod| json::parse(pod.get()))?;
        // The API server adds tolerations after us too. Merging again would only prune the list.
        let gains_nothing = needs_of(&admitted)?.tolerations().iter().all(|it| is_covered(it, own.tolerations()));
        let mut fields = admitted["spec"].as_object().into_iter().flatten();
        if gains_nothing && fields.all(|(key, value)| key == "tolerations" || submitted["spec"][key] == *value) {
            findings.clear();
        }
        let has_unknown_class = !self.snapshot.apply_runtime_class(&mut admitted);
        tolerate_devices(&mut admitted);
        Ok(Replay { findings, own, admitted: Some(needs_of(&admitted)?), has_unknown_class })
    }
}

/// As ExtendedResourceToleration does on every large cloud. Elsewhere such a taint is rare.
fn tolerate_devices(pod: &mut Value) {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|key| pod["spec"][key].as_array()).flatten();
    let requested = containers.flat_map(|it| it["resources"]["requests"].as_object()).flatten().map(|(name, _)| name);
    let for_device = |name| serde_json::json!({"key": name, "operator": "Exists", "effect": "NoSchedule"});
    let added: Vec<_> = requested.filter(|name| name.contains('/')).map(for_device).collect();
    super::snapshot::append(&mut pod["spec"]["tolerations"], added);
}

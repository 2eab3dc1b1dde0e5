//! What the cluster would do with a stored Pod, or with a workload's next one, if it were created now.

use anyhow::{Error, Result};
use podfence_deploy::attestation::PROBE_NAME;
use podfence_model::{
    Admission, ApiServer, Engine, Replicas, Scale, SharedNamespaces, Unknown, User, items, json, next_pod_of,
    nodes::Needs, workload_of,
};
use podfence_policy::{
    FindingType, ReportedFinding, Topic, Workload,
    kubernetes::{memory_pressure, tolerations::is_covered},
    settings::{Rule, Settings},
};
use serde_json::Value;

use crate::reader::{
    Snapshot,
    objects::{Controller, Pod, text},
};

pub struct Replayer<'a> {
    snapshot: &'a Snapshot,
    api_server: ApiServer<'a>,
    engine: &'a dyn Engine,
    lookup: SharedNamespaces,
}

pub struct Replay<'a> {
    /// The violations of a Pod that is refused, or else the edits.
    pub findings: Vec<ReportedFinding>,
    /// Such as those of rules that are not enforced yet.
    pub warnings: Vec<String>,
    /// Whether those edits bear on where it runs, or on what it pulls.
    pub is_changed: bool,
    /// Whether they add one that its own do not cover. Here that for memory pressure counts too.
    pub gains_a_toleration: bool,
    /// What the Pod needs of a Node before podfence.
    pub own: Needs,
    /// The images whose pull policy `Never` those edits replace.
    pub never_pulled: Vec<String>,
    /// Its `schedulerName`.
    pub scheduler: String,
    /// `None` if it is refused.
    pub admitted: Option<Replicas<'a>>,
    /// Its RuntimeClass, if that is not in the snapshot.
    pub unknown: Option<Unknown>,
}

impl Replay<'_> {
    pub fn is_refused(&self) -> bool {
        self.admitted.is_none()
    }

    /// Whether podfence would refuse it, or change anything that matters.
    pub fn is_affected(&self) -> bool {
        self.is_refused() || self.is_changed
    }

    pub fn reasons(&self) -> String {
        self.findings.iter().map(|violation| violation.message.as_str()).collect::<Vec<_>>().join(". ")
    }

    pub fn edits(&self) -> String {
        self.findings.iter().map(|edit| format!("{} ({})", edit.message, edit.source)).collect::<Vec<_>>().join("; ")
    }
}

/// The Pod of a snapshot's Pod or controller, and what a DaemonSet chooses its Nodes by.
pub fn pod_in(object: &str, namespace: &str) -> Result<(Value, Option<Needs>)> {
    let object = json::parse(object)?;
    if workload_of(&object).is_some() {
        next_pod_of(&object, namespace).map_err(Error::msg)
    } else {
        Ok((object, None))
    }
}

/// The stored Pod, with its template's placement and resources, which is how admission will see its
/// replacement. The template alone would not do: a StatefulSet's lacks its volumes.
pub fn unplaced_copy(stored: &Value, template: &Value) -> Value {
    let (labels, annotations) = (&stored["metadata"]["labels"], &stored["metadata"]["annotations"]);
    let metadata =
        serde_json::json!({"generateName": format!("{PROBE_NAME}-"), "labels": labels, "annotations": annotations});
    let mut spec = stored["spec"].clone();
    for key in [
        "nodeName",
        "ephemeralContainers",
        "priority",
        "overhead",
        "nodeSelector",
        "affinity",
        "tolerations",
        "runtimeClassName",
    ] {
        spec[key] = template["spec"][key].clone();
    }
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        if let Some(planned) = items(&template["spec"]["containers"]).iter().find(|it| it["name"] == container["name"])
        {
            container["resources"] = planned["resources"].clone();
        }
    }
    serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn never_pulled(pod: &Value) -> Vec<String> {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
    let volumes =
        items(&pod["spec"]["volumes"]).iter().map(|it| (&it["image"]["reference"], &it["image"]["pullPolicy"]));
    let pulls = containers.map(|it| (&it["image"], &it["imagePullPolicy"])).chain(volumes);
    pulls.filter(|(_, policy)| *policy == "Never").map(|(image, _)| text(image)).collect()
}

impl<'a> Replayer<'a> {
    /// `engine` has `settings`, or a variant with the same plugins.
    pub fn new(snapshot: &'a Snapshot, settings: &Settings, engine: &'a dyn Engine) -> Self {
        let api_server = ApiServer::new(&snapshot.surroundings, settings);
        Self { snapshot, api_server, engine, lookup: snapshot.namespaces.clone() }
    }

    /// The Pod of a snapshot's Pod or controller, as podfence would get it.
    pub fn prepared(&self, object: &str, namespace: &str) -> Result<Value> {
        self.api_server.prepared(pod_in(object, namespace)?.0).map_err(Error::msg)
    }

    pub fn next_of(&self, controller: &Controller, namespace: &str) -> Result<Replay<'a>> {
        let (pod, chosen_by) = pod_in(&controller.json, namespace)?;
        let mut replay = self.replay(pod, namespace, &User::controller_of(controller.kind), &controller.scale)?;
        replay.admitted.iter_mut().for_each(|replicas| replicas.chosen_by = chosen_by.clone());
        Ok(replay)
    }

    /// `sender` is the controller that made it, if that is known.
    pub fn stored(&self, pod: &str, namespace: &str, sender: Option<Workload>, scale: &Scale) -> Result<Replay<'a>> {
        self.replay(json::parse(pod)?, namespace, &sender.map_or(User::AUDIT, User::controller_of), scale)
    }

    /// Why a stored Pod would be refused for naming its Node. Any other replay takes that for the scheduler's doing.
    pub fn naming_its_node(&self, pod: &Pod) -> Result<Option<String>> {
        let mut object = json::parse(&pod.json)?;
        object["spec"]["nodeName"] = pod.node.as_str().into();
        let replay = self.replay(object, &pod.namespace, &User::default(), &Scale::default())?;
        Ok(replay.findings.into_iter().find(|it| it.rule == Topic::Pod(Rule::NodeName)).map(|it| it.message))
    }

    /// A stored Pod as the scheduler has it, whatever podfence would do to a new one.
    pub fn untouched(&self, pod: &str, namespace: &str, scale: &Scale) -> Result<Replicas<'a>> {
        let mut pod = self.prepared(pod, namespace)?;
        pod["metadata"]["namespace"] = namespace.into();
        Replicas::new(&pod, scale, &*self.snapshot.namespaces, &self.snapshot.surroundings).map_err(Error::msg)
    }

    pub fn replay(&self, pod: Value, namespace: &str, user: &User, scale: &Scale) -> Result<Replay<'a>> {
        let replay = || {
            let review = |request: &str| self.engine.review(request, &self.lookup);
            let Admission { sent, stored, reply, unknown } = self.api_server.admit(pod, namespace, user, review)?;
            let (own, mut findings) = (Needs::of(&sent)?, reply.findings);
            findings.retain(|finding| finding.kind != FindingType::Warning);
            let replicas = |pod| Replicas::new(pod, scale, &*self.snapshot.namespaces, &self.snapshot.surroundings);
            let admitted = stored.as_ref().map(replicas).transpose()?;
            let mut fields = stored.iter().flat_map(|stored| stored["spec"].as_object()).flatten();
            let has_other_edits = fields.any(|(key, value)| key != "tolerations" && sent["spec"][key] != *value);
            let mut gained = Vec::from_iter(admitted.iter().flat_map(|replicas| replicas.needs.tolerations()));
            gained.retain(|toleration| !is_covered(toleration, own.tolerations()));
            // Nearly every Pod gets the one for memory pressure, and that opens no Node for good.
            let is_changed = has_other_edits || gained.iter().any(|toleration| **toleration != memory_pressure());
            let gains_a_toleration = !gained.is_empty();
            let scheduler = sent["spec"]["schedulerName"].as_str().unwrap_or_default().into();
            let kept = stored.as_ref().map(never_pulled);
            let mut never_pulled = never_pulled(&sent);
            never_pulled.retain(|image| kept.as_ref().is_some_and(|kept| !kept.contains(image)));
            let warnings = reply.warnings.unwrap_or_default();
            Ok(Replay {
                findings,
                warnings,
                is_changed,
                gains_a_toleration,
                never_pulled,
                own,
                scheduler,
                admitted,
                unknown,
            })
        };
        replay().map_err(|cause: String| Error::msg(cause))
    }
}

//! What an audit keeps of a Pod, and of a controller.

use std::sync::Arc;

use podfence_model::{
    Scale, items,
    manifest::{type_of, unmistakable},
};
use podfence_policy::{Labels, Workload, kubernetes::MIRROR_ANNOTATION};
use serde_json::Value;

use crate::eviction::Anchor;

#[derive(PartialEq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub node: String,
    /// As `Kind/name`.
    pub controller: Option<String>,
    pub(super) template_hash: String,
    /// What the rules and the model read of it, without what tells replicas apart.
    pub json: Arc<str>,
    pub claims: Vec<String>,
    pub is_terminating: bool,
    /// What keeps it from being evicted.
    pub anchor: Option<Anchor>,
    /// What the scheduler says of a Pod that it cannot place.
    pub unschedulable: Option<String>,
    pub binder: Binder,
}

/// Who chose a Pod's Node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Binder {
    /// Or a kubelet, for its static Pods.
    Scheduler,
    /// Whoever made the Pod set its `nodeName`.
    Creator,
    /// An operator's Pod that does not show it.
    Unknown,
}

impl Binder {
    pub(super) fn of(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        // Not every operator calls itself the controller.
        let has_operator = items(&metadata["ownerReferences"]).iter().any(|owner| !is_built_in(owner));
        let is_mirror = metadata["annotations"][MIRROR_ANNOTATION].is_string();
        // A Binding leaves no managed field, but it always leaves the condition. So does a kubelet, later.
        match items(&metadata["managedFields"]) {
            _ if is_mirror || text(&pod["spec"]["nodeName"]).is_empty() => Self::Scheduler,
            writers if writers.iter().any(|it| it["fieldsV1"]["f:spec"]["f:nodeName"].is_object()) => Self::Creator,
            [] if has_operator => condition(pod, "PodScheduled", "True").map_or(Self::Creator, |_| Self::Unknown),
            _ => Self::Scheduler,
        }
    }
}

impl Pod {
    /// Whether a DaemonSet made it, Kubernetes' own or an extension's.
    pub fn is_agent(&self) -> bool {
        self.controller.as_ref().and_then(|it| it.split_once('/')).is_some_and(|(kind, _)| kind.contains("DaemonSet"))
    }

    pub(super) fn deployment(&self) -> Option<String> {
        let name = self.controller.as_ref()?.strip_prefix("ReplicaSet/")?.strip_suffix(&self.template_hash)?;
        Some(format!("Deployment/{}", name.strip_suffix('-')?))
    }
}

#[derive(PartialEq)]
pub struct Controller {
    pub kind: Workload,
    /// As `Kind/name`.
    pub name: String,
    /// With its template.
    pub json: Arc<str>,
    pub scale: Scale,
    pub pod_labels: Labels,
    pub(super) owner: Option<String>,
    /// A Job that has finished, or a Deployment's old ReplicaSet.
    pub is_retired: bool,
}

impl Controller {
    /// A Job that has ended, and that no CronJob speaks for. An upgrade or a hook is likely to run it again.
    pub fn is_finished_job(&self) -> bool {
        self.is_retired && self.kind == Workload::Job && !self.workload().starts_with("CronJob/")
    }

    /// The object that a person manages, as `Kind/name`.
    pub fn workload(&self) -> &str {
        self.owner.as_ref().unwrap_or(&self.name)
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The reference to the object that manages `object`.
pub fn manager_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// The same, as `Kind/name`.
pub fn controller_of(object: &Value) -> Option<String> {
    let owner = manager_of(object)?;
    Some(format!("{}/{}", kind_of(owner), text(&owner["name"])))
}

/// That of an object or of a reference to one.
pub fn kind_of(object: &Value) -> String {
    let (group, _, kind) = type_of(object);
    unmistakable(group, kind)
}

fn is_built_in(owner: &Value) -> bool {
    Workload::ALL.iter().any(|workload| workload.group_and_kind().1 == kind_of(owner))
}

pub fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

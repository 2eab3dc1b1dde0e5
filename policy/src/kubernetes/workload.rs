//! The Pod that a manifest becomes: what controllers and the API server add before a webhook sees it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Toleration;

use super::{
    labels,
    pod::{Pod, Spec},
    tolerations::{self, NO_EXECUTE, NO_SCHEDULE, exists},
};
use crate::json::{Json, Unreadable};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
const DEFAULT_SECONDS: i64 = 300;
pub const DAEMON_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:daemon-set-controller";

/// A kind of object that creates Pods from a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "Kubernetes' own names")]
pub enum Workload {
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    ReplicaSet,
    ReplicationController,
}

impl Workload {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
        Self::ReplicaSet,
        Self::ReplicationController,
    ];

    /// Recognises a kind in an API group.
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|workload| workload.group_and_kind() == (group, kind))
    }

    /// Its API group and its name.
    pub fn group_and_kind(self) -> (&'static str, &'static str) {
        match self {
            Self::Deployment => ("apps", "Deployment"),
            Self::StatefulSet => ("apps", "StatefulSet"),
            Self::DaemonSet => ("apps", "DaemonSet"),
            Self::Job => ("batch", "Job"),
            Self::CronJob => ("batch", "CronJob"),
            Self::ReplicaSet => ("apps", "ReplicaSet"),
            Self::ReplicationController => ("", "ReplicationController"),
        }
    }

    /// Whether admission judges its template. A Deployment keeps old ReplicaSets, and must stay free
    /// to scale and roll back.
    pub fn is_judged_early(self) -> bool {
        !matches!(self, Self::ReplicaSet | Self::ReplicationController)
    }

    /// Where the Pod template is.
    pub fn template_path(self) -> &'static [&'static str] {
        match self {
            Self::CronJob => &["spec", "jobTemplate", "spec", "template"],
            _ => &["spec", "template"],
        }
    }

    /// The user who creates its Pods.
    pub fn controller(self) -> &'static str {
        match self {
            Self::Deployment | Self::ReplicaSet => "system:serviceaccount:kube-system:replicaset-controller",
            Self::StatefulSet => "system:serviceaccount:kube-system:statefulset-controller",
            Self::DaemonSet => DAEMON_SET_CONTROLLER,
            Self::Job | Self::CronJob => "system:serviceaccount:kube-system:job-controller",
            Self::ReplicationController => "system:serviceaccount:kube-system:replication-controller",
        }
    }

    /// The groups of that user.
    pub const CONTROLLER_GROUPS: [&str; 3] =
        ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
}

/// What PodTolerationRestriction adds to a Pod that is not BestEffort.
pub fn memory_pressure() -> Toleration {
    exists(MEMORY_PRESSURE, NO_SCHEDULE, None)
}

/// Whether Kubernetes adds this toleration to any Pod by itself, in exactly this form.
pub fn is_automatic(toleration: &Toleration) -> bool {
    matches!(
        tolerations::identity(toleration),
        ([NOT_READY | UNREACHABLE, "Exists", "", NO_EXECUTE], Some(..=DEFAULT_SECONDS))
            | ([MEMORY_PRESSURE, "Exists", "", NO_SCHEDULE], None)
    )
}

/// Whether this names a device, or another resource that Kubernetes itself does not define.
pub fn is_extended_resource(name: &str) -> bool {
    // Upstream also demands that the name be usable in a ResourceQuota, behind `requests.`.
    name.contains('/')
        && !name.contains("kubernetes.io/")
        && !name.starts_with("requests.")
        && labels::is_key(&format!("requests.{name}"))
}

/// What the ExtendedResourceToleration plugin adds: one for the taint named after each device.
pub fn extended_resource_tolerations(spec: &Spec) -> Vec<Toleration> {
    let mut names = BTreeSet::new();
    let requested = spec.container_resources().flat_map(|resources| resources.requests.keys());
    names.extend(requested.map(String::as_str).filter(|name| is_extended_resource(name)));
    names.into_iter().map(|name| exists(name, NO_SCHEDULE, None)).collect()
}

/// What the DefaultTolerationSeconds plugin, which every cluster runs, adds to a Pod that does not tolerate them.
pub fn api_server_tolerations() -> [Toleration; 2] {
    [NOT_READY, UNREACHABLE].map(|key| exists(key, NO_EXECUTE, Some(DEFAULT_SECONDS)))
}

/// What the DaemonSet controller adds to each of its Pods.
pub fn daemon_tolerations(host_network: bool) -> Vec<Toleration> {
    let conditions = [
        "node.kubernetes.io/disk-pressure",
        MEMORY_PRESSURE,
        "node.kubernetes.io/pid-pressure",
        "node.kubernetes.io/unschedulable",
    ];
    let network = host_network.then_some("node.kubernetes.io/network-unavailable");
    let forever = [NOT_READY, UNREACHABLE].map(|key| exists(key, NO_EXECUTE, None));
    forever.into_iter().chain(conditions.into_iter().chain(network).map(|key| exists(key, NO_SCHEDULE, None))).collect()
}

/// Turns a Pod manifest, or the template of `workload`, into the Pod that admission sees.
pub fn complete(pod: &mut Json, workload: Option<Workload>) -> Result<(), Unreadable> {
    if workload == Some(Workload::DaemonSet) {
        add_daemon_tolerations(pod)?;
    }
    add_default_tolerations(pod)?;
    for list in ["initContainers", "containers"] {
        for container in items(pod, list)? {
            default_pull_policy(container, "image", "imagePullPolicy")?;
            default_requests(container)?;
        }
    }
    for volume in items(pod, "volumes")? {
        if let Some(source) = volume.get(&["image"])? {
            default_pull_policy(source, "reference", "pullPolicy")?;
        }
    }
    Ok(())
}

fn items<'j, 'a>(pod: &'j mut Json<'a>, list: &str) -> Result<&'j mut [Json<'a>], Unreadable> {
    Ok(match pod.get(&["spec", list])? {
        Some(list) => list.items()?,
        None => &mut [],
    })
}

/// The controller also pins each Pod to its node by affinity. That node is not known yet, so the
/// template's own terms, by which it will be chosen, stand in.
fn add_daemon_tolerations(pod: &mut Json) -> Result<(), Unreadable> {
    let spec = pod.read::<Pod>()?.spec;
    let list = pod.at(&["spec", "tolerations"])?.items()?;
    for added in daemon_tolerations(spec.host_network) {
        let mut replaced = false;
        for (json, own) in list.iter_mut().zip(&spec.tolerations) {
            if tolerations::identity(own).0 == tolerations::identity(&added).0 {
                (*json, replaced) = (tolerations::to_json(&added), true);
            }
        }
        list.extend((!replaced).then(|| tolerations::to_json(&added)));
    }
    Ok(())
}

fn add_default_tolerations(pod: &mut Json) -> Result<(), Unreadable> {
    let own = pod.read::<Pod>()?.spec.tolerations;
    for default in api_server_tolerations() {
        let handles = |toleration| {
            let ([own_key, _, _, effect], _) = tolerations::identity(toleration);
            (own_key.is_empty() || default.key.as_deref() == Some(own_key)) && matches!(effect, "" | NO_EXECUTE)
        };
        if !own.iter().any(handles) {
            pod.at(&["spec", "tolerations"])?.items()?.push(tolerations::to_json(&default));
        }
    }
    Ok(())
}

fn default_pull_policy(holder: &mut Json, image: &str, policy: &'static str) -> Result<(), Unreadable> {
    let mut text = |key| holder.get(&[key])?.map_or(Ok(String::new()), |value| value.read::<String>());
    let image = text(image)?;
    if text(policy)?.is_empty() {
        let (name, digest) = image.split_once('@').unwrap_or((&image, ""));
        let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
        let floating = tag.map_or(digest.is_empty() && !name.is_empty(), |tag| tag == "latest");
        *holder.at(&[policy])? = Json::text(if floating { "Always" } else { "IfNotPresent" });
    }
    Ok(())
}

fn default_requests(container: &mut Json) -> Result<(), Unreadable> {
    let Some(limits) = container.get(&["resources", "limits"])? else { return Ok(()) };
    let mut missing = limits.members()?.clone();
    if let Some(requests) = container.get(&["resources", "requests"])? {
        let mut requested = BTreeSet::<&str>::new();
        requested.extend(requests.members()?.iter().map(|(name, _)| name.as_ref()));
        missing.retain(|(name, _)| !requested.contains(name.as_ref()));
    }
    if !missing.is_empty() {
        container.at(&["resources", "requests"])?.members()?.append(&mut missing);
    }
    Ok(())
}

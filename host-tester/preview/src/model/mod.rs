//! What a cluster would do with a Pod. The real kube-apiserver and kube-scheduler are the reference.
//!
//! ```text
//! manifest ─▶ controller ─▶ plugins ─▶ podfence ─▶ plugins again ─▶ podfence again ─▶ scheduler ─▶ Nodes that fit
//!             pod_of        └────────────────────── ApiServer ─────────────────────┘   Replicas, Fleet, Scheduler
//! ```
//!
//! Free capacity, devices and inter-pod affinity, other than a workload's required anti-affinity to itself, are left
//! out. Whatever a Pod refers to and the input lacks comes back as an [`Unknown`].

mod api_server;
mod fleet;
mod node_pool;
mod owners;
mod place;
pub mod quantity;
mod replicas;
mod scheduler;
mod spread;
mod topology;
mod volumes;

use std::{collections::HashMap, fmt};

use serde_json::Value;

use crate::manifest::{text, type_of};
use api_server::RuntimeClass;
use volumes::Volumes;

pub use api_server::{Admission, ApiServer, devices_of};
pub use fleet::Fleet;
pub use node_pool::NodePool;
pub use owners::{Owners, Share};
pub use place::{Moment, Place};
pub use replicas::{Replicas, Scale, claims_of};
pub use scheduler::{Forecast, Obstacle, Scheduler};
pub use spread::label_keys_of;
pub use volumes::Volume;

/// What the model reads of a Pod or a template, beside what the rules read. `|` separates the last keys.
pub const POD_FIELDS: &[&str] = &[
    "spec.runtimeClassName|schedulerName|topologySpreadConstraints",
    "spec.affinity.podAntiAffinity",
    "spec.volumes.persistentVolumeClaim",
];

/// What it reads of workloads, Nodes, NodePools, RuntimeClasses, volumes and claims.
pub const OTHER_FIELDS: &[&str] = &[
    "metadata.name|namespace|labels|deletionTimestamp",
    "spec.replicas|ordinals|taints|unschedulable|limits|claimRef|nodeAffinity|volumeName",
    "spec.volumeClaimTemplates.metadata",
    "spec.template.spec.taints|startupTaints|requirements",
    "scheduling",
    "status.phase|resources",
    "status.conditions.type|status",
];

/// What decides a Pod's fate, beside its Namespace and the Nodes.
#[derive(Debug, Default)]
pub struct Surroundings {
    classes: HashMap<String, RuntimeClass>,
    volumes: Volumes,
    node_pools: Vec<NodePool>,
}

impl Surroundings {
    /// Takes in a RuntimeClass, a PersistentVolume, a claim or a Karpenter NodePool, and says whether it was one.
    pub fn add(&mut self, object: &Value, default_namespace: &str) -> Result<bool, String> {
        let name = text(object, "/metadata/name");
        match type_of(object) {
            ("node.k8s.io", _, "RuntimeClass") => _ = self.classes.insert(name.into(), RuntimeClass::read(object)?),
            ("", _, "PersistentVolume") => self.volumes.add_volume(object)?,
            ("", _, "PersistentVolumeClaim") => self.volumes.add_claim(object, default_namespace),
            ("karpenter.sh", _, "NodePool") => self.node_pools.push(NodePool::read(object)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether one of this name was added.
    pub fn has_runtime_class(&self, name: &str) -> bool {
        self.classes.contains_key(name)
    }

    /// The label keys that a RuntimeClass selects Nodes by.
    pub(crate) fn keys_of_class(&self, name: &str) -> impl Iterator<Item = &String> {
        self.classes.get(name).into_iter().flat_map(|class| class.selector.keys())
    }

    /// Those of Karpenter, whether or not they can start a Node.
    pub fn node_pools(&self) -> &[NodePool] {
        &self.node_pools
    }

    /// Each bound volume, after the namespace and the name of its claim.
    pub fn bound_volumes(&self) -> impl Iterator<Item = (&str, &str, &Volume)> {
        self.volumes.bound()
    }

    /// The volume that a claim is bound to. One that is not bound yet ties a Pod to no Node.
    pub fn volume_of(&self, namespace: &str, claim: &str) -> Result<Option<&Volume>, Unknown> {
        self.volumes.of_claim(namespace, claim)
    }
}

/// An object that a Pod's fate depends on, and that is not in the input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unknown {
    /// By its name.
    RuntimeClass(String),
    /// A PersistentVolumeClaim, by its name.
    Claim(String),
    /// A PersistentVolume, by its name.
    Volume(String),
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (kind, name, question, resources) = match self {
            Self::RuntimeClass(name) => ("RuntimeClass", name, "what it adds to the Pod", "runtimeclass"),
            Self::Claim(name) => ("PersistentVolumeClaim", name, "which Nodes can attach it", "pv,pvc -A"),
            Self::Volume(name) => ("PersistentVolume", name, "which Nodes can attach it", "pv"),
        };
        write!(
            f,
            "{kind} {name:?} is not in the input, so {question} is unknown; add what kubectl get {resources} lists"
        )
    }
}

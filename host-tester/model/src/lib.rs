//! What a cluster would do with a Pod. The real kube-apiserver and kube-scheduler are the reference.
//!
//! ```text
//! manifest ─▶ controller ─▶ plugins ─▶ podfence ─▶ plugins again ─▶ podfence again ─▶ scheduler ─▶ Nodes that fit
//!             pod_of        └────────────────────── ApiServer ─────────────────────┘   Replicas, Fleet, Scheduler
//! ```
//!
//! Free capacity, devices and inter-pod affinity, other than a workload's required anti-affinity to itself, are left
//! out. Whatever a Pod refers to and the input lacks comes back as an [`Unknown`].
//!
//! There is no I/O here, so the command line and the browser playground give the same answers.

mod api_server;
pub mod asking;
mod engine;
mod fleet;
pub mod json;
pub mod manifest;
mod namespace_set;
mod node_pool;
pub mod nodes;
mod outcome;
mod owners;
mod place;
pub mod quantity;
mod rbac;
pub mod reach;
mod replicas;
mod request;
mod scheduler;
pub mod spelling;
mod spread;
mod storage_classes;
mod subject;
mod surroundings;
pub mod text;
mod topology;
mod volume;
mod volumes;

pub use api_server::{Admission, ApiServer, devices_of};
pub use engine::{Engine, SharedAuthorizer, SharedNamespaces};
pub use fleet::Fleet;
pub use manifest::{items, next_pod_of, pod_of, workload_of};
pub use namespace_set::NamespaceSet;
pub use node_pool::NodePool;
pub use outcome::{Explained, Outcome};
pub use owners::{Owners, Share};
pub use place::{Moment, Place};
pub use rbac::{Rbac, RbacSubject};
pub use replicas::{Replicas, Scale, claims_of};
pub use request::{User, create_request, resource_of};
pub use scheduler::{Forecast, Obstacle, Scheduler};
pub use spread::label_keys_of;
pub use subject::{Subject, answered};
pub use surroundings::{Surroundings, Unknown};
pub use volume::Volume;

/// What the model reads of a Pod or a template, beside what the rules read. `|` separates the last keys.
pub const POD_FIELDS: &[&str] = &[
    "spec.runtimeClassName|schedulerName|topologySpreadConstraints|os",
    "spec.affinity.podAntiAffinity",
    "spec.volumes.persistentVolumeClaim|ephemeral",
];

/// What it reads of workloads, Nodes, NodePools, RuntimeClasses, storage, and ClusterRoles and their bindings.
pub const OTHER_FIELDS: &[&str] = &[
    "metadata.name|namespace|labels|annotations|creationTimestamp|deletionTimestamp",
    "spec.replicas|ordinals|taints|unschedulable|limits|claimRef|nodeAffinity|volumeName|storageClassName",
    "spec.volumeClaimTemplates.metadata",
    "spec.volumeClaimTemplates.spec.storageClassName",
    "spec.template.spec.taints|startupTaints|requirements",
    "scheduling|rules|subjects|roleRef|allowedTopologies|provisioner|volumeBindingMode",
    "parameters.replication-type",
    "status.phase|resources",
    "status.conditions.type|status",
];

//! The objects that decide a Pod's fate, beside its Namespace and the Nodes.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use podfence_policy::Labels;
use serde_json::Value;

use crate::{
    NodePool, Rbac, Volume,
    api_server::RuntimeClass,
    manifest::{text, type_of},
    nodes::Node,
    volumes::Volumes,
};

/// What decides a Pod's fate, beside its Namespace and the Nodes.
#[derive(Debug, Default)]
pub struct Surroundings {
    pub(crate) classes: HashMap<String, RuntimeClass>,
    pub(crate) volumes: Volumes,
    node_pools: Vec<NodePool>,
    /// Whom the guards trust.
    pub rbac: Rbac,
}

impl Surroundings {
    /// Takes in an object of one of the kinds that it keeps, and says whether it was one.
    pub fn add(&mut self, object: &Value, default_namespace: &str) -> Result<bool, String> {
        let name = text(object, "/metadata/name");
        self.volumes.forget_plans();
        match type_of(object) {
            ("node.k8s.io", _, "RuntimeClass") => _ = self.classes.insert(name.into(), RuntimeClass::read(object)?),
            ("", _, "PersistentVolume") => self.volumes.add_volume(object)?,
            ("", _, "PersistentVolumeClaim") => self.volumes.add_claim(object, default_namespace),
            ("storage.k8s.io", _, "StorageClass") => self.volumes.add_class(object)?,
            ("karpenter.sh", _, "NodePool") => self.node_pools.push(NodePool::read(object)?),
            ("rbac.authorization.k8s.io", _, "ClusterRole") => self.rbac.add_role(object)?,
            ("rbac.authorization.k8s.io", _, "ClusterRoleBinding") => self.rbac.add_binding(object)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Notes that a Node exists, and so that its local volumes can be had.
    pub fn add_node(&mut self, node: &Node) {
        self.volumes.forget_plans();
        self.volumes.add_node(node);
    }

    /// Whether one of this name was added.
    pub fn has_runtime_class(&self, name: &str) -> bool {
        self.classes.contains_key(name)
    }

    /// The labels that a RuntimeClass selects Nodes by.
    pub(crate) fn selector_of_class(&self, name: &str) -> Option<&Labels> {
        self.classes.get(name).map(|class| &class.selector)
    }

    /// Those of Karpenter, whether or not they can start a Node.
    pub fn node_pools(&self) -> &[NodePool] {
        &self.node_pools
    }

    /// Each bound volume that outlasts its Pods, after the namespace and the name of its claim.
    pub fn bound_volumes(&self) -> impl Iterator<Item = (&str, &str, &Volume)> {
        self.volumes.bound()
    }

    /// The names of volumes, by the namespace that claims them or once did.
    pub fn volumes_by_namespace(&self) -> &BTreeMap<String, Vec<String>> {
        &self.volumes.by_namespace
    }

    /// The volume that a claim has, or else the one that it would get unless that could be anywhere.
    pub fn volume_of(&self, namespace: &str, claim: &str) -> Result<Option<&Volume>, Unknown> {
        self.volumes.of_claim(namespace, claim)
    }
}

/// Something that a Pod's fate depends on, and that is not in the input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unknown {
    /// By its name.
    RuntimeClass(String),
    /// A PersistentVolumeClaim, by its name.
    Claim(String),
    /// A PersistentVolume, by its name.
    Volume(String),
    /// By its name.
    StorageClass(String),
    /// A label that only a NodePool could supply, if its cloud has that value.
    Offer(String),
    /// Whether the operator of these Pods names their Nodes itself.
    Binder,
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (kind, name, question, resources) = match self {
            Self::RuntimeClass(name) => ("RuntimeClass", name, "what it adds to the Pod", "runtimeclass"),
            Self::Claim(name) => ("PersistentVolumeClaim", name, "which Nodes can attach it", "pv,pvc -A"),
            Self::Volume(name) => ("PersistentVolume", name, "which Nodes can attach it", "pv"),
            Self::StorageClass(name) => ("StorageClass", name, "where it makes volumes", "storageclass"),
            Self::Offer(wanted) => {
                return write!(
                    f,
                    "only a NodePool could start a Node with {wanted}, and no Node and no requirement shows that the \
                     cloud has one; check the spelling, and list the value in the NodePool's requirements"
                );
            }
            Self::Binder => {
                return f.write_str(
                    "its operator may set nodeName, which would be refused, and only managed fields show that; make \
                     the dump with --show-managed-fields",
                );
            }
        };
        write!(
            f,
            "{kind} {name:?} is not in the input, so {question} is unknown; create it, or if it exists, add what \
             kubectl get {resources} lists"
        )
    }
}

//! The objects that decide a Pod's fate, beside its Namespace and the Nodes.

use std::{collections::HashMap, fmt};

use podfence_policy::Labels;
use serde_json::Value;

use crate::{
    NodePool, Rbac, Volume,
    api_server::RuntimeClass,
    manifest::{text, type_of},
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
    /// Takes in a RuntimeClass, a PersistentVolume, a claim, a NodePool, or a ClusterRole or its binding, and says whether it was one.
    pub fn add(&mut self, object: &Value, default_namespace: &str) -> Result<bool, String> {
        let name = text(object, "/metadata/name");
        match type_of(object) {
            ("node.k8s.io", _, "RuntimeClass") => _ = self.classes.insert(name.into(), RuntimeClass::read(object)?),
            ("", _, "PersistentVolume") => self.volumes.add_volume(object)?,
            ("", _, "PersistentVolumeClaim") => self.volumes.add_claim(object, default_namespace),
            ("karpenter.sh", _, "NodePool") => self.node_pools.push(NodePool::read(object)?),
            ("rbac.authorization.k8s.io", _, "ClusterRole") => self.rbac.add_role(object)?,
            ("rbac.authorization.k8s.io", _, "ClusterRoleBinding") => self.rbac.add_binding(object)?,
            _ => return Ok(false),
        }
        Ok(true)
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

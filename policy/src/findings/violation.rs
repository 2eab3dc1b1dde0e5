//! The ways in which a request can break a constraint.

use k8s_openapi::api::core::v1::Toleration;

use super::{Edit, Image};
use crate::{
    constraints::{Demand, Reserved, Source, Trust, Unresolved},
    kubernetes::{annotations::Annotation, labels::Labels},
    settings::{Level, Patterns},
};

pub enum Violation<'c> {
    /// The object needs this edit, and cannot be given it.
    Lacks(Edit<'c>),
    Unresolved(Unresolved),
    /// An update gives a container a new image, and its pull policy cannot be changed.
    CachedImage {
        image: Image,
        reference: String,
        policy: String,
    },
    /// `added_by` is absent where the Pod brought the label itself.
    SelectorConflict {
        key: &'c str,
        required: &'c str,
        present: String,
        added_by: Option<Source>,
    },
    SelectorNotWhitelisted {
        key: String,
        value: String,
        added_by: Option<Source>,
        whitelist: &'c Labels,
    },
    LabelNotAllowed {
        key: String,
        condition: String,
        allowed: &'c Patterns,
    },
    Contradiction(Box<Contradiction>),
    TolerationNotWhitelisted {
        toleration: ListedToleration,
        whitelist: &'c [Toleration],
    },
    /// `entered` has one taint of each pool that the toleration would get into.
    ReservedTaint {
        toleration: ListedToleration,
        entered: Vec<&'c Reserved>,
        namespace: &'c str,
        /// If the first has a variable, the one value that the namespace may tolerate.
        own_value: Option<&'c str>,
        /// Whether it is a member of the first, which does not place this Pod.
        is_member: bool,
    },
    /// The Pod asks for two pools that give one label different values. Each has its name, how, and the value.
    AskedForBoth {
        key: &'c str,
        pools: Box<[[String; 3]; 2]>,
    },
    /// Only nodes with this label could run the Pod. A variable stands for other tenants' values.
    ReservedLabel {
        key: &'c str,
        value: &'c str,
    },
    NodeName(String),
    /// `added_by` is absent where the Pod names the other class itself.
    OtherRuntimeClass {
        required: &'c str,
        present: String,
        added_by: Option<Source>,
    },
    PriorityNotAllowed(String),
    /// An untrusted user's Binding.
    Binding {
        user: String,
        trust: Trust,
    },
    /// An untrusted user's write to a Namespace.
    Guarded {
        user: String,
        namespace: String,
        action: GuardedAction<'c>,
        trust: Trust,
    },
    /// Until it has a name, a Namespace can claim to be kube-system by a label, and so skip mutation.
    UnlabelledNamespace {
        namespace: String,
        label: Edit<'c>,
    },
}

/// No node can meet `required` together with `own` and `others`.
pub struct Contradiction {
    pub required: Demand,
    pub own: Demand,
    pub others: Vec<Demand>,
}

#[derive(Clone)]
pub struct ListedToleration {
    pub toleration: Toleration,
    /// Absent where the Pod brought it.
    pub added_by: Option<Source>,
}

pub enum GuardedAction<'c> {
    /// Without the cluster-wide right to.
    Create,
    CreateExempt,
    AddAnnotation(Annotation),
    ChangeAnnotation(Annotation),
    RemoveAnnotation(Annotation),
    JoinPool(&'c str),
    LeavePool(&'c str),
    SetVariable {
        pool: &'c str,
        label: &'c str,
    },
    JoinException(&'c str),
    LeaveException(&'c str),
    WeakenLevel {
        key: String,
        from: Level,
        to: Level,
    },
    PinOlderVersion {
        key: String,
        version: String,
    },
}

impl Violation<'_> {
    /// What makes it the same violation before and after an update, among those of one source. What
    /// else the Pod has is left out: a message may mention it, but it is no new offence.
    pub fn identity(&self) -> (&'static str, &str, &str) {
        match self {
            Self::Lacks(Edit::Select { key, value }) => ("lacks a label", key, value),
            Self::Lacks(Edit::Require { wanted, .. }) => {
                let first = wanted.iter().flat_map(|term| term.match_expressions.iter().flatten()).next();
                ("lacks affinity", first.map_or("", |requirement| &requirement.key), "")
            }
            Self::SelectorConflict { key, present, .. } => ("conflict", key, present),
            Self::SelectorNotWhitelisted { key, value, .. } => ("whitelist", key, value),
            Self::LabelNotAllowed { key, condition, .. } => ("not allowed", key, condition),
            Self::AskedForBoth { key, pools } => {
                let [[_, _, present], _] = &**pools;
                ("conflict", key, present)
            }
            Self::ReservedLabel { key, .. } => ("reserved", key, ""),
            Self::Contradiction(_) => ("contradiction", "", ""),
            _ => ("not about the choice of nodes", "", ""),
        }
    }
}

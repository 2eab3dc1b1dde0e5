//! The rules as data: what is required of a Pod, when, and who says so.
//!
//! `compile` turns settings into constraints with conditions, and `resolve` decides those conditions for
//! one Namespace. Admission, the guard, audits and the exports all start from these.

mod compile;
mod demand;
mod exceptions;
mod exemption;
mod membership;
mod requests;
mod reserved;
mod resolve;

use std::{fmt, sync::Arc};

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PreferredSchedulingTerm, Toleration};

use crate::{
    kubernetes::{annotations::Annotation, labels::Labels, tolerations::Taint},
    settings::{Patterns, Plugin, Rule},
    text::{Plain, Quoted},
};

pub use compile::{Condition, RuleSet};
pub use demand::Demand;
pub use exceptions::{Claimant, Exceptions, Rules, names_user};
pub use exemption::Exemption;
pub use membership::{Members, PoolId};
pub use requests::Asked;
pub use reserved::{Reserved, ReservedTaints};
pub use resolve::{LookupError, NamespaceRules, Namespaces, OwnPool, Unresolved};

#[derive(Clone, Debug)]
pub struct Constraint {
    pub requirement: Requirement,
    pub source: Source,
}

/// Match on this without a wildcard, so that a new kind fails to compile until it is handled everywhere.
#[derive(Clone, Debug)]
pub enum Requirement {
    /// Every image but these has the pull policy `Always`.
    PullAlways { except: Patterns },
    /// The Pod selects these labels.
    NodeSelector(Labels),
    /// Its node meets one of these terms.
    RequiredAffinity(Vec<NodeSelectorTerm>),
    /// It prefers these terms.
    PreferredAffinity(Vec<PreferredSchedulingTerm>),
    /// It selects no labels but these, and those of its pools.
    SelectorWhitelist(Labels),
    /// Beside what it is given, it chooses nodes only by labels whose keys match these.
    AllowedNodeLabels(Patterns),
    /// These are merged into its tolerations.
    DefaultTolerations(Vec<Toleration>),
    /// It tolerates memory pressure, unless it is BestEffort.
    TolerateMemoryPressure,
    /// It tolerates the taint named after each extended resource that it requests.
    TolerateExtendedResources,
    /// It tolerates these taints.
    TolerateTaints(Vec<Taint>),
    /// It tolerates no more than these, and its pools' taints. An empty list allows everything.
    TolerationWhitelist(Vec<Toleration>),
    /// Of these taints, it tolerates only those of its namespace's pools.
    AvoidTaints(ReservedTaints),
    /// It does not name its node.
    NoNodeName,
}

/// The steps of an evaluation, in upstream's order. Each kind of request takes some of them, and only
/// their constraints are resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    ImagePull,
    Nodes,
    NodePreferences,
    NodeLimits,
    DefaultTolerations,
    MemoryPressure,
    ExtendedResources,
    PoolTolerations,
    TolerationLimits,
    NodeName,
}

impl Requirement {
    pub fn stage(&self) -> Stage {
        match self {
            Self::PullAlways { .. } => Stage::ImagePull,
            Self::NodeSelector(_) | Self::RequiredAffinity(_) => Stage::Nodes,
            Self::PreferredAffinity(_) => Stage::NodePreferences,
            Self::SelectorWhitelist(_) | Self::AllowedNodeLabels(_) => Stage::NodeLimits,
            Self::DefaultTolerations(_) => Stage::DefaultTolerations,
            Self::TolerateMemoryPressure => Stage::MemoryPressure,
            Self::TolerateExtendedResources => Stage::ExtendedResources,
            Self::TolerateTaints(_) => Stage::PoolTolerations,
            Self::TolerationWhitelist(_) | Self::AvoidTaints(_) => Stage::TolerationLimits,
            Self::NoNodeName => Stage::NodeName,
        }
    }
}

impl Stage {
    /// Whether an update of a Pod can reach it.
    pub fn judges_updates(self, is_safe: bool) -> bool {
        match self {
            Self::ImagePull | Self::TolerationLimits => true,
            Self::Nodes | Self::NodeLimits => is_safe,
            Self::MemoryPressure | Self::ExtendedResources => !is_safe,
            Self::NodePreferences | Self::DefaultTolerations | Self::PoolTolerations | Self::NodeName => false,
        }
    }

    pub fn rule(self) -> Rule {
        match self {
            Self::ImagePull => Rule::ImagePull,
            Self::Nodes
            | Self::NodePreferences
            | Self::NodeLimits
            | Self::DefaultTolerations
            | Self::MemoryPressure
            | Self::ExtendedResources
            | Self::PoolTolerations => Rule::Placement,
            Self::TolerationLimits => Rule::Tolerations,
            Self::NodeName => Rule::NodeName,
        }
    }
}

/// Where a constraint came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// With the name of the Namespace that has it.
    Annotation(Annotation, Arc<str>),
    /// By its path.
    Setting(Arc<str>),
    Pool(Arc<str>),
    Plugin(Plugin),
}

impl Source {
    pub fn setting(path: &str) -> Self {
        Self::Setting(path.into())
    }

    pub fn is_pool(&self) -> bool {
        matches!(self, Self::Pool(_))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Annotation(annotation, namespace) => {
                write!(f, "annotation {} of Namespace {}", annotation.key(), Quoted(namespace))
            }
            Self::Setting(path) => write!(f, "setting {}", Plain(path)),
            Self::Pool(name) => write!(f, "pool {}", Quoted(name)),
            Self::Plugin(plugin) => write!(f, "plugin {plugin:?}"),
        }
    }
}

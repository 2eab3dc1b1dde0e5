//! The rules as data: what is required of a Pod, when, and who says so.
//!
//! `compile` turns settings into constraints with conditions, and `resolve` decides those conditions for
//! one Namespace. Admission, the guard, audits and the exports all start from these.
//!
//! The enums here are exhaustive on purpose. A new kind of constraint adds a variant, so that a consumer stops
//! compiling instead of enforcing less.

mod applicable;
mod compile;
mod demand;
mod exceptions;
mod exemption;
mod index;
mod membership;
mod requests;
mod reserved;
mod reserved_labels;
mod resolve;
mod stage;
mod trust;

use std::{borrow::Cow, fmt, sync::Arc};

use k8s_openapi::api::core::v1::{NodeSelectorTerm, PreferredSchedulingTerm, Toleration};

use crate::{
    kubernetes::{annotations::Annotation, labels::Labels, tolerations::Taint},
    settings::{Patterns, Plugin},
    text::{Plain, Quoted},
};

pub use applicable::ApplicableRules;
pub use compile::{Condition, RuleSet};
pub use demand::Demand;
pub(crate) use exceptions::{Claimant, Exceptions, Rules};
pub use exemption::Exemption;
pub use membership::{Members, PoolId};
pub(crate) use requests::Asked;
pub use reserved::{Reserved, ReservedTaints};
pub use reserved_labels::ReservedLabel;
pub use resolve::{LookupError, NamespaceRules, Namespaces, OwnPool, Unresolved};
pub use stage::Stage;
pub(crate) use stage::Step;
pub use trust::Trust;
pub(crate) use trust::{AuthorizerError, Requester};

/// One thing that is required of a Pod.
#[derive(Clone, Debug)]
pub struct Constraint {
    /// What is required.
    pub requirement: Requirement,
    /// Who says so.
    pub source: Source,
}

/// The kinds of constraint. Match on this without a wildcard or `if let`, or else ask for its [`Addition`].
#[derive(Clone, Debug)]
pub enum Requirement {
    /// Every image but these has the pull policy `Always`.
    PullAlways {
        /// Patterns of images.
        except: Patterns,
    },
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
    /// It keeps off the nodes with these labels, unless one of its pools that sets the label holds it.
    AvoidLabels(Vec<ReservedLabel>),
    /// It has this RuntimeClass.
    RuntimeClass(String),
    /// It names no priority class but these.
    AllowedPriorityClasses {
        /// In every namespace.
        allowed: Patterns,
        /// For the members of some pools.
        by_pool: Vec<(PoolId, Patterns)>,
    },
    /// Only these may bind it to a node.
    TrustedBinders(Trust),
}

/// What a constraint puts into every Pod that it applies to.
pub enum Addition<'a> {
    /// For its node selector.
    Labels(&'a Labels),
    /// Alternatives, ANDed into its required node affinity.
    RequiredTerms(&'a [NodeSelectorTerm]),
    /// For its preferred node affinity.
    PreferredTerms(&'a [PreferredSchedulingTerm]),
    /// For its tolerations.
    Tolerations(Cow<'a, [Toleration]>),
}

impl Requirement {
    /// When it is evaluated.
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
            Self::AvoidLabels(_) => Stage::ReservedLabels,
            Self::RuntimeClass(_) => Stage::RuntimeClass,
            Self::AllowedPriorityClasses { .. } => Stage::Priority,
            Self::TrustedBinders(_) => Stage::Binding,
        }
    }

    /// `None` if it only refuses, or if what it adds depends on the Pod or says nothing of nodes.
    pub fn addition(&self) -> Option<Addition<'_>> {
        match self {
            Self::NodeSelector(labels) => Some(Addition::Labels(labels)),
            Self::RequiredAffinity(terms) => Some(Addition::RequiredTerms(terms)),
            Self::PreferredAffinity(terms) => Some(Addition::PreferredTerms(terms)),
            Self::DefaultTolerations(defaults) => Some(Addition::Tolerations(defaults.into())),
            Self::TolerateTaints(taints) => Some(Addition::Tolerations(taints.iter().map(Taint::toleration).collect())),
            Self::PullAlways { .. }
            | Self::SelectorWhitelist(_)
            | Self::AllowedNodeLabels(_)
            | Self::TolerateMemoryPressure
            | Self::TolerateExtendedResources
            | Self::TolerationWhitelist(_)
            | Self::AvoidTaints(_)
            | Self::NoNodeName
            | Self::AvoidLabels(_)
            | Self::RuntimeClass(_)
            | Self::AllowedPriorityClasses { .. }
            | Self::TrustedBinders(_) => None,
        }
    }

    /// The labels that it makes a Pod select.
    pub fn selector(&self) -> Option<&Labels> {
        match self.addition()? {
            Addition::Labels(labels) => Some(labels),
            Addition::RequiredTerms(_) | Addition::PreferredTerms(_) | Addition::Tolerations(_) => None,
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
    /// By its name.
    Pool(Arc<str>),
    /// One that takes no settings for this.
    Plugin(Plugin),
    /// Only in a reply: none of these, or one that a module of another release names in its own words.
    Other(Arc<str>),
}

impl Source {
    pub(crate) fn setting(path: &str) -> Self {
        Self::Setting(path.into())
    }

    /// Whether it is a pool.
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
            Self::Other(text) => f.write_str(text),
        }
    }
}

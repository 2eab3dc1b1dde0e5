//! Narrow exceptions from the rules for Pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::Patterns;
use crate::kubernetes::User;

section! {
    /// Lifts some rules for some Pods. Where, who, `daemonSets` and `podSelector` must all hold, as far
    /// as they are given; a where or a who is required.
    pub struct Exception {
        /// Names the exception in the audit log and in reports. Required and unique.
        pub name: String,
        /// Where: patterns of namespace names.
        pub namespaces: Option<Patterns>,
        /// Where: labels of Namespaces. Matching either this or `namespaces` is enough.
        pub namespace_selector: Option<LabelSelector>,
        /// Who: patterns of the users who send the Pods.
        pub users: Option<Patterns>,
        /// Who: patterns of their groups. Matching either this or `users` is enough.
        pub groups: Option<Patterns>,
        /// What: patterns of DaemonSets' names.
        pub daemon_sets: Option<Patterns>,
        /// What: the labels of the Pods.
        pub pod_selector: Option<LabelSelector>,
        /// Any of `placement`, `tolerations`, `nodeName`, `imagePull` and `priority`. By default, all.
        pub rules: Option<Vec<Rule>>,
        /// `skip`, the default, lifts them silently; `warn` says what they would have done.
        pub mode: Mode,
    }
}

/// A group of constraints on Pods.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Rule {
    /// All that is added to place a Pod, and what conflicts with it.
    Placement,
    /// Toleration whitelists, and exclusive pools.
    Tolerations,
    /// `denyNodeName`, also where an exclusive pool implies it, and `bindingGuard`.
    NodeName,
    /// AlwaysPullImages.
    ImagePull,
    /// `allowedPriorityClasses`.
    Priority,
}

/// What becomes of the rules that an exception lifts.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// They neither edit nor refuse.
    #[default]
    Skip,
    /// The same, and what they would have done comes back as warnings.
    Warn,
}

impl Exception {
    /// Whether it lists this user, by name or by group.
    pub fn names(&self, user: &User) -> bool {
        self.users.as_ref().is_some_and(|users| users.names(user))
            || self.groups.as_ref().is_some_and(|groups| groups.group_of(user).is_some())
    }

    /// The rules that it lifts.
    pub fn lifted_rules(&self) -> &[Rule] {
        self.rules.as_deref().unwrap_or(Rule::ALL)
    }

    /// Whether it holds for every Pod of the namespaces that it names.
    pub fn covers_whole_namespaces(&self) -> bool {
        !self.has_who() && self.daemon_sets.is_none() && self.pod_selector.is_none()
    }

    pub(crate) fn has_where(&self) -> bool {
        self.namespaces.is_some() || self.namespace_selector.is_some()
    }

    /// Whether it goes by who sends a Pod.
    pub fn has_who(&self) -> bool {
        self.users.is_some() || self.groups.is_some()
    }
}

impl Rule {
    /// Every rule.
    pub const ALL: &[Self] = &[Self::Placement, Self::Tolerations, Self::NodeName, Self::ImagePull, Self::Priority];

    /// As it is written in settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Placement => "placement",
            Self::Tolerations => "tolerations",
            Self::NodeName => "nodeName",
            Self::ImagePull => "imagePull",
            Self::Priority => "priority",
        }
    }
}

//! The order of an evaluation, and all that is known about each of its stages.
//!
//! Nothing else lists stages. Consumers go through `Stage::ALL`, and ask these questions.

use crate::settings::Rule;

/// Declares an enum together with the list of its variants, which therefore cannot lack one.
macro_rules! in_order {
    ($(#[$outer:meta])* $visibility:vis enum $name:ident { $($(#[$inner:meta])* $variant:ident,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        $visibility enum $name {
            $($(#[$inner])* $variant,)*
        }

        impl $name {
            /// All of them, in order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

in_order! {
    /// The stages of an evaluation, in upstream's order. Each kind of request takes some of them, and only
    /// their constraints are resolved.
    pub enum Stage {
        /// Pull policies are set.
        ImagePull,
        /// Labels and required terms are added.
        Nodes,
        /// Preferred terms are added.
        NodePreferences,
        /// Terms are added that keep it off the nodes of others.
        ReservedLabels,
        /// The choice of nodes is held against its limits.
        NodeLimits,
        /// The Namespace's or the cluster's tolerations are added.
        DefaultTolerations,
        /// The toleration of memory pressure is added.
        MemoryPressure,
        /// Tolerations for devices are added.
        ExtendedResources,
        /// Tolerations for its pools are added.
        PoolTolerations,
        /// The tolerations are held against their limits.
        TolerationLimits,
        /// A Pod that names its node is refused.
        NodeName,
        /// Its pools' RuntimeClass is set.
        RuntimeClass,
        /// Its priority class is held against those that are allowed.
        Priority,
        /// A Binding is refused. No Pod goes through this.
        Binding,
    }
}

in_order! {
    /// Stages that work on the same part of a Pod, in the same way.
    pub(crate) enum Step {
        Images,
        NodeChoice,
        /// Upstream drops redundant tolerations after these.
        MergedTolerations,
        AppendedTolerations,
        TolerationLimits,
        /// Fields that cannot change once the Pod exists.
        FixedFields,
        Binding,
    }
}

impl Stage {
    pub(crate) fn step(self) -> Step {
        match self {
            Self::ImagePull => Step::Images,
            Self::Nodes | Self::NodePreferences | Self::ReservedLabels | Self::NodeLimits => Step::NodeChoice,
            Self::DefaultTolerations | Self::MemoryPressure => Step::MergedTolerations,
            Self::ExtendedResources | Self::PoolTolerations => Step::AppendedTolerations,
            Self::TolerationLimits => Step::TolerationLimits,
            Self::NodeName | Self::RuntimeClass | Self::Priority => Step::FixedFields,
            Self::Binding => Step::Binding,
        }
    }

    /// The rule by which an exception lifts it.
    pub fn rule(self) -> Rule {
        match self {
            Self::ImagePull => Rule::ImagePull,
            Self::Nodes
            | Self::NodePreferences
            | Self::NodeLimits
            | Self::DefaultTolerations
            | Self::MemoryPressure
            | Self::ExtendedResources
            | Self::PoolTolerations
            | Self::RuntimeClass => Rule::Placement,
            Self::ReservedLabels | Self::TolerationLimits => Rule::Tolerations,
            Self::NodeName | Self::Binding => Rule::NodeName,
            Self::Priority => Rule::Priority,
        }
    }

    /// Whether an update of a Pod can reach it. Under `safe`, that includes getting back what it once added.
    pub fn judges_updates(self, is_safe: bool) -> bool {
        match self {
            Self::ImagePull | Self::MemoryPressure | Self::ExtendedResources | Self::TolerationLimits => true,
            Self::Nodes
            | Self::NodePreferences
            | Self::ReservedLabels
            | Self::NodeLimits
            | Self::DefaultTolerations
            | Self::PoolTolerations
            | Self::RuntimeClass => is_safe,
            Self::NodeName | Self::Priority | Self::Binding => false,
        }
    }

    /// Whether it can have anything to say about a workload's template. The others only ever edit a Pod.
    pub fn judges_templates(self) -> bool {
        match self {
            Self::ImagePull | Self::ExtendedResources | Self::Binding => false,
            Self::Nodes
            | Self::NodePreferences
            | Self::NodeLimits
            | Self::DefaultTolerations
            | Self::MemoryPressure
            | Self::PoolTolerations
            | Self::TolerationLimits
            | Self::NodeName
            | Self::ReservedLabels
            | Self::RuntimeClass
            | Self::Priority => true,
        }
    }

    /// Whether the DaemonSet controller would choose other nodes if a template had what it adds.
    pub fn places_daemon_sets(self) -> bool {
        match self {
            Self::Nodes | Self::ReservedLabels | Self::DefaultTolerations | Self::PoolTolerations => true,
            Self::ImagePull
            | Self::NodePreferences
            | Self::NodeLimits
            | Self::MemoryPressure
            | Self::ExtendedResources
            | Self::TolerationLimits
            | Self::NodeName
            | Self::RuntimeClass
            | Self::Priority
            | Self::Binding => false,
        }
    }
}

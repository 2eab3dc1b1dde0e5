//! What an audit reports.

use podfence_policy::settings::{Exception, Rule};
use serde::Serialize;

/// Declares each type of finding once: its variant, its name and its meaning, in the order of a report.
macro_rules! kinds {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
        pub enum Kind {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

kinds! {
    Unenforced "unenforced" "The cluster does not apply these settings",
    Malformed "malformed" "A Namespace has a malformed annotation, or lacks a label that a pool needs",
    Unsatisfiable "unsatisfiable" "No Node meets a selector, a pool or a zone",
    Untainted "untainted" "Nodes of a pool lack its taint",
    Mislabelled "mislabelled" "A Node has the taint of an exclusive pool, and another's label or none",
    Uncovered "uncovered" "A pool's taint pushes a node agent off Nodes on which it runs today",
    Volume "volume" "No Node that fits can attach a volume, or get a new one",
    Misplaced "misplaced" "Pods run on Nodes that do not meet their namespace's rules",
    Trespassing "trespassing" "Pods run on another tenant's exclusive Nodes",
    Refused "refused" "A workload's next Pod would be refused",
    Stranded "stranded" "A workload's next Pod would fit no Node",
    Spread "spread" "Topology spread or anti-affinity would leave replicas Pending",
    Unpullable "unpullable" "An image with the pull policy Never would be pulled",
    Changed "changed" "Pods would come back changed",
    Orphaned "orphaned" "Nodes, volumes, a pool or an exception belong to nobody, or no pool takes a namespace",
}

#[derive(Clone, Serialize)]
pub struct Finding {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub namespace: Option<String>,
    pub workload: Option<String>,
    pub message: String,
    pub pods: Vec<String>,
    pub nodes: Vec<String>,
    /// `warn` while `exception` keeps the rule behind it from being enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    /// Its workload is a Job that has ended, so nothing that runs is at stake.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
    /// Those that an exception would have to lift.
    #[serde(skip)]
    pub rules: Vec<Rule>,
    /// The part of the message that tells whose other Nodes there are. What the tenant can read leaves it out.
    #[serde(skip)]
    pub about_others: String,
}

impl Finding {
    pub fn new(kind: Kind, namespace: Option<&str>, message: String) -> Self {
        let (workload, pods, nodes, mode, exception, finished, rules, about_others) = Default::default();
        Self {
            kind,
            namespace: namespace.map(Into::into),
            message,
            workload,
            pods,
            nodes,
            mode,
            exception,
            finished,
            rules,
            about_others,
        }
    }

    /// What "ready to enforce" means: an audit has no such finding, and nothing that it could not check.
    pub fn is_in_the_way(&self) -> bool {
        match self.kind {
            Kind::Refused | Kind::Stranded | Kind::Volume | Kind::Spread | Kind::Unpullable => true,
            // A pool's Nodes get their taints once its last wave is enforced.
            Kind::Untainted | Kind::Mislabelled | Kind::Uncovered => !self.nodes.is_empty() && self.mode.is_none(),
            Kind::Unenforced
            | Kind::Malformed
            | Kind::Unsatisfiable
            | Kind::Misplaced
            | Kind::Trespassing
            | Kind::Changed
            | Kind::Orphaned => false,
        }
    }

    pub fn on_nodes<N: Into<String>>(self, nodes: impl IntoIterator<Item = N>) -> Self {
        Self { nodes: nodes.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn warning_only(mut self, exception: Option<&Exception>) -> Self {
        if let Some(Exception { name, .. }) = exception {
            self.message += &format!(" (not enforced yet: exception {name:?} has mode warn)");
            (self.mode, self.exception) = (Some("warn"), Some(name.clone()));
        }
        self
    }
}

/// Pods that an exception spares some rules.
#[derive(Clone, Serialize)]
pub struct Excepted {
    pub namespace: String,
    pub workload: String,
    pub exception: String,
    pub rules: Vec<&'static str>,
    /// The exception is for certain users, and nobody knows who sent these Pods.
    pub unverified: bool,
    pub pods: Vec<String>,
}

/// Workloads that could not be checked to the end, for want of one thing. They do not count as passed.
#[derive(Clone, Serialize)]
pub struct Unchecked {
    pub namespace: String,
    pub workloads: Vec<String>,
    pub message: String,
}

impl Unchecked {
    /// Each workload, or else `None` for the namespace as a whole.
    pub fn subjects(&self) -> impl Iterator<Item = Option<&String>> {
        self.workloads.iter().map(Some).chain(self.workloads.is_empty().then_some(None))
    }
}

//! What an audit reports.

use podfence_policy::settings::{Exception, Rule};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Unenforced,
    Malformed,
    Unsatisfiable,
    Untainted,
    Volume,
    Misplaced,
    Trespassing,
    Refused,
    Stranded,
    Spread,
    Changed,
}

impl Kind {
    pub const ALL: [Self; 11] = {
        use Kind::*;
        [
            Unenforced,
            Malformed,
            Unsatisfiable,
            Untainted,
            Volume,
            Misplaced,
            Trespassing,
            Refused,
            Stranded,
            Spread,
            Changed,
        ]
    };

    pub fn name(self) -> &'static str {
        self.words().0
    }

    pub fn meaning(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Unenforced => ("unenforced", "The cluster does not apply these settings"),
            Self::Malformed => {
                ("malformed", "A Namespace has a malformed annotation, or lacks a label that a pool needs")
            }
            Self::Unsatisfiable => ("unsatisfiable", "No Node meets a selector, a pool or a zone"),
            Self::Untainted => ("untainted", "Nodes of a pool lack its taint"),
            Self::Volume => ("volume", "No Node that fits can attach a bound volume"),
            Self::Misplaced => ("misplaced", "Pods run on Nodes that do not meet their namespace's rules"),
            Self::Trespassing => ("trespassing", "Pods run on another tenant's exclusive Nodes"),
            Self::Refused => ("refused", "A workload's next Pod would be refused"),
            Self::Stranded => ("stranded", "A workload's next Pod would fit no Node"),
            Self::Spread => ("spread", "Topology spread or anti-affinity would leave replicas Pending"),
            Self::Changed => ("changed", "Pods would come back changed"),
        }
    }
}

#[derive(Serialize)]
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
    /// Those that an exception would have to lift.
    #[serde(skip)]
    pub rules: Vec<Rule>,
}

impl Finding {
    pub fn new(kind: Kind, namespace: Option<&str>, message: String) -> Self {
        let (workload, pods, nodes, mode, exception, rules) = Default::default();
        Self { kind, namespace: namespace.map(Into::into), message, workload, pods, nodes, mode, exception, rules }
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
#[derive(Serialize)]
pub struct Excepted {
    pub namespace: String,
    pub workload: String,
    pub exception: String,
    pub rules: Vec<&'static str>,
    /// The exception is for certain users, and nobody knows who sent these Pods.
    pub unverified: bool,
    pub pods: Vec<String>,
}

/// Workloads that could not be checked to the end, for want of one object. They do not count as passed.
#[derive(Serialize)]
pub struct Unchecked {
    pub namespace: String,
    pub workloads: Vec<String>,
    pub message: String,
}

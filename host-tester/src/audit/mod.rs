//! Holds what runs in a cluster against today's rules.

mod capacity;
pub mod eviction;
mod pods;
mod replacement;
mod slim;
pub mod snapshot;
pub mod source;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use podfence_policy::{Placement, Policy, settings::Pool};
use podfence_preview::nodes::Node;
use serde::Serialize;

use crate::engine::{Engine, SharedNamespaces};
use snapshot::Snapshot;

pub use pods::MisplacedPod;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A Namespace has a malformed or misspelt annotation.
    Malformed,
    /// No Node meets a selector, a pool or a zone.
    Unsatisfiable,
    /// Nodes of an exclusive pool lack its taint.
    Untainted,
    /// A bound volume lies outside its namespace's zones.
    Volume,
    /// Pods run on Nodes that do not meet their namespace's rules.
    Misplaced,
    /// Pods run on another tenant's exclusive Nodes.
    Trespassing,
    /// Pods would be refused at their next restart.
    Refused,
    /// Pods would come back changed.
    Changed,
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
}

impl Finding {
    fn new(kind: Kind, namespace: Option<&str>, message: String) -> Self {
        Self {
            kind,
            namespace: namespace.map(Into::into),
            workload: None,
            message,
            pods: Vec::new(),
            nodes: Vec::new(),
        }
    }
}

pub struct Audit<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    engine: &'a Engine,
    namespaces: SharedNamespaces,
    /// Of every namespace that is not exempt.
    placements: BTreeMap<&'a str, Placement<'a>>,
    /// By Node name, the exclusive pools that the Node belongs to.
    owners: BTreeMap<&'a str, Vec<&'a Pool>>,
}

impl<'a> Audit<'a> {
    pub fn new(snapshot: &'a Snapshot, policy: &'a Policy, engine: &'a Engine) -> Result<Self> {
        let namespaces: SharedNamespaces = snapshot.namespaces.clone();
        let mut placements = BTreeMap::new();
        for name in snapshot.namespaces.names().chain(snapshot.pods.iter().map(|pod| pod.namespace.as_str())) {
            if !placements.contains_key(name) && !policy.settings().exempt.namespaces.matches(name) {
                placements.insert(name, policy.placement(name, &*namespaces).map_err(|cause| anyhow!(cause))?);
            }
        }
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for pool in policy.settings().pools.iter().filter(|pool| pool.exclusive) {
            for node in capacity::nodes_of(pool, snapshot.nodes.values()) {
                owners.entry(node.name.as_str()).or_default().push(pool);
            }
        }
        Ok(Self { snapshot, policy, engine, namespaces, placements, owners })
    }

    /// The findings, sorted by namespace and workload, and the Pods that are on a wrong Node.
    pub fn run(&self) -> Result<(Vec<Finding>, Vec<MisplacedPod<'a>>)> {
        let (mut findings, misplaced) = pods::check(self)?;
        findings.extend(capacity::check(self));
        findings.sort_by(|a, b| (&a.namespace, &a.workload, a.kind).cmp(&(&b.namespace, &b.workload, b.kind)));
        Ok((findings, misplaced))
    }

    /// An exclusive pool that `node` belongs to and the namespace does not.
    fn foreign_owner(&self, placement: &Placement, node: &Node) -> Option<&'a Pool> {
        let mut owners = self.owners.get(node.name.as_str())?.iter().copied();
        owners.find(|pool| !placement.pools.iter().any(|own| own.name == pool.name))
    }
}

/// The first few, and a count of the rest.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(8).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

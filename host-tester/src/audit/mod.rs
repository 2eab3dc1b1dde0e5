//! Holds what runs in a cluster against today's rules.

mod capacity;
pub mod eviction;
mod pods;
mod replacement;
mod slim;
pub mod snapshot;
pub mod source;

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::Result;
use podfence_policy::{
    Policy,
    internal::{NamespaceRules, PoolId, Standing},
    settings::Exception,
};
use podfence_preview::nodes::Node;
use serde::Serialize;

use crate::engine::{Engine, SharedNamespaces};
use snapshot::Snapshot;

pub use pods::{Excepted, MisplacedPod};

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
    /// `warn` while `exception` keeps the rule behind it from being enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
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
            mode: None,
            exception: None,
        }
    }

    fn warning_only(mut self, exception: Option<&Exception>) -> Self {
        if let Some(Exception { name, .. }) = exception {
            self.message += &format!(" (not enforced yet: exception {name:?} has mode warn)");
            (self.mode, self.exception) = (Some("warn"), Some(name.clone()));
        }
        self
    }
}

pub struct Results<'a> {
    /// Sorted by namespace and workload.
    pub findings: Vec<Finding>,
    pub excepted: Vec<Excepted>,
    pub misplaced: Vec<MisplacedPod<'a>>,
}

pub struct Audit<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    /// With the exceptions that only warn taken out, so that it says what enforcement would.
    engine: &'a Engine,
    lookup: SharedNamespaces,
    /// Every namespace that is not exempt.
    namespaces: BTreeMap<&'a str, AuditedNamespace<'a>>,
    /// By Node name, the exclusive pools that the Node belongs to.
    owners: BTreeMap<&'a str, Vec<PoolId>>,
}

struct AuditedNamespace<'a> {
    rules: NamespaceRules<'a>,
    /// That of an ordinary Pod in it.
    standing: Standing<'a>,
}

impl<'a> Audit<'a> {
    pub fn new(snapshot: &'a Snapshot, policy: &'a Policy, engine: &'a Engine) -> Result<Self> {
        let mut namespaces = BTreeMap::new();
        for name in snapshot.namespaces.names().chain(snapshot.pods.iter().map(|pod| pod.namespace.as_str())) {
            let rules = policy.rules_of(name, &*snapshot.namespaces);
            if let Entry::Vacant(entry) = namespaces.entry(name)
                && !rules.is_exempt()
            {
                entry.insert(AuditedNamespace { standing: Standing::of_namespace(&rules)?, rules });
            }
        }
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        for (index, pool) in policy.settings().pools.iter().enumerate().filter(|(_, pool)| pool.exclusive) {
            for node in capacity::nodes_of(pool, snapshot.nodes.values()) {
                owners.entry(node.name.as_str()).or_default().push(PoolId(index));
            }
        }
        Ok(Self { snapshot, policy, engine, lookup: snapshot.namespaces.clone(), namespaces, owners })
    }

    pub fn run(&self) -> Result<Results<'a>> {
        let mut results = pods::check(self)?;
        results.findings.extend(capacity::check(self)?);
        results.findings.sort_by(|a, b| (&a.namespace, &a.workload, a.kind).cmp(&(&b.namespace, &b.workload, b.kind)));
        Ok(results)
    }

    /// The name of an exclusive pool that `node` belongs to and the namespace does not.
    fn foreign_owner(&self, namespace: &NamespaceRules, node: &Node) -> Option<&'a str> {
        let mut owners = self.owners.get(node.name.as_str())?.iter();
        let foreign = owners.find(|pool| namespace.is_member(**pool).is_ok_and(|is_member| !is_member))?;
        Some(&self.policy.settings().pools[foreign.0].name)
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

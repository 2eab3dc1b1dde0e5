//! Holds what runs in a cluster against today's rules.

#![expect(missing_docs, reason = "its reports are described field by field in docs/audit.md and docs/verify.md")]

mod capacity;
pub mod eviction;
pub mod explain;
mod finding;
mod outlook;
mod pods;
mod replay;
mod restart;
mod schedulers;
mod slim;
mod snapshot;
pub mod source;
pub mod suggest;
pub mod verify;
mod volumes;

use std::collections::{BTreeMap, btree_map::Entry};

use anyhow::Result;
use podfence_policy::{
    Policy, Workload,
    constraints::{NamespaceRules, Standing},
    settings::Patterns,
};
use podfence_preview::{
    Engine,
    model::{Fleet, Owners},
};

use replay::Replayer;

pub use finding::{Excepted, Finding, Kind, Unchecked};
pub use pods::MisplacedPod;
pub use snapshot::{SERVER_NAMESPACES, Snapshot};
pub use source::Loaded;

pub struct Results<'a> {
    pub findings: Vec<Finding>,
    pub excepted: Vec<Excepted>,
    pub unchecked: Vec<Unchecked>,
    pub misplaced: Vec<MisplacedPod<'a>>,
}

pub struct Audit<'a> {
    snapshot: &'a Snapshot,
    policy: &'a Policy,
    replayer: Replayer<'a>,
    /// Every namespace that is chosen and not exempt.
    namespaces: BTreeMap<&'a str, AuditedNamespace<'a>>,
    /// Whether only some namespaces were chosen.
    is_partial: bool,
    fleet: Fleet<'a>,
    owners: Owners<'a>,
}

struct AuditedNamespace<'a> {
    rules: NamespaceRules<'a>,
    /// That of an ordinary Pod in it.
    standing: Standing<'a>,
}

impl<'a> Audit<'a> {
    /// `engine` judges the Pods. To report what enforcement would do, it needs settings in which nothing only warns.
    pub fn new(
        snapshot: &'a Snapshot,
        policy: &'a Policy,
        engine: &'a dyn Engine,
        only: Option<&Patterns>,
    ) -> Result<Self> {
        let mut namespaces = BTreeMap::new();
        for name in snapshot.namespaces.names().chain(snapshot.used_namespaces()) {
            if let Entry::Vacant(entry) = namespaces.entry(name) {
                let rules = policy.rules_of(name, &*snapshot.namespaces);
                entry.insert(AuditedNamespace { standing: Standing::of_namespace(&rules)?, rules });
            }
        }
        let fleet = snapshot.fleet();
        let owners = Owners::new(&policy.settings().pools, namespaces.values().map(|it| &it.rules), &fleet)?;
        namespaces.retain(|name, _| !snapshot.is_the_servers_namespace(name));
        namespaces.retain(|name, it| !it.rules.is_exempt() && only.is_none_or(|only| only.matches(name)));
        let replayer = Replayer::new(snapshot, policy.settings(), engine);
        Ok(Self { snapshot, policy, replayer, namespaces, is_partial: only.is_some(), fleet, owners })
    }

    /// `object` is a Pod or a controller, as JSON. `controller` is the kind that sends the Pod, if that is known.
    fn standing_of(&self, namespace: &str, object: &str, controller: Option<Workload>) -> Result<Standing<'a>> {
        let pod = self.replayer.prepared(object, namespace)?.to_string();
        Standing::of_pod(&self.namespaces[namespace].rules, &pod, controller).map_err(anyhow::Error::msg)
    }

    pub fn run(&self) -> Result<Results<'a>> {
        let (mut results, judged_claims) = pods::check(self)?;
        results.findings.extend(capacity::check(self)?);
        results.findings.extend(volumes::check(self, &judged_claims)?);
        Ok(results)
    }
}

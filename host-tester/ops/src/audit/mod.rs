//! Holds what runs in a cluster against today's rules.

mod agents;
mod capacity;
pub mod explain;
mod failures;
mod finding;
mod orphans;
mod pods;
pub(crate) mod replay;
pub mod report;
mod restart;
mod schedulers;
pub(crate) mod scheduling;
mod taints;
mod volumes;

use std::collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry};

use anyhow::{Context, Result};
use podfence_model::{Engine, Fleet, Owners, Share};
use podfence_policy::{
    Policy, Workload,
    constraints::{ApplicableRules, NamespaceRules},
    settings::{Exception, Patterns, Rule},
};

use crate::reader::Snapshot;
use replay::Replayer;

pub use finding::{Excepted, Finding, Kind, Unchecked};
pub use pods::MisplacedPod;

pub struct Results<'a> {
    pub findings: Vec<Finding>,
    pub excepted: Vec<Excepted>,
    pub unchecked: Vec<Unchecked>,
    pub misplaced: Vec<MisplacedPod<'a>>,
}

pub struct Audit<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) policy: &'a Policy,
    pub(crate) replayer: Replayer<'a>,
    /// Every namespace that is chosen and not exempt.
    pub(crate) namespaces: BTreeMap<&'a str, AuditedNamespace<'a>>,
    /// The others that are not exempt.
    unchosen: BTreeMap<&'a str, AuditedNamespace<'a>>,
    /// Those that were chosen, if not all.
    only: Option<Patterns>,
    /// The positions of the shares that bear on the chosen namespaces.
    chosen_shares: BTreeSet<usize>,
    /// By the position of a share, the exception that still keeps some Pods of its members from being placed.
    waves: HashMap<usize, &'a Exception>,
    pub(crate) fleet: Fleet<'a>,
    pub(crate) owners: Owners<'a>,
}

pub(crate) struct AuditedNamespace<'a> {
    pub(crate) rules: NamespaceRules<'a>,
    /// That of an ordinary Pod in it.
    pub(crate) applicable: ApplicableRules<'a>,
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
                entry.insert(AuditedNamespace { applicable: ApplicableRules::of_namespace(&rules)?, rules });
            }
        }
        let fleet = snapshot.fleet();
        let owners = Owners::new(&policy.settings().pools, namespaces.values().map(|it| &it.rules), &fleet)?;
        namespaces.retain(|name, it| !it.rules.is_exempt() && !snapshot.is_the_servers_namespace(name));
        let mut waves = HashMap::new();
        for it in namespaces.values() {
            if let Some(exception) = it.applicable.warning_only(Rule::Placement) {
                owners.held_by(&it.rules)?.into_iter().for_each(|share| _ = waves.entry(share).or_insert(exception));
            }
        }
        let (namespaces, unchosen): (BTreeMap<_, _>, _) =
            namespaces.into_iter().partition(|(name, _)| only.is_none_or(|only| only.matches(name)));
        let chosen_shares = match only {
            None => (0..owners.shares.len()).collect(),
            Some(_) => {
                let held = namespaces.values().map(|it| owners.held_by(&it.rules)).collect::<Result<Vec<_>, _>>()?;
                held.into_iter().flatten().collect()
            }
        };
        let (replayer, only) = (Replayer::new(snapshot, policy.settings(), engine), only.cloned());
        Ok(Self { snapshot, policy, replayer, namespaces, unchosen, only, chosen_shares, waves, fleet, owners })
    }

    /// A namespace that the rules apply in, whether or not it is chosen.
    fn judged(&self, name: &str) -> Option<&AuditedNamespace<'a>> {
        self.namespaces.get(name).or_else(|| self.unchosen.get(name))
    }

    /// `object` is a Pod or a controller, as JSON. `controller` is the kind that sends the Pod, if that is known.
    pub(crate) fn rules_for(
        &self,
        namespace: &str,
        object: &str,
        controller: Option<Workload>,
    ) -> Result<ApplicableRules<'a>> {
        let pod = self.replayer.prepared(object, namespace)?.to_string();
        let judged = self.judged(namespace).with_context(|| format!("no rule applies in namespace {namespace}"))?;
        ApplicableRules::of_pod(&judged.rules, &pod, controller).map_err(anyhow::Error::msg)
    }

    pub fn run(&self) -> Result<Results<'a>> {
        let (mut results, seen) = pods::check(self)?;
        results.findings.extend(capacity::check(self)?);
        results.findings.extend(taints::check(self));
        results.findings.extend(volumes::check(self, &seen.claims)?);
        results.findings.extend(orphans::check(self, &seen.exceptions)?);
        results.findings.sort_by(|a, b| (&a.namespace, &a.workload, a.kind).cmp(&(&b.namespace, &b.workload, b.kind)));
        Ok(results)
    }

    /// The pools, and the tenants' shares of them, that bear on the chosen namespaces. Each has its position.
    fn shares(&self) -> impl Iterator<Item = (usize, &Share<'a>)> {
        self.chosen_shares.iter().map(|position| (*position, &self.owners.shares[*position]))
    }

    fn wave_ahead_of(&self, position: usize) -> Option<&'a Exception> {
        self.waves.get(&position).copied()
    }
}

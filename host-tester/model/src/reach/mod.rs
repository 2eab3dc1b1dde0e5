//! Which Nodes any admissible Pod of each namespace could get onto.
//!
//! No rule is restated here. `plans` and `tenant` list all that a tenant can send, `site` has the policy and the
//! model judge the least Pod for each, `search` does that for all namespaces, and `holes` says which of the results
//! break a fence.

mod fences;
mod grid;
mod groups;
mod holes;
mod namespaces;
mod plans;
mod search;
mod since;
mod site;
mod tenant;
mod trust;
mod wish;
mod witness;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use podfence_policy::{Policy, settings::Patterns};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{NamespaceSet, Surroundings, User, nodes::Node, text::count};
use groups::Groups;
use search::{Reached, Search};

pub use fences::Shared;
pub use grid::{Cell, Grid, Row};
pub use groups::GroupId;
pub use holes::{Hole, HoleKind};
pub use since::{Change, Earlier};
pub use trust::Trusted;
pub use witness::SEND_AS;

/// What is asked.
#[derive(Clone)]
pub struct Question<'a> {
    /// Valid settings, as JSON.
    pub settings: &'a Value,
    /// What to compare with.
    pub since: Option<Earlier<'a>>,
    /// All of the cluster's, since they decide whose each Node is.
    pub namespaces: &'a NamespaceSet,
    /// Those to answer for. By default, all.
    pub only: Option<&'a Patterns>,
    /// The cluster's.
    pub nodes: Vec<&'a Node>,
    /// Its RuntimeClasses and NodePools.
    pub surroundings: &'a Surroundings,
    /// The tenant.
    pub user: &'a User,
    /// The names of exceptions whose holes are known.
    pub accepted: &'a [String],
}

/// The whole answer. docs/reach.md describes its fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "see above")]
pub struct Report {
    pub node_groups: Vec<NodeGroup>,
    pub namespaces: Vec<NamespaceReach>,
    pub holes: Vec<Hole>,
    pub shared: Vec<Shared>,
    pub trusted: Vec<Trusted>,
    pub exempt: Vec<String>,
    pub assumptions: Vec<String>,
    pub gained: Vec<Change>,
    pub lost: Vec<Change>,
    pub weaker: Vec<String>,
    pub grid: Grid,
    pub summary: Summary,
}

/// Nodes that no rule tells apart.
#[derive(Serialize)]
pub struct NodeGroup {
    /// Its position.
    pub id: GroupId,
    /// Their names.
    pub nodes: Vec<String>,
    /// The labels that matter, and the taints.
    pub description: String,
}

/// Where one namespace's Pods can go.
#[derive(Serialize)]
pub struct NamespaceReach {
    /// Its name.
    pub name: String,
    /// Together they have each group that it reaches, once.
    pub reaches: Vec<Reach>,
}

/// Groups of Nodes, and a manifest that gets there.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    /// Their ids.
    pub node_groups: Vec<GroupId>,
    /// A Pod or a workload that the policy admits and that fits, or a List with the requests before and after it.
    pub witness: Value,
}

/// Counts, and the verdict.
#[derive(Serialize)]
#[expect(missing_docs, reason = "each counts what it is named after")]
pub struct Summary {
    pub namespaces: usize,
    pub nodes: usize,
    pub holes: usize,
    pub accepted: usize,
    /// One sentence, which claims only what was proved. It leaves a comparison out.
    pub verdict: String,
    /// Without a comparison, whether a hole is not accepted; with one, whether a gain is not.
    pub fails: bool,
}

/// `settings` with only those exceptions that `keeps`.
fn policy_of(settings: &Value, keeps: impl Fn(&str) -> bool) -> Result<Policy, String> {
    let mut settings = settings.clone();
    json_patch::merge(&mut settings, &json!({"phase": null}));
    if let Some(Value::Array(exceptions)) = settings.get_mut("exceptions") {
        exceptions.retain(|exception| keeps(exception["name"].as_str().unwrap_or_default()));
    }
    Policy::new(&settings.to_string()).map_err(|error| error.to_string())
}

impl Question<'_> {
    /// Fails, and gives no part of the answer, if the input lacks something or the search is too large.
    pub fn answer(&self) -> Result<Report, String> {
        let policy = policy_of(self.settings, |_| true)?;
        let earlier =
            self.since.map(|it| Ok::<_, String>((policy_of(it.settings, |_| true)?, it.namespaces))).transpose()?;
        let chosen = self.chosen(&policy)?;
        let groups = Groups::new(
            self,
            [(&policy, self.namespaces)].into_iter().chain(earlier.iter().map(|(it, namespaces)| (it, *namespaces))),
        )?;
        let search = Search::new(self, &groups);
        let (exempt, held): (Vec<_>, Vec<_>) =
            chosen.iter().copied().partition(|name| policy.rules_of(name, self.namespaces).is_exempt());

        let reached = search.run(&policy, &held)?;
        let owners = holes::owners(&search, &policy)?;
        let holes = holes::find(&search, &policy, &owners, &reached)?;
        let (gained, lost) = match &earlier {
            Some((earlier, namespaces)) => since::changes(&search, (earlier, namespaces), &policy, &chosen, &reached)?,
            None => Default::default(),
        };
        let accepted = holes.iter().filter(|hole| hole.accepted).count();
        let fails = match self.since {
            Some(_) => gained.iter().any(|change| !change.accepted),
            None => holes.len() > accepted,
        };
        let (shared, confined) = fences::shared(&search, &policy, &owners, &reached)?;
        let is_fenced = confined > 0 || groups.examples.iter().any(|node| owners.is_claimed(node));
        let verdict = verdict(holes.len() - accepted, accepted, shared.len(), is_fenced && !policy.settings().monitor);
        Ok(Report {
            shared,
            trusted: trust::trusted(self, &policy),
            grid: grid::draw(&search, &policy, &reached, &holes)?,
            summary: Summary {
                namespaces: held.len(),
                nodes: self.nodes.len(),
                holes: holes.len(),
                accepted,
                verdict,
                fails,
            },
            assumptions: trust::assumptions(self, &policy),
            namespaces: reached.into_iter().map(|(name, reached)| reach_of(name, reached)).collect(),
            node_groups: groups.described,
            exempt: exempt.into_iter().map(String::from).collect(),
            holes,
            weaker: gained
                .iter()
                .filter(|it| !it.accepted && it.node_groups.is_empty())
                .map(Change::sentence)
                .collect(),
            gained,
            lost,
        })
    }

    fn chosen(&self, policy: &Policy) -> Result<Vec<&str>, String> {
        for (is_empty, kind) in [
            (self.nodes.is_empty() && self.surroundings.node_pools().is_empty(), "Nodes"),
            (self.namespaces.names().next().is_none(), "Namespaces"),
        ] {
            if is_empty {
                return Err(format!("there are no {kind}; make a dump with kubectl get ns,nodes,runtimeclass -o json"));
            }
        }
        let known: BTreeSet<_> = policy.settings().exceptions.iter().map(|exception| &exception.name).collect();
        if let Some(name) = self.accepted.iter().find(|name| !known.contains(name)) {
            return Err(format!("cannot accept {name:?}: the settings have no exception of that name"));
        }
        let chosen: Vec<_> =
            self.namespaces.names().filter(|name| self.only.is_none_or(|only| only.matches(name))).collect();
        if chosen.is_empty() { Err("no namespace matches; check the patterns".into()) } else { Ok(chosen) }
    }
}

fn verdict(open: usize, accepted: usize, shared: usize, is_fenced: bool) -> String {
    let but = if accepted > 0 { ", but through exceptions in --accept" } else { "" };
    match (open, shared) {
        (1.., _) => count(open, "hole"),
        _ if !is_fenced => "nothing confines any namespace, and no Node is kept for one".into(),
        (0, 0) => format!("no tenant reaches another's Nodes, or leaves its own{but}"),
        (0, _) => format!(
            "no tenant leaves its Nodes or enters an exclusive pool{but}; others share the Nodes of {}",
            count(shared, "namespace")
        ),
    }
}

fn reach_of(name: &str, reached: Reached) -> NamespaceReach {
    let (mut reaches, mut positions) = (Vec::new(), BTreeMap::new());
    for (group, witness) in &reached {
        let position = *positions.entry(Rc::as_ptr(witness)).or_insert_with(|| {
            reaches.push(Reach { node_groups: Vec::new(), witness: witness.objects(name) });
            reaches.len() - 1
        });
        reaches[position].node_groups.push(GroupId(*group));
    }
    NamespaceReach { name: name.into(), reaches }
}

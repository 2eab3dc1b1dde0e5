//! Which reaches break a fence, and what opens them.

use std::collections::BTreeSet;

use podfence_policy::{
    Demand, Policy,
    constraints::NamespaceRules,
    settings::{Pool, Rule},
};
use serde::Serialize;
use serde_json::Value;

use super::{
    groups, policy_of,
    search::{ByNamespace, Search, Witness, in_words},
};
use crate::{Owners, nodes::Node};

/// How a reach breaks a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HoleKind {
    /// Onto a Node that an exclusive pool keeps for others.
    Intrusion,
    /// Onto a Node outside the namespace's own pools.
    Escape,
}

/// A way that should not be open.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hole {
    /// Which fence it breaks.
    #[serde(rename = "type")]
    pub kind: HoleKind,
    /// Whose Pods get through.
    pub namespace: String,
    /// The one that is entered, or left.
    pub pool: String,
    /// The ids of those that they get onto.
    pub node_groups: Vec<String>,
    /// What opens it.
    pub cause: String,
    /// How to close it.
    pub fix: String,
    /// Whether only accepted exceptions open it.
    pub accepted: bool,
    /// A manifest that gets onto the first of the groups.
    pub witness: Value,
}

pub fn owners<'a>(search: &Search<'a>, policy: &'a Policy) -> Result<Owners<'a>, String> {
    let namespaces = search.question.namespaces;
    let all: Vec<_> = namespaces.names().map(|name| policy.rules_of(name, namespaces)).collect();
    Owners::new(&policy.settings().pools, all.iter(), &search.fleet).map_err(in_words)
}

/// The same search without some exceptions, for those of `names` in which any applied.
pub fn without<'n>(
    search: &Search,
    reached: &ByNamespace<'n>,
    names: &BTreeSet<&'n str>,
    drops: impl Fn(&str) -> bool,
) -> Result<ByNamespace<'n>, String> {
    let is_touched =
        |name: &&str| reached.get(name).is_some_and(|it| it.values().flat_map(|it| &it.exceptions).any(|it| drops(it)));
    let names: Vec<_> = names.iter().copied().filter(is_touched).collect();
    if names.is_empty() {
        return Ok(ByNamespace::new());
    }
    search.run(&policy_of(search.question.settings, |name| !drops(name))?, &names)
}

/// Whether `without` shows that a reach rests on what was left out.
pub fn is_gone(without: &ByNamespace, name: &str, group: usize) -> bool {
    without.get(name).is_some_and(|reached| !reached.contains_key(&group))
}

pub fn find<'a>(
    search: &Search<'a>,
    policy: &'a Policy,
    owners: &Owners<'a>,
    reached: &ByNamespace<'a>,
) -> Result<Vec<Hole>, String> {
    let mut breaches = Vec::new();
    for (name, groups) in reached {
        let rules = policy.rules_of(name, search.question.namespaces);
        for (group, witness) in groups {
            let node = &search.groups.examples[*group];
            let intruded = owners.foreign_owner(&rules, node).map(|pool| (HoleKind::Intrusion, pool.to_owned()));
            let escaped = left_pool(&rules, node, witness)?.map(|pool| (HoleKind::Escape, pool));
            breaches.extend(intruded.or(escaped).map(|(kind, pool)| (*name, kind, pool, *group)));
        }
    }
    let names = breaches.iter().map(|(name, ..)| *name).collect();
    let unexcepted = without(search, reached, &names, |_| true)?;
    let unaccepted = without(search, reached, &names, |name| search.question.accepted.iter().any(|it| it == name))?;

    let mut holes = Vec::<Hole>::new();
    breaches.sort();
    for (name, kind, pool, group) in breaches {
        let (witness, accepted) = (&reached[name][&group], is_gone(&unaccepted, name, group));
        let (cause, fix) = match is_gone(&unexcepted, name, group) {
            true => blame_exceptions(policy, witness),
            false => blame(policy, kind, &pool, &search.groups.examples[group], witness),
        };
        let is_it = |it: &&mut Hole| (&*it.namespace, it.kind, &it.pool) == (name, kind, &pool);
        match holes.iter_mut().rev().take_while(is_it).find(|it| it.cause == cause && it.accepted == accepted) {
            Some(hole) => hole.node_groups.push(groups::id(group)),
            None => {
                let (namespace, node_groups, witness) =
                    (name.into(), vec![groups::id(group)], witness.manifest.clone());
                holes.push(Hole { kind, namespace, pool, node_groups, cause, fix, accepted, witness });
            }
        }
    }
    Ok(holes)
}

/// A pool that places all of the namespace's Pods, if `node` is in none of its pools. Without an exception it also
/// counts if the Node is only in pools that do not replace that one, which a chain of `replaces` allows.
fn left_pool(rules: &NamespaceRules, node: &Node, witness: &Witness) -> Result<Option<String>, String> {
    let own = rules.own_pools().map_err(in_words)?;
    let confining =
        own.iter().filter_map(|own| Some((own.written, Demand::of_pool(own.pool()?)))).filter(|(_, it)| !it.is_empty());
    let (met, unmet): (Vec<_>, Vec<_>) = confining.partition(|(_, demand)| node.meets(demand));
    let is_excused = |pool: &Pool| {
        let replaces =
            |(it, _): &(&Pool, _)| it.on_request.as_ref().is_some_and(|request| request.replaces.contains(&pool.name));
        !met.is_empty() && (!witness.exceptions.is_empty() || witness.exemption.is_some() || met.iter().any(replaces))
    };
    Ok(unmet.iter().find(|(pool, _)| pool.on_request.is_none() && !is_excused(pool)).map(|(pool, _)| pool.name.clone()))
}

fn quoted<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    names.into_iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" and ")
}

fn blame_exceptions(policy: &Policy, witness: &Witness) -> (String, String) {
    let opens = |rule: &Rule| matches!(rule, Rule::Placement | Rule::Tolerations | Rule::NodeName);
    let exceptions = policy
        .settings()
        .exceptions
        .iter()
        .filter(|it| witness.exceptions.contains(&it.name) && it.lifted_rules().iter().any(opens));
    let exceptions: Vec<_> = exceptions.collect();
    let by_label = exceptions.iter().any(|it| it.pod_selector.is_some() || it.daemon_sets.is_some());
    let how = if by_label { ", which anyone there can claim by a label or a name" } else { "" };
    let fix = "narrow it to a namespace that no tenant may use, or accept it if it is meant";
    (format!("exception {}{how}", quoted(exceptions.iter().map(|it| &it.name))), fix.into())
}

fn blame(policy: &Policy, kind: HoleKind, pool: &str, node: &Node, witness: &Witness) -> (String, String) {
    let written = policy.settings().pools.iter().find(|it| it.name == pool);
    let lacks_taint = written
        .is_some_and(|it| it.taints.iter().any(|own| own.repels() && node.taints.iter().all(|it| it.key != own.key)));
    let (cause, fix) = match &witness.exemption {
        Some(exemption) => (format!("an exemption: {exemption}"), "narrow the setting exempt"),
        None if kind == HoleKind::Intrusion && lacks_taint => {
            ("a Node without its taint".into(), "taint those Nodes, or give the pool a reservedLabel")
        }
        None if !witness.pools.is_empty() => (
            format!("pool {}, on request", quoted(&witness.pools)),
            "give that pool a selector that keeps its members apart, or let it replace less",
        ),
        None => (
            "the namespace's own rules, which allow such a Node".into(),
            "correct the Nodes' labels and taints, or the pools' selectors",
        ),
    };
    (cause, fix.into())
}

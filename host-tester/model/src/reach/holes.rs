//! Which reaches break a fence, and what opens them.

use std::collections::BTreeSet;

use podfence_policy::{
    Policy,
    constraints::{Source, Trust},
    settings::Rule,
};
use serde::Serialize;
use serde_json::Value;

use super::{
    fences::Fences,
    groups, policy_of,
    search::{ByNamespace, Search, in_words},
    tenant::Permit,
    witness::Witness,
};
use crate::{Owners, nodes::Node};

/// How a reach breaks a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HoleKind {
    /// Onto a Node that an exclusive pool keeps for others.
    Intrusion,
    /// Off the Nodes that a pool, an annotation or the default selector confines the namespace to.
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
    /// The one that is entered or left, unless the fence is a selector.
    pub pool: Option<String>,
    /// That fence in words, which are the same for every namespace.
    pub fence: String,
    /// The ids of those that they get onto.
    pub node_groups: Vec<String>,
    /// What opens it.
    pub cause: String,
    /// How to close it.
    pub fix: String,
    /// Whether only accepted exceptions open it.
    pub accepted: bool,
    /// What to send to get onto the first of the groups.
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
        let fences = Fences::of(&rules)?;
        for (group, witness) in groups {
            let node = &search.groups.examples[*group];
            let intruded =
                owners.foreign_owner(&rules, node).map(|pool| (HoleKind::Intrusion, Source::Pool(pool.into())));
            let escaped = fences.broken_at(node, witness).map(|source| (HoleKind::Escape, source));
            breaches.extend(intruded.or(escaped).map(|(kind, pool)| (*name, kind, pool, *group)));
        }
    }
    let names = breaches.iter().map(|(name, ..)| *name).collect();
    let unexcepted = without(search, reached, &names, |_| true)?;
    let unaccepted = without(search, reached, &names, |name| search.question.accepted.iter().any(|it| it == name))?;

    let mut holes = Vec::<Hole>::new();
    breaches.sort();
    for (name, kind, source, group) in breaches {
        let (witness, accepted) = (&reached[name][&group], is_gone(&unaccepted, name, group));
        let (pool, fence) = match &source {
            Source::Pool(pool) => (Some(pool.to_string()), format!("pool {pool:?}")),
            Source::Annotation(..) => (None, "its annotation's selector".into()),
            _ => (None, "the default selector".into()),
        };
        let (cause, fix) = if policy.settings().monitor {
            ("the setting monitor, under which nothing is enforced".into(), "install the settings without it".into())
        } else if let Some((namespace, permit)) = &witness.write {
            let action =
                if namespace["metadata"]["name"] == name { "a write to its own Namespace" } else { "a new Namespace" };
            blame_guard(action, "namespaceGuard", Trust::of_namespace_guard(policy.settings()), permit)
        } else if is_gone(&unexcepted, name, group) {
            blame_exceptions(policy, witness)
        } else if let Some((_, permit)) = &witness.binding {
            blame_guard("a Binding", "bindingGuard", Trust::of_binding_guard(policy.settings()), permit)
        } else {
            blame(policy, kind, pool.as_deref().unwrap_or_default(), &search.groups.examples[group], witness)
        };
        let is_it = |it: &&mut Hole| (&*it.namespace, it.kind, &it.fence) == (name, kind, &fence);
        match holes.iter_mut().rev().take_while(is_it).find(|it| it.cause == cause && it.accepted == accepted) {
            Some(hole) => hole.node_groups.push(groups::id(group)),
            None => {
                let (namespace, node_groups, witness) = (name.into(), vec![groups::id(group)], witness.objects());
                holes.push(Hole { kind, namespace, pool, fence, node_groups, cause, fix, accepted, witness });
            }
        }
    }
    Ok(holes)
}

fn quoted<'n>(names: impl IntoIterator<Item = &'n String>) -> String {
    names.into_iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" and ")
}

fn blame_guard(action: &str, setting: &str, trust: Option<Trust>, permit: &Permit) -> (String, String) {
    if trust.is_none() {
        return (format!("{action}, since {setting} is off"), format!("remove {setting}: false"));
    }
    let who = if permit.account.is_some() { "one of its ServiceAccounts" } else { "the tenant" };
    let fix = "take that user off the guard's list or take its cluster-wide right away, or exempt a namespace that is no tenant's";
    (format!("{action}, since {setting} trusts {who}"), fix.into())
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
    let by_account = witness.account.is_some() || witness.binding.as_ref().is_some_and(|(_, it)| it.account.is_some());
    let how = match (by_account, by_label) {
        (true, _) => ", which is for one of its own ServiceAccounts",
        (false, true) => ", which anyone there can claim by a label or a name",
        (false, false) => "",
    };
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

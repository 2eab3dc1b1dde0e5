//! Which reaches break a fence, and what opens them.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use podfence_policy::{
    Policy, Taint,
    constraints::{Source, Trust},
    settings::Rule,
};
use serde::Serialize;
use serde_json::Value;

use super::{
    fences::Fences,
    groups::GroupId,
    policy_of,
    search::{ByNamespace, Search, check_size, in_words},
    tenant::Permit,
    witness::Witness,
};
use crate::{Owners, nodes::Node};

const MOST_HOLES: usize = 100_000;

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
    pub node_groups: Vec<GroupId>,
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
    let breaches_of = |name: &str, most: usize| {
        let rules = policy.rules_of(name, search.question.namespaces);
        let (fences, mut breaches) = (Fences::of(&rules)?, Vec::new());
        for (group, witness) in &reached[name] {
            let node = &search.groups.examples[*group];
            let intruded =
                owners.foreign_owner(&rules, node).map(|pool| (HoleKind::Intrusion, Source::Pool(pool.into())));
            let broken = intruded.or_else(|| Some((HoleKind::Escape, fences.broken_at(node, witness)?)));
            breaches.extend(broken.map(|(kind, source)| (kind, source, *group, witness)));
            if breaches.len() == most {
                break;
            }
        }
        breaches.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        Ok::<_, String>(breaches)
    };
    let mut names = BTreeSet::new();
    for name in reached.keys() {
        names.extend((!breaches_of(name, 1)?.is_empty()).then_some(*name));
    }
    let unexcepted = without(search, reached, &names, |_| true)?;
    let unaccepted = without(search, reached, &names, |name| search.question.accepted.iter().any(|it| it == name))?;

    let mut holes = Vec::<Hole>::new();
    for name in names {
        // The place in `holes`, by what a cause depends on, and by the cause.
        let (mut by_facts, mut by_cause) = (BTreeMap::new(), BTreeMap::new());
        let rests = [unaccepted.get(name), unexcepted.get(name)];
        for (kind, source, group, witness) in breaches_of(name, usize::MAX)? {
            let [accepted, is_excepted] = rests.map(|rest| rest.is_some_and(|it| !it.contains_key(&group)));
            let may_lack_taint = !is_excepted && kind == HoleKind::Intrusion;
            let lacked =
                may_lack_taint.then(|| lacked_taint(policy, &source, &search.groups.examples[group])).flatten();
            let facts = (kind, source.clone(), accepted, is_excepted, lacked, Rc::as_ptr(witness));
            let position = *by_facts.entry(facts).or_insert_with(|| {
                let (cause, fix) = blame(policy, name, witness, is_excepted, lacked);
                *by_cause.entry((kind, source.clone(), accepted, cause.clone())).or_insert_with(|| {
                    let (pool, fence) = match &source {
                        Source::Pool(pool) => (Some(pool.to_string()), format!("pool {pool:?}")),
                        Source::Annotation(..) => (None, "its annotation's selector".into()),
                        _ => (None, "the default selector".into()),
                    };
                    let (namespace, witness) = (name.into(), witness.objects(name));
                    holes.push(Hole {
                        kind,
                        namespace,
                        pool,
                        fence,
                        node_groups: Vec::new(),
                        cause,
                        fix,
                        accepted,
                        witness,
                    });
                    holes.len() - 1
                })
            });
            holes[position].node_groups.push(GroupId(group));
        }
        check_size(holes.len(), MOST_HOLES)?;
    }
    Ok(holes)
}

/// One that the pool should give `node`.
fn lacked_taint<'p>(policy: &'p Policy, pool: &Source, node: &Node) -> Option<&'p Taint> {
    let written = policy.settings().pools.iter().find(|it| matches!(pool, Source::Pool(name) if **name == it.name))?;
    written.taints.iter().find(|own| own.repels() && node.taints.iter().all(|it| it.key != own.key))
}

/// What opens a hole, and how to close it.
fn blame(
    policy: &Policy,
    name: &str,
    witness: &Witness,
    is_excepted: bool,
    lacked: Option<&Taint>,
) -> (String, String) {
    let settings = policy.settings();
    if settings.monitor {
        ("the setting monitor, under which nothing is enforced".into(), "switch monitor off".into())
    } else if let Some((namespace, permit)) = &witness.write {
        let action =
            if namespace["metadata"]["name"] == name { "a write to its own Namespace" } else { "a new Namespace" };
        blame_guard(action, "namespaceGuard", Trust::of_namespace_guard(settings), permit)
    } else if is_excepted {
        blame_exceptions(policy, witness)
    } else if let Some((_, permit)) = &witness.binding {
        blame_guard("a Binding", "bindingGuard", Trust::of_binding_guard(settings), permit)
    } else {
        blame_rules(witness, lacked)
    }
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
    let fix = "narrow it to a namespace that no tenant may use, or remove it";
    (format!("exception {}{how}", quoted(exceptions.iter().map(|it| &it.name))), fix.into())
}

fn blame_rules(witness: &Witness, lacked: Option<&Taint>) -> (String, String) {
    match (&witness.exemption, lacked) {
        (Some(exemption), _) => (format!("an exemption: {exemption}"), "narrow the setting exempt".into()),
        (None, Some(taint)) => (
            "a Node without its taint".into(),
            format!("give those Nodes a taint such as {taint}, or give the pool a reservedLabel"),
        ),
        (None, None) if !witness.pools.is_empty() => (
            format!("pool {}, on request", quoted(&witness.pools)),
            "give that pool a selector that keeps its members apart, or let it replace less".into(),
        ),
        (None, None) => (
            "the namespace's own rules, which allow such a Node".into(),
            "correct the Nodes' labels and taints, or the pools' selectors".into(),
        ),
    }
}

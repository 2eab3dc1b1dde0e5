//! What a change of the settings opens, and closes.

use podfence_policy::{
    Policy,
    constraints::Trust,
    settings::{Exempt, Patterns},
};
use serde::Serialize;
use serde_json::Value;

use super::{
    groups,
    holes::{is_gone, without},
    search::{ByNamespace, Search},
};
use crate::items;

/// Groups of Nodes that a namespace reaches under only one of two settings.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Its name.
    pub namespace: String,
    /// Their ids.
    pub node_groups: Vec<String>,
    /// Whether only accepted exceptions open them.
    pub accepted: bool,
    /// A manifest that gets onto the first, under those settings.
    pub witness: Value,
}

/// What is gained, and what is lost. `reached` is under the later settings, and lacks the namespaces that they exempt.
pub fn changes<'n>(
    search: &Search,
    [earlier, later]: [&Policy; 2],
    names: &[&'n str],
    reached: &ByNamespace<'n>,
) -> Result<(Vec<Change>, Vec<Change>), String> {
    let is_exempt = |policy: &Policy, name| policy.rules_of(name, search.question.namespaces).is_exempt();
    let names: Vec<_> =
        names.iter().copied().filter(|name| !is_exempt(earlier, name) || !is_exempt(later, name)).collect();
    let mut after =
        search.run(later, &Vec::from_iter(names.iter().copied().filter(|name| !reached.contains_key(name))))?;
    after.extend(reached.clone());
    let before = search.run(earlier, &names)?;
    let unaccepted = without(search, &after, &names.into_iter().collect(), |name| {
        search.question.accepted.iter().any(|it| it == name)
    })?;
    Ok((only_in(&after, &before, &unaccepted), only_in(&before, &after, &ByNamespace::new())))
}

fn only_in(these: &ByNamespace, others: &ByNamespace, unaccepted: &ByNamespace) -> Vec<Change> {
    let mut changes = Vec::new();
    for ((name, reached), accepted) in these.iter().flat_map(|it| [(it, false), (it, true)]) {
        let is_wanted = |group: usize| is_gone(others, name, group) && is_gone(unaccepted, name, group) == accepted;
        let found: Vec<_> = reached.iter().filter(|(group, _)| is_wanted(**group)).collect();
        changes.extend(found.first().map(|(_, first)| Change {
            namespace: (*name).into(),
            node_groups: found.iter().map(|(group, _)| groups::id(**group)).collect(),
            accepted,
            witness: first.objects(),
        }));
    }
    changes
}

/// What lets more through than before, in ways that no Pod of the tenant shows. Each side has its settings as they are
/// written, and as they are understood.
pub fn weaker([earlier, later]: [&Value; 2], policies: [&Policy; 2]) -> Vec<String> {
    let [before, after] = policies.map(Policy::settings);
    let mut weaker = Vec::new();
    weaker.extend(additions("exempt.users", &before.exempt.users, &after.exempt.users));
    weaker.extend(additions("exempt.groups", &before.exempt.groups, &after.exempt.groups));
    let mut namespaces = after.exempt.all_namespaces();
    namespaces.0.retain(|name| name != Exempt::KUBE_SYSTEM || !before.exempt.has_namespace(name));
    weaker.extend(additions("exempt.namespaces", &before.exempt.namespaces, &namespaces));
    for trust_in in [Trust::of_namespace_guard, Trust::of_binding_guard] {
        let Some(old) = trust_in(before) else { continue };
        let Some(mut new) = trust_in(after) else {
            weaker.push(format!("{} is switched off", old.setting));
            continue;
        };
        // Those that are exempt have been named above.
        new.users.0.retain(|user| !after.exempt.users.0.contains(user));
        new.groups.0.retain(|group| !after.exempt.groups.0.contains(group));
        weaker.extend(additions(&format!("{}.trustedUsers", new.setting), &old.users, &new.users));
        weaker.extend(additions(&format!("{}.trustedGroups", new.setting), &old.groups, &new.groups));
        if let ([], [right, ..]) = (old.trusted_rights(), new.trusted_rights()) {
            weaker.push(format!("{} now trusts whoever may {right} cluster-wide", new.setting));
        }
    }
    weaker.extend(
        (later["monitor"] == true && earlier["monitor"] != true)
            .then(|| "monitor is switched on, so nothing is enforced".into()),
    );
    let is_for_others = |it: &&Value| {
        (it["users"].is_array() || it["groups"].is_array()) && !items(&earlier["exceptions"]).contains(it)
    };
    let for_others = items(&later["exceptions"]).iter().filter(is_for_others);
    weaker.extend(for_others.map(|it| format!("exception {} for certain users is new or has changed", it["name"])));
    weaker
}

fn additions(list: &str, before: &Patterns, after: &Patterns) -> Vec<String> {
    let added = after.0.iter().filter(|pattern| !before.0.contains(pattern));
    added.map(|pattern| format!("{list} now has {pattern:?}")).collect()
}

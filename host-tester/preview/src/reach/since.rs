//! What a change of the settings opens, and closes.

use podfence_policy::Policy;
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
        let is_meant = |group: usize| is_gone(others, name, group) && is_gone(unaccepted, name, group) == accepted;
        let found: Vec<_> = reached.iter().filter(|(group, _)| is_meant(**group)).collect();
        changes.extend(found.first().map(|(_, first)| Change {
            namespace: (*name).into(),
            node_groups: found.iter().map(|(group, _)| groups::id(**group)).collect(),
            accepted,
            witness: first.manifest.clone(),
        }));
    }
    changes
}

/// What lets more through than before, in ways that no Pod of the tenant shows.
pub fn weaker(earlier: &Value, later: &Value) -> Vec<String> {
    let mut weaker = Vec::new();
    let mut add_new = |what: String, before: &Value, after: &Value| {
        let new = items(after).iter().filter(|pattern| !items(before).contains(pattern));
        weaker.extend(new.map(|pattern| format!("{what} now has {pattern}")));
    };
    for list in ["users", "groups"] {
        add_new(format!("exempt.{list}"), &earlier["exempt"][list], &later["exempt"][list]);
    }
    add_new("exempt.namespaces".into(), &earlier["exempt"]["namespaces"], &later["exempt"]["namespaces"]);
    let guards = ["namespaceGuard", "bindingGuard"].into_iter().filter(|guard| !earlier[guard].is_null());
    for (guard, list) in guards.clone().flat_map(|guard| [(guard, "trustedUsers"), (guard, "trustedGroups")]) {
        add_new(format!("{guard}.{list}"), &earlier[guard][list], &later[guard][list]);
    }
    weaker.extend(guards.filter(|guard| later[guard].is_null()).map(|guard| format!("{guard} is switched off")));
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

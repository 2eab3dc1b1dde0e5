//! What a change of the settings or of the Namespaces opens, and closes.
//!
//! The cluster's own Namespaces and Nodes are compared first, because those answers say the most. Then `possible` does
//! the same for all that could exist.

mod abilities;
mod nodes;
mod possible;
mod users;

use podfence_policy::Policy;
use serde::Serialize;
use serde_json::Value;

use super::{
    GroupId, Question,
    holes::{is_gone, without},
    search::{ByNamespace, Search},
};
use crate::{NamespaceSet, User};

/// How things were.
#[derive(Clone, Copy)]
pub struct Earlier<'a> {
    /// Valid settings, as JSON.
    pub settings: &'a Value,
    /// They include each of today's, as it was or else as it is.
    pub namespaces: &'a NamespaceSet,
}

/// Something that can be done on only one side of a change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// Where it can be done.
    pub namespace: String,
    /// Whether that Namespace is made up. The witness then has it.
    pub made_up: bool,
    /// Who can do it, in words. `None` is the tenant.
    pub who: Option<String>,
    /// Who sends the witness.
    pub user: User,
    /// What can be done, such as `name priority class "high"`.
    pub what: String,
    /// The groups that are reached, if they are the cluster's.
    pub node_groups: Vec<GroupId>,
    /// Whether only accepted exceptions allow it.
    pub accepted: bool,
    /// The requests that do it, after any Namespace and Node that are made up.
    pub witness: Value,
}

impl Change {
    /// Such as `user "ops" in web`, if `namespaces` is that one.
    pub fn subject(&self, namespaces: &str) -> String {
        let place = if self.made_up { format!("a Namespace such as {namespaces}") } else { namespaces.into() };
        self.who.as_ref().map_or(place.clone(), |who| format!("{who} in {place}"))
    }

    pub(super) fn sentence(&self) -> String {
        format!("{} can now {}", self.subject(&self.namespace), self.what)
    }
}

/// What is gained, and what is lost. `reached` is under the later settings, and lacks the namespaces that they exempt.
pub fn changes<'n>(
    search: &Search,
    (earlier, earlier_namespaces): (&Policy, &NamespaceSet),
    later: &Policy,
    names: &[&'n str],
    reached: &ByNamespace<'n>,
) -> Result<(Vec<Change>, Vec<Change>), String> {
    let question = search.question;
    let is_exempt = |policy: &Policy, name| policy.settings().exempt.has_namespace(name);
    let names =
        Vec::from_iter(names.iter().copied().filter(|name| !is_exempt(earlier, name) || !is_exempt(later, name)));
    let mut after =
        search.run(later, &Vec::from_iter(names.iter().copied().filter(|name| !reached.contains_key(name))))?;
    after.extend(reached.clone());
    let earlier_question = Question { namespaces: earlier_namespaces, ..question.clone() };
    let before = Search::new(&earlier_question, search.groups).run(earlier, &names)?;
    let is_accepted = |name: &str| question.accepted.iter().any(|it| it == name);
    let unaccepted = without(search, &after, &names.iter().copied().collect(), is_accepted)?;

    let mut gained = only_in(&after, &before, &unaccepted, question.user);
    let mut lost = only_in(&before, &after, &ByNamespace::new(), question.user);
    possible::add_changes(question, (earlier, earlier_namespaces), later, &names, [&mut gained, &mut lost])?;
    Ok((gained, lost))
}

fn only_in(these: &ByNamespace, others: &ByNamespace, unaccepted: &ByNamespace, user: &User) -> Vec<Change> {
    let mut changes = Vec::new();
    for ((name, reached), accepted) in these.iter().flat_map(|it| [(it, false), (it, true)]) {
        let is_wanted = |group: usize| is_gone(others, name, group) && is_gone(unaccepted, name, group) == accepted;
        let found: Vec<_> = reached.iter().filter(|(group, _)| is_wanted(**group)).collect();
        changes.extend(found.first().map(|(_, first)| Change {
            namespace: (*name).into(),
            made_up: false,
            who: None,
            user: user.clone(),
            what: "reach Nodes".into(),
            node_groups: found.iter().map(|(group, _)| GroupId(**group)).collect(),
            accepted,
            witness: first.objects(name),
        }));
    }
    changes
}

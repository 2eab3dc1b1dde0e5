//! Compares the two sides of a change for every Namespace, user and Node that could exist.

use std::collections::{BTreeSet, HashSet};

use podfence_policy::{
    Policy,
    settings::{
        Patterns, Plugin, Settings,
        names::{self, Alphabet},
    },
};
use serde_json::{Value, json};

use super::{
    Change,
    abilities::{Abilities, Ability, Proof, Side},
    nodes::PossibleNodes,
    users::{self, Someone},
};
use crate::{
    NamespaceSet,
    manifest::text,
    reach::{
        Question,
        groups::Groups,
        namespaces, policy_of,
        search::{in_words, signature},
        wish::Wish,
        witness::one_or_list,
    },
};

/// Kinds of Namespace that two settings tell apart.
const MOST_NAMESPACES: usize = 10_000;

/// One Namespace, before and after.
struct Case<'a> {
    objects: [Value; 2],
    is_made_up: bool,
    /// What could be written in its place.
    rewrites: &'a [Value],
}

/// What is the same for every Namespace.
struct Comparison<'a> {
    question: &'a Question<'a>,
    /// The earlier one, the later one, and if any exceptions are accepted, the later one without those.
    policies: Vec<&'a Policy>,
    nodes: PossibleNodes<'a>,
    people: Vec<Someone<'a>>,
    wishes: Vec<Wish>,
    modes: Vec<&'static str>,
}

/// The changes in one direction. A namespace is listed once for each kind of ability.
struct Listed<'a> {
    changes: &'a mut Vec<Change>,
    known: HashSet<(String, &'static str, bool)>,
}

/// `names` are the cluster's namespaces to answer for. `changes` are the gains and the losses so far.
pub fn add_changes(
    question: &Question,
    (earlier, earlier_namespaces): (&Policy, &NamespaceSet),
    later: &Policy,
    names: &[&str],
    changes: [&mut Vec<Change>; 2],
) -> Result<(), String> {
    let sides = [earlier.settings(), later.settings()];
    let is_kept = |name: &str| question.accepted.iter().all(|it| it != name);
    let unaccepted = question.accepted.first().map(|_| policy_of(question.settings, is_kept)).transpose()?;
    let comparison = Comparison {
        question: &Question { nodes: Vec::new(), ..question.clone() },
        policies: [earlier, later].into_iter().chain(&unaccepted).collect(),
        nodes: PossibleNodes::new(sides, question.surroundings),
        people: users::all_possible(question, &sides)?,
        wishes: wishes(sides)?,
        modes: Vec::from_iter(BTreeSet::from_iter(
            sides.iter().flat_map(|it| it.pod_security.modes()).map(|(mode, _)| mode),
        )),
    };

    let mut cases = Vec::new();
    for name in names {
        let objects = [earlier_namespaces, question.namespaces].map(|namespaces| namespaces.object(name));
        // Any other is like one of those that are made up.
        let annotations = &objects[1]["metadata"]["annotations"];
        if objects[0] != objects[1]
            || podfence_policy::kubernetes::Annotation::ALL.iter().any(|it| annotations[it.key()].is_string())
        {
            cases.push(Case { objects, is_made_up: false, rewrites: &[] });
        }
    }
    let made_up = namespaces::all_possible(&sides, question.namespaces, question.only, MOST_NAMESPACES)?;
    for rewrites in &made_up {
        cases.extend(rewrites.iter().map(|it| Case { objects: [it.clone(), it.clone()], is_made_up: true, rewrites }));
    }

    let mut listed = changes.map(|changes| {
        let known = changes
            .iter()
            .map(|it| (it.namespace.clone(), Ability::Node(Wish::Nothing, 0).kind(), it.accepted))
            .collect();
        Listed { changes, known }
    });
    let mut seen = HashSet::new();
    for case in &cases {
        let (name, sets) = (text(&case.objects[0], "/metadata/name"), case.objects.each_ref().map(NamespaceSet::of));
        let [before, after] =
            [(earlier, &sets[0]), (later, &sets[1])].map(|(it, set)| signature(it, &it.rules_of(name, set)));
        if seen.insert((before.map_err(in_words)?, after.map_err(in_words)?, case.is_made_up)) {
            comparison.compare(case, &sets, &mut listed)?;
        }
    }
    Ok(())
}

/// One priority class and one image for each set of the patterns that can match together.
fn wishes(sides: [&Settings; 2]) -> Result<Vec<Wish>, String> {
    let least = |lists: Vec<&Patterns>, alphabet| {
        names::matching(lists.into_iter().flat_map(|it| &it.0).map(String::as_str).chain(["*"]), "", alphabet)
    };
    let mut wishes = Vec::new();
    if sides.iter().any(|it| it.allowed_priority_classes.is_some()) {
        let of_pools = sides.iter().flat_map(|it| &it.pools).flat_map(|pool| &pool.allowed_priority_classes);
        let lists = sides.iter().flat_map(|it| &it.allowed_priority_classes).chain(of_pools).collect();
        wishes.extend(least(lists, Alphabet::Dns("-."))?.into_iter().map(Wish::PriorityClass));
    }
    if sides.iter().any(|it| it.runs(Plugin::AlwaysPullImages)) {
        let lists = sides.iter().map(|it| &it.always_pull_images.except_images).collect();
        wishes.extend(least(lists, Alphabet::Text)?.into_iter().map(Wish::CachedImage));
    }
    Ok(wishes)
}

impl Comparison<'_> {
    fn compare(&self, case: &Case, sets: &[NamespaceSet; 2], listed: &mut [Listed; 2]) -> Result<(), String> {
        let name = text(&case.objects[0], "/metadata/name");
        let sides = self.policies.iter().zip([&sets[0], &sets[1], &sets[1]]);
        let sides = Vec::from_iter(sides.map(|(policy, namespaces)| Side { policy, name, namespaces }));
        let rules = [&sides[0], &sides[1]].map(|side| side.policy.rules_of(name, side.namespaces));
        let nodes = self.nodes.made_up_for(&rules, &case.objects)?;
        let mut classes = BTreeSet::new();
        for rules in &rules {
            let named =
                rules.own_pools().map_err(in_words)?.into_iter().flat_map(|own| own.written.runtime_class_name.clone());
            classes.extend(named.flat_map(|class| [Wish::RuntimeClass(None), Wish::RuntimeClass(Some(class))]));
        }
        let classes = Vec::from_iter(classes);

        // Annotations make no difference to the guards, and the same Namespace is also made up without any.
        let asks_guards = !case.is_made_up || case.objects[0]["metadata"]["annotations"].is_null();
        // Whoever is exempt on both sides can send any Pod on both.
        let mut tried = HashSet::from([[None, None]]);
        for someone in &self.people {
            let [before, after] =
                [&sides[0], &sides[1]].map(|side| someone.exceptions(side.policy, name, side.namespaces));
            let has_new_pods = tried.insert([before?, after?]);
            let question = Question { user: &someone.user, ..self.question.clone() };
            let mut abilities = Vec::new();
            for side in &sides {
                let mut all = if asks_guards { side.past_the_guards(someone, &self.modes) } else { Abilities::new() };
                if someone.description.is_none() && !self.modes.is_empty() {
                    all.extend(side.by_default(&question, &self.modes));
                }
                if has_new_pods {
                    all.extend(side.with_pods(&question, &nodes, &classes, &self.wishes)?);
                }
                abilities.push(all);
            }
            let [gained, lost] = listed;
            gained.add(case, someone, &sides[1], &nodes, [&abilities[1], &abilities[0]], abilities.get(2))?;
            lost.add(case, someone, &sides[0], &nodes, [&abilities[0], &abilities[1]], None)?;
        }
        Ok(())
    }
}

impl Listed<'_> {
    /// Adds what `these` abilities have, on `side`, and the `others` lack.
    fn add(
        &mut self,
        case: &Case,
        someone: &Someone,
        side: &Side,
        nodes: &Groups,
        [these, others]: [&Abilities; 2],
        unaccepted: Option<&Abilities>,
    ) -> Result<(), String> {
        for (ability, proof) in these.iter().filter(|(ability, _)| !others.contains_key(ability)) {
            // A Node that is new is reported as that, in whatever sandbox.
            let is_new_node = matches!(ability, Ability::Node(Wish::RuntimeClass(_), node) if !others.contains_key(&Ability::Node(Wish::Nothing, *node)));
            let accepted = unaccepted.is_some_and(|abilities| !abilities.contains_key(ability));
            let key = (side.name.to_owned(), ability.kind(), accepted);
            if is_new_node || self.known.contains(&key) {
                continue;
            }
            let mut request = match (ability, proof) {
                (Ability::WriteNamespace, _) => match side.effective_write(case.rewrites)? {
                    Some(namespace) => namespace.clone(),
                    None => continue,
                },
                (_, Proof::Pod(witness)) => witness.objects(side.name),
                (_, Proof::Request(object)) => object.clone(),
            };
            let mut objects =
                Vec::from_iter((case.is_made_up && request != case.objects[0]).then(|| case.objects[0].clone()));
            objects.extend(ability.node(nodes).map(|node| {
                let metadata = json!({"name": node.name, "labels": node.labels});
                json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": node.taints}})
            }));
            match request.get_mut("items") {
                Some(Value::Array(items)) => objects.append(items),
                _ => objects.push(request),
            }
            self.known.insert(key);
            self.changes.push(Change {
                namespace: side.name.into(),
                made_up: case.is_made_up,
                who: someone.description.clone(),
                user: someone.user.clone(),
                what: ability.in_words(nodes),
                node_groups: Vec::new(),
                accepted,
                witness: one_or_list(objects),
            });
        }
        Ok(())
    }
}

//! Nodes that differ in nothing that a rule looks at are searched once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use podfence_policy::{Demand, Policy, Taint, kubernetes::Annotation};

use super::{NodeGroup, Question, search::in_words};
use crate::{Fleet, nodes::Node};

pub struct Groups {
    /// One Node of each, without the taints that pass.
    pub examples: Vec<Node>,
    pub described: Vec<NodeGroup>,
    by_name: HashMap<String, usize>,
}

pub fn id(group: usize) -> String {
    format!("g{}", group + 1)
}

impl Groups {
    pub fn new<'p>(question: &Question, policies: impl Iterator<Item = &'p Policy>) -> Result<Self, String> {
        let (mut keys, mut names) = (BTreeSet::new(), BTreeSet::new());
        for policy in policies {
            add_what_rules_read(question, policy, &mut keys, &mut names)?;
        }
        let fleet = Fleet::new(question.nodes.iter().copied(), question.surroundings);
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for place in fleet.places.iter().filter(|place| place.is_node()) {
            let labels = place
                .node
                .labels
                .iter()
                .filter(|(key, _)| keys.contains(*key))
                .map(|(key, value)| format!("{key}={value}"));
            let taints: BTreeSet<_> = place.lasting_taints().map(|taint| format!("taint {taint}")).collect();
            let name = names.get(&place.node.name).map(|name| format!("name {name}"));
            alike.entry(labels.chain(taints).chain(name).collect::<Vec<_>>()).or_default().push(*place);
        }
        let mut groups = Self { examples: Vec::new(), described: Vec::new(), by_name: HashMap::new() };
        for (position, (traits, places)) in alike.into_iter().enumerate() {
            // A witness is sent to this one, so it should be ready.
            let Some(example) = places.iter().min_by_key(|place| place.node.taints.len()) else { continue };
            let taints: Vec<Taint> = example.lasting_taints().cloned().collect();
            let description =
                if traits.is_empty() { "no label or taint that matters".into() } else { traits.join(", ") };
            groups.by_name.insert(example.node.name.clone(), position);
            groups.examples.push(Node { taints, ..example.node.clone() });
            let nodes = places.iter().map(|place| place.node.name.clone()).collect();
            groups.described.push(NodeGroup { id: id(position), nodes, description });
        }
        Ok(groups)
    }

    /// Of one of `examples`.
    pub fn position(&self, example: &Node) -> usize {
        self.by_name[&example.name]
    }
}

fn add_what_rules_read(
    question: &Question,
    policy: &Policy,
    keys: &mut BTreeSet<String>,
    names: &mut BTreeSet<String>,
) -> Result<(), String> {
    let settings = policy.settings();
    keys.extend(settings.pod_node_selector.cluster_default_node_selector.0.keys().cloned());
    for pool in &settings.pools {
        keys.extend(Demand::of_pool(pool).keys().cloned());
        keys.extend(pool.runtime_class_name.iter().flat_map(|name| question.surroundings.keys_of_class(name)).cloned());
        if pool.required_terms().iter().flatten().any(|term| term.match_fields.is_some()) {
            names.extend(question.nodes.iter().map(|node| node.name.clone()));
        }
    }
    for name in question.namespaces.names() {
        let rules = policy.rules_of(name, question.namespaces);
        let annotated = rules.annotated(Annotation::NodeSelector).map_err(in_words)?;
        keys.extend(
            annotated
                .into_iter()
                .flatten()
                .filter_map(|it| it.requirement.selector())
                .flat_map(|it| it.keys())
                .cloned(),
        );
    }
    Ok(())
}

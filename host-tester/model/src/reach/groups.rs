//! Nodes that differ in nothing that a rule looks at are searched once. That includes those that a NodePool could start.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use podfence_policy::{Demand, Policy, kubernetes::Annotation, settings::variables::is_variable};

use super::{NodeGroup, Question, search::in_words};
use crate::{Fleet, Place, nodes::Node};

/// Kinds of Node that one NodePool could start.
const MOST_KINDS: usize = 5_000;

pub struct Groups {
    /// One Node of each, without the taints that pass.
    pub examples: Vec<Node>,
    pub described: Vec<NodeGroup>,
    by_name: HashMap<String, usize>,
}

pub fn id(group: usize) -> String {
    format!("g{}", group + 1)
}

/// What any rule reads of a Node.
#[derive(Default)]
struct Read {
    /// By label key, the values that they name.
    labels: BTreeMap<String, BTreeSet<String>>,
    has_names: bool,
}

impl Groups {
    pub fn new<'p>(question: &Question, policies: impl Iterator<Item = &'p Policy>) -> Result<Self, String> {
        let mut read = Read::default();
        for policy in policies {
            read.add_policy(question, policy)?;
        }
        let fleet = Fleet::new(question.nodes.iter().copied(), question.surroundings);
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for place in &fleet.places {
            for node in nodes_of(*place, &read)? {
                alike.entry(read.traits_of(&node, place.is_node())).or_default().push((place, node));
            }
        }

        let mut groups = Self { examples: Vec::new(), described: Vec::new(), by_name: HashMap::new() };
        for (position, (traits, members)) in alike.into_iter().enumerate() {
            // A witness is sent to this one, so it should exist, and be ready.
            let best = members.iter().min_by_key(|(place, _)| (!place.is_node(), place.node.taints.len()));
            let Some((place, mut example)) = best.cloned() else { continue };
            if !place.is_node() {
                example.name = format!("{}/{}", example.name, id(position));
            }
            groups.by_name.insert(example.name.clone(), position);
            groups.examples.push(example);
            let description =
                if traits.is_empty() { "no label or taint that matters".into() } else { traits.join(", ") };
            let nodes = members.into_iter().map(|(_, node)| node.name).collect();
            groups.described.push(NodeGroup { id: id(position), nodes, description });
        }
        Ok(groups)
    }

    /// Of one of `examples`.
    pub fn position(&self, example: &Node) -> usize {
        self.by_name[&example.name]
    }

    /// Whether one of `examples` stands for Nodes that a NodePool could start.
    pub fn is_yet_to_start(&self, example: &Node) -> bool {
        example.name.starts_with("NodePool/")
    }
}

/// Without the taints that pass. A NodePool that has reached a limit will start Nodes again.
fn nodes_of(place: Place, read: &Read) -> Result<Vec<Node>, String> {
    let mut nodes = match place.node_pool {
        None => vec![place.node.clone()],
        Some(pool) => pool.possible_nodes(&read.labels, MOST_KINDS).ok_or_else(|| {
            format!(
                "the search is too large: the rules tell over {MOST_KINDS} kinds of Node apart that {} could start",
                place.node.name
            )
        })?,
    };
    nodes.iter_mut().for_each(|node| node.taints = place.lasting_taints().cloned().collect());
    Ok(nodes)
}

impl Read {
    fn add_policy(&mut self, question: &Question, policy: &Policy) -> Result<(), String> {
        let settings = policy.settings();
        self.add(&Demand {
            selector: settings.pod_node_selector.cluster_default_node_selector.0.clone(),
            ..Demand::default()
        });
        for pool in &settings.pools {
            self.add(&Demand::of_pool(pool));
            let selector =
                pool.runtime_class_name.as_ref().and_then(|name| question.surroundings.selector_of_class(name));
            self.add(&Demand { selector: selector.cloned().unwrap_or_default(), ..Demand::default() });
        }
        for name in question.namespaces.names() {
            let rules = policy.rules_of(name, question.namespaces);
            let annotated = rules.annotated(Annotation::NodeSelector).map_err(in_words)?;
            for selector in annotated.into_iter().flatten().filter_map(|it| it.requirement.selector()) {
                self.add(&Demand { selector: selector.clone(), ..Demand::default() });
            }
            for own in rules.own_pools().map_err(in_words)?.iter().filter(|own| own.written.has_variables()) {
                own.pool().into_iter().for_each(|pool| self.add(&Demand::of_pool(pool)));
            }
        }
        Ok(())
    }

    fn add(&mut self, demand: &Demand) {
        let mut add = |key: &String, values: &[String]| {
            let literal = values.iter().filter(|value| !is_variable(value));
            self.labels.entry(key.clone()).or_default().extend(literal.cloned());
        };
        demand.selector.iter().for_each(|(key, value)| add(key, std::slice::from_ref(value)));
        for term in demand.terms.iter().flatten() {
            for requirement in term.match_expressions.iter().flatten() {
                let values = requirement.values.as_deref().unwrap_or_default();
                add(&requirement.key, values);
                // The nearest numbers on both sides of a bound.
                let bounds = values
                    .iter()
                    .filter(|_| matches!(requirement.operator.as_str(), "Gt" | "Lt"))
                    .flat_map(|it| it.parse::<i64>());
                add(
                    &requirement.key,
                    &Vec::from_iter(
                        bounds.flat_map(|it| [it.saturating_sub(1), it.saturating_add(1)]).map(|it| it.to_string()),
                    ),
                );
            }
            self.has_names |= term.match_fields.is_some();
        }
    }

    fn traits_of(&self, node: &Node, exists: bool) -> Vec<String> {
        let labels = node.labels.iter().filter(|(key, _)| self.labels.contains_key(*key));
        let taints = BTreeSet::from_iter(node.taints.iter().map(|taint| format!("taint {taint}")));
        let name = (self.has_names && exists).then(|| format!("name {}", node.name));
        labels.map(|(key, value)| format!("{key}={value}")).chain(taints).chain(name).collect()
    }
}

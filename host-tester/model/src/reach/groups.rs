//! Nodes that differ in nothing that a rule looks at are searched once. That includes those that a NodePool could start.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use podfence_policy::{
    Demand, Policy,
    constraints::NamespaceRules,
    kubernetes::Annotation,
    settings::{Pool, Settings, variables::is_variable},
};
use serde::{Serialize, Serializer};

use super::{NodeGroup, Question, search::in_words};
use crate::{Fleet, NamespaceSet, Place, Surroundings, nodes::Node};

/// Kinds of Node that one NodePool could start.
const MOST_KINDS: usize = 5_000;

pub struct Groups {
    /// One Node of each, without the taints that pass.
    pub examples: Vec<Node>,
    pub described: Vec<NodeGroup>,
    are_made_up: bool,
}

/// The position of a group. It is written as `g1` for the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupId(pub usize);

impl fmt::Display for GroupId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "g{}", self.0 + 1)
    }
}

impl Serialize for GroupId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What any rule reads of a Node.
#[derive(Default)]
pub struct Read {
    /// By label key, the values that they name.
    pub labels: BTreeMap<String, BTreeSet<String>>,
    pub names: BTreeSet<String>,
}

impl Groups {
    /// Each policy comes with the Namespaces that it is asked about.
    pub fn new<'p>(
        question: &Question,
        sides: impl Iterator<Item = (&'p Policy, &'p NamespaceSet)>,
    ) -> Result<Self, String> {
        let mut read = Read::default();
        for (policy, namespaces) in sides {
            let mut demands =
                Vec::from_iter(policy.settings().pools.iter().flat_map(|pool| demands_of(pool, question.surroundings)));
            demands.push(default_selector(policy.settings()));
            demands.iter().for_each(|demand| read.add(demand));
            for name in namespaces.names() {
                let rules = policy.rules_of(name, namespaces);
                own_demands(&rules, question.surroundings)?.iter().for_each(|demand| read.add(demand));
            }
        }
        let fleet = Fleet::new(question.nodes.iter().copied(), question.surroundings);
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for place in &fleet.places {
            for node in nodes_of(*place, &read)? {
                alike.entry(read.traits_of(&node, place.is_node())).or_default().push((place, node));
            }
        }

        let mut groups = Self { examples: Vec::new(), described: Vec::new(), are_made_up: false };
        for (position, (traits, members)) in alike.into_iter().enumerate() {
            // A witness is sent to this one, so it should exist, and be ready.
            let best = members.iter().min_by_key(|(place, _)| (!place.is_node(), place.node.taints.len()));
            let Some((place, mut example)) = best.cloned() else { continue };
            if !place.is_node() {
                example.name = format!("{}/{}", example.name, GroupId(position));
            }
            groups.examples.push(example);
            let description =
                if traits.is_empty() { "no label or taint that matters".into() } else { traits.join(", ") };
            let nodes = members.into_iter().map(|(_, node)| node.name).collect();
            groups.described.push(NodeGroup { id: GroupId(position), nodes, description });
        }
        Ok(groups)
    }

    /// A group for each. Several may have one name.
    pub fn made_up(examples: Vec<Node>) -> Self {
        Self { examples, described: Vec::new(), are_made_up: true }
    }

    /// The positions of those whose labels and name meet `demands`. `fleet` is that of the examples.
    pub fn meeting(&self, fleet: &Fleet, demands: &[&Demand]) -> Vec<usize> {
        if self.are_made_up {
            return (0..self.examples.len())
                .filter(|it| demands.iter().all(|demand| self.examples[*it].meets(demand)))
                .collect();
        }
        let mut positions =
            Vec::from_iter(fleet.meeting(demands).filter_map(|place| self.examples.element_offset(place.node)));
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// Whether one of `examples` is a Node of the cluster.
    pub fn exists(&self, example: &Node) -> bool {
        !self.are_made_up && !example.name.starts_with("NodePool/")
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

pub fn selecting(selector: &podfence_policy::Labels) -> Demand {
    Demand { selector: selector.clone(), ..Demand::default() }
}

pub fn default_selector(settings: &Settings) -> Demand {
    selecting(&settings.pod_node_selector.cluster_default_node_selector.0)
}

/// Its own, and that of its RuntimeClass.
fn demands_of(pool: &Pool, surroundings: &Surroundings) -> impl Iterator<Item = Demand> + use<> {
    let of_class = pool.runtime_class_name.as_ref().and_then(|name| surroundings.selector_of_class(name));
    [Demand::of_pool(pool)].into_iter().chain(of_class.map(selecting))
}

/// Those of a namespace's annotation and pools.
pub fn own_demands(rules: &NamespaceRules, surroundings: &Surroundings) -> Result<Vec<Demand>, String> {
    let annotated = rules.annotated(Annotation::NodeSelector).map_err(in_words)?;
    let mut demands =
        Vec::from_iter(annotated.into_iter().flatten().filter_map(|it| it.requirement.selector()).map(selecting));
    for pool in rules.own_pools().map_err(in_words)?.iter().filter_map(|own| own.pool()) {
        demands.extend(demands_of(pool, surroundings));
    }
    Ok(demands)
}

impl Read {
    pub fn add(&mut self, demand: &Demand) {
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
            self.names.extend(term.match_fields.iter().flatten().flat_map(|it| it.values.iter().flatten().cloned()));
        }
    }

    fn traits_of(&self, node: &Node, exists: bool) -> Vec<String> {
        let labels = node.labels.iter().filter(|(key, _)| self.labels.contains_key(*key));
        let taints = BTreeSet::from_iter(node.taints.iter().map(|taint| format!("taint {taint}")));
        let name = (exists && self.names.contains(&node.name)).then(|| format!("name {}", node.name));
        labels.map(|(key, value)| format!("{key}={value}")).chain(taints).chain(name).collect()
    }
}

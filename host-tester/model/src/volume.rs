//! One volume, which ties a Pod to the Nodes that can attach it.

use std::{collections::HashMap, fmt};

use k8s_openapi::api::core::v1::NodeSelectorTerm;
use podfence_policy::{Demand, settings::ZONE_LABEL};

use crate::{node_pool::HOSTNAME_LABEL, nodes::Node, storage_classes::Class};

/// A PersistentVolume, or the one that a claim is yet to get.
#[derive(Debug)]
pub struct Volume {
    /// Its name, or else that of its StorageClass.
    pub name: String,
    exists: bool,
    /// The Nodes that can attach it.
    pub reach: Demand,
    /// The same by Kubernetes' own zone label. A CSI driver has its own, which a Node gets only once it runs.
    pub reach_of_new_nodes: Demand,
    /// By hostname, how many free local volumes could be it. Those Nodes need not meet `reach`.
    local: HashMap<String, usize>,
    /// If it is yet to be had, what a Node needs for it. Unlike `reach`, it does not tell where other tenants' Nodes are.
    requirement: Option<String>,
    /// Where it may be made before its Pod has a Node.
    pub(crate) blind_choices: Vec<Volume>,
}

impl Volume {
    pub(crate) fn new(name: &str, exists: bool, terms: Vec<Vec<NodeSelectorTerm>>) -> Self {
        let by_standard_key = terms.iter().map(|terms| terms.iter().map(with_standard_zone_key).collect()).collect();
        let [reach, reach_of_new_nodes] = [terms, by_standard_key].map(|terms| Demand { terms, ..Demand::default() });
        let (local, requirement, blind_choices) = Default::default();
        Self { name: name.into(), exists, reach, reach_of_new_nodes, local, requirement, blind_choices }
    }

    /// The one that a new claim of `class` would get, unless that could be anywhere. A class that has none to give just
    /// now ties no Pod down, since no placement would help.
    pub(crate) fn planned(name: &str, class: &Class, local: HashMap<String, usize>) -> Option<Self> {
        let within = |terms| Self::new(name, false, vec![terms]);
        let terms = class.reach().filter(|terms| !terms.is_empty() || !local.is_empty())?;
        let provisioned = (!class.topologies.is_empty()).then(|| within(class.topologies.clone()).reach.to_string());
        let free = (!local.is_empty() || !class.shared.is_empty()).then(|| "a free volume within its reach".to_owned());
        Some(Self {
            local,
            requirement: Some(Vec::from_iter(provisioned.into_iter().chain(free)).join(", or ")),
            blind_choices: class.blind_choices().into_iter().map(|term| within(vec![term])).collect(),
            ..within(terms)
        })
    }

    /// How many free local volumes `node` has that could be it.
    pub(crate) fn free_on(&self, node: &Node) -> usize {
        node.labels.get(HOSTNAME_LABEL).and_then(|host| self.local.get(host)).copied().unwrap_or(0)
    }

    pub(crate) fn may_be_local(&self) -> bool {
        !self.local.is_empty()
    }

    /// Whether nothing but a free local volume can be it.
    pub(crate) fn must_be_local(&self) -> bool {
        self.may_be_local() && self.reach.terms.iter().all(Vec::is_empty)
    }

    /// Whether the whole cluster has more than `count` free local ones.
    pub(crate) fn has_more_than(&self, count: usize) -> bool {
        self.local.values().flat_map(|free| 0..*free).nth(count).is_some()
    }

    /// In a sentence, with what a Node needs for it. Many claims can get the same new one, so that names none.
    pub(crate) fn describe(&self, claim: &str) -> String {
        match &self.requirement {
            Some(requirement) => format!("{self}, which needs {requirement}"),
            None => format!("{self} of claim {claim}, which needs {}", self.reach),
        }
    }
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.exists { "PersistentVolume" } else { "a new volume from StorageClass" }, self.name)
    }
}

fn with_standard_zone_key(term: &NodeSelectorTerm) -> NodeSelectorTerm {
    let mut term = term.clone();
    for requirement in term.match_expressions.iter_mut().flatten().filter(|it| it.key.ends_with("/zone")) {
        requirement.key = ZONE_LABEL.into();
        // Azure writes an empty zone for a disk that has none.
        if requirement.operator == "In" && requirement.values.iter().flatten().any(String::is_empty) {
            (requirement.operator, requirement.values) = ("Exists".into(), None);
        }
    }
    term
}

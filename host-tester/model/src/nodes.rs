//! Whether one Pod could land on one Node, by selector, required node affinity and taints. [`crate::Fleet`] builds
//! on this.

use k8s_openapi::api::core::v1::{NodeSelector, Toleration};
use podfence_policy::{Demand, Effect, Labels, Taint};
use serde_json::Value;

use crate::{
    manifest::{field, text},
    spelling,
};

/// The part of a Node that placement depends on.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// Its taints, including the one that stands for a cordon.
    pub taints: Vec<Taint>,
}

impl Node {
    /// Reads a Node object.
    pub fn read(node: &Value) -> Result<Self, String> {
        spelling::check(node).map_err(|misspelt| misspelt.message)?;
        let mut taints: Vec<Taint> = field(node, "/spec/taints")?;
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), value: String::new(), effect: Effect::NoSchedule };
        if field(node, "/spec/unschedulable")? && !taints.contains(&cordon) {
            taints.push(cordon);
        }
        Ok(Self { name: text(node, "/metadata/name").into(), labels: field(node, "/metadata/labels")?, taints })
    }

    /// Whether its name and labels meet `demand`.
    pub fn meets(&self, demand: &Demand) -> bool {
        demand.is_met_by(&self.name, &self.labels)
    }

    /// Its values for the labels that `demand` mentions.
    pub fn labels_for(&self, demand: &Demand) -> String {
        let keys: std::collections::BTreeSet<_> = demand.keys().collect();
        let describe = |key| self.labels.get(key).map_or_else(|| format!("no {key}"), |value| format!("{key}={value}"));
        if keys.is_empty() {
            "another name".into()
        } else {
            keys.into_iter().map(describe).collect::<Vec<_>>().join(", ")
        }
    }
}

/// What a Pod needs of a Node.
#[derive(Clone, Debug)]
pub struct Needs {
    demand: Demand,
    tolerations: Vec<Toleration>,
    node_name: String,
}

impl Needs {
    /// Reads a Pod object.
    pub fn of(pod: &Value) -> Result<Self, String> {
        let required: Option<NodeSelector> =
            field(pod, "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution")?;
        Ok(Self {
            demand: Demand {
                source: "the Pod".into(),
                selector: field(pod, "/spec/nodeSelector")?,
                terms: required.into_iter().map(|required| required.node_selector_terms).collect(),
            },
            tolerations: field(pod, "/spec/tolerations")?,
            node_name: field(pod, "/spec/nodeName")?,
        })
    }

    /// Whether the Pod could land on `node`.
    pub fn fit(&self, node: &Node) -> bool {
        !self.names_another(node) && node.meets(&self.demand) && self.repelling(node).next().is_none()
    }

    /// Each reason why it could not.
    pub fn obstacles(&self, node: &Node) -> Vec<String> {
        let named = self.names_another(node).then(|| format!("the Pod names node {}", self.node_name));
        let unmet = self.separate_demands().filter(|demand| !node.meets(demand));
        let unmet = unmet.map(|demand| format!("needs {demand}, and the node has {}", node.labels_for(&demand)));
        let taints = self.repelling(node).map(|taint| format!("does not tolerate {taint}"));
        named.into_iter().chain(unmet).chain(taints).collect()
    }

    /// Its selector and required affinity.
    pub fn demand(&self) -> &Demand {
        &self.demand
    }

    /// Its tolerations.
    pub fn tolerations(&self) -> &[Toleration] {
        &self.tolerations
    }

    /// Whether it skips the scheduler.
    pub(crate) fn names_a_node(&self) -> bool {
        !self.node_name.is_empty()
    }

    /// Its demand, as one for each label and one for its affinity.
    pub(crate) fn separate_demands(&self) -> impl Iterator<Item = Demand> {
        let of_label = |(key, value): (&String, &String)| Demand {
            selector: [(key.clone(), value.clone())].into(),
            ..Demand::default()
        };
        self.demand
            .selector
            .iter()
            .map(of_label)
            .chain([Demand { terms: self.demand.terms.clone(), ..Demand::default() }])
    }

    /// Whether it names a Node, and not this one.
    pub(crate) fn names_another(&self, node: &Node) -> bool {
        !self.node_name.is_empty() && self.node_name != node.name
    }

    /// A Pod that names its node skips the scheduler, and only NoExecute still turns it away.
    pub(crate) fn repelling<'a>(&self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|taint| {
            let applies = if self.node_name.is_empty() { taint.repels() } else { taint.effect == Effect::NoExecute };
            applies && !self.tolerations.iter().any(|toleration| taint.is_tolerated_by(toleration))
        })
    }
}

//! The rules by which a workload's replicas keep apart: `DoNotSchedule` topology spread, and required anti-affinity.

use k8s_openapi::{
    api::core::v1::{PodAffinityTerm, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use podfence_policy::{
    Labels, Namespaces,
    kubernetes::{keys_of, selects},
};
use serde_json::Value;

use crate::{
    json,
    manifest::{field, text},
};

/// A limit on the replicas in each domain, which is all Nodes with one value of the label `key`.
#[derive(Clone, Debug)]
pub struct Rule {
    pub key: String,
    /// `None` for anti-affinity, which allows one in each domain, and any number on a Node without the label.
    pub skew: Option<Skew>,
}

#[derive(Clone, Copy, Debug)]
pub struct Skew {
    /// How many more a domain may have than the emptiest. `None` if the constraint does not count the replicas.
    pub most: Option<u32>,
    /// With fewer domains, the emptiest counts as empty.
    pub fewest_domains: usize,
    /// Whether a Node that does not match the Pod's selector and affinity is left out of the domains.
    pub honours_affinity: bool,
    /// The same for one whose taints it does not tolerate.
    pub honours_taints: bool,
}

impl Rule {
    pub fn counts_replicas(&self) -> bool {
        self.skew.is_none_or(|skew| skew.most.is_some())
    }
}

fn constraints_of(pod: &Value) -> Result<Vec<TopologySpreadConstraint>, String> {
    let mut constraints: Vec<TopologySpreadConstraint> = field(pod, "/spec/topologySpreadConstraints")?;
    constraints.retain(|constraint| constraint.when_unsatisfiable == "DoNotSchedule");
    Ok(constraints)
}

fn anti_affinity_of(pod: &Value) -> Result<Vec<PodAffinityTerm>, String> {
    field(pod, "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution")
}

/// The keys of a Pod's own labels that the model reads.
pub fn label_keys_of(pod: &Value) -> Vec<String> {
    let of_spread = constraints_of(pod).into_iter().flatten().map(|it| (it.label_selector, None));
    let of_terms = anti_affinity_of(pod).into_iter().flatten().map(|it| (it.label_selector, it.mismatch_label_keys));
    let mut keys = Vec::new();
    for (selector, others) in of_spread.chain(of_terms) {
        keys.extend(selector.iter().flat_map(keys_of).map(String::from).chain(others.into_iter().flatten()));
    }
    keys
}

/// The rules of a Pod, and the selectors of those spread constraints that count it.
pub fn rules_of(pod: &Value, namespaces: &dyn Namespaces) -> Result<(Vec<Rule>, Vec<LabelSelector>), String> {
    let (constraints, terms) = (constraints_of(pod)?, anti_affinity_of(pod)?);
    let (mut rules, mut selectors) = (Vec::new(), Vec::new());
    let labels: Labels = field(pod, "/metadata/labels")?;
    for constraint in constraints {
        // To topology spread, an empty selector matches nothing.
        let counting = constraint.label_selector.filter(|it| keys_of(it).next().is_some() && selects(it, &labels));
        let skew = Skew {
            most: counting.as_ref().map(|_| constraint.max_skew.unsigned_abs()),
            fewest_domains: constraint.min_domains.map_or(1, |count| count.unsigned_abs() as usize),
            honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        };
        rules.push(Rule { key: constraint.topology_key, skew: Some(skew) });
        selectors.extend(counting);
    }
    for term in terms {
        let selects_itself = term.label_selector.as_ref().is_some_and(|selector| selects(selector, &labels))
            && !term.mismatch_label_keys.iter().flatten().any(|key| labels.contains_key(key));
        if selects_itself && covers_namespace(&term, text(pod, "/metadata/namespace"), namespaces)? {
            rules.push(Rule { key: term.topology_key, skew: None });
        }
    }
    Ok((rules, selectors))
}

fn covers_namespace(term: &PodAffinityTerm, name: &str, namespaces: &dyn Namespaces) -> Result<bool, String> {
    let listed = term.namespaces.as_deref().unwrap_or_default();
    let is_listed = listed.iter().any(|other| other == name);
    let Some(selector) = term.namespace_selector.as_ref().filter(|_| !is_listed) else {
        return Ok(is_listed || listed.is_empty());
    };
    let namespace = json::parse(&namespaces.get(name)?).map_err(|problem| problem.message)?;
    let mut labels: Labels = field(&namespace, "/metadata/labels")?;
    labels.insert("kubernetes.io/metadata.name".into(), name.into());
    Ok(selects(selector, &labels))
}

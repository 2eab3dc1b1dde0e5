//! Bound volumes, which tie a Pod to the Nodes that can attach them.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use podfence_policy::{Demand, Labels, settings::ZONE_LABEL};
use serde_json::Value;

use crate::{
    Unknown,
    manifest::{field, namespace_of, text},
};

/// The labels by which volumes from before CSI name their zones and regions, each with its older spelling.
const TOPOLOGY_LABELS: [[&str; 2]; 2] = [
    [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

/// A PersistentVolume.
#[derive(Debug)]
pub struct Volume {
    /// Its name.
    pub name: String,
    /// The Nodes that can attach it.
    pub reach: Demand,
    /// The same by Kubernetes' own zone label. A CSI driver has its own, which a Node gets only once it runs.
    pub reach_of_new_nodes: Demand,
}

#[derive(Debug, Default)]
pub struct Volumes {
    by_name: HashMap<String, Volume>,
    /// By namespace and claim, the name of its volume. That is empty until it is bound.
    claims: BTreeMap<(String, String), String>,
}

impl Volumes {
    pub fn add_volume(&mut self, object: &Value) -> Result<(), String> {
        let name = text(object, "/metadata/name").to_owned();
        let required: Option<NodeSelector> = field(object, "/spec/nodeAffinity/required")?;
        let terms = required.map(|required| required.node_selector_terms).into_iter();
        let terms: Vec<_> = terms.chain(terms_of_labels(&field(object, "/metadata/labels")?)).collect();
        let by_standard_key = terms.iter().map(|terms| terms.iter().map(with_standard_zone_key).collect()).collect();
        let [reach, reach_of_new_nodes] = [terms, by_standard_key].map(|terms| Demand { terms, ..Demand::default() });

        let claim = [text(object, "/spec/claimRef/namespace"), text(object, "/spec/claimRef/name")].map(String::from);
        if !claim[1].is_empty() && !matches!(text(object, "/status/phase"), "Released" | "Failed") {
            self.bind(claim.into(), &name);
        }
        self.by_name.insert(name.clone(), Volume { name, reach, reach_of_new_nodes });
        Ok(())
    }

    pub fn add_claim(&mut self, object: &Value, default_namespace: &str) {
        let claim = (namespace_of(object, default_namespace), text(object, "/metadata/name").into());
        self.bind(claim, text(object, "/spec/volumeName"));
    }

    /// Either side may be the first to name the other.
    fn bind(&mut self, claim: (String, String), volume: &str) {
        let known = self.claims.entry(claim).or_default();
        if known.is_empty() {
            *known = volume.into();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.by_name.is_empty()
    }

    pub fn bound(&self) -> impl Iterator<Item = (&str, &str, &Volume)> {
        self.claims
            .iter()
            .filter_map(|((namespace, claim), name)| Some((&**namespace, &**claim, self.by_name.get(name)?)))
    }

    pub fn of_claim(&self, namespace: &str, claim: &str) -> Result<Option<&Volume>, Unknown> {
        match self.claims.get(&(namespace.into(), claim.into())) {
            None => Err(Unknown::Claim(claim.into())),
            Some(name) if name.is_empty() => Ok(None),
            Some(name) => self.by_name.get(name).map(Some).ok_or_else(|| Unknown::Volume(name.clone())),
        }
    }
}

fn term(requirements: impl IntoIterator<Item = (&'static str, Option<Vec<String>>)>) -> NodeSelectorTerm {
    let requirement = |(key, values): (&str, Option<_>)| NodeSelectorRequirement {
        key: key.into(),
        operator: if values.is_some() { "In" } else { "DoesNotExist" }.into(),
        values,
    };
    NodeSelectorTerm {
        match_expressions: Some(requirements.into_iter().map(requirement).collect()),
        match_fields: None,
    }
}

/// As the scheduler's VolumeZone reads them: `__` joins several values, and a Node without any such label passes.
fn terms_of_labels(labels: &Labels) -> Vec<Vec<NodeSelectorTerm>> {
    let mut lists = Vec::new();
    for [current, older] in TOPOLOGY_LABELS {
        for (key, joined) in [current, older].into_iter().filter_map(|key| Some((key, labels.get(key)?))) {
            let values = || Some(joined.split("__").map(String::from).collect());
            let mut terms = vec![term([(key, values())])];
            terms.extend((key == older).then(|| term([(older, None), (current, values())])));
            terms.push(term(TOPOLOGY_LABELS.as_flattened().iter().map(|key| (*key, None))));
            lists.push(terms);
        }
    }
    lists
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

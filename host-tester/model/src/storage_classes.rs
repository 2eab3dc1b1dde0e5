//! Where the volume of a claim that is not bound yet can come to be.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, TopologySelectorTerm};
use serde_json::Value;

use crate::{
    manifest::{field, text},
    node_pool::HOSTNAME_LABEL,
};

const IS_DEFAULT: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

#[derive(Debug, Default)]
pub struct StorageClasses {
    /// With the names that only free volumes have, which need no StorageClass.
    by_name: HashMap<String, Class>,
    has_objects: bool,
    /// With the time of its creation: of several, the API server takes the newest, and then the first by name.
    default: Option<(String, Reverse<String>)>,
}

/// Where one class has volumes to give.
#[derive(Debug, Default)]
pub struct Class {
    is_anywhere: bool,
    /// Where it makes new ones.
    pub topologies: Vec<NodeSelectorTerm>,
    /// Whether it makes each in one of those, before the Pod has a Node.
    chooses_blindly: bool,
    /// By hostname, the free volumes that only one Node can attach. There may be thousands.
    pub local: HashMap<String, usize>,
    /// Where the other free ones are, each place once.
    pub shared: BTreeMap<String, NodeSelectorTerm>,
}

impl StorageClasses {
    pub fn add(&mut self, object: &Value) -> Result<(), String> {
        let (name, allowed) = (text(object, "/metadata/name"), field::<Vec<_>>(object, "/allowedTopologies")?);
        self.has_objects = true;
        let class = self.by_name.entry(name.into()).or_default();
        if object["provisioner"] != NO_PROVISIONER {
            class.is_anywhere |= allowed.is_empty();
            class.topologies = allowed.into_iter().map(term_of).collect();
            // GKE's regional disks are in two zones at once.
            let is_regional = object["parameters"]["replication-type"] == "regional-pd";
            class.chooses_blindly = object["volumeBindingMode"] != "WaitForFirstConsumer" && !is_regional;
        }
        if IS_DEFAULT.iter().any(|key| object["metadata"]["annotations"][key] == "true") {
            let created = text(object, "/metadata/creationTimestamp");
            self.default = self.default.take().max(Some((created.into(), Reverse(name.into()))));
        }
        Ok(())
    }

    /// `reach` is `None` for one that any Node can attach.
    pub fn add_free_volume(&mut self, class: &str, reach: Option<Vec<NodeSelectorTerm>>) {
        let class = self.by_name.entry(class.into()).or_default();
        match reach {
            None => class.is_anywhere = true,
            Some(terms) => match only_host_of(&terms) {
                Some(host) => *class.local.entry(host.clone()).or_default() += 1,
                None => class.shared.extend(terms.into_iter().map(|term| (format!("{term:?}"), term))),
            },
        }
    }

    pub fn default_name(&self) -> Option<&str> {
        self.default.as_ref().map(|(_, Reverse(name))| name.as_str())
    }

    /// Without any StorageClass in the input, a name that free volumes have may well be that of one.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Class)> {
        self.by_name.iter().filter(|_| self.has_objects)
    }
}

impl Class {
    /// The Nodes on which a claim can get a volume, beside those with a local one. `None` is all.
    pub fn reach(&self) -> Option<Vec<NodeSelectorTerm>> {
        (!self.is_anywhere).then(|| self.topologies.iter().chain(self.shared.values()).cloned().collect())
    }

    /// The topologies of which its provisioner picks one, without regard to the Pod.
    pub fn blind_choices(&self) -> Vec<NodeSelectorTerm> {
        let mut choices = Vec::new();
        for term in self.topologies.iter().filter(|_| self.chooses_blindly) {
            for requirement in term.match_expressions.iter().flatten() {
                let values = requirement.values.iter().flatten();
                choices.extend(values.map(|value| term_with([(requirement.key.clone(), vec![value.clone()])])));
            }
        }
        choices
    }
}

pub fn only_host_of(terms: &[NodeSelectorTerm]) -> Option<&String> {
    let [NodeSelectorTerm { match_expressions: Some(requirements), match_fields: None }] = terms else { return None };
    let [NodeSelectorRequirement { key, operator, values: Some(values) }] = &requirements[..] else { return None };
    values.first().filter(|_| key == HOSTNAME_LABEL && operator == "In" && values.len() == 1)
}

fn term_of(topology: TopologySelectorTerm) -> NodeSelectorTerm {
    term_with(topology.match_label_expressions.into_iter().flatten().map(|it| (it.key, it.values)))
}

fn term_with(labels: impl IntoIterator<Item = (String, Vec<String>)>) -> NodeSelectorTerm {
    let requirement = |(key, values)| NodeSelectorRequirement { key, operator: "In".into(), values: Some(values) };
    NodeSelectorTerm { match_expressions: Some(labels.into_iter().map(requirement).collect()), match_fields: None }
}

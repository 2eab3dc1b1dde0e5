//! Which volume each claim has, or would get.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::OnceLock,
};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use podfence_policy::{Labels, settings::ZONE_LABEL};
use serde_json::Value;

use crate::{
    Unknown, Volume,
    manifest::{field, items, namespace_of, text},
    node_pool::HOSTNAME_LABEL,
    nodes::Node,
    storage_classes::{StorageClasses, only_host_of},
};

/// The labels by which volumes from before CSI name their zones and regions, each with its older spelling.
const TOPOLOGY_LABELS: [[&str; 2]; 2] = [
    [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

#[derive(Debug, Default)]
struct Claim {
    /// Empty until it is bound.
    volume: String,
    /// `None` is the cluster's default.
    class: Option<String>,
    life: Life,
}

#[derive(Debug, Default)]
pub struct Volumes {
    by_name: HashMap<String, Volume>,
    /// By namespace and name.
    claims: BTreeMap<(String, String), Claim>,
    /// By the namespace of their claims, which may be gone, the names of volumes.
    pub by_namespace: BTreeMap<String, Vec<String>>,
    classes: StorageClasses,
    /// The hostnames of the Nodes. A local volume outlasts its Node.
    hosts: HashSet<String>,
    /// By the name of its class, the volume that a new claim would get, unless that could be anywhere.
    planned: [OnceLock<HashMap<String, Option<Volume>>>; 2],
}

/// How long a claim lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Life {
    #[default]
    Lasting,
    /// It goes with its Pod, whose successor gets a new one.
    Ephemeral,
}

impl Volumes {
    pub fn add_volume(&mut self, object: &Value) -> Result<(), String> {
        let name = text(object, "/metadata/name");
        let required: Option<NodeSelector> = field(object, "/spec/nodeAffinity/required")?;
        let required = required.map(|required| required.node_selector_terms);
        let terms = required.iter().cloned().chain(terms_of_labels(&field(object, "/metadata/labels")?)).collect();
        self.by_name.insert(name.into(), Volume::new(name, true, terms));

        let claim = [text(object, "/spec/claimRef/namespace"), text(object, "/spec/claimRef/name")].map(String::from);
        if claim[1].is_empty() {
            self.classes.add_free_volume(&class_of(object).unwrap_or_default(), required);
            return Ok(());
        }
        self.by_namespace.entry(claim[0].clone()).or_default().push(name.into());
        if !matches!(text(object, "/status/phase"), "Released" | "Failed") {
            self.bind(claim.into(), name);
        }
        Ok(())
    }

    pub fn add_claim(&mut self, object: &Value, default_namespace: &str) {
        let claim = (namespace_of(object, default_namespace), text(object, "/metadata/name").into());
        let claim = self.bind(claim, text(object, "/spec/volumeName"));
        claim.class = class_of(object);
        if items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Pod") {
            claim.life = Life::Ephemeral;
        }
    }

    pub fn add_class(&mut self, object: &Value) -> Result<(), String> {
        self.classes.add(object)
    }

    pub fn add_node(&mut self, node: &Node) {
        self.hosts.extend(node.labels.get(HOSTNAME_LABEL).cloned());
    }

    /// Once the input has changed.
    pub fn forget_plans(&mut self) {
        self.planned = Default::default();
    }

    /// Either side may be the first to name the other.
    fn bind(&mut self, claim: (String, String), volume: &str) -> &mut Claim {
        let known = self.claims.entry(claim).or_default();
        if known.volume.is_empty() {
            known.volume = volume.into();
        }
        known
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.by_name.is_empty()
    }

    pub fn bound(&self) -> impl Iterator<Item = (&str, &str, &Volume)> {
        self.claims
            .iter()
            .filter(|(_, claim)| claim.life == Life::Lasting)
            .filter_map(|((namespace, name), claim)| Some((&**namespace, &**name, self.by_name.get(&claim.volume)?)))
    }

    pub fn of_claim(&self, namespace: &str, claim: &str) -> Result<Option<&Volume>, Unknown> {
        match self.claims.get(&(namespace.into(), claim.into())) {
            None => Err(Unknown::Claim(claim.into())),
            Some(Claim { volume, class, .. }) if volume.is_empty() => self.of_class(class.as_deref(), Life::Lasting),
            Some(Claim { volume, .. }) => {
                self.by_name.get(volume).map(Some).ok_or_else(|| Unknown::Volume(volume.clone()))
            }
        }
    }

    /// The one that a new claim would get.
    pub fn of_class(&self, class: Option<&str>, life: Life) -> Result<Option<&Volume>, Unknown> {
        let Some(class) = class.or(self.classes.default_name()).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let planned = self.planned[life as usize].get_or_init(|| self.plan(life));
        planned.get(class).map(Option::as_ref).ok_or_else(|| Unknown::StorageClass(class.into()))
    }

    fn plan(&self, life: Life) -> HashMap<String, Option<Volume>> {
        let mut free = HashMap::<_, _>::from_iter(self.classes.iter().map(|(name, class)| (name, class.local.clone())));
        // The Pods that are replaced give theirs back.
        for claim in self.claims.values().filter(|claim| life == Life::Ephemeral && claim.life == Life::Ephemeral) {
            let host = self.by_name.get(&claim.volume).and_then(|it| only_host_of(it.reach.terms.first()?));
            if let Some((host, local)) = host.zip(claim.class.as_ref().and_then(|class| free.get_mut(class))) {
                *local.entry(host.clone()).or_default() += 1;
            }
        }
        let plan = |(name, class): (&String, _)| {
            let local = free[name].iter().filter(|(host, _)| self.hosts.contains(*host));
            (name.clone(), Volume::planned(name, class, local.map(|(host, count)| (host.clone(), *count)).collect()))
        };
        self.classes.iter().map(plan).collect()
    }
}

/// That of a claim or a volume, or of a template for a claim. The old annotation still comes first.
pub fn class_of(claim: &Value) -> Option<String> {
    let annotated = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotated.or(claim["spec"]["storageClassName"].as_str()).map(String::from)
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

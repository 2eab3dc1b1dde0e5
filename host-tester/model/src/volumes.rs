//! Volumes, which tie a Pod to the Nodes that can attach them.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::OnceLock,
};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use podfence_policy::{Demand, Labels, settings::ZONE_LABEL};
use serde_json::Value;

use crate::{
    Unknown,
    manifest::{field, items, namespace_of, text},
    node_pool::HOSTNAME_LABEL,
    nodes::Node,
    storage_classes::{Class, StorageClasses},
};

/// The labels by which volumes from before CSI name their zones and regions, each with its older spelling.
const TOPOLOGY_LABELS: [[&str; 2]; 2] = [
    [ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"],
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"],
];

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
    /// Where it may be made before its Pod has a Node.
    pub(crate) blind_choices: Vec<Volume>,
}

impl Volume {
    fn new(name: &str, exists: bool, terms: Vec<Vec<NodeSelectorTerm>>) -> Self {
        let by_standard_key = terms.iter().map(|terms| terms.iter().map(with_standard_zone_key).collect()).collect();
        let [reach, reach_of_new_nodes] = [terms, by_standard_key].map(|terms| Demand { terms, ..Demand::default() });
        Self { name: name.into(), exists, reach, reach_of_new_nodes, local: HashMap::new(), blind_choices: Vec::new() }
    }

    /// The one that a new claim of `class` would get, unless that could be anywhere.
    fn planned(name: &str, class: &Class) -> Option<Self> {
        let within = |terms| Self::new(name, false, vec![terms]);
        let blind_choices = class.blind_choices().into_iter().map(|term| within(vec![term])).collect();
        Some(Self { local: class.local.clone(), blind_choices, ..within(class.reach()?) })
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

    /// What a Node needs for it, in a sentence. It names no host, since those may be other tenants'.
    pub(crate) fn requirement(&self) -> String {
        let local = self.may_be_local().then(|| "a free local volume".to_owned());
        Vec::from_iter((!self.must_be_local()).then(|| self.reach.to_string()).into_iter().chain(local)).join(", or ")
    }
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.exists { "PersistentVolume" } else { "a new volume from StorageClass" }, self.name)
    }
}

#[derive(Debug, Default)]
struct Claim {
    /// Empty until it is bound.
    volume: String,
    /// `None` is the cluster's default.
    class: Option<String>,
    /// Whether it goes with its Pod, whose successor gets a new one.
    is_ephemeral: bool,
}

#[derive(Debug, Default)]
pub struct Volumes {
    by_name: HashMap<String, Volume>,
    /// By namespace and name.
    claims: BTreeMap<(String, String), Claim>,
    /// By the namespace of their claims, which may be gone, the names of volumes.
    pub by_namespace: BTreeMap<String, Vec<String>>,
    classes: StorageClasses,
    /// By the name of its class, the volume that an unbound claim would get, unless that could be anywhere.
    planned: OnceLock<HashMap<String, Option<Volume>>>,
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
            self.planned.take();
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
        claim.is_ephemeral = items(&object["metadata"]["ownerReferences"]).iter().any(|owner| owner["kind"] == "Pod");
    }

    pub fn add_class(&mut self, object: &Value) -> Result<(), String> {
        self.planned.take();
        self.classes.add(object)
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
            .filter(|(_, claim)| !claim.is_ephemeral)
            .filter_map(|((namespace, name), claim)| Some((&**namespace, &**name, self.by_name.get(&claim.volume)?)))
    }

    pub fn of_claim(&self, namespace: &str, claim: &str) -> Result<Option<&Volume>, Unknown> {
        match self.claims.get(&(namespace.into(), claim.into())) {
            None => Err(Unknown::Claim(claim.into())),
            Some(Claim { volume, class, .. }) if volume.is_empty() => self.of_class(class.as_deref()),
            Some(Claim { volume, .. }) => {
                self.by_name.get(volume).map(Some).ok_or_else(|| Unknown::Volume(volume.clone()))
            }
        }
    }

    /// The one that a new claim would get.
    pub fn of_class(&self, class: Option<&str>) -> Result<Option<&Volume>, Unknown> {
        let Some(class) = class.or(self.classes.default_name()).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let plan = |(name, class): (&String, _)| (name.clone(), Volume::planned(name, class));
        let planned = self.planned.get_or_init(|| self.classes.iter().map(plan).collect());
        planned.get(class).map(Option::as_ref).ok_or_else(|| Unknown::StorageClass(class.into()))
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

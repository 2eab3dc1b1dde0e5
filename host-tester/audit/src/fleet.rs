//! The Nodes of a cluster, and those that Karpenter could start, indexed so that no question visits them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Toleration};
use podfence_policy::{Demand, Labels, Taint, kubernetes::tolerations};
use podfence_preview::{
    nodes::{Needs, Node},
    text::some_of,
};
use serde::Deserialize;
use serde_json::Value;

/// Karpenter gives a node such a label as a Pod demands it. Any other must be in the NodePool.
const WELL_KNOWN: [&str; 7] = [
    "beta.kubernetes.io/",
    "eks.amazonaws.com/",
    "karpenter.",
    "kubernetes.io/",
    "node.kubernetes.io/",
    "topology.k8s.aws/",
    "topology.kubernetes.io/",
];

/// A Karpenter NodePool. It counts as a Node even while it has none.
pub struct NodePool {
    /// With the labels and taints of its template.
    pub template: Node,
    offer: Demand,
}

impl NodePool {
    pub fn read(object: &Value) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            requirements: Vec<NodeSelectorRequirement>,
            taints: Vec<Taint>,
        }
        let (name, template) = (object["metadata"]["name"].as_str().unwrap_or_default(), &object["spec"]["template"]);
        let context = || format!("NodePool {name}");
        let spec = Option::<Spec>::deserialize(&template["spec"]).with_context(context)?.unwrap_or_default();
        let labels = Option::<Labels>::deserialize(&template["metadata"]["labels"]).with_context(context)?;
        let mut labels = labels.unwrap_or_default();
        labels.insert("karpenter.sh/nodepool".into(), name.into());
        for NodeSelectorRequirement { key, operator, values } in &spec.requirements {
            if let ("In", Some([only])) = (operator.as_str(), values.as_deref()) {
                labels.entry(key.clone()).or_insert_with(|| only.clone());
            }
        }
        let terms = (!spec.requirements.is_empty()).then(|| vec![term(spec.requirements, Vec::new())]);
        let offer = Demand { selector: labels.clone(), terms: Vec::from_iter(terms), ..Demand::default() };
        Ok(Self { template: Node { name: format!("NodePool/{name}"), labels, taints: spec.taints }, offer })
    }

    pub fn can_meet(&self, demands: &[&Demand]) -> bool {
        let absent =
            |key: &str| NodeSelectorRequirement { key: key.into(), operator: "DoesNotExist".into(), values: None };
        let is_offered = |key: &&String| {
            (WELL_KNOWN.iter().any(|prefix| key.starts_with(prefix)) && *key != "kubernetes.io/hostname")
                || self.offer.keys().any(|own| own == *key)
        };
        let lacking = demands.iter().flat_map(|it| it.keys()).filter(|key| !is_offered(key)).map(|key| absent(key));
        let lacking = term(lacking.collect(), vec![absent("metadata.name")]);
        let lacking = Demand { terms: vec![vec![lacking]], ..Demand::default() };
        Demand::are_compatible(&[demands, &[&self.offer, &lacking]].concat())
    }
}

fn term(expressions: Vec<NodeSelectorRequirement>, fields: Vec<NodeSelectorRequirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions: Some(expressions), match_fields: Some(fields) }
}

/// Kubernetes, an autoscaler or a network plugin sets such a taint for a while. It fences nobody.
pub fn is_transient(taint: &Taint) -> bool {
    const KEYS: [&str; 6] = [
        "node.kubernetes.io/",
        "node.cloudprovider.kubernetes.io/",
        "ToBeDeletedByClusterAutoscaler",
        "karpenter.sh/disrupt",
        "karpenter.sh/unregistered",
        "cloud.google.com/impending-node-termination",
    ];
    KEYS.iter().any(|prefix| taint.key.starts_with(prefix)) || taint.key.ends_with("agent-not-ready")
}

/// A place where a Pod could run.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Node(&'a Node),
    NodePool(&'a NodePool),
}

impl<'a> Place<'a> {
    pub fn node(self) -> &'a Node {
        match self {
            Self::Node(node) => node,
            Self::NodePool(pool) => &pool.template,
        }
    }

    pub fn meets(self, demands: &[&Demand]) -> bool {
        match self {
            Self::Node(node) => demands.iter().all(|demand| node.meets(demand)),
            Self::NodePool(pool) => pool.can_meet(demands),
        }
    }

    /// Whether a Pod could land here, if the taints that are `passing` go away.
    pub fn takes(self, needs: &Needs, passing: fn(&Taint) -> bool) -> bool {
        !needs.names_another(self.node()) && needs.repelling(self.node()).all(passing) && self.meets(&[needs.demand()])
    }
}

/// Positions in `Fleet::places`, by a key and then by its value.
type Index<'a> = HashMap<&'a str, BTreeMap<&'a str, Vec<usize>>>;

pub struct Fleet<'a> {
    pub places: Vec<Place<'a>>,
    by_label: Index<'a>,
    by_taint: Index<'a>,
    /// Those without a lasting taint that repels.
    open: Vec<usize>,
    /// By label key, the NodePools that let a Pod choose its value.
    flexible: HashMap<&'a str, Vec<usize>>,
    node_pools: Vec<usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(nodes: impl Iterator<Item = &'a Node>, node_pools: &'a [NodePool]) -> Self {
        let places: Vec<_> = nodes.map(Place::Node).chain(node_pools.iter().map(Place::NodePool)).collect();
        let (mut by_label, mut by_taint, mut open) = (Index::new(), Index::new(), Vec::new());
        let mut flexible = HashMap::<_, Vec<_>>::new();
        for (position, place) in places.iter().enumerate() {
            let Node { labels, taints, .. } = place.node();
            for (key, value) in labels {
                by_label.entry(key).or_default().entry(value).or_default().push(position);
            }
            for Taint { key, value, .. } in taints {
                by_taint.entry(key).or_default().entry(value).or_default().push(position);
            }
            open.extend(taints.iter().all(|taint| !taint.repels() || is_transient(taint)).then_some(position));
            if let Place::NodePool(pool) = place {
                let keys = pool.offer.keys().filter(|key| !labels.contains_key(*key));
                keys.for_each(|key| flexible.entry(key.as_str()).or_default().push(position));
            }
        }
        let node_pools = (places.len() - node_pools.len()..places.len()).collect();
        Self { places, by_label, by_taint, open, flexible, node_pools }
    }

    pub fn meeting<'s>(&'s self, demands: &'s [&Demand]) -> impl Iterator<Item = Place<'a>> + 's {
        self.among(self.shortlist(demands)).filter(|place| place.meets(demands))
    }

    /// May give a place more than once.
    pub fn taking<'s>(&'s self, needs: &'s Needs, passing: fn(&Taint) -> bool) -> impl Iterator<Item = Place<'a>> + 's {
        let by_taints = self.tolerated(needs.tolerations()).filter(|_| !needs.names_a_node());
        let shortlist = by_taints.into_iter().chain(self.shortlist(&[needs.demand()])).min_by_key(|it| size(it));
        self.among(shortlist).filter(move |place| place.takes(needs, passing))
    }

    pub fn with_taint<'s>(&'s self, taint: &'s Taint) -> impl Iterator<Item = Place<'a>> + 's {
        let positions = at(&self.by_taint, &taint.key, &taint.value);
        self.among(Some(vec![positions])).filter(|place| place.node().taints.contains(taint))
    }

    /// Says which values of a label there are.
    pub fn existing(&self, key: &str) -> String {
        match self.by_label.get(key) {
            Some(values) => format!("Nodes have {key} = {}", some_of(values.keys())),
            None => format!("no Node has the label {key}"),
        }
    }

    fn among<'s>(&'s self, shortlist: Option<Vec<&'s [usize]>>) -> impl Iterator<Item = Place<'a>> + 's {
        let all = if shortlist.is_none() { &self.places[..] } else { &[] };
        shortlist.into_iter().flatten().flatten().map(|position| self.places[*position]).chain(all.iter().copied())
    }

    /// Short lists that hold every place that meets the demands, or `None` if any place might.
    fn shortlist(&self, demands: &[&Demand]) -> Option<Vec<&[usize]>> {
        let with = |key: &str, values: &[String]| -> Vec<_> {
            let is_well_known = WELL_KNOWN.iter().any(|prefix| key.starts_with(prefix));
            let flexible = if is_well_known { Some(&self.node_pools) } else { self.flexible.get(key) };
            let values: BTreeSet<_> = values.iter().collect();
            values.into_iter().map(|value| at(&self.by_label, key, value)).chain(flexible.map(Vec::as_slice)).collect()
        };
        let of_term = |term: &NodeSelectorTerm| {
            let listing = term.match_expressions.iter().flatten().filter(|it| it.operator == "In");
            listing.map(|it| with(&it.key, it.values.as_deref().unwrap_or_default())).min_by_key(|it| size(it))
        };
        let by_selector =
            demands.iter().flat_map(|it| &it.selector).map(|(key, value)| with(key, std::slice::from_ref(value)));
        let by_terms = demands.iter().flat_map(|demand| &demand.terms);
        let by_terms =
            by_terms.filter_map(|terms| Some(terms.iter().map(of_term).collect::<Option<Vec<_>>>()?.concat()));
        by_selector.chain(by_terms).min_by_key(|it| size(it))
    }

    fn tolerated(&self, own: &[Toleration]) -> Option<Vec<&[usize]>> {
        let mut lists = vec![&self.open[..]];
        for toleration in own {
            let key = toleration.key.as_deref().filter(|key| !key.is_empty())?;
            match tolerations::single_value(toleration) {
                Some(value) => lists.push(at(&self.by_taint, key, value)),
                None => lists.extend(self.by_taint.get(key).into_iter().flat_map(|it| it.values().map(Vec::as_slice))),
            }
        }
        Some(lists)
    }
}

fn at<'i>(index: &'i Index, key: &str, value: &str) -> &'i [usize] {
    index.get(key).and_then(|values| values.get(value)).map_or(&[], Vec::as_slice)
}

fn size(lists: &[&[usize]]) -> usize {
    lists.iter().map(|list| list.len()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_pool_takes_the_pods_that_karpenter_would_start_a_node_for() {
        let zones = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a", "b"]});
        let spec = json!({"requirements": [zones], "taints": [{"key": "team", "effect": "NoSchedule"}]});
        let template = json!({"metadata": {"labels": {"team": "red"}}, "spec": spec});
        let pools = [NodePool::read(&json!({"metadata": {"name": "red"}, "spec": {"template": template}})).unwrap()];
        let fleet = Fleet::new([].into_iter(), &pools);
        for (selector, key, expected) in [
            (json!({"team": "red", "topology.kubernetes.io/zone": "b", "kubernetes.io/arch": "arm64"}), "team", true),
            (json!({"karpenter.sh/nodepool": "red"}), "team", true),
            (json!({"team": "red"}), "other", false),
            (json!({"team": "blue"}), "team", false),
            (json!({"topology.kubernetes.io/zone": "c"}), "team", false),
            (json!({"disk": "ssd"}), "team", false),
        ] {
            let needs = Needs::of(&json!({"spec": {"nodeSelector": selector, "tolerations": [{"key": key}]}})).unwrap();
            assert_eq!(fleet.taking(&needs, |_| false).next().is_some(), expected, "{selector} {key}");
        }
    }
}

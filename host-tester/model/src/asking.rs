//! The ways in which a Pod can ask for a pool. `reach` searches them, and `--verify` probes them.

use k8s_openapi::api::core::v1::NodeSelectorTerm;
use podfence_policy::settings::Pool;
use serde_json::{Value, json};

use crate::items;

/// The name of the ResourceClaim by which a Pod asks.
pub(crate) const CLAIM: &str = "device";

/// One way. A position is in the pool's list of that thing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    /// By tolerating one of its taints.
    Toleration(usize),
    /// By having the labels of its `podSelector`.
    Labels,
    /// By choosing its Nodes.
    Selector,
    /// By requesting one of its resources.
    Resource(usize),
    /// By having a resource claim.
    Claim,
}

impl Way {
    /// Those that need nothing of a Node come first. Any pool's Nodes can be chosen, on request or not.
    pub fn all_for(pool: &Pool) -> Vec<Self> {
        let Some(request) = &pool.on_request else { return vec![Self::Selector] };
        let mut ways = Vec::from_iter((0..pool.taints.len()).map(Self::Toleration));
        if request.pod_selector.is_some() {
            ways.push(Self::Labels);
        }
        if pool.node_selector.is_some() {
            ways.push(Self::Selector);
        }
        ways.extend((0..request.resources.len()).map(Self::Resource));
        if request.resource_claims {
            ways.push(Self::Claim);
        }
        ways
    }

    /// Makes `pod` ask for the pool, which `pool` is with its variables filled in. `self` is one of the ways for it.
    pub fn apply(self, written: &Pool, pool: &Pool, pod: &mut Value) {
        let request = written.on_request.clone().unwrap_or_default();
        match self {
            Self::Toleration(position) => tolerate(pod, [json!(pool.taints[position].toleration())]),
            Self::Labels => {
                let selector = request.pod_selector.unwrap_or_default();
                let mut labels = selector.match_labels.unwrap_or_default();
                for requirement in selector.match_expressions.unwrap_or_default() {
                    if matches!(requirement.operator.as_str(), "In" | "Exists") {
                        let value = requirement.values.into_iter().flatten().next();
                        labels.entry(requirement.key).or_insert(value.unwrap_or_default());
                    }
                }
                json_patch::merge(&mut pod["metadata"], &json!({"labels": labels}));
            }
            Self::Selector => {
                let selector = pool.node_selector.clone().unwrap_or_default().0;
                json_patch::merge(&mut pod["spec"], &json!({"nodeSelector": selector}));
                for terms in pool.required_terms() {
                    require(pod, &terms);
                }
            }
            Self::Resource(position) => request_device(pod, &request.resources[position].replace('*', "a")),
            Self::Claim => pod["spec"]["resourceClaims"] = json!([{"name": "device", "resourceClaimName": CLAIM}]),
        }
    }
}

/// Has the first container request one of `resource`.
pub fn request_device(pod: &mut Value, resource: &str) {
    let amounts = json!({"requests": {resource: "1"}, "limits": {resource: "1"}});
    json_patch::merge(&mut pod["spec"]["containers"][0]["resources"], &amounts);
}

pub(crate) fn tolerate(pod: &mut Value, more: impl IntoIterator<Item = Value>) {
    pod["spec"]["tolerations"] = items(&pod["spec"]["tolerations"]).iter().cloned().chain(more).collect();
}

/// ANDs `wanted` into the Pod's required terms.
pub(crate) fn require(pod: &mut Value, wanted: &[NodeSelectorTerm]) {
    let required = &mut pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let own_terms = required["nodeSelectorTerms"].as_array().cloned().unwrap_or(vec![Value::Null]);
    let mut terms = Vec::new();
    for own in &own_terms {
        for wanted in wanted.iter().map(|term| json!(term)) {
            let lists =
                ["matchExpressions", "matchFields"].map(|key| (key, [items(&own[key]), items(&wanted[key])].concat()));
            terms.push(Value::from_iter(lists.into_iter().filter(|(_, list)| !list.is_empty())));
        }
    }
    required["nodeSelectorTerms"] = terms.into();
}

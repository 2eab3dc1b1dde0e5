//! Where a Pod could land, before and after admission.

use podfence_policy::Demand;
use podfence_preview::{
    Inputs, Outcome,
    nodes::{Needs, Node},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why the Pod could not land on a Node; `after` is null for a Pod that is refused.
#[derive(Serialize)]
pub struct Fit {
    name: String,
    before: Vec<String>,
    after: Option<Vec<String>>,
    /// Whether the admitted Pod's preferred affinity puts it first among those that fit.
    preferred: bool,
}

pub fn fits(outcome: &Outcome, inputs: &Inputs) -> Vec<Fit> {
    let Some(before) = Needs::of(&outcome.submitted).ok().filter(|_| outcome.submitted["kind"] == "Pod") else {
        return Vec::new();
    };
    let after = Needs::of(&outcome.object).ok().filter(|_| outcome.allowed);
    let obstacles = |needs: &Needs, node| {
        [needs.obstacles(node), missing_devices(&outcome.submitted, inputs.capacity_of(node))].concat()
    };
    let weight_of =
        |node| after.as_ref().filter(|it| obstacles(it, node).is_empty()).map_or(0, |_| weight(&outcome.object, node));
    let heaviest = inputs.nodes.iter().map(weight_of).max().filter(|weight| *weight > 0);
    let fit = |node| Fit {
        before: obstacles(&before, node),
        after: after.as_ref().map(|after| obstacles(after, node)),
        preferred: heaviest == Some(weight_of(node)),
        name: node.name.clone(),
    };
    inputs.nodes.iter().map(fit).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn missing_devices(pod: &Value, allocatable: &Value) -> Vec<String> {
    let is_some = |amount: &Value| !amount.is_null() && amount != 0 && amount != "0";
    let containers = ["containers", "initContainers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
    let requests = containers.flat_map(|container| container["resources"]["requests"].as_object()).flatten();
    let missing =
        requests.filter(|(name, amount)| name.contains('/') && is_some(amount) && !is_some(&allocatable[name]));
    let mut missing: Vec<_> =
        missing.map(|(name, _)| format!("needs {name}, and the node has none allocatable")).collect();
    missing.dedup();
    missing
}

fn weight(pod: &Value, node: &Node) -> i64 {
    let is_met = |term: &&Value| {
        let mut demand = Demand::default();
        demand.terms.push(Vec::from_iter(Deserialize::deserialize(&term["preference"]).ok()));
        node.meets(&demand)
    };
    let terms = items(&pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]);
    terms.iter().filter(is_met).filter_map(|term| term["weight"].as_i64()).fold(0, i64::saturating_add)
}

//! Where a Pod could land, before and after admission.

use podfence_input::Inputs;
use podfence_model::{
    Explained, Fleet, Moment, Obstacle, Place, Replicas, Scheduler, devices_of, items, nodes::Node, quantity::amount,
};
use podfence_policy::Demand;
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

/// A row for each place, and a note on whatever the rows cannot show.
pub fn fits(explained: &Explained, inputs: &Inputs, fleet: &Fleet) -> (Vec<Fit>, Vec<String>) {
    let outcome = &explained.outcome;
    let [Some(before), after] = explained.replicas(&inputs.namespaces, &inputs.surroundings) else {
        return Default::default();
    };
    let obstacles = |replicas: &Replicas, place: Place| {
        let devices = place.is_node().then(|| missing_devices(&outcome.submitted, inputs.capacity_of(place.node)));
        [replicas.obstacles(place), devices.unwrap_or_default()].concat()
    };
    let weight_of = |place: &Place| {
        after.as_ref().filter(|it| obstacles(it, *place).is_empty()).map_or(0, |_| weight(&outcome.object, place.node))
    };
    let heaviest = fleet.places.iter().map(weight_of).max().filter(|weight| *weight > 0);
    let fit = |place: &Place| Fit {
        before: obstacles(&before, *place),
        after: after.as_ref().map(|after| obstacles(after, *place)),
        preferred: heaviest == Some(weight_of(place)),
        name: place.node.name.clone(),
    };
    let notes = after.as_ref().filter(|_| !fleet.places.is_empty()).map(|replicas| notes_on(replicas, fleet));
    (fleet.places.iter().map(fit).collect(), notes.unwrap_or_default())
}

fn notes_on(replicas: &Replicas, fleet: &Fleet) -> Vec<String> {
    let mut obstacles = Scheduler::new(fleet, Moment::Now).forecast(replicas).obstacles;
    obstacles.retain(|(obstacle, _)| *obstacle != Obstacle::Placement);
    replicas.unknown.iter().map(ToString::to_string).chain(obstacles.into_iter().map(|(_, message)| message)).collect()
}

/// The model leaves devices out, since a real Node reports them only once its plugin runs. A typed one has them or not.
fn missing_devices(pod: &Value, allocatable: &Value) -> Vec<String> {
    let missing =
        devices_of(pod).into_iter().filter(|(name, is_requested)| *is_requested && amount(&allocatable[name]) == 0);
    missing.map(|(name, _)| format!("needs {name}, and the node has none allocatable")).collect()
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

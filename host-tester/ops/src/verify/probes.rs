//! For each constraint, the Pods that show whether a cluster holds to it.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use podfence_deploy::attestation::PROBE_NAME;
use podfence_model::asking::Way;
use podfence_policy::{
    Taint,
    constraints::{Constraint, NamespaceRules, OwnPool, Requirement, Reserved, Source, Stage},
    settings::{Pool, variables::is_variable},
};
use serde_json::{Value, json};

/// A label, a taint and a device that no settings mention.
const STRANGE: &str = "podfence.invalid/dry-run";

#[derive(Clone)]
pub struct Probe {
    /// What it shows, for people.
    pub rule: String,
    /// Whose finding it should meet with.
    pub source: Source,
    pub expected: Expected,
    /// A merge patch for an ordinary Pod.
    pub patch: Value,
    /// One that the Pod requests.
    pub device: Option<String>,
    /// How the Pod asks for a pool, which follows as it is written and with its variables filled in.
    pub asks: Option<(Way, Pool, Pool)>,
    /// Whether the edit depends on what the Pod is like, which Gatekeeper's mutators cannot see.
    pub is_conditional: bool,
    /// Whether the answer is the same in every namespace, so that one is enough.
    pub is_shared: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    Edit,
    /// With these words, which every host uses.
    Refusal(&'static str),
}

impl Probe {
    pub fn new(what: &str, source: &Source, expected: Expected, spec: Value) -> Self {
        let (source, patch) = (source.clone(), json!({"spec": spec}));
        let rule = format!("{what} ({source})");
        Self { rule, source, expected, patch, device: None, asks: None, is_conditional: false, is_shared: false }
    }

    pub fn is_plain(&self) -> bool {
        self.patch == json!({"spec": {}}) && self.device.is_none() && self.asks.is_none()
    }
}

/// `is_settled` says whether a rule has been probed in another namespace.
pub fn for_namespace(rules: &NamespaceRules, is_settled: &dyn Fn(&str) -> bool) -> anyhow::Result<Vec<Probe>> {
    let mut probes = Vec::new();
    for stage in Stage::ALL {
        let constraints = rules.constraints(*stage)?.into_iter().flatten();
        probes.extend(constraints.flat_map(|constraint| for_constraint(constraint, rules, is_settled)));
    }
    for OwnPool { written, resolved, .. } in
        rules.own_pools()?.into_iter().filter(|own| own.written.on_request.is_some())
    {
        let Ok((pool, constraints)) = resolved else { continue };
        for way in Way::all_for(written) {
            for probe in constraints.iter().flat_map(|constraint| for_constraint(constraint, rules, is_settled)) {
                let (rule, asks) = (
                    format!("{}, asked for by {}", probe.rule, words_for(way, pool)),
                    Some((way, written.clone(), pool.clone())),
                );
                probes.push(Probe { rule, asks, is_conditional: true, is_shared: true, ..probe });
            }
        }
    }
    Ok(probes)
}

fn for_constraint(constraint: &Constraint, rules: &NamespaceRules, is_settled: &dyn Fn(&str) -> bool) -> Vec<Probe> {
    let edit = |what| Probe::new(what, &constraint.source, Expected::Edit, json!({}));
    let refusal = |what, words, spec| Probe::new(what, &constraint.source, Expected::Refusal(words), spec);
    let strange_selector = || json!({"nodeSelector": {STRANGE: PROBE_NAME}});
    match &constraint.requirement {
        Requirement::PullAlways { .. } => vec![edit("the pull policy")],
        Requirement::NodeSelector(labels) => {
            let conflicting = labels.keys().take(1).map(|key| json!({"nodeSelector": {key: PROBE_NAME}}));
            let words = "conflicts with its namespace node label selector";
            let refusals = conflicting.map(|spec| refusal("the refusal of another selector", words, spec));
            refusals.chain([edit("the node selector")]).collect()
        }
        Requirement::RequiredAffinity(terms) => {
            let required =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [opposite_of(terms)]}});
            let contradicting = json!({"affinity": {"nodeAffinity": required}});
            vec![
                refusal("the refusal of another affinity", "which contradicts", contradicting),
                edit("the required affinity"),
            ]
        }
        Requirement::PreferredAffinity(_) => vec![edit("the preferred affinity")],
        Requirement::SelectorWhitelist(_) => {
            vec![refusal("the selector whitelist", "conflict with its namespace whitelist", strange_selector())]
        }
        Requirement::AllowedNodeLabels(_) => {
            vec![refusal("the allowed node labels", "the Pod chooses nodes by", strange_selector())]
        }
        Requirement::DefaultTolerations(_) => vec![edit("the default tolerations")],
        Requirement::TolerateMemoryPressure => {
            vec![Probe { is_conditional: true, ..edit("the toleration of memory pressure") }]
        }
        Requirement::TolerateExtendedResources => {
            vec![Probe { device: Some(STRANGE.into()), is_conditional: true, ..edit("the tolerations for devices") }]
        }
        Requirement::TolerateTaints(_) => vec![edit("the pool's tolerations")],
        Requirement::TolerationWhitelist(_) => {
            let strange = json!({"tolerations": [{"key": STRANGE, "operator": "Exists"}]});
            vec![refusal("the toleration whitelist", "is not covered by", strange)]
        }
        // Every namespace gets one taint, and every taint gets one namespace.
        Requirement::AvoidTaints(reserved) => {
            let is_foreign =
                |it: &&Reserved| it.every_value_but.is_some() || !rules.is_member(it.pool).unwrap_or(false);
            let mut foreign = reserved.all.iter().filter(is_foreign);
            let first = foreign.next().map(trespassing);
            let others = foreign.filter(|it| !is_settled(&reservation_of(it)));
            first.into_iter().chain(others.map(|it| Probe { is_shared: true, ..trespassing(it) })).collect()
        }
        // A member of the pool gets no edit, and meets the refusal of another selector first.
        Requirement::AvoidLabels(reserved) => (reserved.iter())
            .filter_map(|label| Some((&label.key, label.owners.first()?)))
            .flat_map(|(key, (pool, value))| {
                let (source, value) = (Source::Pool(pool.clone()), if is_variable(value) { PROBE_NAME } else { value });
                let demand = (Expected::Refusal("reserves for the Pods"), json!({"nodeSelector": {key: value}}));
                [("the reservation of", demand), ("the affinity that avoids", (Expected::Edit, json!({})))]
                    .map(|(what, (expected, spec))| Probe::new(&format!("{what} label {key}"), &source, expected, spec))
            })
            .collect(),
        Requirement::RuntimeClass(_) => vec![edit("the RuntimeClass")],
        // The API server refuses a class that does not exist, and every cluster has these two.
        Requirement::AllowedPriorityClasses { .. } => ["system-node-critical", "system-cluster-critical"]
            .map(|class| {
                Probe::new(
                    &format!("the refusal of {class}"),
                    &constraint.source,
                    Expected::Refusal("the Pod has priorityClassName"),
                    json!({"priorityClassName": class}),
                )
            })
            .into(),
        // It takes no Pod: `guards.rs` probes it.
        Requirement::TrustedBinders(_) => Vec::new(),
        Requirement::NoNodeName => {
            vec![refusal("the refusal of nodeName", "the Pod sets nodeName", json!({"nodeName": PROBE_NAME}))]
        }
    }
}

fn reservation_of(reserved: &Reserved) -> String {
    format!("the reservation of taint {} (pool {:?})", reserved.taint, reserved.pool_name)
}

fn trespassing(reserved: &Reserved) -> Probe {
    let value = if reserved.every_value_but.is_some() { PROBE_NAME.into() } else { reserved.taint.value.clone() };
    let spec = json!({"tolerations": [Taint { value, ..reserved.taint.clone() }.toleration()]});
    let source = Source::Pool(reserved.pool_name.clone());
    Probe { rule: reservation_of(reserved), ..Probe::new("", &source, Expected::Refusal("of exclusive pool"), spec) }
}

/// A term that no Node meets if it meets any of `terms`.
fn opposite_of(terms: &[NodeSelectorTerm]) -> Value {
    let opposite = |NodeSelectorRequirement { key, operator, values }: &NodeSelectorRequirement| match operator.as_str()
    {
        "In" => json!({"key": key, "operator": "NotIn", "values": values}),
        "NotIn" => json!({"key": key, "operator": "In", "values": values}),
        "DoesNotExist" => json!({"key": key, "operator": "Exists"}),
        _ => json!({"key": key, "operator": "DoesNotExist"}),
    };
    let first_of_each = terms.iter().filter_map(|term| term.match_expressions.as_ref()?.first());
    json!({"matchExpressions": first_of_each.map(opposite).collect::<Value>()})
}

fn words_for(way: Way, pool: &Pool) -> String {
    match way {
        Way::Toleration(position) => format!("a toleration of {}", pool.taints[position].key),
        Way::Labels => "labels".into(),
        Way::Selector => "a selector".into(),
        Way::Resource(position) => format!("resource {}", position + 1),
        Way::Claim => "a claim".into(),
    }
}

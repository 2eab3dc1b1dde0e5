//! `allowedNodeLabels`: the keys by which a Pod may choose nodes itself.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::NodeSelectorTerm as Term;

use crate::{
    constraints::Requirement,
    findings::{Kind, Violation},
    kubernetes::{affinity, labels::Labels, pod::Spec},
    settings::Patterns,
    text::Plain,
};

const NODE_NAME: &str = "metadata.name";

/// One requirement on a node, such that a selector's label equals `In` with that one value.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Choice<'a> {
    is_field: bool,
    key: &'a str,
    operator: &'a str,
    values: &'a [String],
}

fn of_selector(selector: &Labels) -> impl Iterator<Item = Choice<'_>> {
    selector.iter().map(|(key, value)| Choice {
        is_field: false,
        key,
        operator: "In",
        values: std::slice::from_ref(value),
    })
}

fn of_term(term: &Term) -> impl Iterator<Item = Choice<'_>> {
    affinity::requirements(term).map(|(list, requirement)| {
        let is_field = list == affinity::FIELDS;
        let key = if is_field { NODE_NAME } else { &requirement.key };
        Choice { is_field, key, operator: &requirement.operator, values: affinity::values(requirement) }
    })
}

/// `is_pinned` says that the DaemonSet controller has written the name of the Pod's node into it.
pub fn check<'c>(spec: &Spec, allowed: &'c Patterns, given: &[&Requirement], is_pinned: bool) -> Vec<Kind<'c>> {
    let (mut required, mut preferred) = (BTreeSet::new(), BTreeSet::new());
    for requirement in given {
        match requirement {
            Requirement::NodeSelector(labels) => required.extend(of_selector(labels)),
            Requirement::RequiredAffinity(terms) => required.extend(terms.iter().flat_map(of_term)),
            Requirement::PreferredAffinity(terms) => {
                preferred.extend(terms.iter().flat_map(|it| of_term(&it.preference)))
            }
            _ => {}
        }
    }
    let is_pin = |choice: &Choice| is_pinned && choice.is_field && choice.operator == "In" && choice.values.len() == 1;
    let own_required = spec.required_terms().unwrap_or_default().iter().flat_map(of_term).filter(|it| !is_pin(it));
    let own_preferred = spec.preferred_terms().iter().flat_map(|term| of_term(&term.preference));
    let own =
        of_selector(&spec.node_selector).chain(own_required).chain(own_preferred.filter(|it| !preferred.contains(it)));

    let mut refused = BTreeSet::new();
    refused.extend(own.filter(|choice| !allowed.matches(choice.key) && !required.contains(choice)));
    let violation = |Choice { key, operator, values, .. }| {
        let condition = format!("{} ({})", Plain(operator), values.join(","));
        Kind::Violation(Violation::LabelNotAllowed { key: key.into(), condition, allowed })
    };
    refused.into_iter().map(violation).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        Workload,
        testing::{Review, requiring, term},
    };

    fn preferring(text: &str) -> Value {
        json!({"affinity": {"nodeAffinity": {super::affinity::PREFERRED: [{"weight": 1, "preference": term(text)}]}}})
    }

    fn review(spec: Value) -> Review {
        let affinity = preferring("spot Exists")["affinity"]["nodeAffinity"].take();
        let pool = json!({"name": "p", "namespaces": ["shop"], "zones": ["a", "b"], "nodeAffinity": affinity});
        Review::of_pod(json!({"allowedNodeLabels": ["kubernetes.io/*"], "pools": [pool]}), spec)
            .annotated("node-selector", "env=prod")
    }

    #[test]
    fn selector_and_affinity_are_limited_alike() {
        for form in [
            |key: &str| json!({"nodeSelector": {key: "x"}}),
            |key: &str| requiring(&[&format!("{key} In x")]),
            |key: &str| preferring(&format!("{key} Exists")),
        ] {
            review(form("kubernetes.io/os")).admitted();
            review(form("role")).refused("chooses nodes by role");
        }
    }

    #[test]
    fn exactly_what_the_pod_is_given_does_not_count() {
        review(review(json!({})).admitted()["spec"].take()).admitted();
        review(requiring(&["env In prod"])).admitted();
        review(requiring(&["env In prod,dev"])).refused("by env");
        review(requiring(&["topology.kubernetes.io/zone In a"])).refused("by topology.kubernetes.io/zone");
        review(requiring(&["spot Exists"])).refused("by spot");
    }

    #[test]
    fn only_the_daemon_set_controller_may_name_a_node_by_affinity() {
        let mut pinned = review(requiring(&["metadata.name In n1"]));
        pinned.request["object"]["metadata"] = json!({"ownerReferences": [{"kind": "DaemonSet", "controller": true}]});
        pinned.refused("by metadata.name");
        pinned.request["userInfo"]["username"] = Workload::DaemonSet.controller().into();
        pinned.admitted();
    }

    #[test]
    fn an_update_answers_only_for_the_choices_that_it_adds() {
        let update = |new| review(preferring(new)).updating(json!({"spec": preferring("role In a")}));
        update("role In a; kubernetes.io/os Exists").admitted();
        update("role In a; role NotIn b").refused("by role NotIn (b)");
    }
}

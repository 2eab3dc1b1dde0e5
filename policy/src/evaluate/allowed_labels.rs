//! `allowedNodeLabels`: the keys by which a Pod may choose nodes itself.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorTerm as Term, PreferredSchedulingTerm};

use super::node_choice::NodeChoice;
use crate::{
    constraints::Addition,
    findings::{Kind, Violation},
    kubernetes::{affinity, labels::Labels, pod::Spec},
    settings::Patterns,
};

const NODE_NAME: &str = "metadata.name";

/// One requirement on a node, such that a selector's label equals `In` with that one value.
#[derive(Clone, Copy)]
struct Choice<'a> {
    is_field: bool,
    key: &'a str,
    operator: &'a str,
    values: &'a [String],
}

impl Choice<'_> {
    fn condition(self) -> String {
        format!("{} ({})", self.operator, self.values.join(","))
    }

    fn identity(self) -> String {
        [if self.is_field { "field" } else { "label" }, self.key, &self.condition()].join(" ")
    }
}

#[derive(Default)]
struct Choices<'a> {
    required: Vec<Choice<'a>>,
    preferred: Vec<Choice<'a>>,
}

impl<'a> Choices<'a> {
    fn select(&mut self, selector: &'a Labels) {
        for (key, value) in selector {
            self.required.push(Choice { is_field: false, key, operator: "In", values: std::slice::from_ref(value) });
        }
    }

    fn require(&mut self, terms: &'a [Term]) {
        terms.iter().for_each(|term| push_term(&mut self.required, term));
    }

    fn prefer(&mut self, terms: &'a [PreferredSchedulingTerm]) {
        terms.iter().for_each(|term| push_term(&mut self.preferred, &term.preference));
    }
}

fn push_term<'a>(choices: &mut Vec<Choice<'a>>, term: &'a Term) {
    for (list, requirement) in affinity::requirements(term) {
        let is_field = list == affinity::FIELDS;
        let key = if is_field { NODE_NAME } else { &requirement.key };
        choices.push(Choice { is_field, key, operator: &requirement.operator, values: affinity::values(requirement) });
    }
}

/// `is_pinned` says that the DaemonSet controller has written the name of the Pod's node into it.
pub fn check<'c>(spec: &Spec, allowed: &'c Patterns, nodes: &NodeChoice, is_pinned: bool) -> Vec<Kind<'c>> {
    let (mut own, mut given) = (Choices::default(), Choices::default());
    own.select(&spec.node_selector);
    own.require(spec.required_terms().unwrap_or_default());
    own.required.retain(|it| !(is_pinned && it.is_field && it.operator == "In" && it.values.len() == 1));
    own.prefer(spec.preferred_terms());
    for addition in nodes.given() {
        match addition {
            Addition::Labels(labels) => given.select(labels),
            Addition::RequiredTerms(terms) => given.require(terms),
            Addition::PreferredTerms(terms) => given.prefer(terms),
            Addition::Tolerations(_) => {}
        }
    }

    // What is only preferred may not be required, so that is added second.
    let (mut settled, mut found) = (BTreeSet::new(), Vec::new());
    for (own, given) in [(&own.required, &given.required), (&own.preferred, &given.preferred)] {
        given.iter().for_each(|choice| _ = settled.insert(choice.identity()));
        for choice in own {
            if !allowed.matches(choice.key) && settled.insert(choice.identity()) {
                let (key, condition) = (choice.key.into(), choice.condition());
                found.push(Kind::Violation(Violation::LabelNotAllowed { key, condition, allowed }));
            }
        }
    }
    found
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

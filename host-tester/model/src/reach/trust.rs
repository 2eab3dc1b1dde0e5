//! Whom the guards trust, and what an answer takes on trust.

use std::collections::BTreeSet;

use podfence_policy::{Policy, constraints::Trust};
use serde::Serialize;

use super::Question;
use crate::{RbacSubject, text::some_of};

/// Whom one guard lets pass.
#[derive(Serialize)]
pub struct Trusted {
    /// Its key in the settings.
    pub guard: &'static str,
    /// Those that the settings name, by patterns, and those that have its right.
    pub subjects: BTreeSet<RbacSubject>,
}

/// Empty unless the input has ClusterRoles and their bindings.
pub fn trusted(question: &Question, policy: &Policy) -> Vec<Trusted> {
    let (settings, rbac) = (policy.settings(), &question.surroundings.rbac);
    let guards = [Trust::of_namespace_guard(settings), Trust::of_binding_guard(settings)];
    let mut all = Vec::new();
    for trust in guards.iter().flatten().filter(|_| rbac.is_known()) {
        let mut subjects = BTreeSet::from_iter(rbac.holders_of(trust.trusted_rights()).cloned());
        for (kind, patterns) in [("User", &trust.users), ("Group", &trust.groups)] {
            subjects.extend(patterns.0.iter().map(|name| RbacSubject {
                kind: kind.into(),
                name: name.clone(),
                namespace: String::new(),
            }));
        }
        all.push(Trusted { guard: trust.setting, subjects });
    }
    all
}

pub fn assumptions(question: &Question, policy: &Policy) -> Vec<String> {
    let settings = policy.settings();
    let mut all = vec![
        "The cluster enforces these settings in these namespaces; podfence audit --verify shows that".to_owned(),
        "No tenant may label or taint Nodes, or create Pods in an exempt namespace".into(),
        match question.surroundings.rbac.is_known() {
            true => "No tenant is among those whom a guard trusts, unless that shows above".into(),
            false => {
                "No tenant is trusted by a guard; with ClusterRoles and their bindings in the input, this says who is"
                    .into()
            }
        },
    ];
    let for_others =
        Vec::from_iter(settings.exceptions.iter().filter(|it| it.has_who()).map(|it| format!("{:?}", it.name)));
    if !for_others.is_empty() {
        all.push(format!("No tenant is a user of exception {}, unless that shows above", some_of(&for_others)));
    }
    let exempt = [&settings.exempt.users.0[..], &settings.exempt.groups.0].concat();
    if !exempt.is_empty() {
        all.push(format!("No tenant is an exempt user or in an exempt group: {}", some_of(&exempt)));
    }
    let classes = settings.pools.iter().flat_map(|pool| &pool.runtime_class_name);
    let unknown = Vec::from_iter(classes.filter(|name| !question.surroundings.has_runtime_class(name)));
    if !unknown.is_empty() {
        all.push(format!("RuntimeClass {} is not in the input, and adds no selector or toleration", some_of(&unknown)));
    }
    if question.only.is_some() {
        all.push("The namespaces that were not chosen reach none of these namespaces' Nodes".into());
    }
    all
}

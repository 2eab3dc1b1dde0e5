//! What an answer takes on trust.

use podfence_policy::{Policy, constraints::Trust};

use super::Question;
use crate::text::some_of;

pub fn assumptions(question: &Question, policy: &Policy) -> Vec<String> {
    let settings = policy.settings();
    let for_others: Vec<_> =
        settings.exceptions.iter().filter(|it| it.has_who()).map(|it| format!("{:?}", it.name)).collect();
    let exempt = [&settings.exempt.users.0[..], &settings.exempt.groups.0].concat();
    let classes = settings.pools.iter().flat_map(|pool| &pool.runtime_class_name);
    let unknown: Vec<_> = classes.filter(|name| !question.surroundings.has_runtime_class(name)).collect();
    let monitor = if question.settings["monitor"] == true { ", although they say monitor" } else { "" };
    let all = [
        (
            true,
            format!(
                "The cluster enforces these settings in these namespaces{monitor}; podfence audit --verify shows that"
            ),
        ),
        (
            true,
            "No tenant is trusted by a guard, or may label or taint Nodes, or create Pods in an exempt namespace"
                .into(),
        ),
        (
            Trust::of_binding_guard(settings).is_none(),
            "No tenant may create a Binding, since bindingGuard is off".into(),
        ),
        (
            Trust::of_namespace_guard(settings).is_none(),
            "No tenant may create or edit a Namespace, since namespaceGuard is off".into(),
        ),
        (
            !for_others.is_empty(),
            format!("No tenant is a user of exception {}, unless that shows above", some_of(&for_others)),
        ),
        (!exempt.is_empty(), format!("No tenant is an exempt user or in an exempt group: {}", some_of(&exempt))),
        (
            !unknown.is_empty(),
            format!("RuntimeClass {} is not in the input, and adds no selector or toleration", some_of(&unknown)),
        ),
        (!question.surroundings.node_pools().is_empty(), "Nodes that Karpenter has yet to start are like these".into()),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, assumption)| assumption).collect()
}

//! Exceptions that are wider than they look, or do nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    constraints::{Members, RuleSet, Trust},
    kubernetes::{
        labels::{self, Labels},
        namespace::NAME_LABEL,
        user::User,
    },
    settings::{Exception, Settings},
    text::Quoted,
};

pub fn about(exception: &Exception, settings: &Settings, rules: &RuleSet) -> Vec<String> {
    let idle = (!rules.is_touched_by(exception)).then(|| "lifts only rules that these settings do not use".to_owned());
    let is_by_label = exception.namespace_selector.iter().flat_map(labels::keys_of).any(|key| key != NAME_LABEL);
    let unguarded = (is_by_label && Trust::of_namespace_guard(settings).is_none()).then(|| {
        "goes by Namespace labels, so whoever may label a Namespace can claim it; remove namespaceGuard: false"
            .to_owned()
    });
    let notes = idle.into_iter().chain(width(exception)).chain(unguarded);
    notes.map(|note| format!("exception {} {note}", Quoted(&exception.name))).collect()
}

fn width(exception: &Exception) -> Option<String> {
    let stranger = User { username: "?".into(), groups: vec!["system:authenticated".into()] };
    let is_for_anyone = !exception.has_who() || exception.names(&stranger);
    let is_everywhere = Members::of_exception(exception).is_none_or(|Members { names, selector }| {
        names.matches("?") || selector.is_some_and(|selector| labels::keys_of(selector).next().is_none())
    });
    let takes_unlabelled = |selector: &LabelSelector| {
        let mut unlabelled = Labels::new();
        unlabelled.insert(NAME_LABEL.into(), "?".into());
        labels::selects(selector, &unlabelled)
    };
    let controller = User::controllers().find(|controller| exception.names(controller));

    if is_for_anyone && is_everywhere {
        let claim = match (&exception.daemon_sets, &exception.pod_selector) {
            (None, None) => "it covers every Pod",
            (None, Some(_)) => "any tenant can claim it by labelling a Pod",
            (Some(_), _) => "any tenant can claim it by naming a DaemonSet",
        };
        Some(format!("holds for everyone in every namespace, so {claim}"))
    } else if let Some(controller) = controller.filter(|_| !is_for_anyone) {
        let place = if is_everywhere { "every tenant" } else { "everyone in its namespaces" };
        Some(format!(
            "matches the controller {}, so it covers the Pods that it creates for {place}",
            Quoted(&controller.username)
        ))
    } else {
        let is_default = !is_everywhere && exception.namespace_selector.as_ref().is_some_and(takes_unlabelled);
        is_default.then(|| "matches a Namespace without labels, so every new Namespace starts under it".into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::Policy;

    fn notes(mut exception: Value, guard: Value) -> String {
        exception["name"] = "x".into();
        let mut settings = json!({"exceptions": [exception]});
        if !guard.is_null() {
            settings["namespaceGuard"] = guard;
        }
        Policy::new(&settings.to_string()).unwrap().settings().warnings().join("\n")
    }

    #[test]
    fn a_wide_exception_is_told_how_wide() {
        let not_first = json!({"matchExpressions": [{"key": "wave", "operator": "NotIn", "values": ["1"]}]});
        for (exception, expected) in [
            (json!({"namespaces": ["*"]}), "so it covers every Pod"),
            (json!({"groups": ["system:authenticated"], "podSelector": {}}), "can claim it by labelling a Pod"),
            (json!({"namespaceSelector": {}, "daemonSets": ["a"]}), "can claim it by naming a DaemonSet"),
            (json!({"groups": ["system:serviceaccounts"]}), "the Pods that it creates for every tenant"),
            (json!({"users": ["system:kube-*"], "namespaces": ["a"]}), "for everyone in its namespaces"),
            (json!({"namespaceSelector": not_first}), "every new Namespace starts under it"),
            (json!({"namespaces": ["a"], "daemonSets": null}), "exceptions[0].daemonSets is blank"),
            (json!({"namespaces": ["a"], "rules": ["nodeName"]}), "lifts only rules that these settings do not use"),
        ] {
            let notes = notes(exception, json!({}));
            assert!(notes.contains(expected) && notes.lines().count() == 1, "{expected}: {notes}");
        }
    }

    #[test]
    fn a_narrow_one_gets_no_note_unless_its_label_is_unguarded() {
        let by_label = json!({"namespaceSelector": {"matchLabels": {"wave": "later"}}});
        assert_eq!(notes(json!({"users": ["system:serviceaccount:storage:*"]}), Value::Null), "");
        assert_eq!(notes(by_label.clone(), Value::Null), "");
        assert!(notes(by_label, false.into()).ends_with("remove namespaceGuard: false"));
    }
}

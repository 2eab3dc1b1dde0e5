//! One form for settings that mean the same.
//!
//! Records in clusters are checked against digests of this form, so it must not change for settings that a release has
//! accepted. Whatever is not listed here is kept as it is written, which at worst tells equal settings apart.

use podfence_policy::{
    constraints::Trust,
    settings::{Exempt, Rule, Selector, Settings},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Lists in which neither the order nor a repetition means anything, by their key.
const SETS: [&str; 17] = [
    "allowedNodeLabels",
    "allowedPriorityClasses",
    "daemonSets",
    "exceptImages",
    "groups",
    "matchExpressions",
    "namespaces",
    "plugins",
    "replaces",
    "resources",
    "rules",
    "trustedGroups",
    "trustedUsers",
    "users",
    "values",
    "zoneIds",
    "zones",
];

/// Whether the value at `path` says no more than its absence. A path leaves out the positions in lists.
fn is_default(path: &str, value: &Value) -> bool {
    let key = path.rsplit('.').next().unwrap_or(path);
    let default = match path {
        "compatibility" => json!("safe"),
        "plugins" => json!(["AlwaysPullImages", "PodNodeSelector", "PodTolerationRestriction"]),
        "namespaceGuard" | "exempt.kubeSystem" => json!(true),
        "denyNodeName" | "mutateDaemonSets" | "pools.exclusive" | "pools.onRequest.resourceClaims" => json!(false),
        "namespaceGuard.clusterWide" | "bindingGuard.clusterWide" => json!(false),
        "podNodeSelector" | "podTolerationRestriction" | "alwaysPullImages" | "exempt" | "podSecurity" => json!({}),
        "podNodeSelector.clusterDefaultNodeSelector" | "podNodeSelector.whitelists" | "pools.nodeAffinity" => json!({}),
        "pools" | "exceptions" | "alwaysPullImages.exceptImages" => json!([]),
        "exempt.namespaces" | "exempt.users" | "exempt.groups" => json!([]),
        "podTolerationRestriction.default" | "podTolerationRestriction.whitelist" => json!([]),
        "pools.namespaces" | "pools.zones" | "pools.zoneIds" | "pools.taints" => json!([]),
        "pools.onRequest.resources" | "pools.onRequest.replaces" => json!([]),
        "pools.taints.value" => json!(""),
        "exceptions.mode" => json!("skip"),
        "exceptions.rules" => sorted(Rule::ALL.iter().map(|rule| rule.name().into()).collect()),
        _ if key == "matchLabels" => json!({}),
        _ if key == "matchExpressions" && path.contains("Selector.matchExpressions") && !path.contains("Affinity") => {
            json!([])
        }
        _ => Value::Null,
    };
    value.is_null() || *value == default
}

/// `understood` is what the policy made of `written`.
pub fn canonical(written: &Value, understood: &Settings) -> Value {
    let mut settings = written.clone();
    json_patch::merge(&mut settings, &json!({"phase": null, "monitor": null}));

    let mut exempt = understood.exempt.namespaces.0.clone();
    exempt.retain(|name| name != Exempt::KUBE_SYSTEM);
    let has_kube_system = understood.exempt.has_namespace(Exempt::KUBE_SYSTEM);
    json_patch::merge(&mut settings, &json!({"exempt": {"namespaces": exempt, "kubeSystem": has_kube_system}}));

    if understood.pools.iter().any(|pool| pool.exclusive) {
        settings["denyNodeName"] = Value::Null;
    }
    let guards_bindings = Trust::of_binding_guard(understood).is_some();
    if settings["bindingGuard"].is_boolean() && guards_bindings == understood.denies_node_name() {
        settings["bindingGuard"] = Value::Null;
    }
    let mut settings = normalised("", settings, understood);
    settings.sort_all_objects();
    settings
}

fn normalised(path: &str, value: Value, understood: &Settings) -> Value {
    let is_selector = matches!(path, "pools.nodeSelector" | "podNodeSelector.clusterDefaultNodeSelector")
        || path.starts_with("podNodeSelector.whitelists.");
    if is_selector {
        return Selector::deserialize(&value).map_or(value, |selector| json!(selector.0));
    }
    match value {
        // Users choose these keys, so none of them is a setting.
        Value::Object(_) if path.ends_with(".matchLabels") => value,
        Value::Object(members) => {
            let mut kept = json!({});
            for (key, member) in members {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                let member = normalised(&path, member, understood);
                if path.starts_with("podNodeSelector.whitelists.") || !is_default(&path, &member) {
                    kept[key] = member;
                }
            }
            kept
        }
        Value::Array(items) => {
            let items = items.into_iter().map(|item| normalised(path, item, understood)).collect();
            if is_a_set(path, understood) { sorted(items) } else { items.into() }
        }
        scalar => scalar,
    }
}

fn is_a_set(path: &str, understood: &Settings) -> bool {
    // `allowedNodeLabels` knows the requirements that a Pod was given by their exact form.
    let is_given_to_pods = path.starts_with("pools.zone") || path.starts_with("pools.nodeAffinity");
    let is_compared_in_order = is_given_to_pods && understood.allowed_node_labels.is_some();
    SETS.contains(&path.rsplit('.').next().unwrap_or(path)) && !is_compared_in_order
}

fn sorted(mut items: Vec<Value>) -> Value {
    items.iter_mut().for_each(Value::sort_all_objects);
    items.sort_by_cached_key(Value::to_string);
    items.dedup();
    items.into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::Settings;

    fn digest(settings: &Value) -> String {
        Settings::from_json(settings.clone()).unwrap().digest()
    }

    fn pool(more: Value) -> Value {
        let taints = json!([{"key": "pool", "effect": "NoSchedule"}]);
        let mut pool = json!({"name": "blue", "namespaces": ["a", "b"], "nodeSelector": "a=1,b=2", "taints": taints});
        json_patch::merge(&mut pool, &more);
        json!({"pools": [pool]})
    }

    fn with(mut settings: Value, more: Value) -> Value {
        json_patch::merge(&mut settings, &more);
        settings
    }

    #[test]
    fn settings_that_mean_the_same_have_one_digest() {
        let exclusive = pool(json!({"exclusive": true}));
        let exception = |more| json!({"exceptions": [with(json!({"name": "e", "namespaces": ["a"]}), more)]});
        let all_rules = json!(["priority", "placement", "tolerations", "nodeName", "imagePull"]);
        for (plain, spelt_out) in [
            (
                json!({}),
                json!({"compatibility": "safe", "phase": "validate", "pools": [], "podSecurity": {"warn": null}}),
            ),
            (json!({}), json!({"plugins": ["PodTolerationRestriction", "PodNodeSelector", "AlwaysPullImages"]})),
            (json!({}), json!({"namespaceGuard": true, "bindingGuard": false, "denyNodeName": false})),
            (json!({}), json!({"exempt": {"namespaces": ["kube-system"], "kubeSystem": false, "users": []}})),
            (json!({}), json!({"podNodeSelector": {"clusterDefaultNodeSelector": ""}})),
            (pool(json!({})), pool(json!({"namespaces": ["b", "a", "b"], "nodeSelector": {"b": "2", "a": "1"}}))),
            (pool(json!({})), pool(json!({"exclusive": false, "zones": [], "nodeAffinity": {}}))),
            (exclusive.clone(), with(exclusive, json!({"denyNodeName": true, "bindingGuard": true}))),
            (exception(json!({})), exception(json!({"mode": "skip", "rules": all_rules}))),
        ] {
            assert_eq!(digest(&plain), digest(&spelt_out), "{spelt_out}");
        }
    }

    #[test]
    fn an_empty_value_or_an_order_that_means_something_is_kept() {
        let all = [
            json!({}),
            json!({"plugins": []}),
            json!({"allowedNodeLabels": []}),
            json!({"allowedPriorityClasses": []}),
            json!({"namespaceGuard": {}}),
            json!({"namespaceGuard": false}),
            json!({"bindingGuard": {}}),
            json!({"bindingGuard": true}),
            json!({"exempt": {"kubeSystem": false}}),
            json!({"podNodeSelector": {"whitelists": {"matchLabels": ""}}}),
            pool(json!({})),
            pool(json!({"onRequest": {}})),
            with(pool(json!({"zones": ["a", "b"]})), json!({"allowedNodeLabels": []})),
            with(pool(json!({"zones": ["b", "a"]})), json!({"allowedNodeLabels": []})),
            pool(json!({"namespaceSelector": {}})),
            pool(json!({"exclusive": true})),
            with(pool(json!({"exclusive": true})), json!({"bindingGuard": false})),
        ];
        let digests = std::collections::BTreeSet::from_iter(all.iter().map(digest));
        assert_eq!(digests.len(), all.len());
    }

    #[test]
    fn the_form_stays_as_it_was_released() {
        let canonical = Settings::from_json(pool(json!({"exclusive": true}))).unwrap().canonical();
        let pool = r#"{"exclusive":true,"name":"blue","namespaces":["a","b"],"nodeSelector":{"a":"1","b":"2"},"taints":[{"effect":"NoSchedule","key":"pool"}]}"#;
        assert_eq!(canonical.to_string(), format!(r#"{{"pools":[{pool}]}}"#));
    }
}

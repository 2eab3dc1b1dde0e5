//! Refuses pools that cannot work, alone or together.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm};
use serde::de::Error;

use super::{
    OnRequest, Pool,
    check::{
        Checked, check_label_selector, check_length, check_name, check_requirement, each, inside, listed, require,
        valid,
    },
    variables,
};
use crate::{
    json::Unreadable,
    kubernetes::{
        affinity::{self, Conjunction},
        labels::{self, Labels},
        tolerations::Taint,
    },
    limits,
    text::Quoted,
};

pub fn check_pools(pools: &[Pool]) -> Checked {
    let mut names = BTreeSet::new();
    let mut owners = BTreeMap::new();
    each("pools", pools, |pool| {
        check_name(&pool.name, "pool", &mut names)?;
        check_pool(pool)?;
        each("taints", &pool.taints, |taint| {
            // A variable may give any value, so it stands for all of its key.
            let claim = if variables::is_variable(&taint.value) {
                taint.key.clone()
            } else {
                [&taint.key, &taint.value, taint.effect.name()].join(" ")
            };
            check_not_shared(taint, pool, owners.entry(claim).or_insert(pool))
        })
    })?;
    check_reservations(pools)?;
    let mut replaces = BTreeMap::new();
    replaces.extend(pools.iter().filter_map(|pool| Some((pool.name.as_str(), pool.on_request.as_ref()?))));
    let mut cleared = BTreeSet::new();
    each("pools", pools, |pool| {
        let Some(OnRequest { replaces: replaced, .. }) = &pool.on_request else { return Ok(()) };
        let checked = each("replaces", replaced, |name| match names.contains(name.as_str()) && *name != pool.name {
            true => Ok(()),
            false => Err(Unreadable::custom(format_args!("{} is not the name of another pool", Quoted(name)))),
        });
        inside("onRequest", checked.and_then(|()| check_no_cycle(&pool.name, &replaces, &mut cleared)))
    })
}

/// One pool would send its Pods to the very nodes that the other keeps them off.
fn check_reservations(pools: &[Pool]) -> Checked {
    let claim = |key: &str, value: &str| [key, if variables::is_variable(value) { "*" } else { value }].join("=");
    let mut owners = BTreeMap::new();
    for pool in pools {
        pool.reservation().into_iter().for_each(|(key, value)| _ = owners.entry(claim(key, value)).or_insert(pool));
    }
    each("pools", if owners.is_empty() { &[] } else { pools }, |pool| {
        // A variable that it does not reserve is held to the other pool's value for each Namespace.
        let labels = pool.node_selector.iter().flat_map(|selector| &selector.0);
        let mut labels =
            labels.filter(|(key, value)| !variables::is_variable(value) || pool.reserved_label.as_ref() == Some(key));
        labels.try_for_each(|(key, value)| match owners.get(&claim(key, value)).filter(|it| it.name != pool.name) {
            None => Ok(()),
            Some(owner) => valid(
                "nodeSelector",
                Err(format!("{key}={value} is reserved by pool {}; use another label", Quoted(&owner.name))),
            ),
        })
    })
}

/// One pool would hand out the very toleration that the other refuses.
fn check_not_shared(taint: &Taint, pool: &Pool, owner: &Pool) -> Checked {
    if owner.name == pool.name || !(owner.exclusive || pool.exclusive) {
        return Ok(());
    }
    let owner = Quoted(&owner.name);
    Err(Unreadable::custom(match variables::is_variable(&taint.value) {
        true => format!("pool {owner} has a variable in a taint with the key {} too; use another key", taint.key),
        false => format!(
            "{taint} is also a taint of pool {owner}, and an exclusive pool cannot share one; \
             move it to a pool of its own that is not exclusive and has the members of both"
        ),
    }))
}

/// A Pod that asked for all pools of a cycle would be placed by none. `cleared` are known to lead to no cycle.
fn check_no_cycle<'a>(
    start: &'a str,
    replaces: &BTreeMap<&str, &'a OnRequest>,
    cleared: &mut BTreeSet<&'a str>,
) -> Checked {
    let next_of = |name| replaces.get(name).map_or(&[][..], |it| &it.replaces).iter();
    let (mut path, mut entered) = (vec![(start, next_of(start))], BTreeSet::new());
    entered.insert(start);
    while let Some((name, rest)) = path.last_mut() {
        match rest.next().map(String::as_str) {
            None => {
                cleared.insert(name);
                path.pop();
            }
            Some(next) if cleared.contains(next) => {}
            Some(next) if entered.insert(next) => path.push((next, next_of(next))),
            Some(next) => {
                let cycle = format!("pools {} and {} replace each other in a cycle", Quoted(name), Quoted(next));
                return valid("replaces", Err(cycle + "; remove one of its entries"));
            }
        }
    }
    Ok(())
}

fn check_pool(pool: &Pool) -> Checked {
    let has_members = !pool.namespaces.0.is_empty() || pool.namespace_selector.is_some();
    require(has_members, "namespaces", "the pool has no members; set namespaces or namespaceSelector")?;
    inside("namespaceSelector", pool.namespace_selector.iter().try_for_each(check_label_selector))?;

    require(pool.zones.is_empty() || pool.zone_ids.is_empty(), "zoneIds", "set zones or zoneIds, not both")?;
    for (key, zones) in [("zones", &pool.zones), ("zoneIds", &pool.zone_ids)] {
        each(key, zones, |zone| match zone.as_str() {
            "" => Err(Unreadable::custom("is empty")),
            zone => variables::check_value(zone).map_err(Unreadable::custom),
        })?;
    }
    inside("nodeAffinity", check_affinity(&pool.node_affinity))?;
    if !pool.has_variables() && !has_possible_nodes(pool) {
        return Err(Unreadable::custom("no node can meet its nodeSelector, nodeAffinity and zones at once"));
    }

    check_length("taints", pool.taints.len(), limits::TOLERATIONS)?;
    each("taints", &pool.taints, |taint| {
        valid("key", variables::check_key(&taint.key))?;
        valid("value", variables::check_value(&taint.value))
    })?;
    let can_repel = !pool.exclusive || pool.taints.iter().any(Taint::repels) || pool.reserved_label.is_some();
    require(
        can_repel,
        "exclusive",
        "needs taints with effect NoSchedule or NoExecute to keep other Pods off, or a reservedLabel",
    )?;
    if pool.reserved_label.is_some() {
        require(pool.reservation().is_some(), "reservedLabel", "must be a key of the pool's nodeSelector")?;
        require(pool.exclusive, "reservedLabel", "needs exclusive: true")?;
    }
    let is_a_name = pool.runtime_class_name.as_deref().is_none_or(labels::is_dns_subdomain);
    require(is_a_name, "runtimeClassName", "must be the name of a RuntimeClass, such as gvisor")?;
    inside("onRequest", pool.on_request.iter().try_for_each(|on_request| check_on_request(on_request, pool)))
}

fn check_on_request(
    OnRequest { resources, resource_claims: _, pod_selector, replaces }: &OnRequest,
    pool: &Pool,
) -> Checked {
    each("resources", resources, |name| match labels::is_key(&name.replace('*', "a")) {
        true => Ok(()),
        false => Err(Unreadable::custom(format_args!("{} is no resource name, such as nvidia.com/gpu", Quoted(name)))),
    })?;
    inside("podSelector", pod_selector.iter().try_for_each(check_label_selector))?;
    let confines = pool.node_selector.as_ref().is_some_and(|it| !it.0.is_empty()) || !pool.required_terms().is_empty();
    require(
        replaces.is_empty() || confines,
        "replaces",
        "would let a Pod that asks run on any node; give this pool a nodeSelector, required nodeAffinity or zones",
    )
}

fn has_possible_nodes(pool: &Pool) -> bool {
    let (lists, none) = (pool.required_terms(), Labels::new());
    let selector = pool.node_selector.as_ref().map_or(&none, |selector| &selector.0);
    // Only the first list, the written one, can have several terms.
    lists.split_first().is_none_or(|(first, zones)| {
        let in_zones = zones.iter().flatten().fold(Conjunction::default(), |all, zone| all.and(zone));
        first.iter().any(|term| in_zones.and(term).can_match(selector))
    })
}

fn check_affinity(affinity: &NodeAffinity) -> Checked {
    if let Some(required) = &affinity.required_during_scheduling_ignored_during_execution {
        let (key, terms) = ("nodeSelectorTerms", &required.node_selector_terms);
        let checked = require(!terms.is_empty(), key, "needs at least one term")
            .and_then(|()| check_length(key, terms.len(), limits::AFFINITY_TERMS))
            .and_then(|()| each(key, terms, check_term));
        inside(affinity::REQUIRED, checked)?;
    }
    each(affinity::PREFERRED, listed(&affinity.preferred_during_scheduling_ignored_during_execution), |preferred| {
        require((1..=100).contains(&preferred.weight), "weight", "must be from 1 to 100")?;
        inside("preference", check_term(&preferred.preference))
    })
}

fn check_term(term: &NodeSelectorTerm) -> Checked {
    require(!affinity::is_empty(term), "matchExpressions", "is missing, and an empty term matches no node")?;
    each("matchExpressions", listed(&term.match_expressions), |NodeSelectorRequirement { key, operator, values }| {
        check_requirement(key, operator, &examples(values)?, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    })?;
    each("matchFields", listed(&term.match_fields), |NodeSelectorRequirement { key, operator, values }| {
        require(key == "metadata.name", "key", "must be metadata.name")?;
        require(matches!(operator.as_str(), "In" | "NotIn"), "operator", "must be In or NotIn")?;
        require(
            matches!(&examples(values)?[..], [name] if labels::is_dns_subdomain(name)),
            "values",
            "must be one node name",
        )
    })
}

fn examples(values: &Option<Vec<String>>) -> Result<Vec<String>, Unreadable> {
    let mut examples = Vec::new();
    each("values", listed(values), |value| {
        examples.push(variables::example(value).map_err(Unreadable::custom)?);
        Ok(())
    })?;
    Ok(examples)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::settings_error as error;

    #[test]
    fn a_pool_that_cannot_work_is_refused_with_its_path() {
        let taint = json!({"key": "a", "effect": "NoSchedule"});
        let sound = json!({"name": "p", "namespaces": ["a"], "zones": ["x"], "taints": [taint], "exclusive": true});
        assert_eq!(error(json!({"pools": [sound]})), None);
        for (key, value, expected) in [
            ("name", json!(""), "pools[0].name: is missing"),
            ("namespaces", json!([]), "pools[0].namespaces: the pool has no members"),
            ("zoneIds", json!(["y"]), "pools[0].zoneIds: set zones or zoneIds"),
            ("nodeSelector", json!("topology.kubernetes.io/zone=y"), "pools[0]: no node can meet"),
            ("taints", json!([]), "pools[0].exclusive: needs taints"),
            ("zones", json!(["$(namespace.zone)"]), "pools[0].zones[0]: $(namespace.zone) is no variable"),
            ("nodeSelector", json!("$(namespace.name)=a"), "pools[0].nodeSelector: \"$(namespace.name)\" is a key"),
            ("onRequest", Value::Null, "pools[0].onRequest: is blank; write {}"),
            ("onRequest", json!({"resources": ["a b"]}), "pools[0].onRequest.resources[0]: \"a b\" is no resource"),
            ("onRequest", json!({"replaces": ["p"]}), "pools[0].onRequest.replaces[0]: \"p\" is not the name of"),
        ] {
            let mut pool = sound.clone();
            pool[key] = value;
            let error = error(json!({"pools": [pool]})).unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn replacing_must_leave_a_pod_confined() {
        let pool = |name: &str, selector: &str, replaces: &[&str]| json!({"name": name, "namespaces": ["a"], "nodeSelector": selector, "onRequest": {"replaces": replaces}});
        let with = |last| error(json!({"pools": [pool("a", "k=a", &["b", "c"]), pool("b", "k=b", &["c"]), last]}));
        assert_eq!(with(pool("c", "", &[])), None);
        assert!(with(pool("c", "k=c", &["a"])).unwrap().contains("\"c\" and \"a\" replace each other"));
        assert!(with(pool("c", "", &["a"])).unwrap().contains("run on any node"));
    }

    #[test]
    fn a_key_takes_one_variable_and_any_fixed_values() {
        let pool = |name: &str, value: &str| {
            let taints = json!([{"key": "k", "value": value, "effect": "NoSchedule"}]);
            json!({"name": name, "namespaces": ["*"], "taints": taints, "exclusive": true})
        };
        let beside = |value| error(json!({"pools": [pool("a", "$(namespace.name)"), pool("b", value)]}));
        assert_eq!(beside("gpu"), None);
        assert!(beside("x$(namespace.name)").unwrap().contains("has a variable in a taint with the key k too"));
    }
}

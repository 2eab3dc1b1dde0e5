//! Refuses settings that cannot work.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use k8s_openapi::{
    api::core::v1::{NodeAffinity, NodeSelectorRequirement, NodeSelectorTerm, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde::de::Error;

use super::{Exception, Patterns, Pool, Settings, Spelling};
use crate::{
    json::{Json, Unreadable},
    kubernetes::{
        affinity::{self, Conjunction},
        labels::{self, Labels},
        tolerations::{self, Taint},
    },
    limits,
    text::Quoted,
};

/// Why settings were refused.
#[derive(Debug)]
pub struct SettingsError {
    /// The offending key, such as `pools[2].zones`. Empty when the whole document is at fault.
    pub path: String,
    /// What is wrong with it.
    pub problem: String,
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = if self.path.is_empty() { "settings" } else { &self.path };
        write!(f, "{place}: {}", self.problem)
    }
}

impl std::error::Error for SettingsError {}

impl From<Unreadable> for SettingsError {
    fn from(error: Unreadable) -> Self {
        let (path, problem) = error.into_parts();
        Self { path, problem }
    }
}

type Checked = Result<(), Unreadable>;

fn require(holds: bool, key: &str, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(Unreadable::custom(problem).under(key)) }
}

fn valid(key: &str, result: Result<(), String>) -> Checked {
    result.map_err(|problem| Unreadable::custom(problem).under(key))
}

fn each<'a, T>(key: &str, items: &'a [T], mut check: impl FnMut(&'a T) -> Checked) -> Checked {
    let mut indexed = items.iter().enumerate();
    indexed.try_for_each(|(index, item)| check(item).map_err(|error| error.in_item(index).under(key)))
}

fn inside(key: &str, result: Checked) -> Checked {
    result.map_err(|error| error.under(key))
}

fn listed<T>(items: &Option<Vec<T>>) -> &[T] {
    items.as_deref().unwrap_or_default()
}

impl Settings {
    pub(crate) fn read(json: &Json) -> Result<Self, SettingsError> {
        if json.is_null() {
            return Ok(Self::default());
        }
        let mut settings: Self = json.read_exactly()?;
        settings.spelling = Spelling::of(json);
        let restriction = &settings.pod_toleration_restriction;
        let lists = [("default", &restriction.default), ("whitelist", &restriction.whitelist)];
        for (key, list) in lists {
            inside("podTolerationRestriction", check_tolerations(key, list))?;
        }
        check_pools(&settings.pools)?;
        check_exceptions(&settings.exceptions)?;
        Ok(settings)
    }
}

impl Spelling {
    fn of(settings: &Json) -> Self {
        let mut spelling = Self::default();
        let Json::Object(members) = settings else { return spelling };
        for (key, value) in members {
            match (key.as_ref(), value) {
                ("namespaceGuard", Json::Null) => spelling.has_blank_guard = true,
                ("denyNodeName", Json::Bool(false)) => spelling.allows_node_name = true,
                ("exceptions", Json::Array(exceptions)) => {
                    for (index, exception) in exceptions.iter().enumerate() {
                        let Json::Object(members) = exception else { continue };
                        let blank = members.iter().filter(|(key, value)| key != "mode" && value.is_null());
                        spelling.blank_conditions.extend(blank.map(|(key, _)| format!("exceptions[{index}].{key}")));
                    }
                }
                _ => {}
            }
        }
        spelling
    }
}

fn check_name<'a>(name: &'a str, noun: &str, taken: &mut BTreeSet<&'a str>) -> Checked {
    if name.is_empty() {
        return valid("name", Err(format!("is missing; every {noun} needs one")));
    }
    if !taken.insert(name) {
        return valid("name", Err(format!("another {noun} is already named {}; give each its own name", Quoted(name))));
    }
    Ok(())
}

fn check_exceptions(exceptions: &[Exception]) -> Checked {
    // Reading an empty list as no condition would widen the exception without a word.
    const EMPTY: &str = "is empty, so the exception matches nothing; list something, or remove the key";
    let count = |patterns: &Option<Patterns>| patterns.as_ref().map_or(0, |patterns| patterns.0.len());
    let mut names = BTreeSet::new();
    each("exceptions", exceptions, |exception| {
        let Exception { name, namespaces, namespace_selector, users, groups, daemon_sets, pod_selector, .. } =
            exception;
        check_name(name, "exception", &mut names)?;
        if !exception.has_where() && !exception.has_who() {
            return Err(Unreadable::custom(
                "any tenant could claim this exception; say where it holds, with namespaces or namespaceSelector, \
                 or for whom, with users or groups",
            ));
        }
        require(!exception.has_where() || count(namespaces) > 0 || namespace_selector.is_some(), "namespaces", EMPTY)?;
        let who = if users.is_some() { "users" } else { "groups" };
        require(!exception.has_who() || count(users) + count(groups) > 0, who, EMPTY)?;
        require(daemon_sets.is_none() || count(daemon_sets) > 0, "daemonSets", EMPTY)?;
        require(
            !exception.lifted_rules().is_empty(),
            "rules",
            "is empty; list some, or remove the key to lift all four",
        )?;
        inside("namespaceSelector", namespace_selector.iter().try_for_each(check_label_selector))?;
        inside("podSelector", pod_selector.iter().try_for_each(check_label_selector))
    })
}

fn check_tolerations(key: &str, list: &[Toleration]) -> Checked {
    check_length(key, list.len(), limits::TOLERATIONS)?;
    each(key, list, |toleration| tolerations::check(toleration).map_err(Unreadable::custom))
}

fn check_length(key: &str, length: usize, limit: usize) -> Checked {
    if length <= limit {
        return Ok(());
    }
    valid(key, Err(format!("has {length} entries, over the limit of {limit}")))
}

fn check_pools(pools: &[Pool]) -> Checked {
    let mut names = BTreeSet::new();
    let mut owners = BTreeMap::<&Taint, &Pool>::new();
    each("pools", pools, |pool| {
        check_name(&pool.name, "pool", &mut names)?;
        check_pool(pool)?;
        // One pool would hand out the very toleration that the other refuses.
        each("taints", &pool.taints, |taint| match *owners.entry(taint).or_insert(pool) {
            owner if owner.name != pool.name && (owner.exclusive || pool.exclusive) => {
                Err(Unreadable::custom(format_args!(
                    "{taint} is also a taint of pool {}, and an exclusive pool cannot share one; \
                     move it to a pool of its own that is not exclusive and has the members of both",
                    Quoted(&owner.name)
                )))
            }
            _ => Ok(()),
        })
    })
}

fn check_pool(pool: &Pool) -> Checked {
    let has_members = !pool.namespaces.0.is_empty() || pool.namespace_selector.is_some();
    require(has_members, "namespaces", "the pool has no members; set namespaces or namespaceSelector")?;
    inside("namespaceSelector", pool.namespace_selector.iter().try_for_each(check_label_selector))?;

    require(pool.zones.is_empty() || pool.zone_ids.is_empty(), "zoneIds", "set zones or zoneIds, not both")?;
    for (key, zones) in [("zones", &pool.zones), ("zoneIds", &pool.zone_ids)] {
        each(key, zones, |zone| match zone.as_str() {
            "" => Err(Unreadable::custom("is empty")),
            zone => labels::check_value(zone).map_err(Unreadable::custom),
        })?;
    }
    inside("nodeAffinity", check_affinity(&pool.node_affinity))?;
    if !has_possible_nodes(pool) {
        return Err(Unreadable::custom("no node can meet its nodeSelector, nodeAffinity and zones at once"));
    }

    check_length("taints", pool.taints.len(), limits::TOLERATIONS)?;
    each("taints", &pool.taints, |taint| {
        valid("key", labels::check_key(&taint.key))?;
        valid("value", labels::check_value(&taint.value))
    })?;
    let can_repel = !pool.exclusive || pool.taints.iter().any(Taint::repels);
    require(can_repel, "exclusive", "needs taints with effect NoSchedule or NoExecute to keep other Pods off")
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

fn check_label_selector(selector: &LabelSelector) -> Checked {
    valid("matchLabels", selector.match_labels.iter().try_for_each(labels::check))?;
    each("matchExpressions", listed(&selector.match_expressions), |wanted| {
        check_requirement(
            &wanted.key,
            &wanted.operator,
            listed(&wanted.values),
            &["In", "NotIn", "Exists", "DoesNotExist"],
        )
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
        check_requirement(key, operator, listed(values), &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
    })?;
    each("matchFields", listed(&term.match_fields), |NodeSelectorRequirement { key, operator, values }| {
        require(key == "metadata.name", "key", "must be metadata.name")?;
        require(matches!(operator.as_str(), "In" | "NotIn"), "operator", "must be In or NotIn")?;
        require(matches!(listed(values), [name] if labels::is_dns_subdomain(name)), "values", "must be one node name")
    })
}

fn check_requirement(key: &str, operator: &str, values: &[String], operators: &'static [&'static str]) -> Checked {
    valid("key", labels::check_key(key))?;
    if !operators.contains(&operator) {
        return Err(Unreadable::unknown_variant(operator, operators).under("operator"));
    }
    match operator {
        "In" | "NotIn" => require(!values.is_empty(), "values", "In and NotIn need at least one value"),
        "Gt" | "Lt" => {
            let is_number = matches!(values, [value] if value.parse::<i64>().is_ok());
            require(is_number, "values", "Gt and Lt need exactly one whole number")
        }
        _ => require(values.is_empty(), "values", "Exists and DoesNotExist take no values"),
    }?;
    each("values", values, |value| labels::check_value(value).map_err(Unreadable::custom))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{json::Shape, settings::Settings};

    fn error(settings: Value) -> Option<String> {
        let text = settings.to_string();
        Settings::read(&super::Json::parse(&text, Shape::Everything).unwrap()).err().map(|error| error.to_string())
    }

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
        ] {
            let mut pool = sound.clone();
            pool[key] = value;
            let error = error(json!({"pools": [pool]})).unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn an_exception_that_cannot_work_is_refused_with_the_fix() {
        let sound = json!({"name": "x", "namespaces": ["a"], "rules": ["nodeName"]});
        assert_eq!(error(json!({"exceptions": [sound]})), None);
        assert!(error(json!({"exceptions": [sound, sound]})).unwrap().contains("already named \"x\""));
        for (key, value, expected) in [
            ("rules", json!(["placment"]), ".rules[0]: unknown value \"placment\"; did you mean \"placement\"?"),
            ("rules", json!([]), ".rules: is empty"),
            ("namespaces", Value::Null, ": any tenant could claim this exception; say where"),
            ("namespaces", json!([]), ".namespaces: is empty"),
            ("users", json!([]), ".users: is empty"),
            ("daemonSets", json!([]), ".daemonSets: is empty"),
            ("podSelector", json!({"matchLabels": {"a b": "c"}}), ".podSelector.matchLabels: \"a b\" is not"),
        ] {
            let mut exception = sound.clone();
            exception[key] = value;
            let error = error(json!({"exceptions": [exception]})).unwrap();
            assert!(error.starts_with(&format!("exceptions[0]{expected}")), "{error}");
        }
    }
}

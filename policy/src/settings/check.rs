//! Refuses settings that cannot work.

use std::{collections::BTreeSet, fmt};

use k8s_openapi::{api::core::v1::Toleration, apimachinery::pkg::apis::meta::v1::LabelSelector};
use serde::de::Error;

use super::{Exception, Patterns, Selector, Settings, Spelling, check_pools::check_pools, variables};
use crate::{
    json::{Json, Unreadable},
    kubernetes::{labels, tolerations},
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

pub(super) type Checked = Result<(), Unreadable>;

pub(super) fn require(holds: bool, key: &str, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(Unreadable::custom(problem).under(key)) }
}

pub(super) fn valid(key: &str, result: Result<(), String>) -> Checked {
    result.map_err(|problem| Unreadable::custom(problem).under(key))
}

pub(super) fn each<'a, T>(key: &str, items: &'a [T], mut check: impl FnMut(&'a T) -> Checked) -> Checked {
    let mut indexed = items.iter().enumerate();
    indexed.try_for_each(|(index, item)| check(item).map_err(|error| error.in_item(index).under(key)))
}

pub(super) fn inside(key: &str, result: Checked) -> Checked {
    result.map_err(|error| error.under(key))
}

pub(super) fn listed<T>(items: &Option<Vec<T>>) -> &[T] {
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
        inside("podNodeSelector", check_selectors(&settings))?;
        if let Some(index) = settings.spelling.blank_request {
            let blank = "is blank; write {} to place only the Pods that ask for the pool, or remove the key";
            return Err(Unreadable::custom(blank).under("onRequest").in_item(index).under("pools").into());
        }
        check_pools(&settings.pools)?;
        each("pools", &settings.pools, |pool| {
            let adds_to_a_list = pool.allowed_priority_classes.is_none() || settings.allowed_priority_classes.is_some();
            let problem = "adds to the setting allowedPriorityClasses, which is absent and so allows all; set that too";
            require(adds_to_a_list, "allowedPriorityClasses", problem)
        })?;
        each("allowedNodeLabels", settings.allowed_node_labels.as_ref().map_or(&[], |it| &it.0), |pattern| {
            let valid = variables::check_key(pattern);
            valid.or_else(
                |problem| if variables::is_variable(pattern) { Err(Unreadable::custom(problem)) } else { Ok(()) },
            )
        })?;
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
                (key @ ("allowedNodeLabels" | "allowedPriorityClasses"), Json::Null) => {
                    spelling.blank_keys.push(key.into());
                }
                ("pools", Json::Array(pools)) => {
                    let is_blank = |(key, value): &(_, Json)| key == "onRequest" && value.is_null();
                    spelling.blank_request =
                        pools.iter().position(|pool| matches!(pool, Json::Object(pool) if pool.iter().any(is_blank)));
                }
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

pub(super) fn check_name<'a>(name: &'a str, noun: &str, taken: &mut BTreeSet<&'a str>) -> Checked {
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

fn check_selectors(settings: &Settings) -> Checked {
    let check = |key: &str, selector: &Selector| {
        let is_fixed = !selector.0.values().any(|value| variables::is_variable(value));
        require(is_fixed, key, "has a variable, which may stand only in a pool")
    };
    let written = &settings.pod_node_selector;
    check("clusterDefaultNodeSelector", &written.cluster_default_node_selector)?;
    inside("whitelists", written.whitelists.iter().try_for_each(|(name, whitelist)| check(name, whitelist)))
}

fn check_tolerations(key: &str, list: &[Toleration]) -> Checked {
    check_length(key, list.len(), limits::TOLERATIONS)?;
    each(key, list, |toleration| tolerations::check(toleration).map_err(Unreadable::custom))
}

pub(super) fn check_length(key: &str, length: usize, limit: usize) -> Checked {
    if length <= limit {
        return Ok(());
    }
    valid(key, Err(format!("has {length} entries, over the limit of {limit}")))
}

pub(super) fn check_label_selector(selector: &LabelSelector) -> Checked {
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

pub(super) fn check_requirement(
    key: &str,
    operator: &str,
    values: &[String],
    operators: &'static [&'static str],
) -> Checked {
    valid("key", variables::check_key(key))?;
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

    use crate::testing::settings_error as error;

    #[test]
    fn a_variable_outside_a_pool_is_refused() {
        let default = |value| json!({"podNodeSelector": {"clusterDefaultNodeSelector": {"a": value}}});
        assert_eq!(error(default("b")), None);
        assert!(error(default("$(namespace.name)")).unwrap().ends_with("may stand only in a pool"));
        assert!(error(json!({"allowedNodeLabels": ["$(namespace.name)"]})).unwrap().ends_with("only in a value"));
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

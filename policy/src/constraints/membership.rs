//! Which namespaces belong to which pools.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    kubernetes::labels::{self, Labels},
    settings::{Patterns, Pool},
};

/// A pool's place in the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolId(pub usize);

/// Some namespaces, by name or by labels. Either is enough.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub names: &'a Patterns,
    pub selector: Option<&'a LabelSelector>,
}

impl<'a> Members<'a> {
    pub fn of_pool(pool: &'a Pool) -> Self {
        Self { names: &pool.namespaces, selector: pool.namespace_selector.as_ref() }
    }

    /// Asks for the namespace's labels only if its name does not settle the matter.
    pub fn include<'n, E>(self, name: &str, labels: impl FnOnce() -> Result<&'n Labels, E>) -> Result<bool, E> {
        match self.selector {
            _ if self.names.matches(name) => Ok(true),
            Some(selector) => Ok(labels::selects(selector, labels()?)),
            None => Ok(false),
        }
    }
}

/// Pools by something that all their members show, so that a thousand tenants do not each try a
/// thousand pools.
#[derive(Clone, Debug, Default)]
pub struct MemberIndex {
    by_prefix: BTreeMap<String, Vec<PoolId>>,
    by_suffix: BTreeMap<String, Vec<PoolId>>,
    /// Under `key=value`, or under the empty string if their selector insists on no value.
    by_label: BTreeMap<String, Vec<PoolId>>,
    with_selector: usize,
}

impl MemberIndex {
    pub fn new(pools: &[Pool]) -> Self {
        let mut index = Self::default();
        for (position, pool) in pools.iter().enumerate() {
            for pattern in &pool.namespaces.0 {
                let prefix = pattern.split('*').next().unwrap_or_default();
                let suffix = pattern.rsplit('*').next().unwrap_or_default();
                let (shelf, key) = match prefix.len() >= suffix.len() {
                    true => (&mut index.by_prefix, prefix),
                    false => (&mut index.by_suffix, suffix),
                };
                shelf.entry(key.into()).or_default().push(PoolId(position));
            }
            if let Some(selector) = &pool.namespace_selector {
                index.with_selector += 1;
                for label in index.rarest_labels(selector) {
                    index.by_label.entry(label).or_default().push(PoolId(position));
                }
            }
        }
        index
    }

    /// Labels of which every Namespace that `selector` matches has one.
    fn rarest_labels(&self, selector: &LabelSelector) -> Vec<String> {
        let exact = selector.match_labels.iter().flatten().map(|(key, value)| (key, std::slice::from_ref(value)));
        let listed = selector.match_expressions.iter().flatten().filter(|requirement| requirement.operator == "In");
        let listed = listed.map(|requirement| (&requirement.key, requirement.values.as_deref().unwrap_or_default()));
        let choices =
            exact.chain(listed).map(|(key, values)| values.iter().map(|value| format!("{key}={value}")).collect());
        let crowd =
            |labels: &Vec<String>| labels.iter().filter_map(|label| self.by_label.get(label)).map(Vec::len).max();
        choices.min_by_key(crowd).unwrap_or_else(|| vec![String::new()])
    }

    /// The pools of a namespace, in the order of the settings.
    pub fn pools_of<'n, E>(
        &self,
        pools: &[Pool],
        name: &str,
        labels: impl Fn() -> Result<&'n Labels, E>,
    ) -> Result<Vec<PoolId>, E> {
        if pools.is_empty() {
            return Ok(Vec::new());
        }
        let mut candidates = BTreeSet::<PoolId>::new();
        for (prefix, suffix) in (0..=name.len()).filter_map(|middle| name.split_at_checked(middle)) {
            candidates.extend(self.by_prefix.get(prefix).into_iter().chain(self.by_suffix.get(suffix)).flatten());
        }
        let members = |id: &PoolId| pools.get(id.0).map(Members::of_pool);
        let settled =
            candidates.iter().filter_map(members).filter(|it| it.selector.is_some() && it.names.matches(name));
        if settled.count() < self.with_selector {
            for label in labels()?.iter().map(|(key, value)| format!("{key}={value}")).chain([String::new()]) {
                candidates.extend(self.by_label.get(&label).into_iter().flatten());
            }
        }
        let mut own = Vec::new();
        for id in candidates {
            if members(&id).map_or(Ok(false), |members| members.include(name, &labels))? {
                own.push(id);
            }
        }
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::testing::labels;

    #[test]
    fn the_index_finds_what_trying_every_pool_would() {
        let expression =
            |operator| json!({"matchExpressions": [{"key": "team", "operator": operator, "values": ["a", "b"]}]});
        let pools: Vec<Pool> = from_value(json!([
            {"namespaces": ["shop", "s*p"]},
            {"namespaces": ["shop-*"]},
            {"namespaces": ["*-db"], "namespaceSelector": {"matchLabels": {"env": "prod", "team": "a"}}},
            {"namespaces": ["*o*"]},
            {"namespaceSelector": {"matchLabels": {"env": "prod", "team": "b"}}},
            {"namespaceSelector": expression("In")},
            {"namespaceSelector": expression("NotIn")},
        ]))
        .unwrap();
        let index = MemberIndex::new(&pools);
        for name in ["", "shop", "shop-db", "sop", "web"] {
            for own in ["", "team=a", "env=prod,team=a", "env=prod,team=b", "team=c"].map(labels) {
                let get = || Ok::<_, ()>(&own);
                let expected = (0..pools.len()).filter(|at| Members::of_pool(&pools[*at]).include(name, get).unwrap());
                assert_eq!(index.pools_of(&pools, name, get), Ok(expected.map(PoolId).collect()), "{name} {own:?}");
            }
        }
    }

    #[test]
    fn labels_are_asked_for_only_if_the_name_leaves_a_pool_open() {
        let pools: Vec<Pool> = from_value(json!([{"namespaces": ["shop"], "namespaceSelector": {}}])).unwrap();
        let pools_of = |name| MemberIndex::new(&pools).pools_of(&pools, name, || Err("no lookup"));
        assert_eq!((pools_of("shop"), pools_of("web")), (Ok(vec![PoolId(0)]), Err("no lookup")));
    }
}

//! Which namespaces belong to which pools.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::index::{Index, NameIndex};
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
    /// Patterns of their names.
    pub names: &'a Patterns,
    /// A selector of their labels.
    pub selector: Option<&'a LabelSelector>,
}

impl<'a> Members<'a> {
    /// The members of a pool.
    pub fn of_pool(pool: &'a Pool) -> Self {
        Self { names: &pool.namespaces, selector: pool.namespace_selector.as_ref() }
    }

    /// Asks for the namespace's labels only if its name does not settle the matter.
    pub(crate) fn include<'n, E>(self, name: &str, labels: impl FnOnce() -> Result<&'n Labels, E>) -> Result<bool, E> {
        match self.selector {
            _ if self.names.matches(name) => Ok(true),
            Some(selector) => Ok(labels::selects(selector, labels()?)),
            None => Ok(false),
        }
    }
}

/// The pools that every Pod of a member has to reckon with, by something that all their members show. `Offers` has
/// the others.
#[derive(Clone, Debug, Default)]
pub struct MemberIndex {
    by_name: NameIndex,
    by_label: Index,
    with_selector: usize,
}

impl MemberIndex {
    pub fn add(&mut self, pool: &Pool, place: usize) {
        pool.namespaces.0.iter().for_each(|pattern| self.by_name.add(pattern, place));
        if let Some(selector) = &pool.namespace_selector {
            self.with_selector += 1;
            self.by_label.add_selector(selector, place);
        }
    }

    /// Those of a namespace, in the order of the settings.
    pub fn pools_of<'n, E>(
        &self,
        pools: &[Pool],
        name: &str,
        labels: impl Fn() -> Result<&'n Labels, E>,
    ) -> Result<Vec<PoolId>, E> {
        let mut candidates = self.by_name.candidates(name);
        let members = |place: &usize| pools.get(*place).map(Members::of_pool);
        let settled =
            candidates.iter().filter_map(members).filter(|it| it.selector.is_some() && it.names.matches(name));
        if settled.count() < self.with_selector {
            self.by_label.find_selecting(labels()?, &mut candidates);
        }
        let mut own = Vec::new();
        for place in &candidates {
            if members(place).map_or(Ok(false), |members| members.include(name, &labels))? {
                own.push(PoolId(*place));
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

    fn index_of(pools: &[Pool]) -> MemberIndex {
        let mut index = MemberIndex::default();
        pools.iter().enumerate().for_each(|(place, pool)| index.add(pool, place));
        index
    }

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
        let index = index_of(&pools);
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
        let pools_of = |name| index_of(&pools).pools_of(&pools, name, || Err("no lookup"));
        assert_eq!((pools_of("shop"), pools_of("web")), (Ok(vec![PoolId(0)]), Err("no lookup")));
    }
}

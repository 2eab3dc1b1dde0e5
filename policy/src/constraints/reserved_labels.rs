//! The labels that pools reserve, and the node affinity that keeps other Pods off them.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};

use crate::settings::{Pool, variables::is_variable};

/// A key that one or more pools reserve values of.
#[derive(Clone, Debug)]
pub struct ReservedLabel {
    /// The key.
    pub key: String,
    /// The names of those pools, each with its value as it is written. One with a variable reserves every value.
    pub owners: Vec<(Arc<str>, String)>,
    /// The one term, with one requirement, that every other node meets.
    pub elsewhere: [NodeSelectorTerm; 1],
}

impl ReservedLabel {
    pub(crate) fn all_of(pools: &[Pool]) -> Vec<Self> {
        let mut by_key = BTreeMap::<String, Vec<(Arc<str>, String)>>::new();
        for pool in pools {
            if let Some((key, value)) = pool.reservation() {
                let owners = by_key.entry(key.clone()).or_default();
                owners.insert(
                    if is_variable(value) { 0 } else { owners.len() },
                    (pool.name.as_str().into(), value.clone()),
                );
            }
        }
        by_key.into_iter().map(|(key, owners)| Self::new(key, owners)).collect()
    }

    fn new(key: String, owners: Vec<(Arc<str>, String)>) -> Self {
        let values: Vec<_> = owners.iter().map(|(_, value)| value.clone()).collect();
        let values = Some(values).filter(|values| !values.iter().any(|value| is_variable(value)));
        let operator = if values.is_some() { "NotIn" } else { "DoesNotExist" }.into();
        let requirement = NodeSelectorRequirement { key: key.clone(), operator, values };
        Self {
            key,
            owners,
            elsewhere: [NodeSelectorTerm { match_expressions: Some(vec![requirement]), match_fields: None }],
        }
    }

    /// Whether the Pods that `pool` holds are on their own nodes: it reserves the key, or gives it a value of its own.
    pub fn is_settled_by(&self, pool: &Pool) -> bool {
        pool.selected(&self.key)
            .is_some_and(|value| !is_variable(value) || pool.reserved_label.as_ref() == Some(&self.key))
    }
}

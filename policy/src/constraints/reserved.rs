//! The taints of exclusive pools, and which of them a toleration would get past.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::Toleration;

use super::{
    PoolId,
    index::{Index, pair},
};
use crate::{
    kubernetes::tolerations::{self, Taint},
    settings::{Pool, variables},
};

/// A taint that only the members of its pool may tolerate.
#[derive(Clone, Debug)]
pub struct Reserved {
    /// The pool.
    pub pool: PoolId,
    /// Its name.
    pub pool_name: Arc<str>,
    /// As it is written.
    pub taint: Taint,
    /// If its value has a variable, it reserves every value of its key but these, which pools have fixed.
    pub every_value_but: Option<BTreeSet<String>>,
    /// Whether all tenants of the pool have it. Being a member is then not enough: the Pod must be placed.
    pub is_shared: bool,
}

impl Reserved {
    fn is_tolerated_by(&self, toleration: &Toleration) -> bool {
        match (&self.every_value_but, tolerations::single_value(toleration)) {
            (None, _) => self.taint.is_tolerated_by(toleration),
            (Some(fixed), Some(value)) if fixed.contains(value) => false,
            (Some(_), _) => self.taint.has_key_and_effect_of(toleration),
        }
    }
}

/// The taints of all exclusive pools.
#[derive(Clone, Debug, Default)]
pub struct ReservedTaints {
    /// In the order of the settings.
    pub all: Vec<Reserved>,
    /// Whether any of them is shared.
    pub has_shared: bool,
    /// Positions in `all`, by `key=value`, or by the key alone for a variable. Most tolerations name one
    /// value, however many tenants there are.
    by_label: Index,
    by_key: Index,
}

impl ReservedTaints {
    pub(crate) fn of(pools: &[Pool]) -> Self {
        let mut reserved = Self::default();
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| pool.exclusive) {
            let is_shared = pool.shares_its_taints();
            reserved.has_shared |= is_shared;
            for taint in &pool.taints {
                let every_value_but = variables::is_variable(&taint.value).then(|| fixed_values(pools, &taint.key));
                let label = if every_value_but.is_some() { taint.key.clone() } else { pair(&taint.key, &taint.value) };
                let (position, pool_name) = (reserved.all.len(), pool.name.as_str().into());
                reserved.by_label.add(label, position);
                reserved.by_key.add(taint.key.clone(), position);
                reserved.all.push(Reserved {
                    pool: PoolId(index),
                    pool_name,
                    taint: taint.clone(),
                    every_value_but,
                    is_shared,
                });
            }
        }
        reserved
    }

    /// Those that `toleration` tolerates. The taints of one pool stand together.
    pub fn tolerated_by(&self, toleration: &Toleration) -> Vec<&Reserved> {
        let at = |positions: &[usize]| -> Vec<_> {
            positions.iter().filter_map(|position| self.all.get(*position)).collect()
        };
        let mut found = match (toleration.key.as_deref().unwrap_or_default(), tolerations::single_value(toleration)) {
            ("", _) => self.all.iter().collect(),
            (key, Some(value)) => [at(self.by_label.at(&pair(key, value))), at(self.by_label.at(key))].concat(),
            (key, None) => at(self.by_key.at(key)),
        };
        found.retain(|reserved| reserved.is_tolerated_by(toleration));
        found
    }
}

fn fixed_values(pools: &[Pool], key: &str) -> BTreeSet<String> {
    let mut values = BTreeSet::new();
    for pool in pools {
        let fixed = pool.taints.iter().filter(|taint| taint.key == key && !variables::is_variable(&taint.value));
        fixed.for_each(|taint| _ = values.insert(taint.value.clone()));
    }
    values
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::testing::{taint, toleration};

    #[test]
    fn finds_each_exclusive_pool_that_a_toleration_enters() {
        let pools: Vec<Pool> = from_value(json!([
            {"name": "red", "taints": [taint("team=red:NoSchedule"), taint("team=red:NoExecute")], "exclusive": true},
            {"name": "open", "taints": [taint("team=open:NoSchedule")]},
            {"name": "blue", "taints": [taint("team=blue:NoSchedule")], "exclusive": true},
            {"name": "gpu", "taints": [taint("gpu:NoSchedule")], "exclusive": true},
            {"name": "each", "taints": [taint("team=$(namespace.name):NoSchedule")], "exclusive": true},
        ]))
        .unwrap();
        let reserved = ReservedTaints::of(&pools);
        for (text, expected) in [
            ("", &["red", "red", "blue", "gpu", "each"][..]),
            ("team:NoSchedule", &["red", "blue", "each"]),
            ("team:NoExecute", &["red"]),
            ("team=blue", &["blue"]),
            ("gpu=", &["gpu"]),
            ("team=open", &[]),
            ("team=new", &["each"]),
            ("team>3", &["each"]),
        ] {
            let entered: Vec<_> = reserved.tolerated_by(&toleration(text)).iter().map(|it| &*it.pool_name).collect();
            assert_eq!(entered, expected, "{text}");
        }
    }
}

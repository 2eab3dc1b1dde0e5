//! The taints of exclusive pools, and which of them a toleration would get past.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Toleration;

use super::PoolId;
use crate::{
    kubernetes::tolerations::{self, Taint},
    settings::Pool,
};

/// A taint that only the members of its pool may tolerate.
#[derive(Clone, Debug)]
pub struct Reserved {
    pub pool: PoolId,
    pub pool_name: Arc<str>,
    pub taint: Taint,
}

#[derive(Clone, Debug, Default)]
pub struct ReservedTaints {
    /// In the order of the settings.
    pub all: Vec<Reserved>,
    /// Positions in `all`, by `key=value`. Most tolerations name one value, however many tenants there are.
    by_label: BTreeMap<String, Vec<usize>>,
    by_key: BTreeMap<String, Vec<usize>>,
}

impl ReservedTaints {
    pub fn of(pools: &[Pool]) -> Self {
        let mut reserved = Self::default();
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| pool.exclusive) {
            for taint in &pool.taints {
                let position = reserved.all.len();
                reserved.by_label.entry([&taint.key, "=", &taint.value].concat()).or_default().push(position);
                reserved.by_key.entry(taint.key.clone()).or_default().push(position);
                reserved.all.push(Reserved {
                    pool: PoolId(index),
                    pool_name: pool.name.as_str().into(),
                    taint: taint.clone(),
                });
            }
        }
        reserved
    }

    /// For each pool, in order, its first taint that `toleration` tolerates.
    pub fn tolerated_by(&self, toleration: &Toleration) -> Vec<&Reserved> {
        let ([key, operator, value, _], _) = tolerations::identity(toleration);
        let at = |positions: Option<&Vec<usize>>| -> Vec<_> {
            positions.into_iter().flatten().filter_map(|position| self.all.get(*position)).collect()
        };
        let mut found = match (key, operator) {
            ("", _) => self.all.iter().collect(),
            (_, "" | "Equal") => at(self.by_label.get(&[key, "=", value].concat())),
            _ => at(self.by_key.get(key)),
        };
        found.retain(|reserved| reserved.taint.is_tolerated_by(toleration));
        found.dedup_by_key(|reserved| reserved.pool);
        found
    }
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
        ]))
        .unwrap();
        let reserved = ReservedTaints::of(&pools);
        for (text, expected) in [
            ("", &["red", "blue", "gpu"][..]),
            ("team", &["red", "blue"]),
            ("team:NoExecute", &["red"]),
            ("team=blue", &["blue"]),
            ("gpu=", &["gpu"]),
            ("team=open", &[]),
        ] {
            let entered: Vec<_> = reserved.tolerated_by(&toleration(text)).iter().map(|it| &*it.pool_name).collect();
            assert_eq!(entered, expected, "{text}");
        }
    }
}

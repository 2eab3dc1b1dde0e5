//! Types that no cluster serves, and that are a slip away from one that podfence reads.

use podfence_policy::Workload;
use serde_json::Value;

use crate::manifest::type_of;

/// The built-in type that was meant.
#[derive(Clone, Copy)]
pub struct Meant {
    group: &'static str,
    pub(crate) kind: &'static str,
}

impl Meant {
    /// For an object that is not of a type that podfence reads.
    pub fn by(object: &Value) -> Option<Self> {
        let (group, _, written) = type_of(object);
        if group.contains('.') {
            return None;
        }
        let written = written.to_lowercase();
        let core = ["Pod", "Namespace", "Node"].map(|kind| ("", kind));
        let known = core.into_iter().chain(Workload::ALL.map(Workload::group_and_kind));
        let near = known.filter_map(|(group, kind)| {
            let lower = kind.to_lowercase();
            let distance = strsim::osa_distance(&written, &lower);
            // `Nod` is as near to Pod as to Node.
            let rank = (distance, written.chars().next() != lower.chars().next());
            (distance <= kind.len().div_ceil(5).min(2)).then_some((rank, Self { group, kind }))
        });
        near.min_by_key(|(rank, _)| *rank).map(|(_, meant)| meant)
    }

    /// What is wrong, and the fix.
    pub fn advice(self) -> String {
        let api_version = if self.group.is_empty() { "v1".into() } else { format!("{}/v1", self.group) };
        format!("no cluster serves this type; write apiVersion: {api_version} and kind: {}", self.kind)
    }
}

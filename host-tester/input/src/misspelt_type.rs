//! Types that no cluster serves, and that are a typo away from one that podfence reads.

use podfence_model::manifest::type_of;
use podfence_policy::{Workload, did_you_mean};
use serde_json::Value;

/// Holds the built-in type that was intended.
#[derive(Clone, Copy)]
pub struct MisspeltType {
    group: &'static str,
    pub(crate) kind: &'static str,
}

impl MisspeltType {
    /// For an object that is not of a type that podfence reads.
    pub fn of(object: &Value) -> Option<Self> {
        let (group, _, written) = type_of(object);
        if group.contains('.') {
            return None;
        }
        let core = ["Pod", "Namespace", "Node"].map(|kind| ("", kind));
        let mut known = core.into_iter().chain(Workload::ALL.map(Workload::group_and_kind));
        let mut kinds = known.clone().map(|(_, kind)| kind);
        let intended = did_you_mean(written, &mut kinds, |kind| kind.len().div_ceil(5).min(2))?;
        known.find(|(_, kind)| *kind == intended).map(|(group, kind)| Self { group, kind })
    }

    /// What is wrong, and the fix.
    pub fn advice(self) -> String {
        let api_version = if self.group.is_empty() { "v1".into() } else { format!("{}/v1", self.group) };
        format!("no cluster serves this type; write apiVersion: {api_version} and kind: {}", self.kind)
    }
}

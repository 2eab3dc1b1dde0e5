//! What to apply to a cluster, for each host.

pub mod gatekeeper;
pub mod kubewarden;
mod matching;
pub mod webhook;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::options::Settings;

/// What every host's manifests are made from.
pub struct Installation {
    pub name: String,
    pub settings: Settings,
    /// Never sent to the policy, so that they keep working while it is down.
    pub excluded_namespaces: Vec<String>,
    /// Report, and neither refuse nor change anything.
    pub monitor: bool,
}

fn checksum(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}

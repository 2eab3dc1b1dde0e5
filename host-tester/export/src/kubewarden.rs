//! Two ClusterAdmissionPolicies: Kubewarden makes a policy either mutating or validating, never both.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Installation, matching};

const CATEGORY: (&str, &str) = ("io.kubewarden.policy.category", "Multi-tenancy");

/// The name of the installation that a stored ClusterAdmissionPolicy belongs to, if it is podfence's.
pub fn installation_of(policy: &Value) -> Option<&str> {
    let name = policy["metadata"]["name"].as_str()?;
    match policy["spec"]["settings"]["phase"].as_str()? {
        _ if policy["metadata"]["annotations"][CATEGORY.0] != CATEGORY.1 => None,
        "validate" => Some(name.strip_suffix("-validate").unwrap_or(name)),
        _ => Some(name),
    }
}

/// Unless `enforce`, the second one only logs.
pub fn policies(installation: &Installation, module: &str, policy_server: &str, enforce: bool) -> Result<Vec<Value>> {
    let policy = |name: &str, phase: &str, monitor: bool| {
        let spec = json!({
            "policyServer": policy_server,
            "module": module,
            "mode": if monitor { "monitor" } else { "protect" },
            "mutating": phase == "mutate",
            // The audit counts a patch as a pass, so only the second policy has anything to report.
            "backgroundAudit": phase == "validate",
            "failurePolicy": matching::failure_policy(monitor),
            "contextAwareResources": [{"apiVersion": "v1", "kind": "Namespace"}],
        });
        let mut spec = matching::with_matching(spec, installation)?;
        spec["settings"] = installation.settings.in_phase(phase);
        // Kubewarden's own monitor mode would show the second policy Pods that the first has not mutated.
        if installation.monitor {
            spec["settings"]["monitor"] = true.into();
        }
        Ok(json!({
            "apiVersion": "policies.kubewarden.io/v1",
            "kind": "ClusterAdmissionPolicy",
            "metadata": {
                "name": name,
                "annotations": {CATEGORY.0: CATEGORY.1, "io.kubewarden.policy.severity": "high"},
            },
            "spec": spec,
        }))
    };
    let name = &installation.name;
    let only_logs = installation.monitor || !enforce;
    [policy(name, "mutate", installation.monitor), policy(&format!("{name}-validate"), "validate", only_logs)]
        .into_iter()
        .collect()
}

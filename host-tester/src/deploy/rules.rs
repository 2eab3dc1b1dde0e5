//! Which requests the API server should send: only those that the settings can act on.

use anyhow::{Result, ensure};
use podfence_policy::settings::{Compatibility, Plugin::*, Settings};
use serde_json::{Value, json};

use super::Deployment;

pub struct Rule {
    pub group: &'static str,
    pub resources: &'static [&'static str],
    pub kinds: &'static [&'static str],
    operations: &'static [&'static str],
}

const WRITES: &[&str] = &["CREATE", "UPDATE"];

pub fn needed(settings: &Settings) -> Result<Vec<Rule>> {
    let safe = settings.compatibility == Compatibility::Safe;
    let annotated = settings.runs(PodNodeSelector) || settings.runs(PodTolerationRestriction);
    let places = annotated || !settings.pools.is_empty() || settings.deny_node_name;
    let edits = settings.runs(AlwaysPullImages) || settings.runs(ExtendedResourceToleration);
    let judges_updates = settings.runs(AlwaysPullImages)
        || settings.runs(PodTolerationRestriction)
        || settings.pools.iter().any(|pool| pool.exclusive)
        || if safe { settings.runs(PodNodeSelector) || !settings.pools.is_empty() } else { edits };

    let rule = |group, resources, kinds, operations| Rule { group, resources, kinds, operations };
    let candidates = [
        (places || edits, rule("", &["pods"][..], &["Pod"][..], if judges_updates { WRITES } else { &["CREATE"] })),
        // On its own, because Kubewarden's audit gives up on a CREATE rule that has a subresource.
        (safe && settings.runs(AlwaysPullImages), rule("", &["pods/ephemeralcontainers"], &[], &["UPDATE"])),
        (annotated || settings.guards_namespaces(), rule("", &["namespaces"], &["Namespace"], WRITES)),
        (settings.namespace_guard.is_some(), rule("", &["namespaces/status", "namespaces/finalize"], &[], &["UPDATE"])),
        (
            places,
            rule(
                "apps",
                &["deployments", "statefulsets", "daemonsets"],
                &["Deployment", "StatefulSet", "DaemonSet"],
                WRITES,
            ),
        ),
        (places, rule("batch", &["jobs", "cronjobs"], &["Job", "CronJob"], WRITES)),
    ];
    let rules: Vec<_> = candidates.into_iter().filter_map(|(is_needed, rule)| is_needed.then_some(rule)).collect();
    ensure!(!rules.is_empty(), "these settings switch everything off, so there is nothing to deploy");
    Ok(rules)
}

/// Adds the fields that a ClusterAdmissionPolicy and a webhook have in common.
pub fn with_matching(mut spec: Value, deployment: &Deployment) -> Result<Value> {
    let settings = deployment.settings.policy.settings();
    let as_json = |Rule { group, resources, operations, .. }| {
        json!({
            "apiGroups": [group],
            "apiVersions": ["v1"],
            "resources": resources,
            "operations": operations,
        })
    };
    spec["rules"] = needed(settings)?.into_iter().map(as_json).collect();
    if !deployment.excluded_namespaces.is_empty() {
        // Kubewarden drops matchLabels without a word.
        let names = &deployment.excluded_namespaces;
        let excluded = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names});
        spec["namespaceSelector"] = json!({"matchExpressions": [excluded]});
    }
    // While the policy is down, Pods' labels and finalizers stay editable, and Namespaces deletable.
    let conditions = [
        (
            settings.compatibility == Compatibility::Safe,
            "skip-pod-updates-that-keep-the-spec",
            "request.operation != 'UPDATE' || request.kind.kind != 'Pod' || object.spec != oldObject.spec",
        ),
        (
            settings.namespace_guard.is_some(),
            "skip-namespace-status-that-keeps-the-metadata",
            "request.kind.kind != 'Namespace' || !has(request.subResource) || \
             object.metadata.?labels != oldObject.metadata.?labels || \
             object.metadata.?annotations != oldObject.metadata.?annotations",
        ),
    ];
    let conditions = conditions.into_iter().filter(|(applies, ..)| *applies);
    let conditions: Vec<_> =
        conditions.map(|(_, name, expression)| json!({"name": name, "expression": expression})).collect();
    if !conditions.is_empty() {
        spec["matchConditions"] = conditions.into();
    }
    Ok(spec)
}

/// A policy that is only watching must not block anything by being down.
pub fn failure_policy(monitor: bool) -> &'static str {
    if monitor { "Ignore" } else { "Fail" }
}

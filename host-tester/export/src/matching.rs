//! Which requests the API server should send: only those that the settings can act on.

use anyhow::{Result, ensure};
use podfence_policy::{
    Policy, Workload,
    constraints::{Condition, Requirement, Stage},
    kubernetes::POD_FIELDS,
    settings::Compatibility,
};
use podfence_preview::resource_of;
use serde_json::{Value, json};

use super::{
    Installation,
    cel::{expression::cel, literal},
};

pub struct RuleWithOperations {
    pub group: &'static str,
    pub resources: Vec<String>,
    /// Empty for subresources.
    pub kinds: Vec<&'static str>,
    operations: &'static [&'static str],
}

/// The name of the match condition for excluded namespaces that have a wildcard.
pub const SKIP_EXCLUDED: &str = "skip-excluded-namespaces";
const WRITES: &[&str] = &["CREATE", "UPDATE"];

impl RuleWithOperations {
    fn of_kinds(group: &'static str, kinds: Vec<&'static str>, operations: &'static [&'static str]) -> Self {
        Self { group, resources: kinds.iter().map(|kind| resource_of(kind)).collect(), kinds, operations }
    }

    /// New ones, and gated ones that may ask for a pool later.
    pub fn of_pods_to_edit(policy: &Policy) -> Self {
        Self::of_kinds("", vec!["Pod"], if policy.rules().has_pools_on_request() { WRITES } else { &["CREATE"] })
    }

    pub fn of_daemon_sets() -> Self {
        Self::of_kinds("apps", vec!["DaemonSet"], WRITES)
    }

    pub fn to_json(&self) -> Value {
        json!({"apiGroups": [self.group], "apiVersions": ["v1"], "resources": self.resources, "operations": self.operations})
    }

    /// GKE calls a webhook unsafe if it leaves its scope open.
    fn to_scoped_json(&self) -> Value {
        let (mut rule, is_of_namespaces) =
            (self.to_json(), self.resources.iter().all(|it| it.starts_with("namespaces")));
        rule["scope"] = if is_of_namespaces { "Cluster" } else { "Namespaced" }.into();
        rule
    }

    /// By both routes.
    fn of_bindings() -> Self {
        let resources = ["pods/binding", "bindings"].map(String::from).into();
        Self { group: "", resources, kinds: vec!["Binding"], operations: &["CREATE"] }
    }

    fn of_subresources(resources: &[&str]) -> Self {
        let resources = resources.iter().copied().map(String::from).collect();
        Self { group: "", resources, kinds: Vec::new(), operations: &["UPDATE"] }
    }

    fn of_workloads(group: &'static str) -> Self {
        let judged = Workload::ALL.into_iter().filter(|workload| workload.is_judged_early());
        let kinds = judged.map(Workload::group_and_kind).filter(|(own, _)| *own == group).map(|(_, kind)| kind);
        Self::of_kinds(group, kinds.collect(), WRITES)
    }
}

pub fn needed(policy: &Policy) -> Result<Vec<RuleWithOperations>> {
    let (settings, rules) = (policy.settings(), policy.rules());
    let safe = settings.compatibility == Compatibility::Safe;
    let has_any = |is_wanted: fn(Stage, bool) -> bool| {
        rules.conditional_constraints().any(|(_, constraint)| is_wanted(constraint.requirement.stage(), safe))
    };
    let reads_annotations = rules.conditional_constraints().any(|(when, _)| matches!(when, Condition::Default { .. }));

    let mut needed = Vec::new();
    if has_any(|stage, _| stage != Stage::Binding) {
        let operations =
            if has_any(Stage::judges_updates) || rules.ties_placement_to_tolerations() { WRITES } else { &["CREATE"] };
        needed.push(RuleWithOperations::of_kinds("", vec!["Pod"], operations));
    }
    // On its own, because Kubewarden's audit gives up on a CREATE rule that has a subresource.
    if safe && rules.has(Stage::ImagePull) {
        needed.push(RuleWithOperations::of_subresources(&["pods/ephemeralcontainers"]));
    }
    if rules.has(Stage::Binding) {
        needed.push(RuleWithOperations::of_bindings());
    }
    if reads_annotations || settings.guards_namespaces() {
        needed.push(RuleWithOperations::of_kinds("", vec!["Namespace"], WRITES));
    }
    if settings.namespace_guard.is_some() {
        needed.push(RuleWithOperations::of_subresources(&["namespaces/status", "namespaces/finalize"]));
    }
    if has_any(|stage, _| stage.judges_templates()) {
        needed.extend(["apps", "batch"].map(RuleWithOperations::of_workloads));
    }
    ensure!(!needed.is_empty(), "these settings switch everything off, so there is nothing to deploy");
    Ok(needed)
}

/// In CEL: whether an update changes any field of a Pod's spec that a rule reads.
fn changes_what_rules_read() -> String {
    let fields = POD_FIELDS.of_member("spec").into_iter().flat_map(|spec| spec.members());
    // The first three never change, and lifting a gate must work while the policy is down.
    let unwatched = ["resourceClaims", "runtimeClassName", "priorityClassName", "schedulingGates"];
    let fields = fields.filter(|(key, _)| !unwatched.contains(key));
    let comparisons: Vec<_> = fields.map(|(key, _)| format!("object.spec.?{key} != oldObject.spec.?{key}")).collect();
    comparisons.join(" || ")
}

/// Adds the fields that a ClusterAdmissionPolicy and a webhook have in common.
pub fn with_matching(mut spec: Value, installation: &Installation) -> Result<Value> {
    let settings = installation.settings.policy.settings();
    spec["rules"] = needed(&installation.settings.policy)?.iter().map(RuleWithOperations::to_scoped_json).collect();
    json_patch::merge(&mut spec, &json!({"namespaceSelector": installation.namespace_selector()}));
    // While the policy is down, Pods' labels and finalizers stay editable, and Namespaces deletable.
    let families = installation.excluded_families();
    let untrusted = installation.settings.policy.rules().conditional_constraints().find_map(|(_, constraint)| {
        let Requirement::TrustedBinders(trusted) = &constraint.requirement else { return None };
        Some(cel("request.kind.kind != 'Binding' || !$0", [literal::is_trusted(trusted)]).to_string())
    });
    let conditions = [
        // Their Namespaces are still sent, so that the guard can keep tenants from creating one.
        (
            !families.0.is_empty(),
            SKIP_EXCLUDED,
            &*cel("request.kind.kind == 'Namespace' || !$0", [literal::matches(&families, "request.namespace")])
                .to_string(),
        ),
        (
            settings.compatibility == Compatibility::Safe,
            "skip-pod-updates-that-keep-the-spec",
            &*format!("request.operation != 'UPDATE' || request.kind.kind != 'Pod' || {}", changes_what_rules_read()),
        ),
        // Scheduling must go on while the policy is down, or its own Pods could not come back.
        (untrusted.is_some(), "skip-trusted-bindings", &*untrusted.clone().unwrap_or_default()),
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

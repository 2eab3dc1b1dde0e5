//! Which requests the API server should send: only those that the settings can act on.

use anyhow::{Result, ensure};
use podfence_cel::{Expr, cel, is_trusted, matches};
use podfence_model::resource_of;
use podfence_policy::{
    Policy, Workload,
    constraints::{Condition, Stage, Trust},
    kubernetes::{Annotation, POD_FIELDS},
    settings::{Compatibility, PodSecurity, Settings},
};
use serde_json::{Value, json};

use crate::{Coverage, coverage::selector_without};

pub struct RuleWithOperations {
    pub group: &'static str,
    pub resources: Vec<String>,
    /// Empty for subresources.
    pub kinds: Vec<&'static str>,
    operations: &'static [&'static str],
}

const WRITES: &[&str] = &["CREATE", "UPDATE"];

impl RuleWithOperations {
    fn of_kinds(group: &'static str, kinds: Vec<&'static str>, operations: &'static [&'static str]) -> Self {
        Self { group, resources: kinds.iter().map(|kind| resource_of(kind)).collect(), kinds, operations }
    }

    pub fn of_daemon_sets() -> Self {
        Self::of_kinds("apps", vec!["DaemonSet"], WRITES)
    }

    pub fn to_json(&self) -> Value {
        json!({"apiGroups": [self.group], "apiVersions": ["v1"], "resources": self.resources, "operations": self.operations})
    }

    pub fn is_of_namespaces(&self) -> bool {
        self.resources.iter().all(|resource| resource.starts_with("namespaces"))
    }

    pub fn is_of_bindings(&self) -> bool {
        self.kinds == ["Binding"]
    }

    /// Those of Pods and their subresources.
    pub fn is_of_pods(&self) -> bool {
        self.resources.iter().all(|resource| resource.starts_with("pods"))
    }

    /// GKE calls a webhook unsafe if it leaves its scope open.
    fn to_scoped_json(&self) -> Value {
        let mut rule = self.to_json();
        rule["scope"] = if self.is_of_namespaces() { "Cluster" } else { "Namespaced" }.into();
        rule
    }

    /// By both routes. A Binding can only be created, but Kubewarden's audit gives up on a whole policy if a rule that
    /// says CREATE has a subresource.
    fn of_bindings() -> Self {
        let resources = ["pods/binding", "bindings"].map(String::from).into();
        Self { group: "", resources, kinds: vec!["Binding"], operations: &["*"] }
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
    let guards_namespaces = Trust::of_namespace_guard(settings).is_some();
    if reads_annotations || guards_namespaces || settings.pod_security.modes().next().is_some() {
        needed.push(RuleWithOperations::of_kinds("", vec!["Namespace"], WRITES));
    }
    if guards_namespaces {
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

/// In CEL: whether a write to a Namespace brings an annotation to check, or lacks a label that it should be given.
fn needs_more_than_the_guard(settings: &Settings) -> Expr {
    let brings_an_annotation = cel(
        "$0.exists(key, object.metadata.?annotations[?key].hasValue() \
         && (oldObject == null || object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]))",
        [(&json!(Annotation::ALL.map(Annotation::key))).into()],
    );
    let lacks = |(mode, _)| cel("!object.metadata.?labels[?$0].hasValue()", [PodSecurity::label(mode).as_str().into()]);
    Expr::any([brings_an_annotation].into_iter().chain(settings.pod_security.modes().map(lacks)))
}

/// Each with its name. A request is sent if all of them hold, so they say what goes on while the policy is down.
fn match_conditions(coverage: Coverage) -> Vec<(&'static str, String)> {
    let (settings, mut conditions) = (coverage.settings.policy.settings(), Vec::new());
    let (mut exempt, selected) = (coverage.left_out(), coverage.always_there());
    exempt.0.retain(|pattern| !selected.contains(&pattern.as_str()));
    if !exempt.0.is_empty() {
        // The guard keeps tenants from creating one.
        let is_sent = "request.kind.kind == 'Namespace' && request.operation == 'CREATE' || !$0";
        conditions.push(("skip-exempt-namespaces", cel(is_sent, [matches(&exempt, "request.namespace")]).to_string()));
    }
    if settings.compatibility == Compatibility::Safe {
        let is_sent =
            format!("request.operation != 'UPDATE' || request.kind.kind != 'Pod' || {}", changes_what_rules_read());
        conditions.push(("skip-pod-updates-that-keep-the-spec", is_sent));
    }
    if let Some(trust) = Trust::of_binding_guard(settings) {
        // Without scheduling, the policy's own Pods could not come back.
        let is_sent = cel("request.kind.kind != 'Binding' || !$0", [is_trusted(&trust)]);
        conditions.push(("skip-trusted-bindings", is_sent.to_string()));
    }
    if let Some(trust) = Trust::of_namespace_guard(settings) {
        let is_sent = "request.kind.kind != 'Namespace' || !has(request.subResource) || \
             object.metadata.?labels != oldObject.metadata.?labels || \
             object.metadata.?annotations != oldObject.metadata.?annotations";
        conditions.push(("skip-namespace-status-that-keeps-the-metadata", is_sent.into()));
        let is_sent = cel(
            "request.kind.kind != 'Namespace' || $0 || !$1",
            [needs_more_than_the_guard(settings), is_trusted(&trust)],
        );
        conditions.push(("skip-trusted-namespace-writes", is_sent.to_string()));
    }
    conditions
}

/// Adds the fields that a ClusterAdmissionPolicy and a webhook have in common.
pub fn with_matching(mut spec: Value, coverage: Coverage) -> Result<Value> {
    spec["rules"] = needed(&coverage.settings.policy)?.iter().map(RuleWithOperations::to_scoped_json).collect();
    json_patch::merge(&mut spec, &json!({"namespaceSelector": selector_without(&coverage.always_there())}));
    let conditions = match_conditions(coverage);
    if !conditions.is_empty() {
        let named = |(name, expression)| json!({"name": name, "expression": expression});
        spec["matchConditions"] = conditions.into_iter().map(named).collect();
    }
    Ok(spec)
}

/// A policy that is only watching must not block anything by being down.
pub fn failure_policy(monitor: bool) -> &'static str {
    if monitor { "Ignore" } else { "Fail" }
}

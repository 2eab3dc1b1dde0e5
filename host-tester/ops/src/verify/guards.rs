//! Probes the rules that are not about Pods: the Pod Security defaults, and the two guards.
//!
//! A guard trusts whoever runs this, if that is an administrator. But it judges a dry run of `TENANT_PROBE` as a
//! tenant's, so nobody has to be impersonated.

use anyhow::{Error, Result};
use podfence_client::{ApiError, Method};
use podfence_deploy::attestation::PROBE_NAME;
use podfence_model::{SharedNamespaces, create_request};
use podfence_policy::{
    FindingType, ReportedFinding,
    constraints::Trust,
    kubernetes::{Annotation, TENANT_PROBE},
};
use serde_json::{Value, json};

use super::prober::{Checked, Outcome, Prober};

const NAMESPACES: &str = "/api/v1/namespaces";

/// `chosen` are Namespaces that the rules apply to.
pub async fn check(prober: &Prober<'_>, chosen: &[&str]) -> Result<Vec<Checked>> {
    let settings = prober.audit.policy.settings();
    let checked = |rule: &str, outcome| Checked { rule: rule.into(), outcome, is_shared: false };
    let mut checks = Vec::new();
    if settings.pod_security.modes().next().is_some() {
        checks.push(checked("the Pod Security defaults (setting podSecurity)", pod_security(prober).await?));
    }
    if Trust::of_namespace_guard(settings).is_some() {
        checks.push(checked("the Namespace guard (setting namespaceGuard)", namespace_guard(prober).await?));
    }
    if Trust::of_binding_guard(settings).is_some() {
        checks.push(checked("the Binding guard (setting bindingGuard)", binding_guard(prober, chosen).await?));
    }
    Ok(checks)
}

fn new_namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// What the settings have to say about a dry run that creates `object`.
fn foreseen(prober: &Prober, object: &Value, namespace: &str, kind: FindingType) -> Result<Vec<ReportedFinding>> {
    let mut request = create_request(object.clone(), namespace, &prober.user);
    request["dryRun"] = true.into();
    let lookup: SharedNamespaces = prober.audit.snapshot.namespaces.clone();
    let reply = prober.engine.review(&request.to_string(), &lookup).map_err(Error::msg)?;
    Ok(reply.findings.into_iter().filter(|finding| finding.kind == kind).collect())
}

async fn pod_security(prober: &Prober<'_>) -> Result<Outcome> {
    let namespace = new_namespace(PROBE_NAME);
    if foreseen(prober, &namespace, PROBE_NAME, FindingType::Edit)?.is_empty() {
        return Ok(prober.spared());
    }
    let admitted = match prober.try_out(Method::POST, NAMESPACES, &namespace).await? {
        Ok(admitted) => admitted,
        Err(error) => return Ok(prober.judge_error(&error, "Namespace")),
    };
    let defaults = prober.audit.policy.settings().pod_security.modes();
    let defaults = defaults.map(|(mode, level)| (podfence_policy::settings::PodSecurity::label(mode), level.name()));
    let lacking = defaults.filter(|(key, level)| admitted["metadata"]["labels"][key] != *level);
    let lacking: Vec<_> = lacking.map(|(key, level)| format!("label {key}={level} (setting podSecurity)")).collect();
    Ok(if lacking.is_empty() { Outcome::Verified } else { Outcome::Lacks(lacking) })
}

async fn namespace_guard(prober: &Prober<'_>) -> Result<Outcome> {
    let mut namespace = new_namespace(TENANT_PROBE);
    namespace["metadata"]["annotations"][Annotation::NodeSelector.key()] = format!("{PROBE_NAME}=1").into();
    let Some(expected) = foreseen(prober, &namespace, TENANT_PROBE, FindingType::Violation)?.into_iter().next() else {
        return Ok(Outcome::Unverified("these settings trust every user".into()));
    };
    Ok(prober.judge_refusal(&prober.try_out(Method::POST, NAMESPACES, &namespace).await?, &expected, "may not"))
}

/// In the first namespace where the guard holds, and the user may send a Binding.
async fn binding_guard(prober: &Prober<'_>, chosen: &[&str]) -> Result<Outcome> {
    let metadata = json!({"name": TENANT_PROBE});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": PROBE_NAME}});
    let mut outcome = Outcome::Unverified("these settings let every user bind Pods in these namespaces".into());
    for namespace in chosen {
        let Some(expected) = foreseen(prober, &binding, namespace, FindingType::Violation)?.pop() else { continue };
        let answer = prober.try_out(Method::POST, &format!("{NAMESPACES}/{namespace}/bindings"), &binding).await?;
        // Admission comes before the Pod is looked up, so a Binding that passes fails for want of one.
        let is_admitted = |error: &ApiError| error.code == 404 && error.message.contains(TENANT_PROBE);
        let answer = answer.or_else(|error| if is_admitted(&error) { Ok(Value::Null) } else { Err(error) });
        outcome = prober.judge_refusal(&answer, &expected, "may not bind");
        if !matches!(outcome, Outcome::Unverified(_)) {
            break;
        }
    }
    Ok(outcome)
}

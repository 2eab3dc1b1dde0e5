//! Probes the rules that are not about Pods: the Pod Security defaults, and the two guards.

use anyhow::{Error, Result};
use podfence_client::Method;
use podfence_export::attestation::PROBE_NAME;
use podfence_policy::{FindingType, Namespaces, ReportedFinding, kubernetes::Annotation};
use podfence_preview::{SharedNamespaces, User, create_request, json::parse};
use serde_json::{Value, json};

use super::{
    installed::Host,
    prober::{Checked, Outcome, Prober},
};

const NAMESPACES: &str = "/api/v1/namespaces";
const GUARD: &str = "setting namespaceGuard";
/// The guard always trusts an administrator. This user may write any Namespace's status in every cluster.
const STAND_IN: &str = "system:serviceaccount:kube-system:namespace-controller";
const STAND_IN_GROUPS: [&str; 3] =
    ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];

/// `chosen` are Namespaces that the rules apply to.
pub async fn check(prober: &Prober<'_>, chosen: &[&str]) -> Result<Vec<Checked>> {
    let settings = prober.audit.policy.settings();
    let checked = |rule: &str, outcome| Checked { rule: rule.into(), outcome, is_shared: false };
    let mut checks = Vec::new();
    if settings.pod_security.modes().next().is_some() {
        checks.push(checked("the Pod Security defaults (setting podSecurity)", pod_security(prober).await?));
    }
    if settings.namespace_guard.is_some() {
        checks.push(checked(&format!("the Namespace guard ({GUARD})"), guard(prober, chosen.first().copied()).await?));
    }
    if settings.binding_guard.is_some() {
        checks.push(checked("the Binding guard (setting bindingGuard)", binding(prober, chosen).await?));
    }
    Ok(checks)
}

/// Admission comes before the Pod is looked up, so a Binding that passes fails for want of one.
async fn binding(prober: &Prober<'_>, chosen: &[&str]) -> Result<Outcome> {
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": PROBE_NAME}, "target": {"name": PROBE_NAME}});
    for namespace in chosen {
        let request = create_request(binding.clone(), namespace, &prober.user);
        let Some(expected) = foreseen(prober, &request, FindingType::Violation)?.pop() else { continue };
        let answer =
            prober.try_out(Method::POST, &format!("{NAMESPACES}/{namespace}/bindings"), &binding, None).await?;
        let answer = answer.or_else(|error| if error.code == 404 { Ok(Value::Null) } else { Err(error) });
        return Ok(prober.judge_refusal(&answer, &expected, "may not bind"));
    }
    Ok(prober.spared())
}

fn new_namespace() -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": PROBE_NAME}})
}

fn with_another_selector(mut namespace: Value) -> Value {
    namespace["metadata"]["annotations"][Annotation::NodeSelector.key()] = format!("{PROBE_NAME}=1").into();
    namespace
}

fn foreseen(prober: &Prober, request: &Value, kind: FindingType) -> Result<Vec<ReportedFinding>> {
    let lookup: SharedNamespaces = prober.audit.snapshot.namespaces.clone();
    let reply = prober.engine.review(&request.to_string(), &lookup).map_err(Error::msg)?;
    Ok(reply.findings.into_iter().filter(|finding| finding.kind == kind).collect())
}

async fn pod_security(prober: &Prober<'_>) -> Result<Outcome> {
    let edits = |namespace| foreseen(prober, &create_request(namespace, PROBE_NAME, &prober.user), FindingType::Edit);
    if edits(new_namespace())?.is_empty() {
        return Ok(prober.spared());
    }
    let admitted = match prober.try_out(Method::POST, NAMESPACES, &new_namespace(), None).await? {
        Ok(admitted) => admitted,
        Err(error) => return Ok(prober.judge_error(&error, "Namespace")),
    };
    let defaults = prober.audit.policy.settings().pod_security.modes();
    let defaults = defaults.map(|(mode, level)| (podfence_policy::settings::PodSecurity::label(mode), level.name()));
    let lacking = defaults.filter(|(key, level)| admitted["metadata"]["labels"][key] != *level);
    let lacking: Vec<_> = lacking.map(|(key, level)| format!("label {key}={level} (setting podSecurity)")).collect();
    Ok(if lacking.is_empty() { Outcome::Verified } else { Outcome::Lacks(lacking) })
}

/// As the user, if the guard holds them; or else in the name of one whom it does hold.
async fn guard(prober: &Prober<'_>, existing: Option<&str>) -> Result<Outcome> {
    let refusal = |request: &Value| {
        anyhow::Ok(foreseen(prober, request, FindingType::Violation)?.into_iter().find(|it| it.source == GUARD))
    };
    let (new, mut outcome) = (with_another_selector(new_namespace()), prober.spared());
    if let Some(expected) = refusal(&create_request(new.clone(), PROBE_NAME, &prober.user))? {
        outcome =
            prober.judge_refusal(&prober.try_out(Method::POST, NAMESPACES, &new, None).await?, &expected, "may not");
    }
    // Gatekeeper is not sent a Namespace's status.
    let Some(name) =
        existing.filter(|_| matches!(outcome, Outcome::Unverified(_)) && prober.host != Some(Host::Gatekeeper))
    else {
        return Ok(outcome);
    };
    let old = parse(&prober.audit.snapshot.namespaces.get(name).map_err(Error::msg)?)?;
    let (changed, stand_in) = (
        with_another_selector(old.clone()),
        User { username: STAND_IN.into(), groups: STAND_IN_GROUPS.map(String::from).into() },
    );
    let mut request = create_request(changed.clone(), name, &stand_in);
    json_patch::merge(&mut request, &json!({"operation": "UPDATE", "subResource": "status", "oldObject": old}));
    let Some(expected) = refusal(&request)? else { return Ok(outcome) };
    let answer = prober.try_out(Method::PUT, &format!("{NAMESPACES}/{name}/status"), &changed, Some(STAND_IN)).await?;
    Ok(prober.judge_refusal(&answer, &expected, "may not"))
}

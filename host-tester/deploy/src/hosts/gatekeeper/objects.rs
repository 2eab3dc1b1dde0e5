//! All that Gatekeeper is given: the mutators, the Provider, the template and its Constraints.

use anyhow::{Result, ensure};
use base64::Engine;
use podfence_model::text::one_line;
use podfence_policy::{constraints::Trust, kubernetes::POD_FIELDS, settings::Mode};
use serde_json::json;

use super::{IGNORE_LABEL, NAMESPACE, Options, mutators, policies, scope};
use crate::{Context, Installation, Rendered, matching};

pub fn render(installation: &Installation, options: &Options, context: &Context) -> Result<Rendered> {
    let (name, enforces) = (&installation.name, !installation.settings.is_monitoring());
    let (mut objects, mut notes) =
        if enforces { mutators::export(installation, context.namespaces)? } else { Default::default() };

    let mut spec = json!({"url": options.provider_url, "timeout": 2});
    ensure!(
        options.ca_bundle.is_some() || !enforces,
        "without the CA of the server's certificate Gatekeeper cannot reach it, and so cannot enforce; pass --ca-bundle, \
         or --monitor"
    );
    match &options.ca_bundle {
        Some(pem) => spec["caBundle"] = base64::prelude::BASE64_STANDARD.encode(pem).into(),
        None => notes.push("without --ca-bundle Gatekeeper cannot reach the server, so every warning says that".into()),
    }
    let beside = policies::beside_gatekeeper(installation, context.previous)?;
    notes.extend(enforces.then(|| what_is_left_open(installation, beside.obstacle.as_ref())));
    objects.extend(beside.objects);

    // Without any kinds, a Constraint would match every one.
    let mut kinds = vec![json!({"apiGroups": [""], "kinds": ["Pod"]})];
    let of_workloads =
        matching::needed(&installation.settings.policy)?.into_iter().filter(|rule| !rule.group.is_empty());
    kinds.extend(of_workloads.map(|rule| json!({"apiGroups": [rule.group], "kinds": rule.kinds})));
    let excluded =
        Vec::from_iter(installation.coverage().left_out().0.into_iter().filter(|pattern| scope::can_match(pattern)));
    let properties =
        json!({"provider": {"type": "string"}, "ask": {"type": "string", "enum": ["warnings", "monitor"]}});
    let parameters = json!({"type": "object", "required": ["provider"], "properties": properties});
    let constraint = |constraint_name: &str, action: &str, ask: Option<&str>| {
        let mut parameters = json!({"provider": name});
        json_patch::merge(&mut parameters, &json!({"ask": ask}));
        json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1",
            "kind": "Podfence",
            "metadata": {"name": constraint_name},
            "spec": {
                "enforcementAction": action,
                "match": {"kinds": kinds, "excludedNamespaces": excluded},
                "parameters": parameters,
            },
        })
    };
    objects.extend([
        json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "Provider",
            "metadata": {"name": name},
            "spec": spec,
        }),
        json!({
            "apiVersion": "templates.gatekeeper.sh/v1",
            "kind": "ConstraintTemplate",
            "metadata": {"name": "podfence"},
            "spec": {
                "crd": {"spec": {"names": {"kind": "Podfence"}, "validation": {"openAPIV3Schema": parameters}}},
                "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego()}],
            },
        }),
        constraint(name, if enforces { "deny" } else { "warn" }, (!enforces).then_some("monitor")),
    ]);
    let exceptions = &installation.settings.policy.settings().exceptions;
    if enforces && exceptions.iter().any(|exception| exception.mode == Mode::Warn) {
        objects.push(constraint(&format!("{name}-warnings"), "warn", Some("warnings")));
    }
    installation.stamp(&mut objects);
    // All installations share the template.
    for template in objects.iter_mut().filter(|object| object["kind"] == "ConstraintTemplate") {
        template["metadata"] = json!({"name": "podfence"});
    }
    Ok(Rendered { objects, notes })
}

fn what_is_left_open(installation: &Installation, obstacle: Option<&anyhow::Error>) -> String {
    let while_down = match obstacle {
        None => "while Gatekeeper is down, a policy beside it refuses each Pod that breaks a rule or lacks a required \
                 edit; workloads then pass unjudged, and other Pods lack their default tolerations and preferences"
            .into(),
        Some(obstacle) => format!(
            "while Gatekeeper is down, Pods pass unjudged unless its validating webhook has failurePolicy: Fail, because \
             no policy beside it can hold them to these settings ({})",
            one_line(obstacle)
        ),
    };
    let is_guarded = Trust::of_namespace_guard(installation.settings.policy.settings()).is_some();
    let who =
        if is_guarded { "only users whom namespaceGuard trusts" } else { "whoever may write a Namespace's status" };
    format!(
        "{while_down}. Pods are never judged in {NAMESPACE}, or in a Namespace with the label {IGNORE_LABEL}, which {who} can set"
    )
}

fn rego() -> String {
    let container = POD_FIELDS.of_member("spec").and_then(|spec| spec.of_member("containers"));
    let fields = container.into_iter().flat_map(|container| container.members()).map(|(key, _)| format!("{key:?}"));
    let set = format!("{{{}}}", fields.collect::<Vec<_>>().join(", "));
    include_str!("forward.rego").replace("CONTAINER_FIELDS", &set).replace('\t', "  ")
}

//! Gatekeeper cannot load the module. Its mutators add the defaults, and it asks `podfence serve`
//! for the verdict on the result. Validating policies beside it are the guards, and hold while it is down.

mod mutators;
mod scope;

use anyhow::{Result, ensure};
use base64::Engine;
use podfence_policy::{constraints::Trust, kubernetes::POD_FIELDS, settings::Mode};
use podfence_preview::{NamespaceSet, text::one_line};
use serde_json::{Value, json};

use super::{Installation, cel::beside_gatekeeper, matching};

/// Gatekeeper's webhooks leave out the Namespaces that have this label.
pub(crate) const IGNORE_LABEL: &str = "admission.gatekeeper.sh/ignore";
/// And this one, in which it runs.
pub(crate) const NAMESPACE: &str = "gatekeeper-system";
/// On the Provider: where podfence's server runs, which its URL need not show.
pub const SERVER_ANNOTATION: &str = "podfence/server-namespace";

/// How Gatekeeper reaches the server.
pub struct Provider {
    /// The address of its route.
    pub url: String,
    /// The CA of its certificate, as PEM.
    pub ca_bundle: Option<Vec<u8>>,
}

/// The objects, and a note on each thing that they do not do.
pub fn export(
    installation: &Installation,
    namespaces: &NamespaceSet,
    provider: &Provider,
) -> Result<(Vec<Value>, Vec<String>)> {
    let (mut objects, mut notes) =
        if installation.monitor { Default::default() } else { mutators::export(installation, namespaces)? };
    let name = &installation.name;

    let mut spec = json!({"url": provider.url, "timeout": 2});
    ensure!(
        provider.ca_bundle.is_some() || installation.monitor,
        "without the CA of the server's certificate Gatekeeper cannot reach it, and so cannot enforce; pass --ca-bundle, \
         or --monitor"
    );
    match &provider.ca_bundle {
        Some(pem) => spec["caBundle"] = base64::prelude::BASE64_STANDARD.encode(pem).into(),
        None => notes.push("without --ca-bundle Gatekeeper cannot reach the server, so every warning says that".into()),
    }
    let enforces = !installation.monitor;
    let beside = beside_gatekeeper::policies(installation)?;
    notes.extend(enforces.then(|| what_is_left_open(installation, beside.obstacle.as_ref())));
    objects.extend(beside.objects);

    // Without any kinds, a Constraint would match every one.
    let mut kinds = vec![json!({"apiGroups": [""], "kinds": ["Pod"]})];
    let of_workloads =
        matching::needed(&installation.settings.policy)?.into_iter().filter(|rule| !rule.group.is_empty());
    kinds.extend(of_workloads.map(|rule| json!({"apiGroups": [rule.group], "kinds": rule.kinds})));
    let excluded = Vec::from_iter(installation.left_out().0.into_iter().filter(|pattern| scope::can_match(pattern)));
    let mut annotations = installation.settings_annotation();
    annotations[SERVER_ANNOTATION] = installation.own_namespace.as_deref().unwrap_or_default().into();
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
            "metadata": {"name": name, "annotations": annotations},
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
        constraint(name, if enforces { "deny" } else { "warn" }, installation.monitor.then_some("monitor")),
    ]);
    let exceptions = &installation.settings.policy.settings().exceptions;
    if enforces && exceptions.iter().any(|exception| exception.mode == Mode::Warn) {
        objects.push(constraint(&format!("{name}-warnings"), "warn", Some("warnings")));
    }
    Ok((objects, notes))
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

//! Gatekeeper cannot load the module. Its mutators add the defaults, and it asks `podfence serve`
//! for the verdict on the result.

mod mutators;
mod scope;

use anyhow::Result;
use base64::Engine;
use podfence_policy::{kubernetes::POD_FIELDS, settings::Mode};
use podfence_preview::NamespaceSet;
use serde_json::{Value, json};

use super::{Installation, matching};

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
    match &provider.ca_bundle {
        Some(pem) => spec["caBundle"] = base64::prelude::BASE64_STANDARD.encode(pem).into(),
        None => notes.push(
            "without --ca-bundle Gatekeeper cannot reach the provider, so the Constraint only warns; \
             it would refuse every Pod"
                .into(),
        ),
    }
    if installation.settings.policy.settings().binding_guard.is_some() {
        notes.push(
            "bindingGuard is not enforced, because a Constraint cannot keep the scheduler's Bindings from its provider; \
             use reservedLabel, or another host"
                .into(),
        );
    }
    let enforces = provider.ca_bundle.is_some() && !installation.monitor;
    let rules = matching::needed(&installation.settings.policy)?;
    let kinds = rules.iter().filter(|rule| !rule.kinds.is_empty() && rule.kinds != ["Binding"]);
    let kinds: Vec<_> = kinds.map(|rule| json!({"apiGroups": [rule.group], "kinds": rule.kinds})).collect();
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
                "match": {"kinds": kinds, "excludedNamespaces": installation.excluded_namespaces.0},
                "parameters": parameters,
            },
        })
    };
    objects.extend([
        json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "Provider",
            "metadata": {"name": name, "annotations": installation.record_with_settings()},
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

fn rego() -> String {
    let container = POD_FIELDS.of_member("spec").and_then(|spec| spec.of_member("containers"));
    let fields = container.into_iter().flat_map(|container| container.members()).map(|(key, _)| format!("{key:?}"));
    let set = format!("{{{}}}", fields.collect::<Vec<_>>().join(", "));
    include_str!("forward.rego").replace("CONTAINER_FIELDS", &set).replace('\t', "  ")
}

//! The validating policies that close what Gatekeeper leaves open. It lets every request pass while it is down, and is
//! never sent some writes to Namespaces and some Bindings.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Export, Part, check_compatibility, check_size,
    compile::{self, View},
    expression::cel,
    program::{Program, fragment},
};
use crate::{
    Installation,
    attestation::PROBE_NAME,
    gatekeeper::{IGNORE_LABEL, NAMESPACE},
    matching::{self, RuleWithOperations},
};

pub struct Policies {
    /// Each policy, followed by its binding.
    pub objects: Vec<Value>,
    /// Why the one for Pods is idle, if CEL cannot express these settings.
    pub obstacle: Option<anyhow::Error>,
}

pub fn policies(installation: &Installation) -> Result<Policies> {
    // Under names of their own, they outlast the removal of the CEL policies in a move between the two hosts.
    let renamed = Installation { name: format!("{}-gatekeeper", installation.name), ..installation.clone() };
    let export = Export { installation: &renamed, version: "v1", previous: None };
    let (policy, needed) = (&installation.settings.policy, matching::needed(&installation.settings.policy)?);

    let mut namespaces =
        compile::for_namespaces(policy, if installation.monitor { View::Forecast } else { View::Enforced });
    namespaces.include(fragment!("gatekeeper-namespaces"));
    namespaces.define("ignoreLabel", IGNORE_LABEL);
    let (mut objects, obstacle) = match for_pods(&export, &needed) {
        Ok(objects) => (objects, None),
        Err(obstacle) => (idle_for_pods(&export), Some(obstacle)),
    };
    objects.extend(export.for_namespaces(&needed, &namespaces).concat());
    objects.extend(export.for_bindings(&needed));
    export.seal(&mut objects);
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": installation.name});
    }
    objects.iter().try_for_each(check_size)?;
    Ok(Policies { objects, obstacle })
}

fn for_pods(export: &Export, needed: &[RuleWithOperations]) -> Result<Vec<Value>> {
    let Installation { settings, monitor, .. } = export.installation;
    let part = Part::new("pods", !monitor, needed.iter().filter(|rule| rule.is_of_pods()));
    if part.rules.is_empty() {
        return Ok(idle_for_pods(export));
    }
    check_compatibility(&settings.policy)?;
    let mut program = compile::for_pods(&settings.policy, View::Enforced)?;
    program.define("kind", "Pod");
    // This policy comes first, and the probes of `--verify` must get as far as Gatekeeper.
    let is_probe = cel("request.?dryRun.orValue(false) && object.metadata.name.startsWith($0)", [PROBE_NAME.into()]);
    program.define("isExempt", cel("@isExemptNamespace || @isExemptRequester || $0", [is_probe]));
    let mut objects = export.for_pods(part, &program, None);
    // No mutator places the Pods that Gatekeeper leaves out, and its own must be able to start.
    let unseen = json!([
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [NAMESPACE]},
        {"key": IGNORE_LABEL, "operator": "DoesNotExist"},
    ]);
    objects[1]["spec"]["matchResources"] = json!({"namespaceSelector": {"matchExpressions": unseen}});
    check_size(&objects[0]).map(|()| objects)
}

fn idle_for_pods(export: &Export) -> Vec<Value> {
    let mut admitting = Program::default();
    admitting.include("violations = []\n\nrefusal = ''");
    export.fence(Part::new("pods", false, []), &admitting, None, &[])
}

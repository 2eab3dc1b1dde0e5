//! The two ClusterAdmissionPolicies, and the webhooks that Kubewarden's controller registers for them.

use std::collections::BTreeSet;

use anyhow::Result;
use podfence_client::Client;
use podfence_export::{
    Settings,
    kubewarden::{installation_of, policies},
};
use podfence_policy::settings::Patterns;
use podfence_preview::items;
use serde_json::{Value, json};

use super::{
    Host, Installed, list, name_of, only,
    webhook::{MATCHING, configurations, drop_repeated_exclusions, signature_of},
};

pub async fn inspect(client: &Client, settings: &Settings) -> Result<Vec<Installed>> {
    let stored = list(client, "/apis/policies.kubewarden.io/v1/clusteradmissionpolicies").await?;
    let names: BTreeSet<_> = stored.iter().filter_map(installation_of).collect();
    let configurations = if names.is_empty() { Default::default() } else { configurations(client).await? };
    Ok(names.into_iter().map(|name| inspect_one(name, &stored, &configurations, settings)).collect())
}

fn inspect_one(name: &str, stored: &[Value], configurations: &[Vec<Value>; 2], settings: &Settings) -> Installed {
    let own = || stored.iter().filter(|policy| installation_of(policy) == Some(name));
    let mut installed = Installed::new(Host::Kubewarden, name);
    let module = own().find_map(|policy| policy["spec"]["module"].as_str()).unwrap_or_default();
    let intended = installed.intended(settings);
    let (export, left_out) = (policies(&intended, module, "", true), intended.left_out());
    let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
    for ((expected, kind), configurations) in installed.exported(export).iter().zip(kinds).zip(configurations) {
        let Some(found) = installed.counterpart(expected, stored) else { continue };
        let (wanted, spec) = (&expected["spec"], &found["spec"]);
        installed.compare_settings(expected, settings, &spec["settings"].to_string());
        if spec["mode"] == "monitor" || spec["settings"]["monitor"] == true {
            installed.flaw(expected, "only monitors; print it without --monitor or --enforce=false");
        } else {
            installed.compare_matching(
                expected,
                "spec",
                wanted,
                spec,
                &left_out,
                &["module", "mutating", "contextAwareResources"],
            );
            installed.compare(
                expected,
                "spec.settings.phase",
                &wanted["settings"]["phase"],
                &spec["settings"]["phase"],
            );
        }
        inspect_webhook(&mut installed, found, kind, configurations, &left_out);
    }
    installed
}

/// The controller copies a policy's matching into it, and also leaves out its own namespace.
fn inspect_webhook(
    installed: &mut Installed,
    policy: &Value,
    kind: &str,
    configurations: &[Value],
    left_out: &Patterns,
) {
    let name = format!("clusterwide-{}", name_of(policy));
    installed.signatures.push(signature_of(&format!("{name}.kubewarden.admission")));
    let expected = json!({"kind": kind, "metadata": {"name": name}});
    let Some(found) = installed.counterpart(&expected, configurations) else { return };
    let webhook = &found["webhooks"][0];
    let mut wanted = only(&policy["spec"], &MATCHING);
    if let Some(namespace) = webhook["clientConfig"]["service"]["namespace"].as_str() {
        installed.own_namespace = Some(namespace.into());
        let own = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]});
        let expressions = [&[own], items(&wanted["namespaceSelector"]["matchExpressions"])].concat();
        wanted["namespaceSelector"]["matchExpressions"] = expressions.into();
        let path = &webhook["clientConfig"]["service"]["path"];
        installed.compare(&expected, "webhook.clientConfig.service.path", &format!("/validate/{name}").into(), path);
    }
    let mut stored = only(webhook, &MATCHING);
    drop_repeated_exclusions(&wanted, &mut stored, left_out);
    installed.compare(&expected, "webhook", &wanted, &stored);
}

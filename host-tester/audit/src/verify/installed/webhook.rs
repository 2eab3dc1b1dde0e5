//! The two webhook configurations of `podfence serve`.

use std::collections::BTreeSet;

use anyhow::Result;
use podfence_client::Client;
use podfence_export::{Settings, instance_of, left_out_by, webhook::Server};
use podfence_install::ADMISSION;
use podfence_policy::settings::Patterns;
use podfence_preview::items;
use serde_json::{Value, json};

use super::{Host, Installed, list, named, only};

/// What decides which requests a webhook gets, and what happens if it is down.
pub const MATCHING: [&str; 6] =
    ["rules", "failurePolicy", "matchPolicy", "namespaceSelector", "objectSelector", "matchConditions"];

/// The mutating ones, and the validating ones.
pub async fn configurations(client: &Client) -> Result<[Vec<Value>; 2]> {
    let of = async |half| list(client, &format!("{ADMISSION}/v1/{half}webhookconfigurations")).await;
    Ok([of("mutating").await?, of("validating").await?])
}

pub fn signature_of(webhook: &str) -> String {
    format!("admission webhook \"{webhook}\" denied the request")
}

pub async fn inspect(client: &Client, settings: &Settings) -> Result<Vec<Installed>> {
    let stored = configurations(client).await?;
    let mut all = Vec::new();
    for name in stored.iter().flatten().filter_map(instance_of).collect::<BTreeSet<_>>() {
        let mut installed = inspect_one(name, &stored, settings);
        installed.inspect_server(client, settings).await;
        all.push(installed);
    }
    Ok(all)
}

fn inspect_one(name: &str, stored: &[Vec<Value>; 2], settings: &Settings) -> Installed {
    let own = || stored.iter().filter_map(|of_half| named(of_half, name));
    let mut installed = Installed::new(Host::Webhook, name);
    let names: Vec<_> = own().flat_map(|it| items(&it["webhooks"])).filter_map(|it| it["name"].as_str()).collect();
    installed.signatures = names.iter().copied().map(signature_of).collect();
    // A webhook is named ROUTE.NAME.NAMESPACE.svc.
    installed.own_namespace =
        names.iter().find_map(|name| name.strip_suffix(".svc")?.rsplit('.').next()).map(Into::into);

    let (installation, namespace) =
        (&installed.intended(settings), installed.own_namespace.clone().unwrap_or_default());
    let export = Server { installation, namespace: &namespace, image: "", module: None }.configurations();
    for (expected, stored) in installed.exported(export.map(Vec::from)).iter().zip(stored) {
        let Some(found) = installed.counterpart(expected, stored) else { continue };
        let wanted = &expected["webhooks"][0];
        let Some(webhook) = items(&found["webhooks"]).iter().find(|it| it["name"] == wanted["name"]) else {
            installed.flaw(expected, "lacks podfence's webhook");
            continue;
        };
        installed.compare_matching(
            expected,
            "webhook",
            wanted,
            webhook,
            &installation.left_out(),
            &["reinvocationPolicy"],
        );
        // Where a URL leads is shown by the server's attestation.
        let [wanted, service] = [wanted, webhook].map(|it| &it["clientConfig"]["service"]);
        if !service.is_null() {
            let [wanted, service] = [wanted, service].map(|it| only(it, &["name", "namespace", "path"]));
            installed.compare(expected, "webhook.clientConfig.service", &wanted, &service);
        }
    }
    installed
}

impl Installed {
    /// For a webhook, or for a Kubewarden policy's spec. `others` are more keys to compare.
    pub(super) fn compare_matching(
        &mut self,
        object: &Value,
        path: &str,
        wanted: &Value,
        stored: &Value,
        left_out: &Patterns,
        others: &[&str],
    ) {
        let [wanted, mut stored] = [wanted, stored].map(|it| only(it, &[&MATCHING[..], others].concat()));
        drop_repeated_exclusions(&wanted, &mut stored, left_out);
        self.compare(object, path, &wanted, &stored);
    }
}

/// GKE Autopilot adds a term for its own namespaces. That changes nothing if they are left out anyway.
pub fn drop_repeated_exclusions(wanted: &Value, stored: &mut Value, left_out: &Patterns) {
    const TERMS: &str = "/namespaceSelector/matchExpressions";
    let is_repeated = |term: &Value| {
        let selector = json!({"matchExpressions": [term]});
        let names = left_out_by(&selector);
        !names.is_empty() && names.iter().all(|name| left_out.matches(name))
    };
    let wanted = wanted.pointer(TERMS).map_or(&[][..], items);
    if let Some(terms) = stored.pointer_mut(TERMS).and_then(Value::as_array_mut) {
        terms.retain(|term| wanted.contains(term) || !is_repeated(term));
    }
}

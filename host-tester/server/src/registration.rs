//! `--register`: the server fills in two webhook configurations that the chart leaves empty.
//!
//! So the webhooks follow the settings, no Pod waits for a server that has yet to start, and nothing that the chart
//! renders ever changes. They fail closed only once the API server has shown that it can reach the server.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, prelude::BASE64_STANDARD};
use podfence_client::{self as cluster, Client, status_of};
use podfence_export::webhooks::Service;
use podfence_policy::settings::Phase;
use podfence_preview::text::one_line;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    certificate::{Certificates, secret_path},
    files, tls,
    versions::Versions,
};

/// The route that refuses every request, with these words, to show that it was reached.
pub const PROBE_ROUTE: &str = "reachable";
pub const PROBE_ANSWER: &str = "podfence is reachable";

const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(3);
/// For another replica's CA, as during a roll-out that switches to cert-manager.
const OTHERS_TRUSTED_FOR: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Registration {
    client: Client,
    service: Service,
    is_complete: AtomicBool,
}

/// What the API server is told to trust.
pub enum Trust {
    File(PathBuf),
    Own { certificates: Certificates, tls: RustlsConfig },
}

impl Trust {
    /// Only once the webhooks trust it, or while they cannot refuse anything.
    fn show_newest(&self) -> Result<()> {
        if let Self::Own { certificates, tls } = self {
            tls.reload_from_config(tls::config_of(certificates.serving())?);
        }
        Ok(())
    }
}

/// Since when each certificate in the webhooks' CA bundle has not been this replica's own.
#[derive(Default)]
struct Bundle(BTreeMap<String, Instant>);

impl Bundle {
    /// Sorted, so that all replicas write the same. `stored` and the result are in base64.
    fn merge(&mut self, own: &str, stored: &Value) -> String {
        const END: &str = "-----END CERTIFICATE-----";
        let split = |pem: &str| -> BTreeSet<_> {
            pem.split_inclusive(END)
                .filter(|part| part.ends_with(END))
                .map(|part| format!("{}\n", part.trim()))
                .collect()
        };
        let stored = BASE64_STANDARD.decode(stored.as_str().unwrap_or_default()).unwrap_or_default();
        let (mut all, stored) = (split(own), split(&String::from_utf8_lossy(&stored)));
        let since = |pem: &String| (pem.clone(), self.0.get(pem).copied().unwrap_or_else(Instant::now));
        self.0 = stored.difference(&all).map(since).collect();
        all.extend(self.0.iter().filter(|(_, since)| since.elapsed() < OTHERS_TRUSTED_FOR).map(|(pem, _)| pem.clone()));
        BASE64_STANDARD.encode(String::from_iter(all))
    }
}

impl Registration {
    pub fn new(client: Client, service: Service) -> Arc<Self> {
        Arc::new(Self { client, service, is_complete: false.into() })
    }

    /// Waits for the Secret, and for the rights to it.
    pub async fn own_certificate(&self) -> Result<(Trust, RustlsConfig)> {
        let certificates = loop {
            match Certificates::share(&self.client, &self.service, None).await {
                Ok(certificates) => break certificates,
                Err(error) => tracing::warn!(error = one_line(&error), "waiting for a certificate"),
            }
            sleep(RETRY).await;
        };
        let tls = RustlsConfig::from_config(tls::config_of(certificates.serving())?);
        Ok((Trust::Own { certificates, tls: tls.clone() }, tls))
    }

    pub async fn keep_current(self: Arc<Self>, mut trust: Trust, versions: Arc<Versions>) {
        let (mut last, mut bundle) = (Err(String::new()), Bundle::default());
        loop {
            let outcome = async { timeout(PATIENCE, self.reconcile(&mut trust, &mut bundle, &versions)).await? }.await;
            let outcome = outcome.map_err(|error| one_line(&error));
            match &outcome {
                _ if outcome == last => {}
                Ok(()) => tracing::info!("the webhooks are registered"),
                Err(error) => tracing::warn!(error, "the webhooks are not registered as they should be"),
            }
            self.is_complete.store(outcome.is_ok(), Ordering::Relaxed);
            sleep(if outcome.is_ok() { POLL } else { RETRY }).await;
            last = outcome;
        }
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete.load(Ordering::Relaxed)
    }

    async fn reconcile(&self, trust: &mut Trust, bundle: &mut Bundle, versions: &Versions) -> Result<()> {
        let own = match trust {
            Trust::File(path) => files::read_text(path)?.content,
            Trust::Own { certificates, .. } => {
                *certificates = Certificates::share(&self.client, &self.service, Some(certificates)).await?;
                certificates.bundle()
            }
        };
        let (mut mutating, validating) = (self.get(Phase::Mutate).await?, self.get(Phase::Validate).await?);
        let bundle = bundle.merge(&own, &mutating["webhooks"][0]["clientConfig"]["caBundle"]);
        let trusting = |mut webhook: Value| {
            webhook["clientConfig"]["caBundle"] = bundle.as_str().into();
            webhook
        };
        let version = versions.in_force();
        // Settings that switch everything off need no webhook.
        let wanted = |phase| Vec::from_iter(self.service.webhook_for(phase, &version.installation).map(trusting));

        let fails_closed = |webhook: &Value| webhook["failurePolicy"] == "Fail";
        let is_proven = [&mutating, &validating].iter().any(|stored| fails_closed(&stored["webhooks"][0]));
        if !is_proven && wanted(Phase::Mutate).iter().any(fails_closed) {
            trust.show_newest()?;
            let mut harmless = wanted(Phase::Mutate);
            harmless[0]["failurePolicy"] = "Ignore".into();
            harmless.push(trusting(self.probe_webhook()));
            mutating = self.set(Phase::Mutate, mutating, harmless).await?;
            let probe =
                cluster::patch(&self.client, &format!("{}?dryRun=All", secret_path(&self.service)), &json!({})).await;
            ensure!(
                probe.is_err_and(|error| status_of(&error).is_some_and(|status| status.message.contains(PROBE_ANSWER))),
                "the API server cannot reach Service {} yet, so Pods pass unchecked; if this lasts, open the firewall \
                 or use hostNetwork",
                self.service.host()
            );
        }
        self.set(Phase::Mutate, mutating, wanted(Phase::Mutate)).await?;
        self.set(Phase::Validate, validating, wanted(Phase::Validate)).await?;
        trust.show_newest()
    }

    /// Called only for dry runs on the server's own Secret.
    fn probe_webhook(&self) -> Value {
        let Service { namespace, name, .. } = &self.service;
        let mut webhook = self.service.webhook(PROBE_ROUTE, "Ignore");
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"], "scope": "*"});
        let is_probe = format!("request.dryRun && request.name == '{name}-certificate'");
        json_patch::merge(
            &mut webhook,
            &json!({
                "rules": [rule],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                "matchConditions": [{"name": "probe", "expression": is_probe}],
                "reinvocationPolicy": "Never",
            }),
        );
        webhook
    }

    /// Whether an uninstallation has taken the mutating webhook, and is about to take the validating one.
    pub async fn is_being_removed(&self) -> bool {
        let is_gone = async |phase| {
            // The server's rights go with them.
            self.get(phase).await.is_err_and(|it| status_of(&it).is_some_and(|it| matches!(it.code, 401 | 403 | 404)))
        };
        let both = async {
            let is_mutating_gone = is_gone(Phase::Mutate).await;
            while is_mutating_gone && !is_gone(Phase::Validate).await {
                sleep(Duration::from_millis(50)).await;
            }
            is_mutating_gone
        };
        timeout(Duration::from_secs(1), both).await.unwrap_or(false)
    }

    fn path(&self, phase: Phase) -> String {
        let kind = if phase == Phase::Mutate { "mutating" } else { "validating" };
        format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{}", self.service.name)
    }

    async fn get(&self, phase: Phase) -> Result<Value> {
        cluster::get(&self.client, &self.path(phase)).await.context("cannot get a webhook configuration")
    }

    async fn set(&self, phase: Phase, stored: Value, webhooks: Vec<Value>) -> Result<Value> {
        if stored["webhooks"].as_array().map_or(&[][..], Vec::as_slice) == webhooks {
            return Ok(stored);
        }
        let patch =
            json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "webhooks": webhooks});
        cluster::patch(&self.client, &self.path(phase), &patch).await.context("cannot update a webhook configuration")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_with_different_authorities_agree_on_a_bundle_until_one_is_gone() {
        let [a, b] = ["a", "b"].map(|name| format!("-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n"));
        let (mut old, mut new) = (Bundle::default(), Bundle::default());
        let both = new.merge(&a, &old.merge(&b, &Value::Null).into());
        assert_eq!([&both, &old.merge(&b, &both.as_str().into())], [&BASE64_STANDARD.encode(format!("{a}{b}")); 2]);

        new.0.insert(b, Instant::now() - OTHERS_TRUSTED_FOR);
        assert_eq!(new.merge(&a, &both.into()), BASE64_STANDARD.encode(a));
    }
}

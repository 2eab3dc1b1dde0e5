//! `--register`: the server fills in two webhook configurations that were installed empty.
//!
//! So the webhooks follow the settings, no Pod waits for a server that has yet to start, and nothing that the chart
//! renders ever changes. They fail closed only once the API server has shown that it can reach the server.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum_server::tls_rustls::RustlsConfig;
use podfence_client::{self as cluster, Client};
use podfence_deploy::{Coverage, difference, hosts::webhook::Service, record::DIGEST};
use podfence_model::{items, text::one_line};
use podfence_policy::settings::Phase;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    certificate::Certificates,
    probe,
    removal::Removal,
    tls,
    trust::{Bundle, Trust},
    versions::Versions,
};

const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Registration {
    client: Client,
    service: Service,
    health: Mutex<Health>,
    pub removal: Removal,
}

/// As of the last round.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Health {
    pub is_registered: bool,
    pub has_secret: bool,
    /// `None` if the probe could not be sent, or shows nothing.
    pub is_reachable: Option<bool>,
}

impl Registration {
    pub fn new(client: Client, service: Service) -> Arc<Self> {
        Arc::new(Self { removal: Removal::watch(&client, &service.name), client, service, health: Mutex::default() })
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
        let (mut memory, mut last_problems) = (Memory::default(), None);
        loop {
            let shared = patiently(trust.refresh(&self.client, &self.service)).await;
            let probed = patiently(probe::is_reached(&self.client, &self.service)).await;
            let (is_reached, earlier_version) = (probed.as_ref().ok().copied(), memory.mutating.version.clone());
            let registered = patiently(self.reconcile(&trust, &mut memory, &versions, is_reached)).await;
            // Replicas of an earlier release take the probe's webhook out, and a probe without it shows nothing.
            let is_reachable =
                is_reached.filter(|is_reached| *is_reached || memory.mutating.version == earlier_version);
            // The probe is a write to the Secret too.
            let secret = shared.and(probed);
            let health = Health { is_registered: registered.is_ok(), has_secret: secret.is_ok(), is_reachable };
            *self.health.lock().unwrap_or_else(PoisonError::into_inner) = health;

            let unreached = (is_reachable == Some(false)).then(|| self.unreachable());
            let errors = [registered.err(), secret.err()].into_iter().flatten().map(|error| one_line(&error));
            let problems = Vec::from_iter(errors.chain(unreached));
            if last_problems.as_ref() != Some(&problems) {
                problems.iter().for_each(|error| tracing::warn!(error, "the webhooks need attention"));
                if problems.is_empty() {
                    tracing::info!("the webhooks are registered");
                }
            }
            last_problems = Some(problems);
            sleep(if health.is_registered { POLL } else { RETRY }).await;
        }
    }

    pub fn health(&self) -> Health {
        *self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unreachable(&self) -> String {
        format!(
            "the API server cannot reach Service {}; if this lasts, open the firewall or use hostNetwork",
            self.service.host()
        )
    }

    async fn reconcile(
        &self,
        trust: &Trust,
        memory: &mut Memory,
        versions: &Versions,
        is_reached: Option<bool>,
    ) -> Result<()> {
        let (mutating, validating) = (self.get(Phase::Mutate).await?, self.get(Phase::Validate).await?);
        let bundle = memory.bundle.merge(&trust.authorities()?, &mutating["webhooks"][0]["clientConfig"]["caBundle"]);
        let trusting = |mut webhook: Value| {
            webhook["clientConfig"]["caBundle"] = bundle.as_str().into();
            webhook
        };
        let version = versions.in_force();
        let coverage = Coverage { settings: &version.settings, server_namespace: Some(&self.service.namespace) };
        // Settings that switch everything off need no webhook.
        let wanted = |phase| Vec::from_iter(self.service.webhook_for(phase, coverage).map(trusting));
        let mut mutators = wanted(Phase::Mutate);
        mutators.push(trusting(probe::webhook(&self.service)));

        let fails_closed = |webhook: &Value| webhook["failurePolicy"] == "Fail";
        let is_proven = is_reached == Some(true)
            || [&mutating, &validating].iter().any(|stored| fails_closed(&stored["webhooks"][0]));
        if !is_proven && fails_closed(&mutators[0]) {
            trust.show_newest()?;
            mutators[0]["failurePolicy"] = "Ignore".into();
            self.set(Phase::Mutate, &mutating, mutators, None, &mut memory.mutating).await?;
            bail!("Pods may pass unchecked until the API server has reached the server once");
        }
        let digest = version.digest_of_record.as_deref();
        self.set(Phase::Mutate, &mutating, mutators, digest, &mut memory.mutating).await?;
        self.set(Phase::Validate, &validating, wanted(Phase::Validate), digest, &mut memory.validating).await?;
        trust.show_newest()
    }

    fn path(&self, phase: Phase) -> String {
        let kind = if phase == Phase::Mutate { "mutating" } else { "validating" };
        format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/{}", self.service.name)
    }

    async fn get(&self, phase: Phase) -> Result<Value> {
        cluster::get(&self.client, &self.path(phase)).await.context("cannot get a webhook configuration")
    }

    /// `digest` tells `podfence status` which record these webhooks enforce.
    async fn set(
        &self,
        phase: Phase,
        stored: &Value,
        webhooks: Vec<Value>,
        digest: Option<&str>,
        last: &mut Written,
    ) -> Result<()> {
        let stored_webhooks = items(&stored["webhooks"]);
        last.version = stored["metadata"]["resourceVersion"].clone();
        let has_webhooks = stored_webhooks == webhooks || (last.sent == webhooks && last.stored == stored_webhooks);
        if has_webhooks && stored["metadata"]["annotations"][DIGEST].as_str() == digest {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": last.version, "annotations": {DIGEST: digest}}, "webhooks": webhooks});
        let answer = cluster::patch(&self.client, &self.path(phase), &patch).await;
        let answer = answer.context("cannot update a webhook configuration")?;
        if let Some(difference) = difference::in_manifest("webhooks", &patch["webhooks"], &answer["webhooks"]) {
            tracing::warn!(phase = phase.name(), "the cluster changed a webhook as it was stored: it {difference}");
        }
        *last = Written {
            sent: webhooks,
            stored: items(&answer["webhooks"]).to_vec(),
            version: answer["metadata"]["resourceVersion"].clone(),
        };
        Ok(())
    }
}

/// What one round leaves for the next.
#[derive(Default)]
struct Memory {
    bundle: Bundle,
    mutating: Written,
    validating: Written,
}

/// A cluster may change webhooks as they are written, as GKE Autopilot does. To write them again would change nothing.
#[derive(Default)]
struct Written {
    sent: Vec<Value>,
    stored: Vec<Value>,
    /// The configuration's, when it was last read or written.
    version: Value,
}

async fn patiently<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, job).await.context("the API server did not answer in time")?
}

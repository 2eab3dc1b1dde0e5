//! What every route does with a request: evaluate it, count it, log it.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use anyhow::Result;
use podfence_client::{Client, ClusterRights};
use podfence_deploy::attestation::{Attestation, PROBE_NAME};
use podfence_model::{Engine, SharedAuthorizer, SharedNamespaces};
use podfence_policy::{FindingType, Reply, ReportedFinding, Verdict, settings::Phase};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::runtime::Handle;

use super::{
    body::{Body, LEAST_BYTES_PER_VALUE},
    lanes::Lanes,
    metrics::{Metrics, State},
    namespaces::{Cache, LOOKUP_TIMEOUT},
    registration::Registration,
    versions::Versions,
};

/// What the server itself reads of a request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Identity<'a> {
    pub uid: String,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub operation: String,
    #[serde(rename = "dryRun")]
    pub dry_run: Option<bool>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow, rename = "userInfo")]
    user: Option<&'a RawValue>,
}

impl Identity<'_> {
    pub fn is_probe(&self) -> bool {
        self.object.is_some_and(|object| object.get().contains(PROBE_NAME))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Kind {
    kind: String,
}

pub struct Reviewer {
    metrics: Metrics,
    client: Client,
    runtime: Handle,
    registration: Option<Arc<Registration>>,
    pub lanes: Lanes,
    pub versions: Arc<Versions>,
    pub namespaces: Arc<Cache>,
    pub stopping: AtomicBool,
}

impl Reviewer {
    pub fn new(
        versions: Arc<Versions>,
        client: Client,
        namespaces: Arc<Cache>,
        registration: Option<Arc<Registration>>,
    ) -> Result<Self> {
        Ok(Self {
            metrics: Metrics::new(),
            lanes: Lanes::new()?,
            client,
            runtime: Handle::current(),
            registration,
            versions,
            namespaces,
            stopping: false.into(),
        })
    }

    pub fn metrics(&self) -> String {
        self.metrics.encode(&State {
            is_watching: self.namespaces.is_current(),
            digest: self.versions.in_force().digest.clone(),
            has_latest_settings: self.versions.is_up_to_date(),
            registration: self.registration.as_ref().map(|registration| registration.health()),
        })
    }

    /// The most JSON values that an evaluation works on. `affinity_bytes` is asked only if the pools can multiply a
    /// Pod's terms.
    pub fn weight_of(&self, body: &Body, affinity_bytes: impl FnOnce() -> usize) -> usize {
        let copies = self.versions.in_force().most_copies;
        body.values + if copies > 1 { affinity_bytes() / LEAST_BYTES_PER_VALUE * copies } else { 0 }
    }

    pub fn is_monitoring(&self) -> bool {
        self.versions.in_force().settings.is_monitoring()
    }

    /// As a webhook. Validation then allows for another replica, which may have mutated by other rules.
    pub fn admit(&self, phase: Phase, request: &str, identity: &Identity) -> Reply {
        let monitor = self.is_monitoring();
        let mut reply =
            self.record(phase, monitor, identity, || match self.evaluate(phase, monitor, request, identity) {
                reply if reply.accepted || phase == Phase::Mutate => reply,
                refusal => self.excuse(request, identity).unwrap_or(refusal),
            });
        if identity.dry_run == Some(true) && identity.is_probe() {
            reply.warnings.get_or_insert_default().insert(0, self.attestation(phase).to_string());
        }
        reply
    }

    pub fn attestation(&self, phase: Phase) -> Attestation {
        let version = self.versions.in_force();
        Attestation { phase, digest: (!version.settings.is_monitoring()).then(|| version.digest.clone()) }
    }

    pub fn review(&self, phase: Phase, monitor: bool, request: &str, identity: &Identity) -> Reply {
        self.record(phase, monitor, identity, || self.evaluate(phase, monitor, request, identity))
    }

    fn rights_of(&self, identity: &Identity) -> SharedAuthorizer {
        let user = identity.user.and_then(|user| serde_json::from_str(user.get()).ok()).unwrap_or_default();
        let (client, runtime) = (self.client.clone(), self.runtime.clone());
        Arc::new(ClusterRights { client, runtime, user: Some(user), patience: LOOKUP_TIMEOUT })
    }

    fn evaluate(&self, phase: Phase, monitor: bool, request: &str, identity: &Identity) -> Reply {
        let (version, namespaces) = (self.versions.in_force(), self.namespaces.clone() as SharedNamespaces);
        let rights = self.rights_of(identity);
        match phase {
            Phase::Mutate => reply_of(&*version.mutate, request, &namespaces, &rights),
            // Its verdict on a Pod that nothing has mutated would be no forecast, in metrics and logs either.
            Phase::Validate if monitor => Reply::default().monitored(phase),
            Phase::Validate => reply_of(&*version.validate, request, &namespaces, &rights),
        }
    }

    /// Admits what other settings or another state of the Namespace admit, as long as those count.
    fn excuse(&self, request: &str, identity: &Identity) -> Option<Reply> {
        let (Identity { namespace, kind, .. }, rights) = (identity, self.rights_of(identity));
        let admitted = || Some(Reply::default().monitored(Phase::Validate));
        let is_namespace = kind.kind == "Namespace";
        let states = if is_namespace { vec![String::new()] } else { self.namespaces.counted_states(namespace) };
        for version in self.versions.counted() {
            if version.settings.is_monitoring() {
                return admitted();
            }
            let mut lookups =
                states.iter().cloned().map(|state| Arc::new(move |_: &str| Ok(state.clone())) as SharedNamespaces);
            if lookups.any(|lookup| reply_of(&*version.validate, request, &lookup, &rights).accepted) {
                return admitted();
            }
        }
        let only_lacks_edits = || self.evaluate(Phase::Mutate, false, request, identity).accepted;
        let registration = self.registration.as_ref().filter(|_| only_lacks_edits())?;
        admitted().filter(|_| self.runtime.block_on(registration.removal.is_under_way()))
    }

    fn record(&self, phase: Phase, monitor: bool, identity: &Identity, decide: impl FnOnce() -> Reply) -> Reply {
        let (started, phase_name) = (Instant::now(), phase.name());
        let mut reply = decide();
        let verdict = match reply.verdict() {
            Verdict::Admitted => "admitted",
            Verdict::Changed => "changed",
            Verdict::Refused => "refused",
            Verdict::Error => "error",
        };
        self.metrics.record(phase_name, verdict, started.elapsed());
        let Identity { uid, kind: Kind { kind }, namespace, name, operation, .. } = identity;
        let forecast: Vec<_> = would_be_violations(&reply).map(|finding| finding.message.as_str()).collect();
        match reply.message.clone().or_else(|| (!forecast.is_empty()).then(|| forecast.join(". "))) {
            Some(reason) => {
                tracing::info!(phase = phase_name, uid, operation, kind, namespace, name, reason, "{verdict}")
            }
            None => tracing::debug!(phase = phase_name, uid, operation, kind, namespace, name, "{verdict}"),
        }

        if monitor {
            reply = reply.monitored(phase);
        }
        for rule in would_be_violations(&reply).map(|finding| finding.rule.name()).collect::<BTreeSet<_>>() {
            self.metrics.record_would_refuse(namespace, rule);
        }
        reply
    }
}

fn would_be_violations(reply: &Reply) -> impl Iterator<Item = &ReportedFinding> {
    reply.findings.iter().filter(|finding| finding.would_be == Some(FindingType::Violation))
}

/// A module that fails refuses the request: nothing is admitted unchecked.
fn reply_of(engine: &dyn Engine, request: &str, namespaces: &SharedNamespaces, rights: &SharedAuthorizer) -> Reply {
    engine.review_with(request, namespaces, rights).unwrap_or_else(Reply::internal_error)
}

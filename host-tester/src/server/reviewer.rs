//! What every route does with a request: evaluate it, count it, log it.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use podfence_policy::{FindingType, Reply, ReportedFinding, internal::Verdict, settings::Phase};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::{metrics::Metrics, namespaces::Cache};
use crate::{
    diagnostic,
    engine::{Engine, Explain, SharedNamespaces},
};

/// Bounds the memory that instances take, and leaves room for lookups that wait on the API server.
const CONCURRENT_EVALUATIONS: usize = 16;

pub struct Engines {
    pub mutate: Engine,
    pub validate: Engine,
    pub monitor: bool,
}

/// What the server itself reads of a request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Identity<'a> {
    pub uid: String,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub operation: String,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Kind {
    kind: String,
}

pub struct Reviewer {
    engines: Engines,
    metrics: Metrics,
    permits: Semaphore,
    pub namespaces: Arc<Cache>,
    pub stopping: AtomicBool,
}

impl Reviewer {
    pub fn new(engines: Engines, namespaces: Arc<Cache>) -> Self {
        let permits = Semaphore::new(CONCURRENT_EVALUATIONS);
        Self { engines, metrics: Metrics::new(), permits, namespaces, stopping: false.into() }
    }

    pub fn metrics(&self) -> String {
        self.metrics.encode(self.namespaces.is_current())
    }

    /// A module may spin and a lookup blocks, so another thread takes over the other connections.
    /// The job stays on this one, which saves two wake-ups.
    pub async fn run<T>(&self, job: impl FnOnce() -> T) -> T {
        let _permit = self.permits.acquire().await;
        tokio::task::block_in_place(job)
    }

    pub fn is_monitoring(&self) -> bool {
        self.engines.monitor
    }

    /// The reply of the server's own mode.
    pub fn review(&self, phase: Phase, request: &str, identity: &Identity) -> Reply {
        self.review_as(phase, self.engines.monitor, request, identity)
    }

    pub fn review_as(&self, phase: Phase, monitor: bool, request: &str, identity: &Identity) -> Reply {
        let started = Instant::now();
        let (phase_name, engine) = match phase {
            Phase::Mutate => ("mutate", &self.engines.mutate),
            Phase::Validate => ("validate", &self.engines.validate),
        };
        let namespaces: SharedNamespaces = self.namespaces.clone();
        let mut reply = match phase {
            // Its verdict on a Pod that nothing has mutated would be no forecast, in metrics and logs either.
            Phase::Validate if monitor => Reply::default().monitored(phase),
            // A module that fails refuses the request: nothing is admitted unchecked.
            _ => engine
                .review(request, &namespaces, Explain::Yes)
                .unwrap_or_else(|error| Reply::internal_error(diagnostic::one_line(&error))),
        };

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
        for rule in would_be_violations(&reply).map(|finding| finding.rule.as_str()).collect::<BTreeSet<_>>() {
            self.metrics.record_would_refuse(namespace, rule);
        }
        reply
    }
}

fn would_be_violations(reply: &Reply) -> impl Iterator<Item = &ReportedFinding> {
    reply.findings.iter().filter(|finding| finding.would_be == Some(FindingType::Violation))
}

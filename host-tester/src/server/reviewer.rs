//! What every route does with a request: evaluate it, count it, log it.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use podfence_policy::{Reply, internal::Verdict};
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

#[derive(Clone, Copy)]
pub enum Phase {
    Mutate,
    Validate,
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

    /// A module that fails refuses the request: nothing is admitted unchecked.
    pub fn review(&self, phase: Phase, request: &str, identity: &Identity) -> Reply {
        let started = Instant::now();
        let (phase, engine) = match phase {
            Phase::Mutate => ("mutate", &self.engines.mutate),
            Phase::Validate => ("validate", &self.engines.validate),
        };
        let namespaces: SharedNamespaces = self.namespaces.clone();
        let reply = engine.review(request, &namespaces, Explain::No);
        let mut reply = reply.unwrap_or_else(|error| Reply::internal_error(diagnostic::one_line(&error)));

        let verdict = match reply.verdict() {
            Verdict::Admitted => "admitted",
            Verdict::Changed => "changed",
            Verdict::Refused => "refused",
            Verdict::Error => "error",
        };
        self.metrics.record(phase, verdict, started.elapsed());
        let Identity { uid, kind: Kind { kind }, namespace, name, operation, .. } = identity;
        match &reply.message {
            Some(reason) => tracing::info!(phase, uid, operation, kind, namespace, name, reason, "{verdict}"),
            None => tracing::debug!(phase, uid, operation, kind, namespace, name, "{verdict}"),
        }

        if self.engines.monitor {
            let warning = reply.message.take().map(|reason| format!("podfence would refuse this: {reason}"));
            reply.warnings.get_or_insert_default().extend(warning);
            (reply.accepted, reply.code, reply.mutated_object) = (true, None, None);
        }
        reply
    }
}

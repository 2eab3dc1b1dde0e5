//! What every route does with a request: evaluate it, count it, log it.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use axum::http::StatusCode;
use podfence_policy::Reply;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{Rejection, metrics::Metrics, namespaces::Cache};
use crate::{
    engine::{Engine, Explain, SharedNamespaces},
    terminal,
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

/// What identifies a request in the log.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Identity {
    pub uid: String,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub operation: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Kind {
    kind: String,
}

pub struct Judge {
    engines: Engines,
    metrics: Metrics,
    permits: Arc<Semaphore>,
    pub namespaces: Arc<Cache>,
    pub stopping: AtomicBool,
}

impl Judge {
    pub fn new(engines: Engines, namespaces: Arc<Cache>) -> Self {
        let permits = Semaphore::new(CONCURRENT_EVALUATIONS).into();
        Self { engines, metrics: Metrics::new(), permits, namespaces, stopping: false.into() }
    }

    pub fn metrics(&self) -> String {
        self.metrics.encode(self.namespaces.is_current())
    }

    /// Runs `job` off the threads that accept connections: a module may spin, and a lookup blocks.
    pub async fn run<T: Send + 'static>(
        self: Arc<Self>,
        job: impl FnOnce(&Self) -> Result<T, Rejection> + Send + 'static,
    ) -> Result<T, Rejection> {
        let permit = self.permits.clone().acquire_owned().await;
        let finished = tokio::task::spawn_blocking(move || (job(&self), permit).0).await;
        finished.unwrap_or_else(|_| Err((StatusCode::INTERNAL_SERVER_ERROR, "the evaluation failed\n".into())))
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
        let mut reply = reply.unwrap_or_else(|error| Reply::refuse(500, terminal::one_line(&error)));

        let verdict = match (reply.accepted, &reply.mutated_object, reply.code) {
            (true, None, _) => "admitted",
            (true, Some(_), _) => "changed",
            (false, _, Some(400 | 500)) => "error",
            (false, ..) => "refused",
        };
        self.metrics.record(phase, verdict, started.elapsed());
        let Identity { uid, kind: Kind { kind }, namespace, name, operation } = identity;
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

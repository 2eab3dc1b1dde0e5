//! Prometheus metrics. No label holds anything that a request chose, so their number is fixed.

use std::time::Duration;

use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, &'static str); 2], Counter>,
    seconds: Histogram,
    watching: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let (requests, watching) = (Family::default(), Gauge::default());
        let seconds = Histogram::new(exponential_buckets(0.000_125, 2.0, 15));
        let mut registry = Registry::with_prefix("podfence");
        registry.register("requests", "Admission requests by phase and verdict", requests.clone());
        registry.register("evaluation_seconds", "Time spent evaluating a request", seconds.clone());
        registry.register("namespace_watch_up", "1 while the cache of Namespaces is current", watching.clone());
        Self { registry, requests, seconds, watching }
    }

    pub fn record(&self, phase: &'static str, verdict: &'static str, took: Duration) {
        self.requests.get_or_create(&[("phase", phase), ("verdict", verdict)]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn encode(&self, watching: bool) -> String {
        self.watching.set(watching.into());
        let mut encoded = String::new();
        let _ = text::encode(&mut encoded, &self.registry);
        encoded
    }
}

//! Prometheus metrics. Whatever requests arrive, the number of series has a bound.

use std::{
    collections::HashSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use podfence_policy::kubernetes::is_namespace_name;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::Registry,
};

use super::registration::Health;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Namespaces beyond this many are counted together, under a name that no namespace can have.
const NAMED_NAMESPACES: usize = 1000;
const OTHERS: &str = "(other)";

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, &'static str); 2], Counter>,
    would_refuse: Family<[(&'static str, String); 2], Counter>,
    named: Mutex<HashSet<String>>,
    seconds: Histogram,
}

/// What the gauges say.
#[derive(Default)]
pub struct State {
    pub is_watching: bool,
    pub digest: String,
    pub has_latest_settings: bool,
    /// `None` where the server does not register its webhooks.
    pub registration: Option<Health>,
}

impl Metrics {
    pub fn new() -> Self {
        let requests = Family::default();
        let seconds = Histogram::new(exponential_buckets(0.000_125, 2.0, 15));
        let mut registry = Registry::with_prefix("podfence");
        registry.register("requests", "Admission requests by phase and verdict", requests.clone());
        let would_refuse = Family::default();
        let help = "Requests that only got a warning and that enforcement would refuse, by namespace and rule";
        registry.register("would_refuse", help, would_refuse.clone());
        registry.register("evaluation_seconds", "Time spent evaluating a request", seconds.clone());
        Self { registry, requests, would_refuse, named: Mutex::default(), seconds }
    }

    pub fn record(&self, phase: &'static str, verdict: &'static str, took: Duration) {
        self.requests.get_or_create(&[("phase", phase), ("verdict", verdict)]).inc();
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn record_would_refuse(&self, namespace: &str, rule: &str) {
        let mut named = self.named.lock().unwrap_or_else(PoisonError::into_inner);
        // The encoder escapes nothing, so only what has the form of a name gets into a label.
        let is_named = named.contains(namespace)
            || (named.len() < NAMED_NAMESPACES && is_namespace_name(namespace) && named.insert(namespace.into()));
        let namespace = if is_named { namespace } else { OTHERS };
        let rule = if rule.bytes().all(|byte| byte.is_ascii_alphabetic()) { rule } else { OTHERS };
        self.would_refuse.get_or_create(&[("namespace", namespace.into()), ("rule", rule.into())]).inc();
    }

    pub fn encode(&self, state: &State) -> String {
        let (mut gauges, health) = (Registry::with_prefix("podfence"), state.registration);
        for (name, help, holds) in [
            ("namespace_watch_up", "Whether the cache of Namespaces is current", Some(state.is_watching)),
            ("settings_current", "Whether the newest settings could be used", Some(state.has_latest_settings)),
            (
                "webhooks_registered",
                "Whether the webhooks are as the settings need them",
                health.map(|it| it.is_registered),
            ),
            ("reachable", "Whether the API server got through to the Service", health.and_then(|it| it.is_reachable)),
            ("secret_usable", "Whether the server can use its Secret", health.map(|it| it.has_secret)),
        ] {
            holds.into_iter().for_each(|holds| gauges.register(name, help, ConstGauge::new(i64::from(holds))));
        }
        gauges.register("settings", "The settings in force", Info::new([("digest", state.digest.clone())]));
        let mut encoded = String::new();
        let _ = text::encode_registry(&mut encoded, &self.registry).and_then(|()| text::encode(&mut encoded, &gauges));
        encoded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_past_the_bound_and_odd_names_are_counted_together() {
        let metrics = Metrics::new();
        metrics.record_would_refuse("a\"} 1\n", "placement");
        (0..NAMED_NAMESPACES + 5).for_each(|index| metrics.record_would_refuse(&format!("ns-{index}"), "placement"));
        metrics.record_would_refuse("ns-0", "placement");
        let text = metrics.encode(&State::default());
        assert_eq!(text.matches("podfence_would_refuse_total{").count(), NAMED_NAMESPACES + 1);
        assert!(text.contains("{namespace=\"(other)\",rule=\"placement\"} 6\n"), "{text:.600}");
        assert!(text.contains("{namespace=\"ns-0\",rule=\"placement\"} 2\n"));
    }
}

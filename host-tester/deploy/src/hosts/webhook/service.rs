//! The two webhooks of `podfence serve`. The server registers them itself, once it is up.

use anyhow::Result;
use podfence_policy::settings::Phase;
use serde_json::{Value, json};

use crate::{Coverage, matching};

/// The Service in front of the server. The webhook configurations have its name.
#[derive(Clone)]
pub struct Service {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its port for admission.
    pub port: u16,
}

impl Service {
    /// Its name in DNS.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// A webhook for one route, so far without rules. It spells out the API server's defaults, so that it compares
    /// equal to what is stored.
    pub fn webhook(&self, route: &str, failure_policy: &str) -> Value {
        let Self { namespace, name, port } = self;
        json!({
            "name": format!("{route}.{}", self.host()),
            "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"name": name, "namespace": namespace, "port": port, "path": format!("/{route}")}},
            "sideEffects": "None",
            "failurePolicy": failure_policy,
            "matchPolicy": "Equivalent",
            "objectSelector": {},
            "timeoutSeconds": 5,
        })
    }

    /// The whole webhook of one phase.
    pub fn webhook_for(&self, phase: Phase, coverage: Coverage) -> Result<Value> {
        let mut webhook = self.webhook(phase.name(), matching::failure_policy(coverage.settings.is_monitoring()));
        if phase == Phase::Mutate {
            // So that a sidecar that a later webhook injects is seen too.
            webhook["reinvocationPolicy"] = "IfNeeded".into();
        }
        matching::with_matching(webhook, coverage)
    }
}

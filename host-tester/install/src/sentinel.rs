//! Tells when the API server acts on all that has been written.
//!
//! A policy does not report that it is loaded. But the API server gets the changes of each kind in order, so it has
//! them all once it acts on a newer object of each kind. These four match only a ConfigMap with a random label.

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use podfence_client::{self as cluster, Answer, Client, Method};
use podfence_export::attestation::PROBE_NAME;
use serde_json::{Value, json};

use crate::{
    Action, Change,
    stored::{GROUP, KINDS},
};

const LABEL: &str = "podfence/sentinel";
const POLL: Duration = Duration::from_millis(100);
/// A cluster's other API servers cannot be asked. Each loads its policies once a second, at its own moment.
const AGREEMENT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sentinel<'a> {
    pub client: &'a Client,
    pub installation: &'a str,
    /// That of the mutating policies. A cluster without them can still have a fence to remove.
    pub version: Option<&'a str>,
}

fn name_for(installation: &str) -> String {
    format!("{installation}-sentinel")
}

async fn probe(client: &Client, stamp: &str) -> Result<Answer> {
    let probe = json!({"metadata": {"name": PROBE_NAME, "labels": {LABEL: stamp}}});
    cluster::try_out(client, Method::POST, "/api/v1/namespaces/default/configmaps", &probe).await
}

/// Another policy may refuse the probe, since the warning still arrives.
pub async fn rehearse(client: &Client) -> Result<()> {
    let lacking = probe(client, "none").await?.outcome.err().filter(|error| error.is_missing_right());
    lacking.map_or(Ok(()), Err).context("cannot make the dry runs that show when a step is in force")
}

impl Sentinel<'_> {
    pub async fn wait(&self) -> Result<()> {
        let stamp = format!("s{:x}", RandomState::new().hash_one(()));
        for object in self.objects(&stamp) {
            Change::new(Action::Update, object).make(self.client, false).await?;
        }
        let proof = format!("{stamp} after {}", if self.version.is_some() { &stamp } else { "nothing" });
        let (started, mut last_miss) = (Instant::now(), Instant::now());
        while last_miss.elapsed() < AGREEMENT {
            tokio::time::sleep(POLL).await;
            let Answer { outcome, warnings } = probe(self.client, &stamp).await?;
            if !warnings.iter().any(|warning| warning.contains(&proof)) {
                last_miss = Instant::now();
                let cause = outcome
                    .err()
                    .map_or("check that its admission plugins for them are on".into(), |it| it.to_string());
                ensure!(started.elapsed() < PATIENCE, "the API server does not act on new admission policies: {cause}");
            }
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        for object in self.objects("none").into_iter().rev() {
            Change::new(Action::Delete, object).make(self.client, false).await?;
        }
        Ok(())
    }

    /// In the order of `KINDS`.
    fn objects(&self, stamp: &str) -> Vec<Value> {
        let name = name_for(self.installation);
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
        let stamped = json!({"objectSelector": {"matchLabels": {LABEL: stamp}}});
        let patch = format!("[JSONPatch{{op: 'add', path: '/data', value: {{'stamp': '{stamp}'}}}}]");
        let message = format!("'{stamp} after ' + object.?data.?stamp.orValue('nothing')");
        let specs = [
            json!({
                "matchConstraints": {"resourceRules": [rule]},
                "reinvocationPolicy": "Never",
                "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
            }),
            json!({"policyName": name, "matchResources": stamped}),
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "messageExpression": message}]}),
            json!({"policyName": name, "matchResources": stamped, "validationActions": ["Warn"]}),
        ];
        let object = |((kind, _), spec): ((&str, _), Value)| {
            let version = if kind.starts_with("Mutating") { self.version? } else { "v1" };
            let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "podfence"}});
            Some(json!({"apiVersion": format!("{GROUP}/{version}"), "kind": kind, "metadata": metadata, "spec": spec}))
        };
        KINDS.into_iter().zip(specs).filter_map(object).collect()
    }
}

/// Whether an interrupted run has left any of its objects.
pub fn is_left_in(stored: &crate::Stored, installation: &str) -> bool {
    let name = name_for(installation);
    KINDS.iter().any(|(kind, _)| stored.counterpart(&json!({"kind": kind, "metadata": {"name": name}})).is_some())
}

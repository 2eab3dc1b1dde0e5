//! Sends dry runs, and tells podfence's refusals from every other error.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
};

use anyhow::Result;
use podfence_client::{self as cluster, ApiError, Client, Method};
use podfence_deploy::{HostKind, attestation::Attestation};
use podfence_model::{Engine, User};
use podfence_policy::{ReportedFinding, constraints::Source};
use serde_json::Value;

use super::installation::Candidate;
use crate::audit::{Audit, replay::Replayer};

pub struct Prober<'a> {
    pub audit: &'a Audit<'a>,
    /// With the settings as they are deployed.
    pub engine: &'a dyn Engine,
    pub replayer: Replayer<'a>,
    pub client: &'a Client,
    pub user: User,
    pub host: Option<HostKind>,
    /// Rules that have been probed in some namespace, or are being probed.
    pub settled: RefCell<HashSet<String>>,
    signatures: Vec<String>,
    heard: RefCell<Heard>,
    dry_runs: Cell<usize>,
}

/// What the answers say about the server behind them.
#[derive(Clone, Default)]
pub struct Heard {
    pub attestations: Vec<Attestation>,
    /// Such a Pod has passed both webhooks.
    pub has_admitted_a_pod: bool,
}

pub type Answer = Result<Value, ApiError>;

pub struct Checked {
    pub rule: String,
    pub outcome: Outcome,
    /// Whether another namespace could verify it instead.
    pub is_shared: bool,
}

pub enum Outcome {
    Verified,
    /// With the reason for which the settings refuse it.
    Admitted(String),
    /// With the edits that were not made.
    Lacks(Vec<String>),
    /// podfence is at work, but by other rules.
    Differs(String),
    /// With the cause.
    Unverified(String),
}

impl<'a> Prober<'a> {
    pub fn new(
        audit: &'a Audit<'a>,
        engine: &'a dyn Engine,
        client: &'a Client,
        user: User,
        found: &[Candidate],
    ) -> Self {
        Self {
            audit,
            engine,
            replayer: Replayer::new(audit.snapshot, audit.policy.settings(), engine),
            client,
            user,
            host: found.first().map(|installed| installed.host.kind()),
            settled: RefCell::default(),
            signatures: found.iter().flat_map(|installed| installed.host.signatures(&installed.name)).collect(),
            heard: RefCell::default(),
            dry_runs: Cell::default(),
        }
    }

    pub fn heard(&self) -> Heard {
        self.heard.borrow().clone()
    }

    pub fn dry_runs(&self) -> usize {
        self.dry_runs.get()
    }

    pub fn is_settled_elsewhere(&self, Checked { rule, outcome, is_shared }: &Checked) -> bool {
        *is_shared && matches!(outcome, Outcome::Unverified(_)) && self.settled.borrow().contains(rule)
    }

    /// The only way in which a verification writes.
    pub async fn try_out(&self, method: Method, path: &str, object: &Value) -> Result<Answer> {
        self.dry_runs.update(|count| count + 1);
        let cluster::Answer { outcome, warnings } = cluster::try_out(self.client, method, path, object).await?;
        let mut heard = self.heard.borrow_mut();
        heard.has_admitted_a_pod |= outcome.is_ok() && object["kind"] == "Pod";
        let refusal = outcome.as_ref().err().map(|error| &error.message);
        for attestation in warnings.iter().chain(refusal).filter_map(|text| Attestation::find_in(text)) {
            if !heard.attestations.contains(&attestation) {
                heard.attestations.push(attestation);
            }
        }
        Ok(outcome)
    }

    pub fn is_from_podfence(&self, error: &ApiError) -> bool {
        self.signatures.iter().any(|signature| error.message.contains(signature))
    }

    /// For a request that the settings refuse with `expected`, in which `words` occur.
    pub fn judge_refusal(&self, answer: &Answer, expected: &ReportedFinding, words: &str) -> Outcome {
        let gives_the_reason =
            |error: &ApiError| error.message.contains(words) && names(&error.message, &expected.source);
        match answer {
            Err(error) if self.is_from_podfence(error) && gives_the_reason(error) => Outcome::Verified,
            Err(error) if self.is_from_podfence(error) => {
                Outcome::Unverified(format!("podfence refused the probe for another reason: {error}"))
            }
            Err(error) if !error.is_from_quota() => failed(error),
            Ok(_) | Err(_) => Outcome::Admitted(expected.message.clone()),
        }
    }

    /// For a request that the settings admit.
    pub fn judge_error(&self, error: &ApiError, noun: &str) -> Outcome {
        match self.is_from_podfence(error) {
            true => Outcome::Differs(format!("the cluster refuses a {noun} that these settings admit: {error}")),
            false => failed(error),
        }
    }

    pub fn spared(&self) -> Outcome {
        let user = &self.user.username;
        Outcome::Unverified(format!("these settings exempt you, {user}; run this as a user whom they do not"))
    }
}

/// The name that the API server made up for a probe would tell alike errors apart.
fn failed(error: &ApiError) -> Outcome {
    let text = error.to_string();
    let cause = text.split_once("\" is forbidden: ").filter(|(name, _)| name.starts_with("pods \""));
    Outcome::Unverified(format!("a dry run failed: {}", cause.map_or(&*text, |(_, cause)| cause)))
}

/// The CEL policies escape what is between the quotes of a name, and the module does not.
fn names(message: &str, source: &Source) -> bool {
    let without_escapes = |text: &str| text.replace('\\', "");
    without_escapes(message).contains(&without_escapes(&source.to_string()))
}

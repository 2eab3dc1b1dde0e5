//! `--verify`: whether a cluster enforces these settings.
//!
//! Neither kind of evidence is enough alone. The installed objects show what no probe reaches, such as a failure
//! policy. The probes show that those objects take effect.

mod guards;
mod installation;
mod pods;
mod prober;
mod probes;
mod shapes;

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use podfence_client::{self as cluster, Client};
use podfence_deploy::Settings;
use podfence_model::{Engine, text::count};
use serde::Serialize;

use crate::audit::{Audit, Finding, Kind};
use installation::Candidate;
use prober::{Checked, Outcome, Prober};

const NAMESPACES_AT_ONCE: usize = 8;

/// How far a cluster was verified. What is wrong with it is in the findings.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// As `manifest --host` names it. `None` if no installation was found.
    pub host: Option<&'static str>,
    pub name: Option<String>,
    /// Rules that were seen at work, each counted for every namespace in which it was probed.
    pub verified: usize,
    pub dry_runs: usize,
    /// These do not count as passed.
    pub unverified: Vec<Unverified>,
    /// What cannot be told about an installation like this one.
    pub limits: Vec<String>,
}

#[derive(Serialize)]
pub struct Unverified {
    pub namespace: Option<String>,
    pub rules: Vec<String>,
    pub message: String,
}

/// `engine` has the settings as they are deployed.
pub async fn run(
    audit: &Audit<'_>,
    settings: &Settings,
    engine: &dyn Engine,
    client: &Client,
) -> Result<(Vec<Finding>, Verification)> {
    let user = cluster::who_am_i(client).await?;
    let (found, unsearched) = installation::search(client, settings).await?;
    let prober = Prober::new(audit, engine, client, user, &found);
    let mut found = found.into_iter();
    let mut installed = found.next();

    let is_own = |name: &str| installed.as_ref().is_some_and(|it| it.own_namespaces.iter().any(|own| own == name));
    let chosen = Vec::from_iter(audit.namespaces.keys().copied().filter(|name| !is_own(name)));
    let jobs = chosen.iter().map(async |name| anyhow::Ok((Some(*name), pods::check(&prober, name).await?)));
    let mut results: Vec<_> = stream::iter(jobs).buffered(NAMESPACES_AT_ONCE).try_collect().await?;
    results.push((None, guards::check(&prober, &chosen).await?));

    let mut report = Report::default();
    report.verification.dry_runs = prober.dry_runs();
    match &mut installed {
        Some(installed) => {
            installed.hold_server_to(settings, &prober.heard());
            report.add_installation(installed);
        }
        None => match unsearched {
            Some(cause) => report.installation_unverified(cause),
            None => report.unenforced(None, NOT_INSTALLED.into()),
        },
    }
    report.verification.limits.extend(found.map(|other| format!("{} is there too, and is not judged", other.title())));
    for (namespace, mut checks) in results {
        checks.retain(|check| !prober.is_settled_elsewhere(check));
        report.add_checks(namespace, checks);
    }
    Ok((report.findings, report.verification))
}

const NOT_INSTALLED: &str = "podfence is not installed: the cluster has none of its CEL policies, webhooks, or objects for Kubewarden or Gatekeeper";

#[derive(Default)]
struct Report {
    findings: Vec<Finding>,
    verification: Verification,
}

impl Report {
    fn unenforced(&mut self, namespace: Option<&str>, message: String) {
        self.findings.push(Finding::new(Kind::Unenforced, namespace, message));
    }

    fn installation_unverified(&mut self, message: String) {
        self.verification.unverified.push(Unverified {
            namespace: None,
            rules: vec!["the installation".into()],
            message,
        });
    }

    fn add_installation(&mut self, installed: &Candidate) {
        (self.verification.host, self.verification.name) =
            (Some(installed.host.kind().name()), Some(installed.name.clone()));
        self.verification.limits.extend(installed.limits.iter().cloned());
        installed.differences.iter().for_each(|difference| self.unenforced(None, difference.clone()));
        installed.gaps.iter().for_each(|gap| self.installation_unverified(gap.clone()));
    }

    /// A broken installation fails every probe, so alike outcomes are folded.
    fn add_checks(&mut self, namespace: Option<&str>, checks: Vec<Checked>) {
        let (mut admitted, mut lacking, mut other) = (Vec::new(), Vec::new(), Vec::new());
        let mut open = BTreeMap::<_, Vec<_>>::new();
        for Checked { rule, outcome, .. } in checks {
            match outcome {
                Outcome::Verified => self.verification.verified += 1,
                Outcome::Admitted(reason) => admitted.push(reason),
                Outcome::Lacks(edits) => lacking.extend(edits),
                Outcome::Differs(message) => other.push(message),
                Outcome::Unverified(cause) => open.entry(cause).or_default().push(rule),
            }
        }
        let noun = if namespace.is_some() { "Pod" } else { "Namespace" };
        let sent = if namespace.is_some() { noun } else { "request" };
        if let Some((first, rest)) = admitted.split_first() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" (and {})", count(rest.len(), "more probe")) };
            self.unenforced(
                namespace,
                format!("the cluster admits a {sent} that these settings refuse{more}: {first}"),
            );
        }
        let mut seen = HashSet::new();
        lacking.retain(|edit| seen.insert(edit.clone()));
        if !lacking.is_empty() {
            self.unenforced(namespace, format!("a new {noun} does not get {}", lacking.join("; ")));
        }
        other.into_iter().take(1).for_each(|message| self.unenforced(namespace, message));
        let namespace = namespace.map(String::from);
        let open = open.into_iter().map(|(message, rules)| Unverified { namespace: namespace.clone(), rules, message });
        self.verification.unverified.extend(open);
    }
}

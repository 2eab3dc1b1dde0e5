//! The audit before a change.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use podfence_client::Client;
use podfence_deploy::{Found, Installation, Settings};
use podfence_policy::Policy;
use serde_json::json;

use crate::{
    audit::{Audit, Finding, Kind, Results, Unchecked},
    reader::{self, Extent, Need, Snapshot},
};

/// What speaks against going from one installation to another.
#[derive(Default)]
pub struct Objections {
    /// What newly keeps the cluster from being ready to enforce.
    pub findings: Vec<Finding>,
    /// The namespaces that a flag left out, and that would now be held to the rules.
    pub dropped_exclusions: Vec<String>,
    /// What newly cannot be checked, and so is not ready either.
    pub unchecked: Vec<Unchecked>,
}

/// Fails if the user may not read all that the audit needs.
pub async fn objections_to(client: &Client, found: &Found<'_>, wanted: &Installation) -> Result<Objections> {
    let (current, mut objections) = (found.current().ok(), Objections::default());
    let dropped = current.iter().flat_map(|current| current.exclusions_dropped_by(wanted));
    objections.dropped_exclusions = dropped.map(String::from).collect();

    let enforcing = current.filter(|current| !current.settings.is_monitoring());
    let unjudged = wanted.host.own_namespaces(found);
    let was_unjudged = enforcing.as_ref().map(|it| it.host.own_namespaces(found)).unwrap_or_default();
    let enforced = enforcing.as_ref().map(|current| current.settings.clone());
    let has_same_rules = enforced.as_ref().is_some_and(|it| it.mean_the_same_as(&wanted.settings));
    if wanted.settings.is_monitoring() || has_same_rules && was_unjudged.iter().all(|it| unjudged.contains(it)) {
        return Ok(objections);
    }
    let no_rules = Settings::from_json(json!({"plugins": [], "namespaceGuard": false}))?;
    let before = enforced.as_ref().unwrap_or(&no_rules);
    let empty = || Snapshot::new(&[before.policy.settings(), wanted.settings.policy.settings()]);
    let mut loaded = reader::read_cluster(client, Extent::Workloads(None), empty, &|_, _| ()).await?;
    if let Some(cause) = loaded.missing_right(Need::ForAudit) {
        bail!("{cause}; have an administrator grant that right");
    }

    loaded.objects.remove_the_server();

    let mut known = Outages::under(before, &loaded.objects)?.within(|name| !was_unjudged.contains(&name)).identities();
    if !was_unjudged.is_empty() {
        known.extend(
            Outages::under(&no_rules, &loaded.objects)?.within(|name| was_unjudged.contains(&name)).identities(),
        );
    }
    let Outages { mut findings, mut unchecked } =
        Outages::under(&wanted.settings, &loaded.objects)?.within(|name| !unjudged.contains(&name));
    findings.retain(|finding| !known.contains(&Identity::of(finding)));
    // Such as a claim that does not exist, which holds its workload up under any settings.
    unchecked.retain(|it| !Identity::each_of(it).all(|identity| known.contains(&identity)));
    Ok(Objections { findings, unchecked, ..objections })
}

struct Outages {
    findings: Vec<Finding>,
    unchecked: Vec<Unchecked>,
}

impl Outages {
    /// Under the settings as they would be deployed, so that an exception which only warns does lift its rules.
    fn under(settings: &Settings, snapshot: &Snapshot) -> Result<Self> {
        let engine = Policy::new(&settings.in_phase("mutate").to_string())?;
        let Results { mut findings, unchecked, .. } = Audit::new(snapshot, &settings.policy, &engine, None)?.run()?;
        findings.retain(|finding| finding.is_in_the_way() && finding.mode.is_none());
        Ok(Self { findings, unchecked })
    }

    /// What is about the cluster as a whole has the empty name.
    fn within(mut self, is_wanted: impl Fn(&str) -> bool) -> Self {
        self.findings.retain(|finding| is_wanted(finding.namespace.as_deref().unwrap_or_default()));
        self.unchecked.retain(|it| is_wanted(&it.namespace));
        self
    }

    fn identities(&self) -> BTreeSet<Identity> {
        self.findings.iter().map(Identity::of).chain(self.unchecked.iter().flat_map(Identity::each_of)).collect()
    }
}

/// What stays the same of an outage while the settings change.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    Finding { namespace: Option<String>, workload: Option<String>, kind: Kind, nodes: Vec<String> },
    Unchecked { namespace: String, workload: Option<String>, message: String },
}

impl Identity {
    fn of(finding: &Finding) -> Self {
        let Finding { namespace, workload, kind, nodes, .. } = finding.clone();
        Self::Finding { namespace, workload, kind, nodes }
    }

    fn each_of(unchecked @ Unchecked { namespace, message, .. }: &Unchecked) -> impl Iterator<Item = Self> {
        let of = |workload: Option<&String>| Self::Unchecked {
            namespace: namespace.clone(),
            workload: workload.cloned(),
            message: message.clone(),
        };
        unchecked.subjects().map(of)
    }
}

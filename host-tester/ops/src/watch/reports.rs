//! Keeps one report for each namespace that has something to report, and one for the cluster.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use podfence_client::{self as cluster, Client, Method, status_of};
use podfence_deploy::object::path_of;
use podfence_model::items;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::mirror::{LONGEST_SILENCE, Mirror};
use crate::audit::report::{Entry, by_namespace};

/// In one round, so that a thousand reports do not hold up the next picture.
const MOST_WRITES: usize = 200;
const AT_ONCE: usize = 8;
const AFTER_A_FAILURE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Reports {
    /// The entries for which all was written that can be. No stored report has changed since.
    settled: Option<BTreeSet<Entry>>,
    failed_at: Option<Instant>,
}

impl Reports {
    /// Goes by what is stored, so a report that a tenant has edited or deleted comes back.
    pub async fn reconcile(&mut self, client: &Client, mirror: &Mirror, entries: &BTreeSet<Entry>) -> Result<()> {
        let Some(api) = mirror.scope.report_api else {
            bail!(
                "no reports are written, because the cluster has no PolicyReport; to get one, install Policy Reporter \
                 with Kyverno's CRDs, or the CRDs of the OpenReports project"
            );
        };
        if mirror.take_changes_to_reports() {
            self.settled = None;
        }
        let is_settled = self.settled.as_ref() == Some(entries);
        if is_settled || self.failed_at.is_some_and(|time| time.elapsed() < AFTER_A_FAILURE) {
            return Ok(());
        }
        let mut over = mirror.reports().map_err(|error| anyhow!("no reports are written for now: {error}"))?;
        let mut writes = Vec::new();
        for (namespace, entries) in by_namespace(entries) {
            let wanted = api.report(&mirror.scope.report_name, namespace, &entries, Timestamp::now());
            let held = over.remove(&path_of(&wanted));
            writes.extend(held.is_none_or(|held| content_of(&held) != content_of(&wanted)).then_some((wanted, true)));
        }
        writes.extend(over.into_values().map(|report| (report, false)));

        let write = async |(report, is_wanted): &(Value, bool)| match is_wanted {
            true => cluster::apply(client, &path_of(report), report).await,
            false => delete(client, report).await,
        };
        let outcome = write_each("reports", writes.iter().take(MOST_WRITES).map(write)).await;
        self.failed_at = outcome.is_err().then(Instant::now);
        // A write without effect, as to a namespace that is being deleted, is not repeated until something changes.
        self.settled = (outcome.is_ok() && writes.len() <= MOST_WRITES).then(|| entries.clone());
        outcome
    }
}

/// Those of the watcher's own name.
pub async fn delete_all(client: &Client, mirror: &Mirror) -> Result<()> {
    let stored = mirror.reports().map_err(|error| anyhow!("its reports stay behind: {error}"))?;
    write_each("reports", stored.values().map(|report| delete(client, report))).await
}

async fn delete(client: &Client, report: &Value) -> Result<()> {
    cluster::send(client, cluster::json_request(Method::DELETE, &path_of(report), &json!({}))?).await.map(drop)
}

fn content_of(report: &Value) -> Value {
    let result = |it: &Value| json!([it["rule"], it["result"], it["message"], items(&it["resources"])]);
    json!([report["summary"], Value::from_iter(items(&report["results"]).iter().map(result))])
}

/// Tries them all. A namespace that is gone, or going, needs nothing written to it.
pub async fn write_each(what: &str, writes: impl Iterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    // No picture is drawn in the meantime.
    let outcomes = timeout(LONGEST_SILENCE, stream::iter(writes).buffer_unordered(AT_ONCE).collect::<Vec<_>>()).await;
    let outcomes = outcomes.map_err(|_| anyhow!("cannot write {what}: the API server takes too long"))?;
    let matters =
        |error: &anyhow::Error| !status_of(error).is_some_and(|it| it.code == 404 || it.is_namespace_terminating());
    match outcomes.into_iter().filter_map(Result::err).find(matters) {
        None => Ok(()),
        Some(error) if status_of(&error).is_some_and(|status| status.is_missing_right()) => {
            bail!("you may not write {what}, so it goes on without them")
        }
        Some(error) => bail!("cannot write {what}: {error}"),
    }
}

//! An event for each finding that appears or goes.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use podfence_client::{self as cluster, Client};
use podfence_deploy::record::HOME;
use serde_json::{Value, json};

use super::reports::write_each;
use crate::audit::report::Entry;

/// For one picture. A change of settings can bring thousands, which would crowd out the cluster's other events.
const MOST_EVENTS: usize = 100;
/// The API's limit, in bytes.
const LONGEST_NOTE: usize = 1024;

pub async fn write(client: &Client, source: &str, appeared: &[&Entry], gone: &[&Entry]) -> Result<()> {
    let changes = appeared.iter().map(|entry| (*entry, true)).chain(gone.iter().map(|entry| (*entry, false)));
    let mut events = Vec::from_iter(changes.take(MOST_EVENTS).map(|(entry, is_new)| event(source, entry, is_new)));
    let rest = appeared.len() + gone.len() - events.len();
    let summary = Entry::new("more", "fail", format!("{rest} more findings have appeared or gone; run podfence audit"));
    events.extend((rest > 0).then(|| event(source, &summary, true)));
    let create = async |event: &Value| {
        let namespace = event["metadata"]["namespace"].as_str().unwrap_or_default();
        cluster::post(client, &format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"), event).await.map(drop)
    };
    write_each("events", events.iter().map(create)).await
}

fn event(source: &str, entry: &Entry, is_new: bool) -> Value {
    let of_cluster = || json!({"apiVersion": "v1", "kind": "Namespace", "name": HOME});
    let regarding = entry.resource().unwrap_or_else(of_cluster);
    let note = format!("{}: {}", entry.rule, entry.message);
    json!({
        // Events about what has no namespace must be here or in `default`, which tenants may well be able to read.
        "metadata": {"generateName": "podfence-", "namespace": regarding["namespace"].as_str().unwrap_or("kube-system")},
        "eventTime": format!("{:.6}", Timestamp::now()),
        "type": if is_new { "Warning" } else { "Normal" },
        "reason": if is_new { "FindingAppeared" } else { "FindingGone" },
        "action": "Audit",
        "note": note[..note.floor_char_boundary(LONGEST_NOTE)],
        "regarding": regarding,
        "reportingController": "podfence",
        "reportingInstance": source,
    })
}

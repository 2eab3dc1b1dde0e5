//! An audit as the reports that Policy Reporter and others show.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use podfence_model::text::some_of;
use podfence_policy::Workload;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Excepted, Finding, Kind, Unchecked};
use crate::verify::Unverified;

/// Keeps a report within what etcd stores. Its summary counts all results.
const LISTED: usize = 500;

/// One of the two APIs for reports. Their objects have the same fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReportApi {
    pub api_version: &'static str,
    /// For the cluster, and for a namespace.
    pub kinds: [&'static str; 2],
}

impl ReportApi {
    /// That of Kubernetes' policy working group.
    pub const WORKING_GROUP: Self =
        Self { api_version: "wgpolicyk8s.io/v1alpha2", kinds: ["ClusterPolicyReport", "PolicyReport"] };
    /// With its successor. Policy Reporter reads both, so writing both would show each result twice.
    pub const ALL: [Self; 2] =
        [Self::WORKING_GROUP, Self { api_version: "openreports.io/v1alpha1", kinds: ["ClusterReport", "Report"] }];

    /// The report `name` for a namespace, or for the cluster.
    pub fn report(self, name: &str, namespace: Option<&str>, entries: &[&Entry], time: Timestamp) -> Value {
        let result = |entry: &&Entry| {
            json!({
                "source": "podfence",
                "policy": "podfence",
                "category": "Multi-tenancy",
                "rule": entry.rule,
                "result": entry.result,
                "message": entry.message,
                "resources": Vec::from_iter(entry.resource()),
                "timestamp": {"seconds": time.as_second(), "nanos": 0},
            })
        };
        let count = |verdict: &'static str| (verdict, entries.iter().filter(|it| it.result == verdict).count());
        let mut metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "podfence"}});
        json_patch::merge(&mut metadata, &json!({"namespace": namespace}));
        json!({
            "apiVersion": self.api_version,
            "kind": self.kinds[usize::from(namespace.is_some())],
            "metadata": metadata,
            "summary": Value::from_iter(["pass", "fail", "warn", "error", "skip"].map(count)),
            "results": Value::from_iter(entries.iter().take(LISTED).map(result)),
        })
    }
}

/// One result in a report. It names no Pod of a workload, so it stays the same while those come and go.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Entry {
    pub namespace: Option<String>,
    pub workload: Option<String>,
    pub rule: &'static str,
    pub result: &'static str,
    pub message: String,
}

impl Entry {
    /// One about the cluster as a whole.
    pub fn new(rule: &'static str, result: &'static str, message: String) -> Self {
        Self { namespace: None, workload: None, rule, result, message }
    }

    fn about(self, namespace: Option<&String>, workload: Option<&String>) -> Self {
        Self { namespace: namespace.cloned(), workload: workload.cloned(), ..self }
    }

    /// A reference to its workload or its Namespace.
    pub fn resource(&self) -> Option<Value> {
        Some(reference(self.namespace.as_ref()?, self.workload.as_deref()))
    }
}

pub fn entries(
    findings: &[Finding],
    excepted: &[Excepted],
    unchecked: &[Unchecked],
    unverified: &[Unverified],
) -> Vec<Entry> {
    let mut all = Vec::new();
    for Finding { kind, namespace, workload, message, nodes, mode, about_others, .. } in findings {
        let verdict = if mode.is_some() || matches!(kind, Kind::Changed | Kind::Orphaned) { "warn" } else { "fail" };
        let message = if namespace.is_some() { message.replacen(about_others, "", 1) } else { message.clone() };
        let message = if nodes.is_empty() { message } else { format!("{message} (Nodes: {})", some_of(nodes)) };
        all.push(Entry::new(kind.name(), verdict, message).about(namespace.as_ref(), workload.as_ref()));
    }
    for Excepted { namespace, workload, exception, rules, .. } in excepted {
        let message = format!("exception {exception:?} lifts {}", rules.join(", "));
        all.push(Entry::new("excepted", "skip", message).about(Some(namespace), Some(workload)));
    }
    for each @ Unchecked { namespace, message, .. } in unchecked {
        all.extend(
            each.subjects().map(|it| Entry::new("unchecked", "error", message.clone()).about(Some(namespace), it)),
        );
    }
    for Unverified { namespace, rules, message } in unverified {
        let message = format!("cannot verify {}: {message}", some_of(rules));
        all.push(Entry::new("unverified", "error", message).about(namespace.as_ref(), None));
    }
    all
}

/// Those of the cluster are under `None`.
pub fn by_namespace<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> BTreeMap<Option<&'e str>, Vec<&'e Entry>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    entries.into_iter().for_each(|entry| grouped.entry(entry.namespace.as_deref()).or_default().push(entry));
    grouped
}

fn reference(namespace: &str, workload: Option<&str>) -> Value {
    let Some((kind, name)) = workload.and_then(|workload| workload.split_once('/')) else {
        return json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace});
    };
    let known =
        Workload::ALL.map(Workload::group_and_kind).into_iter().chain([("", "Pod")]).find(|(_, it)| *it == kind);
    let api_version = known.map(|(group, _)| format!("{group}/v1").trim_start_matches('/').to_owned());
    let mut reference = json!({"kind": kind, "name": name, "namespace": namespace});
    json_patch::merge(&mut reference, &json!({"apiVersion": api_version}));
    reference
}

//! An audit as the reports of Kubernetes' policy working group, which Policy Reporter and others show.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use podfence_model::text::some_of;
use podfence_ops::{
    audit::{Excepted, Finding, Kind, Unchecked},
    verify::Unverified,
};
use podfence_policy::Workload;
use serde_json::{Value, json};

use super::Report;

/// Keeps a report within what etcd stores. Its summary counts all results.
const LISTED: usize = 500;

/// Every namespace gets one, so that applying them also clears the findings that are gone.
pub fn of(report: &Report, namespaces: &[&str], time: Timestamp) -> Vec<Value> {
    let result = |rule: &str, result: &str, message: String, resource: Option<Value>| {
        json!({
            "source": "podfence",
            "policy": "podfence",
            "category": "Multi-tenancy",
            "rule": rule,
            "result": result,
            "message": message,
            "resources": Vec::from_iter(resource),
            "timestamp": {"seconds": time.as_second(), "nanos": 0},
        })
    };
    let mut results: BTreeMap<_, Vec<_>> =
        namespaces.iter().copied().map(Some).chain([None]).map(|it| (it, Vec::new())).collect();
    for Finding { kind, namespace, workload, message, nodes, mode, .. } in &report.findings {
        let verdict = if mode.is_some() || *kind == Kind::Changed { "warn" } else { "fail" };
        let message = if nodes.is_empty() { message.clone() } else { format!("{message} (Nodes: {})", some_of(nodes)) };
        let resource = namespace.as_ref().map(|namespace| reference(namespace, workload.as_deref()));
        results.entry(namespace.as_deref()).or_default().push(result(kind.name(), verdict, message, resource));
    }
    for Excepted { namespace, workload, exception, rules, .. } in &report.excepted {
        let message = format!("exception {exception:?} lifts {}", rules.join(", "));
        let skipped = result("excepted", "skip", message, Some(reference(namespace, Some(workload))));
        results.entry(Some(namespace)).or_default().push(skipped);
    }
    for Unchecked { namespace, workloads, message } in &report.unchecked {
        let error = |it: &String| result("unchecked", "error", message.clone(), Some(reference(namespace, Some(it))));
        results.entry(Some(namespace)).or_default().extend(workloads.iter().map(error));
    }
    for Unverified { namespace, rules, message } in report.verification.iter().flat_map(|it| &it.unverified) {
        let resource = namespace.as_ref().map(|namespace| reference(namespace, None));
        let error = result("unverified", "error", format!("cannot verify {}: {message}", some_of(rules)), resource);
        results.entry(namespace.as_deref()).or_default().push(error);
    }

    let object = |(namespace, results): (Option<&str>, Vec<Value>)| {
        let count = |verdict: &str| (verdict.to_owned(), results.iter().filter(|it| it["result"] == verdict).count());
        let mut metadata = json!({"name": "podfence", "labels": {"app.kubernetes.io/managed-by": "podfence"}});
        json_patch::merge(&mut metadata, &json!({"namespace": namespace}));
        json!({
            "apiVersion": "wgpolicyk8s.io/v1alpha2",
            "kind": if namespace.is_some() { "PolicyReport" } else { "ClusterPolicyReport" },
            "metadata": metadata,
            "summary": Value::from_iter(["pass", "fail", "warn", "error", "skip"].map(count)),
            "results": results[..results.len().min(LISTED)],
        })
    };
    results.into_iter().map(object).collect()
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

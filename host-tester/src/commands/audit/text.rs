//! An audit's results, for people.

use crate::audit::{
    Excepted, Finding, Kind,
    eviction::{Eviction, Status},
    some_of,
};
use crate::terminal::{BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG};

pub fn findings(findings: &[Finding]) -> Page {
    let mut page = Page::default();
    for in_namespace in findings.chunk_by(|a, b| a.namespace == b.namespace) {
        let heading = in_namespace[0].namespace.as_ref().map_or("pools".into(), |name| format!("namespace {name}"));
        page.line(&[(STRONG, &heading)]);
        for in_workload in in_namespace.chunk_by(|a, b| a.workload == b.workload) {
            let indent = in_workload[0].workload.as_ref().map_or("  ", |workload| {
                page.line(&[(PLAIN, "  "), (STRONG, workload)]);
                "    "
            });
            for finding in in_workload {
                page.line(&[(PLAIN, indent), label(finding.kind), (PLAIN, &finding.message)]);
                for (noun, names) in [("Pods", &finding.pods), ("Nodes", &finding.nodes)] {
                    if !names.is_empty() {
                        page.line(&[(PLAIN, indent), (FAINT, &format!("  {noun}: {}", some_of(names)))]);
                    }
                }
            }
        }
        page.line(&[]);
    }
    page
}

pub fn excepted(excepted: &[Excepted]) -> Page {
    let mut page = Page::default();
    if excepted.is_empty() {
        return page;
    }
    page.line(&[(STRONG, "excepted")]);
    for Excepted { namespace, workload, exception, rules, unverified, .. } in excepted {
        let doubt = if *unverified { ", unverified: it depends on who sent the Pods" } else { "" };
        let how = format!("  exception {exception:?} ({}){doubt}", rules.join(", "));
        page.line(&[(PLAIN, &format!("  {namespace} {workload}")), (FAINT, &how)]);
    }
    page.line(&[]);
    page
}

fn label(kind: Kind) -> (anstyle::Style, &'static str) {
    match kind {
        Kind::Malformed => (BAD, "malformed: "),
        Kind::Unsatisfiable => (BAD, "unsatisfiable: "),
        Kind::Untainted => (BAD, "untainted: "),
        Kind::Volume => (BAD, "volume: "),
        Kind::Misplaced => (BAD, "misplaced: "),
        Kind::Trespassing => (BAD, "trespassing: "),
        Kind::Refused => (BAD, "refused at restart: "),
        Kind::Changed => (NOTABLE, "changed at restart: "),
    }
}

pub fn evictions<'a>(heading: &str, evictions: impl Iterator<Item = &'a Eviction>) -> Page {
    let mut page = Page::default();
    for (index, Eviction { namespace, pod, node, status, reason, .. }) in evictions.enumerate() {
        if index == 0 {
            page.line(&[(STRONG, heading)]);
        }
        let status = match status {
            Status::Planned => (NOTABLE, "  evict    "),
            Status::Evicted => (GOOD, "  evicted  "),
            Status::Stayed => (PLAIN, "  stays    "),
            Status::Failed => (BAD, "  failed   "),
        };
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        page.line(&[status, (PLAIN, &format!("{namespace}/{pod} on {node}{reason}"))]);
    }
    page
}

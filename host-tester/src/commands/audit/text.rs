//! An audit's results, for people.

use std::{cmp::Reverse, collections::BTreeMap};

use podfence_audit::{
    Excepted, Finding, Kind, Unchecked,
    eviction::{Eviction, Status},
};
use podfence_preview::text::{count, some_of};

use super::Summary;
use crate::terminal::{BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG};

/// A line for each type of finding, with the namespaces that have the most.
pub fn overview(findings: &[Finding], excepted: &[Excepted]) -> Page {
    const SHOWN: usize = 3;
    let mut page = Page::default();
    if findings.is_empty() {
        return page;
    }
    let mut by_kind = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for Finding { kind, namespace, .. } in findings {
        *by_kind.entry(*kind).or_default().entry(namespace.as_deref().unwrap_or("(pools)")).or_default() += 1;
    }
    let unenforced = findings.iter().filter(|finding| finding.mode.is_some()).count();
    let unenforced = if unenforced == 0 { String::new() } else { format!(", {unenforced} of them not enforced yet") };
    page.line(&[(STRONG, &format!("summary: {}{unenforced}", count(findings.len(), "finding")))]);
    for (kind, by_namespace) in by_kind {
        let total: usize = by_namespace.values().sum();
        let mut worst = Vec::from_iter(by_namespace);
        worst.sort_by_key(|(_, count)| Reverse(*count));
        let names: Vec<_> = worst.iter().take(SHOWN).map(|(name, _)| *name).collect();
        let more = if worst.len() > SHOWN { format!(" and {} more", worst.len() - SHOWN) } else { String::new() };
        page.line(&[
            (label(kind).0, &format!("{total:>7} {:<14}", kind.name())),
            (FAINT, &format!("{}{more}", names.join(", "))),
        ]);
    }
    if !excepted.is_empty() {
        page.line(&[(PLAIN, &format!("{:>7} excepted", excepted.len()))]);
    }
    page.line(&[]);
    page
}

/// A dump without volumes would get a note for each of thousands of claims.
pub fn notes_on(unchecked: &[Unchecked]) -> Vec<String> {
    const SHOWN: usize = 10;
    let note = |Unchecked { namespace, workloads, message }: &Unchecked| {
        format!("cannot check {} in namespace {namespace}: {message}", some_of(workloads))
    };
    let rest = unchecked.len().checked_sub(SHOWN).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("and {rest} more that cannot be checked; -o json lists them all"));
    unchecked.iter().take(SHOWN).map(note).chain(rest).collect()
}

pub fn last_line(summary: &Summary, has_evicted: bool) -> Page {
    let Summary { namespaces, nodes, pods, findings, unchecked, misplaced, evicted, engine } = summary;
    let seen = format!("{}, {}, {}: ", count(*pods, "Pod"), count(*nodes, "Node"), count(*namespaces, "namespace"));
    let evicted = if has_evicted { format!(", {evicted} evicted") } else { String::new() };
    let unchecked = if *unchecked > 0 { format!(", {unchecked} not checked") } else { String::new() };
    let found =
        format!("{}, {} on a wrong Node{evicted}{unchecked}", count(*findings, "finding"), count(*misplaced, "Pod"));
    let mut page = Page::default();
    page.line(&[(PLAIN, &seen), (STRONG, &found), (FAINT, &format!("  ({engine})"))]);
    page
}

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
        Kind::Unenforced => (BAD, "unenforced: "),
        Kind::Stranded => (BAD, "stranded: "),
        Kind::Spread => (BAD, "spread: "),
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

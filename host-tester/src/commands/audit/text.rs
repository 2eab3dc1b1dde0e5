//! An audit's results, for people.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use podfence_model::text::{count, some_of};
use podfence_ops::{
    audit::{Excepted, Finding, Kind, Unchecked},
    eviction::{Eviction, Status},
    verify::{Unverified, Verification},
};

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
        *by_kind.entry(*kind).or_default().entry(namespace.as_deref().unwrap_or("(cluster)")).or_default() += 1;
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

/// A missing right would get a note for each of a thousand namespaces.
pub fn notes_on_verification(verification: &Verification) -> Vec<String> {
    const SHOWN: usize = 10;
    let mut by_cause = BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new();
    for Unverified { namespace, rules, message } in &verification.unverified {
        let cause = namespace
            .as_ref()
            .map_or(message.clone(), |name| message.replace(&format!("namespace {name:?}"), "namespace"));
        let (all_rules, namespaces) = by_cause.entry(cause).or_default();
        all_rules.extend(rules);
        namespaces.extend(namespace);
    }
    let rest = by_cause.len().checked_sub(SHOWN).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("and {rest} more causes leave rules unverified; -o json lists them all"));
    let notes = by_cause.into_iter().take(SHOWN).map(|(cause, (rules, namespaces))| {
        let what = if rules.len() > 2 { count(rules.len(), "rule") } else { some_of(rules) };
        let place = if namespaces.is_empty() { String::new() } else { format!(" in {}", some_of(namespaces)) };
        format!("cannot verify {what}{place}: {cause}")
    });
    notes.chain(rest).chain(verification.limits.iter().cloned()).collect()
}

pub fn verification(Verification { host, name, verified, dry_runs, unverified, .. }: &Verification) -> Page {
    let installation = host.zip(name.as_ref()).map(|(host, name)| format!("{host} installation {name:?}"));
    let open: usize = unverified.iter().map(|it| it.rules.len()).sum();
    let found = format!("{} verified, {open} unverified", count(*verified, "rule"));
    let mut page = Page::default();
    page.line(&[
        (
            PLAIN,
            &format!("{}, {}: ", installation.as_deref().unwrap_or("no installation"), count(*dry_runs, "dry run")),
        ),
        (STRONG, &found),
    ]);
    page
}

pub(super) fn last_line(summary: &Summary, has_evicted: bool) -> Page {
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
        let heading = in_namespace[0].namespace.as_ref().map_or("cluster".into(), |name| format!("namespace {name}"));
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

pub fn heading(heading: &str) -> Page {
    let mut page = Page::default();
    page.line(&[(STRONG, heading)]);
    page
}

pub fn eviction(Eviction { namespace, pod, node, status, reason, warning, .. }: &Eviction) -> Page {
    let (label, remark) = match status {
        Status::Planned => ((NOTABLE, "  evict    "), warning),
        Status::Evicted => ((GOOD, "  evicted  "), reason),
        Status::Stayed => ((PLAIN, "  stays    "), reason),
        Status::Failed => ((BAD, "  failed   "), reason),
    };
    let remark = remark.as_ref().map(|remark| format!(": {remark}")).unwrap_or_default();
    let mut page = Page::default();
    page.line(&[label, (PLAIN, &format!("{namespace}/{pod} on {node}{remark}"))]);
    page
}

pub fn waiting(reason: &str) -> Page {
    let mut page = Page::default();
    page.line(&[(FAINT, &format!("  waiting  {reason}"))]);
    page
}

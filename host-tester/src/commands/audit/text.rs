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
            (style_of(kind), &format!("{total:>7} {:<14}", kind.name())),
            (FAINT, &format!("{}{more}", names.join(", "))),
        ]);
    }
    if !excepted.is_empty() {
        page.line(&[(PLAIN, &format!("{:>7} under an exception", excepted.len()))]);
    }
    page.line(&[]);
    page
}

/// A dump without volumes would get a note for each of thousands of claims.
pub fn notes_on(unchecked: &[Unchecked]) -> Vec<String> {
    const SHOWN: usize = 10;
    let note = |Unchecked { namespace, workloads, message }: &Unchecked| {
        let within = if workloads.is_empty() { String::new() } else { format!("{} in ", some_of(workloads)) };
        format!("cannot check {within}namespace {namespace}: {message}")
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
    let Summary { namespaces, nodes, pods, findings, unchecked, misplaced, evicted, engine, .. } = summary;
    let seen = format!("{}, {}, {}: ", count(*pods, "Pod"), count(*nodes, "Node"), count(*namespaces, "namespace"));
    let evicted = if has_evicted { format!(", {evicted} evicted") } else { String::new() };
    let unchecked = if *unchecked > 0 { format!(", {unchecked} not checked") } else { String::new() };
    let found =
        format!("{}, {} on a wrong Node{evicted}{unchecked}", count(*findings, "finding"), count(*misplaced, "Pod"));
    let mut page = Page::default();
    page.line(&[(PLAIN, &seen), (STRONG, &found), (FAINT, &format!("  ({engine})"))]);
    page
}

/// Those of finished Jobs come last, apart from what runs.
pub fn findings(findings: &[Finding]) -> Page {
    let (finished, current): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.finished);
    [by_namespace(&current, ""), by_namespace(&finished, "finished Jobs in ")].into_iter().collect()
}

fn by_namespace(findings: &[&Finding], prefix: &str) -> Page {
    let mut page = Page::default();
    for in_namespace in findings.chunk_by(|a, b| a.namespace == b.namespace) {
        let heading =
            in_namespace[0].namespace.as_ref().map_or("cluster".into(), |name| format!("{prefix}namespace {name}"));
        page.line(&[(STRONG, &heading)]);
        for in_workload in in_namespace.chunk_by(|a, b| a.workload == b.workload) {
            let indent = in_workload[0].workload.as_ref().map_or("  ", |workload| {
                page.line(&[(PLAIN, "  "), (STRONG, workload)]);
                "    "
            });
            for finding in in_workload {
                page.line(&[(PLAIN, indent), (style_of(finding.kind), &label(finding)), (PLAIN, &finding.message)]);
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
    page.line(&[(STRONG, "under an exception")]);
    for Excepted { namespace, workload, exception, rules, unverified, .. } in excepted {
        let doubt = if *unverified { ", unverified: it depends on who sent the Pods" } else { "" };
        let how = format!("  exception {exception:?} ({}){doubt}", rules.join(", "));
        page.line(&[(PLAIN, &format!("  {namespace} {workload}")), (FAINT, &how)]);
    }
    page.line(&[]);
    page
}

fn style_of(kind: Kind) -> anstyle::Style {
    if matches!(kind, Kind::Changed | Kind::Orphaned) { NOTABLE } else { BAD }
}

fn label(Finding { kind, finished, .. }: &Finding) -> String {
    let when = if *finished {
        " at its next run"
    } else if matches!(kind, Kind::Refused | Kind::Changed) {
        " at restart"
    } else {
        ""
    };
    format!("{}{when}: ", kind.name())
}

/// By the definition that `install` goes by. A cluster is ready if there are none.
pub fn reasons_not_to_enforce(findings: &[Finding], unchecked: usize) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    findings.iter().filter(|it| it.is_in_the_way()).for_each(|it| *counts.entry(it.kind).or_default() += 1);
    let mut reasons = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {}", kind.name())));
    reasons.extend((unchecked > 0).then(|| format!("{unchecked} not checked")));
    reasons
}

pub fn readiness(reasons: &[String]) -> Page {
    let mut page = Page::default();
    match reasons.is_empty() {
        true => page.line(&[(GOOD, "ready to enforce")]),
        false => page.line(&[(BAD, "not ready to enforce: "), (PLAIN, &reasons.join(", "))]),
    }
    page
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

//! What would go wrong when a Pod is replaced.

use std::collections::HashMap;

use podfence_policy::{Demand, kubernetes::tolerations, settings::Rule};
use podfence_preview::nodes::{Needs, Node};

use super::{
    Kind,
    fleet::{Fleet, is_transient},
    replay::Replay,
};

/// One thing that is wrong with one Pod, or with one template.
pub struct Problem {
    pub kind: Kind,
    /// What Pods must share to be reported together.
    pub identity: Vec<String>,
    pub message: String,
    pub rules: Vec<Rule>,
}

impl Problem {
    pub fn new(kind: Kind, message: String, rule: Rule) -> Self {
        Self { kind, identity: vec![message.clone()], message, rules: vec![rule] }
    }

    fn behind(replay: &Replay, kind: Kind, message: String) -> Self {
        let is_behind = |rule: &&Rule| replay.findings.iter().any(|finding| finding.rule == rule.name());
        let identity =
            replay.findings.iter().flat_map(|finding| [finding.rule.clone(), finding.source.clone()]).collect();
        Self { kind, identity, message, rules: Rule::ALL.iter().filter(is_behind).copied().collect() }
    }
}

pub fn refusal(next: &Replay) -> Option<Problem> {
    next.is_refused().then(|| Problem::behind(next, Kind::Refused, next.reasons()))
}

/// A stored Pod carries what yesterday's rules added. That may conflict with today's although its
/// template does not, so the template has the last word where it is known.
pub fn of_pod(stored: &Replay, next: Option<&Replay>, has_controller: bool, node: Option<&Node>) -> Option<Problem> {
    let gaining = |replay: &Replay| Problem::behind(replay, Kind::Changed, format!("would get {}", replay.edits()));
    match next {
        Some(next) if next.is_refused() => refusal(next),
        None if stored.is_refused() && has_controller => {
            let doubt = "judged by the stored Pod, which earlier rules may have changed: its template is unknown";
            Some(Problem::behind(stored, Kind::Refused, format!("{} ({doubt})", stored.reasons())))
        }
        None if stored.is_refused() => refusal(stored),
        Some(next) if stored.is_refused() && next.findings.is_empty() => {
            let message = "would lose what today's rules forbid, which its template does not have";
            Some(Problem::behind(stored, Kind::Changed, message.into()))
        }
        Some(next) if stored.is_refused() => Some(gaining(next)),
        _ if !stored.findings.is_empty() => Some(gaining(stored)),
        _ => loss(&stored.own, next.filter(|next| !next.has_unknown_class)?.admitted.as_ref()?, node),
    }
}

/// The placement that a Pod has and its successor would lack, as after its pool was removed.
fn loss(stored: &Needs, next: &Needs, node: Option<&Node>) -> Option<Problem> {
    let (had, has) = (stored.demand(), next.demand());
    let labels = had.selector.iter().filter(|(key, _)| !has.selector.contains_key(*key));
    let mut lost: Vec<_> = labels.map(|(key, value)| format!("nodeSelector {key}={value}")).collect();
    let affinity = Demand { terms: had.terms.clone(), ..Demand::default() };
    if affinity.keys().any(|key| !has.keys().any(|kept| kept == key)) {
        lost.push(format!("required node affinity {affinity}"));
    }
    for taint in node.into_iter().flat_map(|node| next.repelling(node)).filter(|taint| !is_transient(taint)) {
        let mut own = stored.tolerations().iter().filter(|toleration| taint.is_tolerated_by(toleration));
        lost.extend(own.next().map(|toleration| format!("toleration {}", tolerations::describe(toleration))));
    }
    let message = format!(
        "would lose {}, which neither its template nor today's rules give it; was its pool removed, or does \
         another webhook add that?",
        lost.join(" and ")
    );
    (!lost.is_empty()).then(|| Problem::new(Kind::Changed, message, Rule::Placement))
}

/// Remembers what fits nowhere: thousands of workloads need the same.
pub struct Stranding<'a, 'f> {
    fleet: &'a Fleet<'f>,
    known: HashMap<String, bool>,
}

impl<'a, 'f> Stranding<'a, 'f> {
    pub fn new(fleet: &'a Fleet<'f>) -> Self {
        Self { fleet, known: HashMap::new() }
    }

    /// Without Nodes in a dump, everything would be stranded.
    pub fn fits_nowhere(&mut self, needs: &Needs) -> bool {
        let search = || !self.fleet.places.is_empty() && self.fleet.taking(needs, is_transient).next().is_none();
        *self.known.entry(format!("{needs:?}")).or_insert_with(search)
    }

    pub fn of(&mut self, next: &Replay) -> Option<Problem> {
        let needs = next.admitted.as_ref().filter(|needs| self.fits_nowhere(needs))?;
        let message = match needs.demand() {
            demand if demand.is_empty() => "its next Pod would fit no Node: it tolerates the taints of none".into(),
            demand => format!("its next Pod would fit no Node: it needs one with {demand}, whose taints it tolerates"),
        };
        Some(Problem::new(Kind::Stranded, message, Rule::Placement))
    }
}

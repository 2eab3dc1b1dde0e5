//! What would go wrong when a Pod is replaced.

use podfence_model::{Moment, Obstacle, Place, nodes::Needs, text::some_of};
use podfence_policy::{Demand, Topic, kubernetes::tolerations, settings::Rule};

use super::{Kind, replay::Replay};

/// One thing that is wrong with one Pod, or with one template.
pub struct Problem {
    pub kind: Kind,
    /// What Pods must share to be reported together.
    pub identity: Vec<String>,
    pub message: String,
    pub rules: Vec<Rule>,
    /// As in a finding.
    pub about_others: String,
}

impl Problem {
    pub fn new(kind: Kind, message: String, rule: Rule) -> Self {
        Self { kind, identity: vec![message.clone()], message, rules: vec![rule], about_others: String::new() }
    }

    /// No exception mends what would keep the Pod Pending without podfence too.
    pub fn pending(next: &Replay, (obstacle, message): (Obstacle, String)) -> Self {
        let kind = match obstacle {
            Obstacle::Placement => Kind::Stranded,
            Obstacle::Volume => Kind::Volume,
            Obstacle::Spread => Kind::Spread,
        };
        let rules = Vec::from_iter(next.is_changed.then_some(Rule::Placement));
        Self { rules, ..Self::new(kind, message, Rule::Placement) }
    }

    fn behind(replay: &Replay, kind: Kind, message: String) -> Self {
        let is_behind = |rule: &&Rule| replay.findings.iter().any(|finding| finding.rule == Topic::Pod(**rule));
        let identity = replay
            .findings
            .iter()
            .flat_map(|finding| [finding.rule.name().into(), finding.source.to_string()])
            .collect();
        let rules = Rule::ALL.iter().filter(is_behind).copied().collect();
        Self { kind, identity, message, rules, about_others: String::new() }
    }
}

pub fn refusal(next: &Replay) -> Option<Problem> {
    next.is_refused().then(|| Problem::behind(next, Kind::Refused, next.reasons()))
}

/// Such an image is usually on the Node, and in no registry.
pub fn unpullable(next: &Replay) -> Option<Problem> {
    let message = format!(
        "image {} has the pull policy Never, and would get Always; push it to a registry, or list it in \
         alwaysPullImages.exceptImages",
        some_of(&next.never_pulled)
    );
    (!next.never_pulled.is_empty()).then(|| Problem::new(Kind::Unpullable, message, Rule::ImagePull))
}

/// A stored Pod carries what yesterday's rules added. That may conflict with today's although its
/// template does not, so the template has the last word where it is known.
pub fn of_pod(stored: &Replay, next: Option<&Replay>, has_controller: bool, node: Option<Place>) -> Option<Problem> {
    let gaining = |replay: &Replay| Problem::behind(replay, Kind::Changed, format!("would get {}", replay.edits()));
    match next {
        Some(next) if next.is_refused() => refusal(next),
        None if stored.is_refused() && has_controller => {
            let doubt = "judged by the stored Pod, which earlier rules may have changed: its template is unknown";
            Some(Problem::behind(stored, Kind::Refused, format!("{} ({doubt})", stored.reasons())))
        }
        None if stored.is_refused() => refusal(stored),
        Some(next) if stored.is_refused() && !next.is_changed => {
            let message = "would lose what today's rules forbid, which its template does not have";
            Some(Problem::behind(stored, Kind::Changed, message.into()))
        }
        Some(next) if stored.is_refused() => Some(gaining(next)),
        _ if stored.is_changed => Some(gaining(stored)),
        _ => loss(&stored.own, &next.filter(|next| next.unknown.is_none())?.admitted.as_ref()?.needs, node),
    }
}

/// The placement that a Pod has and its successor would lack, as after its pool was removed.
fn loss(stored: &Needs, next: &Needs, node: Option<Place>) -> Option<Problem> {
    let (had, has) = (stored.demand(), next.demand());
    let labels = had.selector.iter().filter(|(key, _)| !has.selector.contains_key(*key));
    let mut lost: Vec<_> = labels.map(|(key, value)| format!("nodeSelector {key}={value}")).collect();
    let affinity = Demand { terms: had.terms.clone(), ..Demand::default() };
    if affinity.keys().any(|key| !has.keys().any(|kept| kept == key)) {
        lost.push(format!("required node affinity {affinity}"));
    }
    for taint in node.into_iter().flat_map(|node| node.repelling(next, Moment::Settled)) {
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

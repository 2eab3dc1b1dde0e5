//! An update of a Pod is judged by what it changes. Yet no series of updates may reach a Node that a new Pod could not.

use std::collections::BTreeSet;

use super::{
    draft::{Change, Context, Draft},
    pod::{limit_tolerations, take},
    reapply,
};
use crate::{
    constraints::{Asked, OwnPool, Source, Step},
    findings::{Edit, Error, Finding, Kind, Need, Violation, Warning, refuse_instead_of_editing},
    kubernetes::{
        pod::{MeasuredPod, Spec},
        tolerations::{Taint, is_interpretable},
    },
    settings::Rule,
};

type Findings<'c> = Result<Vec<Finding<'c>>, Error>;

/// As upstream: mutates again, and holds every toleration against today's whitelist.
pub fn strictly<'c>(new: &MeasuredPod, old: &MeasuredPod, context: Context<'_, 'c>) -> Findings<'c> {
    let mut draft = Draft::new(new, Change::StrictUpdate(&old.pod.spec), context);
    for &step in Step::ALL {
        if step == Step::TolerationLimits {
            let gain = Gain::of(&draft, &new.pod.spec)?;
            draft.findings.extend(if gain == Gain::Nothing {
                Vec::new()
            } else {
                judge_choice(new, old, gain, context)?
            });
        }
        take(step, &mut draft)?;
    }
    Ok(draft.findings)
}

/// Judges what the update changes, all of it and nothing else.
pub fn safely<'c>(new: &MeasuredPod, old: &'c MeasuredPod, context: Context<'_, 'c>) -> Findings<'c> {
    let (spec, old_spec) = (&new.pod.spec, &old.pod.spec);
    let mut draft = Draft::new(new, Change::SafeUpdate(old_spec), context);
    draft.run(Step::Images)?;
    let restored = reapply::restorations(new, old_spec, context)?;
    let gain = Gain::of(&draft, spec)?;
    // These can change while a Pod has scheduling gates.
    if spec.node_selector != old_spec.node_selector
        || spec.required_terms() != old_spec.required_terms()
        || (spec.preferred_terms() != old_spec.preferred_terms()
            && context.namespace.settings.allowed_node_labels.is_some())
        || gain != Gain::Nothing
    {
        let judged = judge_choice(new, old, gain, context)?;
        draft.findings.extend(judged.into_iter().filter(|finding| !reapply::is_mended_by(finding, &restored)));
        draft.findings.extend(kept_selectors(new, old, context)?);
    }
    draft.findings.extend(restored);
    limit_tolerations(&mut draft, false)?;
    Ok(draft.findings)
}

/// What the tolerations that an update adds may do for a Pod that still waits for a node.
#[derive(Clone, Copy, PartialEq)]
enum Gain {
    Nothing,
    /// Perhaps ask for a pool.
    Wish,
    /// Open nodes that only its placement keeps it to. A label that was edited first must be no excuse for lacking that.
    Nodes,
}

impl Gain {
    fn of(draft: &Draft, spec: &Spec) -> Result<Self, Error> {
        let (Context { namespace, rules, .. }, added) = (draft.context, draft.judged_tolerations(false));
        if !spec.node_name.is_empty() || added.is_empty() {
            return Ok(Self::Nothing);
        }
        if !rules.contains(Rule::Tolerations)
            && namespace.settings.exceptions.iter().any(|it| it.pod_selector.is_some())
        {
            return Ok(Self::Nodes);
        }
        if !namespace.rules.ties_placement_to_tolerations() {
            return Ok(Self::Nothing);
        }
        let is_opened = |own: &OwnPool| {
            let is_shared = own.written.shares_its_taints();
            added.iter().map(|it| &it.toleration).any(|toleration| {
                let may_tolerate = |taint: &Taint| taint.is_tolerated_by(toleration) || !is_interpretable(toleration);
                own.is_asked_for_by(toleration) || is_shared && own.taints().iter().any(may_tolerate)
            })
        };
        let pools = namespace.pools_for(&mut added.iter().map(|it| &it.toleration))?;
        Ok(if pools.iter().any(is_opened) { Self::Nodes } else { Self::Wish })
    }
}

fn judge_choice<'c>(new: &MeasuredPod, old: &MeasuredPod, gain: Gain, context: Context<'_, 'c>) -> Findings<'c> {
    let violations_of = |pod| {
        let mut draft = Draft::new(pod, Change::Create, context);
        draft.run(Step::NodeChoice).map(|()| refuse_instead_of_editing(draft.findings))
    };
    let (before, mut after) = (if gain == Gain::Nodes { Vec::new() } else { violations_of(old)? }, violations_of(new)?);
    let mut known = BTreeSet::new();
    known.extend(before.iter().filter_map(|finding| Some((&finding.source, finding.violation()?.identity()))));
    after.retain(|finding| match finding.violation() {
        None => false,
        // With its rules unknown, nobody can say that the update keeps to them.
        Some(Violation::Unresolved(_)) => true,
        Some(violation) => !known.contains(&(&finding.source, violation.identity())),
    });
    // A gated Pod may gain labels in its selector, so it is given those of the pool that it asks for.
    let may_gain = !old.pod.spec.scheduling_gates.is_empty() && context.namespace.rules.has_pools_on_request();
    for Finding { kind, .. } in after.iter_mut().filter(|_| may_gain) {
        if let Kind::Violation(Violation::Lacks(Edit::Select { key, value })) = *kind {
            *kind = Kind::Edit(Edit::Select { key, value }, Need::Required);
        }
    }
    Ok(after)
}

/// A warning for each pool that placed the Pod and is now replaced.
fn kept_selectors<'c>(
    new: &MeasuredPod,
    old: &MeasuredPod,
    Context { namespace, rules, .. }: Context<'_, 'c>,
) -> Findings<'c> {
    if !rules.contains(Rule::Placement) || !namespace.rules.has_pools_on_request() {
        return Ok(Vec::new());
    }
    let (asked, mut warnings) = (Asked::by(&new.pod, namespace)?, Vec::new());
    for own in namespace.placing_pools(&Asked::by(&old.pod, namespace)?)? {
        let Some(selector) = own.pool().and_then(|pool| pool.node_selector.as_ref()) else { continue };
        let is_kept = selector.0.iter().any(|(key, value)| new.pod.spec.node_selector.get(key) == Some(value));
        if is_kept && asked.is_meant_for(own.id, namespace.rules) && !asked.is_placed_by(own.id, namespace.rules) {
            let warning = Kind::Warning(Warning::KeepsReplacedSelector(&selector.0));
            warnings.push(Finding::new(Rule::Placement, &Source::Pool(own.written.name.as_str().into()), warning));
        }
    }
    Ok(warnings)
}

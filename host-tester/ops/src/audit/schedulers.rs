//! Schedulers that a `bindingGuard` with a list may stop.

use podfence_policy::{
    constraints::{ApplicableRules, Trust},
    settings::{Guard, Rule, Settings},
};

use super::{Kind, restart::Problem};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// No Pod shows as which user its scheduler binds. So one counts as listed if a listed user or group has its name.
pub fn check(scheduler: &str, settings: &Settings, namespace: &ApplicableRules) -> Option<Problem> {
    if matches!(scheduler, "" | DEFAULT_SCHEDULER) || !namespace.is_held_to(Rule::NodeName) {
        return None;
    }
    let (Some(Guard::Listed(listed)), Some(Trust { is_cluster_wide: false, .. })) =
        (&settings.binding_guard, Trust::of_binding_guard(settings))
    else {
        return None;
    };
    let stem = scheduler.strip_suffix("-scheduler").unwrap_or(scheduler);
    let lists = [&listed.trusted_users, &listed.trusted_groups];
    if lists.into_iter().flatten().flat_map(|patterns| &patterns.0).any(|pattern| pattern.contains(stem)) {
        return None;
    }
    let message = format!(
        "its scheduler {scheduler:?} may be unable to bind its next Pod, because setting bindingGuard trusts only \
         kube-scheduler and those that it lists; list that scheduler's user in bindingGuard.trustedUsers, or add \
         clusterWide: true"
    );
    // An exception would open the guard to the tenant too, so none is suggested.
    Some(Problem { rules: Vec::new(), ..Problem::new(Kind::Stranded, message, Rule::Placement) })
}

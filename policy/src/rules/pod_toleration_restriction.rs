//! PodTolerationRestriction: default tolerations are merged in, and a whitelist limits the result.

use k8s_openapi::api::core::v1::Toleration;

use super::toleration_list::{Held, Origin, TolerationList};
use crate::{
    findings::{Failure, Findings, Source},
    kubernetes::{
        pod::{Pod, Spec},
        tolerations::{self, Coverage},
        workload,
    },
    namespace::check_default,
    request::User,
    settings::Plugin,
    tenant::{Rule, Tenant},
    wording::joined,
};

pub fn merge<'a>(
    list: &mut TolerationList<'a>,
    defaults: Option<Rule<'a, [Toleration]>>,
    spec: &Spec,
    tenant: &Tenant,
    findings: &mut Findings,
) {
    let before = list.entries.len();
    if let Some(Rule { value, source }) = defaults {
        value.into_owned().into_iter().for_each(|toleration| list.append(toleration, source));
    }
    if tenant.settings.runs(Plugin::PodTolerationRestriction) && !spec.is_best_effort() {
        list.append(workload::memory_pressure(), Source::Plugin("PodTolerationRestriction"));
    }
    if list.entries.len() > before {
        list.prune();
    }
    // Only now: an invalid default that another entry covers never reaches the Pod.
    for held in &list.entries {
        if let Origin::Added(Source::Annotation(annotation, namespace)) = held.origin
            && let Err(problem) = check_default(&held.toleration)
        {
            findings.refuse(annotation.malformed(namespace, &problem));
        }
    }
}

pub fn check_whitelist(
    judged: &[&Held],
    pod: &Pod,
    user: &User,
    tenant: &Tenant,
    findings: &mut Findings,
) -> Result<(), Failure> {
    if judged.is_empty() {
        return Ok(());
    }
    let Some(whitelist) = tenant.toleration_whitelist(findings)? else { return Ok(()) };
    let safe = tenant.settings.is_safe();
    let from_controller = match safe && user.vouches_for_daemon(pod) {
        true => workload::daemon_tolerations(pod.spec.host_network),
        false => Vec::new(),
    };
    let is_kubernetes_own = |toleration: &Toleration| {
        (safe && workload::is_automatic(toleration))
            || from_controller.iter().any(|added| tolerations::identity(added) == tolerations::identity(toleration))
    };
    let granted: Vec<_> = tenant.pools()?.granted_tolerations().map(|(toleration, _)| toleration).collect();

    let mut coverage = Coverage::default();
    let allowed: Vec<_> = whitelist.value.iter().map(|toleration| coverage.entry(toleration)).collect();
    let granted: Vec<_> = granted.iter().map(|toleration| coverage.entry(toleration)).collect();
    // Said once, however many tolerations are refused.
    let mut allows = std::iter::once_with(|| {
        format!(", which allows {}", joined(whitelist.value.iter().map(tolerations::describe), ", "))
    });
    for held in judged.iter().filter(|held| !is_kubernetes_own(&held.toleration)) {
        let written = coverage.entry(&held.toleration);
        let meant = written.with_default_operator();
        let compared = if safe { meant } else { written };
        if allowed.iter().any(|entry| entry.covers(&compared)) || granted.iter().any(|entry| entry.covers(&meant)) {
            continue;
        }
        let scope = if matches!(whitelist.source, Source::Annotation(..)) { "namespace" } else { "cluster" };
        let allows = allows.next().unwrap_or_default();
        findings.refuse(format!(
            "pod tolerations (possibly merged with namespace default tolerations) conflict with its {scope} whitelist: \
             {} is not covered by {}{allows}; remove it, or have it whitelisted",
            held.describe(),
            whitelist.source,
        ));
    }
    Ok(())
}

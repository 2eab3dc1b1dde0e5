//! Which stages each request for a Pod goes through.

use super::{
    draft::{Change, Draft},
    update,
};
use crate::{
    constraints::{Source, Step},
    findings::{Error, Finding, Kind, Violation, Warning},
    kubernetes::{
        pod::{MeasuredPod, Spec},
        tolerations::is_interpretable,
        workload::extended_resource_tolerations,
    },
    settings::{Plugin, Rule},
};

pub use super::draft::Context;

/// A request for a Pod.
pub enum PodRequest {
    Create(MeasuredPod),
    Update { new: MeasuredPod, old: MeasuredPod },
    AddEphemeralContainers { new: MeasuredPod, old: MeasuredPod },
}

impl PodRequest {
    pub fn new_pod(&self) -> &MeasuredPod {
        let (Self::Create(new) | Self::Update { new, .. } | Self::AddEphemeralContainers { new, .. }) = self;
        new
    }

    pub fn evaluate<'c>(&'c self, context: Context<'_, 'c>) -> Result<Vec<Finding<'c>>, Error> {
        let is_safe = context.namespace.settings.is_safe();
        // The kubelet runs a static Pod whatever we say; a refusal would only hide it.
        if is_safe && context.user.vouches_for_mirror(&self.new_pod().pod) {
            return Ok(Vec::new());
        }
        match self {
            Self::Create(new) => create(new, context),
            Self::Update { new, old } if is_safe => update::safely(new, old, context),
            Self::Update { new, old } => update::strictly(new, old, context),
            Self::AddEphemeralContainers { new, old } => {
                let mut draft = Draft::new(new, Change::AddEphemeralContainers(&old.pod.spec), context);
                draft.run(Step::Images)?;
                Ok(draft.findings)
            }
        }
    }
}

pub(super) fn create<'c>(pod: &MeasuredPod, context: Context<'_, 'c>) -> Result<Vec<Finding<'c>>, Error> {
    let mut draft = Draft::new(pod, Change::Create, context);
    Step::ALL.iter().try_for_each(|step| take(*step, &mut draft))?;
    if draft.findings.iter().all(|finding| finding.violation().is_none()) && !context.user.is_audit() {
        let warnings = after_extended_resource_toleration(&mut draft, &pod.pod.spec)?;
        draft.findings.extend(warnings);
    }
    Ok(draft.findings)
}

/// Every large cloud runs that plugin, so a template or a manifest that passes here may still give
/// Pods that do not.
fn after_extended_resource_toleration<'c>(draft: &mut Draft<'_, 'c>, spec: &Spec) -> Result<Vec<Finding<'c>>, Error> {
    let source = Source::Plugin(Plugin::ExtendedResourceToleration);
    if !draft.tolerations.add_absent(extended_resource_tolerations(spec), &source) {
        return Ok(Vec::new());
    }
    let so_far = draft.findings.len();
    draft.run(Step::TolerationLimits)?;
    let as_warning = |finding: Finding<'c>| match finding.kind {
        Kind::Violation(Violation::Unresolved(_)) | Kind::Edit(..) | Kind::Warning(_) => None,
        Kind::Violation(violation) => {
            Some(Finding { kind: Kind::Warning(Warning::AfterExtendedResourceToleration(violation)), ..finding })
        }
    };
    Ok(draft.findings.drain(so_far..).filter_map(as_warning).collect())
}

pub(super) fn take(step: Step, draft: &mut Draft) -> Result<(), Error> {
    match step {
        Step::Images | Step::NodeChoice | Step::FixedFields => draft.run(step),
        Step::Binding => Ok(()),
        Step::MergedTolerations => draft.run(step).and_then(|()| drop_redundant_tolerations(draft)),
        Step::AppendedTolerations => draft.run(step).map(|()| draft.findings.extend(draft.tolerations.edits())),
        Step::TolerationLimits => limit_tolerations(draft, true),
    }
}

/// Without the toleration that asked for a pool, a second pass would place the Pod elsewhere. And nobody can say that
/// one which we cannot interpret is redundant.
fn drop_redundant_tolerations(draft: &mut Draft) -> Result<(), Error> {
    let Context { namespace, rules, .. } = draft.context;
    if rules.contains(Rule::Placement) {
        let can_ask = namespace.rules.has_pools_on_request();
        let pools = if can_ask { namespace.pools_for(&mut draft.tolerations.iter())? } else { Vec::new() };
        let must_stay = |toleration: &_| {
            pools.iter().any(|own| own.is_asked_for_by(toleration))
                || (namespace.settings.is_safe() && !is_interpretable(toleration))
        };
        draft.findings.extend(draft.tolerations.merge_defaults(&must_stay));
    }
    Ok(())
}

/// With nothing to judge, the whitelist is not even read.
pub(super) fn limit_tolerations(draft: &mut Draft, even_old: bool) -> Result<(), Error> {
    if !draft.context.rules.contains(Rule::Tolerations) || draft.judged_tolerations(even_old).is_empty() {
        return Ok(());
    }
    draft.tolerations.check_limit()?;
    draft.run(Step::TolerationLimits)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{Review, requiring, taint};

    fn update(old: Value, new: Value) -> Review {
        let settings = json!({"pools": [{"name": "p", "namespaces": ["shop"], "zones": ["a"]}]});
        Review::of_pod(settings, new).updating(json!({"spec": old}))
    }

    #[test]
    fn an_update_answers_for_a_contradiction_only_if_it_brings_it() {
        let (inside, outside) = ("topology.kubernetes.io/zone In a,b", "topology.kubernetes.io/zone In b");
        update(requiring(&[outside]), requiring(&[&format!("{outside}; disk Exists")])).admitted();
        update(requiring(&[inside]), requiring(&[&format!("{inside}; disk Exists")])).admitted();
        update(requiring(&[inside]), requiring(&[&format!("{inside}; {outside}")])).refused("which contradicts");
    }

    #[test]
    fn an_update_that_changes_nothing_of_ours_needs_no_namespace() {
        let spec = json!({"nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}]});
        update(spec.clone(), spec.clone()).without_namespace().admitted();
        update(json!({}), spec).without_namespace().refused("cannot look up");
    }

    #[test]
    fn a_request_for_a_device_is_warned_of_the_toleration_that_the_cloud_will_add() {
        let warnings = |members| {
            let taints = [taint("nvidia.com/gpu=present:NoSchedule")];
            let settings =
                json!({"pools": [{"name": "gpu", "namespaces": [members], "taints": taints, "exclusive": true}]});
            let spec = json!({"containers": [{"resources": {"requests": {"nvidia.com/gpu": 1}}}]});
            let reply = Review::of_pod(settings, spec).reply();
            assert!(reply.accepted);
            reply.warnings.unwrap_or_default().concat()
        };
        assert!(warnings("ml").contains("added by plugin ExtendedResourceToleration, tolerates taint nvidia.com/gpu"));
        assert_eq!(warnings("shop"), "");
    }
}

//! Applying a Pod's manifest again takes back what we added to it, and the API server refuses that. So such an update
//! is given those edits once more.
//!
//! Only what a new Pod would get comes back. Whoever removes something of their own still gets the API server's error.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Toleration;

use super::{
    draft::{Change, Context, Draft},
    pod::take,
};
use crate::{
    constraints::{Stage, Step},
    findings::{Edit, Error, Finding, Kind, Need, Violation},
    kubernetes::{
        affinity,
        pod::{MeasuredPod, Spec},
        tolerations::identity,
    },
    settings::Rule,
};

/// What the stored Pod has, and the update lacks.
struct Lost<'c> {
    labels: Vec<(&'c String, &'c String)>,
    required_terms: bool,
    preferred_terms: bool,
    tolerations: Vec<&'c Toleration>,
}

impl<'c> Lost<'c> {
    fn between(old: &'c Spec, new: &Spec) -> Self {
        // An update may change a toleration's seconds.
        let mut kept = BTreeSet::new();
        kept.extend(new.tolerations.iter().map(|toleration| identity(toleration).0));
        let requirements =
            |spec: &Spec| spec.required_terms().into_iter().flatten().flat_map(affinity::requirements).count();
        Self {
            labels: old.node_selector.iter().filter(|(key, _)| !new.node_selector.contains_key(*key)).collect(),
            required_terms: requirements(new) < requirements(old),
            preferred_terms: new.preferred_terms().len() < old.preferred_terms().len(),
            tolerations: old.tolerations.iter().filter(|toleration| !kept.contains(&identity(toleration).0)).collect(),
        }
    }

    fn is_nothing(&self) -> bool {
        self.labels.is_empty() && !self.required_terms && !self.preferred_terms && self.tolerations.is_empty()
    }
}

/// Pull policies are left to `images`.
pub fn restorations<'c>(new: &MeasuredPod, old: &'c Spec, context: Context<'_, 'c>) -> Result<Vec<Finding<'c>>, Error> {
    let lost = Lost::between(old, &new.pod.spec);
    if lost.is_nothing() {
        return Ok(Vec::new());
    }
    let mut as_new = Draft::new(new, Change::Create, context);
    for step in [Step::NodeChoice, Step::MergedTolerations, Step::AppendedTolerations] {
        take(step, &mut as_new)?;
    }
    let class_giver = as_new.first_source_in(Stage::RuntimeClass)?;
    let mut restored = as_new.findings;
    restored.retain(|finding| match finding.edit() {
        Some(Edit::Select { .. } | Edit::Tolerate(_)) if class_giver.is_some() => false,
        Some(Edit::Select { key, value }) => old.node_selector.get(*key).is_some_and(|stored| stored == value),
        Some(Edit::Require { .. }) => lost.required_terms,
        Some(Edit::Prefer(_)) => lost.preferred_terms,
        Some(Edit::Tolerate(added)) => lost.tolerations.iter().any(|stored| identity(stored) == identity(added)),
        Some(Edit::DropToleration { toleration, .. }) => {
            !lost.tolerations.is_empty()
                && old.tolerations.iter().all(|stored| identity(stored) != identity(toleration))
        }
        Some(Edit::PullAlways(_) | Edit::RuntimeClass(_) | Edit::PodSecurity { .. }) | None => false,
    });
    // The class has added labels and tolerations of its own, which we cannot tell from the Pod's.
    if let Some(source) = class_giver {
        let labels = lost.labels.into_iter().map(|(key, value)| (Edit::Select { key, value }, Need::Required));
        let tolerations = lost.tolerations.into_iter().map(|stored| (Edit::Tolerate(stored.clone()), Need::Default));
        let finding = |(edit, need)| Finding::new(Rule::Placement, source, Kind::Edit(edit, need));
        restored.extend(labels.chain(tolerations).map(finding));
    }
    Ok(restored)
}

/// Whether `finding` is only about something that is put back.
pub fn is_mended_by(finding: &Finding, restored: &[Finding]) -> bool {
    let (Kind::Violation(Violation::Lacks(lacking)) | Kind::Edit(lacking, _)) = &finding.kind else { return false };
    restored.iter().filter_map(Finding::edit).any(|edit| match (lacking, edit) {
        (Edit::Select { key, value }, Edit::Select { key: same_key, value: same_value }) => {
            (key, value) == (same_key, same_value)
        }
        (Edit::Require { wanted, .. }, Edit::Require { wanted: same, .. }) => wanted == same,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{Review, requiring, taint, term, toleration};

    fn settings() -> Value {
        let preferred =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term("a Exists")}]});
        let pool = json!({
            "name": "p",
            "namespaces": ["shop"],
            "nodeSelector": "pool=p",
            "zones": ["a"],
            "nodeAffinity": preferred,
            "taints": [taint("pool=p:NoSchedule")],
        });
        json!({"pools": [pool], "podTolerationRestriction": {"default": [toleration("spot")]}})
    }

    fn manifest() -> Value {
        let mut spec = requiring(&["disk Exists"]);
        spec["nodeSelector"] = json!({"os": "linux"});
        spec["tolerations"] = json!([toleration("spot=yes"), toleration("own")]);
        spec["containers"] = json!([{"name": "app", "image": "app:1", "imagePullPolicy": "IfNotPresent"}]);
        spec
    }

    #[test]
    fn a_manifest_that_is_applied_again_gives_the_stored_pod() {
        let stored = Review::of_pod(settings(), manifest()).admitted();
        assert_ne!(stored["spec"], manifest());
        assert_eq!(Review::of_pod(settings(), manifest()).updating(stored.clone()).admitted(), stored);
    }

    #[test]
    fn what_was_the_pods_own_does_not_come_back() {
        let (stored, mut changed) = (Review::of_pod(settings(), manifest()).admitted(), manifest());
        (changed["nodeSelector"], changed["tolerations"]) = (json!({}), json!([]));
        let spec = Review::of_pod(settings(), changed).updating(stored).admitted()["spec"].take();
        assert_eq!(spec["nodeSelector"], json!({"pool": "p"}));
        assert_eq!(spec["tolerations"], json!([toleration("spot"), toleration("pool=p:NoSchedule")]));
    }

    #[test]
    fn the_validating_phase_refuses_what_was_not_put_back() {
        let mut review =
            Review::of_pod(settings(), manifest()).updating(Review::of_pod(settings(), manifest()).admitted());
        review.settings["phase"] = "validate".into();
        review.refused("the Pod lacks nodeSelector pool=p");
    }
}

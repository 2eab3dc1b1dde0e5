//! What an installation enforces now, which after an interrupted change need not be what it was last given.

use podfence_export::{
    Installation, Settings,
    cel::{Half, Seal, guards_bindings, is_idle},
};
use podfence_preview::{SETTINGS_ANNOTATION, read_settings};
use serde_json::Value;

use crate::{Stored, is_in, plan::PREVIOUS_SETTINGS, text};

/// Those that the mutating policies were compiled from; half way through a change, those that are not `wanted`.
/// `given` stands in for settings that the cluster keeps no copy of.
pub fn settings(stored: &Stored, wanted: &Installation, given: Option<Settings>) -> Option<Settings> {
    let own = || stored.of_installation(&wanted.name);
    let carried = |key| own().find_map(|it| it["metadata"]["annotations"][key].as_str());
    let texts = [PREVIOUS_SETTINGS, SETTINGS_ANNOTATION].into_iter().filter_map(carried);
    let mut known = texts.flat_map(read_settings).map(|(json, policy)| Settings { json, policy }).chain(given);

    let mut mutating = Vec::from_iter(own().filter(is_in(Half::Mutating)));
    mutating.sort_by_key(|policy| !is_for_pods(policy));
    let digest_of = |policy| if let Seal::Intact(digest) = Seal::of(policy) { Some(digest) } else { None };
    let digests = Vec::from_iter(mutating.into_iter().filter_map(digest_of));
    // Without a seal, the policies are from before the change.
    let Some(first) = digests.first() else { return known.next() };

    let known = Vec::from_iter(known.chain([wanted.settings.clone()]));
    let find = |digest: &&str| known.iter().find(|settings| settings.digest() == *digest);
    let (for_pods, wanted) = (find(first)?, wanted.settings.digest());
    Some(digests.iter().filter(|digest| **digest != wanted).find_map(find).unwrap_or(for_pods).clone())
}

/// The policies that could refuse what other mutating policies make.
pub fn fences<'a>(stored: &'a Stored, name: &'a str) -> Vec<&'a Value> {
    let active = |kind| stored.of_installation(name).filter(move |it| it["kind"] == kind && !is_idle(it));
    // Where nothing places Pods, an earlier release's fence for them judges only Bindings.
    let places_pods = active("MutatingAdmissionPolicy").any(is_for_pods);
    let refusing = active("ValidatingAdmissionPolicy").filter(|policy| policy["spec"]["failurePolicy"] == "Fail");
    refusing.filter(|policy| !guards_bindings(policy) && (places_pods || !is_for_pods(policy))).collect()
}

fn is_for_pods(policy: &Value) -> bool {
    text(&policy["metadata"]["name"]).ends_with("-pods")
}

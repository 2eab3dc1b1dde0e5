//! What Gatekeeper's mutators cannot do, whatever the pools are.

use podfence_policy::settings::{Compatibility, Plugin, Settings};

pub fn notes(settings: &Settings, has_mutators: bool, has_namespaces: bool) -> Vec<String> {
    let (pulls, restricts) = (settings.runs(Plugin::AlwaysPullImages), settings.runs(Plugin::PodTolerationRestriction));
    let gaps = [
        (
            has_mutators,
            "Gatekeeper also runs mutators on Pod updates, where the API server refuses their edits; before you apply \
             these, limit its mutating webhook as docs/gatekeeper.md shows",
        ),
        (
            !has_namespaces && (restricts || settings.runs(Plugin::PodNodeSelector)),
            "no Namespaces were given, so no annotation is covered; name files that hold them, or pass --from-cluster",
        ),
        (
            !settings.exempt.users.0.is_empty() || !settings.exempt.groups.0.is_empty(),
            "mutators cannot see the user, so Pods of exempt.users and exempt.groups are mutated too",
        ),
        (
            pulls && !settings.always_pull_images.except_images.0.is_empty(),
            "mutators cannot match images, so exceptImages get Always too",
        ),
        (
            pulls && settings.compatibility == Compatibility::Safe,
            "mutators do not reach ephemeral containers; use kubectl debug --image-pull-policy=Always",
        ),
        (
            restricts,
            "mutators cannot add the memory-pressure toleration to Pods that are not BestEffort, nor prune tolerations",
        ),
        (settings.runs(Plugin::ExtendedResourceToleration), "mutators cannot stand in for ExtendedResourceToleration"),
        (settings.mutate_daemon_sets, "mutateDaemonSets is not exported; write the placement into each DaemonSet"),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}

//! The settings as the API server's own admission policies.

pub(crate) mod policies;
mod seal;

use anyhow::{Result, bail};
use podfence_model::text::some_of;
use serde_json::Value;

use self::policies::{
    Half, MUTATING, Policies, SYNC_OPTIONS, VALIDATING, earlier_settings_in, guards_bindings, is_idle,
};
use self::seal::COMPILED_FIELDS;
pub(crate) use self::seal::Seal;
use super::{Context, HostKind, Rendered};
use crate::{
    Found, Installation, Settings, Until,
    comparison::Comparison,
    difference,
    object::{annotation, instance_of, kind_of, name_of, only, title_of},
    plan::Planner,
    released,
};

pub(super) fn render(installation: &Installation, context: &Context) -> Result<Rendered> {
    let mut objects = Policies { installation, version: context.mutating_api, previous: context.previous }.objects()?;
    installation.stamp(&mut objects);
    let is_large = objects.iter().any(|object| annotation(object, SYNC_OPTIONS).is_some());
    let notes = Vec::from_iter(
        is_large.then(|| "for both settings, a policy is so large that kubectl apply needs --server-side".into()),
    );
    Ok(Rendered { objects, notes })
}

/// The chart has a policy too, which belongs to neither half.
pub(super) fn claim(object: &Value) -> Option<&str> {
    instance_of(object).filter(|_| kind_of(object).contains("AdmissionPolicy") && Half::of(object).is_some())
}

/// Of policies that hold no digest of a record.
pub(super) fn settings_of(found: &Found, given: Option<&Settings>) -> Result<Settings> {
    let objects = found.objects_of(HostKind::Cel);
    let placing = objects.iter().find(|policy| kind_of(policy) == MUTATING && is_for_pods(policy));
    let digest = placing.and_then(|policy| Seal::of(policy).digest());
    let settings = match (released::annotated_settings(objects, digest), given) {
        (Err(_), Some(given)) if placing.is_none_or(|policy| was_compiled_from(policy, given)) => given.clone(),
        (carried, _) => carried?,
    };
    let refuses = objects.iter().any(|policy| can_refuse(policy));
    settings.with_monitor(!refuses)
}

pub(super) fn compare(expected: &Installation, comparison: &mut Comparison) {
    let rendered = comparison.rendered(render(expected, &Context::of(comparison.stored)));
    compare_policies(&rendered.objects, &expected.settings, comparison);
}

/// `all` are the policies and bindings that `settings` call for.
pub(super) fn compare_policies(all: &[Value], settings: &Settings, comparison: &mut Comparison) {
    let mut outdated = Vec::new();
    for expected in all {
        let Some(stored) = comparison.counterpart(expected) else { continue };
        if is_idle(stored) && !is_idle(expected) {
            comparison.differs(expected, "matches nothing, as if podfence only warned");
            continue;
        }
        comparison.compare(expected, "spec", &without_expressions(expected), &without_expressions(stored));
        if earlier_settings_in(stored) > 0 {
            comparison.differs(expected, "still admits what the previous settings admit; apply it without --previous");
        }
        let [compiled, written] = [expected, stored].map(|object| only(&object["spec"], &COMPILED_FIELDS));
        match Seal::of(stored) {
            Seal::Intact(digest) if digest == settings.digest() => {}
            Seal::Intact(_) => outdated.push(title_of(stored)),
            Seal::Missing if compiled == written => {}
            Seal::Missing | Seal::Broken => {
                let how = difference::in_manifest("spec", &compiled, &written);
                comparison
                    .differs(expected, &format!("was edited: it {}", how.as_deref().unwrap_or("has a wrong checksum")));
            }
        }
    }
    if !outdated.is_empty() {
        comparison.differences.push(format!(
            "other settings were compiled into {}, unless an earlier release wrote that",
            some_of(outdated)
        ));
    }
}

fn without_expressions(object: &Value) -> Value {
    let fields = object["spec"].as_object().into_iter().flatten();
    fields.filter(|(key, _)| !COMPILED_FIELDS.contains(&key.as_str())).map(|(key, it)| (key, it.clone())).collect()
}

/// After each step, the validating policies admit what the mutating ones make.
pub(super) fn order_installation(wanted: &Installation, planner: &mut Planner) -> Result<()> {
    let (found, context) = (planner.found, Context::of(planner.found.stored));
    let objects = render(wanted, &context)?.objects;
    let (mutating, validating): (Vec<_>, Vec<_>) = objects.iter().partition(|it| Half::of(it) == Some(Half::Mutating));

    if wanted.settings.is_monitoring() {
        planner.write(validating);
        planner.end_step("warn instead of refusing", Until::Loaded);
        planner.write(mutating);
        planner.end_step("stop placing Pods", Until::Loaded);
        return Ok(());
    }

    let refusing = refusing_in(found);
    // An earlier release judged Bindings in the policy for Pods, so their own must be in force before that is replaced.
    let guard = Vec::from_iter(validating.iter().copied().filter(|object| guards_bindings(object)));
    if !found.objects_of(HostKind::Cel).is_empty() && guard.iter().any(|object| planner.held(object).is_none()) {
        planner.write(guard);
        planner.end_step("guard Bindings", Until::Loaded);
    }
    let previous = if refusing.is_empty() { Vec::new() } else { other_settings_that_place(wanted, planner)? };
    if !previous.is_empty() {
        let previous = Vec::from_iter(previous.iter().map(|settings| &settings.policy));
        let widened = render(wanted, &Context { previous: &previous, ..context })?.objects;
        // Only these: any other policy or binding could start to refuse Pods that are not placed yet.
        planner.write(
            widened.iter().filter(|it| found.stored.counterpart(it).is_some_and(|held| refusing.contains(&held))),
        );
        planner.end_step("admit Pods of both settings", Until::Loaded);
    }
    planner.write(mutating);
    planner.end_step("place Pods by the settings", Until::Loaded);
    planner.write(validating);
    planner.end_step("enforce the settings", Until::Loaded);
    Ok(())
}

pub(super) fn order_removal(planner: &mut Planner) {
    let objects = planner.found.objects_of(HostKind::Cel);
    for (purpose, half) in [("stop refusing Pods", Half::Validating), ("stop placing Pods", Half::Mutating)] {
        planner.delete(objects.iter().copied().filter(|object| Half::of(object) == Some(half)));
        planner.end_step(purpose, Until::Loaded);
    }
}

/// Those of the stored mutating policies. After interrupted changes, each may have its own.
fn other_settings_that_place(wanted: &Installation, planner: &Planner) -> Result<Vec<Settings>> {
    let found = planner.found;
    let unrecorded = super::in_force(found, planner.previous).filter(|_| found.digests().is_empty());
    let mut all = Vec::<Settings>::new();
    for policy in found.objects_of(HostKind::Cel).iter().filter(|object| kind_of(object) == MUTATING) {
        let recorded = found.origin_of(policy).or(unrecorded.as_ref()).map(|installation| &installation.settings);
        let mut candidates = planner.previous.into_iter().chain([&wanted.settings]);
        let settings = match recorded
            .or_else(|| candidates.find(|it| Seal::of(policy).digest().is_some() && was_compiled_from(policy, it)))
        {
            Some(settings) => settings,
            None if is_idle(policy) => continue,
            None => bail!(
                "the cluster keeps no record of the settings in force; pass exactly those with --previous. \
                 podfence audit --verify tells whether a file has them"
            ),
        };
        if all.iter().chain([&wanted.settings]).all(|known| known.digest() != settings.digest()) {
            all.push(settings.clone());
        }
    }
    Ok(all)
}

/// A policy without a seal may be from any.
fn was_compiled_from(policy: &Value, settings: &Settings) -> bool {
    Seal::of(policy)
        .digest()
        .is_none_or(|digest| digest == settings.digest() || digest == released::digest_of(settings))
}

/// The policies that could refuse what other mutating policies make.
fn refusing_in<'a>(found: &Found<'a>) -> Vec<&'a Value> {
    let objects = found.objects_of(HostKind::Cel);
    // Where nothing places Pods, an earlier release's policy for them judges only Bindings.
    let places_pods = objects.iter().any(|it| kind_of(it) == MUTATING && is_for_pods(it) && !is_idle(it));
    let mut refusing = objects.to_vec();
    refusing.retain(|policy| can_refuse(policy) && !guards_bindings(policy) && (places_pods || !is_for_pods(policy)));
    refusing
}

pub(super) fn can_refuse(object: &Value) -> bool {
    kind_of(object) == VALIDATING && !is_idle(object) && object["spec"]["failurePolicy"] == "Fail"
}

pub(super) fn is_for_pods(policy: &Value) -> bool {
    name_of(policy).ends_with("-pods")
}

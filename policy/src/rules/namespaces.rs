//! Writes to Namespaces, which is where a tenant could otherwise undo its placement.

use super::{exemption, user_exemption};
use crate::{
    findings::{Failure, Findings, Need, Source},
    json::{Json, Unreadable},
    namespace::{Annotation, Namespace},
    request::{Objects, User},
    settings::{Level, NamespaceGuard, Phase, Settings},
    wording::{Plain, Quoted},
};

const POD_SECURITY: &str = "pod-security.kubernetes.io";

pub fn review(objects: &mut Objects, user: &User, settings: &Settings, findings: &mut Findings) -> Result<(), Failure> {
    let read = |json: &Json, key| Namespace::read(json).map_err(|error: Unreadable| error.under(key));
    let new = read(&objects.new, "object")?;
    let old = objects.old.as_ref().map(|old| read(old, "oldObject")).transpose()?;
    let guarded = settings.namespace_guard.as_ref().is_some_and(|guard| !trusts(guard, user))
        && user_exemption(&settings.exempt, user).is_none();
    let mut forbid = |action: String| {
        findings.refuse(format!(
            "user {} may not {action}; setting namespaceGuard leaves that to its trustedUsers and trustedGroups",
            Quoted(&user.username)
        ));
    };

    if let Some(reason) = exemption(&settings.exempt, &new.name, user) {
        if guarded && old.is_none() {
            forbid(format!("create Namespace {}, which would be exempt", Quoted(&new.name)));
        }
        findings.exemption = Some(reason);
        return Ok(());
    }

    // A new Namespace is compared with one that has no name or labels, so anyone may create one
    // that falls only into the pools that take everybody.
    let (is_new, old) = (old.is_none(), old.unwrap_or_default());
    if guarded {
        guarded_changes(&old, &new, settings).into_iter().for_each(forbid);
    }
    for annotation in Annotation::ALL {
        if let Some(text) = new.annotation(annotation).filter(|text| old.annotation(annotation) != Some(text))
            && let Err(problem) = annotation.check(text)
        {
            findings.refuse(annotation.malformed(&new.name, &problem));
        }
    }
    for (mode, level) in settings.pod_security.modes() {
        let key = format!("{POD_SECURITY}/{mode}");
        if new.labels.contains_key(&key) {
            continue;
        }
        let label = format!("label {key}={}", level.name());
        // Until it has a name, a Namespace can claim to be kube-system by a label, and so skip mutation.
        if settings.phase == Phase::Validate && is_new && new.has_generated_name() && !user.is_audit() {
            findings
                .refuse(format!("Namespace {} lacks {label}, which setting podSecurity requires", Quoted(&new.name)));
        }
        if settings.phase == Phase::Mutate && !is_new {
            findings.warnings.push(format!("setting podSecurity adds {label}, which applies to new Pods from now on"));
        }
        findings.edited(Need::Default, label, Source::Setting("podSecurity"));
        objects.new.at(&["metadata", "labels"])?.members()?.push((key.into(), Json::text(level.name())));
    }
    Ok(())
}

fn trusts(guard: &NamespaceGuard, user: &User) -> bool {
    user.is_audit()
        || user.is_in("system:masters")
        || user.is_named_by(&guard.trusted_users)
        || user.group_among(&guard.trusted_groups).is_some()
}

/// Each thing that this write does and that only trusted users may do.
fn guarded_changes(old: &Namespace, new: &Namespace, settings: &Settings) -> Vec<String> {
    let name = Quoted(&new.name);
    let mut actions = Vec::new();
    for annotation in Annotation::ALL {
        let verb = match (old.annotation(annotation), new.annotation(annotation)) {
            (before, after) if before == after => continue,
            (None, _) => "add",
            (_, None) => "remove",
            _ => "change",
        };
        actions.push(format!("{verb} annotation {} of Namespace {name}", annotation.key()));
    }
    for pool in &settings.pools {
        let direction = match (old.is_in(pool), new.is_in(pool)) {
            (false, true) => "into",
            (true, false) => "out of",
            _ => continue,
        };
        actions.push(format!("move Namespace {name} {direction} pool {}", Quoted(&pool.name)));
    }
    for (mode, default) in settings.pod_security.modes() {
        let key = format!("{POD_SECURITY}/{mode}");
        // Pod Security reads a level that it does not know as the strictest.
        let level = |namespace: &Namespace| {
            namespace.labels.get(&key).map_or(default, |name| Level::named(name).unwrap_or(Level::Restricted))
        };
        if level(new) < level(old) {
            actions.push(format!(
                "weaken label {key} of Namespace {name} from {} to {}",
                level(old).name(),
                level(new).name()
            ));
        }
        // An older version of a level has fewer checks.
        let key = format!("{key}-version");
        let minor = |namespace: &Namespace| {
            namespace.labels.get(&key).and_then(|version| version.strip_prefix("v1.")?.parse().ok()).unwrap_or(u32::MAX)
        };
        if let Some(version) = new.labels.get(&key).filter(|_| minor(new) < minor(old)) {
            actions.push(format!("weaken label {key} of Namespace {name} to {}", Plain(version)));
        }
    }
    actions
}

//! `namespaceGuard`: a tenant must not be able to undo its placement by editing its own Namespace.

use std::collections::BTreeSet;

use super::namespace::NamespaceWrite;
use crate::{
    constraints::{LookupError, Members, NamespaceRules, PoolId, Requester, RuleSet, Source, Trust},
    findings::{Error, Finding, GuardedAction, Kind, Topic, Violation},
    kubernetes::{Right, annotations::Annotation, namespace::Namespace},
    settings::{Level, PodSecurity, Settings},
};

pub fn check<'c>(
    write: &NamespaceWrite,
    requester: Requester,
    settings: &'c Settings,
    rules: &RuleSet,
) -> Result<Vec<Finding<'c>>, Error> {
    let Some(trust) = Trust::of_namespace_guard(settings).filter(|trust| !trust.names(requester.user)) else {
        return Ok(Vec::new());
    };
    let mut actions = guarded_actions(write, settings, rules)?;
    // A Role outlives its Namespace if that is finalized early, and would let its tenant apply it anew without labels.
    if actions.is_empty() && !write.is_update && !requester.may(Right::CREATE_NAMESPACES)? {
        actions.push(GuardedAction::Create);
    }
    if actions.is_empty() || trust.covers(requester)? {
        return Ok(Vec::new());
    }
    let finding = |action| {
        let (user, namespace) = (requester.user.username.clone(), write.new.name.clone());
        let violation = Violation::Guarded { user, namespace, action, trust: trust.clone() };
        Finding {
            topic: Topic::NamespaceGuard,
            source: Source::setting(trust.setting),
            kind: Kind::Violation(violation),
        }
    };
    Ok(actions.into_iter().map(finding).collect())
}

fn guarded_actions<'c>(
    NamespaceWrite { old, new, is_update }: &NamespaceWrite,
    settings: &'c Settings,
    rules: &RuleSet,
) -> Result<Vec<GuardedAction<'c>>, LookupError> {
    let mut actions = Vec::new();
    let [before, after] = [old, new].map(|namespace| NamespaceRules::of(settings, rules, namespace));
    if after.is_exempt() {
        actions.extend((!is_update).then_some(GuardedAction::CreateExempt));
    } else {
        actions.extend(Annotation::ALL.into_iter().filter_map(|annotation| annotation_change(old, new, annotation)));
        actions.extend(pool_changes(&before, &after, settings)?);
        actions.extend(exception_changes(&before, &after, settings)?);
        actions.extend(settings.pod_security.modes().flat_map(|(mode, default)| weakening(old, new, mode, default)));
    }
    Ok(actions)
}

/// Goes by the text. With the plugins off an annotation resolves to nothing, yet AKS obeys it.
fn annotation_change(old: &Namespace, new: &Namespace, annotation: Annotation) -> Option<GuardedAction<'static>> {
    match (old.annotation(annotation), new.annotation(annotation)) {
        (before, after) if before == after => None,
        (None, _) => Some(GuardedAction::AddAnnotation(annotation)),
        (_, None) => Some(GuardedAction::RemoveAnnotation(annotation)),
        _ => Some(GuardedAction::ChangeAnnotation(annotation)),
    }
}

fn pool_changes<'c>(
    before: &NamespaceRules,
    after: &NamespaceRules,
    settings: &'c Settings,
) -> Result<Vec<GuardedAction<'c>>, LookupError> {
    let mut involved = BTreeSet::new();
    for rules in [before, after] {
        rules.own_pools()?.iter().for_each(|own| _ = involved.insert(own.id.0));
    }
    let mut actions = Vec::new();
    for (id, pool) in involved.into_iter().filter_map(|place| Some((PoolId(place), settings.pools.get(place)?))) {
        match (before.is_member(id)?, after.is_member(id)?) {
            (false, true) => actions.push(GuardedAction::JoinPool(&pool.name)),
            (true, false) => actions.push(GuardedAction::LeavePool(&pool.name)),
            _ => {
                let [old, new] = [&before.namespace()?.labels, &after.namespace()?.labels];
                let changed = pool.variable_labels().into_iter().filter(|label| old.get(*label) != new.get(*label));
                actions.extend(changed.map(|label| GuardedAction::SetVariable { pool: &pool.name, label }));
            }
        }
    }
    Ok(actions)
}

fn exception_changes<'c>(
    before: &NamespaceRules,
    after: &NamespaceRules,
    settings: &'c Settings,
) -> Result<Vec<GuardedAction<'c>>, LookupError> {
    let mut actions = Vec::new();
    for exception in &settings.exceptions {
        let Some(members) = Members::of_exception(exception) else { continue };
        match (before.is_among(members)?, after.is_among(members)?) {
            (false, true) => actions.push(GuardedAction::JoinException(&exception.name)),
            (true, false) => actions.push(GuardedAction::LeaveException(&exception.name)),
            _ => {}
        }
    }
    Ok(actions)
}

fn weakening(old: &Namespace, new: &Namespace, mode: &str, default: Level) -> Vec<GuardedAction<'static>> {
    let mut actions = Vec::new();
    let key = PodSecurity::label(mode);
    // Pod Security reads a level that it does not know as the strictest.
    let [from, to] = [old, new].map(|namespace| {
        namespace.labels.get(&key).map_or(default, |name| Level::named(name).unwrap_or(Level::Restricted))
    });
    if to < from {
        actions.push(GuardedAction::WeakenLevel { key: key.clone(), from, to });
    }
    // An older version of a level has fewer checks, but a stricter level is a step up at any version.
    if to > from || to == Level::Privileged {
        return actions;
    }
    let key = format!("{key}-version");
    let minor = |namespace: &Namespace| {
        namespace.labels.get(&key).and_then(|version| version.strip_prefix("v1.")?.parse().ok()).unwrap_or(u32::MAX)
    };
    if let Some(version) = new.labels.get(&key).filter(|_| minor(new) < minor(old)) {
        actions.push(GuardedAction::PinOlderVersion { version: version.clone(), key });
    }
    actions
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{kubernetes::Right, testing::Review};

    fn creating(name: &str, guard: Value, rights: &[Right]) -> Review {
        let pool = json!({"name": "blue", "namespaces": ["blue-*"], "nodeSelector": "pool=blue"});
        let settings = json!({"pools": [pool], "namespaceGuard": guard});
        Review::of(settings, "", "Namespace", json!({"metadata": {"name": name}})).with_rights(rights)
    }

    #[test]
    fn by_default_the_right_to_update_every_namespace_is_trust() {
        let refusal = "into pool \"blue\"; setting namespaceGuard leaves that to whoever may update namespaces";
        creating("blue-web", Value::Null, &[Right::CREATE_NAMESPACES]).refused(refusal);
        creating("blue-web", Value::Null, &[Right::UPDATE_NAMESPACES]).admitted();
        creating("blue-web", json!({}), &Right::ALL).refused("leaves that to its trustedUsers and trustedGroups");
        creating("blue-web", json!({"clusterWide": true}), &Right::ALL).admitted();
        creating("blue-web", json!(false), &[]).admitted();
        creating("kube-system", Value::Null, &[Right::CREATE_NAMESPACES]).refused("which would be exempt");
    }

    #[test]
    fn a_role_is_not_enough_to_create_even_a_harmless_namespace() {
        for guard in [Value::Null, json!({})] {
            creating("shop", guard.clone(), &[]).refused("whoever may create namespaces cluster-wide");
            creating("shop", guard, &[Right::CREATE_NAMESPACES]).admitted();
        }
        creating("shop", json!({"trustedUsers": ["dev"]}), &[]).admitted();
    }

    #[test]
    fn the_authorizer_is_asked_only_if_the_guard_would_refuse() {
        let namespace = json!({"metadata": {"name": "blue-web"}});
        creating("blue-web", Value::Null, &[]).without_authorizer().updating(namespace).admitted();
        creating("blue-web", Value::Null, &[]).without_authorizer().refused("cannot ask the cluster whether");
    }

    fn relabel(mut settings: Value, old: Value, new: Value) -> Review {
        settings["namespaceGuard"] = json!({"trustedUsers": ["platform"]});
        let namespace = |labels| json!({"metadata": {"name": "shop", "labels": labels}});
        Review::of(settings, "", "Namespace", namespace(new)).updating(namespace(old))
    }

    #[test]
    fn only_a_trusted_user_moves_a_namespace_between_pools() {
        let settings = json!({"pools": [{"name": "p", "namespaceSelector": {"matchLabels": {"env": "prod"}}}]});
        let mut joining = relabel(settings.clone(), json!({}), json!({"env": "prod"}));
        joining.refused("user \"dev\" may not move Namespace \"shop\" into pool \"p\"");
        joining.request["userInfo"]["username"] = "platform".into();
        joining.admitted();
        relabel(settings, json!({"env": "prod"}), json!({"env": "prod", "a": "b"})).admitted();
    }

    #[test]
    fn an_exception_cannot_be_entered_or_left_by_a_label_and_gives_no_trust() {
        let wave = json!({"name": "wave", "namespaceSelector": {"matchLabels": {"wave": "later"}}, "mode": "warn"});
        let settings = json!({"exceptions": [wave, {"name": "dev", "users": ["dev"]}]});
        let later = json!({"wave": "later"});
        relabel(settings.clone(), json!({}), later.clone()).refused("move Namespace \"shop\" into exception \"wave\"");
        relabel(settings.clone(), later.clone(), json!({})).refused("out of exception \"wave\"");
        relabel(settings, later, json!({"wave": "later", "a": "b"})).admitted();
    }

    #[test]
    fn pinning_a_version_weakens_a_level_unless_the_level_rises() {
        let at = |level, version| json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        let change = |old, new| relabel(json!({"podSecurity": {"enforce": "baseline"}}), old, new);
        change(json!({}), at("restricted", "v1.30")).admitted();
        change(at("baseline", "latest"), at("restricted", "v1.30")).admitted();
        change(json!({}), at("baseline", "v1.30")).refused("enforce-version of Namespace \"shop\" to v1.30");
        change(at("restricted", "v1.30"), at("restricted", "v1.22")).refused("to v1.22");
    }

    #[test]
    fn a_tenant_cannot_relabel_itself_as_its_neighbour() {
        let settings =
            json!({"pools": [{"name": "p", "namespaces": ["*"], "nodeSelector": "t=$(namespace.labels.tenant)"}]});
        let change = |old, new| relabel(settings.clone(), old, new);
        let refusal = "label tenant of Namespace \"shop\", which chooses its nodes in pool \"p\"";
        change(json!({"tenant": "a"}), json!({"tenant": "b"})).refused(refusal);
        change(json!({"tenant": "a"}), json!({"tenant": "a", "other": "b"})).admitted();
        let mut created = change(json!({}), json!({"tenant": "b"}));
        created.request["operation"] = "CREATE".into();
        created.refused(refusal);
    }
}

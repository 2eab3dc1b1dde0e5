//! Points out what is valid, but probably does not do what was meant. Such settings are not refused,
//! because upstream accepts some of them, and because invalid settings stop a whole policy-server.

mod exceptions;
mod pools;

use crate::{
    constraints::{Exemption, LookupError, NamespaceRules, ReservedTaints, RuleSet, Unresolved},
    evaluate::Whitelist,
    kubernetes::{annotations::Annotation, labels, tolerations, user::User},
    settings::{Exempt, Guard, Plugin, Settings, Trusted},
    text::Quoted,
};

impl NamespaceRules<'_> {
    /// A message for each annotation that is malformed or misspelt, and for each pool that the Namespace's
    /// labels give no value.
    pub fn problems(&self) -> Result<Vec<String>, LookupError> {
        let namespace = self.namespace()?;
        let mut notes = Vec::new();
        for annotation in Annotation::ALL {
            if let Some(Err(problem)) = namespace.annotation(annotation).map(|text| annotation.check(text)) {
                notes.push(Unresolved::malformed(annotation, self.name, &problem).to_string());
            }
            if let Some(typo) = namespace.misspelling_of(annotation) {
                let (typo, name, meant) = (Quoted(typo), Quoted(self.name), annotation.key());
                notes.push(format!("annotation {typo} of Namespace {name} has no effect; did you mean {meant}?"));
            }
        }
        let unresolved = self.standing_pools()?.into_iter().filter(|own| own.written.on_request.is_none());
        notes.extend(unresolved.filter_map(|own| own.resolved.err()).map(Unresolved::to_string));
        Ok(notes)
    }
}

impl Settings {
    /// What has no effect, switches isolation off, or would refuse every Pod that it applies to.
    pub fn warnings(&self) -> Vec<String> {
        let rules = RuleSet::compile(self);
        let of_exceptions = self.exceptions.iter().flat_map(|it| exceptions::about(it, self, &rules)).collect();
        [self.without_effect(), self.wider_than_meant(), of_exceptions, self.self_defeating(), pools::about(self)]
            .concat()
    }

    fn without_effect(&self) -> Vec<String> {
        let (selector, restriction) = (&self.pod_node_selector, &self.pod_toleration_restriction);
        let sections = [
            (Plugin::PodNodeSelector, selector.cluster_default_node_selector.0.len() + selector.whitelists.len()),
            (Plugin::PodTolerationRestriction, restriction.default.len() + restriction.whitelist.len()),
            (Plugin::AlwaysPullImages, self.always_pull_images.except_images.0.len()),
        ];
        let idle = sections.into_iter().filter(|&(plugin, entries)| entries > 0 && !self.runs(plugin));
        let idle = idle.map(|(plugin, _)| format!("{plugin:?} has settings but is not in plugins, so they do nothing"));

        let fits_a_name = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'*');
        let patterns = self.pools.iter().flat_map(|pool| &pool.namespaces.0).chain(&self.exempt.namespaces.0);
        let patterns = patterns.chain(self.exceptions.iter().flat_map(|it| &it.namespaces).flat_map(|it| &it.0));
        let hopeless = patterns.filter(|pattern| pattern.is_empty() || !pattern.bytes().all(fits_a_name));
        let hopeless = hopeless.map(|pattern| format!("{} can match no namespace: only * is special", Quoted(pattern)));

        let who = self.exceptions.iter().flat_map(|it| [&it.users, &it.groups, &it.daemon_sets]).flatten();
        let trusted = self.listed_guards().flat_map(|(_, it)| [&it.trusted_users, &it.trusted_groups]).flatten();
        let others = [&self.exempt.users, &self.exempt.groups, &self.always_pull_images.except_images];
        let curly = who.chain(trusted).chain(others).chain(&self.allowed_node_labels).flat_map(|patterns| &patterns.0);
        let curly =
            curly.filter(|pattern| pattern.contains(['\u{2018}', '\u{2019}', '\u{201c}', '\u{201d}', '\u{a0}']));
        let curly = curly.map(|pattern| {
            format!("{} has curly quotes or a no-break space, so it will match nothing; retype it", Quoted(pattern))
        });

        let starred = selector.whitelists.keys().filter(|name| name.contains('*'));
        let starred =
            starred.map(|name| format!("podNodeSelector.whitelists takes names, not patterns like {}", Quoted(name)));
        let blank = self.spelling.blank_keys.iter();
        let blank = blank.map(|key| format!("{key} is blank, so it allows all; write [] to allow none"));
        let exclusive = self.pools.iter().find(|pool| pool.exclusive);
        let overruled = exclusive.filter(|_| self.spelling.allows_node_name).map(|pool| {
            format!(
                "denyNodeName: false has no effect, because exclusive pool {} implies it; to let some Pods name their \
                 node, add an exception with rules: [nodeName]",
                Quoted(&pool.name)
            )
        });
        idle.chain(hopeless)
            .chain(curly)
            .chain(starred)
            .chain(blank)
            .chain(overruled)
            .chain(self.about_kube_system())
            .collect()
    }

    fn wider_than_meant(&self) -> Vec<String> {
        let open = self.pools.iter().filter(|pool| {
            (pool.exclusive || !pool.namespaces.0.is_empty())
                && pool.namespace_selector.as_ref().is_some_and(|selector| labels::keys_of(selector).next().is_none())
        });
        let open = open.map(|pool| {
            format!("the namespaceSelector of pool {} is empty, so every namespace is a member", Quoted(&pool.name))
        });

        let exempt = User::controllers().find_map(|controller| {
            let exemption = Exemption::of_user(&self.exempt, &controller)?;
            Some(format!("{exemption}, which exempts the Pods that a controller creates for every tenant"))
        });
        let blank = self.spelling.blank_conditions.iter();
        let blank =
            blank.map(|path| format!("{path} is blank, so it does not narrow the exception; fill it in or remove it"));
        let everybody = ["system:authenticated", "system:serviceaccounts"];
        let is_anything = |pattern: &String| !pattern.is_empty() && pattern.bytes().all(|byte| byte == b'*');
        let unguarded = self.listed_guards().filter(|(_, Trusted { trusted_users, trusted_groups, .. })| {
            trusted_users.iter().flat_map(|users| &users.0).any(is_anything)
                || trusted_groups.iter().any(|groups| everybody.iter().any(|group| groups.matches(group)))
        });
        let unguarded = unguarded
            .map(|(name, ..)| format!("{name} trusts everyone, or every service account, so it guards nothing"));
        open.chain(exempt).chain(blank).chain(unguarded).collect()
    }

    /// Each that lists users or groups, with its name.
    fn listed_guards(&self) -> impl Iterator<Item = (&'static str, &Trusted)> {
        let guards = [("namespaceGuard", &self.namespace_guard), ("bindingGuard", &self.binding_guard)];
        guards.into_iter().filter_map(|(name, guard)| match guard {
            Some(Guard::Listed(trusted)) => Some((name, trusted)),
            Some(Guard::Switch(_)) | None => None,
        })
    }

    fn about_kube_system(&self) -> Option<String> {
        let (exempt, name) = (&self.exempt, Exempt::KUBE_SYSTEM);
        if exempt.kube_system == Some(false) && exempt.has_namespace(name) {
            return Some("exempt.kubeSystem: false has no effect, because exempt.namespaces has kube-system".into());
        }
        let has_rules = self.pod_node_selector.whitelists.contains_key(name)
            || self.pools.iter().flat_map(|pool| &pool.namespaces.0).any(|member| member == name);
        (has_rules && exempt.has_namespace(name)).then(|| {
            "kube-system is exempt, so its pool or whitelist has no effect there; set exempt.kubeSystem: false".into()
        })
    }

    fn self_defeating(&self) -> Vec<String> {
        let restriction = &self.pod_toleration_restriction;
        let mut warnings = Vec::new();
        let allowed = Whitelist::new(&restriction.whitelist, self).allows(restriction.default.iter());
        let reserved = ReservedTaints::of(&self.pools);
        for (default, is_allowed) in restriction.default.iter().zip(allowed) {
            let problem = match reserved.tolerated_by(default).first() {
                Some(taint) => format!("tolerates a taint of exclusive pool {}", Quoted(&taint.pool_name)),
                None if is_allowed => continue,
                None => "is not in the cluster's whitelist".to_owned(),
            };
            warnings.push(format!(
                "default toleration {} {problem}, so Pods will be refused for it",
                tolerations::describe(default)
            ));
        }
        warnings
    }
}

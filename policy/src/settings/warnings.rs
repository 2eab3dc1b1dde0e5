//! Points out settings that are valid, but probably do not do what was meant. They are not refused,
//! because upstream accepts some of them, and because invalid settings stop a whole policy-server.

use super::{Plugin, Settings};
use crate::{
    kubernetes::{
        tolerations::{self, Coverage},
        workload::{self, Workload},
    },
    request::User,
    rules::user_exemption,
    wording::Quoted,
};

impl Settings {
    /// What has no effect, switches isolation off, or would refuse every Pod that it applies to.
    pub fn warnings(&self) -> Vec<String> {
        [self.without_effect(), self.wider_than_meant(), self.self_defeating()].concat()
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
        let hopeless = patterns.filter(|pattern| pattern.is_empty() || !pattern.bytes().all(fits_a_name));
        let hopeless = hopeless.map(|pattern| format!("{} can match no namespace: only * is special", Quoted(pattern)));

        let starred = selector.whitelists.keys().filter(|name| name.contains('*'));
        let starred =
            starred.map(|name| format!("podNodeSelector.whitelists takes names, not patterns like {}", Quoted(name)));
        let blank = self
            .has_blank_guard
            .then(|| "namespaceGuard is blank, so the guard is off; write {} to switch it on".into());
        let inert = self.pools.iter().filter(|pool| {
            let has_terms = !pool.required_terms().is_empty() || !pool.preferred_terms().is_empty();
            pool.node_selector.is_none() && pool.taints.is_empty() && !has_terms
        });
        let inert = inert.map(|pool| format!("pool {} has no selector, affinity, zones or taints", Quoted(&pool.name)));
        idle.chain(inert).chain(hopeless).chain(starred).chain(blank).collect()
    }

    fn wider_than_meant(&self) -> Vec<String> {
        let open = self.pools.iter().filter(|pool| {
            (pool.exclusive || !pool.namespaces.0.is_empty())
                && pool.namespace_selector.as_ref().is_some_and(|selector| {
                    selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count()
                        == 0
                })
        });
        let open = open.map(|pool| {
            format!("the namespaceSelector of pool {} is empty, so every namespace is a member", Quoted(&pool.name))
        });

        let controllers = [Workload::Deployment, Workload::StatefulSet, Workload::DaemonSet, Workload::Job];
        let exempt = controllers.into_iter().find_map(|kind| user_exemption(&self.exempt, &User::controller_of(kind)));
        open.chain(
            exempt.map(|reason| format!("{reason}, which exempts the Pods that a controller creates for every tenant")),
        )
        .collect()
    }

    fn self_defeating(&self) -> Vec<String> {
        let restriction = &self.pod_toleration_restriction;
        let mut warnings = Vec::new();
        let mut coverage = Coverage::default();
        let allowed: Vec<_> = restriction.whitelist.iter().map(|toleration| coverage.entry(toleration)).collect();
        for default in &restriction.default {
            let entry = coverage.entry(default).with_default_operator();
            let is_allowed =
                allowed.is_empty() || workload::is_automatic(default) || allowed.iter().any(|it| it.covers(&entry));
            let mut exclusive = self.pools.iter().filter(|pool| pool.exclusive);
            let problem = match exclusive.find(|pool| pool.taints.iter().any(|taint| taint.is_tolerated_by(default))) {
                Some(pool) => format!("tolerates a taint of exclusive pool {}", Quoted(&pool.name)),
                None if is_allowed => continue,
                None => "is not in the cluster's whitelist".to_owned(),
            };
            warnings.push(format!(
                "default toleration {} {problem}, so Pods will be refused for it",
                tolerations::describe(default)
            ));
        }

        let mut selected = std::collections::BTreeMap::new();
        for pool in &self.pools {
            let labels = pool.node_selector.iter().flat_map(|selector| &selector.0);
            for (members, (key, value)) in
                labels.flat_map(|label| pool.namespaces.0.iter().map(move |members| (members, label)))
            {
                let (first, first_value) = *selected.entry((members, key)).or_insert((&pool.name, value));
                if first_value != value {
                    let (first, second, members) = (Quoted(first), Quoted(&pool.name), Quoted(members));
                    warnings.push(format!(
                        "pools {first} and {second} disagree on {key}, so every Pod of {members} will be refused"
                    ));
                }
            }
        }
        warnings
    }
}

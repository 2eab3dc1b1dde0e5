//! Which pools on request a Pod asks for, and so which pools place it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Toleration};

use super::{LookupError, NamespaceRules, OwnPool, PoolId, Requirement, RuleSet, Stage};
use crate::kubernetes::{
    affinity,
    labels::{self, Labels},
    pod::Pod,
    tolerations::Taint,
    workload,
};

/// The pools on request that one Pod asks for.
#[derive(Default, PartialEq)]
pub struct Asked {
    pools: BTreeSet<PoolId>,
    replaced: BTreeSet<PoolId>,
}

/// What a Pod has, or will be given, that can ask for a pool.
struct Wishes<'a> {
    selectors: Vec<&'a Labels>,
    terms: Vec<&'a [NodeSelectorTerm]>,
    tolerations: Vec<Toleration>,
}

impl Asked {
    /// What podfence adds can ask too. Counting that now makes the first pass give what a second would.
    pub fn by(pod: &Pod, namespace: &NamespaceRules) -> Result<Self, LookupError> {
        let offered = namespace.pools_on_request()?;
        if offered.is_empty() {
            return Ok(Self::default());
        }
        let asked_by = |wishes: &Wishes| offered.iter().filter(|own| wishes.ask_for(own)).map(|own| own.id).collect();
        let mut directly: Vec<_> = asked_by(&Wishes::of(pod));
        directly.extend(offered.iter().filter(|own| own.is_named_by(pod)).map(|own| own.id));

        let mut asked = Self::of(directly.iter(), namespace.rules);
        for _ in 0..offered.len() {
            let mut by_additions: Vec<_> = asked_by(&Wishes::after_placement(pod, namespace, &asked)?);
            // A replaced pool leaves no trace on the Pod, so it must not replace others in its turn.
            let all = Self::of(directly.iter().chain(&by_additions), namespace.rules);
            by_additions.retain(|pool| !all.replaced.contains(pool));
            let next = Self::of(directly.iter().chain(&by_additions), namespace.rules);
            if std::mem::replace(&mut asked, next) == asked {
                break;
            }
        }
        Ok(asked)
    }

    fn of<'a>(pools: impl Iterator<Item = &'a PoolId>, rules: &RuleSet) -> Self {
        let mut asked = Self::default();
        for pool in pools {
            asked.pools.insert(*pool);
            asked.replaced.extend(rules.replaced_by(*pool).unwrap_or_default());
        }
        asked
    }

    /// Whether one of its namespace's pools is for this Pod, unless another replaces it.
    pub fn is_meant_for(&self, pool: PoolId, rules: &RuleSet) -> bool {
        rules.replaced_by(pool).is_none() || self.pools.contains(&pool)
    }

    pub fn is_placed_by(&self, pool: PoolId, rules: &RuleSet) -> bool {
        self.is_meant_for(pool, rules) && !self.replaced.contains(&pool)
    }
}

impl NamespaceRules<'_> {
    pub fn pools_on_request(&self) -> Result<Vec<OwnPool<'_>>, LookupError> {
        let mut own = if self.rules.has_pools_on_request() { self.own_pools()? } else { Vec::new() };
        own.retain(|own| own.written.on_request.is_some());
        Ok(own)
    }
}

impl OwnPool<'_> {
    fn is_named_by(&self, pod: &Pod) -> bool {
        self.written.on_request.as_ref().is_some_and(|request| {
            request.resources.iter().any(|resource| pod.spec.requests(resource))
                || request.pod_selector.as_ref().is_some_and(|selector| labels::selects(selector, &pod.metadata.labels))
        })
    }

    /// The API server adds a toleration for a resource even to a request of zero, so that one asks for nothing.
    pub fn is_asked_for_by(&self, toleration: &Toleration) -> bool {
        let is_resource = |key| self.written.on_request.iter().any(|request| request.resources.contains(key));
        toleration.key.as_ref().is_some_and(|key| {
            !is_resource(key)
                && self.taints().iter().any(|taint| taint.key == *key && taint.is_tolerated_by(toleration))
        })
    }
}

impl<'a> Wishes<'a> {
    fn of(Pod { spec, .. }: &'a Pod) -> Self {
        let terms = Vec::from_iter(spec.required_terms());
        Self { selectors: vec![&spec.node_selector], terms, tolerations: spec.tolerations.clone() }
    }

    fn after_placement(pod: &'a Pod, namespace: &'a NamespaceRules, asked: &Asked) -> Result<Self, LookupError> {
        use Stage::*;
        let mut wishes = Self::of(pod);
        for stage in [Nodes, DefaultTolerations, MemoryPressure, ExtendedResources, PoolTolerations] {
            for constraint in namespace.constraints_for(stage, asked)?.into_iter().flatten() {
                wishes.add(&constraint.requirement, pod);
            }
        }
        Ok(wishes)
    }

    fn add(&mut self, requirement: &'a Requirement, Pod { spec, .. }: &Pod) {
        match requirement {
            Requirement::NodeSelector(labels) => self.selectors.push(labels),
            Requirement::RequiredAffinity(terms) => self.terms.push(terms),
            Requirement::DefaultTolerations(defaults) => self.tolerations.extend_from_slice(defaults),
            Requirement::TolerateTaints(taints) => self.tolerations.extend(taints.iter().map(Taint::toleration)),
            Requirement::TolerateExtendedResources => {
                self.tolerations.extend(workload::extended_resource_tolerations(spec));
            }
            Requirement::TolerateMemoryPressure => {
                self.tolerations.extend((!spec.is_best_effort()).then(workload::memory_pressure));
            }
            Requirement::PullAlways { .. }
            | Requirement::PreferredAffinity(_)
            | Requirement::SelectorWhitelist(_)
            | Requirement::AllowedNodeLabels(_)
            | Requirement::TolerationWhitelist(_)
            | Requirement::AvoidTaints(_)
            | Requirement::NoNodeName => {}
        }
    }

    fn ask_for(&self, own: &OwnPool) -> bool {
        let insist_on = |(key, value): (&String, &String)| {
            self.selectors.iter().any(|selector| selector.get(key) == Some(value))
                || self.terms.iter().any(|terms| affinity::insist_on(terms, key, value))
        };
        let selector = own.pool().and_then(|pool| pool.node_selector.as_ref());
        selector.is_some_and(|selector| !selector.0.is_empty() && selector.0.iter().all(insist_on))
            || self.tolerations.iter().any(|toleration| own.is_asked_for_by(toleration))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{Review, requiring, taint, toleration};

    fn review(spec: Value) -> Review {
        let on_request = json!({"resources": ["a.io/gpu"], "podSelector": {"matchLabels": {"run": "training"}}, "replaces": ["own"]});
        let taints = [taint("dedicated=gpu:NoSchedule"), taint("a.io/gpu:NoSchedule")];
        let gpu = json!({"name": "gpu", "namespaces": ["shop"], "nodeSelector": "pool=gpu", "taints": taints, "onRequest": on_request});
        Review::of_pod(json!({"pools": [{"name": "own", "namespaces": ["*"], "nodeSelector": "pool=own"}, gpu]}), spec)
    }

    fn pool(review: Review) -> Value {
        review.admitted()["spec"]["nodeSelector"]["pool"].take()
    }

    #[test]
    fn a_pod_asks_in_any_of_four_ways() {
        let requesting = |amount| json!({"initContainers": [{"resources": {"requests": {"a.io/gpu": amount}}}]});
        let tolerating = |text| json!({"tolerations": [toleration(text)]});
        for (asking, not_asking) in [
            (requesting("1"), requesting("0")),
            (json!({"nodeSelector": {"pool": "gpu"}}), json!({"nodeSelector": {"disk": "ssd"}})),
            (requiring(&["pool In gpu; a Exists", "pool In gpu"]), requiring(&["pool In gpu", "a Exists"])),
            (tolerating("dedicated"), tolerating("")),
            (tolerating("dedicated=gpu"), tolerating("a.io/gpu")),
        ] {
            assert_eq!([pool(review(asking)), pool(review(not_asking))], ["gpu", "own"]);
        }
        let mut labelled = review(json!({}));
        labelled.request["object"]["metadata"] = json!({"labels": {"run": "training"}});
        assert_eq!(pool(labelled), "gpu");
    }

    #[test]
    fn what_podfence_adds_asks_too() {
        assert_eq!(
            pool(review(json!({})).annotated("defaultTolerations", r#"[{"key":"dedicated","value":"gpu"}]"#)),
            "gpu"
        );
        assert_eq!(pool(review(json!({})).annotated("node-selector", "pool=gpu")), "gpu");
    }

    #[test]
    fn a_toleration_that_asks_is_never_pruned() {
        let covered = review(json!({"tolerations": [toleration("dedicated=gpu"), toleration("b=c")]}));
        let admitted = covered.annotated("defaultTolerations", r#"[{"operator":"Exists"}]"#).admitted();
        let keys = admitted["spec"]["tolerations"].as_array().unwrap().iter().map(|it| it["key"].clone());
        assert_eq!(keys.collect::<Value>(), json!(["dedicated", null]));
    }

    #[test]
    fn an_update_cannot_ask_for_a_pool_without_keeping_to_it() {
        let update = |node: &str, added| {
            let old = json!({"nodeSelector": {"pool": "own"}, "nodeName": node});
            let mut new = old.clone();
            new["tolerations"] = json!([toleration(added)]);
            review(new).updating(json!({"spec": old}))
        };
        update("", "dedicated=gpu").refused("pool \"gpu\" requires pool=gpu");
        update("", "other").admitted();
        update("n1", "dedicated=gpu").admitted();
    }
}

//! Which pools on request a Pod asks for, and so which pools place it.

use k8s_openapi::{
    api::core::v1::{NodeSelectorTerm, Toleration},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::{
    LookupError, NamespaceRules, OwnPool, PoolId, Requirement, RuleSet,
    index::{Index, Places, pair},
};
use crate::{
    kubernetes::{
        affinity,
        labels::{self, Labels},
        pod::Pod,
        tolerations::{self, Taint},
        workload,
    },
    settings::{OnRequest, Pool},
    text::Plain,
};

/// The pools on request that have no variables, by what a Pod must show to ask for them. A namespace may be offered
/// hundreds, and its Pods should not pay for those that they do not ask for.
#[derive(Clone, Debug, Default)]
pub struct Offers {
    pub all: Places,
    index: Index,
    /// Those that no name finds: they go by patterns, or by claims.
    unindexed: Places,
}

impl Offers {
    pub fn add(&mut self, pool: &Pool, request: &OnRequest, place: usize) {
        let OnRequest { resources, resource_claims, pod_selector, replaces: _ } = request;
        if *resource_claims || resources.iter().any(|resource| resource.contains('*')) {
            self.unindexed.insert(place);
        }
        self.all.insert(place);
        if let Some(labels) = pool.node_selector.as_ref().filter(|labels| !labels.0.is_empty()) {
            let selector = LabelSelector { match_labels: Some(labels.0.clone()), match_expressions: None };
            self.index.add_selector(&selector, place);
        }
        for Taint { key, value, .. } in &pool.taints {
            self.index.add(key.clone(), place);
            self.index.add(pair(key, value), place);
        }
        resources.iter().for_each(|resource| self.index.add(resource.clone(), place));
        pod_selector.iter().for_each(|selector| self.index.add_selector(selector, place));
    }

    /// Those with a taint that `toleration` may name.
    pub fn find_tolerated(&self, toleration: &Toleration, found: &mut Places) {
        let key = toleration.key.as_deref().unwrap_or_default();
        match tolerations::single_value(toleration) {
            _ if self.all.is_empty() => {}
            Some(value) => self.index.find(&pair(key, value), found),
            None => self.index.find(key, found),
        }
    }

    /// Those whose selector may be among `labels`.
    pub fn selected_by(&self, labels: &Labels) -> Places {
        let mut found = Places::new();
        self.index.find_selecting(labels, &mut found);
        found
    }

    fn candidates(&self, pod: &Pod, wishes: &Wishes) -> Places {
        let mut found = self.unindexed.clone();
        for labels in wishes.selectors.iter().chain([&&pod.metadata.labels]) {
            self.index.find_selecting(labels, &mut found);
        }
        for term in wishes.terms.iter().copied().flatten() {
            for requirement in term.match_expressions.iter().flatten() {
                let value = affinity::single_value(requirement).unwrap_or_default();
                self.index.find(&pair(&requirement.key, value), &mut found);
            }
        }
        wishes.tolerations.iter().for_each(|toleration| self.find_tolerated(toleration, &mut found));
        for resources in pod.spec.container_resources() {
            for amounts in [&resources.requests, &resources.limits] {
                amounts.keys().for_each(|name| self.index.find(name, &mut found));
            }
        }
        found
    }
}

/// The pools on request that one Pod asks for.
#[derive(Default, PartialEq)]
pub struct Asked {
    pub(super) pools: Places,
    replaced: Places,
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
        let rules = namespace.rules;
        if !rules.has_pools_on_request() {
            return Ok(Self::default());
        }
        let asked_by = |wishes: &Wishes| -> Result<Vec<PoolId>, LookupError> {
            let mut pools = namespace.pools_with(&rules.offers.candidates(pod, wishes))?;
            pools
                .retain(|own| own.written.on_request.is_some() && (wishes.ask_for(own) || own.named_by(pod).is_some()));
            Ok(pools.iter().map(|own| own.id).collect())
        };
        let directly = asked_by(&Wishes::of(pod))?;
        let mut asked = Self::of(&directly, &[], rules);
        for _ in namespace.settings.pools.iter().filter(|pool| pool.on_request.is_some()) {
            let mut by_additions = asked_by(&Wishes::after_placement(pod, namespace, &asked)?)?;
            // A replaced pool leaves no trace on the Pod, so it must not replace others in its turn.
            let all = Self::of(&directly, &by_additions, rules);
            by_additions.retain(|pool| !all.replaced.contains(&pool.0));
            if std::mem::replace(&mut asked, Self::of(&directly, &by_additions, rules)) == asked {
                break;
            }
        }
        Ok(asked)
    }

    fn of(directly: &[PoolId], by_additions: &[PoolId], rules: &RuleSet) -> Self {
        let mut asked = Self::default();
        for pool in directly.iter().chain(by_additions) {
            asked.pools.insert(pool.0);
            rules.replaced_by(*pool).unwrap_or_default().iter().for_each(|pool| _ = asked.replaced.insert(pool.0));
        }
        asked
    }

    /// Whether one of its namespace's pools is for this Pod, unless another replaces it.
    pub fn is_meant_for(&self, pool: PoolId, rules: &RuleSet) -> bool {
        rules.replaced_by(pool).is_none() || self.pools.contains(&pool.0)
    }

    pub fn is_placed_by(&self, pool: PoolId, rules: &RuleSet) -> bool {
        self.is_meant_for(pool, rules) && !self.replaced.contains(&pool.0)
    }
}

enum Asking<'a> {
    Resource(&'a str),
    Claims,
    Labels,
}

impl OwnPool<'_> {
    fn named_by<'p>(&self, Pod { metadata, spec }: &'p Pod) -> Option<Asking<'p>> {
        let request = self.written.on_request.as_ref()?;
        let has_labels =
            || request.pod_selector.as_ref().is_some_and(|selector| labels::selects(selector, &metadata.labels));
        (spec.requested().find(|name| request.has_resource(name)).map(|name| Asking::Resource(name)))
            .or_else(|| (request.resource_claims && !spec.resource_claims.is_empty()).then_some(Asking::Claims))
            .or_else(|| has_labels().then_some(Asking::Labels))
    }

    /// For a pool that the Pod does ask for.
    pub(crate) fn how_asked_by(&self, pod: &Pod) -> String {
        match self.named_by(pod) {
            Some(Asking::Resource(name)) => format!("by requesting {}", Plain(name)),
            Some(Asking::Claims) => "by its resourceClaims".into(),
            Some(Asking::Labels) => "by its labels".into(),
            None if pod.spec.tolerations.iter().any(|it| self.is_asked_for_by(it)) => "by tolerating its taint".into(),
            None => "by the selector or the tolerations that it has or is given".into(),
        }
    }

    /// The API server adds a toleration for a resource even to a request of zero, so that one asks for nothing.
    pub(crate) fn is_asked_for_by(&self, toleration: &Toleration) -> bool {
        self.written.on_request.as_ref().zip(toleration.key.as_ref()).is_some_and(|(request, key)| {
            !request.has_resource(key)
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
        let mut wishes = Self::of(pod);
        namespace.placement(asked)?.iter().for_each(|constraint| wishes.add(&constraint.requirement, pod));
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
            | Requirement::NoNodeName
            | Requirement::AvoidLabels(_)
            | Requirement::RuntimeClass(_)
            | Requirement::AllowedPriorityClasses { .. }
            | Requirement::TrustedBinders(_) => {}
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

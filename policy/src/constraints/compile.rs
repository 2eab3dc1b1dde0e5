//! Settings to constraints with conditions.

use std::collections::BTreeMap;

use super::{
    Constraint, Requirement, ReservedLabel, ReservedTaints, Rules, Source, Stage, Trust,
    index::NameIndex,
    membership::{MemberIndex, PoolId},
    requests::Offers,
};
use crate::{
    kubernetes::{annotations::Annotation, tolerations::Taint},
    settings::{Exception, Plugin, Pool, Rule, Settings, variables::is_variable},
};

/// When a constraint holds for a Pod.
#[derive(Clone, Debug)]
pub enum Condition {
    /// For every Pod.
    Always,
    /// In the namespace of this name.
    InNamespace(String),
    /// Where this pool places the Pod: in its members, if the Pod asks for it where it must, and unless it
    /// is replaced. The constraint's values may have variables.
    PlacedBy(PoolId),
    /// A cluster-wide default. The Namespace's `annotation`, even an empty one, gives the constraint its
    /// value instead. Without that, it is void where one of `yields_to` places the Pod.
    Default {
        /// The one that replaces it.
        annotation: Annotation,
        /// In the order of the settings.
        yields_to: Vec<PoolId>,
    },
}

/// Every constraint of some settings, arranged so that one Namespace's are found without visiting the rest.
#[derive(Clone, Debug)]
pub struct RuleSet {
    pub(super) general: Vec<(Condition, Constraint)>,
    pub(super) by_pool: Vec<Vec<Constraint>>,
    pub(super) by_namespace: BTreeMap<String, Constraint>,
    pub(super) members: MemberIndex,
    pub(super) offers: Offers,
    pub(super) exceptions: NameIndex,
    /// By pool: if it is one on request, those that it replaces. Empty if none is.
    replaced: Vec<Option<Vec<PoolId>>>,
    /// By pool: if it has variables, the taints that they must not give, with the pools that have those.
    taken: Vec<Option<Vec<(PoolId, Taint)>>>,
    /// One bit for each stage that any pool has a constraint in.
    pool_stages: u32,
    has_shared_taints: bool,
}

impl RuleSet {
    pub(crate) fn compile(settings: &Settings) -> Self {
        let by_pool: Vec<_> = settings.pools.iter().map(constraints_of_pool).collect();
        let stages = by_pool.iter().flatten().map(|constraint| constraint.requirement.stage());
        // That is where a Namespace that gives a variable no value is refused.
        let stages = stages.chain(settings.pools.iter().any(Pool::has_variables).then_some(Stage::Nodes));
        let (mut members, mut offers) = (MemberIndex::default(), Offers::default());
        for (place, pool) in settings.pools.iter().enumerate() {
            match &pool.on_request {
                Some(on_request) if !pool.has_variables() => offers.add(pool, on_request, place),
                _ => members.add(pool, place),
            }
        }
        Self {
            general: general(settings),
            pool_stages: stages.fold(0, |bits, stage| bits | 1 << stage as u32),
            has_shared_taints: settings.pools.iter().any(Pool::shares_its_taints),
            by_pool,
            by_namespace: selector_whitelists(settings),
            members,
            offers,
            exceptions: exceptions_by_namespace(&settings.exceptions),
            replaced: replacements(&settings.pools),
            taken: settings.pools.iter().map(|pool| taken_values(pool, &settings.pools)).collect(),
        }
    }

    /// Within a stage, they are in the order of their evaluation.
    pub fn conditional_constraints(&self) -> impl Iterator<Item = (Condition, &Constraint)> {
        let general = self.general.iter().map(|(condition, constraint)| (condition.clone(), constraint));
        let of_pools = self.by_pool.iter().enumerate().flat_map(|(index, constraints)| {
            constraints.iter().map(move |constraint| (Condition::PlacedBy(PoolId(index)), constraint))
        });
        let named =
            self.by_namespace.iter().map(|(name, constraint)| (Condition::InNamespace(name.clone()), constraint));
        general.chain(of_pools).chain(named)
    }

    /// The pools that `pool` replaces, if it is one on request.
    pub(crate) fn replaced_by(&self, pool: PoolId) -> Option<&[PoolId]> {
        self.replaced.get(pool.0)?.as_deref()
    }

    /// Whether what a Pod asks for can decide where it goes.
    pub fn has_pools_on_request(&self) -> bool {
        !self.replaced.is_empty()
    }

    /// The fixed taints that the variables of `pool` must not give, if it has any variables.
    pub fn taken_from(&self, pool: PoolId) -> Option<&[(PoolId, Taint)]> {
        self.taken.get(pool.0)?.as_deref()
    }

    /// Whether any Pod could meet a constraint in `stage`.
    pub fn has(&self, stage: Stage) -> bool {
        let mut others =
            self.general.iter().map(|(_, constraint)| constraint).chain(self.by_namespace.values().take(1));
        self.pools_have(stage) || others.any(|constraint| constraint.requirement.stage() == stage)
    }

    /// Whether `exception` lifts a rule that has any constraint.
    pub(crate) fn is_touched_by(&self, exception: &Exception) -> bool {
        let lifted = Rules::of(exception.lifted_rules());
        let general = self.general.iter().map(|(_, constraint)| constraint.requirement.stage().rule());
        // Whatever is not general places Pods.
        general.chain((self.pool_stages != 0).then_some(Rule::Placement)).any(|rule| lifted.contains(rule))
    }

    /// Whether what a Pod tolerates can decide where it must go.
    pub fn ties_placement_to_tolerations(&self) -> bool {
        self.has_pools_on_request() || self.has_shared_taints
    }

    pub(super) fn pools_have(&self, stage: Stage) -> bool {
        self.pool_stages & 1 << stage as u32 != 0
    }
}

fn general(settings: &Settings) -> Vec<(Condition, Constraint)> {
    let mut all = Vec::new();
    let mut add = |condition, requirement, source| all.push((condition, Constraint { requirement, source }));
    let default = |annotation| Condition::Default { annotation, yields_to: Vec::new() };

    if settings.runs(Plugin::AlwaysPullImages) {
        let except = settings.always_pull_images.except_images.clone();
        add(Condition::Always, Requirement::PullAlways { except }, Source::Plugin(Plugin::AlwaysPullImages));
    }
    if settings.runs(Plugin::PodNodeSelector) {
        let selecting = settings.pools.iter().enumerate().filter(|(_, pool)| pool.node_selector.is_some());
        let yields_to = selecting.map(|(index, _)| PoolId(index)).collect();
        add(
            Condition::Default { annotation: Annotation::NodeSelector, yields_to },
            Requirement::NodeSelector(settings.pod_node_selector.cluster_default_node_selector.0.clone()),
            Source::setting("podNodeSelector.clusterDefaultNodeSelector"),
        );
    }
    if let Some(allowed) = &settings.allowed_node_labels {
        add(Condition::Always, Requirement::AllowedNodeLabels(allowed.clone()), Source::setting("allowedNodeLabels"));
    }
    if settings.runs(Plugin::PodTolerationRestriction) {
        let restriction = &settings.pod_toleration_restriction;
        add(
            default(Annotation::DefaultTolerations),
            Requirement::DefaultTolerations(restriction.default.clone()),
            Source::setting("podTolerationRestriction.default"),
        );
        add(Condition::Always, Requirement::TolerateMemoryPressure, Source::Plugin(Plugin::PodTolerationRestriction));
        add(
            default(Annotation::TolerationsWhitelist),
            Requirement::TolerationWhitelist(restriction.whitelist.clone()),
            Source::setting("podTolerationRestriction.whitelist"),
        );
    }
    if settings.runs(Plugin::ExtendedResourceToleration) {
        let source = Source::Plugin(Plugin::ExtendedResourceToleration);
        add(Condition::Always, Requirement::TolerateExtendedResources, source);
    }

    let exclusive =
        settings.pools.iter().find(|pool| pool.exclusive).map(|pool| Source::Pool(pool.name.as_str().into()));
    let labels = ReservedLabel::all_of(&settings.pools);
    if !labels.is_empty() {
        add(Condition::Always, Requirement::AvoidLabels(labels), Source::setting("pools"));
    }
    if settings.pools.iter().any(|pool| pool.exclusive && !pool.taints.is_empty()) {
        add(Condition::Always, Requirement::AvoidTaints(ReservedTaints::of(&settings.pools)), Source::setting("pools"));
    }
    // A Pod that names its node skips the scheduler, which is what honours NoSchedule taints.
    if let Some(source) = settings.deny_node_name.then(|| Source::setting("denyNodeName")).or(exclusive) {
        add(Condition::Always, Requirement::NoNodeName, source);
    }
    if let Some(allowed) = settings.allowed_priority_classes.clone() {
        let pools = settings.pools.iter().enumerate();
        let by_pool =
            pools.filter_map(|(index, pool)| Some((PoolId(index), pool.allowed_priority_classes.clone()?))).collect();
        add(
            Condition::Always,
            Requirement::AllowedPriorityClasses { allowed, by_pool },
            Source::setting("allowedPriorityClasses"),
        );
    }
    if let Some(trust) = Trust::of_binding_guard(settings) {
        let source = Source::setting(trust.setting);
        add(Condition::Always, Requirement::TrustedBinders(trust), source);
    }
    all
}

fn exceptions_by_namespace(exceptions: &[Exception]) -> NameIndex {
    let mut index = NameIndex::default();
    for (place, exception) in exceptions.iter().enumerate() {
        match exception.namespaces.as_ref().filter(|_| exception.namespace_selector.is_none()) {
            Some(names) => names.0.iter().for_each(|pattern| index.add(pattern, place)),
            None => index.add("*", place),
        }
    }
    index
}

fn replacements(pools: &[Pool]) -> Vec<Option<Vec<PoolId>>> {
    if pools.iter().all(|pool| pool.on_request.is_none()) {
        return Vec::new();
    }
    let mut ids = BTreeMap::<String, Vec<PoolId>>::new();
    pools.iter().enumerate().for_each(|(index, pool)| ids.entry(pool.name.clone()).or_default().push(PoolId(index)));
    let replaced_by = |pool: &Pool| {
        let mut replaced = Vec::new();
        pool.on_request.as_ref()?.replaces.iter().filter_map(|name| ids.get(name)).for_each(|id| replaced.extend(id));
        Some(replaced)
    };
    pools.iter().map(replaced_by).collect()
}

/// A Namespace whose label gave such a value would be handed another pool's toleration, or share its own nodes.
fn taken_values(pool: &Pool, all: &[Pool]) -> Option<Vec<(PoolId, Taint)>> {
    let mut taken = Vec::new();
    for own in pool.taints.iter().filter(|taint| is_variable(&taint.value)) {
        for (index, other) in all.iter().enumerate().filter(|(_, other)| pool.exclusive || other.exclusive) {
            let on_key = other.taints.iter().filter(|taint| taint.key == own.key && !is_variable(&taint.value));
            on_key.for_each(|taint| taken.push((PoolId(index), taint.clone())));
        }
    }
    pool.has_variables().then_some(taken)
}

pub(super) fn constraints_of_pool(pool: &Pool) -> Vec<Constraint> {
    // Every field is named, so that a new one cannot go without a constraint unnoticed.
    let Pool {
        name,
        node_selector,
        taints,
        node_affinity: _,
        zones: _,
        zone_ids: _,
        namespaces: _,
        namespace_selector: _,
        runtime_class_name,
        exclusive: _,
        reserved_label: _,
        allowed_priority_classes: _,
        on_request: _,
    } = pool;
    let mut requirements = Vec::new();
    requirements.extend(node_selector.as_ref().map(|selector| Requirement::NodeSelector(selector.0.clone())));
    requirements.extend(pool.required_terms().into_iter().map(Requirement::RequiredAffinity));
    if !pool.preferred_terms().is_empty() {
        requirements.push(Requirement::PreferredAffinity(pool.preferred_terms().to_vec()));
    }
    if !taints.is_empty() {
        requirements.push(Requirement::TolerateTaints(taints.clone()));
    }
    requirements.extend(runtime_class_name.clone().map(Requirement::RuntimeClass));
    let source = Source::Pool(name.as_str().into());
    requirements.into_iter().map(|requirement| Constraint { requirement, source: source.clone() }).collect()
}

fn selector_whitelists(settings: &Settings) -> BTreeMap<String, Constraint> {
    let mut by_namespace = BTreeMap::new();
    for (name, whitelist) in &settings.pod_node_selector.whitelists {
        // As upstream, an empty one allows everything.
        if settings.runs(Plugin::PodNodeSelector) && !whitelist.0.is_empty() {
            let source = Source::setting(&format!("podNodeSelector.whitelists.{name}"));
            let requirement = Requirement::SelectorWhitelist(whitelist.0.clone());
            by_namespace.insert(name.clone(), Constraint { requirement, source });
        }
    }
    by_namespace
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Policy;

    fn outline(settings: Value) -> Vec<(Stage, String)> {
        let rules = RuleSet::compile(Policy::new(&settings.to_string()).unwrap().settings());
        rules.conditional_constraints().map(|(_, it)| (it.requirement.stage(), it.source.to_string())).collect()
    }

    #[test]
    fn a_plugin_that_is_off_gives_no_constraint() {
        let settings = |plugins| json!({"plugins": plugins, "podNodeSelector": {"whitelists": {"shop": "a=b"}}});
        assert_eq!(outline(settings(json!([]))), []);
        assert_eq!(outline(settings(json!(["PodNodeSelector"]))).len(), 2);
    }

    #[test]
    fn an_exclusive_pool_constrains_the_pods_of_others_too() {
        let taints = json!([{"key": "a", "effect": "NoSchedule"}]);
        let pool = |exclusive| json!({"name": "p", "namespaces": ["a"], "taints": taints, "exclusive": exclusive});
        let own = (Stage::PoolTolerations, "pool \"p\"".to_owned());
        assert_eq!(outline(json!({"plugins": [], "pools": [pool(false)]})), std::slice::from_ref(&own));
        assert_eq!(
            outline(json!({"plugins": [], "pools": [pool(true)]})),
            [
                (Stage::TolerationLimits, "setting pools".into()),
                (Stage::NodeName, "pool \"p\"".into()),
                (Stage::Binding, "setting bindingGuard".into()),
                own
            ]
        );
    }
}

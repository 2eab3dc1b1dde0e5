//! A Pod's node selector and node affinity while constraints are merged into them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{NodeSelectorTerm as Term, PreferredSchedulingTerm};

use crate::{
    constraints::{Addition, Constraint, Demand, NamespaceRules, ReservedLabel, Source},
    findings::{Contradiction, Edit, Error, Finding, Kind, Need, Violation, Warning},
    kubernetes::{
        affinity::{self, Conjunction},
        labels::Labels,
        pod::{MeasuredPod, Spec},
    },
    limits,
    settings::{Pool, Rule},
};

/// Alternatives, or `None` where any node will do.
type Terms<'a> = Option<Vec<Conjunction<'a>>>;

pub struct NodeChoice<'a, 'c: 'a> {
    own: &'a Spec,
    selector: Labels,
    added_by: BTreeMap<&'c str, &'c Source>,
    terms: Terms<'a>,
    terms_bytes: usize,
    /// The fingerprints of the preferred terms, once a constraint has any to add.
    preferred: BTreeSet<String>,
    preferences: Vec<&'c Constraint>,
    reserved: &'c [ReservedLabel],
    /// The constraints so far, each with the terms that it left.
    history: Vec<(&'c Constraint, Terms<'a>)>,
}

/// Equal for equal terms, whatever the order of their requirements.
fn fingerprint(term: &PreferredSchedulingTerm) -> String {
    let mut requirements = BTreeSet::new();
    for (list, it) in affinity::requirements(&term.preference) {
        requirements.insert([list, &it.key, &it.operator, &affinity::values(it).join(",")].join(" "));
    }
    requirements.iter().fold(term.weight.to_string(), |all, requirement| all + ";" + requirement)
}

fn own_terms(spec: &Spec) -> Terms<'_> {
    spec.required_terms().map(|terms| terms.iter().map(Conjunction::of).collect())
}

fn can_match(selector: &Labels, terms: &Terms) -> bool {
    terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.can_match(selector)))
}

/// A term stays as it is if it has been narrowed before, or if it is empty: an empty term matches no node, and filling
/// it in would make it match some.
fn is_settled(term: &Conjunction, wanted: &[Term]) -> bool {
    term.is_empty_term() || wanted.iter().any(|it| term.spells_out(it))
}

fn selected_by(constraint: &Constraint) -> Option<&Labels> {
    constraint.requirement.selector()
}

impl<'a, 'c> NodeChoice<'a, 'c> {
    pub fn new(measured: &'a MeasuredPod) -> Self {
        let own = &measured.pod.spec;
        Self {
            own,
            selector: own.node_selector.clone(),
            added_by: BTreeMap::new(),
            terms: own_terms(own),
            terms_bytes: measured.required_terms_bytes,
            preferred: BTreeSet::new(),
            preferences: Vec::new(),
            reserved: &[],
            history: Vec::new(),
        }
    }

    pub fn select(&mut self, required: &'c Labels, constraint: &'c Constraint) -> Vec<Kind<'c>> {
        let mut found = Vec::new();
        for (key, value) in required {
            match self.selector.get(key) {
                Some(present) if present == value => {}
                Some(present) => found.push(Kind::Violation(Violation::SelectorConflict {
                    key,
                    required: value,
                    present: present.clone(),
                    added_by: self.added_by(key),
                })),
                None => {
                    self.selector.insert(key.clone(), value.clone());
                    self.added_by.insert(key, &constraint.source);
                    found.push(Kind::Edit(Edit::Select { key, value }, Need::Required));
                }
            }
        }
        self.history.push((constraint, self.terms.clone()));
        found
    }

    pub fn require(&mut self, wanted: &'c [Term], constraint: &'c Constraint) -> Result<Option<Kind<'c>>, Error> {
        let edit = self.intersect(wanted, &constraint.source)?;
        self.history.push((constraint, self.terms.clone()));
        Ok(edit)
    }

    /// ANDs two lists of ORed terms, which takes their cross product. Appending the wanted terms instead
    /// would widen what the Pod may run on.
    fn intersect(&mut self, wanted: &'c [Term], source: &Source) -> Result<Option<Kind<'c>>, Error> {
        let check_count = |count| match count > limits::AFFINITY_TERMS {
            true => Err(Error::TooManyTerms { count, source: source.clone() }),
            false => Ok(()),
        };
        let terms = self.terms.get_or_insert_with(|| vec![Conjunction::default()]);
        check_count(terms.len())?;
        let settled: Vec<bool> = terms.iter().map(|term| is_settled(term, wanted)).collect();
        if !settled.contains(&false) {
            return Ok(None);
        }
        check_count(settled.iter().map(|settled| if *settled { 1 } else { wanted.len() }).sum())?;
        self.terms_bytes = self.terms_bytes.saturating_mul(wanted.len());
        if self.terms_bytes > limits::AFFINITY_BYTES {
            return Err(Error::TermsTooLarge { source: source.clone() });
        }

        let (mut copies, mut need) = (Vec::new(), Need::Default);
        for (term, settled) in std::mem::take(terms).into_iter().zip(settled) {
            if settled {
                copies.push(vec![Term::default()]);
                terms.push(term);
                continue;
            }
            if !wanted.iter().any(|wanted| term.implies(&self.selector, wanted)) {
                need = Need::Required;
            }
            copies.push(wanted.iter().map(|wanted| term.lacking(wanted)).collect());
            terms.extend(wanted.iter().map(|wanted| term.and(wanted)));
        }
        Ok(Some(Kind::Edit(Edit::Require { wanted, copies }, need)))
    }

    /// Appends each preferred term that the Pod does not have yet.
    pub fn prefer(&mut self, wanted: &'c [PreferredSchedulingTerm], constraint: &'c Constraint) -> Vec<Kind<'c>> {
        if self.preferences.is_empty() {
            self.preferred.extend(self.own.preferred_terms().iter().map(fingerprint));
        }
        self.preferences.push(constraint);
        let new = wanted.iter().filter(|term| self.preferred.insert(fingerprint(term)));
        new.map(|term| Kind::Edit(Edit::Prefer(term), Need::Default)).collect()
    }

    /// All that has been asked of the Pod so far.
    pub fn given(&self) -> Vec<Addition<'c>> {
        let required = self.history.iter().map(|(constraint, _)| constraint);
        let placing = required.chain(&self.preferences).filter_map(|constraint| constraint.requirement.addition());
        placing.chain(self.reserved.iter().map(|label| Addition::RequiredTerms(&label.elsewhere))).collect()
    }

    /// Whether it has all that `pool` would give it. So has any Pod that the pool places.
    fn is_held_by(&self, pool: &Pool) -> bool {
        let spells_out = |wanted: &Vec<Term>| {
            self.terms.as_ref().is_some_and(|terms| terms.iter().all(|term| is_settled(term, wanted)))
        };
        let mut labels = pool.node_selector.iter().flat_map(|selector| &selector.0);
        labels.all(|(key, value)| self.selector.get(key) == Some(value)) && pool.required_terms().iter().all(spells_out)
    }

    /// Narrows each term that could reach a reserved label, unless one of the namespace's pools settles that label.
    pub fn keep_off(
        &mut self,
        reserved: &'c [ReservedLabel],
        namespace: &NamespaceRules,
    ) -> Result<Vec<Finding<'c>>, Error> {
        self.reserved = reserved;
        let own_pools = namespace.pools_selected_by(&self.selector)?;
        let is_open = |label: &&ReservedLabel| {
            !own_pools
                .iter()
                .any(|own| label.is_settled_by(own.written) && own.pool().is_some_and(|it| self.is_held_by(it)))
        };
        let open: Vec<_> = reserved.iter().filter(is_open).collect();
        if open.is_empty() {
            return Ok(Vec::new());
        }
        let before = self.terms.clone().unwrap_or_else(|| vec![Conjunction::default()]);
        let (could_run, mut found) = (can_match(&self.selector, &self.terms), Vec::new());
        // The keys differ, so no label's requirement bears on another's.
        let mut can_still_match = Vec::from_iter(before.iter().map(|term| term.can_match(&self.selector)));
        for ReservedLabel { key, owners, elsewhere: wanted @ [elsewhere] } in open {
            let mut copies = Vec::new();
            for (term, can_match) in before.iter().zip(&mut can_still_match) {
                let keeps_off = term.is_empty_term() || term.implies(&self.selector, elsewhere);
                copies.push(vec![if keeps_off { Term::default() } else { elsewhere.clone() }]);
                *can_match &= keeps_off || term.and(elsewhere).can_match(&self.selector);
            }
            let is_demanded = |(_, value): &&(_, String)| {
                let only = affinity::one_of(key, std::slice::from_ref(value));
                before.iter().any(|term| term.and(&only).can_match(&self.selector))
            };
            let finding = |name: &Arc<str>, kind| Finding::new(Rule::Tolerations, &Source::Pool(name.clone()), kind);
            let Some(first) = owners.first() else { continue };
            if could_run && !can_still_match.contains(&true) {
                let (name, value) = owners.iter().rfind(is_demanded).unwrap_or(first);
                return Ok(vec![finding(name, Kind::Violation(Violation::ReservedLabel { key, value }))]);
            }
            if copies.iter().flatten().any(|copy| !affinity::is_empty(copy)) {
                found.push(finding(&first.0, Kind::Edit(Edit::Require { wanted, copies }, Need::Required)));
            }
        }
        Ok(found)
    }

    /// What a pool grants never counts against the whitelist.
    pub fn check_whitelist(&self, whitelist: &'c Labels) -> Vec<Kind<'c>> {
        let allowed: Vec<_> = self.selectors_of_pools().chain([whitelist]).collect();
        let unlisted =
            self.selector.iter().filter(|(key, value)| !allowed.iter().any(|it| it.get(*key) == Some(value)));
        let violation = |(key, value): (&String, &String)| {
            let (key, value, added_by) = (key.clone(), value.clone(), self.added_by(key));
            Kind::Violation(Violation::SelectorNotWhitelisted { key, value, added_by, whitelist })
        };
        unlisted.map(violation).collect()
    }

    /// Blames the first source after which no node could run a Pod that could run without it. Upstream
    /// does not look at affinity, so where that is no pool it only gives a warning, and only if `is_safe`.
    pub fn contradiction(&self, is_safe: bool) -> Option<Finding<'c>> {
        if can_match(&self.selector, &self.terms) {
            return None;
        }
        // A source's labels count from its turn on, even where the Pod has them already, so that a
        // second pass blames the same one.
        let mut so_far = self.own.node_selector.clone();
        for (key, value) in self.history.iter().filter_map(|(constraint, _)| selected_by(constraint)).flatten() {
            if so_far.get(key) == Some(value) {
                so_far.remove(key);
            }
        }
        if !can_match(&so_far, &own_terms(self.own)) {
            return None;
        }
        let mut earlier = Vec::new();
        for turn in self.history.chunk_by(|(a, _), (b, _)| a.source == b.source) {
            let constraints: Vec<_> = turn.iter().map(|(constraint, _)| *constraint).collect();
            let (Constraint { source, .. }, terms) = turn.last()?;
            for (key, value) in constraints.iter().copied().filter_map(selected_by).flatten() {
                if source.is_pool() || !self.selectors_of_pools().any(|labels| labels.get(key) == Some(value)) {
                    so_far.entry(key.clone()).or_insert_with(|| self.selector.get(key).unwrap_or(value).clone());
                }
            }
            if !can_match(&so_far, terms) {
                let contradiction = self.explain(Demand::of_constraints(&constraints).pop()?, &earlier).into();
                let kind = match source.is_pool() {
                    true => Kind::Violation(Violation::Contradiction(contradiction)),
                    false => is_safe.then_some(Kind::Warning(Warning::Contradiction(contradiction)))?,
                };
                return Some(Finding::new(Rule::Placement, source, kind));
            }
            earlier.extend(constraints.into_iter().filter(|constraint| constraint.source.is_pool()));
        }
        None
    }

    fn explain(&self, required: Demand, earlier_pools: &[&Constraint]) -> Contradiction {
        let mut own = Demand::default();
        own.terms.extend(self.own.required_terms().map(<[Term]>::to_vec));
        let mut others = Vec::new();
        let mut keys = BTreeSet::new();
        keys.extend(required.keys().map(String::as_str));
        let disputed = keys.into_iter().filter_map(|key| self.selector.get_key_value(key));
        for (key, value) in disputed.filter(|(key, value)| required.selector.get(*key) != Some(value)) {
            let mut added = Demand::default();
            match self.added_by(key) {
                None => _ = own.selector.insert(key.clone(), value.clone()),
                Some(Source::Pool(_)) => {}
                Some(source) => {
                    added.selector.insert(key.clone(), value.clone());
                    others.push(Demand { source: source.to_string(), ..added });
                }
            }
        }
        others.extend(Demand::of_constraints(earlier_pools));
        Contradiction { required, own, others }
    }

    fn selectors_of_pools(&self) -> impl Iterator<Item = &'c Labels> {
        let of_pools = self.history.iter().map(|(constraint, _)| *constraint).filter(|it| it.source.is_pool());
        of_pools.filter_map(selected_by)
    }

    /// `None` for a label that the Pod brought.
    fn added_by(&self, key: &str) -> Option<Source> {
        self.added_by.get(key).copied().cloned()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::NodeSelectorTerm;
    use serde_json::{Value, json};

    use crate::{
        kubernetes::affinity,
        testing::{Review, requiring},
    };

    fn in_pool(terms: &[&str], spec: Value) -> Review {
        let affinity = requiring(terms)["affinity"]["nodeAffinity"].take();
        Review::of_pod(json!({"pools": [{"name": "p", "namespaces": ["shop"], "nodeAffinity": affinity}]}), spec)
    }

    fn required(review: &Review) -> String {
        let pod = review.admitted();
        let terms = affinity::REQUIRED_TERMS.iter().fold(&pod, |value, key| &value[key]);
        affinity::describe(&serde_json::from_value::<Vec<NodeSelectorTerm>>(terms.clone()).unwrap())
    }

    #[test]
    fn terms_are_multiplied_and_not_appended() {
        assert_eq!(required(&in_pool(&["a Exists", "b Exists"], json!({}))), "a, or b");
        assert_eq!(required(&in_pool(&["a Exists", "b Exists"], requiring(&["c Exists"]))), "c and a, or c and b");
        assert_eq!(required(&in_pool(&["a Exists", "b Exists"], requiring(&["b Exists"]))), "b");
    }

    #[test]
    fn a_pool_is_blamed_only_for_a_pod_that_could_run_without_it() {
        in_pool(&["zone In a"], requiring(&["zone In b"]))
            .refused("pool \"p\" requires zone in (a), which contradicts");
        in_pool(&["zone In a"], json!({"nodeSelector": {"zone": "b"}})).refused("node affinity (zone=b)");
        in_pool(&["zone In a"], requiring(&["zone In b", "zone In a"])).admitted();
        in_pool(&["zone In a"], requiring(&["gpu Exists; gpu DoesNotExist"])).admitted();
    }

    #[test]
    fn a_whitelist_sees_the_annotations_labels_and_not_the_pools() {
        let settings = json!({
            "podNodeSelector": {"whitelists": {"shop": "disk=ssd"}},
            "pools": [{"name": "p", "namespaces": ["shop"], "nodeSelector": "pool=p"}],
        });
        let with = |selector| Review::of_pod(settings.clone(), json!({})).annotated("node-selector", selector);
        with("disk=ssd").admitted();
        with("disk=hdd").refused("disk=hdd, added by annotation");
    }

    #[test]
    fn affinity_that_contradicts_the_namespaces_selector_gets_the_same_warning_on_every_pass() {
        let warnings = |compatibility, spec| {
            let review =
                Review::of_pod(json!({"compatibility": compatibility}), spec).annotated("node-selector", "role=worker");
            (review.reply().warnings, review.admitted()["spec"].take())
        };
        let (first, admitted) = warnings("safe", requiring(&["role In infra"]));
        assert!(first.as_ref().unwrap()[0].contains("requires role=worker, which contradicts"));
        assert_eq!(warnings("safe", admitted).0, first);
        assert_eq!(warnings("strict", requiring(&["role In infra"])).0, None);
        assert_eq!(warnings("safe", requiring(&["role In infra,worker"])).0, None);
    }
}

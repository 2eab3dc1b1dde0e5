//! Searches all namespaces, as they are and as their tenants could write them, and each class of them once.

use std::{
    collections::{BTreeMap, HashMap},
    ptr,
    rc::Rc,
};

use podfence_policy::{
    Policy,
    constraints::{LookupError, Members, NamespaceRules},
    kubernetes::Annotation,
    settings::{Exception, Pool},
};

use super::{
    Question,
    groups::Groups,
    namespaces::Rewrites,
    site::{Site, pairs_to_try},
    tenant::Tenant,
    wish::Wish,
    witness::Witness,
};
use crate::{Fleet, NamespaceSet};

/// Pairs of a plan and a group of Nodes that its selector allows, for all namespaces.
const MOST_PAIRS: usize = 50_000;
/// Pairs of a namespace and a group of Nodes that it reaches.
const MOST_REACHES: usize = 5_000_000;
/// Namespaces that tenants could write.
const MOST_WRITES: usize = 500_000;

/// By the position of the group.
pub type Reached = BTreeMap<usize, Rc<Witness>>;
pub type ByNamespace<'n> = BTreeMap<&'n str, Reached>;

pub struct Search<'a> {
    pub question: &'a Question<'a>,
    pub groups: &'a Groups,
    /// Of the groups' examples.
    pub fleet: Fleet<'a>,
}

pub fn in_words(error: LookupError) -> String {
    error.to_string()
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question<'a>, groups: &'a Groups) -> Self {
        Self { question, groups, fleet: Fleet::new(&groups.examples, question.surroundings) }
    }

    pub fn run<'n>(&self, policy: &Policy, names: &[&'n str]) -> Result<ByNamespace<'n>, String> {
        let as_stored = Vec::from_iter(names.iter().map(|name| (*name, self.question.namespaces)));
        let (classes, class_of) = self.search_classes(policy, &as_stored)?;
        check_size(class_of.iter().map(|class| classes[*class].len()).sum(), MOST_REACHES)?;
        let mut all = ByNamespace::from_iter(names.iter().zip(class_of).map(|(name, it)| (*name, classes[it].clone())));
        self.add_what_writes_open(policy, &mut all)?;
        Ok(all)
    }

    /// For each tenant that passes the guard: its own Namespace with other labels and annotations, and new ones.
    fn add_what_writes_open(&self, policy: &Policy, all: &mut ByNamespace) -> Result<(), String> {
        let mut writers = Vec::new();
        for (name, _) in all.iter().filter(|(_, reached)| reached.len() < self.groups.examples.len()) {
            let tenant = Tenant::of(self.question, policy, name)?;
            if tenant.passes_namespace_guard() {
                writers.push((*name, tenant));
            }
        }
        if writers.is_empty() {
            return Ok(());
        }
        let rewrites = Rewrites::new(self.question, policy.settings())?;
        let names =
            Vec::from_iter(writers.iter().map(|(name, _)| *name).chain(rewrites.new_names.iter().map(String::as_str)));
        check_size(names.len() * rewrites.of("").count(), MOST_WRITES)?;
        check_size(writers.len() * self.groups.examples.len(), MOST_REACHES)?;
        let mut written = Vec::new();
        for (name, namespace) in names.iter().flat_map(|name| rewrites.of(name).map(move |it| (*name, it))) {
            let alone = NamespaceSet::of(&namespace);
            written.push((name, namespace, alone));
        }
        let (classes, class_of) =
            self.search_classes(policy, &Vec::from_iter(written.iter().map(|(name, _, alone)| (*name, alone))))?;

        let mut by_name = HashMap::<_, Vec<_>>::new();
        for ((name, namespace, _), class) in written.iter().zip(class_of) {
            by_name.entry(*name).or_default().push((namespace, &classes[class]));
        }
        let mut made = HashMap::<_, Rc<Witness>>::new();
        for (own, tenant) in &writers {
            let Some(reached) = all.get_mut(own) else { continue };
            for name in [*own].into_iter().chain(rewrites.new_names.iter().map(String::as_str)) {
                for (namespace, opened) in &by_name[name] {
                    let opens_more = opened.keys().any(|group| !reached.contains_key(group));
                    let Some(permit) = opens_more.then(|| tenant.may_write(namespace)).flatten() else { continue };
                    for (group, witness) in *opened {
                        let key = (ptr::from_ref(*namespace), Rc::as_ptr(witness), permit.account.clone());
                        let with_write = || Witness {
                            write: Some(((*namespace).clone(), permit.clone())),
                            ..Witness::clone(witness)
                        };
                        reached
                            .entry(*group)
                            .or_insert_with(|| made.entry(key).or_insert_with(|| with_write().into()).clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// Namespaces that the policy cannot tell apart are searched once. Returns what each class of them reaches, and the
    /// class of each.
    fn search_classes(
        &self,
        policy: &Policy,
        namespaces: &[(&str, &NamespaceSet)],
    ) -> Result<(Vec<Reached>, Vec<usize>), String> {
        let (mut known, mut class_of, mut classes, mut pairs) = (HashMap::new(), Vec::new(), Vec::new(), 0);
        for &(name, namespaces) in namespaces {
            let tenant = Tenant::of(self.question, policy, name)?;
            let signature = signature(policy, &policy.rules_of(name, namespaces)).map_err(in_words)?;
            let class = *known.entry(format!("{signature} {:?}", tenant.accounts)).or_insert(classes.len());
            class_of.push(class);
            if class < classes.len() {
                continue;
            }
            let site = Site { search: self, policy, name, namespaces, wish: &Wish::Nothing };
            let leads = site.leads(&tenant)?;
            pairs += pairs_to_try(&leads);
            if pairs > MOST_PAIRS {
                return Err(format!(
                    "the search is too large: over {MOST_PAIRS} pairs of a Pod and a group of Nodes would have to be tried, \
                     because many namespaces have no selector; give their pools one, or choose fewer namespaces"
                ));
            }
            classes.push((site, leads, tenant.may_bind(namespaces)));
        }
        let reached = classes.iter().map(|(site, leads, may_bind)| site.follow(leads, may_bind.as_ref()));
        Ok((reached.collect::<Result<_, _>>()?, class_of))
    }
}

pub fn check_size(results: usize, most: usize) -> Result<(), String> {
    if results > most {
        return Err(format!(
            "the search is too large: it would give over {most} results, because so little is closed; choose fewer namespaces"
        ));
    }
    Ok(())
}

pub fn exceptions_in<'p>(policy: &'p Policy, rules: &NamespaceRules) -> Result<Vec<&'p Exception>, LookupError> {
    let mut found = Vec::new();
    for exception in &policy.settings().exceptions {
        found.extend(Members::of_exception(exception).map_or(Ok(true), |it| rules.is_among(it))?.then_some(exception));
    }
    Ok(found)
}

/// All that the policy reads of a Namespace. Two with the same get the same answers.
pub fn signature(policy: &Policy, rules: &NamespaceRules) -> Result<String, LookupError> {
    if policy.settings().monitor {
        return Ok(String::new());
    }
    let pools: Vec<_> = rules.own_pools()?.iter().map(|own| (own.id.0, own.pool().map(Pool::values))).collect();
    let mut annotations = Vec::new();
    for annotation in Annotation::ALL {
        annotations.push(rules.annotated(annotation)?.map(|it| it.as_ref().ok().map(|it| &it.requirement)));
    }
    let exceptions: Vec<_> = exceptions_in(policy, rules)?.iter().map(|exception| &exception.name).collect();
    let whitelist = policy.settings().pod_node_selector.whitelists.get(rules.name);
    Ok(format!("{pools:?} {annotations:?} {exceptions:?} {whitelist:?} {}", rules.is_exempt()))
}

//! Has the policy and the model judge the least Pod for each plan and each group of Nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use podfence_policy::{
    Demand, Effect, Policy, Taint,
    constraints::{LookupError, Members, NamespaceRules, Source},
    kubernetes::Annotation,
    settings::{Exception, Pool},
};
use serde_json::{Value, json};

use super::{Question, groups::Groups, plans::Plan};
use crate::{
    ApiServer, Fleet, Subject,
    asking::Way,
    nodes::{Needs, Node},
};

/// Plans for one namespace.
const MOST_PLANS: usize = 2_000;
/// Pairs of a plan and a group of Nodes that its selector allows, for all namespaces.
const MOST_PAIRS: usize = 50_000;

/// How a namespace gets onto one group of Nodes.
#[derive(Clone)]
pub struct Witness {
    pub manifest: Value,
    pub exceptions: Vec<String>,
    pub exemption: Option<String>,
    /// The pools on request that gave it anything, or that it asked for.
    pub pools: BTreeSet<String>,
}

/// By the position of the group.
pub type Reached = BTreeMap<usize, Witness>;
pub type ByNamespace<'n> = BTreeMap<&'n str, Reached>;

pub struct Search<'a> {
    pub question: &'a Question<'a>,
    pub groups: &'a Groups,
    /// Of the groups' examples.
    pub fleet: Fleet<'a>,
}

/// One namespace under one policy.
struct Site<'s> {
    search: &'s Search<'s>,
    policy: &'s Policy,
    name: &'s str,
}

struct Admitted {
    witness: Witness,
    /// Those of the Pod, and what a DaemonSet's controller chooses by.
    needs: Vec<Needs>,
}

/// A plan that is admitted, and the groups whose labels its Pod allows.
struct Lead {
    plan: Plan,
    admitted: Admitted,
    groups: BTreeSet<usize>,
}

pub fn in_words(error: LookupError) -> String {
    error.to_string()
}

impl<'a> Search<'a> {
    pub fn new(question: &'a Question<'a>, groups: &'a Groups) -> Self {
        Self { question, groups, fleet: Fleet::new(&groups.examples, question.surroundings) }
    }

    pub fn run<'n>(&self, policy: &Policy, names: &[&'n str]) -> Result<ByNamespace<'n>, String> {
        let mut alike = HashMap::<_, Vec<_>>::new();
        for name in names {
            let rules = policy.rules_of(name, self.question.namespaces);
            alike.entry(signature(policy, &rules).map_err(in_words)?).or_default().push(*name);
        }
        let (mut classes, mut pairs) = (Vec::new(), 0);
        for names in alike.into_values().collect::<BTreeSet<_>>() {
            let site = Site { search: self, policy, name: names[0] };
            let leads = site
                .leads()
                .map_err(|cause| format!("the search is too large for namespace {:?}: {cause}", names[0]))?;
            pairs += leads.iter().map(|lead| lead.groups.len()).sum::<usize>();
            if pairs > MOST_PAIRS {
                return Err(format!(
                    "the search is too large: over {MOST_PAIRS} pairs of a Pod and a group of Nodes would have to be tried, \
                     because many namespaces have no selector; give their pools one, or choose fewer namespaces"
                ));
            }
            classes.push((site, leads, names));
        }
        let mut all = ByNamespace::new();
        for (site, leads, names) in classes {
            let reached = site.follow(&leads)?;
            for name in names {
                let mut own = reached.clone();
                own.values_mut().for_each(|witness| witness.manifest["metadata"]["namespace"] = name.into());
                all.insert(name, own);
            }
        }
        Ok(all)
    }
}

fn exceptions_in<'p>(policy: &'p Policy, rules: &NamespaceRules) -> Result<Vec<&'p Exception>, LookupError> {
    let mut found = Vec::new();
    for exception in &policy.settings().exceptions {
        found.extend(Members::of_exception(exception).map_or(Ok(true), |it| rules.is_among(it))?.then_some(exception));
    }
    Ok(found)
}

/// All that the policy reads of a Namespace. Two with the same get the same answers.
fn signature(policy: &Policy, rules: &NamespaceRules) -> Result<String, LookupError> {
    let pools: Vec<_> = rules.own_pools()?.iter().map(|own| (own.id.0, own.pool().map(Pool::values))).collect();
    let mut annotations = Vec::new();
    for annotation in Annotation::ALL {
        annotations.push(rules.annotated(annotation)?.map(|it| it.as_ref().ok().map(|it| &it.requirement)));
    }
    let exceptions: Vec<_> = exceptions_in(policy, rules)?.iter().map(|exception| &exception.name).collect();
    let whitelist = policy.settings().pod_node_selector.whitelists.get(rules.name);
    Ok(format!("{pools:?} {annotations:?} {exceptions:?} {whitelist:?} {}", rules.is_exempt()))
}

impl Site<'_> {
    fn admit(&self, plan: &Plan) -> Result<Option<Admitted>, String> {
        let (Question { namespaces, surroundings, user, .. }, manifest) =
            (self.search.question, plan.manifest(self.name));
        let subject = Subject::of_manifest(String::new(), manifest.clone(), self.name, user)?;
        let api_server = ApiServer::new(surroundings, self.policy.settings());
        let explained = subject.admit(api_server, &|request| Ok(self.policy.review(request, *namespaces)))?;
        if !explained.outcome.allowed {
            return Ok(None);
        }
        let needs = [Needs::of(&explained.outcome.object)?].into_iter().chain(explained.chosen_by).collect();
        let givers = explained.findings.iter().filter_map(|finding| match &finding.source {
            Source::Pool(name) => Some(&**name),
            _ => None,
        });
        let is_on_request =
            |name: &&str| self.policy.settings().pools.iter().any(|it| it.name == *name && it.on_request.is_some());
        let named = givers.chain(plan.asks.iter().map(|(pool, _)| pool.as_str()));
        let pools = named
            .filter(|name| self.policy.rules().has_pools_on_request() && is_on_request(name))
            .map(String::from)
            .collect();
        let witness =
            Witness { manifest, exceptions: explained.exceptions, exemption: explained.outcome.exempt, pools };
        Ok(Some(Admitted { witness, needs }))
    }

    /// Asks for one more pool at a time. A pool narrows what a Pod allows, unless it replaces another or is replaced.
    fn leads(&self) -> Result<Vec<Lead>, String> {
        let (Search { question, groups, fleet }, settings) = (self.search, self.policy.settings());
        let rules = self.policy.rules_of(self.name, question.namespaces);
        let own = rules.own_pools().map_err(in_words)?;
        // A Pod that selects a pool's Nodes by itself may keep their reserved label.
        let is_worth_asking = |written: &Pool| {
            written.on_request.is_some()
                || written.node_selector.is_some()
                    && (own.len() > 1 || !settings.exceptions.is_empty())
                    && settings.pools.iter().any(|pool| pool.reserved_label.is_some())
        };
        let pools: Vec<_> = own
            .iter()
            .filter(|it| is_worth_asking(it.written))
            .filter_map(|it| Some((it.written, it.pool()?)))
            .collect();
        let replacing =
            pools.iter().filter_map(|(written, _)| Some((&written.name, &written.on_request.as_ref()?.replaces)));
        let in_chains: HashSet<_> =
            replacing.filter(|it| !it.1.is_empty()).flat_map(|(name, others)| others.iter().chain([name])).collect();

        let (written, exceptions) = (
            own.iter().map(|it| it.written).collect::<Vec<_>>(),
            exceptions_in(self.policy, &rules).map_err(in_words)?,
        );
        let mut open = VecDeque::from(Plan::starting(settings, &written, &exceptions)?);
        let (mut leads, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(plan) = open.pop_front() {
            let admitted = self.admit(&plan)?;
            let demands: Vec<_> = admitted.iter().flat_map(|it| &it.needs).map(Needs::demand).collect();
            let places = admitted.iter().flat_map(|_| fleet.meeting(&demands)).filter(|place| place.is_node());
            let allowed: BTreeSet<_> = places.map(|place| groups.position(place.node)).collect();
            let may_recover = plan.asks.iter().all(|(name, _)| in_chains.contains(name));
            for (written, pool) in pools.iter().filter(|(it, _)| plan.asks.iter().all(|(name, _)| *name != it.name)) {
                let shares_a_group = || {
                    let demand = Demand::of_pool(pool);
                    allowed.iter().any(|group| groups.examples[*group].meets(&demand))
                };
                if may_recover || !allowed.is_empty() && (in_chains.contains(&written.name) || shares_a_group()) {
                    // The starting plans have every labelling already.
                    let ways = Way::all_for(written).into_iter().filter(|way| *way != Way::Labels);
                    let next = ways.map(|way| plan.asking(written, pool, way));
                    open.extend(next.filter(|it| {
                        seen.insert((
                            it.sender.as_ref().map(|(kind, name)| (kind.group_and_kind(), name.clone())),
                            it.labels.clone(),
                            it.asks.clone(),
                        ))
                    }));
                }
                if seen.len() > MOST_PLANS {
                    return Err(format!(
                        "its pools on request can be asked for in over {MOST_PLANS} ways; offer it fewer, or let fewer replace each other"
                    ));
                }
            }
            leads.extend(admitted.map(|admitted| Lead { plan, admitted, groups: allowed }));
        }
        // The witness that needs the least says the most.
        leads.sort_by_key(|lead| (lead.admitted.witness.exemption.is_some(), lead.admitted.witness.exceptions.len()));
        Ok(leads)
    }

    fn follow(&self, leads: &[Lead]) -> Result<Reached, String> {
        let mut reached = Reached::new();
        for by_name in [false, true] {
            for lead in leads {
                // Which Node it names makes no difference to admission.
                let is_open = !by_name
                    || lead.groups.iter().any(|group| !reached.contains_key(group))
                        && self.admit(&lead.plan.naming("any"))?.is_some();
                for group in lead.groups.iter().filter(|_| is_open) {
                    if !reached.contains_key(group) {
                        let node = &self.search.groups.examples[*group];
                        reached.extend(self.witness_for(lead, node, by_name)?.map(|witness| (*group, witness)));
                    }
                }
            }
        }
        Ok(reached)
    }

    fn witness_for(&self, lead: &Lead, node: &Node, by_name: bool) -> Result<Option<Witness>, String> {
        let fitting =
            |plan: &Plan| Ok::<_, String>(self.admit(plan)?.filter(|it| it.needs.iter().all(|needs| needs.fit(node))));
        let start = if by_name { lead.plan.naming(&node.name) } else { lead.plan.clone() };
        let is_in_the_way = |taint: &&Taint| {
            let is_tolerated_by = |needs: &Needs| needs.tolerations().iter().any(|it| taint.is_tolerated_by(it));
            (!by_name || taint.effect == Effect::NoExecute) && !lead.admitted.needs.iter().all(is_tolerated_by)
        };
        let in_the_way: Vec<_> = node.taints.iter().filter(is_in_the_way).collect();
        for tolerations in ways_to_tolerate(&in_the_way) {
            // A toleration may ask for a pool, and so change which groups the Pod allows.
            let has_no_choice = by_name || lead.groups.len() == 1 && tolerations.is_empty();
            let plan = if tolerations.is_empty() { start.clone() } else { start.tolerating(tolerations) };
            let Some(admitted) = fitting(&plan)? else { continue };
            let pinned = if has_no_choice { None } else { fitting(&plan.pinned_to(&node.name))? };
            return Ok(Some(pinned.unwrap_or(admitted).witness));
        }
        Ok(None)
    }
}

/// Exactly, which every whitelist that allows anything for a taint allows, perhaps for a limited time; or without a
/// key, which asks for no pool.
fn ways_to_tolerate(taints: &[&Taint]) -> Vec<Vec<Value>> {
    let mut ways = vec![Vec::new()];
    for effect in [Effect::NoSchedule, Effect::NoExecute] {
        let exact: Vec<_> =
            taints.iter().filter(|taint| taint.effect == effect).map(|taint| json!(taint.toleration())).collect();
        if exact.is_empty() {
            continue;
        }
        let mut forms = vec![exact, vec![json!({"operator": "Exists", "effect": effect})]];
        if effect == Effect::NoExecute {
            let mut brief = forms.clone();
            brief.iter_mut().flatten().for_each(|toleration| toleration["tolerationSeconds"] = 0.into());
            forms.extend(brief);
        }
        ways = ways.iter().flat_map(|way| forms.iter().map(move |form| [&way[..], form].concat())).collect();
    }
    ways
}

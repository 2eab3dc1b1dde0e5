//! Has the policy and the model judge the least Pod of one namespace, for each plan and each group of Nodes.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    rc::Rc,
};

use podfence_policy::{Demand, Effect, Policy, Taint, Workload, constraints::Source, settings::Pool};
use serde_json::{Value, json};

use super::{
    Question,
    plans::Plan,
    search::{Reached, Search, exceptions_in, in_words},
    tenant::{Permit, Tenant},
    wish::Wish,
    witness::Witness,
};
use crate::{
    ApiServer, NamespaceSet, Subject,
    asking::Way,
    nodes::{Needs, Node},
};

/// Plans for one namespace.
const MOST_PLANS: usize = 2_000;
/// A Pod that allows more groups than this first tries to tolerate everything, and so to be the witness for all.
const FEW_GROUPS: usize = 32;

/// One namespace under one policy.
pub struct Site<'s> {
    pub search: &'s Search<'s>,
    pub policy: &'s Policy,
    pub name: &'s str,
    /// They have it as it is, or as its tenant has written it.
    pub namespaces: &'s NamespaceSet,
    pub wish: &'s Wish,
}

/// How a Pod gets its Node.
#[derive(Clone, Copy, PartialEq)]
enum Route<'p> {
    Scheduler,
    NodeName,
    Binding(&'p Permit),
}

#[derive(Clone)]
struct Admitted {
    witness: Witness,
    /// Those of the Pod, and what a DaemonSet's controller chooses by.
    needs: Vec<Needs>,
}

/// For one lead and one route: by the tolerations that were added, what the Pod then needs, or `None` if it is refused.
type Answers = HashMap<Vec<Value>, Option<Vec<Needs>>>;

/// A plan that is admitted, and the groups whose labels its Pod allows.
pub struct Lead {
    plan: Plan,
    admitted: Admitted,
    groups: Vec<usize>,
    /// The same with a toleration for every taint, if there are many groups and that is admitted.
    tolerant: Option<Admitted>,
}

/// Few groups are left for the leads after one that tolerates everything.
pub fn pairs_to_try(leads: &[Lead]) -> usize {
    leads.iter().take_while(|lead| lead.tolerant.is_none()).map(|lead| lead.groups.len()).sum()
}

impl Site<'_> {
    /// Where its Pods get with their wish, while the Namespace stays as it is.
    pub fn reached(&self, tenant: &Tenant) -> Result<Reached, String> {
        self.follow(&self.leads(tenant)?, tenant.may_bind(self.namespaces).as_ref())
    }

    /// A Pod that is granted its wish, whatever Node it may get.
    pub fn any_pod(&self, tenant: &Tenant) -> Result<Option<Witness>, String> {
        Ok(self.leads(tenant)?.into_iter().next().map(|lead| lead.admitted.witness))
    }

    /// `bound_to` is the Node that a Binding gives the Pod afterwards.
    fn admit(&self, plan: &Plan, bound_to: Option<&str>) -> Result<Option<Admitted>, String> {
        let (Question { surroundings, user, .. }, manifest) = (self.search.question, plan.manifest(self.name));
        let subject =
            Subject::of_manifest(String::new(), manifest.clone(), self.name, plan.account.as_ref().unwrap_or(user))?;
        let api_server = ApiServer::new(surroundings, self.policy.settings());
        let mut explained = subject.admit(api_server, &|request| Ok(self.policy.review(request, self.namespaces)))?;
        if !explained.outcome.allowed || !self.wish.is_granted_in(&explained.outcome.object) {
            return Ok(None);
        }
        if let Some(node) = bound_to {
            explained.outcome.object["spec"]["nodeName"] = node.into();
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
        let witness = Witness {
            manifest,
            account: plan.account.as_ref().map(|account| account.username.clone()),
            exceptions: explained.exceptions,
            exemption: explained.outcome.exempt,
            pools,
            write: None,
            binding: None,
        };
        Ok(Some(Admitted { witness, needs }))
    }

    pub fn leads(&self, tenant: &Tenant) -> Result<Vec<Lead>, String> {
        self.explore(tenant).map_err(|cause| format!("the search is too large for namespace {:?}: {cause}", self.name))
    }

    /// Asks for one more pool at a time. A pool narrows what a Pod allows, unless it replaces another or is replaced.
    fn explore(&self, tenant: &Tenant) -> Result<Vec<Lead>, String> {
        let (Search { groups, fleet, .. }, settings) = (self.search, self.policy.settings());
        let rules = self.policy.rules_of(self.name, self.namespaces);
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
        let mut open = VecDeque::from(Plan::starting(settings, &written, &exceptions, &tenant.accounts, self.wish)?);
        // Under `monitor` the plainest Pod gets everywhere.
        let pools = if settings.monitor { Vec::new() } else { pools };
        open.truncate(if settings.monitor { 1 } else { open.len() });
        let (mut leads, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(plan) = open.pop_front() {
            let admitted = self.admit(&plan, None)?;
            // Such a wish needs no Node, so the first Pod that is granted it will do.
            if let (Some(admitted), Wish::PriorityClass(_) | Wish::CachedImage(_)) = (&admitted, self.wish) {
                return Ok(vec![Lead { plan, admitted: admitted.clone(), groups: Vec::new(), tolerant: None }]);
            }
            let demands: Vec<_> = admitted.iter().flat_map(|it| &it.needs).map(Needs::demand).collect();
            let allowed = if admitted.is_some() { groups.meeting(fleet, &demands) } else { Vec::new() };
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
                            it.account.as_ref().map(|account| account.username.clone()),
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
            let tolerant = match allowed.len() > FEW_GROUPS && *self.wish == Wish::Nothing {
                true => self.admit(&plan.tolerating([json!({"operator": "Exists"})]), None)?,
                false => None,
            };
            leads.extend(admitted.map(|admitted| Lead { plan, admitted, groups: allowed, tolerant }));
        }
        // The witness that needs the least says the most.
        leads.sort_by_key(|lead| (lead.admitted.witness.exemption.is_some(), lead.admitted.witness.exceptions.len()));
        Ok(leads)
    }

    pub fn follow(&self, leads: &[Lead], may_bind: Option<&Permit>) -> Result<Reached, String> {
        let mut reached = Reached::new();
        for route in [Route::Scheduler, Route::NodeName].into_iter().chain(may_bind.map(Route::Binding)) {
            for lead in leads {
                if let Some(Admitted { witness, needs }) = lead.tolerant.as_ref().filter(|_| route == Route::Scheduler)
                {
                    let (witness, examples) = (Rc::new(witness.clone()), &self.search.groups.examples);
                    for group in lead.groups.iter().filter(|it| needs.iter().all(|needs| needs.fit(&examples[**it]))) {
                        reached.entry(*group).or_insert_with(|| witness.clone());
                    }
                }
                let unreached =
                    Vec::from_iter(lead.groups.iter().copied().filter(|group| !reached.contains_key(group)));
                let is_open = !unreached.is_empty()
                    && match route {
                        Route::Scheduler => true,
                        // Which Node it names makes no difference to admission.
                        Route::NodeName => self.admit(&lead.plan.naming("any"), None)?.is_some(),
                        // A DaemonSet's Pods exist only for Nodes that its controller chooses.
                        Route::Binding(_) => !matches!(lead.plan.sender, Some((Workload::DaemonSet, _))),
                    };
                let mut answers = Answers::new();
                for group in unreached.into_iter().filter(|_| is_open) {
                    let witness = self.witness_for(lead, &self.search.groups.examples[group], route, &mut answers)?;
                    reached.extend(witness.map(|witness| (group, witness.into())));
                }
            }
        }
        Ok(reached)
    }

    fn witness_for(
        &self,
        lead: &Lead,
        node: &Node,
        route: Route,
        answers: &mut Answers,
    ) -> Result<Option<Witness>, String> {
        let start = || match route {
            Route::Scheduler => lead.plan.clone(),
            Route::NodeName => lead.plan.naming(&node.name),
            Route::Binding(_) => lead.plan.unscheduled(),
        };
        let bound_to = matches!(route, Route::Binding(_)).then_some(node.name.as_str());
        let fits = |admitted: &Admitted| admitted.needs.iter().all(|needs| needs.fit(node));
        let skips_scheduler = route != Route::Scheduler;
        let is_in_the_way = |taint: &&Taint| {
            let is_tolerated_by = |needs: &Needs| needs.tolerations().iter().any(|it| taint.is_tolerated_by(it));
            (!skips_scheduler || taint.effect == Effect::NoExecute) && !lead.admitted.needs.iter().all(is_tolerated_by)
        };
        let in_the_way: Vec<_> = node.taints.iter().filter(is_in_the_way).collect();
        for tolerations in ways_to_tolerate(&in_the_way) {
            // A toleration may ask for a pool, and so change which groups the Pod allows.
            let has_no_choice = skips_scheduler || lead.groups.len() == 1 && tolerations.is_empty();
            let could_fit = |needs: &Vec<Needs>| needs.iter().all(|it| node.meets(it.demand()));
            if answers.get(&tolerations).is_some_and(|answer| !answer.as_ref().is_some_and(could_fit)) {
                continue;
            }
            let plan = if tolerations.is_empty() { start() } else { start().tolerating(tolerations.clone()) };
            let is_the_leads = !skips_scheduler && tolerations.is_empty();
            let admitted = if is_the_leads { Some(lead.admitted.clone()) } else { self.admit(&plan, bound_to)? };
            answers.insert(tolerations, admitted.as_ref().map(|it| it.needs.clone()));
            let Some(admitted) = admitted.filter(fits) else { continue };
            let can_be_pinned = !has_no_choice && self.search.groups.exists(node);
            let pinned =
                if can_be_pinned { self.admit(&plan.pinned_to(&node.name), bound_to)?.filter(fits) } else { None };
            let mut witness = pinned.unwrap_or(admitted).witness;
            if let Route::Binding(permit) = route {
                let more =
                    Vec::from_iter(permit.exceptions.iter().filter(|name| !witness.exceptions.contains(name)).cloned());
                witness.exceptions.extend(more);
                witness.binding = Some((node.name.clone(), permit.clone()));
            }
            return Ok(Some(witness));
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

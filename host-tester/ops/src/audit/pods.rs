//! Each Pod and each template: would it be admitted again, and is its Node still the right one?

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use podfence_model::{Moment, Scale, Unknown, nodes::Node};
use podfence_policy::{
    Workload,
    constraints::{ApplicableRules, Exemption},
    settings::{Exception, Mode, Rule},
};
use rayon::prelude::*;

use super::{
    Audit, Excepted, Finding, Kind, Results, Unchecked, agents,
    replay::Replay,
    restart::{self, Problem},
    schedulers,
    scheduling::Scheduling,
};
use crate::reader::objects::{Binder, Controller, Pod};

/// A Pod on a Node where it does not belong.
pub struct MisplacedPod<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
    pub kinds: Vec<Kind>,
    /// The exception under which its placement is not enforced yet.
    pub warning_only: Option<&'a Exception>,
}

/// The Pods of one controller that the policy cannot tell apart, or a controller that has none.
struct Siblings<'a> {
    namespace: &'a str,
    workload: String,
    controller: Option<&'a Controller>,
    pods: Vec<&'a Pod>,
}

impl Siblings<'_> {
    fn sender(&self) -> Option<Workload> {
        self.controller.map(|controller| controller.kind)
    }

    fn has_finished(&self) -> bool {
        self.pods.is_empty() && self.controller.is_some_and(Controller::is_finished_job)
    }
}

/// Bounds the memory that replays take while both cores work on them.
const BATCH: usize = 1024;

/// What the other checks need to know of the workloads.
#[derive(Default)]
pub struct Seen<'a> {
    /// The namespace and the name of each claim whose volume was judged with its workload.
    pub claims: HashSet<(&'a str, String)>,
    /// The names of those that applied.
    pub exceptions: HashSet<&'a str>,
}

pub fn check<'a>(audit: &Audit<'a>) -> Result<(Results<'a>, Seen<'a>)> {
    let (of_agents, uncovered) = agents::check(audit)?;
    let mut report = Report {
        audit,
        scheduling: Scheduling::new(audit.snapshot, &audit.fleet, Moment::Settled),
        seen: Seen::default(),
        uncovered,
        unchecked: BTreeMap::new(),
        findings: BTreeMap::new(),
        excepted: BTreeMap::new(),
        misplaced: Vec::new(),
    };
    let replayer = &audit.replayer;
    let replay = |siblings: &Siblings| {
        let Siblings { namespace, controller, pods, .. } = siblings;
        let scale =
            || Scale::of_pods(pods.iter().filter(|_| controller.is_none()).map(|pod| pod.claims.clone()).collect());
        let stored = pods.first().map(|pod| replayer.stored(&pod.json, namespace, siblings.sender(), &scale()));
        let next = controller.map(|controller| replayer.next_of(controller, namespace));
        let both = || anyhow::Ok((stored.transpose()?, next.transpose()?));
        both().with_context(|| format!("{} in namespace {}", siblings.workload, siblings.namespace))
    };
    for batch in all_siblings(audit).chunks(BATCH) {
        for (siblings, (stored, next)) in batch.iter().zip(batch.par_iter().map(replay).collect::<Result<Vec<_>>>()?) {
            report.add(siblings, stored.as_ref(), next.as_ref())?;
        }
    }
    for (name, namespace) in &audit.namespaces {
        let demands = Vec::from_iter(&namespace.applicable.demands);
        if let Some(unknown) = audit.fleet.unproven(audit.fleet.meeting(&demands), &demands) {
            report.unchecked.entry((name, unknown)).or_default();
        }
    }
    let findings = report.findings.into_values().map(|(finding, pods, nodes)| Finding {
        pods: pods.into_iter().map(String::from).collect(),
        nodes: nodes.into_iter().map(String::from).collect(),
        ..finding
    });
    report.misplaced.sort_by_key(|misplaced| (&misplaced.pod.namespace, &misplaced.pod.name));
    let unchecked = report.unchecked.into_iter().map(|((namespace, unknown), workloads)| Unchecked {
        namespace: namespace.into(),
        workloads: Vec::from_iter(workloads),
        message: unknown.to_string(),
    });
    let results = Results {
        findings: findings.chain(of_agents).collect(),
        excepted: report.excepted.into_values().collect(),
        unchecked: unchecked.collect(),
        misplaced: report.misplaced,
    };
    Ok((results, report.seen))
}

fn all_siblings<'a>(Audit { snapshot, policy, namespaces, .. }: &Audit<'a>) -> Vec<Siblings<'a>> {
    let (mut all, mut positions, mut busy) = (Vec::new(), HashMap::new(), HashSet::new());
    // One that is on its way out needs no moving, and its successor is judged by the template.
    for pod in snapshot.pods().filter(|pod| !pod.is_terminating) {
        let owner = pod.controller.as_ref().unwrap_or(&pod.name);
        let position = *positions.entry((&pod.namespace, owner, &pod.json, pod.binder)).or_insert_with(|| {
            let controller = snapshot.controller(pod);
            busy.extend(controller.map(|controller| (&pod.namespace, &controller.name)));
            all.push(Siblings {
                namespace: &pod.namespace,
                workload: snapshot.workload_of(pod),
                controller,
                pods: Vec::new(),
            });
            all.len() - 1
        });
        all[position].pods.push(pod);
    }
    for ((namespace, name), controller) in snapshot.controllers() {
        if (!controller.is_retired || controller.is_finished_job()) && !busy.contains(&(namespace, name)) {
            all.push(Siblings {
                namespace,
                workload: controller.workload().into(),
                controller: Some(controller),
                pods: Vec::new(),
            });
        }
    }
    let is_exempt = |kind| Exemption::covers_controller(&policy.settings().exempt, kind);
    all.retain(|siblings| namespaces.contains_key(siblings.namespace) && !siblings.sender().is_some_and(is_exempt));
    all
}

type Identity<'a> = (&'a str, String, Kind, Vec<String>, Option<&'a str>);

struct Report<'r, 'a> {
    audit: &'r Audit<'a>,
    scheduling: Scheduling<'r, 'a>,
    seen: Seen<'a>,
    /// The namespace and the name of each Pod that is a node agent, and so no trespasser.
    uncovered: agents::PodNames<'a>,
    /// By namespace and missing object, the workloads that need it.
    unchecked: BTreeMap<(&'a str, Unknown), BTreeSet<String>>,
    /// Each with the names of its Pods and Nodes.
    findings: BTreeMap<Identity<'a>, (Finding, BTreeSet<&'a str>, BTreeSet<&'a str>)>,
    excepted: BTreeMap<(&'a str, String, &'a str), Excepted>,
    misplaced: Vec<MisplacedPod<'a>>,
}

impl<'a> Report<'_, 'a> {
    fn add(&mut self, siblings: &Siblings<'a>, stored: Option<&Replay>, next: Option<&Replay>) -> Result<()> {
        let applicable = self.rules_for(siblings)?;
        self.list_exceptions(siblings, &applicable);
        // What it once needed of Nodes and volumes may well be gone, and its next run will ask for others.
        if siblings.has_finished() {
            for mut problem in next.into_iter().flat_map(|it| restart::refusal(it).or(restart::unpullable(it))) {
                problem.message += " (this Job has finished; an upgrade or a hook may run it again)";
                self.record(&problem, siblings, None, &applicable);
            }
            return Ok(());
        }
        self.list_unknown(siblings, next.or(stored));
        let will_be_scheduled = |pod: &&Pod| pod.controller.is_some() || pod.node.is_empty();
        let to_schedule = next.or(stored.filter(|_| siblings.pods.iter().any(will_be_scheduled)));
        let mut pending = self.pending(siblings, to_schedule);
        let (settings, namespace) =
            (self.audit.policy.settings(), &self.audit.namespaces[siblings.namespace].applicable);
        pending.extend(to_schedule.and_then(|replay| schedulers::check(&replay.scheduler, settings, namespace)));
        pending.extend(next.or(stored).and_then(restart::unpullable));
        pending.extend(self.named_node(siblings, &applicable)?);
        let Some(stored) = stored else {
            for problem in next.and_then(restart::refusal).into_iter().chain(pending) {
                self.record(&problem, siblings, None, &applicable);
            }
            return Ok(());
        };
        for &pod in &siblings.pods {
            let place = self.audit.fleet.place(&pod.node);
            let node = place.map(|place| place.node);
            let is_uncovered = self.uncovered.contains(&(siblings.namespace, &pod.name));
            let judged = node.filter(|_| !is_uncovered);
            let on_node =
                judged.map(|node| self.misplacements(siblings.namespace, &applicable, node)).unwrap_or_default();
            if let Some(node) = node.filter(|_| !on_node.is_empty()) {
                let warning_only =
                    applicable.warning_only(Rule::Placement).or(applicable.warning_only(Rule::Tolerations));
                self.misplaced.push(MisplacedPod {
                    pod,
                    node,
                    kinds: on_node.iter().map(|it| it.kind).collect(),
                    warning_only,
                });
            }
            let at_restart = restart::of_pod(stored, next, pod.controller.is_some(), place);
            for problem in on_node.iter().chain(&at_restart).chain(&pending) {
                self.record(problem, siblings, Some(pod), &applicable);
            }
        }
        Ok(())
    }

    fn rules_for(&self, siblings: &Siblings<'a>) -> Result<ApplicableRules<'a>> {
        let object = siblings.pods.first().map(|pod| &pod.json).or(siblings.controller.map(|it| &it.json));
        let applicable = self.audit.rules_for(siblings.namespace, object.map_or("{}", |json| json), siblings.sender());
        applicable.with_context(|| siblings.workload.clone())
    }

    /// An operator that sets `nodeName` has no template to show it.
    fn named_node(&mut self, siblings: &Siblings<'a>, applicable: &ApplicableRules) -> Result<Option<Problem>> {
        let is_open = siblings.controller.is_none() && applicable.is_held_to(Rule::NodeName);
        let Some(pod) = siblings.pods.first().filter(|pod| is_open && pod.binder != Binder::Scheduler) else {
            return Ok(None);
        };
        let Some(refusal) = self.audit.replayer.naming_its_node(pod)? else { return Ok(None) };
        if pod.binder == Binder::Unknown {
            self.leave_unchecked(siblings, Unknown::Binder);
            return Ok(None);
        }
        Ok(Some(Problem::new(Kind::Refused, format!("no scheduler placed it: {refusal}"), Rule::NodeName)))
    }

    fn leave_unchecked(&mut self, siblings: &Siblings<'a>, unknown: Unknown) {
        self.unchecked.entry((siblings.namespace, unknown)).or_default().insert(siblings.workload.clone());
    }

    /// Without Nodes in a dump, everything would be stranded.
    fn pending(
        &mut self,
        siblings @ Siblings { namespace, workload, .. }: &Siblings<'a>,
        next: Option<&Replay>,
    ) -> Vec<Problem> {
        let next = next.filter(|_| !self.audit.fleet.places.is_empty());
        // What an unknown class adds could cure any obstacle, so that gets a note instead.
        let Some((next @ Replay { unknown: None, .. }, Some(replicas))) = next.map(|it| (it, &it.admitted)) else {
            return Vec::new();
        };
        self.seen.claims.extend(replicas.volumes.keys().map(|claim| (*namespace, claim.clone())));
        let (fleet, needs) = (&self.audit.fleet, &replicas.needs);
        let doubt = fleet.unproven(fleet.taking(needs, &[], Moment::Settled), &[needs.demand()]);
        doubt.filter(|_| replicas.chosen_by.is_none()).into_iter().for_each(|it| self.leave_unchecked(siblings, it));
        self.scheduling
            .obstacles(replicas, namespace, workload)
            .into_iter()
            .map(|it| Problem::pending(next, it))
            .collect()
    }

    fn list_unknown(&mut self, siblings @ Siblings { namespace, pods, .. }: &Siblings<'a>, judged: Option<&Replay>) {
        let claims = pods.iter().flat_map(|pod| &pod.claims);
        let surroundings = &self.audit.snapshot.surroundings;
        let in_use = claims.filter_map(|claim| surroundings.volume_of(namespace, claim).err());
        let of_next =
            judged.into_iter().flat_map(|it| it.unknown.iter().chain(it.admitted.iter().flat_map(|it| &it.unknown)));
        for unknown in in_use.chain(of_next.cloned()) {
            self.leave_unchecked(siblings, unknown);
        }
    }

    fn misplacements(&self, namespace: &str, applicable: &ApplicableRules, node: &Node) -> Vec<Problem> {
        let unmet = applicable.demands.iter().filter(|demand| !node.meets(demand)).map(|demand| {
            let about_others = format!(", but the Node has {}", node.labels_for(demand));
            let message = format!("{} requires {demand}{about_others}", demand.source);
            Problem { about_others, ..Problem::new(Kind::Misplaced, message, Rule::Placement) }
        });
        let foreign = self
            .audit
            .owners
            .foreign_owner(&self.audit.namespaces[namespace].rules, node)
            .filter(|_| applicable.is_held_to(Rule::Tolerations));
        let trespass = |pool| {
            Problem::new(Kind::Trespassing, format!("the Node belongs to exclusive pool {pool:?}"), Rule::Tolerations)
        };
        unmet.chain(foreign.map(trespass)).collect()
    }

    fn record(
        &mut self,
        problem: &Problem,
        siblings: &Siblings<'a>,
        pod: Option<&'a Pod>,
        applicable: &ApplicableRules<'a>,
    ) {
        // One enforced rule among them is enough to change the Pod's fate.
        let warning_only =
            problem.rules.iter().map(|rule| applicable.warning_only(*rule)).reduce(Option::and).flatten();
        let first = || {
            let mut finding = Finding::new(problem.kind, Some(siblings.namespace), problem.message.clone());
            (finding.workload, finding.rules) = (Some(siblings.workload.clone()), problem.rules.clone());
            (finding.finished, finding.about_others) = (siblings.has_finished(), problem.about_others.clone());
            for Exception { name, .. } in &applicable.conceivable {
                finding.message += &format!(" (exception {name:?} may cover it, depending on who sent it)");
            }
            (finding.warning_only(warning_only), BTreeSet::new(), BTreeSet::new())
        };
        let exception = warning_only.map(|exception| exception.name.as_str());
        let identity =
            (siblings.namespace, siblings.workload.clone(), problem.kind, problem.identity.clone(), exception);
        let (_, pods, nodes) = self.findings.entry(identity).or_insert_with(first);
        pods.extend(pod.map(|pod| pod.name.as_str()));
        nodes.extend(
            pod.filter(|_| matches!(problem.kind, Kind::Misplaced | Kind::Trespassing)).map(|pod| pod.node.as_str()),
        );
    }

    fn list_exceptions(&mut self, siblings: &Siblings<'a>, applicable: &ApplicableRules<'a>) {
        self.seen.exceptions.extend(applicable.exceptions.iter().map(|exception| exception.name.as_str()));
        for exception in applicable.exceptions.iter().filter(|exception| exception.mode == Mode::Skip) {
            let first = || Excepted {
                namespace: siblings.namespace.into(),
                workload: siblings.workload.clone(),
                exception: exception.name.clone(),
                rules: exception.lifted_rules().iter().map(|rule| rule.name()).collect(),
                unverified: exception.has_who() && siblings.controller.is_none(),
                pods: Vec::new(),
            };
            let listed = self.excepted.entry((siblings.namespace, siblings.workload.clone(), &exception.name));
            listed.or_insert_with(first).pods.extend(siblings.pods.iter().map(|pod| pod.name.clone()));
        }
    }
}

//! Each Pod and each template: would it be admitted again, and is its Node still the right one?

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use podfence_policy::{
    Workload,
    constraints::{Exemption, Standing},
    settings::{Exception, Mode, Rule},
};
use podfence_preview::nodes::Node;
use rayon::prelude::*;

use super::{
    Audit, Excepted, Finding, Kind, Results,
    replay::{Replay, pod_in},
    restart::{self, Problem, Stranding},
    snapshot::{Controller, Pod},
};

/// A Pod on a Node where it does not belong.
pub struct MisplacedPod<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
    pub kinds: Vec<Kind>,
    /// The exception under which its placement is not enforced yet.
    pub warning_only: Option<&'a Exception>,
}

/// The Pods of one controller that the policy cannot tell apart, or a controller that has none.
struct Replicas<'a> {
    namespace: &'a str,
    workload: String,
    controller: Option<&'a Controller>,
    pods: Vec<&'a Pod>,
}

impl Replicas<'_> {
    fn sender(&self) -> Option<Workload> {
        self.controller.map(|controller| controller.kind)
    }
}

/// Bounds the memory that replays take while both cores work on them.
const BATCH: usize = 1024;

pub fn check<'a>(audit: &Audit<'a>) -> Result<Results<'a>> {
    let mut report = Report {
        audit,
        stranding: Stranding::new(&audit.fleet),
        findings: BTreeMap::new(),
        excepted: BTreeMap::new(),
        misplaced: Vec::new(),
    };
    let replayer = &audit.replayer;
    let replay = |replicas: &Replicas| {
        let of = |json| replayer.replay(json, replicas.namespace, replicas.sender());
        let (stored, next) =
            (replicas.pods.first().map(|pod| of(&pod.json)), replicas.controller.map(|it| of(&it.json)));
        let both = || anyhow::Ok((stored.transpose()?, next.transpose()?));
        both().with_context(|| format!("{} in namespace {}", replicas.workload, replicas.namespace))
    };
    for batch in all_replicas(audit).chunks(BATCH) {
        for (replicas, (stored, next)) in batch.iter().zip(batch.par_iter().map(replay).collect::<Result<Vec<_>>>()?) {
            report.add(replicas, stored.as_ref(), next.as_ref())?;
        }
    }
    let findings = report.findings.into_values().map(|(finding, pods, nodes)| Finding {
        pods: pods.into_iter().map(String::from).collect(),
        nodes: nodes.into_iter().map(String::from).collect(),
        ..finding
    });
    report.misplaced.sort_by_key(|misplaced| (&misplaced.pod.namespace, &misplaced.pod.name));
    Ok(Results {
        findings: findings.collect(),
        excepted: report.excepted.into_values().collect(),
        misplaced: report.misplaced,
    })
}

fn all_replicas<'a>(Audit { snapshot, policy, namespaces, .. }: &Audit<'a>) -> Vec<Replicas<'a>> {
    let (mut all, mut positions, mut busy) = (Vec::new(), HashMap::new(), HashSet::new());
    for pod in &snapshot.pods {
        let owner = pod.controller.as_ref().unwrap_or(&pod.name);
        let position = *positions.entry((&pod.namespace, owner, &pod.json)).or_insert_with(|| {
            let controller = snapshot.controller(pod);
            busy.extend(controller.map(|controller| (&pod.namespace, &controller.name)));
            all.push(Replicas {
                namespace: &pod.namespace,
                workload: snapshot.workload_of(pod),
                controller,
                pods: Vec::new(),
            });
            all.len() - 1
        });
        all[position].pods.push(pod);
    }
    for ((namespace, name), controller) in &snapshot.controllers {
        if !controller.is_retired && !busy.contains(&(namespace, name)) {
            all.push(Replicas {
                namespace,
                workload: controller.workload().into(),
                controller: Some(controller),
                pods: Vec::new(),
            });
        }
    }
    let is_exempt = |kind| Exemption::covers_controller(&policy.settings().exempt, kind);
    all.retain(|replicas| namespaces.contains_key(replicas.namespace) && !replicas.sender().is_some_and(is_exempt));
    all
}

type Identity<'a> = (&'a str, String, Kind, Vec<String>, Option<&'a str>);

struct Report<'r, 'a> {
    audit: &'r Audit<'a>,
    stranding: Stranding<'r, 'a>,
    /// Each with the names of its Pods and Nodes.
    findings: BTreeMap<Identity<'a>, (Finding, BTreeSet<&'a str>, BTreeSet<&'a str>)>,
    excepted: BTreeMap<(&'a str, String, &'a str), Excepted>,
    misplaced: Vec<MisplacedPod<'a>>,
}

impl<'a> Report<'_, 'a> {
    fn add(&mut self, replicas: &Replicas<'a>, stored: Option<&Replay>, next: Option<&Replay>) -> Result<()> {
        let standing = self.standing_of(replicas)?;
        self.list_exceptions(replicas, &standing);
        let Some(stored) = stored else {
            for problem in next.and_then(restart::refusal).into_iter().chain(self.stranded(replicas, next)) {
                self.record(&problem, replicas, None, &standing);
            }
            return Ok(());
        };
        let will_be_scheduled = |pod: &&Pod| pod.controller.is_some() || pod.node.is_empty();
        let stranded = self.stranded(replicas, next.or(replicas.pods.iter().any(will_be_scheduled).then_some(stored)));
        for &pod in &replicas.pods {
            let node = self.audit.snapshot.nodes.get(&pod.node);
            let on_node = node.map(|node| self.misplacements(replicas.namespace, &standing, node)).unwrap_or_default();
            if let Some(node) = node.filter(|_| !on_node.is_empty()) {
                let warning_only = standing.warning_only(Rule::Placement).or(standing.warning_only(Rule::Tolerations));
                self.misplaced.push(MisplacedPod {
                    pod,
                    node,
                    kinds: on_node.iter().map(|it| it.kind).collect(),
                    warning_only,
                });
            }
            let at_restart = restart::of_pod(stored, next, pod.controller.is_some(), node);
            for problem in on_node.iter().chain(&at_restart).chain(&stranded) {
                self.record(problem, replicas, Some(pod), &standing);
            }
        }
        Ok(())
    }

    fn standing_of(&self, replicas: &Replicas<'a>) -> Result<Standing<'a>> {
        let pod = match (replicas.pods.first(), replicas.controller) {
            (Some(pod), _) => pod.json.to_string(),
            (None, controller) => pod_in(controller.map_or("{}", |it| &it.json), replicas.namespace)?.to_string(),
        };
        self.audit.standing_of(replicas.namespace, &pod, replicas.sender()).with_context(|| replicas.workload.clone())
    }

    fn stranded(&mut self, replicas: &Replicas, next: Option<&Replay>) -> Option<Problem> {
        // A DaemonSet for nodes that the cluster lacks, such as Windows ones, is idle by design.
        let is_idle_daemon_set = replicas.sender() == Some(Workload::DaemonSet) && replicas.pods.is_empty();
        next.filter(|next| !is_idle_daemon_set || !self.stranding.fits_nowhere(&next.own))
            .and_then(|it| self.stranding.of(it))
    }

    fn misplacements(&self, namespace: &str, standing: &Standing, node: &Node) -> Vec<Problem> {
        let unmet = standing.demands.iter().filter(|demand| !node.meets(demand)).map(|demand| {
            let message = format!("{} requires {demand}, but the Node has {}", demand.source, node.labels_for(demand));
            Problem::new(Kind::Misplaced, message, Rule::Placement)
        });
        let foreign =
            self.audit.owners.foreign_owner(namespace, node).filter(|_| standing.is_held_to(Rule::Tolerations));
        let trespass = |pool| {
            Problem::new(Kind::Trespassing, format!("the Node belongs to exclusive pool {pool:?}"), Rule::Tolerations)
        };
        unmet.chain(foreign.map(trespass)).collect()
    }

    fn record(&mut self, problem: &Problem, replicas: &Replicas<'a>, pod: Option<&'a Pod>, standing: &Standing<'a>) {
        // One enforced rule among them is enough to change the Pod's fate.
        let warning_only = problem.rules.iter().map(|rule| standing.warning_only(*rule)).reduce(Option::and).flatten();
        let first = || {
            let mut finding = Finding::new(problem.kind, Some(replicas.namespace), problem.message.clone());
            (finding.workload, finding.rules) = (Some(replicas.workload.clone()), problem.rules.clone());
            for Exception { name, .. } in &standing.conceivable {
                finding.message += &format!(" (exception {name:?} may cover it, depending on who sent it)");
            }
            (finding.warning_only(warning_only), BTreeSet::new(), BTreeSet::new())
        };
        let exception = warning_only.map(|exception| exception.name.as_str());
        let identity =
            (replicas.namespace, replicas.workload.clone(), problem.kind, problem.identity.clone(), exception);
        let (_, pods, nodes) = self.findings.entry(identity).or_insert_with(first);
        pods.extend(pod.map(|pod| pod.name.as_str()));
        nodes.extend(
            pod.filter(|_| matches!(problem.kind, Kind::Misplaced | Kind::Trespassing)).map(|pod| pod.node.as_str()),
        );
    }

    fn list_exceptions(&mut self, replicas: &Replicas<'a>, standing: &Standing<'a>) {
        for exception in standing.exceptions.iter().filter(|exception| exception.mode == Mode::Skip) {
            let first = || Excepted {
                namespace: replicas.namespace.into(),
                workload: replicas.workload.clone(),
                exception: exception.name.clone(),
                rules: exception.lifted_rules().iter().map(|rule| rule.name()).collect(),
                unverified: exception.has_who() && replicas.controller.is_none(),
                pods: Vec::new(),
            };
            let listed = self.excepted.entry((replicas.namespace, replicas.workload.clone(), &exception.name));
            listed.or_insert_with(first).pods.extend(replicas.pods.iter().map(|pod| pod.name.clone()));
        }
    }
}

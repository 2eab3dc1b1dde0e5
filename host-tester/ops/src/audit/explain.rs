//! Why one Pod is where it is, or nowhere.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Context, Result};
use podfence_model::{Moment, Obstacle, Replicas, Scale, Scheduler, text::some_of};
use podfence_policy::{
    Policy, ReportedFinding, Workload,
    constraints::{ApplicableRules, Exemption, Source},
    settings::Mode,
};
use serde::Serialize;

use super::{
    Audit,
    replay::{Replay, Replayer},
    scheduling::Scheduling,
};
use crate::reader::{
    Snapshot,
    objects::{Controller, Pod},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The Pod that is explained, or the workload's.
    pub pods: Vec<PodState>,
    /// Why no rule applies.
    pub exempt: Option<String>,
    pub exceptions: Vec<AppliedException>,
    /// Whether such a Pod would be admitted now.
    pub allowed: bool,
    /// Why not, or else what its template gets. Of a Pod without a template: what it lacks.
    pub findings: Vec<ReportedFinding>,
    /// What whoever creates such a Pod is told, as by a rule that is not enforced yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// For a Pod without a template, which keeps no record of what was added: what the rules give such a Pod.
    pub given: Vec<Given>,
    /// Whether a stored Pod lacks something that it would get today.
    pub outdated: bool,
    /// The Nodes that fit come first, and have no reasons.
    pub nodes: Vec<NodeGroup>,
    /// Why replicas would stay Pending, where the Nodes do not show that.
    pub pending: Vec<String>,
    /// What all this depends on, and the input lacks.
    pub unknown: Vec<String>,
    /// Why its controller makes no Pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_says: Option<String>,
    /// For someone who can only make dry runs: what they may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    /// As `Kind/name`, with the number of Pods that there should be to explain.
    #[serde(skip)]
    pub(crate) workload: Option<(String, usize)>,
}

/// `kind` is what was asked about.
pub(crate) fn workload_of(kind: Option<Workload>, controller: Option<&Controller>) -> Option<(String, usize)> {
    controller.map(|it| (it.workload().into(), if kind.is_some() { it.scale.count } else { 1 }))
}

#[derive(Serialize)]
pub struct PodState {
    pub name: String,
    pub node: Option<String>,
    /// Why it could not be scheduled there today, or what the scheduler says if it has no Node.
    pub problems: Vec<String>,
}

impl PodState {
    pub(crate) fn new(pod: &Pod, problems: Vec<String>) -> Self {
        Self { name: pod.name.clone(), node: Some(pod.node.clone()).filter(|node| !node.is_empty()), problems }
    }
}

#[derive(Serialize)]
pub struct AppliedException {
    pub name: String,
    pub mode: &'static str,
    pub rules: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Given {
    pub rule: &'static str,
    pub source: Source,
    pub message: String,
}

#[derive(Serialize)]
pub struct NodeGroup {
    pub reasons: Vec<String>,
    pub names: Vec<String>,
}

impl Audit<'_> {
    /// `kind` is a workload's, or `None` for a Pod.
    pub fn explain(&self, kind: Option<Workload>, name: &str, namespace: &str) -> Result<Explanation> {
        let kind_name = kind.map_or("Pod", |kind| kind.group_and_kind().1);
        let (pods, controller) = find(self.snapshot, kind, &format!("{kind_name}/{name}"), namespace)?;
        let sender = controller.map(|controller| controller.kind);
        let pod = pods.first().filter(|_| kind.is_none());
        // The policy would judge the server's Pods, but no host sends them to it.
        let is_the_servers = self.snapshot.is_the_servers_namespace(namespace);
        let no_rules = Policy::new(r#"{"plugins": []}"#)?;
        let without_rules = Replayer::new(self.snapshot, no_rules.settings(), &no_rules);
        let replayer = if is_the_servers { &without_rules } else { &self.replayer };
        let next = controller.map(|it| replayer.next_of(it, namespace)).transpose()?;
        let scale = Scale::of_pods(Vec::from_iter(pod.map(|pod| pod.claims.clone())));
        let stored = pod.map(|pod| replayer.stored(&pod.json, namespace, sender, &scale)).transpose()?;
        let judged = next.as_ref().or(stored.as_ref()).context("there is neither a Pod nor a template")?;
        let as_it_is = pod.map(|pod| replayer.untouched(&pod.json, namespace, &scale)).transpose()?;
        let replicas = as_it_is.as_ref().or(judged.admitted.as_ref());
        let workload = controller.map_or("", Controller::workload);
        let pending = judged.admitted.as_ref().map(|replicas| self.pending(replicas, namespace, workload));

        let of_daemon_set = replicas.filter(|_| kind == Some(Workload::DaemonSet));
        let of_daemon_set = of_daemon_set.map(|it| Scheduler::new(&self.fleet, Moment::Now).forecast(it).pods);
        let unproven = replicas
            .map(|it| &it.needs)
            .and_then(|needs| self.fleet.unproven(self.fleet.taking(needs, &[], Moment::Now), &[needs.demand()]));

        let exempt = Exemption::of_namespace(&self.policy.settings().exempt, namespace).map(|it| it.to_string());
        let exempt = exempt.or(is_the_servers.then(|| "podfence's server runs in this namespace".into()));
        let json = pod.map(|pod| &pod.json).or(controller.map(|it| &it.json)).map_or("{}", |json| json);
        let applicable = exempt.is_none().then(|| self.rules_for(namespace, json, sender));
        let applicable = applicable.transpose()?;
        Ok(Explanation {
            kind: kind_name.into(),
            namespace: namespace.into(),
            name: name.into(),
            pods: pods.iter().map(|pod| self.state_of(pod, judged)).collect(),
            exempt,
            exceptions: applicable.iter().flat_map(exceptions).collect(),
            allowed: !judged.is_refused(),
            findings: judged.findings.clone(),
            warnings: judged.warnings.clone(),
            given: applicable.iter().filter(|_| next.is_none()).flat_map(given).collect(),
            outdated: stored.as_ref().is_some_and(|stored| stored.is_affected()),
            nodes: replicas.map(|replicas| self.group_nodes(replicas)).unwrap_or_default(),
            pending: pending.unwrap_or_default(),
            unknown: judged
                .unknown
                .iter()
                .chain(replicas.iter().flat_map(|it| &it.unknown))
                .chain(&unproven)
                .map(ToString::to_string)
                .collect(),
            workload: workload_of(kind, controller).map(|(name, count)| (name, of_daemon_set.unwrap_or(count))),
            ..Explanation::default()
        })
    }

    fn state_of(&self, pod: &Pod, judged: &Replay) -> PodState {
        let on_node = self.snapshot.nodes.get(&pod.node).zip(judged.admitted.as_ref());
        let problems =
            on_node.map_or_else(|| Vec::from_iter(pod.unschedulable.clone()), |(node, it)| it.needs.obstacles(node));
        PodState::new(pod, problems)
    }

    fn pending(&self, replicas: &Replicas, namespace: &str, workload: &str) -> Vec<String> {
        let mut obstacles =
            Scheduling::new(self.snapshot, &self.fleet, Moment::Now).obstacles(replicas, namespace, workload);
        obstacles.retain(|(obstacle, _)| *obstacle != Obstacle::Placement || replicas.chosen_by.is_some());
        obstacles.into_iter().map(|(_, message)| message).collect()
    }

    fn group_nodes(&self, replicas: &Replicas) -> Vec<NodeGroup> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &place in &self.fleet.places {
            groups.entry(replicas.reasons(place)).or_default().push(place.node.name.clone());
        }
        let mut groups: Vec<_> = groups.into_iter().map(|(reasons, names)| NodeGroup { reasons, names }).collect();
        groups.sort_by_key(|group| (group.reasons.len(), Reverse(group.names.len())));
        groups
    }
}

/// The Pod or the workload `title`, as its Pods and its controller.
pub(crate) fn find<'s>(
    snapshot: &'s Snapshot,
    kind: Option<Workload>,
    title: &str,
    namespace: &str,
) -> Result<(Vec<&'s Pod>, Option<&'s Controller>)> {
    let prefix = title.split_inclusive('/').next().unwrap_or_default();
    let pods = || snapshot.pods().filter(|pod| pod.namespace == namespace);
    let missing = |names: Vec<&str>| {
        let there = if names.is_empty() { "there is none".into() } else { format!("there are {}", some_of(names)) };
        let unfinished = if kind.is_none() { ", or it has finished" } else { "" };
        format!("cannot find {title} in namespace {namespace}{unfinished}; {there}")
    };
    if kind.is_none() {
        let pod = pods().find(|pod| title.strip_prefix(prefix) == Some(&pod.name));
        let pod = pod.with_context(|| missing(pods().map(|pod| pod.name.as_str()).collect()))?;
        return Ok((vec![pod], snapshot.controller(pod)));
    }
    let controller = snapshot.controller_named(namespace, title.into()).with_context(|| {
        let neighbours = snapshot.controllers.keys().filter(|(own, _)| own == namespace);
        missing(neighbours.filter_map(|(_, name)| name.strip_prefix(prefix)).collect())
    })?;
    let own = pods().filter(|pod| pod.controller.as_deref() == Some(title) || snapshot.workload_of(pod) == title);
    Ok((own.collect(), Some(controller)))
}

fn exceptions(applicable: &ApplicableRules) -> Vec<AppliedException> {
    let applied = applicable.exceptions.iter().map(|exception| AppliedException {
        name: exception.name.clone(),
        mode: if exception.mode == Mode::Warn { "warn" } else { "skip" },
        rules: exception.lifted_rules().iter().map(|rule| rule.name()).collect(),
    });
    applied.collect()
}

fn given(applicable: &ApplicableRules) -> Vec<Given> {
    let mut all = Vec::new();
    for constraint in &applicable.placement {
        let (rule, source) = (constraint.requirement.stage().rule(), constraint.source.clone());
        let additions = constraint
            .requirement
            .addition()
            .into_iter()
            .flat_map(|addition| addition.describe())
            .filter(|_| applicable.warning_only(rule).is_none());
        all.extend(additions.map(|message| Given { rule: rule.name(), source: source.clone(), message }));
    }
    all
}

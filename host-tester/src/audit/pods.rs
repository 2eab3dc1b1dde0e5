//! Each Pod: would it be admitted again, and is its Node still the right one?

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    rc::Rc,
};

use anyhow::{Result, anyhow};
use podfence_policy::{
    FindingType, ReportedFinding, Workload,
    internal::{Exemption, NamespaceRules, Standing},
    settings::{Exception, Mode, Rule},
};
use podfence_preview::{User, create_request, json, nodes::Node, owned_pod_of, workload_of};
use serde::Serialize;
use serde_json::Value;

use super::{Audit, Finding, Kind, Results, snapshot::Pod};
use crate::engine::Explain;

/// A Pod on a Node where it does not belong.
pub struct MisplacedPod<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
    /// The exception under which its placement is not enforced yet.
    pub warning_only: Option<&'a Exception>,
}

/// Pods that an exception spares some rules.
#[derive(Serialize)]
pub struct Excepted {
    pub namespace: String,
    pub workload: String,
    pub exception: String,
    pub rules: Vec<&'static str>,
    /// The exception is for certain users, and nobody knows who sent these Pods.
    pub unverified: bool,
    pub pods: Vec<String>,
}

/// What the policy says to a Pod that is created now: its violations, or else its edits.
pub enum Verdict {
    Refused(Vec<ReportedFinding>),
    Admitted(Vec<ReportedFinding>),
}

/// One thing that is wrong with one Pod.
struct Problem<'a> {
    kind: Kind,
    /// What Pods must share to be reported together.
    identity: Vec<String>,
    message: String,
    warning_only: Option<&'a Exception>,
}

impl Audit<'_> {
    /// Judges a stored Pod that `controller` made, or an unknown user; or judges a controller by the Pod
    /// that it would create. Also gives the Pod as admitted.
    pub(super) fn judge(
        &self,
        object: &str,
        namespace: &str,
        controller: Option<Workload>,
    ) -> Result<(Verdict, Value)> {
        let mut pod = json::parse(object)?;
        if workload_of(&pod).is_some() {
            pod = owned_pod_of(&pod, namespace).map_err(|cause| anyhow!(cause))?;
        }
        let mut request = create_request(pod, namespace, &controller.map_or(User::AUDIT, User::controller_of));
        let mut reply = self.engine.review(&request.to_string(), &self.lookup, Explain::Yes)?;
        let admitted =
            reply.mutated_object.map_or_else(|| Ok(request["object"].take()), |pod| json::parse(pod.get()))?;
        reply.findings.retain(|finding| finding.kind != FindingType::Warning);
        let verdict = if reply.accepted { Verdict::Admitted } else { Verdict::Refused };
        Ok((verdict(reply.findings), admitted))
    }
}

/// Replicas share their JSON, and so each answer about it.
struct Shared<'a, T>(HashMap<(&'a str, &'a str, Option<&'static str>), Rc<T>>);

impl<'a, T> Shared<'a, T> {
    fn get(
        &mut self,
        json: &'a str,
        pod: &'a Pod,
        by: Option<Workload>,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<Rc<T>> {
        Ok(match self.0.entry((json, &pod.namespace, by.map(Workload::controller))) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(Rc::new(find()?)).clone(),
        })
    }
}

pub fn check<'a>(audit: &Audit<'a>) -> Result<Results<'a>> {
    let (mut verdicts, mut standings) = (Shared(HashMap::new()), Shared(HashMap::new()));
    let (mut findings, mut excepted, mut misplaced) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for pod in &audit.snapshot.pods {
        let Some(namespace) = audit.namespaces.get(pod.namespace.as_str()) else { continue };
        let controller = audit.snapshot.controller(pod);
        let sender = controller.map(|controller| controller.kind);
        if sender.is_some_and(|kind| Exemption::covers_controller(&audit.policy.settings().exempt, kind)) {
            continue;
        }
        let standing = standings.get(&pod.json, pod, sender, || {
            Standing::of_pod(&namespace.rules, &pod.json, sender).map_err(|cause| anyhow!("Pod {}: {cause}", pod.name))
        })?;
        let mut verdict_on =
            |json| verdicts.get(json, pod, sender, || Ok(audit.judge(json, &pod.namespace, sender)?.0));
        let planned = controller.map(|controller| verdict_on(&controller.json)).transpose()?;
        let restart = at_restart(pod, &*verdict_on(&pod.json)?, planned.as_deref(), &standing);

        let node = audit.snapshot.nodes.get(&pod.node);
        let on_node = node.map(|node| misplacements(audit, &namespace.rules, &standing, node)).unwrap_or_default();
        if let Some(node) = node.filter(|_| !on_node.is_empty()) {
            let warning_only = standing.warning_only(Rule::Placement).or(standing.warning_only(Rule::Tolerations));
            misplaced.push(MisplacedPod { pod, node, warning_only });
        }

        let workload = audit.snapshot.workload_of(pod);
        for problem in on_node.into_iter().chain(restart) {
            let exception = problem.warning_only.map(|exception| &exception.name);
            let key = (&pod.namespace, workload.clone(), problem.kind, problem.identity.clone(), exception);
            let first = || (problem.to_finding(pod, &workload, &standing), BTreeSet::new(), BTreeSet::new());
            let (_, pods, nodes) = findings.entry(key).or_insert_with(first);
            pods.insert(pod.name.clone());
            nodes.extend(matches!(problem.kind, Kind::Misplaced | Kind::Trespassing).then(|| pod.node.clone()));
        }
        for exception in standing.exceptions.iter().filter(|exception| exception.mode == Mode::Skip) {
            let first = || Excepted {
                namespace: pod.namespace.clone(),
                workload: workload.clone(),
                exception: exception.name.clone(),
                rules: exception.lifted_rules().iter().map(|rule| rule.name()).collect(),
                unverified: exception.has_who() && sender.is_none(),
                pods: Vec::new(),
            };
            let listed = excepted.entry((&pod.namespace, workload.clone(), &exception.name)).or_insert_with(first);
            listed.pods.push(pod.name.clone());
        }
    }
    let findings = findings.into_values().map(|(finding, pods, nodes)| Finding {
        pods: pods.into_iter().collect(),
        nodes: nodes.into_iter().collect(),
        ..finding
    });
    misplaced.sort_by_key(|misplaced| (&misplaced.pod.namespace, &misplaced.pod.name));
    Ok(Results { findings: findings.collect(), excepted: excepted.into_values().collect(), misplaced })
}

impl Problem<'_> {
    fn to_finding(&self, pod: &Pod, workload: &str, standing: &Standing) -> Finding {
        let mut finding = Finding::new(self.kind, Some(&pod.namespace), self.message.clone());
        finding.workload = Some(workload.into());
        for Exception { name, .. } in &standing.conceivable {
            finding.message += &format!(" (exception {name:?} may cover it, depending on who sent it)");
        }
        finding.warning_only(self.warning_only)
    }
}

fn misplacements<'a>(
    audit: &Audit,
    namespace: &NamespaceRules,
    standing: &Standing<'a>,
    node: &Node,
) -> Vec<Problem<'a>> {
    let unmet = standing.demands.iter().filter(|demand| !node.meets(demand)).map(|demand| Problem {
        kind: Kind::Misplaced,
        identity: vec![demand.source.clone(), demand.to_string(), node.labels_for(demand)],
        message: format!("{} requires {demand}, but the Node has {}", demand.source, node.labels_for(demand)),
        warning_only: standing.warning_only(Rule::Placement),
    });
    let foreign = audit.foreign_owner(namespace, node).filter(|_| standing.rules.contains(Rule::Tolerations));
    let trespass = foreign.map(|pool| Problem {
        kind: Kind::Trespassing,
        identity: vec![pool.into()],
        message: format!("the Node belongs to exclusive pool {pool:?}"),
        warning_only: standing.warning_only(Rule::Tolerations),
    });
    unmet.chain(trespass).collect()
}

/// A stored Pod carries what yesterday's rules added. That may conflict with today's although its
/// template does not, so the template has the last word where it is known.
fn at_restart<'a>(
    pod: &Pod,
    stored: &Verdict,
    planned: Option<&Verdict>,
    standing: &Standing<'a>,
) -> Option<Problem<'a>> {
    let (kind, behind, message) = match (stored, planned) {
        (_, Some(Verdict::Refused(violations))) => (Kind::Refused, violations, reasons(violations)),
        (Verdict::Refused(violations), None) if pod.controller.is_none() => {
            (Kind::Refused, violations, reasons(violations))
        }
        (Verdict::Refused(violations), None) => {
            let doubt = "judged by the stored Pod, which earlier rules may have changed: its template is unknown";
            (Kind::Refused, violations, format!("{} ({doubt})", reasons(violations)))
        }
        (Verdict::Refused(violations), Some(Verdict::Admitted(edits))) if edits.is_empty() => {
            (Kind::Changed, violations, "would lose what today's rules forbid, which its template does not have".into())
        }
        (Verdict::Admitted(edits), _) if edits.is_empty() => return None,
        (Verdict::Refused(_), Some(Verdict::Admitted(edits))) | (Verdict::Admitted(edits), _) => {
            let each: Vec<_> = edits.iter().map(|edit| format!("{} ({})", edit.message, edit.source)).collect();
            (Kind::Changed, edits, format!("would get {}", each.join("; ")))
        }
    };
    let warning_only = |finding: &ReportedFinding| {
        Rule::ALL.iter().find(|rule| rule.name() == finding.rule).and_then(|rule| standing.warning_only(*rule))
    };
    Some(Problem {
        kind,
        identity: behind.iter().flat_map(|finding| [finding.rule.clone(), finding.source.clone()]).collect(),
        message,
        // One enforced rule among them is enough to change the Pod's fate.
        warning_only: behind.iter().map(warning_only).reduce(Option::and).flatten(),
    })
}

pub fn reasons(violations: &[ReportedFinding]) -> String {
    violations.iter().map(|violation| violation.message.as_str()).collect::<Vec<_>>().join(". ")
}

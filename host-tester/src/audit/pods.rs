//! Each Pod: would it be admitted again, and is its Node still the right one?

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use anyhow::{Result, anyhow};
use podfence_policy::{Change, Placement};
use podfence_preview::{User, create_request, json, nodes::Node, pod_of, workload_of};
use serde_json::Value;

use super::{Audit, Finding, Kind, snapshot::Pod};
use crate::engine::Explain;

/// A Pod on a Node where it does not belong.
pub struct MisplacedPod<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
}

/// What the policy says to a Pod that is created now.
pub enum Verdict {
    Exempt,
    Refused(String),
    Admitted(Vec<Change>),
}

impl Audit<'_> {
    /// Judges a stored Pod as Kubewarden's audit would, or a controller by the Pod that it would
    /// create. Also gives the Pod as admitted.
    pub(super) fn judge(&self, object: &str, namespace: &str) -> Result<(Verdict, Value)> {
        let object = json::parse(object)?;
        let (pod, user) = match workload_of(&object) {
            Some(workload) => {
                (pod_of(&object, namespace).map_err(|cause| anyhow!(cause))?, User::controller_of(workload))
            }
            None => (object, User::AUDIT),
        };
        let mut request = create_request(pod, namespace, &user);
        let reply = self.engine.review(&request.to_string(), &self.namespaces, Explain::Yes)?;
        let admitted =
            reply.mutated_object.map_or_else(|| Ok(request["object"].take()), |pod| json::parse(pod.get()))?;
        let verdict = match reply.audit_annotations {
            _ if !reply.accepted => Verdict::Refused(reply.message.unwrap_or_default()),
            Some(annotations) if annotations.contains_key("exempt") => Verdict::Exempt,
            _ => Verdict::Admitted(reply.changes),
        };
        Ok((verdict, admitted))
    }
}

pub fn check<'a>(audit: &Audit<'a>) -> Result<(Vec<Finding>, Vec<MisplacedPod<'a>>)> {
    let mut verdicts = HashMap::new();
    let mut verdict_on = |json: &'a str, namespace: &'a str| -> Result<Rc<Verdict>> {
        Ok(match verdicts.entry((json, namespace)) {
            std::collections::hash_map::Entry::Occupied(known) => Rc::clone(known.get()),
            std::collections::hash_map::Entry::Vacant(unknown) => {
                unknown.insert(Rc::new(audit.judge(json, namespace)?.0)).clone()
            }
        })
    };
    let mut grouped = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    let mut misplaced = Vec::new();
    for pod in &audit.snapshot.pods {
        let Some(placement) = audit.placements.get(pod.namespace.as_str()) else { continue };
        let planned =
            audit.snapshot.template_of(pod).map(|template| verdict_on(template, &pod.namespace)).transpose()?;
        if let Some(Verdict::Exempt) = planned.as_deref() {
            continue;
        }
        let node = audit.snapshot.nodes.get(&pod.node);
        let misplacements = node.map(|node| misplacements(audit, placement, node)).unwrap_or_default();
        misplaced.extend(node.filter(|_| !misplacements.is_empty()).map(|node| MisplacedPod { pod, node }));

        let mut restart = at_restart(&*verdict_on(&pod.json, &pod.namespace)?, planned.as_deref());
        if let (Some((Kind::Refused, reason)), None, Some(_)) = (&mut restart, &planned, &pod.controller) {
            *reason += " (judged by the stored Pod, which earlier rules may have changed: its template is unknown)";
        }
        for (kind, message) in misplacements.into_iter().chain(restart) {
            let (pods, nodes) =
                grouped.entry((&pod.namespace, audit.snapshot.workload_of(pod), kind, message)).or_default();
            pods.insert(&pod.name);
            nodes.extend(node.map(|node| &node.name).filter(|_| matches!(kind, Kind::Misplaced | Kind::Trespassing)));
        }
    }
    let findings = grouped.into_iter().map(|((namespace, workload, kind, message), (pods, nodes))| Finding {
        workload: Some(workload),
        pods: pods.into_iter().cloned().collect(),
        nodes: nodes.into_iter().cloned().collect(),
        ..Finding::new(kind, Some(namespace), message)
    });
    misplaced.sort_by_key(|misplaced| (&misplaced.pod.namespace, &misplaced.pod.name));
    Ok((findings.collect(), misplaced))
}

fn misplacements(audit: &Audit, placement: &Placement, node: &Node) -> Vec<(Kind, String)> {
    let unmet = placement.demands.iter().filter(|demand| !node.meets(demand)).map(|demand| {
        (Kind::Misplaced, format!("{} requires {demand}, but the Node has {}", demand.source, node.labels_for(demand)))
    });
    let foreign = audit.foreign_owner(placement, node);
    unmet
        .chain(foreign.map(|pool| (Kind::Trespassing, format!("the Node belongs to exclusive pool {:?}", pool.name))))
        .collect()
}

/// A stored Pod carries what yesterday's rules added. That may conflict with today's although its
/// template does not, so the template has the last word where it is known.
fn at_restart(stored: &Verdict, planned: Option<&Verdict>) -> Option<(Kind, String)> {
    let gains = |changes: &[Change]| {
        let each = changes.iter().map(|change| format!("{} ({})", change.what, change.cause));
        format!("would get {}", each.collect::<Vec<_>>().join("; "))
    };
    match (stored, planned) {
        (_, Some(Verdict::Refused(reason))) | (Verdict::Refused(reason), None) => Some((Kind::Refused, reason.clone())),
        (Verdict::Refused(_), Some(Verdict::Admitted(changes))) if changes.is_empty() => {
            Some((Kind::Changed, "would lose what today's rules forbid, which its template does not have".into()))
        }
        (Verdict::Refused(_), Some(Verdict::Admitted(changes))) | (Verdict::Admitted(changes), _) => {
            (!changes.is_empty()).then(|| (Kind::Changed, gains(changes)))
        }
        _ => None,
    }
}

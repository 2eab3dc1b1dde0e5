//! Node agents, such as a volume driver, that a pool's taint pushes off the Nodes on which they run today.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Error, Result};
use podfence_model::nodes::Needs;
use podfence_policy::{Taint, constraints::ApplicableRules, kubernetes::tolerations::describe, settings::Rule};

use super::{Audit, Finding, Kind, replay::pod_in};
use crate::reader::objects::Pod;

/// Each by its namespace and its name.
pub type PodNames<'a> = BTreeSet<(&'a str, &'a str)>;

/// Also returns the Pods that would go. Exempt namespaces count, as a taint spares nobody.
pub fn check<'a>(audit: &Audit<'a>) -> Result<(Vec<Finding>, PodNames<'a>)> {
    let (snapshot, mut agents) = (audit.snapshot, BTreeMap::<_, Vec<&Pod>>::new());
    for pod in snapshot.pods().filter(|pod| pod.is_agent() && !pod.is_terminating) {
        agents.entry((pod.namespace.as_str(), snapshot.workload_of(pod))).or_default().push(pod);
    }
    let mut shares_of_node = HashMap::<_, BTreeSet<_>>::new();
    for (position, share) in audit.owners.shares.iter().enumerate().filter(|_| !agents.is_empty()) {
        for place in [share.exclusive_places(&audit.fleet), share.labelled(&audit.fleet)].concat() {
            shares_of_node.entry(place.node.name.as_str()).or_default().insert(position);
        }
    }

    let (mut findings, mut lost) = (Vec::new(), BTreeSet::new());
    for ((namespace, workload), pods) in agents {
        let controller = snapshot.controller(pods[0]);
        let json = controller.map_or(&pods[0].json, |it| &it.json);
        // The controller chooses Nodes by the template, whatever admission adds to its Pods.
        let needs = Needs::of(&pod_in(json, namespace)?.0).map_err(Error::msg)?;
        let is_chosen = audit.only.as_ref().is_none_or(|only| only.matches(namespace));
        let is_judged = audit.judged(namespace).is_some();
        let applicable =
            is_judged.then(|| audit.rules_for(namespace, json, controller.map(|it| it.kind))).transpose()?;

        let mut by_pool = BTreeMap::<_, Loss>::new();
        for pod in pods {
            let Some(node) = snapshot.nodes.get(&pod.node) else { continue };
            // One that is misplaced has to go anyway.
            if applicable.iter().flat_map(|it| &it.demands).any(|demand| !node.meets(demand)) {
                continue;
            }
            // The agents on a chosen namespace's Nodes matter to it, wherever they live.
            let shares = shares_of_node.get(node.name.as_str()).into_iter().flatten();
            for &position in shares.filter(|position| is_chosen || audit.chosen_shares.contains(position)) {
                let pool = &audit.owners.shares[position].pool;
                let key = (&pool.name, audit.wave_ahead_of(position).map(|exception| &exception.name));
                let is_tolerated = |taint: &Taint| needs.tolerations().iter().any(|own| taint.is_tolerated_by(own));
                for taint in pool.taints.iter().filter(|taint| taint.repels() && !is_tolerated(taint)) {
                    let loss = by_pool.entry(key).or_insert_with(|| Loss { position, ..Loss::default() });
                    loss.taints.insert(taint);
                    loss.pods.insert(&pod.name, &node.name);
                    lost.insert((namespace, pod.name.as_str()));
                }
            }
        }
        findings
            .extend(by_pool.into_values().map(|loss| loss.finding(audit, namespace, &workload, applicable.as_ref())));
    }
    Ok((findings, lost))
}

/// What one agent loses to the shares of one pool that are in the same wave.
#[derive(Default)]
struct Loss<'a> {
    /// That of one of the pool's shares.
    position: usize,
    taints: BTreeSet<&'a Taint>,
    /// Each with its Node.
    pods: BTreeMap<&'a String, &'a String>,
}

impl Loss<'_> {
    fn finding(self, audit: &Audit, namespace: &str, workload: &str, applicable: Option<&ApplicableRules>) -> Finding {
        let share = &audit.owners.shares[self.position];
        let is_member = audit.judged(namespace).is_some_and(|it| audit.owners.is_held_by(self.position, &it.rules));
        let toleration = |taint: &&Taint| {
            let mut toleration = taint.toleration();
            if share.written.has_variables() && !is_member {
                (toleration.operator, toleration.value) = (Some("Exists".into()), None);
            }
            describe(&toleration)
        };
        let tolerations = Vec::from_iter(BTreeSet::from_iter(self.taints.iter().map(toleration))).join(" and ");
        let mut message = format!(
            "this node agent does not tolerate the taint of pool {:?}, which pushes it off these Nodes; to keep it there, \
             add the toleration {tolerations} to its template",
            share.pool.name
        );
        if share.pool.exclusive && !is_member && applicable.is_some_and(|it| it.is_held_to(Rule::Tolerations)) {
            let (name, condition) = match workload.split_once('/').unwrap_or_default() {
                ("DaemonSet", name) => (name, format!("daemonSets: [{name}]")),
                (_, name) => (name, "podSelector: {matchLabels: <its Pods' labels>}".into()),
            };
            message += &format!(
                ", and the exception {{name: {name}, namespaces: [{namespace}], {condition}, rules: [placement, tolerations]}}"
            );
        }
        let finding = Finding {
            workload: Some(workload.into()),
            pods: self.pods.keys().map(|name| name.to_string()).collect(),
            ..Finding::new(Kind::Uncovered, Some(namespace), message)
        };
        finding.on_nodes(BTreeSet::from_iter(self.pods.into_values())).warning_only(audit.wave_ahead_of(self.position))
    }
}

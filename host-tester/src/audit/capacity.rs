//! The rules against the Nodes and volumes that exist, whether or not any Pod runs yet.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use podfence_policy::{
    Demand, Labels,
    internal::about_namespace,
    settings::{Pool, Rule, ZONE_ID_LABEL, ZONE_LABEL},
};
use podfence_preview::nodes::Node;

use super::{Audit, AuditedNamespace, Finding, Kind, snapshot::Volume, some_of};

pub fn check(audit: &Audit) -> Result<Vec<Finding>> {
    let nodes: Vec<&Node> = audit.snapshot.nodes.values().collect();
    let mut findings = Vec::new();
    // Without Nodes in a dump, everything would be unsatisfiable.
    if !nodes.is_empty() {
        findings.extend(audit.policy.settings().pools.iter().flat_map(|pool| check_pool(pool, &nodes)));
        findings.extend(unsatisfiable_namespaces(audit, &nodes));
    }
    for (name, namespace) in &audit.namespaces {
        let problems = about_namespace(&namespace.rules)?.into_iter();
        findings.extend(problems.map(|problem| Finding::new(Kind::Malformed, Some(name), problem)));
    }
    let zone_ids =
        nodes.iter().filter_map(|node| node.labels.get(ZONE_LABEL).zip(node.labels.get(ZONE_ID_LABEL))).collect();
    for ((namespace, claim), volume) in &audit.snapshot.volumes {
        let Some(AuditedNamespace { standing, .. }) = audit.namespaces.get(namespace.as_str()) else { continue };
        if let Some(problem) = outside_zones(volume, &standing.demands, &zone_ids) {
            let message = format!("PersistentVolume {} of claim {claim} {problem}", volume.name);
            findings.push(
                Finding::new(Kind::Volume, Some(namespace), message)
                    .warning_only(standing.warning_only(Rule::Placement)),
            );
        }
    }
    Ok(findings)
}

/// Those with its labels or one of its taints. A zone alone does not make a Node the pool's.
pub fn nodes_of<'a>(pool: &Pool, nodes: impl Iterator<Item = &'a Node>) -> Vec<&'a Node> {
    let demand = Demand::of_pool(pool);
    let has_affinity = pool.node_affinity.required_during_scheduling_ignored_during_execution.is_some();
    let is_labelled = !demand.selector.is_empty() || has_affinity;
    nodes
        .filter(|node| {
            (is_labelled && node.meets(&demand)) || pool.taints.iter().any(|taint| node.taints.contains(taint))
        })
        .collect()
}

fn check_pool(pool: &Pool, nodes: &[&Node]) -> Vec<Finding> {
    let demand = Demand::of_pool(pool);
    let mut problems: Vec<_> = unmet(&[&demand], nodes).into_iter().collect();
    // One zone with Nodes would hide a typo in the others.
    for (label, zones) in [(ZONE_LABEL, &pool.zones), (ZONE_ID_LABEL, &pool.zone_ids)] {
        let is_empty = |zone: &&String| !nodes.iter().any(|node| node.labels.get(label) == Some(zone));
        let empty: Vec<_> = zones.iter().filter(is_empty).collect();
        if problems.is_empty() && !empty.is_empty() {
            problems.push(format!(
                "{} lists zone {}, where there is no Node; {}",
                demand.source,
                some_of(empty),
                existing(label, nodes)
            ));
        }
    }
    let mut findings: Vec<_> =
        problems.into_iter().map(|message| Finding::new(Kind::Unsatisfiable, None, message)).collect();

    let own = if pool.exclusive { nodes_of(pool, nodes.iter().copied()) } else { Vec::new() };
    for taint in pool.taints.iter().filter(|taint| taint.repels()) {
        let lacking: Vec<_> =
            own.iter().filter(|node| !node.taints.contains(taint)).map(|node| node.name.clone()).collect();
        if !lacking.is_empty() {
            let message = format!(
                "Nodes of exclusive {} lack the taint {taint}, which is what keeps other Pods off",
                demand.source
            );
            findings.push(Finding { nodes: lacking, ..Finding::new(Kind::Untainted, None, message) });
        }
    }
    findings
}

fn unsatisfiable_namespaces(audit: &Audit, nodes: &[&Node]) -> Vec<Finding> {
    // Thousands of namespaces share a few placements.
    let mut is_met = HashMap::new();
    let mut findings = Vec::new();
    for (name, AuditedNamespace { standing, .. }) in &audit.namespaces {
        let demands: Vec<_> = standing.demands.iter().collect();
        let key: Vec<_> = demands.iter().map(|demand| format!("{:?}{:?}", demand.selector, demand.terms)).collect();
        if !*is_met.entry(key).or_insert_with(|| unmet(&demands, nodes).is_none()) {
            let finding = unmet(&demands, nodes).map(|message| Finding::new(Kind::Unsatisfiable, Some(name), message));
            findings.extend(finding.map(|finding| finding.warning_only(standing.warning_only(Rule::Placement))));
        }
    }
    findings
}

/// If no Node meets all the demands: what they are, and which values do exist.
fn unmet(demands: &[&Demand], nodes: &[&Node]) -> Option<String> {
    if nodes.iter().any(|node| demands.iter().all(|demand| node.meets(demand))) {
        return None;
    }
    let wanted: Vec<_> = demands.iter().map(|demand| format!("{demand} ({})", demand.source)).collect();
    let keys: BTreeSet<_> = demands.iter().flat_map(|demand| demand.keys()).collect();
    let existing: String = keys.into_iter().map(|key| format!("; {}", existing(key, nodes))).collect();
    Some(format!("no Node satisfies {}{existing}", wanted.join(" and ")))
}

fn existing(key: &str, nodes: &[&Node]) -> String {
    let values: BTreeSet<_> = nodes.iter().filter_map(|node| node.labels.get(key)).collect();
    if values.is_empty() {
        format!("no Node has the label {key}")
    } else {
        format!("Nodes have {key} = {}", some_of(values))
    }
}

/// CSI drivers name the zone under keys of their own, such as `topology.ebs.csi.aws.com/zone`.
fn outside_zones(volume: &Volume, demands: &[Demand], zone_ids: &BTreeMap<&String, &String>) -> Option<String> {
    let requirements = volume.reach.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
    let zonal = requirements.filter(|wanted| wanted.key.ends_with("/zone") && wanted.operator == "In");
    // Azure writes an empty zone for a disk that has none.
    let zones: BTreeSet<_> =
        zonal.flat_map(|wanted| wanted.values.iter().flatten()).filter(|zone| !zone.is_empty()).collect();
    let labels_in = |zone: &String| -> Labels {
        let id = zone_ids.get(zone).map(|id| (ZONE_ID_LABEL.into(), id.to_string()));
        [(ZONE_LABEL.into(), zone.clone())].into_iter().chain(id).collect()
    };
    let excludes =
        |demand: &&Demand| !zones.is_empty() && !zones.iter().any(|zone| demand.is_open_to(&labels_in(zone)));
    let demand = demands.iter().find(excludes)?;
    Some(format!("is in zone {}, but {} requires {demand}", some_of(&zones), demand.source))
}

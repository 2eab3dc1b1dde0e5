//! The rules against the Nodes and volumes that exist, whether or not any Pod runs yet.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use podfence_policy::{
    Demand, Labels,
    settings::{Rule, ZONE_ID_LABEL, ZONE_LABEL},
};
use podfence_preview::text::some_of;

use super::{Audit, AuditedNamespace, Finding, Kind, fleet::Fleet, owners::Share, snapshot::Volume};

pub fn check(audit: &Audit) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    // Without Nodes in a dump, everything would be unsatisfiable.
    if !audit.fleet.places.is_empty() {
        let mut supply = Supply { fleet: &audit.fleet, known: HashMap::new() };
        let chosen = audit.is_partial.then(|| audit.owners.shares_of(audit.namespaces.keys().copied()));
        for (position, share) in audit.owners.shares.iter().enumerate() {
            if chosen.as_ref().is_none_or(|chosen| chosen.contains(&position)) {
                findings.extend(check_pool(share, &mut supply));
            }
        }
        for (name, AuditedNamespace { standing, .. }) in &audit.namespaces {
            let unmet = supply.unmet(&standing.demands.iter().collect::<Vec<_>>());
            let finding = unmet.map(|message| Finding::new(Kind::Unsatisfiable, Some(name), message));
            findings.extend(finding.map(|finding| finding.warning_only(standing.warning_only(Rule::Placement))));
        }
    }
    for (name, namespace) in &audit.namespaces {
        let problems = namespace.rules.problems()?.into_iter();
        findings.extend(problems.map(|problem| Finding::new(Kind::Malformed, Some(name), problem)));
    }
    let nodes = audit.snapshot.nodes.values();
    let zone_ids = nodes.filter_map(|node| node.labels.get(ZONE_LABEL).zip(node.labels.get(ZONE_ID_LABEL))).collect();
    for ((namespace, claim), volume) in &audit.snapshot.volumes {
        let Some(AuditedNamespace { standing, .. }) = audit.namespaces.get(namespace.as_str()) else { continue };
        if let Some(problem) = outside_zones(volume, &standing.demands, &zone_ids) {
            let message = format!("PersistentVolume {} of claim {claim} {problem}", volume.name);
            let finding = Finding::new(Kind::Volume, Some(namespace), message);
            findings.push(finding.warning_only(standing.warning_only(Rule::Placement)));
        }
    }
    Ok(findings)
}

/// Remembers which demands are met: thousands of namespaces share a few.
struct Supply<'a, 'f> {
    fleet: &'a Fleet<'f>,
    known: HashMap<String, bool>,
}

impl Supply<'_, '_> {
    fn meets(&mut self, demands: &[&Demand]) -> bool {
        let key = demands.iter().map(|demand| format!("{:?}{:?}", demand.selector, demand.terms)).collect();
        *self.known.entry(key).or_insert_with(|| self.fleet.meeting(demands).next().is_some())
    }

    /// If no Node meets all the demands: what they are, and which values do exist.
    fn unmet(&mut self, demands: &[&Demand]) -> Option<String> {
        if self.meets(demands) {
            return None;
        }
        let wanted: Vec<_> = demands.iter().map(|demand| format!("{demand} ({})", demand.source)).collect();
        let keys: BTreeSet<_> = demands.iter().flat_map(|demand| demand.keys()).collect();
        let existing: String = keys.into_iter().map(|key| format!("; {}", self.fleet.existing(key))).collect();
        Some(format!("no Node satisfies {}{existing}", wanted.join(" and ")))
    }
}

fn check_pool(share @ Share { pool, written, .. }: &Share, supply: &mut Supply) -> Vec<Finding> {
    let (demand, fleet) = (share.demand(), supply.fleet);
    let source = &demand.source;
    if let Some(message) = supply.unmet(&[&demand]) {
        // A tenant's own share is reported with its namespaces.
        let is_news = !written.has_variables() || written.on_request.is_some();
        return Vec::from_iter(is_news.then(|| Finding::new(Kind::Unsatisfiable, None, message)));
    }
    let mut findings = Vec::new();
    // One zone with Nodes would hide a typo in the others.
    for (label, zones) in [(ZONE_LABEL, &pool.zones), (ZONE_ID_LABEL, &pool.zone_ids)] {
        let in_zone = |zone: &String| Demand { selector: [(label.into(), zone.clone())].into(), ..Demand::default() };
        let empty: Vec<_> = zones.iter().filter(|zone| !supply.meets(&[&in_zone(zone)])).collect();
        if !empty.is_empty() {
            let message =
                format!("{source} lists zone {}, where there is no Node; {}", some_of(empty), fleet.existing(label));
            findings.push(Finding::new(Kind::Unsatisfiable, None, message));
        }
    }

    let repelling = || pool.taints.iter().zip(&written.taints).filter(|(taint, _)| taint.repels());
    let mut own = Vec::new();
    if pool.exclusive {
        let marks = repelling().filter(|(taint, as_written)| (taint != as_written) == written.has_variables());
        own.extend(marks.flat_map(|(taint, _)| fleet.with_taint(taint)).chain(share.labelled(fleet)));
    }
    for taint in &pool.taints {
        let lacking =
            own.iter().map(|place| place.node()).filter(|node| taint.repels() && !node.taints.contains(taint));
        let lacking: BTreeSet<_> = lacking.map(|node| node.name.clone()).collect();
        let message = if !lacking.is_empty() {
            format!("Nodes of exclusive {source} lack the taint {taint}, which is what keeps other Pods off")
        } else if fleet.with_taint(taint).next().is_none() {
            format!("no Node has the taint {taint} of {source}")
        } else {
            continue;
        };
        findings.push(Finding { nodes: lacking.into_iter().collect(), ..Finding::new(Kind::Untainted, None, message) });
    }
    findings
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

//! The rules against the Nodes and Namespaces that exist, whether or not any Pod runs yet.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use podfence_model::{Fleet, Share, text::some_of};
use podfence_policy::{
    Demand,
    settings::{Rule, ZONE_ID_LABEL, ZONE_LABEL},
};

use super::{Audit, AuditedNamespace, Finding, Kind};

pub fn check(audit: &Audit) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    // Without Nodes in a dump, everything would be unsatisfiable.
    if !audit.fleet.places.is_empty() {
        let mut supply = Supply { fleet: &audit.fleet, known: HashMap::new() };
        audit.shares().for_each(|(_, share)| findings.extend(check_pool(share, &mut supply)));
        for (name, AuditedNamespace { applicable, .. }) in &audit.namespaces {
            let finding = supply.unmet(Some(name), &Vec::from_iter(&applicable.demands));
            findings.extend(finding.map(|finding| finding.warning_only(applicable.warning_only(Rule::Placement))));
        }
    }
    for (name, namespace) in &audit.namespaces {
        let problems = namespace.rules.problems()?.into_iter();
        findings.extend(problems.map(|problem| Finding::new(Kind::Malformed, Some(name), problem)));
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
    fn unmet(&mut self, namespace: Option<&str>, demands: &[&Demand]) -> Option<Finding> {
        if self.meets(demands) {
            return None;
        }
        let wanted: Vec<_> = demands.iter().map(|demand| format!("{demand} ({})", demand.source)).collect();
        let keys: BTreeSet<_> = demands.iter().flat_map(|demand| demand.keys()).collect();
        let existing: String = keys.into_iter().map(|key| format!("; {}", self.fleet.existing(key))).collect();
        let message = format!("no Node satisfies {}{existing}", wanted.join(" and "));
        Some(Finding { about_others: existing, ..Finding::new(Kind::Unsatisfiable, namespace, message) })
    }
}

fn check_pool(share @ Share { pool, written, .. }: &Share, supply: &mut Supply) -> Vec<Finding> {
    let (demand, fleet) = (share.demand(), supply.fleet);
    let source = &demand.source;
    if let Some(finding) = supply.unmet(None, &[&demand]) {
        // A tenant's own share is reported with its namespaces.
        let is_news = !written.has_variables() || written.on_request.is_some();
        return Vec::from_iter(is_news.then_some(finding));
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
    findings
}

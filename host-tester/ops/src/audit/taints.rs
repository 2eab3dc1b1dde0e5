//! Whether the Nodes of each pool have both its labels and its taints.

use std::collections::{BTreeMap, BTreeSet};

use podfence_model::{Fleet, Place, Share};
use podfence_policy::{
    Demand, Taint,
    settings::{Exception, variables::is_variable},
};

use super::{Audit, Finding, Kind};

/// What the shares that a Node is wrong for make of that.
#[derive(Clone, Copy)]
struct Stake<'a> {
    is_chosen: bool,
    wave: Option<&'a Exception>,
}

impl Stake<'_> {
    /// A Node that is wrong for two tenants can wait only while both do.
    fn and(self, other: Self) -> Self {
        Self { is_chosen: self.is_chosen || other.is_chosen, wave: other.wave.and(self.wave) }
    }
}

pub fn check<'a>(audit: &Audit<'a>) -> Vec<Finding> {
    let (fleet, mut findings) = (&audit.fleet, Vec::new());
    let mut by_node = BTreeMap::new();
    let mut note = |share: &Share, faults: Vec<(Place<'a>, Taint)>, stake: Stake<'a>| {
        for (place, taint) in faults {
            let message = format!(
                "Nodes have the taint {taint} but {}, so they are of no use to any member of exclusive {}; correct the \
                 label or the taint",
                place.node.labels_for(&share.marks()),
                share.demand().source
            );
            let (_, known) = by_node.entry(place.node.name.as_str()).or_insert((message, stake));
            *known = known.and(stake);
        }
    };
    let mut by_pool = BTreeMap::new();
    for (position, share) in audit.owners.shares.iter().enumerate().filter(|(_, share)| share.pool.exclusive) {
        let stake = Stake { is_chosen: audit.chosen_shares.contains(&position), wave: audit.wave_ahead_of(position) };
        note(share, disagreeing(share, fleet), stake);
        let (_, of_all) = by_pool.entry(&share.pool.name).or_insert((share, stake));
        *of_all = of_all.and(stake);
    }
    by_pool.into_values().for_each(|(share, of_all)| note(share, without_a_tenants_label(share, fleet), of_all));
    by_node.retain(|_, (_, stake)| stake.is_chosen);

    let (mislabelled, mut alike) = (BTreeSet::from_iter(by_node.keys().copied()), BTreeMap::new());
    for (node, (message, Stake { wave, .. })) in by_node {
        alike.entry((message, wave.map(|exception| &exception.name))).or_insert((wave, Vec::new())).1.push(node);
    }
    for ((message, _), (wave, nodes)) in alike {
        findings.push(Finding::new(Kind::Mislabelled, None, message).on_nodes(nodes).warning_only(wave));
    }
    for (position, share) in audit.shares() {
        let lacking = untainted(share, fleet, &mislabelled).into_iter();
        findings.extend(lacking.map(|finding| finding.warning_only(audit.wave_ahead_of(position))));
    }
    findings
}

/// The places that have the share's taint without its labels, or its labels with another value of its taint.
fn disagreeing<'f>(share: &Share, fleet: &Fleet<'f>) -> Vec<(Place<'f>, Taint)> {
    let (marks, labelled, mut found) = (share.marks(), share.labelled(fleet), Vec::new());
    for own in share.own_taints() {
        found.extend(fleet.with_taint(own).filter(|place| !place.meets(&[&marks])).map(|place| (place, own.clone())));
        for place in &labelled {
            let is_anothers = |taint: &&Taint| taint.key == own.key && taint.effect == own.effect && *taint != own;
            found.extend(place.node.taints.iter().find(is_anothers).map(|taint| (*place, taint.clone())));
        }
    }
    found
}

/// Where tenants have one taint in common, the places that have it and no label that says whose they are.
fn without_a_tenants_label<'f>(share: &Share, fleet: &Fleet<'f>) -> Vec<(Place<'f>, Taint)> {
    let selector = share.written.node_selector.iter().flat_map(|selector| &selector.0);
    let keys = Vec::from_iter(selector.filter(|(_, value)| is_variable(value)).map(|(key, _)| key));
    let lacks_one = |place: &Place| keys.iter().any(|key| !place.has_label(key));
    let common = share.pool.taints.iter().filter(|taint| taint.repels() && share.written.shares_its_taints());
    common.flat_map(|taint| fleet.with_taint(taint).filter(lacks_one).map(|place| (place, taint.clone()))).collect()
}

fn untainted(share: &Share, fleet: &Fleet, mislabelled: &BTreeSet<&str>) -> Vec<Finding> {
    let demand @ Demand { source, .. } = &share.demand();
    // A pool without Nodes is unsatisfiable, and that says it all.
    if fleet.meeting(&[demand]).next().is_none() {
        return Vec::new();
    }
    let own = share.exclusive_places(fleet);
    let of_taint = |taint: &Taint| {
        let nodes = own.iter().map(|place| place.node).filter(|node| taint.repels() && !node.taints.contains(taint));
        let lacking = BTreeSet::from_iter(nodes.map(|node| node.name.as_str()));
        let message = if lacking.is_empty() {
            fleet.with_taint(taint).next().is_none().then(|| format!("no Node has the taint {taint} of {source}"))?
        } else if lacking.is_subset(mislabelled) {
            return None;
        } else if share.pool.reserved_label.is_some() {
            format!(
                "Nodes of exclusive {source} lack the taint {taint}, so only its reserved label keeps other Pods off"
            )
        } else {
            format!("Nodes of exclusive {source} lack the taint {taint}, which is what keeps other Pods off")
        };
        Some(Finding::new(Kind::Untainted, None, message).on_nodes(lacking.difference(mislabelled).copied()))
    };
    share.pool.taints.iter().filter_map(of_taint).collect()
}

//! Pools from the taints that Nodes have, and from the labels that all Pods of a namespace select.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use podfence_policy::{Demand, Labels, Policy, Taint, Workload, kubernetes::tolerations::single_value};
use podfence_preview::{nodes::Needs, text::count};
use serde_json::json;

use super::Commented;
use crate::{
    fleet::{Fleet, is_transient},
    replay::{needs_of, pod_in},
    snapshot::{Snapshot, list},
};

/// These say what a Node is, and not whose.
const PLATFORM_LABELS: [&str; 4] =
    ["kubernetes.io/os", "kubernetes.io/arch", "kubernetes.io/hostname", "beta.kubernetes.io/"];

/// What the Pods of one template, or one Pod, ask of Nodes.
struct Usage<'a> {
    namespace: &'a str,
    needs: Needs,
    /// The extended resources that it requests, whose taints the cloud lets it tolerate.
    devices: Vec<String>,
    /// Empty for a template, which lacks what admission adds.
    nodes: Vec<&'a str>,
    is_template: bool,
}

/// Some Nodes, with the taints that they have and no others do.
struct Fence<'a> {
    taints: Vec<&'a Taint>,
    nodes: BTreeSet<&'a str>,
    /// Those that tolerate it on purpose.
    users: Vec<&'a Usage<'a>>,
}

pub fn draft(snapshot: &Snapshot, exempt: &[&str], follows_annotations: bool) -> Result<Vec<Commented>> {
    let (fleet, usages) = (snapshot.fleet(), usages(snapshot, exempt)?);
    let mut pods_of = BTreeMap::<_, Vec<_>>::new();
    usages
        .iter()
        .filter(|usage| !usage.is_template)
        .for_each(|usage| pods_of.entry(usage.namespace).or_default().push(usage));
    let mut selected: BTreeMap<_, _> = pods_of.iter().map(|(name, pods)| (*name, common_selector(pods))).collect();

    let (mut pools, mut names) = (Vec::new(), HashMap::new());
    let mut name_for = |wish: &str| match *names.entry(wish.to_owned()).and_modify(|count| *count += 1).or_insert(1) {
        1 => wish.to_owned(),
        count => format!("{wish} ({count})"),
    };
    for fence in fences(&fleet, &usages) {
        let members: BTreeSet<_> = fence.users.iter().map(|usage| usage.namespace).collect();
        let (label, taint) = (own_label(&fence, &fleet), fence.taints[0]);
        let name = name_for(if taint.value.is_empty() || taint.value == "true" { &taint.key } else { &taint.value });
        let is_used_by_all = |name: &&str| {
            let tolerates = |usage: &&Usage| {
                fence.taints.iter().all(|it| usage.needs.tolerations().iter().any(|own| it.is_tolerated_by(own)))
            };
            pods_of.get(name).is_some_and(|pods| pods.iter().all(tolerates))
        };
        let is_for_all = !members.is_empty() && members.iter().all(is_used_by_all);

        let mut value = json!({"name": name, "namespaces": if members.is_empty() { exempt[..1].to_vec() } else { Vec::from_iter(members.iter().copied()) }});
        if let Some((key, label)) = &label {
            value["nodeSelector"] = json!({key: label});
            members
                .iter()
                .filter(|_| is_for_all)
                .for_each(|name| selected.entry(name).or_default().retain(|own, _| own != key));
        }
        (value["taints"], value["exclusive"]) = (json!(fence.taints), true.into());
        if !is_for_all {
            value["onRequest"] = json!({});
        }
        let usage = match (members.is_empty(), is_for_all) {
            (true, _) => "No tenant uses them.",
            (_, true) => "All Pods of these namespaces tolerate it.",
            (_, false) => "Some Pods of these namespaces tolerate it.",
        };
        let advice = if label.is_none() && !members.is_empty() {
            " Add a nodeSelector to keep them on those Nodes."
        } else {
            ""
        };
        pools.push(Commented {
            comment: format!("Taint {taint} is on {}. {usage}{advice}", count(fence.nodes.len(), "Node")),
            value,
        });
    }

    let annotations = Policy::new("{}")?;
    let mut by_selector = BTreeMap::<_, Vec<_>>::new();
    for (name, mut selector) in selected {
        let annotated = annotations.placement(name, &*snapshot.namespaces).map_err(anyhow::Error::msg)?.selector;
        selector.retain(|key, _| !(follows_annotations && annotated.contains_key(key)));
        by_selector.entry(selector).or_default().push(name);
    }
    for (selector, members) in by_selector {
        let demand = Demand { selector, ..Demand::default() };
        let Some(wish) = demand.selector.values().next().filter(|_| fleet.meeting(&[&demand]).next().is_some()) else {
            continue;
        };
        let name = name_for(if wish.is_empty() { "labelled" } else { wish });
        let value = json!({"name": name, "namespaces": members, "nodeSelector": demand.selector});
        pools.push(Commented { comment: format!("All Pods of these namespaces select {demand}."), value });
    }
    Ok(pools)
}

/// DaemonSets are left out: a node agent belongs to no pool.
fn usages<'a>(snapshot: &'a Snapshot, exempt: &[&str]) -> Result<Vec<Usage<'a>>> {
    let mut distinct = BTreeMap::<_, Vec<&str>>::new();
    for pod in snapshot.pods.iter().filter(|pod| pod.daemon_set().is_none()) {
        distinct.entry((&pod.namespace, &pod.json, false)).or_default().push(&pod.node);
    }
    for ((namespace, _), controller) in
        snapshot.controllers.iter().filter(|(_, it)| !it.is_retired && it.kind != Workload::DaemonSet)
    {
        distinct.entry((namespace, &controller.json, true)).or_default();
    }
    let mut usages = Vec::new();
    for ((namespace, json, is_template), nodes) in
        distinct.into_iter().filter(|((name, ..), _)| !exempt.contains(&name.as_str()))
    {
        let pod = pod_in(json, namespace)?;
        let requests =
            list(&pod["spec"]["containers"]).flat_map(|it| it["resources"]["requests"].as_object()).flatten();
        let devices = requests.map(|(name, _)| name.clone()).filter(|name| name.contains('/')).collect();
        usages.push(Usage { namespace, needs: needs_of(&pod)?, devices, nodes, is_template });
    }
    Ok(usages)
}

fn fences<'a>(fleet: &Fleet<'a>, usages: &'a [Usage<'a>]) -> Vec<Fence<'a>> {
    let mut nodes_with = BTreeMap::<_, BTreeSet<_>>::new();
    for node in fleet.places.iter().map(|place| place.node()) {
        let lasting = node.taints.iter().filter(|taint| taint.repels() && !is_transient(taint));
        lasting.for_each(|taint| _ = nodes_with.entry(taint).or_default().insert(node.name.as_str()));
    }
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    nodes_with.into_iter().for_each(|(taint, nodes)| grouped.entry(nodes).or_default().push(taint));
    let mut fences: Vec<_> =
        grouped.into_iter().map(|(nodes, taints)| Fence { taints, nodes, users: Vec::new() }).collect();
    fences.sort_by_key(|fence| fence.taints[0]);

    let (mut by_key, mut by_node) = (HashMap::<&str, HashMap<&str, Vec<_>>>::new(), HashMap::<_, Vec<_>>::new());
    for (position, Fence { taints, nodes, .. }) in fences.iter().enumerate() {
        taints.iter().for_each(|it| by_key.entry(&it.key).or_default().entry(&it.value).or_default().push(position));
        nodes.iter().for_each(|node| by_node.entry(*node).or_default().push(position));
    }
    for usage in usages {
        let only_one = |key: &str| {
            by_key.get(key).filter(|values| values.len() == 1).into_iter().flat_map(HashMap::values).flatten()
        };
        let mut entered: HashSet<usize> = usage.devices.iter().flat_map(|device| only_one(device)).copied().collect();
        for toleration in usage.needs.tolerations() {
            // A toleration for many pools makes nobody a member of them all, only of those that it runs in.
            let Some(key) = toleration.key.as_deref().filter(|key| !key.is_empty()) else { continue };
            let named = single_value(toleration).and_then(|value| by_key.get(key)?.get(value)).into_iter().flatten();
            let candidates =
                named.chain(only_one(key)).chain(usage.nodes.iter().filter_map(|node| by_node.get(node)).flatten());
            entered.extend(
                candidates.filter(|at| fences[**at].taints.iter().any(|taint| taint.is_tolerated_by(toleration))),
            );
        }
        entered.into_iter().for_each(|position| fences[position].users.push(usage));
    }
    fences
}

fn common_selector(pods: &[&Usage]) -> Labels {
    let mut common = pods.first().map(|usage| usage.needs.demand().selector.clone()).unwrap_or_default();
    common.retain(|key, value| {
        !PLATFORM_LABELS.iter().any(|prefix| key.starts_with(prefix))
            && pods.iter().all(|usage| usage.needs.demand().selector.get(key) == Some(value))
    });
    common
}

/// A label that exactly the fence's Nodes have, and that all Pods which tolerate it select already.
fn own_label(fence: &Fence, fleet: &Fleet) -> Option<(String, String)> {
    let pods: Vec<_> = fence.users.iter().copied().filter(|usage| !usage.is_template).collect();
    let is_exact = |label: &(String, String)| {
        let demand = Demand { selector: [label.clone()].into(), ..Demand::default() };
        let demands = [&demand];
        let labelled = fleet.meeting(&demands).take(fence.nodes.len() + 1).map(|place| place.node().name.as_str());
        labelled.collect::<BTreeSet<_>>() == fence.nodes
    };
    common_selector(&pods).into_iter().find(is_exact)
}

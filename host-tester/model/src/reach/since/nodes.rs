//! One Node for each way in which the rules of a namespace, on two sides of a change, could tell Nodes apart.
//!
//! The namespace's own demands are met in every combination. What could keep its Pods away is tried one at a time, since
//! each such taint or reserved label does that by itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use k8s_openapi::api::core::v1::Toleration;
use podfence_policy::{
    Demand, Effect, Labels, Taint,
    constraints::NamespaceRules,
    kubernetes::Annotation,
    settings::{Pool, Settings, variables::is_variable},
};
use serde_json::Value;

use crate::{
    Fleet, Surroundings,
    manifest::text,
    nodes::Node,
    reach::{
        groups::{Groups, Read, default_selector, own_demands, selecting},
        search::in_words,
    },
};

/// A key or value that no rule names, or that of another tenant.
const OTHER: &str = "other";
/// Combinations of the labels that one namespace's rules read.
const MOST_LABELLINGS: usize = 100_000;

pub struct PossibleNodes<'a> {
    sides: [&'a Settings; 2],
    surroundings: &'a Surroundings,
    /// The pools of each list keep other namespaces away in the same way, and have not changed.
    alike_pools: Vec<Vec<&'a Pool>>,
    reserved_keys: BTreeSet<&'a String>,
}

impl<'a> PossibleNodes<'a> {
    pub fn new(sides: [&'a Settings; 2], surroundings: &'a Surroundings) -> Self {
        let pools = || sides.into_iter().flat_map(|settings| &settings.pools);
        let reserved_keys = BTreeSet::from_iter(pools().flat_map(|pool| &pool.reserved_label));
        let tenants_keys = BTreeSet::from_iter(
            pools().flat_map(|it| &it.taints).filter(|it| is_variable(&it.value)).map(|it| &it.key),
        );
        let whitelisted = Vec::from_iter(sides.iter().flat_map(|it| &it.pod_toleration_restriction.whitelist));
        let shape = |pool: &Pool| {
            let taints = pool.taints.iter().map(|taint| {
                let covers = Vec::from_iter(whitelisted.iter().map(|entry| taint.is_tolerated_by(entry)));
                (taint.effect, is_variable(&taint.value), tenants_keys.get(&taint.key), covers)
            });
            let labels = pool.node_selector.iter().flat_map(|it| &it.0).filter(|(key, _)| reserved_keys.contains(key));
            let labels = labels.map(|(key, value)| (pool.reserved_label.as_ref() == Some(key), is_variable(value)));
            format!("{} {:?} {:?}", pool.exclusive, Vec::from_iter(taints), Vec::from_iter(labels))
        };

        let mut by_text = BTreeMap::<_, Vec<_>>::new();
        pools().for_each(|pool| by_text.entry(format!("{pool:?}")).or_default().push(pool));
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (text, same) in by_text {
            let is_unchanged = same.len() == sides.len();
            alike.entry(if is_unchanged { shape(same[0]) } else { text }).or_default().push(same[0]);
        }
        Self { sides, surroundings, alike_pools: alike.into_values().collect(), reserved_keys }
    }

    /// `rules` and `namespaces` are those of one name, on each side.
    pub fn made_up_for(&self, rules: &[NamespaceRules; 2], namespaces: &[Value; 2]) -> Result<Groups, String> {
        let mut demands = Vec::from(self.sides.map(default_selector));
        let (mut own_names, mut taint_sets) = (HashSet::new(), BTreeSet::from([Vec::new()]));
        for rules in rules {
            demands.extend(own_demands(rules, self.surroundings)?);
            for own in rules.own_pools().map_err(in_words)? {
                own_names.extend((!own.written.has_variables()).then(|| own.written.name.clone()));
                taint_sets.insert(own.taints().to_vec());
                taint_sets.extend(own.taints().iter().map(|taint| vec![taint.clone()]));
                demands.extend(own.pool().and_then(|pool| pool.node_selector.as_ref()).map(|it| selecting(&it.0)));
            }
        }
        let mut read = Read::default();
        demands.iter().for_each(|demand| read.add(demand));

        let (foreign_taints, foreign_labels) = self.marks_of_others(&own_names);
        taint_sets.extend(foreign_taints.into_iter().chain(self.whitelisted_taints(namespaces)).map(|it| vec![it]));
        let mut marks = Vec::from_iter(taint_sets.into_iter().map(|taints| (None, taints)));
        for (key, value) in foreign_labels {
            match read.labels.get_mut(&key) {
                Some(values) => _ = values.insert(value),
                None => marks.push((Some((key, value)), Vec::new())),
            }
        }

        let mut nodes = Vec::new();
        for name in [None].into_iter().chain(read.names.iter().map(Some)) {
            let labellings = self.labellings(&read, &demands, name.map_or("", String::as_str))?;
            for ((label, taints), labels) in marks.iter().flat_map(|mark| labellings.iter().map(move |it| (mark, it))) {
                let name = name.cloned().unwrap_or(format!("made-up-{}", nodes.len() + 1));
                let labels = labels.clone().into_iter().chain(label.clone()).collect();
                nodes.push(without_passing_taints(Node { name, labels, taints: taints.clone() }));
            }
        }
        Ok(Groups::made_up(nodes))
    }

    /// The taints and reserved labels of one pool of each kind, as another tenant has them.
    fn marks_of_others(&self, own: &HashSet<String>) -> (Vec<Taint>, BTreeSet<(String, String)>) {
        let of_another = |value: &String| if is_variable(value) { OTHER.into() } else { value.clone() };
        let (mut taints, mut labels) = (Vec::new(), BTreeSet::new());
        for alike in &self.alike_pools {
            let pool = alike.iter().find(|pool| !own.contains(&pool.name)).unwrap_or(&alike[0]);
            taints.extend(pool.taints.iter().map(|it| Taint { value: of_another(&it.value), ..it.clone() }));
            let reserved =
                pool.node_selector.iter().flat_map(|it| &it.0).filter(|(key, _)| self.reserved_keys.contains(key));
            labels.extend(reserved.map(|(key, value)| (key.clone(), of_another(value))));
        }
        (taints, labels)
    }

    /// Those that a default toleration or an entry of a whitelist just covers, and one that none does.
    fn whitelisted_taints(&self, namespaces: &[Value; 2]) -> Vec<Taint> {
        let mut entries = vec![Toleration::default()];
        for (settings, namespace) in self.sides.iter().zip(namespaces) {
            let restriction = &settings.pod_toleration_restriction;
            entries.extend(restriction.whitelist.iter().chain(&restriction.default).cloned());
            for annotation in [Annotation::TolerationsWhitelist, Annotation::DefaultTolerations] {
                let written = text(&namespace["metadata"]["annotations"][annotation.key()], "");
                entries.extend(serde_json::from_str::<Vec<Toleration>>(written).unwrap_or_default());
            }
        }
        let mut taints = Vec::new();
        for (entry, effect) in entries.iter().flat_map(|it| [(it, Effect::NoSchedule), (it, Effect::NoExecute)]) {
            let key = entry.key.clone().filter(|key| !key.is_empty()).unwrap_or(OTHER.into());
            let is_any_value = entry.operator.as_deref() == Some("Exists") || key == OTHER;
            let value = if is_any_value { OTHER.into() } else { entry.value.clone().unwrap_or_default() };
            taints.push(Taint { key, value, effect });
        }
        taints
    }

    /// One for each set of `demands` that a Node of this name can meet, and each value of a reserved label.
    fn labellings(&self, read: &Read, demands: &[Demand], name: &str) -> Result<Vec<Labels>, String> {
        let mut all = vec![Labels::new()];
        for (key, values) in &read.labels {
            if all.len() * (values.len() + 2) > MOST_LABELLINGS {
                return Err(format!(
                    "the search is too large: one namespace's rules tell over {MOST_LABELLINGS} kinds of Node apart"
                ));
            }
            let with = |labels: &Labels, value: &str| {
                labels.clone().into_iter().chain([(key.clone(), value.into())]).collect()
            };
            let values = Vec::from_iter(values.iter().map(String::as_str).chain([OTHER]));
            let more: Vec<Labels> =
                all.iter().flat_map(|labels| values.iter().map(|value| with(labels, value))).collect();
            all.extend(more);
        }
        all.sort_by_key(Labels::len);
        let mut seen = HashSet::new();
        all.retain(|labels| {
            let met = Vec::from_iter(demands.iter().map(|demand| demand.is_met_by(name, labels)));
            let reserved = labels.iter().filter(|(key, _)| self.reserved_keys.contains(key));
            seen.insert((met, Vec::from_iter(reserved.map(|(key, value)| format!("{key}={value}")))))
        });
        Ok(all)
    }
}

fn without_passing_taints(node: Node) -> Node {
    let nothing = Surroundings::default();
    let taints =
        Fleet::new([&node], &nothing).places.iter().flat_map(|place| place.lasting_taints()).cloned().collect();
    Node { taints, ..node }
}

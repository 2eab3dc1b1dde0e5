//! How many replicas the scheduler can place before their own rules keep the rest Pending.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use podfence_policy::Demand;

use crate::{
    Fleet, Moment, NodePool, Place, Replicas,
    node_pool::HOSTNAME_LABEL,
    spread::{Rule, Skew},
    text::{count, some_of},
};

/// Bounds the work on one workload. It is enough to try every order for ten Nodes and five replicas.
const STEPS: usize = 2_000_000;

/// A domain for each rule. `None` is one that never fills up: a new Node's, or no domain at all.
type Domains = Vec<Option<usize>>;

/// The replicas so far in each domain of each rule, and then how many of each group are still to come.
type State = Vec<Vec<u32>>;

pub struct Topology<'r> {
    rules: &'r [Rule],
    /// For each rule, the number of each domain by its label value.
    domains: Vec<BTreeMap<String, usize>>,
    /// Places that the rules cannot tell apart, each with the groups of replicas that can land there.
    cells: BTreeMap<Domains, BTreeSet<usize>>,
}

impl<'r> Topology<'r> {
    pub fn new(replicas: &'r Replicas, fleet: &Fleet, moment: Moment) -> Self {
        let (rules, needs) = (&replicas.rules[..], &replicas.needs);
        let mut topology = Self { rules, domains: vec![BTreeMap::new(); rules.len()], cells: BTreeMap::new() };
        for (rule, Skew { honours_affinity, honours_taints, .. }) in
            rules.iter().enumerate().filter_map(|(at, it)| Some((at, it.skew?)))
        {
            let demands = Vec::from_iter(honours_affinity.then(|| needs.demand()));
            let is_counted = |place: &Place| {
                place.is_node()
                    && replicas.missing_key(*place).is_none()
                    && !(honours_taints && place.repelling(needs, moment).next().is_some())
            };
            for place in fleet.meeting(&demands).filter(is_counted) {
                topology.number(rule, &place.node.labels[&rules[rule].key]);
            }
        }
        for (group, (volumes, _)) in replicas.groups.iter().enumerate() {
            for place in fleet.taking(needs, volumes, moment).filter(|place| replicas.missing_key(*place).is_none()) {
                let choices = match place.node_pool {
                    None => {
                        vec![rules.iter().map(|rule| place.node.labels.get(&rule.key).map(String::as_str)).collect()]
                    }
                    Some(pool) => {
                        choices_of(pool, rules, &[&[needs.demand()], &place.reach_of(volumes)[..]].concat(), fleet)
                    }
                };
                for values in choices {
                    let domains = values
                        .into_iter()
                        .enumerate()
                        .map(|(rule, value)| Some(topology.number(rule, value?)))
                        .collect();
                    topology.cells.entry(domains).or_default().insert(group);
                }
            }
        }
        topology
    }

    fn number(&mut self, rule: usize, value: &str) -> usize {
        let domains = &mut self.domains[rule];
        let next = domains.len();
        *domains.entry(value.into()).or_insert(next)
    }

    /// The fewest and the most that get a Node, over the orders in which the scheduler may go. `sizes` are those of
    /// the groups. With one rule and one group the order makes no difference.
    pub fn scheduled(&self, sizes: &[u32]) -> RangeInclusive<usize> {
        let total = sizes.iter().sum::<u32>() as usize;
        let order_matters = self.rules.iter().filter(|rule| rule.counts_replicas()).count() > 1 || sizes.len() > 1;
        let steps_of_a_path = (self.cells.len().pow(2) * sizes.len() * total).max(1);
        let width = if order_matters { (STEPS / steps_of_a_path).max(1) } else { 1 };

        let empty = self.domains.iter().map(|domains| vec![0; domains.len()]);
        let (mut states, mut fewest) = (BTreeSet::<State>::from([empty.chain([sizes.to_vec()]).collect()]), total);
        for placed in 0..total {
            let mut next = BTreeSet::new();
            for state in &states {
                let moves = self.moves(state);
                fewest = if moves.is_empty() { fewest.min(placed) } else { fewest };
                let room = width.saturating_sub(next.len());
                next.extend(moves.into_iter().take(room).map(|(cell, group)| after(state, cell, group)));
            }
            if next.is_empty() {
                return fewest..=placed;
            }
            states = next;
        }
        fewest..=total
    }

    /// Where one more replica may go, the emptiest cells first, as the scheduler prefers them.
    fn moves(&self, state: &State) -> Vec<(&Domains, usize)> {
        let limit = |(rule, counts): (&Rule, &Vec<u32>)| match rule.skew {
            None => 1,
            Some(Skew { most: None, .. }) => u32::MAX,
            Some(Skew { most: Some(most), fewest_domains, .. }) => most
                .saturating_add(counts.iter().copied().min().filter(|_| counts.len() >= fewest_domains).unwrap_or(0)),
        };
        let (limits, to_come): (Vec<_>, _) =
            (self.rules.iter().zip(state).map(limit).collect(), &state[self.rules.len()]);
        let mut moves = Vec::new();
        for (cell, groups) in &self.cells {
            let counts = || cell.iter().zip(state).map(|(domain, counts)| domain.map_or(0, |domain| counts[domain]));
            if counts().zip(&limits).all(|(count, limit)| count < *limit) {
                let load: u32 = counts().sum();
                moves.extend(groups.iter().filter(|group| to_come[**group] > 0).map(|group| (load, cell, *group)));
            }
        }
        moves.sort_by_key(|(load, ..)| *load);
        moves.into_iter().map(|(_, cell, group)| (cell, group)).collect()
    }

    /// Why there is no room for all `replicas`, and what would make some.
    pub fn cause(&self, replicas: usize) -> String {
        let causes = self.rules.iter().enumerate().filter_map(|(at, rule)| self.cause_in(at, rule, replicas));
        let causes: Vec<_> = causes.collect();
        if !causes.is_empty() {
            return causes.join(". Also, ");
        }
        let keys: BTreeSet<_> = self.rules.iter().map(|rule| &rule.key).collect();
        format!(
            "the Nodes that fit, and can attach its volumes, are too few or too uneven for its rules on {}; add Nodes, \
             raise maxSkew, or use whenUnsatisfiable: ScheduleAnyway",
            some_of(keys)
        )
    }

    fn cause_in(&self, at: usize, Rule { key, skew }: &Rule, replicas: usize) -> Option<String> {
        let open: BTreeSet<_> = self.cells.keys().map(|cell| cell[at]).collect();
        let Some(Skew { most, fewest_domains, honours_affinity, honours_taints }) = *skew else {
            return (!open.contains(&None) && open.len() < replicas).then(|| {
                format!(
                    "its anti-affinity allows one for each {key}, and the Nodes that fit have {}; add Nodes, or make \
                     the anti-affinity preferred",
                    count(open.len(), "value")
                )
            });
        };
        most?;
        let closed: Vec<_> =
            self.domains[at].iter().filter(|(_, it)| !open.contains(&Some(**it))).map(|(value, _)| value).collect();
        if closed.is_empty() {
            return (open.len() < fewest_domains).then(|| {
                let found = count(open.len(), "value");
                format!("its topology spread over {key} has minDomains: {fewest_domains}, and the Nodes that fit have {found}; add Nodes, or lower that")
            });
        }
        let policies = [(honours_taints, "nodeTaintsPolicy: Honor"), (honours_affinity, "nodeAffinityPolicy: Honor")];
        let policies: Vec<_> = policies.into_iter().filter(|(is_set, _)| !is_set).map(|(_, policy)| policy).collect();
        let by_policy = if policies.is_empty() {
            String::new()
        } else {
            format!("set {} in the constraint, ", policies.join(" and "))
        };
        Some(format!(
            "its topology spread over {key} counts {} as empty, though no replica can run there; {by_policy}give its \
             Pods a selector or node affinity that leaves those Nodes out, or use whenUnsatisfiable: ScheduleAnyway",
            some_of(closed)
        ))
    }
}

fn after(state: &State, cell: &Domains, group: usize) -> State {
    let mut state = state.clone();
    for (domain, counts) in cell.iter().zip(&mut state) {
        domain.iter().for_each(|domain| counts[*domain] += 1);
    }
    state[cell.len()][group] -= 1;
    state
}

/// Each set of label values, one for each rule, that a new Node of `pool` could have while it meets `demands`.
fn choices_of<'v>(
    pool: &'v NodePool,
    rules: &[Rule],
    demands: &[&Demand],
    fleet: &Fleet<'v>,
) -> Vec<Vec<Option<&'v str>>> {
    let mut choices = vec![(Vec::new(), Demand::default())];
    for Rule { key, .. } in rules {
        let known: BTreeSet<_> = match key == HOSTNAME_LABEL || !pool.has_label(key) {
            true => BTreeSet::new(),
            false => pool.listed_values(key).map(String::as_str).chain(fleet.values_of(key)).collect(),
        };
        let mut longer = Vec::new();
        for (values, chosen) in choices {
            let before = longer.len();
            for value in known.iter().filter(|value| chosen.selector.get(key).is_none_or(|earlier| earlier == *value)) {
                let mut chosen = chosen.clone();
                chosen.selector.insert(key.clone(), value.to_string());
                if pool.can_meet(&[demands, &[&chosen]].concat()) {
                    longer.push(([&values[..], &[Some(*value)]].concat(), chosen));
                }
            }
            // Its Nodes then have a value that nobody has seen yet.
            if longer.len() == before {
                longer.push(([&values[..], &[None]].concat(), chosen));
            }
        }
        choices = longer;
    }
    choices.into_iter().map(|(values, _)| values).collect()
}

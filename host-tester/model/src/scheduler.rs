//! What the scheduler would make of a workload's Pods.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::RangeInclusive,
};

use crate::{
    Fleet, Moment, Place, Replicas, Volume,
    nodes::Needs,
    text::{count, some_of},
    topology::Topology,
};

/// How a workload would fare if all its Pods were made anew.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// How many Pods it would have: its replicas but at least one, or one for each Node that a DaemonSet chooses.
    pub pods: usize,
    /// The fewest and the most of them that get a Node. With several rules, that can depend on their order.
    pub scheduled: RangeInclusive<usize>,
    /// Why the others stay Pending.
    pub obstacles: Vec<(Obstacle, String)>,
}

/// What keeps a Pod Pending.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Selectors, affinity or taints.
    Placement,
    /// A volume.
    Volume,
    /// Topology spread, or the workload's anti-affinity to itself.
    Spread,
}

/// Remembers its answers, since thousands of workloads need the same.
pub struct Scheduler<'f, 'a> {
    fleet: &'f Fleet<'a>,
    moment: Moment,
    known: HashMap<String, Forecast>,
}

impl<'f, 'a> Scheduler<'f, 'a> {
    /// One for the Nodes as they are at `moment`.
    pub fn new(fleet: &'f Fleet<'a>, moment: Moment) -> Self {
        Self { fleet, moment, known: HashMap::new() }
    }

    /// Other Pods are left out of account.
    pub fn forecast(&mut self, replicas: &Replicas) -> Forecast {
        let Replicas { needs, chosen_by, rules, groups, os, .. } = replicas;
        let groups = Vec::from_iter(groups.iter().map(|(volumes, size)| (Vec::from_iter(addresses(volumes)), size)));
        let new_claims = Vec::from_iter(replicas.new_claims().into_values().map(|(_, count)| count));
        let key = format!("{needs:?}{chosen_by:?}{rules:?}{groups:?}{os:?}{new_claims:?}");
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let forecast = match chosen_by {
            Some(template) => self.of_daemon_set(replicas, template),
            None => self.of_replicas(replicas),
        };
        self.known.entry(key).or_insert(forecast).clone()
    }

    fn of_replicas(&self, replicas: &Replicas) -> Forecast {
        let (pods, needs) = (replicas.count(), &replicas.needs);
        let none = |obstacle, message| Forecast { pods, scheduled: 0..=0, obstacles: vec![(obstacle, message)] };
        let Some(first) = self.fleet.taking(needs, &[], self.moment).next() else {
            return none(Obstacle::Placement, self.why_nowhere(needs));
        };
        if let Some(os) = &replicas.os
            && !self.fleet.taking(needs, &[], self.moment).any(|place| replicas.has_its_os(place))
        {
            let message = format!(
                "its next Pod has spec.os {os}, but would be sent to a Node of another system, such as {}, whose kubelet \
                 refuses it; give its namespace {os} Nodes",
                first.node.name
            );
            return none(Obstacle::Placement, message);
        }
        if !self.has_room(replicas, &[]) {
            let key = replicas.missing_key(first).unwrap_or_default();
            let cure = "label the Nodes, or use whenUnsatisfiable: ScheduleAnyway";
            return none(
                Obstacle::Spread,
                format!("its Pods are spread by {key}, and no Node that fits has that label; {cure}"),
            );
        }

        let (mut obstacles, mut sizes) = (Vec::new(), Vec::new());
        // Replicas whose claims are all new have the same volumes.
        for alike in replicas.groups.chunk_by(|(a, _), (b, _)| addresses(a).eq(addresses(b))) {
            let volumes = &alike[0].0;
            let has_room = volumes.is_empty() || self.has_room(replicas, volumes);
            obstacles.extend((!has_room).then(|| (Obstacle::Volume, self.why_detached(replicas, volumes))));
            sizes.extend(alike.iter().map(|(_, size)| if has_room { *size } else { 0 }));
        }
        obstacles.dedup();
        let attached = sizes.iter().sum::<u32>() as usize;
        let doubt = obstacles.is_empty().then(|| self.why_some_get_no_volume(replicas)).flatten();
        let surely = |fewest: usize| if doubt.is_some() { 0 } else { fewest };
        obstacles.extend(doubt.clone().map(|doubt| (Obstacle::Volume, doubt)));
        if attached < 2 || !replicas.rules.iter().any(|rule| rule.counts_replicas()) {
            return Forecast { pods, scheduled: surely(attached)..=attached, obstacles };
        }
        let topology = Topology::new(replicas, self.fleet, self.moment);
        let scheduled = topology.scheduled(&sizes);
        let (pending, of) = (attached - scheduled.start(), count(pods, "replica"));
        if pending > 0 {
            let fate = match scheduled.start() == scheduled.end() {
                true => format!("{pending} of {of} would stay Pending"),
                false => format!("up to {pending} of {of} would stay Pending, depending on the order of scheduling"),
            };
            obstacles.push((Obstacle::Spread, format!("{fate}: {}", topology.cause(attached))));
        }
        Forecast { pods, scheduled: surely(*scheduled.start())..=*scheduled.end(), obstacles }
    }

    fn has_room(&self, replicas: &Replicas, volumes: &[&Volume]) -> bool {
        self.fleet.taking(&replicas.needs, volumes, self.moment).any(|place| replicas.can_run_on(place))
    }

    /// Although each replica by itself could get its new volumes.
    fn why_some_get_no_volume(&self, replicas: &Replicas) -> Option<String> {
        replicas.new_claims().into_values().find_map(|(volume, wanted)| {
            if let Some(choice) = volume.blind_choices.iter().find(|choice| !self.has_room(replicas, &[choice])) {
                return Some(format!(
                    "a replica may stay Pending: {volume} is made before its Pod has a Node, perhaps with {}, where none \
                     fits; use a class with volumeBindingMode: WaitForFirstConsumer",
                    choice.reach
                ));
            }
            let free = volume.must_be_local().then(|| self.free_local_volumes(replicas, volume, wanted))?;
            // If other Nodes have none either, no placement would help.
            (free < wanted && volume.has_more_than(free)).then(|| {
                format!(
                    "a replica would stay Pending: {wanted} claims need a free local volume of StorageClass {}, and the \
                     Nodes that fit can give them {free}; add volumes there",
                    volume.name
                )
            })
        })
    }

    /// Those on the Nodes that fit, as far as they are `wanted`.
    fn free_local_volumes(&self, replicas: &Replicas, volume: &Volume, wanted: usize) -> usize {
        let (mut seen, in_each) = (HashSet::new(), replicas.claims_in_each(volume));
        let places = self.fleet.taking(&replicas.needs, &[], self.moment);
        let places = places.filter(|place| replicas.can_run_on(*place) && seen.insert(&place.node.name));
        places.flat_map(|place| 0..volume.free_on(place.node) / in_each * in_each).take(wanted).count()
    }

    /// One for Nodes that the cluster lacks, such as Windows ones, is idle by design.
    fn of_daemon_set(&self, replicas: &Replicas, template: &Needs) -> Forecast {
        let volumes: Vec<_> = replicas.volumes.values().copied().collect();
        let (mut chosen, mut unfit) = (BTreeSet::new(), BTreeSet::new());
        for place in self.fleet.taking(template, &[], self.moment).filter(|place| place.is_node()) {
            let fits = place.takes(&replicas.needs, &volumes, self.moment) && replicas.can_run_on(place);
            chosen.insert(&place.node.name);
            unfit.extend((!fits).then_some(place.node.name.as_str()));
        }
        let obstacle = unfit.first().and_then(|name| self.fleet.place(name)).map(|first| {
            let message = format!(
                "{} of its {} would stay Pending: the controller makes one for {} by the template, but {} {}; write \
                 the placement into the template, or add an exception if this is a node agent",
                unfit.len(),
                count(chosen.len(), "Pod"),
                some_of(&unfit),
                first.node.name,
                replicas.reasons(first).join(", and ")
            );
            (Obstacle::Placement, message)
        });
        let scheduled = chosen.len() - unfit.len();
        Forecast { pods: chosen.len(), scheduled: scheduled..=scheduled, obstacles: Vec::from_iter(obstacle) }
    }

    fn why_nowhere(&self, needs: &Needs) -> String {
        let cause = match needs.demand() {
            demand if demand.is_empty() => "it tolerates the taints of none".into(),
            demand => format!("it needs one with {demand}, whose taints it tolerates"),
        };
        format!("its next Pod would fit no Node: {cause}{}", self.halted_for(needs, &[]))
    }

    fn why_detached(&self, replicas: &Replicas, volumes: &[&Volume]) -> String {
        let alone = volumes.iter().position(|volume| !self.has_room(replicas, &[volume]));
        let describe = |volume: &&Volume| {
            let claim =
                replicas.volumes.iter().find(|(_, it)| std::ptr::eq(**it, *volume)).map_or("", |(claim, _)| claim);
            volume.describe(claim)
        };
        let described: Vec<_> = alone.map_or(volumes, |at| &volumes[at..=at]).iter().map(describe).collect();
        format!(
            "a replica would stay Pending: no Node that fits it can attach {}; add such a Node, or move the data{}",
            described.join(", together with "),
            self.halted_for(&replicas.needs, volumes)
        )
    }

    /// To end a message, if a NodePool would do and starts no Node.
    fn halted_for(&self, needs: &Needs, volumes: &[&Volume]) -> String {
        let describe = |place: Place| {
            let cause = place.halted().filter(|_| place.suits(needs, volumes, self.moment))?;
            Some(format!("; {} could start one, but {cause}", place.node.name))
        };
        self.fleet.node_pools().find_map(describe).unwrap_or_default()
    }
}

fn addresses<'v>(volumes: &'v [&Volume]) -> impl Iterator<Item = *const Volume> + 'v {
    volumes.iter().map(|volume| std::ptr::from_ref(*volume))
}

//! The Pods that one template leads to, as the scheduler sees them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use podfence_policy::{Demand, Namespaces, Workload};
use serde_json::Value;

use crate::{
    Moment, Place, Surroundings, Unknown, Volume,
    manifest::{items, text},
    nodes::Needs,
    spread::{self, Rule},
    volumes::{Life, class_of},
    workload_of,
};

const OS_LABEL: &str = "kubernetes.io/os";
/// Stands for the Pod's name, with which that of an ephemeral claim begins.
const OF_EACH_POD: &str = "<pod>";
/// Replicas beyond these are taken to fare as the ones before them.
const MOST_REPLICAS: usize = 5_000;

/// How many Pods a workload has at once, and the claims that each has to itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    /// The number that it asks for.
    pub count: usize,
    own_claims: OwnClaims,
}

#[derive(Clone, Debug, PartialEq)]
enum OwnClaims {
    /// A StatefulSet's, which its controller makes as they are needed.
    Templates {
        /// Each with its StorageClass.
        templates: Vec<(String, Option<String>)>,
        stateful_set: String,
        first_ordinal: u64,
    },
    OfEachPod(Vec<Vec<String>>),
}

/// That of a single Pod.
impl Default for Scale {
    fn default() -> Self {
        Self { count: 1, own_claims: OwnClaims::OfEachPod(Vec::new()) }
    }
}

impl Scale {
    /// That of a manifest. A Job counts as one Pod, since those that wait get their turn.
    pub fn of(object: &Value) -> Self {
        let spec = &object["spec"];
        let count = spec["replicas"].as_u64().map_or(1, |count| usize::try_from(count).unwrap_or(usize::MAX));
        if workload_of(object) != Some(Workload::StatefulSet) {
            return Self { count, ..Self::default() };
        }
        let own_claims = OwnClaims::Templates {
            templates: items(&spec["volumeClaimTemplates"])
                .iter()
                .map(|it| (text(it, "/metadata/name").into(), class_of(it)))
                .collect(),
            stateful_set: text(object, "/metadata/name").into(),
            first_ordinal: spec["ordinals"]["start"].as_u64().unwrap_or(0),
        };
        Self { count, own_claims }
    }

    /// That of Pods without a known template, from the claims of each.
    pub fn of_pods(claims: Vec<Vec<String>>) -> Self {
        Self { count: claims.len(), own_claims: OwnClaims::OfEachPod(claims) }
    }

    fn claims_of(&self, replica: usize) -> Vec<String> {
        match &self.own_claims {
            OwnClaims::OfEachPod(claims) => claims.get(replica).cloned().unwrap_or_default(),
            OwnClaims::Templates { templates, stateful_set, first_ordinal } => {
                let ordinal = first_ordinal.saturating_add(replica as u64);
                templates.iter().map(|(name, _)| format!("{name}-{stateful_set}-{ordinal}")).collect()
            }
        }
    }

    fn templates(&self) -> &[(String, Option<String>)] {
        match &self.own_claims {
            OwnClaims::Templates { templates, .. } => templates,
            OwnClaims::OfEachPod(_) => &[],
        }
    }
}

/// The claims that a Pod mounts, each after the name of its volume in the Pod.
pub fn claims_of(pod: &Value) -> impl Iterator<Item = (&str, &str)> {
    let volumes = items(&pod["spec"]["volumes"]).iter();
    volumes.filter_map(|it| Some((text(it, "/name"), it["persistentVolumeClaim"]["claimName"].as_str()?)))
}

/// The Pods of one workload, once they are admitted.
#[derive(Clone)]
pub struct Replicas<'a> {
    /// What each needs of a Node.
    pub needs: Needs,
    /// For a DaemonSet, what its template needs. The controller chooses Nodes by that, before admission.
    pub chosen_by: Option<Needs>,
    /// The volumes of any of them, by the names of their claims.
    pub volumes: BTreeMap<String, &'a Volume>,
    /// The claims and volumes that are not in the input.
    pub unknown: BTreeSet<Unknown>,
    /// Its `spec.os`. The scheduler does not read that, but a kubelet of another system refuses the Pod.
    pub(super) os: Option<String>,
    pub(super) rules: Vec<Rule>,
    /// Replicas that have the same volumes, with their number. A workload that is scaled to zero has one.
    pub(super) groups: Vec<(Vec<&'a Volume>, u32)>,
    spread_selectors: Vec<LabelSelector>,
}

impl<'a> Replicas<'a> {
    /// `pod` is one of them, as it is stored.
    pub fn new(
        pod: &Value,
        scale: &Scale,
        namespaces: &dyn Namespaces,
        surroundings: &'a Surroundings,
    ) -> Result<Self, String> {
        let needs = Needs::of(pod)?;
        // The kubelet checks no rule about other Pods.
        let (rules, spread_selectors) =
            if needs.names_a_node() { Default::default() } else { spread::rules_of(pod, namespaces)? };
        let (volumes, unknown, groups) = Default::default();
        let os = pod["spec"]["os"]["name"].as_str().map(String::from);
        let mut replicas = Self { needs, chosen_by: None, volumes, unknown, os, rules, groups, spread_selectors };

        let namespace = text(pod, "/metadata/namespace");
        let shared = claims_of(pod).filter(|(volume, _)| !scale.templates().iter().any(|(name, _)| name == volume));
        let shared = shared.map(|(_, claim)| (claim.to_owned(), surroundings.volume_of(namespace, claim)));
        // Each Pod gets a new claim for these, so all replicas have the same choice.
        let ephemeral = items(&pod["spec"]["volumes"]).iter().filter_map(|volume| {
            let template = volume["ephemeral"].get("volumeClaimTemplate")?;
            let planned = surroundings.volumes.of_class(class_of(template).as_deref(), Life::Ephemeral);
            Some((format!("{OF_EACH_POD}-{}", text(volume, "/name")), planned))
        });
        let shared =
            Vec::from_iter(shared.chain(ephemeral).filter_map(|(claim, volume)| replicas.attach(&claim, volume)));
        // Where the input lists volumes at all, a claim that it lacks is one that the controller has yet to make.
        let may_be_new = scale.count == 0 || !surroundings.volumes.is_empty();
        let volume_of = |position: usize, claim: &str| match (
            surroundings.volume_of(namespace, claim),
            scale.templates().get(position),
        ) {
            (Err(Unknown::Claim(_)), Some((_, class))) if may_be_new => {
                surroundings.volumes.of_class(class.as_deref(), Life::Lasting)
            }
            (volume, _) => volume,
        };
        let mut without_own = 0;
        for replica in 0..scale.count.clamp(1, MOST_REPLICAS) {
            let claims = scale.claims_of(replica);
            let own: Vec<_> = claims
                .iter()
                .enumerate()
                .filter_map(|(at, claim)| replicas.attach(claim, volume_of(at, claim)))
                .collect();
            match own.is_empty() {
                true => without_own += 1,
                false => replicas.groups.push(([&shared[..], &own].concat(), 1)),
            }
        }
        replicas.groups.extend((without_own > 0).then_some((shared, without_own)));
        Ok(replicas)
    }

    fn attach(&mut self, claim: &str, volume: Result<Option<&'a Volume>, Unknown>) -> Option<&'a Volume> {
        let volume = volume.map_err(|unknown| self.unknown.insert(unknown)).ok()??;
        self.volumes.insert(claim.into(), volume);
        Some(volume)
    }

    /// The selectors by which its topology spread counts Pods, which may be those of other workloads too.
    pub fn spread_selectors(&self) -> &[LabelSelector] {
        &self.spread_selectors
    }

    /// All Pods that its topology spread counts, if `others` more share its constraints.
    pub fn together_with(&self, others: usize) -> Self {
        let mut all = self.clone();
        all.rules.retain(|rule| rule.skew.is_some());
        all.groups = vec![(Vec::new(), self.count().saturating_add(others).min(MOST_REPLICAS) as u32)];
        all
    }

    pub(super) fn count(&self) -> usize {
        self.groups.iter().map(|(_, size)| *size as usize).sum()
    }

    /// How many claims would get each new volume, by the name of its class.
    pub(super) fn new_claims(&self) -> BTreeMap<&'a str, (&'a Volume, usize)> {
        let (mut claims, pods) = (BTreeMap::new(), self.count());
        for (claim, &volume) in self.volumes.iter().filter(|(_, it)| it.must_be_local() || !it.blind_choices.is_empty())
        {
            let count = if claim.starts_with(OF_EACH_POD) { pods } else { 1 };
            claims.entry(volume.name.as_str()).or_insert((volume, 0)).1 += count;
        }
        claims
    }

    /// The fewest claims that would get `volume` in a replica that has any. They must all be on its Node.
    pub(super) fn claims_in_each(&self, volume: &Volume) -> usize {
        let counts = self.groups.iter().map(|(own, _)| own.iter().filter(|it| std::ptr::eq(**it, volume)).count());
        counts.filter(|count| *count > 0).min().unwrap_or(1)
    }

    /// Whether a place that takes them has their system, and the labels that they are spread by.
    pub(super) fn can_run_on(&self, place: Place) -> bool {
        self.missing_key(place).is_none() && self.has_its_os(place)
    }

    /// Every kubelet labels its Node, so only a manifest can lack the label, and that says nothing.
    pub(super) fn has_its_os(&self, place: Place) -> bool {
        let Some(os) = &self.os else { return true };
        let of_os = Demand { selector: [(OS_LABEL.into(), os.clone())].into(), ..Demand::default() };
        place.meets(&[self.needs.demand(), &of_os]) || (place.is_node() && !place.node.labels.contains_key(OS_LABEL))
    }

    /// A label that its topology spread needs on every Node, and that this place lacks.
    pub(super) fn missing_key(&self, place: Place) -> Option<&str> {
        self.rules
            .iter()
            .filter(|rule| rule.skew.is_some())
            .map(|rule| rule.key.as_str())
            .find(|key| !place.has_label(key))
    }

    /// Why none of them could land here now. They name no value of the Node's, so that a thousand other tenants'
    /// Nodes have the same reasons.
    pub fn reasons(&self, place: Place) -> Vec<String> {
        let needs = &self.needs;
        let unmet = needs.separate_demands().filter(|demand| !place.meets(&[demand]));
        let mut reasons: Vec<_> = unmet.map(|demand| format!("does not match {demand}")).collect();
        if reasons.is_empty() && !place.meets(&[needs.demand()]) {
            reasons.push(format!("cannot match {} at once", needs.demand()));
        }
        reasons.extend(needs.names_another(place.node).then(|| "is not the node that the Pod names".into()));
        reasons.extend(
            place.repelling(needs, Moment::Now).map(|it| format!("has a taint {} that is not tolerated", it.key)),
        );
        reasons.dedup();
        reasons.extend(self.other_reasons(place, reasons.is_empty()));
        reasons
    }

    /// The same, with the Node's own labels and taints.
    pub fn obstacles(&self, place: Place) -> Vec<String> {
        if !place.is_node() {
            return self.reasons(place);
        }
        let obstacles = self.needs.obstacles(place.node);
        [self.other_reasons(place, obstacles.is_empty()), obstacles].into_iter().rev().flatten().collect()
    }

    /// Those beside labels and taints. `is_match` says that there are none of that kind.
    fn other_reasons(&self, place: Place, is_match: bool) -> Vec<String> {
        let own = Vec::from_iter(is_match.then(|| self.needs.demand()));
        let attaches = |volumes: &[&Volume]| place.meets(&[&own[..], &place.reach_of(volumes)].concat());
        let mut reasons =
            Vec::from_iter(place.halted().map(|cause| format!("{cause}, so Karpenter starts no Node from it")));
        if !self.groups.iter().any(|(volumes, _)| attaches(volumes)) {
            let volumes = BTreeSet::from_iter(self.volumes.values().map(ToString::to_string));
            reasons.push(format!("cannot attach {}", crate::text::some_of(volumes)));
        }
        let other_os = self.os.as_ref().filter(|_| is_match && !self.has_its_os(place));
        reasons.extend(other_os.map(|os| format!("does not run {os}, which is the Pod's spec.os")));
        reasons
            .extend(self.missing_key(place).map(|key| format!("lacks the label {key}, by which the Pods are spread")));
        if is_match && self.chosen_by.as_ref().is_some_and(|template| !place.suits(template, &[], Moment::Now)) {
            reasons.push("gets no Pod, since the DaemonSet's template does not match it or tolerate its taints".into());
        }
        reasons
    }
}

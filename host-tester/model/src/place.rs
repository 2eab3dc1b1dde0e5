//! One Node, or one NodePool, and whether it would take a Pod.

use podfence_policy::{Demand, Taint};

use crate::{
    NodePool, Volume,
    nodes::{Needs, Node},
};

/// Kubernetes, an autoscaler or a cloud sets a taint with one of these keys for a while.
const PASSING: [&str; 15] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
    "cloud.google.com/impending-node-termination",
];
/// These prefixes are set aside for taints that a new Node has until it is ready.
const STARTING: [&str; 3] = [
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
];

/// When a Pod is to be scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// Every taint counts.
    Now,
    /// Once the taints that fence nobody are gone, such as not-ready, a cordon or a startup taint.
    Settled,
}

/// Where a Pod could run.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// The Node, or a NodePool's template.
    pub node: &'a Node,
    /// If it stands for Nodes that are yet to start.
    pub(super) node_pool: Option<&'a NodePool>,
    pub(super) startup_taints: &'a [Taint],
}

impl<'a> Place<'a> {
    /// Whether it is a Node that exists.
    pub fn is_node(self) -> bool {
        self.node_pool.is_none()
    }

    /// Whether it has a label with this key, or gives one to the Nodes that it starts.
    pub fn has_label(self, key: &str) -> bool {
        self.node_pool.map_or_else(|| self.node.labels.contains_key(key), |pool| pool.has_label(key))
    }

    /// The taints that keep Pods off for good.
    pub fn lasting_taints(self) -> impl Iterator<Item = &'a Taint> {
        self.node.taints.iter().filter(move |taint| taint.repels() && !self.is_passing(taint))
    }

    fn is_passing(self, taint: &Taint) -> bool {
        PASSING.contains(&taint.key.as_str())
            || STARTING.iter().any(|prefix| taint.key.starts_with(prefix))
            || taint.key.ends_with("agent-not-ready")
            || self.startup_taints.iter().any(|own| own.key == taint.key && own.effect == taint.effect)
    }

    /// The taints that keep this Pod off.
    pub fn repelling(self, needs: &Needs, moment: Moment) -> impl Iterator<Item = &'a Taint> {
        needs.repelling(self.node).filter(move |taint| moment == Moment::Now || !self.is_passing(taint))
    }

    /// Whether it has, or could be started with, the labels for all of `demands`.
    pub fn meets(self, demands: &[&Demand]) -> bool {
        match self.node_pool {
            Some(pool) => pool.can_meet(demands),
            None => demands.iter().all(|demand| self.node.meets(demand)),
        }
    }

    /// Why no Node comes of it.
    pub(super) fn halted(self) -> Option<&'a str> {
        self.node_pool?.halted.as_deref()
    }

    /// What its labels must be for it to attach `volumes`.
    pub(super) fn reach_of<'v>(self, volumes: &[&'v Volume]) -> Vec<&'v Demand> {
        let elsewhere = volumes.iter().filter(|volume| volume.free_on(self.node) == 0);
        elsewhere.map(|volume| if self.is_node() { &volume.reach } else { &volume.reach_of_new_nodes }).collect()
    }

    /// Whether a Pod with these volumes could land here.
    pub fn takes(self, needs: &Needs, volumes: &[&Volume], moment: Moment) -> bool {
        self.halted().is_none() && self.suits(needs, volumes, moment)
    }

    /// The same, even if it is a NodePool that starts no Node.
    pub(super) fn suits(self, needs: &Needs, volumes: &[&Volume], moment: Moment) -> bool {
        !needs.names_another(self.node)
            && self.repelling(needs, moment).next().is_none()
            && self.meets(&[&[needs.demand()], &self.reach_of(volumes)[..]].concat())
    }
}

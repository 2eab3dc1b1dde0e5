//! Which Nodes each pool has, and so whose they are. A pool with variables has other Nodes for each tenant.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use podfence_policy::{
    Demand, Taint,
    constraints::{NamespaceRules, PoolId},
    settings::{Pool, variables::is_variable},
};
use podfence_preview::nodes::Node;

use super::fleet::{Fleet, Place};

/// A pool, or one tenant's share of a pool with variables.
pub struct Share<'a> {
    pub id: PoolId,
    pub written: &'a Pool,
    pub pool: Pool,
}

impl Share<'_> {
    pub fn demand(&self) -> Demand {
        Demand::of_pool(&self.pool)
    }

    /// The places that its labels mark as its own. A zone alone does not, and neither do labels that all
    /// tenants of the pool share.
    pub fn labelled<'f>(&self, fleet: &Fleet<'f>) -> Vec<Place<'f>> {
        let Pool { node_selector, node_affinity, .. } = self.written;
        let terms = node_affinity.required_during_scheduling_ignored_during_execution.iter();
        let marks = Demand {
            selector: node_selector.clone().unwrap_or_default().0,
            terms: terms.map(|required| required.node_selector_terms.clone()).collect(),
            ..Demand::default()
        };
        let listed = marks.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
        let mut values = marks.selector.values().chain(listed.flat_map(|it| it.values.iter().flatten()));
        if marks.is_empty() || values.any(|value| is_variable(value)) != self.written.has_variables() {
            return Vec::new();
        }
        // A NodePool that could have the labels, but need not, is not the pool's.
        let demand = self.demand();
        fleet.meeting(&[&demand]).filter(|place| place.node().meets(&demand)).collect()
    }
}

pub struct Owners<'a> {
    pub shares: Vec<Share<'a>>,
    /// By namespace, its places in `shares`.
    of_namespace: HashMap<&'a str, Vec<usize>>,
    /// By Node name, the exclusive pools that it belongs to, each with the shares that may use it.
    of_node: HashMap<&'a str, BTreeMap<PoolId, HashSet<usize>>>,
    pools: &'a [Pool],
    /// Those of them that have variables.
    variable: Vec<PoolId>,
}

impl<'a> Owners<'a> {
    pub fn new<'n>(
        pools: &'a [Pool],
        namespaces: impl Iterator<Item = &'n NamespaceRules<'a>>,
        fleet: &Fleet<'a>,
    ) -> Result<Self>
    where
        'a: 'n,
    {
        let (mut shares, mut known) = (Vec::new(), HashMap::new());
        let mut position_of = |id: PoolId, pool: &Pool| {
            *known.entry((id.0, pool.values().into_iter().cloned().collect::<Vec<_>>())).or_insert_with(|| {
                shares.push(Share { id, written: &pools[id.0], pool: pool.clone() });
                shares.len() - 1
            })
        };
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| !pool.has_variables()) {
            position_of(PoolId(index), pool);
        }
        let mut of_namespace = HashMap::new();
        for rules in namespaces {
            let own = rules.own_pools()?.into_iter().filter_map(|own| Some(position_of(own.id, own.pool()?)));
            of_namespace.insert(rules.name, own.collect());
        }
        let variable = (0..pools.len()).filter(|index| pools[*index].has_variables()).map(PoolId).collect();
        let mut owners = Self { shares, of_namespace, of_node: HashMap::new(), pools, variable };
        owners.claim_nodes(fleet);
        Ok(owners)
    }

    fn claim_nodes(&mut self, fleet: &Fleet<'a>) {
        for (position, share) in self.shares.iter().enumerate().filter(|(_, share)| share.pool.exclusive) {
            // What all tenants of a pool have in common says nothing about which of them a Node is for.
            let taints = share.pool.taints.iter().zip(&share.written.taints);
            let own_taints = taints.filter(|(_, written)| is_variable(&written.value) == share.written.has_variables());
            let by_taint =
                own_taints.filter(|(taint, _)| taint.repels()).flat_map(|(taint, _)| fleet.with_taint(taint));
            for place in by_taint.chain(share.labelled(fleet)) {
                self.of_node.entry(&place.node().name).or_default().entry(share.id).or_default().insert(position);
            }
        }
        // The Nodes of a tenant that has no Namespace yet are nobody's to use.
        let fixed: HashSet<_> =
            self.pools.iter().flat_map(|pool| &pool.taints).map(|taint| (&taint.key, &taint.value)).collect();
        for (index, pool) in self.pools.iter().enumerate().filter(|(_, pool)| pool.exclusive && pool.has_variables()) {
            let is_reserved = |taint: &Taint| {
                let is_like =
                    |own: &Taint| is_variable(&own.value) && own.key == taint.key && own.effect == taint.effect;
                taint.repels() && pool.taints.iter().any(is_like) && !fixed.contains(&(&taint.key, &taint.value))
            };
            for node in fleet.places.iter().map(|place| place.node()).filter(|node| node.taints.iter().any(is_reserved))
            {
                self.of_node.entry(&node.name).or_default().entry(PoolId(index)).or_default();
            }
        }
    }

    /// The name of an exclusive pool that keeps `node` for others.
    pub fn foreign_owner(&self, namespace: &str, node: &Node) -> Option<&'a str> {
        let own = self.of_namespace.get(namespace).map_or(&[][..], Vec::as_slice);
        let is_foreign = |(_, users): &(_, &HashSet<usize>)| !own.iter().any(|share| users.contains(share));
        let by_share = self.of_node.get(node.name.as_str()).and_then(|pools| pools.iter().find(is_foreign));
        let by_common_taint = || {
            let is_common =
                |pool: &Pool| pool.exclusive && pool.taints.iter().any(|it| it.repels() && node.taints.contains(it));
            let is_own = |id: &PoolId| own.iter().any(|share| self.shares[*share].id == *id);
            self.variable.iter().find(|id| is_common(&self.pools[id.0]) && !is_own(id))
        };
        Some(&self.pools[by_share.map(|(id, _)| id).or_else(by_common_taint)?.0].name)
    }

    /// The shares that any of these namespaces has.
    pub fn shares_of<'n>(&self, namespaces: impl Iterator<Item = &'n str>) -> HashSet<usize> {
        namespaces.filter_map(|name| self.of_namespace.get(name)).flatten().copied().collect()
    }
}

//! Which Nodes each pool has, and so whose they are. A pool with variables has other Nodes for each tenant.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use podfence_policy::{
    Demand, Taint,
    constraints::{LookupError, NamespaceRules, PoolId},
    settings::{Pool, variables::is_variable},
};

use crate::{Fleet, Place, nodes::Node};

/// A pool, or one tenant's share of a pool with variables.
pub struct Share<'a> {
    id: PoolId,
    /// As the settings have it.
    pub written: &'a Pool,
    /// With its variables filled in.
    pub pool: Pool,
}

impl Share<'_> {
    /// What it demands of a Node.
    pub fn demand(&self) -> Demand {
        Demand::of_pool(&self.pool)
    }

    /// The places that it keeps for its members, by their taints or by their labels. What all tenants of a pool have
    /// in common says nothing about which of them a Node is for.
    pub fn exclusive_places<'f>(&self, fleet: &Fleet<'f>) -> Vec<Place<'f>> {
        if !self.pool.exclusive {
            return Vec::new();
        }
        self.own_taints()
            .flat_map(|taint| fleet.with_taint(taint))
            .chain(self.labelled(fleet))
            .chain(self.with_reserved_label(fleet))
            .collect()
    }

    /// Those that keep Pods off, and that no other tenant of the pool has.
    pub fn own_taints(&self) -> impl Iterator<Item = &Taint> {
        let taints = self.pool.taints.iter().zip(&self.written.taints);
        let own =
            taints.filter(|(it, written)| it.repels() && is_variable(&written.value) == self.written.has_variables());
        own.map(|(taint, _)| taint)
    }

    /// The labels by which its Nodes are known. A zone alone marks no Node as a pool's.
    pub fn marks(&self) -> Demand {
        marks_of(&self.pool)
    }

    fn with_reserved_label<'f>(&self, fleet: &Fleet<'f>) -> Vec<Place<'f>> {
        let is_own = self.written.reservation().is_some_and(|(_, it)| is_variable(it) == self.written.has_variables());
        let Some((key, value)) = self.pool.reservation().filter(|_| is_own) else { return Vec::new() };
        let demand = Demand { selector: [(key.clone(), value.clone())].into(), ..Demand::default() };
        fleet.meeting(&[&demand]).filter(|place| place.node.meets(&demand)).collect()
    }

    /// The places that have its labels.
    pub fn labelled<'f>(&self, fleet: &Fleet<'f>) -> Vec<Place<'f>> {
        let marks = marks_of(self.written);
        let listed = marks.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
        let mut values = marks.selector.values().chain(listed.flat_map(|it| it.values.iter().flatten()));
        if marks.is_empty() || values.any(|value| is_variable(value)) != self.written.has_variables() {
            return Vec::new();
        }
        // A NodePool that could have the labels, but need not, is not the pool's.
        let demand = self.demand();
        fleet.meeting(&[&demand]).filter(|place| place.node.meets(&demand)).collect()
    }
}

fn marks_of(Pool { node_selector, node_affinity, .. }: &Pool) -> Demand {
    let terms = node_affinity.required_during_scheduling_ignored_during_execution.iter();
    Demand {
        selector: node_selector.clone().unwrap_or_default().0,
        terms: terms.map(|required| required.node_selector_terms.clone()).collect(),
        ..Demand::default()
    }
}

/// Whose each Node is.
pub struct Owners<'a> {
    /// The pools without variables, and then the tenants' shares.
    pub shares: Vec<Share<'a>>,
    /// By namespace, the places in `shares` of its pools with variables.
    of_tenant: HashMap<&'a str, Vec<usize>>,
    /// By Node name, the exclusive pools that it belongs to, each with the shares that may use it.
    of_node: HashMap<&'a str, BTreeMap<PoolId, HashSet<usize>>>,
    pools: &'a [Pool],
    /// Those of them that have variables.
    variable: BTreeSet<PoolId>,
}

impl<'a> Owners<'a> {
    /// `namespaces` give the shares.
    pub fn new<'n>(
        pools: &'a [Pool],
        namespaces: impl Iterator<Item = &'n NamespaceRules<'a>>,
        fleet: &Fleet<'a>,
    ) -> Result<Self, LookupError>
    where
        'a: 'n,
    {
        let (variable, fixed): (BTreeSet<_>, BTreeSet<_>) =
            (0..pools.len()).map(PoolId).partition(|id| pools[id.0].has_variables());
        let share = |id: PoolId, pool: &Pool| Share { id, written: &pools[id.0], pool: pool.clone() };
        let mut shares: Vec<_> = fixed.into_iter().map(|id| share(id, &pools[id.0])).collect();
        let (mut of_tenant, mut known) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for rules in namespaces {
            let with_variables = rules.standing_pools()?.into_iter().filter(|own| variable.contains(&own.id));
            for (id, pool) in with_variables.filter_map(|own| Some((own.id, own.pool()?))) {
                let position =
                    known.entry((id.0, Vec::from_iter(pool.values().into_iter().cloned()))).or_insert_with(|| {
                        shares.push(share(id, pool));
                        shares.len() - 1
                    });
                of_tenant.entry(rules.name).or_default().push(*position);
            }
        }
        let mut owners = Self { shares, of_tenant, of_node: HashMap::new(), pools, variable };
        owners.claim_nodes(fleet);
        Ok(owners)
    }

    fn claim_nodes(&mut self, fleet: &Fleet<'a>) {
        for (position, share) in self.shares.iter().enumerate() {
            for place in share.exclusive_places(fleet) {
                self.of_node.entry(&place.node.name).or_default().entry(share.id).or_default().insert(position);
            }
        }
        // The Nodes of a tenant that has no Namespace yet are nobody's to use.
        let fixed: HashSet<_> =
            self.pools.iter().flat_map(|pool| &pool.taints).map(|taint| (&taint.key, &taint.value)).collect();
        for (id, pool) in self.variable.iter().map(|id| (*id, &self.pools[id.0])).filter(|(_, pool)| pool.exclusive) {
            let is_reserved = |taint: &Taint| {
                let is_like =
                    |own: &Taint| is_variable(&own.value) && own.key == taint.key && own.effect == taint.effect;
                taint.repels() && pool.taints.iter().any(is_like) && !fixed.contains(&(&taint.key, &taint.value))
            };
            let has_its_label = |node: &Node| {
                let Some((key, written)) = pool.reservation() else { return false };
                let is_another_pools = |value| self.pools.iter().any(|other| other.selected(key) == Some(value));
                node.labels
                    .get(key)
                    .is_some_and(|it| if is_variable(written) { !is_another_pools(it) } else { it == written })
            };
            let nodes = fleet.places.iter().map(|place| place.node);
            for node in nodes.filter(|node| node.taints.iter().any(is_reserved) || has_its_label(node)) {
                self.of_node.entry(&node.name).or_default().entry(id).or_default();
            }
        }
    }

    /// Whether a namespace has the share at `position`.
    pub fn is_held_by(&self, position: usize, namespace: &NamespaceRules) -> bool {
        match self.shares[position].id {
            id if self.variable.contains(&id) => self.shares_of(namespace).contains(&position),
            id => namespace.is_member(id).unwrap_or(false),
        }
    }

    /// The positions of all the shares that a namespace has.
    pub fn held_by(&self, namespace: &NamespaceRules) -> Result<Vec<usize>, LookupError> {
        let fixed = &self.shares[..self.pools.len() - self.variable.len()];
        let own = namespace.own_pools()?;
        let of_fixed = own.iter().filter_map(|own| fixed.binary_search_by_key(&own.id, |share| share.id).ok());
        Ok(of_fixed.chain(self.shares_of(namespace).iter().copied()).collect())
    }

    /// Whether an exclusive pool keeps `node` for anyone.
    pub fn is_claimed(&self, node: &Node) -> bool {
        self.of_node.contains_key(node.name.as_str())
    }

    /// The pool that keeps `node` for a tenant who has no Namespace.
    pub fn without_tenant(&self, node: &Node) -> Option<&'a Pool> {
        let (id, _) = self.of_node.get(node.name.as_str())?.iter().find(|(_, shares)| shares.is_empty())?;
        Some(&self.pools[id.0])
    }

    /// The name of an exclusive pool that keeps `node` for others.
    pub fn foreign_owner(&self, namespace: &NamespaceRules, node: &Node) -> Option<&'a str> {
        let is_foreign =
            |(_, users): &(_, &HashSet<usize>)| !users.iter().any(|share| self.is_held_by(*share, namespace));
        let by_share = self.of_node.get(node.name.as_str()).and_then(|pools| pools.iter().find(is_foreign));
        let by_common_taint = || {
            let is_common =
                |pool: &Pool| pool.exclusive && pool.taints.iter().any(|it| it.repels() && node.taints.contains(it));
            let is_own = |id: &PoolId| self.shares_of(namespace).iter().any(|share| self.shares[*share].id == *id);
            self.variable.iter().find(|id| is_common(&self.pools[id.0]) && !is_own(id))
        };
        Some(&self.pools[by_share.map(|(id, _)| id).or_else(by_common_taint)?.0].name)
    }

    fn shares_of(&self, namespace: &NamespaceRules) -> &[usize] {
        self.of_tenant.get(namespace.name).map_or(&[], Vec::as_slice)
    }
}

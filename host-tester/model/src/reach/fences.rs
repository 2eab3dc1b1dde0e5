//! What confines a namespace to some Nodes, and who else can get onto those.

use std::collections::{BTreeMap, BTreeSet};

use podfence_policy::{
    Demand, Policy,
    constraints::{NamespaceRules, Source, Stage},
    settings::Pool,
};
use serde::Serialize;

use super::{
    groups::GroupId,
    search::{ByNamespace, Search, in_words},
    witness::Witness,
};
use crate::{Owners, nodes::Node};

/// Names in one list of those that a namespace shares its Nodes with.
const MOST_SHARERS: usize = 100;

/// Other namespaces can reach the Nodes to which this one is confined, and no setting claims otherwise.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Shared {
    /// The one that is confined.
    pub namespace: String,
    /// Their ids.
    pub node_groups: Vec<GroupId>,
    /// The first hundred of the others.
    pub with: Vec<String>,
}

/// All that confines one namespace.
pub struct Fences<'a> {
    /// Its pools that choose Nodes, on request or not.
    pools: Vec<(&'a Pool, Demand)>,
    /// Its annotation, or the default selector.
    selector: Option<(&'a Source, Demand)>,
}

impl<'a> Fences<'a> {
    pub fn of(rules: &'a NamespaceRules) -> Result<Self, String> {
        let own = rules.own_pools().map_err(in_words)?;
        let mut pools = Vec::from_iter(own.iter().filter_map(|own| Some((own.written, Demand::of_pool(own.pool()?)))));
        pools.retain(|(_, demand)| !demand.is_empty());
        let constraints = rules.constraints(Stage::Nodes).map_err(in_words)?;
        let selector = constraints.into_iter().flatten().filter(|it| !it.source.is_pool()).find_map(|constraint| {
            let selector = constraint.requirement.selector().filter(|labels| !labels.is_empty())?.clone();
            Some((&constraint.source, Demand { selector, ..Demand::default() }))
        });
        Ok(Self { pools, selector })
    }

    pub fn confine(&self) -> bool {
        self.selector.is_some() || self.pools.iter().any(|(pool, _)| pool.on_request.is_none())
    }

    /// One that a Pod on `node` has got past.
    ///
    /// A pool counts if it places all of the namespace's Pods, and `node` is in none of its pools. Without an exception it
    /// also counts if the Node is only in pools that do not replace that one, which a chain of `replaces` allows.
    pub fn broken_at(&self, node: &Node, witness: &Witness) -> Option<Source> {
        let (met, unmet): (Vec<_>, Vec<_>) = self.pools.iter().partition(|(_, demand)| node.meets(demand));
        let is_excepted = !witness.exceptions.is_empty() || witness.exemption.is_some();
        let is_replaced =
            |pool: &Pool| met.iter().flat_map(|(it, _)| &it.on_request).any(|it| it.replaces.contains(&pool.name));
        let is_excused = |pool: &Pool| !met.is_empty() && (is_excepted || is_replaced(pool));
        if let Some((pool, _)) = unmet.iter().find(|(pool, _)| pool.on_request.is_none() && !is_excused(pool)) {
            return Some(Source::Pool(pool.name.as_str().into()));
        }
        // The default selector yields to a pool, and an annotation does not.
        let (source, demand) = self.selector.as_ref()?;
        let has_yielded = matches!(source, Source::Setting(_)) && !met.is_empty();
        (!node.meets(demand) && !has_yielded).then(|| (*source).clone())
    }

    /// Members of a pool share its Nodes because the settings say so.
    fn have_a_pool_of(&self, other: &Self) -> bool {
        let is_same = |(pool, demand): &(&Pool, Demand)| {
            other.pools.iter().any(|(theirs, it)| {
                theirs.name == pool.name && it.selector == demand.selector && it.terms == demand.terms
            })
        };
        self.pools.iter().filter(|(pool, _)| pool.on_request.is_none()).any(is_same)
    }
}

/// Also returns how many of the namespaces are confined.
pub fn shared<'a>(
    search: &Search<'a>,
    policy: &'a Policy,
    owners: &Owners<'a>,
    reached: &ByNamespace<'a>,
) -> Result<(Vec<Shared>, usize), String> {
    let rules =
        BTreeMap::from_iter(reached.keys().map(|name| (*name, policy.rules_of(name, search.question.namespaces))));
    let fences = rules
        .iter()
        .map(|(name, rules)| Ok((*name, Fences::of(rules)?)))
        .collect::<Result<BTreeMap<_, _>, String>>()?;
    let mut visitors = BTreeMap::<_, Vec<_>>::new();
    // An exclusive pool does claim its Nodes, so whoever else reaches those is a hole.
    let is_claimed = Vec::from_iter(search.groups.examples.iter().map(|node| owners.is_claimed(node)));
    for (name, groups) in reached {
        let unclaimed = groups.keys().filter(|group| !is_claimed[**group]);
        unclaimed.for_each(|group| visitors.entry(*group).or_default().push(*name));
    }

    let mut all = Vec::new();
    for (name, own) in fences.iter().filter(|(_, own)| own.confine()) {
        let (mut node_groups, mut with) = (Vec::new(), BTreeSet::new());
        for (group, witness) in reached[name].iter().filter(|(group, _)| !is_claimed[**group]) {
            let is_inside = own.broken_at(&search.groups.examples[*group], witness).is_none();
            let others = visitors.get(group).into_iter().flatten().filter(|other| is_inside && *other != name);
            let others = Vec::from_iter(others.filter(|other| !own.have_a_pool_of(&fences[*other])).take(MOST_SHARERS));
            if !others.is_empty() {
                node_groups.push(GroupId(*group));
                with.extend(others);
            }
        }
        if !with.is_empty() {
            let with = with.into_iter().take(MOST_SHARERS).map(|other: &&str| other.to_string()).collect();
            all.push(Shared { namespace: (*name).into(), node_groups, with });
        }
    }
    Ok((all, fences.values().filter(|own| own.confine()).count()))
}

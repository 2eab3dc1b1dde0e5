//! The Nodes of a cluster, and those that Karpenter could start, indexed so that no question visits them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Toleration};
use podfence_policy::{Demand, Taint, kubernetes::tolerations};

use crate::{
    Moment, Place, Surroundings, Unknown, Volume,
    node_pool::{self, NAME_LABEL, is_well_known},
    nodes::{Needs, Node},
    text::some_of,
};

/// Lists of positions in `Fleet::places` that hold every answer to a question, and may overlap.
type Shortlist<'i> = Vec<&'i [usize]>;

/// The places that have one key, as a label or as a taint.
#[derive(Default)]
struct Holders<'a> {
    all: Vec<usize>,
    by_value: BTreeMap<&'a str, Vec<usize>>,
}

#[derive(Default)]
struct Index<'a>(HashMap<&'a str, Holders<'a>>);

impl<'a> Index<'a> {
    fn add(&mut self, key: &'a str, value: &'a str, position: usize) {
        let holders = self.0.entry(key).or_default();
        holders.all.push(position);
        holders.by_value.entry(value).or_default().push(position);
    }

    fn with_key(&self, key: &str) -> &[usize] {
        self.0.get(key).map_or(&[], |holders| &holders.all)
    }

    fn with_value(&self, key: &str, value: &str) -> &[usize] {
        self.0.get(key).and_then(|holders| holders.by_value.get(value)).map_or(&[], Vec::as_slice)
    }
}

/// All places where a Pod could run.
pub struct Fleet<'a> {
    /// The Nodes, and then the NodePools.
    pub places: Vec<Place<'a>>,
    by_name: HashMap<&'a str, usize>,
    by_label: Index<'a>,
    /// By label key, the values that are numbers in ascending order, and beside them their places.
    by_number: HashMap<&'a str, (Vec<i64>, Vec<usize>)>,
    by_taint: Index<'a>,
    /// A Pod must tolerate every lasting taint of a place, so the rarest is enough to find it.
    by_rarest_taint: Index<'a>,
    /// Those without a lasting taint.
    open: Vec<usize>,
    /// By label key, the NodePools that let a Pod choose its value.
    flexible: HashMap<&'a str, Vec<usize>>,
    node_pools: Vec<usize>,
}

impl<'a> Fleet<'a> {
    /// Indexes `nodes`, and the NodePools among `surroundings`.
    pub fn new(nodes: impl IntoIterator<Item = &'a Node>, surroundings: &'a Surroundings) -> Self {
        let pools = surroundings.node_pools();
        let by_name: HashMap<_, _> = pools.iter().map(|pool| (pool.template.labels.get(NAME_LABEL), pool)).collect();
        let of_node = |node: &'a Node| Place {
            node,
            node_pool: None,
            startup_taints: by_name.get(&node.labels.get(NAME_LABEL)).map_or(&[], |pool| &pool.startup_taints),
        };
        let of_pools =
            pools.iter().map(|pool| Place { node: &pool.template, node_pool: Some(pool), startup_taints: &[] });
        let places = nodes.into_iter().map(of_node).chain(of_pools).collect();
        let (by_name, by_label, by_number, by_taint, by_rarest_taint, open, flexible, node_pools) = Default::default();
        let mut fleet =
            Self { places, by_name, by_label, by_number, by_taint, by_rarest_taint, open, flexible, node_pools };
        fleet.index_labels();
        fleet.index_taints();
        fleet
    }

    fn index_labels(&mut self) {
        let mut numbers = HashMap::<_, Vec<(i64, usize)>>::new();
        for (position, place) in self.places.iter().enumerate() {
            self.by_name.insert(&place.node.name, position);
            for (key, value) in &place.node.labels {
                self.by_label.add(key, value, position);
                if let Ok(number) = value.parse() {
                    numbers.entry(key.as_str()).or_default().push((number, position));
                }
            }
            if let Some(pool) = place.node_pool {
                self.node_pools.push(position);
                pool.open_keys().for_each(|key| self.flexible.entry(key).or_default().push(position));
            }
        }
        for (key, mut numbered) in numbers {
            numbered.sort_unstable();
            self.by_number.insert(key, numbered.into_iter().unzip());
        }
    }

    fn index_taints(&mut self) {
        for (position, place) in self.places.iter().enumerate() {
            place.node.taints.iter().for_each(|taint| self.by_taint.add(&taint.key, &taint.value, position));
        }
        for (position, place) in self.places.iter().enumerate() {
            match place.lasting_taints().min_by_key(|taint| self.by_taint.with_value(&taint.key, &taint.value).len()) {
                Some(rarest) => self.by_rarest_taint.add(&rarest.key, &rarest.value, position),
                None => self.open.push(position),
            }
        }
    }

    /// The Node of this name.
    pub fn place(&self, name: &str) -> Option<Place<'a>> {
        self.by_name.get(name).map(|position| self.places[*position])
    }

    /// Those that have, or could be started with, the labels for all of `demands`. May give one more than once.
    pub fn meeting<'s>(&'s self, demands: &'s [&Demand]) -> impl Iterator<Item = Place<'a>> + 's {
        self.among(shortest(demands.iter().map(|it| self.shortlist(it)))).filter(|place| place.meets(demands))
    }

    /// Those where a Pod with these volumes could land. May give one more than once.
    pub fn taking<'s>(
        &'s self,
        needs: &'s Needs,
        volumes: &'s [&Volume],
        moment: Moment,
    ) -> impl Iterator<Item = Place<'a>> + 's {
        let by_taints = self.tolerated(needs.tolerations()).filter(|_| !needs.names_a_node());
        // A NodePool knows a volume's zone by another key.
        let by_volumes = volumes
            .iter()
            .filter(|it| !it.may_be_local())
            .map(|it| Some([self.shortlist(&it.reach)?, vec![&self.node_pools[..]]].concat()));
        let shortlist = shortest([by_taints, self.shortlist(needs.demand())].into_iter().chain(by_volumes));
        self.among(shortlist).filter(move |place| place.takes(needs, volumes, moment))
    }

    /// Those that have exactly this taint.
    pub fn with_taint<'s>(&'s self, taint: &'s Taint) -> impl Iterator<Item = Place<'a>> + 's {
        let positions = self.by_taint.with_value(&taint.key, &taint.value);
        self.among(Some(vec![positions])).filter(|place| place.node.taints.contains(taint))
    }

    /// What is in doubt, if only NodePools are among `places`, and each would need a value for `demands` that nothing
    /// shows its cloud to have.
    pub fn unproven(&self, places: impl Iterator<Item = Place<'a>>, demands: &[&Demand]) -> Option<Unknown> {
        if self.node_pools.is_empty() {
            return None;
        }
        let mut doubt = None;
        for place in places {
            let pool = place.node_pool?;
            let open = demands.iter().flat_map(|it| listed_in(it)).filter(|(key, _)| is_well_known(key));
            let unseen = Vec::from_iter(open.filter(|(key, value)| !self.has_seen(key, value)));
            let without = unseen.iter().map(|(key, value)| node_pool::other_than(key, value)).collect::<Vec<_>>();
            if pool.can_meet(&[demands, &Vec::from_iter(&without)].concat()) {
                return None;
            }
            doubt = Some(Unknown::Offer(some_of(unseen.iter().map(|(key, value)| format!("{key}={value}")))));
        }
        doubt
    }

    fn has_seen(&self, key: &str, value: &str) -> bool {
        let lists = |place: Place| place.node_pool.is_some_and(|pool| pool.listed_values(key).any(|it| it == value));
        !self.by_label.with_value(key, value).is_empty() || self.node_pools().any(lists)
    }

    pub(super) fn node_pools(&self) -> impl Iterator<Item = Place<'a>> {
        self.among(Some(vec![&self.node_pools]))
    }

    /// The values that a label has anywhere, in order.
    pub fn values_of(&self, key: &str) -> impl Iterator<Item = &'a str> {
        self.by_label.0.get(key).into_iter().flat_map(|holders| holders.by_value.keys().copied())
    }

    /// The same, in a sentence.
    pub fn existing(&self, key: &str) -> String {
        match self.by_label.0.get(key) {
            Some(holders) => format!("Nodes have {key} = {}", some_of(holders.by_value.keys())),
            None => format!("no Node has the label {key}"),
        }
    }

    /// Without a shortlist, any place may be the answer.
    fn among<'s>(&'s self, shortlist: Option<Shortlist<'s>>) -> impl Iterator<Item = Place<'a>> + 's {
        let all = if shortlist.is_none() { &self.places[..] } else { &[] };
        shortlist.into_iter().flatten().flatten().map(|position| self.places[*position]).chain(all.iter().copied())
    }

    fn shortlist(&self, demand: &Demand) -> Option<Shortlist<'_>> {
        let by_selector = demand
            .selector
            .iter()
            .map(|(key, value)| Some(vec![self.by_label.with_value(key, value), self.choosing(key)]));
        let of_terms = |terms: &Vec<NodeSelectorTerm>| {
            Some(terms.iter().map(|term| self.shortlist_of_term(term)).collect::<Option<Vec<_>>>()?.concat())
        };
        shortest(by_selector.chain(demand.terms.iter().map(of_terms)))
    }

    fn shortlist_of_term(&self, term: &NodeSelectorTerm) -> Option<Shortlist<'_>> {
        let requirements = term.match_expressions.as_deref().unwrap_or_default();
        let by_label = requirements.iter().map(|NodeSelectorRequirement { key, operator, values }| {
            let values: BTreeSet<_> = values.iter().flatten().collect();
            let mut lists = match operator.as_str() {
                "In" => values.into_iter().map(|value| self.by_label.with_value(key, value)).collect(),
                "Exists" => vec![self.by_label.with_key(key)],
                "Gt" | "Lt" => vec![self.within_bounds(key, requirements)],
                _ => return None,
            };
            lists.push(self.choosing(key));
            Some(lists)
        });
        let naming = term.match_fields.iter().flatten().filter(|requirement| requirement.operator == "In");
        let by_name = naming.map(|requirement| {
            let positions = requirement.values.iter().flatten().filter_map(|name| self.by_name.get(name.as_str()));
            Some(positions.map(std::slice::from_ref).collect())
        });
        shortest(by_label.chain(by_name))
    }

    /// Those whose label is a number within all bounds that `requirements` set on it.
    fn within_bounds(&self, key: &str, requirements: &[NodeSelectorRequirement]) -> &[usize] {
        let Some((numbers, positions)) = self.by_number.get(key) else { return &[] };
        let bounds = |operator: &'static str| {
            let setting = requirements.iter().filter(move |it| it.key == key && it.operator == operator);
            setting.filter_map(|it| it.values.as_ref()?.first()?.parse::<i64>().ok())
        };
        let start = bounds("Gt").max().map_or(0, |above| numbers.partition_point(|number| *number <= above));
        let end = bounds("Lt").min().map_or(numbers.len(), |below| numbers.partition_point(|number| *number < below));
        positions.get(start..end).unwrap_or_default()
    }

    /// The NodePools that may let a Pod choose the value of a label.
    fn choosing(&self, key: &str) -> &[usize] {
        if is_well_known(key) { &self.node_pools } else { self.flexible.get(key).map_or(&[], Vec::as_slice) }
    }

    fn tolerated(&self, own: &[Toleration]) -> Option<Shortlist<'_>> {
        let of_toleration = |toleration: &Toleration| {
            let key = toleration.key.as_deref().filter(|key| !key.is_empty())?;
            let index = &self.by_rarest_taint;
            Some(
                tolerations::single_value(toleration)
                    .map_or_else(|| index.with_key(key), |it| index.with_value(key, it)),
            )
        };
        [Some(&self.open[..])].into_iter().chain(own.iter().map(of_toleration)).collect()
    }
}

/// Each label that a demand names with a value.
fn listed_in(demand: &Demand) -> impl Iterator<Item = (&String, &String)> {
    let requirements = demand.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
    let listing = requirements.filter(|requirement| requirement.operator == "In");
    demand.selector.iter().chain(listing.flat_map(|it| it.values.iter().flatten().map(|value| (&it.key, value))))
}

fn shortest<'i>(shortlists: impl Iterator<Item = Option<Shortlist<'i>>>) -> Option<Shortlist<'i>> {
    shortlists.flatten().min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>())
}

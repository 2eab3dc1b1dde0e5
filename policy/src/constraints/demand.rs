//! Constraints as a question to put to a Node.

use std::fmt;

use k8s_openapi::api::core::v1::NodeSelectorTerm;

use super::{Addition, Constraint, Source};
use crate::{
    kubernetes::{
        affinity::{self, Conjunction},
        labels::{self, Labels},
    },
    settings::Pool,
};

/// What an annotation, a setting, a pool or a Pod demands of a node.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// Who demands it.
    pub source: String,
    /// Labels that the node must have.
    pub selector: Labels,
    /// The node must meet a term of each list.
    pub terms: Vec<Vec<NodeSelectorTerm>>,
}

impl Demand {
    /// What `pool` demands of its nodes.
    pub fn of_pool(pool: &Pool) -> Self {
        Self {
            source: Source::Pool(pool.name.as_str().into()).to_string(),
            selector: pool.node_selector.clone().unwrap_or_default().0,
            terms: pool.required_terms(),
        }
    }

    /// What some constraints demand: one for each source.
    pub(crate) fn of_constraints(constraints: &[&Constraint]) -> Vec<Self> {
        let mut demands = Vec::new();
        for of_one_source in constraints.chunk_by(|a, b| a.source == b.source) {
            let mut demand = Self::default();
            for Constraint { requirement, source } in of_one_source {
                demand.source = source.to_string();
                match requirement.addition() {
                    Some(Addition::Labels(labels)) => demand.selector = labels.clone(),
                    Some(Addition::RequiredTerms(terms)) => demand.terms.push(terms.to_vec()),
                    Some(Addition::PreferredTerms(_) | Addition::Tolerations(_)) | None => {}
                }
            }
            demands.extend((!demand.is_empty()).then_some(demand));
        }
        demands
    }

    /// Whether any node will do.
    pub fn is_empty(&self) -> bool {
        self.selector.is_empty() && self.terms.is_empty()
    }

    /// Whether the node with this name and these labels will do.
    pub fn is_met_by(&self, name: &str, labels: &Labels) -> bool {
        self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.terms.iter().all(|terms| affinity::node_matches(terms, name, labels))
    }

    /// Whether a node with these labels could do, given the right others.
    pub fn is_open_to(&self, labels: &Labels) -> bool {
        self.selector.iter().all(|(key, value)| labels.get(key).is_none_or(|own| own == value))
            && self.terms.iter().all(|terms| terms.iter().any(|term| Conjunction::of(term).can_match(labels)))
    }

    /// Whether one node could meet them all, given the right labels.
    pub fn are_compatible(demands: &[&Self]) -> bool {
        fn extends<'a>(chosen: &Conjunction<'a>, rest: &[&'a Vec<NodeSelectorTerm>], selector: &Labels) -> bool {
            let Some((terms, rest)) = rest.split_first() else { return true };
            let narrowed = terms.iter().filter(|term| !affinity::is_empty(term)).map(|term| chosen.and(term));
            narrowed.filter(|it| it.can_match(selector)).any(|it| extends(&it, rest, selector))
        }
        let mut selector = Labels::new();
        let mut labels = demands.iter().flat_map(|demand| &demand.selector);
        labels.all(|(key, value)| selector.entry(key.clone()).or_insert_with(|| value.clone()) == value)
            && extends(&Conjunction::default(), &demands.iter().flat_map(|it| &it.terms).collect::<Vec<_>>(), &selector)
    }

    /// The label keys that it mentions.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        let expressions = self.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
        self.selector.keys().chain(expressions.map(|requirement| &requirement.key))
    }
}

/// In the syntax of label selectors.
impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let selector = (!self.selector.is_empty()).then(|| labels::describe(&self.selector));
        let terms = self.terms.iter().map(|terms| match terms.len() {
            1 => affinity::describe(terms),
            _ => format!("({})", affinity::describe(terms)),
        });
        f.write_str(&selector.into_iter().chain(terms).collect::<Vec<_>>().join(" and "))
    }
}

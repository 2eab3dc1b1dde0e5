//! A Namespace's rules laid out for tools that compare them with Nodes, or export them.

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Toleration};

use crate::{
    findings::{Failure, Findings, Source},
    kubernetes::{affinity, labels::Labels},
    namespace::Annotation,
    settings::Pool,
    tenant::Tenant,
};

/// Where the new Pods of one Namespace are put.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Placement<'a> {
    /// A node must meet all of these.
    pub demands: Vec<Demand>,
    /// The labels that PodNodeSelector adds. They are among the demands.
    pub selector: Labels,
    /// The tolerations that PodTolerationRestriction adds.
    pub default_tolerations: Vec<Toleration>,
    /// The pools that it belongs to.
    pub pools: Vec<&'a Pool>,
    /// The exclusive pools that it does not belong to.
    pub forbidden_pools: Vec<&'a Pool>,
    /// A message for each annotation that is malformed or misspelt.
    pub problems: Vec<String>,
}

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
            source: Source::Pool(&pool.name).to_string(),
            selector: pool.node_selector.clone().unwrap_or_default().0,
            terms: pool.required_terms(),
        }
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
            && self.terms.iter().all(|terms| affinity::can_match(labels, terms))
    }

    /// The label keys that it mentions.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        let expressions = self.terms.iter().flatten().flat_map(|term| term.match_expressions.iter().flatten());
        self.selector.keys().chain(expressions.map(|requirement| &requirement.key))
    }
}

/// In the syntax of label selectors.
impl std::fmt::Display for Demand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let selector = (!self.selector.is_empty()).then(|| crate::kubernetes::labels::describe(&self.selector));
        let terms = self.terms.iter().map(|terms| match terms.len() {
            1 => affinity::describe(terms),
            _ => format!("({})", affinity::describe(terms)),
        });
        f.write_str(&selector.into_iter().chain(terms).collect::<Vec<_>>().join(" and "))
    }
}

impl<'a> Placement<'a> {
    pub(crate) fn of(tenant: &Tenant<'a, '_>) -> Result<Self, Failure> {
        let namespace = tenant.namespace()?;
        let mut listed_in_problems = Findings::default();
        let selector = tenant.selector(&mut listed_in_problems)?.map(|rule| Demand {
            source: rule.source.to_string(),
            selector: rule.value.into_owned(),
            terms: Vec::new(),
        });
        let defaults = tenant.default_tolerations(&mut listed_in_problems)?;
        let pools = tenant.pools()?;
        let demands = selector.clone().into_iter().chain(pools.own.iter().map(|pool| Demand::of_pool(pool)));
        Ok(Self {
            demands: demands.filter(|demand| !demand.is_empty()).collect(),
            selector: selector.unwrap_or_default().selector,
            default_tolerations: defaults.map(|rule| rule.value.into_owned()).unwrap_or_default(),
            pools: pools.own.clone(),
            forbidden_pools: pools.forbidden.clone(),
            problems: Annotation::ALL.into_iter().filter_map(|annotation| namespace.problem_with(annotation)).collect(),
        })
    }
}

//! A summary of one Namespace's constraints, for programs that use this crate.

use k8s_openapi::api::core::v1::Toleration;

use crate::{
    constraints::{Addition, Asked, Constraint, Demand, LookupError, NamespaceRules, PoolId},
    kubernetes::labels::Labels,
    settings::{Pool, Settings},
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

impl<'a> Placement<'a> {
    pub(crate) fn of(settings: &'a Settings, rules: &NamespaceRules) -> Result<Self, LookupError> {
        let mut placement = Self { problems: rules.problems()?, ..Self::default() };
        let constraints = rules.placement(&Asked::default())?;
        placement.demands = Demand::of_constraints(&constraints);
        for Constraint { requirement, .. } in constraints.into_iter().filter(|it| !it.source.is_pool()) {
            match requirement.addition() {
                Some(Addition::Labels(labels)) => placement.selector = labels.clone(),
                Some(Addition::Tolerations(defaults)) => placement.default_tolerations = defaults.into_owned(),
                Some(Addition::RequiredTerms(_) | Addition::PreferredTerms(_)) | None => {}
            }
        }
        for (index, pool) in settings.pools.iter().enumerate() {
            if rules.is_member(PoolId(index))? {
                placement.pools.push(pool);
            } else if pool.exclusive {
                placement.forbidden_pools.push(pool);
            }
        }
        Ok(placement)
    }
}

//! The constraints of one Namespace: where annotations, cluster defaults and pools meet.
//!
//! Each stage is resolved only when an evaluation reaches it. So the Namespace is looked up only if it is
//! needed, and a malformed annotation refuses only the requests that depend on it.

use std::{cell::OnceCell, fmt};

use super::{Condition, Constraint, Exemption, Members, PoolId, Requirement, RuleSet, Source, Stage};
use crate::{
    kubernetes::{
        annotations::{Annotation, parse_tolerations},
        labels::parse_selector,
        namespace::Namespace,
        tolerations::Taint,
    },
    settings::Settings,
    text::{Plain, Quoted},
};

/// The policy's one need from outside. It asks at most once per request.
pub trait Namespaces {
    /// The Namespace as JSON, or why it could not be had.
    fn get(&self, name: &str) -> Result<String, String>;
}

impl<F: Fn(&str) -> Result<String, String>> Namespaces for F {
    fn get(&self, name: &str) -> Result<String, String> {
        self(name)
    }
}

/// This refuses the request: reading it as "no annotations" would let the Pod go anywhere.
#[derive(Clone, Debug)]
pub struct LookupError {
    namespace: String,
    cause: String,
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, cause) = (Quoted(&self.namespace), Plain(&self.cause));
        write!(f, "cannot look up Namespace {name}, so its rules are unknown: {cause}")
    }
}

impl std::error::Error for LookupError {}

/// A constraint that this Namespace gives no usable value. It refuses the Pods that it would apply to.
#[derive(Clone, Debug)]
pub struct Unresolved {
    pub source: Source,
    pub problem: String,
}

impl Unresolved {
    pub fn malformed(annotation: Annotation, namespace: &str, problem: &str) -> Self {
        Self {
            source: Source::Annotation(annotation, namespace.into()),
            problem: format!("is malformed: {problem}; write it as {}", annotation.form()),
        }
    }
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.source, self.problem)
    }
}

type Resolved = Result<Constraint, Unresolved>;

pub struct NamespaceRules<'a> {
    pub settings: &'a Settings,
    pub rules: &'a RuleSet,
    pub name: &'a str,
    lookup: &'a dyn Namespaces,
    namespace: OnceCell<Result<Namespace, LookupError>>,
    pools: OnceCell<Vec<PoolId>>,
    annotated: [OnceCell<Resolved>; 3],
}

impl<'a> NamespaceRules<'a> {
    pub fn new(settings: &'a Settings, rules: &'a RuleSet, name: &'a str, lookup: &'a dyn Namespaces) -> Self {
        let (namespace, pools, annotated) = Default::default();
        Self { settings, rules, name, lookup, namespace, pools, annotated }
    }

    /// For a Namespace that is being written, and so cannot be looked up.
    pub fn of(settings: &'a Settings, rules: &'a RuleSet, namespace: &'a Namespace) -> Self {
        fn no_lookup(_: &str) -> Result<String, String> {
            Err(String::new())
        }
        Self { namespace: Ok(namespace.clone()).into(), ..Self::new(settings, rules, &namespace.name, &no_lookup) }
    }

    pub fn namespace(&self) -> Result<&Namespace, LookupError> {
        let look_up = || match Namespace::parse(&self.lookup.get(self.name)?) {
            Ok(namespace) if namespace.name == self.name => Ok(namespace),
            Ok(_) => Err("the host returned another object".to_owned()),
            Err(error) => Err(error.to_string()),
        };
        let failed = |cause| LookupError { namespace: self.name.into(), cause };
        self.namespace.get_or_init(|| look_up().map_err(failed)).as_ref().map_err(Clone::clone)
    }

    /// The pools that it is a member of, in the order of the settings.
    pub fn pools(&self) -> Result<&[PoolId], LookupError> {
        if let Some(pools) = self.pools.get() {
            return Ok(pools);
        }
        let pools = self.rules.members.pools_of(&self.settings.pools, self.name, || Ok(&self.namespace()?.labels))?;
        Ok(self.pools.get_or_init(|| pools))
    }

    pub fn is_member(&self, pool: PoolId) -> Result<bool, LookupError> {
        Ok(self.pools()?.binary_search(&pool).is_ok())
    }

    pub fn is_among(&self, members: Members) -> Result<bool, LookupError> {
        members.include(self.name, || Ok(&self.namespace()?.labels))
    }

    pub fn is_exempt(&self) -> bool {
        Exemption::of_namespace(&self.settings.exempt, self.name).is_some()
    }

    /// The taints of all its pools.
    pub fn own_taints(&self) -> Result<Vec<&Taint>, LookupError> {
        let mut own = Vec::new();
        for constraint in self.constraints_of_pools()? {
            if let Requirement::TolerateTaints(taints) = &constraint.requirement {
                own.extend(taints);
            }
        }
        Ok(own)
    }

    /// The constraints of `stage`, in the order of their evaluation.
    pub fn constraints(&self, stage: Stage) -> Result<Vec<Result<&Constraint, &Unresolved>>, LookupError> {
        let in_stage = |constraint: &&Constraint| constraint.requirement.stage() == stage;
        let mut found = Vec::new();
        for (condition, constraint) in self.rules.general.iter().filter(|(_, constraint)| in_stage(&constraint)) {
            match condition {
                Condition::Default { annotation, yields_to } => match self.annotated(*annotation)? {
                    Some(resolved) => found.push(resolved.as_ref()),
                    None if self.is_placed_by_any(yields_to)? => {}
                    None => found.push(Ok(constraint)),
                },
                _ => found.push(Ok(constraint)),
            }
        }
        if self.rules.pools_have(stage) {
            found.extend(self.constraints_of_pools()?.filter(in_stage).map(Ok));
        }
        found.extend(self.rules.by_namespace.get(self.name).filter(in_stage).map(Ok));
        Ok(found)
    }

    fn constraints_of_pools(&self) -> Result<impl Iterator<Item = &Constraint>, LookupError> {
        Ok(self.pools()?.iter().filter_map(|pool| self.rules.by_pool.get(pool.0)).flatten())
    }

    fn is_placed_by_any(&self, pools: &[PoolId]) -> Result<bool, LookupError> {
        Ok(self.pools()?.iter().any(|own| pools.binary_search(own).is_ok()))
    }

    /// The constraint that `annotation` gives, if the Namespace has it.
    pub fn annotated(&self, annotation: Annotation) -> Result<Option<&Resolved>, LookupError> {
        let Some(text) = self.namespace()?.annotation(annotation) else { return Ok(None) };
        let parse = || match annotation {
            Annotation::NodeSelector => parse_selector(text).map(Requirement::NodeSelector),
            Annotation::DefaultTolerations => parse_tolerations(text).map(Requirement::DefaultTolerations),
            Annotation::TolerationsWhitelist => parse_tolerations(text).map(Requirement::TolerationWhitelist),
        };
        let resolve = || match parse() {
            Ok(requirement) => Ok(Constraint { requirement, source: Source::Annotation(annotation, self.name.into()) }),
            Err(problem) => Err(Unresolved::malformed(annotation, self.name, &problem)),
        };
        Ok(self.annotated.get(annotation as usize).map(|cell| cell.get_or_init(resolve)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::Review;

    fn with_pool(pool_selector: Value) -> Review {
        let pool = json!({"name": "p", "namespaces": ["shop"], "nodeSelector": pool_selector, "zones": ["a"]});
        Review::of_pod(
            json!({"podNodeSelector": {"clusterDefaultNodeSelector": "by=default"}, "pools": [pool]}),
            json!({}),
        )
    }

    #[test]
    fn the_default_yields_to_an_annotation_and_to_a_pools_selector() {
        let selector = |review: Review| review.admitted()["spec"]["nodeSelector"].take();
        assert_eq!(selector(with_pool(Value::Null)), json!({"by": "default"}));
        assert_eq!(selector(with_pool(Value::Null).annotated("node-selector", "")), Value::Null);
        assert_eq!(selector(with_pool(json!({}))), Value::Null);
        assert_eq!(selector(with_pool(json!("a=1")).annotated("node-selector", "b=2")), json!({"a": "1", "b": "2"}));
    }

    #[test]
    fn a_failed_lookup_refuses_only_what_needs_the_namespace() {
        let with = |plugin| Review::of_pod(json!({"plugins": [plugin]}), json!({})).without_namespace();
        with("PodNodeSelector").refused("cannot look up Namespace \"shop\", so its rules are unknown");
        with("AlwaysPullImages").admitted();
    }

    #[test]
    fn a_malformed_whitelist_refuses_only_a_pod_with_tolerations() {
        let with = |spec| Review::of_pod(json!({}), spec).annotated("tolerationsWhitelist", "{");
        with(json!({"tolerations": [{"key": "a"}]})).refused("tolerationsWhitelist of Namespace \"shop\" is malformed");
        with(json!({})).admitted();
    }
}

//! What a stored Pod is held to, for audits, which compare that with the Node that it runs on.

use super::{Asked, Claimant, Constraint, Demand, Exceptions, LookupError, NamespaceRules, Rules};
use crate::{
    json::Json,
    kubernetes::{
        pod::{MeasuredPod, Pod, Shaped},
        user::User,
        workload::Workload,
    },
    settings::{Exception, Mode, Rule},
};

/// The rules and exceptions of one Pod.
pub struct ApplicableRules<'c> {
    /// Those that apply to it.
    pub exceptions: Vec<&'c Exception>,
    /// Exceptions by user that hold anywhere, and might cover it if it were known who sent it.
    pub conceivable: Vec<&'c Exception>,
    /// The rules that no exception skips.
    rules: Rules,
    /// The constraints that place it.
    pub placement: Vec<Constraint>,
    /// What they demand of its Node.
    pub demands: Vec<Demand>,
}

impl<'c> ApplicableRules<'c> {
    /// `pod` is JSON. `controller` is the one that made it, if that is known.
    pub fn of_pod(namespace: &NamespaceRules<'c>, pod: &str, controller: Option<Workload>) -> Result<Self, String> {
        let compatibility = namespace.settings.compatibility;
        let pod = Json::parse(pod, Pod::SHAPE).and_then(|mut json| MeasuredPod::read(&mut json, compatibility));
        let user = controller.map(User::controller_of).unwrap_or_default();
        Self::of(namespace, &pod.map_err(|error| error.to_string())?, &user).map_err(|error| error.to_string())
    }

    /// That of a Pod with nothing special about it.
    pub fn of_namespace(namespace: &NamespaceRules<'c>) -> Result<Self, LookupError> {
        Self::of(namespace, &MeasuredPod::default(), &User::controller_of(Workload::Deployment))
    }

    fn of(namespace: &NamespaceRules<'c>, pod: &MeasuredPod, user: &User) -> Result<Self, LookupError> {
        let claimant = Claimant::of_pod(&pod.pod, user);
        let exceptions = Exceptions::of(claimant, namespace);
        let rules = exceptions.not_skipped();
        let constraints = match rules.contains(Rule::Placement) {
            true => namespace.placement(&Asked::by(&pod.pod, namespace)?)?,
            false => Vec::new(),
        };
        let is_conceivable = |it: &&Exception| user.is_audit() && !it.has_where() && claimant.is_subject_of(it);
        exceptions.undecided.map_or(Ok(()), Err)?;
        Ok(Self {
            exceptions: exceptions.applied,
            conceivable: namespace.possible_exceptions().filter(is_conceivable).collect(),
            rules,
            demands: Demand::of_constraints(&constraints),
            placement: constraints.into_iter().cloned().collect(),
        })
    }

    /// Whether `rule` is enforced for it, or at least warns.
    pub fn is_held_to(&self, rule: Rule) -> bool {
        self.rules.contains(rule)
    }

    /// The exception under which `rule` only warns.
    pub fn warning_only(&self, rule: Rule) -> Option<&'c Exception> {
        let warns = |exception: &&Exception| exception.mode == Mode::Warn && exception.lifted_rules().contains(&rule);
        self.exceptions.iter().copied().find(warns)
    }
}

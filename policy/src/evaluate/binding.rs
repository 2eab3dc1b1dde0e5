//! `bindingGuard`: a Binding puts a Pod on any Node, whatever its taints.

use super::pod::Context;
use crate::{
    constraints::{Constraint, Requirement, Stage},
    findings::{Error, Finding, Kind, Violation},
    kubernetes::user::User,
};

/// Whether nothing is left to ask, not even the Namespace: scheduling must not depend on a lookup.
pub fn is_trusted(user: &User, constraints: &[&Constraint]) -> bool {
    constraints.iter().all(|constraint| {
        let Requirement::TrustedBinders(trusted) = &constraint.requirement else { return true };
        user.is_audit() || trusted.trusted_users.names(user) || trusted.trusted_groups.group_of(user).is_some()
    })
}

/// For an untrusted user.
pub fn evaluate<'c>(
    constraints: &[&Constraint],
    Context { user, rules, .. }: Context,
) -> Result<Vec<Finding<'c>>, Error> {
    let rule = Stage::Binding.rule();
    let refusal =
        |it: &&Constraint| Finding::new(rule, &it.source, Kind::Violation(Violation::Binding(user.username.clone())));
    Ok(constraints.iter().filter(|_| rules.contains(rule)).map(refusal).collect())
}

//! Rights that hold in the whole cluster, and who knows whether a user has them.

use std::fmt;

use super::user::User;

/// A verb on a resource of the core group, in no particular namespace. So a Role never grants it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "as in a SubjectAccessReview")]
pub struct Right {
    pub verb: &'static str,
    pub resource: &'static str,
    pub subresource: Option<&'static str>,
}

impl Right {
    /// The route by which schedulers bind.
    pub const BIND_PODS: Self = Self { verb: "create", resource: "pods", subresource: Some("binding") };
    /// The older route.
    pub const CREATE_BINDINGS: Self = Self { verb: "create", resource: "bindings", subresource: None };
    /// Self-service tenants have this one, and `patch`.
    pub const CREATE_NAMESPACES: Self = Self { verb: "create", resource: "namespaces", subresource: None };
    /// Only administrators and their tools have this one.
    pub const UPDATE_NAMESPACES: Self = Self { verb: "update", resource: "namespaces", subresource: None };
    /// All that the policy ever asks about.
    pub const ALL: [Self; 4] =
        [Self::BIND_PODS, Self::CREATE_BINDINGS, Self::CREATE_NAMESPACES, Self::UPDATE_NAMESPACES];
}

/// Such as `create pods/binding`.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.subresource.map_or(Ok(()), |subresource| write!(f, "/{subresource}"))
    }
}

/// The cluster's own authorizer. The policy asks about a right at most once per request, and only if a guard would
/// otherwise refuse.
pub trait Authorizer {
    /// Whether `user`, who sent the request, has `right`; or why that is unknown.
    fn allows(&self, user: &User, right: Right) -> Result<bool, String>;
}

/// What stands in for the authorizer where there is no cluster to ask.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AssumedRights {
    /// None that a guard trusts. Whoever is shown creating a Namespace is taken to have the right to.
    #[default]
    Tenant,
    /// All of them.
    ClusterWide,
}

impl Authorizer for AssumedRights {
    fn allows(&self, _: &User, right: Right) -> Result<bool, String> {
        Ok(*self == Self::ClusterWide || right == Right::CREATE_NAMESPACES)
    }
}

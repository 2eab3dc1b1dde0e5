//! Whether each guard is on, and whom it trusts.

use crate::{
    kubernetes::{Authorizer, Right, User, workload::Workload},
    settings::{Guard, Patterns, Settings, Trusted},
    text::{Plain, Quoted},
};

/// Whom one guard lets pass.
#[derive(Clone, Debug)]
pub struct Trust {
    /// The guard's key in the settings.
    pub setting: &'static str,
    /// Those that are listed, those that are exempt, and Kubernetes' own.
    pub users: Patterns,
    /// The same for groups.
    pub groups: Patterns,
    /// The rights that show that a user may do this anywhere. The first is the usual one.
    pub rights: &'static [Right],
    /// Whether any one of them is enough.
    pub is_cluster_wide: bool,
}

/// This refuses the request: nobody is trusted for want of an answer.
#[derive(Clone, Debug)]
pub struct AuthorizerError {
    user: String,
    right: Right,
    cause: String,
}

impl std::fmt::Display for AuthorizerError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { user, right, cause } = self;
        write!(f, "cannot ask the cluster whether user {} may {right} cluster-wide: {}", Quoted(user), Plain(cause))
    }
}

/// The sender of a request, and whoever knows their rights.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub user: &'a User,
    pub authorizer: &'a dyn Authorizer,
}

impl Requester<'_> {
    pub fn may(self, right: Right) -> Result<bool, AuthorizerError> {
        let unknown = |cause| AuthorizerError { user: self.user.username.clone(), right, cause };
        self.authorizer.allows(self.user, right).map_err(unknown)
    }
}

impl Trust {
    /// `None` if `namespaceGuard` is off.
    pub fn of_namespace_guard(settings: &Settings) -> Option<Self> {
        let guard = settings.namespace_guard.as_ref().unwrap_or(&Guard::Switch(true));
        Self::of("namespaceGuard", guard, &[Right::UPDATE_NAMESPACES], settings)
    }

    /// `None` if `bindingGuard` is off. A Binding does what `nodeName` does, so by default the two go together.
    pub fn of_binding_guard(settings: &Settings) -> Option<Self> {
        let by_default = Guard::Switch(settings.denies_node_name());
        let guard = settings.binding_guard.as_ref().unwrap_or(&by_default);
        let mut trust = Self::of("bindingGuard", guard, &[Right::BIND_PODS, Right::CREATE_BINDINGS], settings)?;
        trust.users.0.extend(["system:kube-scheduler", Workload::DaemonSet.controller()].map(String::from));
        Some(trust)
    }

    fn of(setting: &'static str, guard: &Guard, rights: &'static [Right], settings: &Settings) -> Option<Self> {
        let (listed, is_cluster_wide) = match guard {
            Guard::Switch(false) => return None,
            Guard::Switch(true) => (Trusted::default(), true),
            Guard::Listed(listed) => (listed.clone(), listed.cluster_wide == Some(true)),
        };
        let mut users = listed.trusted_users.unwrap_or_default();
        users.0.extend_from_slice(&settings.exempt.users.0);
        let mut groups = listed.trusted_groups.unwrap_or_default();
        groups.0.push("system:masters".into());
        groups.0.extend_from_slice(&settings.exempt.groups.0);
        Some(Self { setting, users, groups, rights, is_cluster_wide })
    }

    /// Those that make a user trusted, in the order in which to ask about them.
    pub fn trusted_rights(&self) -> &'static [Right] {
        if self.is_cluster_wide { self.rights } else { &[] }
    }

    /// Whether the user passes without a question to the authorizer. An audit does: it replays what is stored.
    pub(crate) fn names(&self, user: &User) -> bool {
        user.is_audit() || self.users.names(user) || self.groups.group_of(user).is_some()
    }

    pub(crate) fn covers(&self, requester: Requester) -> Result<bool, AuthorizerError> {
        if self.names(requester.user) {
            return Ok(true);
        }
        for right in self.trusted_rights() {
            if requester.may(*right)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

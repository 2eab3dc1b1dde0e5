//! Whatever answers for podfence: the policy itself, or a module in a host.

use std::sync::Arc;

use podfence_policy::{AssumedRights, Authorizer, Namespaces, Policy, Reply};

/// A module's host calls back from wherever it runs, so it must own its lookup.
pub type SharedNamespaces = Arc<dyn Namespaces + Send + Sync>;
/// The same goes for the authorizer.
pub type SharedAuthorizer = Arc<dyn Authorizer + Send + Sync>;

/// The policy with one set of settings.
pub trait Engine: Send + Sync {
    /// Answers an AdmissionRequest, given as JSON, with the findings. Fails only if the engine itself does.
    fn review_with(
        &self,
        request: &str,
        namespaces: &SharedNamespaces,
        authorizer: &SharedAuthorizer,
    ) -> Result<Reply, String>;

    /// The same where there is no authorizer, so that the user is a tenant.
    fn review(&self, request: &str, namespaces: &SharedNamespaces) -> Result<Reply, String> {
        self.review_with(request, namespaces, &(Arc::new(AssumedRights::Tenant) as SharedAuthorizer))
    }
}

impl Engine for Policy {
    fn review_with(
        &self,
        request: &str,
        namespaces: &SharedNamespaces,
        authorizer: &SharedAuthorizer,
    ) -> Result<Reply, String> {
        Ok(Policy::review_with(self, request, &**namespaces, &**authorizer))
    }
}

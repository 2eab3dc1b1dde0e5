//! Whatever answers for podfence: the policy itself, or a module in a host.

use std::sync::Arc;

use podfence_policy::{Namespaces, Policy, Reply};

/// A module's host calls back from wherever it runs, so it must own its lookup.
pub type SharedNamespaces = Arc<dyn Namespaces + Send + Sync>;

/// The policy with one set of settings.
pub trait Engine: Send + Sync {
    /// Answers an AdmissionRequest, given as JSON, with the findings. Fails only if the engine itself does.
    fn review(&self, request: &str, namespaces: &SharedNamespaces) -> Result<Reply, String>;
}

impl Engine for Policy {
    fn review(&self, request: &str, namespaces: &SharedNamespaces) -> Result<Reply, String> {
        Ok(Policy::review(self, request, &**namespaces))
    }
}

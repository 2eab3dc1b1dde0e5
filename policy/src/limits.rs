//! What is refused outright, so that no request can hold up a policy server that all tenants share.

/// Tolerations in one Pod, annotation or setting. Pruning compares every pair.
pub const TOLERATIONS: usize = 1024;

/// Required node affinity terms in a Pod, once combined with its pools' terms.
pub const AFFINITY_TERMS: usize = 256;

/// Bytes in those terms, once combined. Kubernetes stores no object that is much larger.
pub const AFFINITY_BYTES: usize = 1 << 20;

/// Bytes in one admission request.
pub const REQUEST_BYTES: usize = 8 << 20;

/// Levels of nested lists and objects in what the command line and the webhook read.
pub const NESTING: usize = 128;

/// Violations spelt out in one refusal. Any beyond these are counted.
pub const LISTED_VIOLATIONS: usize = 100;

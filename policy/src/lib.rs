//! Keeps each namespace's Pods on that namespace's nodes.
//!
//! ```text
//! settings ──▶ conditional constraints ──▶ a Namespace's constraints ──▶ findings ──▶ reply
//! settings     constraints::compile        constraints::resolve          evaluate     reply
//! ```
//!
//! [`Policy::review`] is a pure function, but for the Namespace that it gets through [`Namespaces`].
//!
//! ```
//! let policy = podfence_policy::Policy::new("{}")?;
//! let request = r#"{"kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "shop", "object": {}}"#;
//! let shop = r#"{"metadata": {"name": "shop",
//!     "annotations": {"scheduler.alpha.kubernetes.io/node-selector": "env=prod"}}}"#;
//!
//! let reply = policy.review(request, &|_: &str| Ok(shop.to_owned()));
//! assert_eq!(reply.mutated_object.unwrap().get(), r#"{"spec":{"nodeSelector":{"env":"prod"}}}"#);
//! # Ok::<(), podfence_policy::settings::SettingsError>(())
//! ```

// A trap refuses a Pod without a reason.
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::string_slice,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

#[expect(missing_docs, reason = "mostly reached through `internal`")]
mod constraints;
mod evaluate;
mod findings;
#[expect(missing_docs, reason = "mostly reached through `internal`")]
mod json;
#[expect(missing_docs, reason = "mostly reached through `internal`")]
mod kubernetes;
#[cfg(all(feature = "wapc", target_arch = "wasm32"))]
mod kubewarden;
pub mod limits;
mod notes;
mod placement;
mod policy;
mod reply;
pub mod settings;
#[expect(missing_docs, reason = "reached through `internal`")]
mod standing;
#[cfg(test)]
mod testing;
mod text;

pub use constraints::{Demand, Namespaces};
pub use kubernetes::{
    labels::Labels,
    tolerations::{Effect, Taint},
    workload::Workload,
};
pub use placement::Placement;
pub use policy::{Policy, complete_pod};
pub use reply::{Change, FindingType, Reply, ReportedFinding};

/// For this workspace's own crates, as is every item that the docs hide. These may change in any
/// release: their enums are exhaustive so that a new variant breaks each consumer that ignores it.
#[doc(hidden)]
pub mod internal {
    pub use crate::{
        constraints::{
            Condition, Constraint, Exemption, LookupError, Members, NamespaceRules, OwnPool, PoolId, Requirement,
            Reserved, RuleSet, Source, Stage,
        },
        json::Shape,
        kubernetes::{
            annotations::Annotation,
            labels::{is_namespace_name, keys_of, selects},
            pod::MIRROR_ANNOTATION,
            tolerations,
            workload::{api_server_tolerations, daemon_tolerations},
        },
        notes::about_namespace,
        reply::{Explain, Verdict},
        standing::Standing,
    };

    /// All that any rule reads of a Pod.
    pub const POD_FIELDS: Shape = <crate::kubernetes::pod::Pod as crate::kubernetes::pod::Shaped>::SHAPE;
}

//! Keeps each namespace's Pods on that namespace's nodes.
//!
//! ```text
//! settings ──▶ conditional constraints ──▶ a Namespace's constraints ──▶ findings ──▶ reply
//! settings     constraints::compile        constraints::resolve          evaluate     reply
//! ```
//!
//! [`Policy::review`] is a pure function, but for the Namespace that it gets through [`Namespaces`].
//! [`Policy::review_with`] also asks an [`Authorizer`] whether a guard may trust the user.
//! Tools that audit a cluster or export the rules read them in [`constraints`], and share Kubernetes' own
//! semantics through [`kubernetes`].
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

pub mod constraints;
mod evaluate;
mod findings;
mod json;
pub mod kubernetes;
#[cfg(all(feature = "wapc", target_arch = "wasm32"))]
mod kubewarden;
pub mod limits;
mod notes;
mod policy;
mod reply;
pub mod settings;
#[cfg(test)]
mod testing;
mod text;

pub use constraints::{Demand, Namespaces};
pub use findings::Topic;
pub use kubernetes::{
    AssumedRights, Authorizer, Right,
    labels::Labels,
    tolerations::{Effect, Taint},
    workload::Workload,
};
pub use policy::{Policy, complete_pod};
pub use reply::{Change, FindingType, Reply, ReportedFinding, Verdict};
pub use text::did_you_mean;

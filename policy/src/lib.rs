//! Keeps each namespace's Pods on that namespace's nodes.
//!
//! ```text
//! bytes → request, settings → what this Namespace requires → edits, violations, warnings → reply
//!         json, request,      tenant                         rules, findings               reply
//!         settings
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

mod findings;
mod json;
mod kubernetes;
#[cfg(all(feature = "wapc", target_arch = "wasm32"))]
mod kubewarden;
pub mod limits;
mod namespace;
mod placement;
mod policy;
mod reply;
mod request;
mod rules;
pub mod settings;
mod tenant;
mod wording;

pub use kubernetes::{
    labels::Labels,
    tolerations::{Effect, Taint},
    workload::Workload,
};
pub use namespace::Namespaces;
pub use placement::{Demand, Placement};
pub use policy::{Policy, complete_pod};
pub use reply::{Change, Reply};

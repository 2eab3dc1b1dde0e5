//! What a cluster would do with a manifest: from its text to the requests that podfence gets, and on to the
//! Nodes that fit. [`model`] is the cluster.
//!
//! There is no I/O here, so the command line and the browser playground give the same answers.

mod custom;
mod document;
mod engine;
mod file;
mod inputs;
pub mod json;
mod manifest;
mod meant;
mod misplaced_fields;
pub mod model;
mod namespace_set;
pub mod nodes;
mod outcome;
mod problem;
pub mod reach;
mod request;
mod settings;
mod string_fields;
mod subject;
pub mod suite;
pub mod text;
pub mod yaml;

pub use document::{Document, decode, documents};
pub use engine::{Engine, SharedAuthorizer, SharedNamespaces};
pub use file::{Diagnostic, Text};
pub use inputs::Inputs;
pub use manifest::{items, next_pod_of, pod_of, workload_of};
pub use meant::Meant;
pub use namespace_set::NamespaceSet;
pub use outcome::{Explained, Outcome, diff};
pub use problem::Problem;
pub use request::{User, create_request, resource_of};
pub use settings::{SETTINGS_ANNOTATION, SETTINGS_FILE, read_settings};
pub use subject::Subject;

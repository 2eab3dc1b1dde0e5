//! Turns manifest text into the requests that a cluster would send, and matches Pods to Nodes.
//!
//! There is no I/O here, so the command line and the browser playground give the same answers.

mod document;
mod inputs;
pub mod json;
mod manifest;
pub mod nodes;
mod outcome;
mod problem;
mod request;
mod settings;
mod string_fields;
pub mod suite;
pub mod yaml;

pub use document::{Document, decode, documents};
pub use inputs::{Inputs, NamespaceSet};
pub use manifest::{pod_of, workload_of};
pub use outcome::{Explained, Outcome, diff};
pub use problem::Problem;
pub use request::{Subject, User, create_request, owned_pod_of, resource_of};
pub use settings::read_settings;

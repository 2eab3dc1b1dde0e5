//! Users' text: YAML and JSON as kubectl reads them, and the settings, manifests and fixture suites in them.
//!
//! There is no I/O here. Every problem comes back with its line.

mod custom;
mod document;
mod file;
mod inputs;
mod misplaced_fields;
mod misspelt_type;
mod problem;
mod settings;
mod string_fields;
pub mod suite;
pub mod yaml;

pub use document::{Document, decode, documents};
pub use file::{Diagnostic, Text};
pub use inputs::Inputs;
pub use misspelt_type::MisspeltType;
pub use problem::Problem;
pub use settings::{SETTINGS_ANNOTATION, SETTINGS_FILE, read_settings};

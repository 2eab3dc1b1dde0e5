//! YAML as kubectl reads it, which is YAML 1.1 with go-yaml's habits.

mod locate;
mod read;
mod repeated_keys;
mod scalar;
mod slips;
mod write;

pub(crate) use locate::locate;
pub(crate) use read::{AliasBudget, parse};
pub use repeated_keys::RepeatedKey;
pub(crate) use repeated_keys::repeated_keys;
pub(crate) use slips::no_break_space;
pub use write::{SEPARATOR, to_compact_documents, to_documents, to_string};

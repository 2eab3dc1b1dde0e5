//! YAML as kubectl reads it, which is YAML 1.1 with go-yaml's habits.

mod diff;
mod locate;
mod no_break_space;
mod read;
mod repeated_keys;
mod scalar;
mod write;

pub use diff::{diff, diff_of};
pub(crate) use locate::locate;
pub(crate) use no_break_space::no_break_space;
pub(crate) use read::{AliasBudget, parse};
pub use repeated_keys::RepeatedKey;
pub(crate) use repeated_keys::repeated_keys;
pub use write::{SEPARATOR, to_compact_documents, to_documents, to_string};

//! Constraints and an object to findings. `pod`, `workload` and `namespace` each take one kind of request;
//! the other files hold one part of a Pod while constraints work on it.

mod allowed_labels;
pub mod binding;
mod draft;
mod guard;
mod images;
pub mod namespace;
mod node_choice;
pub mod pod;
mod reapply;
mod toleration_limits;
mod toleration_list;
mod update;
pub mod workload;

pub use toleration_limits::Whitelist;

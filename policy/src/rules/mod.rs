//! The rules. `pods`, `workloads` and `namespaces` each judge one kind of request; the other files
//! are one plugin or feature each.

mod always_pull_images;
mod daemon_sets;
mod extended_resource_toleration;
pub mod namespaces;
mod pod_node_selector;
mod pod_toleration_restriction;
pub mod pods;
mod pools;
mod toleration_list;
pub mod workloads;

use crate::{request::User, settings::Exempt, wording::Quoted};

/// Why this request is to be accepted unchanged, if it is.
pub fn exemption(exempt: &Exempt, namespace: &str, user: &User) -> Option<String> {
    if exempt.namespaces.matches(namespace) {
        return Some(format!("namespace {} is in exempt.namespaces", Quoted(namespace)));
    }
    user_exemption(exempt, user)
}

pub fn user_exemption(exempt: &Exempt, user: &User) -> Option<String> {
    if user.is_named_by(&exempt.users) {
        return Some(format!("user {} is in exempt.users", Quoted(&user.username)));
    }
    user.group_among(&exempt.groups).map(|group| format!("group {} is in exempt.groups", Quoted(group)))
}

//! Who sends a request, and what that proves about the Pod in it.

use serde::Deserialize;

use super::{
    pod::Pod,
    workload::{DAEMON_SET_CONTROLLER, Workload},
};

/// Without per-controller credentials, this one user creates the Pods of every controller.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// Who sends a request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    /// Empty in an audit.
    pub username: String,
    /// Its groups.
    pub groups: Vec<String>,
}

impl User {
    pub(crate) fn controller_of(workload: Workload) -> Self {
        Self { username: workload.controller().into(), groups: Workload::CONTROLLER_GROUPS.map(String::from).into() }
    }

    /// Every user that creates Pods on behalf of others.
    pub(crate) fn controllers() -> impl Iterator<Item = Self> {
        let manager = Self { username: CONTROLLER_MANAGER.into(), groups: vec!["system:authenticated".into()] };
        Workload::ALL.into_iter().map(Self::controller_of).chain([manager])
    }

    /// An audit replays a stored object without a user. An API server always names one, even
    /// `system:anonymous`, so no client can pass for an audit.
    pub(crate) fn is_audit(&self) -> bool {
        self.username.is_empty() && self.groups.is_empty()
    }

    pub(crate) fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub(crate) fn vouches_for_mirror(&self, pod: &Pod) -> bool {
        pod.claims_to_be_mirror() && (self.is_in("system:nodes") || self.is_audit())
    }

    pub(crate) fn vouches_for_daemon(&self, pod: &Pod) -> bool {
        let any_controller = self.username == CONTROLLER_MANAGER || self.is_audit();
        self.username == DAEMON_SET_CONTROLLER || (any_controller && pod.claimed_daemon_set().is_some())
    }
}

//! The parts of an AdmissionRequest that the rules read.

use serde::Deserialize;

use crate::{
    json::{Json, Shape, Unreadable},
    kubernetes::{
        pod::Pod,
        workload::{DAEMON_SET_CONTROLLER, Workload},
    },
    settings::Patterns,
};

const CONTAINERS: Shape =
    Shape::Only(&[("resources", Shape::Only(&[("requests", Shape::TOP), ("limits", Shape::TOP)]))]);
const POD: Shape = Shape::Only(&[
    ("metadata", Shape::Only(&[("annotations", Shape::TOP)])),
    (
        "spec",
        Shape::Only(&[
            ("containers", CONTAINERS),
            ("initContainers", CONTAINERS),
            ("tolerations", Shape::TOP),
            ("volumes", Shape::TOP),
        ]),
    ),
]);

/// Opens all that is read of a typical Pod in the one pass that parses the request.
pub const SHAPE: Shape = Shape::Only(&[("kind", Shape::Everything), ("object", POD), ("oldObject", POD)]);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub kind: Kind,
    pub operation: Operation,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub user_info: User,
}

#[derive(Deserialize)]
pub struct Kind {
    #[serde(default)]
    pub group: String,
    pub kind: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

/// The object as it is asked for and, on an update, as it is stored.
pub struct Objects<'a> {
    pub new: Json<'a>,
    pub old: Option<Json<'a>>,
}

impl<'a> Objects<'a> {
    pub fn take(request: &mut Json<'a>, operation: Operation) -> Result<Self, Unreadable> {
        let mut take = |key| request.take(&[key])?.ok_or_else(|| Unreadable::missing().under(key));
        Ok(Self { new: take("object")?, old: (operation == Operation::Update).then(|| take("oldObject")).transpose()? })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
}

impl User {
    pub fn controller_of(workload: Workload) -> Self {
        Self { username: workload.controller().into(), groups: Workload::CONTROLLER_GROUPS.map(String::from).into() }
    }

    /// An audit replays a stored object without a user. An API server always names one, even
    /// `system:anonymous`, so no client can pass for an audit.
    pub fn is_audit(&self) -> bool {
        self.username.is_empty() && self.groups.is_empty()
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub fn is_named_by(&self, users: &Patterns) -> bool {
        !self.username.is_empty() && users.matches(&self.username)
    }

    pub fn group_among(&self, groups: &Patterns) -> Option<&String> {
        self.groups.iter().find(|group| groups.matches(group))
    }

    pub fn vouches_for_mirror(&self, pod: &Pod) -> bool {
        pod.claims_to_be_mirror() && (self.is_in("system:nodes") || self.is_audit())
    }

    pub fn vouches_for_daemon(&self, pod: &Pod) -> bool {
        // Without per-controller credentials, this one user creates the Pods of every controller.
        let any_controller = self.username == "system:kube-controller-manager" || self.is_audit();
        self.username == DAEMON_SET_CONTROLLER || (any_controller && pod.claims_daemon_set())
    }
}

//! The parts of an AdmissionRequest that the rules read.

use serde::Deserialize;

use super::{
    pod::{Pod, Shaped},
    user::User,
};
use crate::json::{Json, Shape, Unreadable};

pub const EPHEMERAL_CONTAINERS: &str = "ephemeralcontainers";

/// The guards judge a dry run of this name as a tenant's, whoever sends it. So an administrator, whom they trust, can
/// see them at work without the right to impersonate anyone.
pub const TENANT_PROBE: &str = "podfence-dry-run-as-tenant";

/// Opens all that is read of a typical Pod in the one pass that parses the request.
pub const SHAPE: Shape = Shape::Only(&[("kind", Shape::Everything), ("object", Pod::SHAPE), ("oldObject", Pod::SHAPE)]);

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

/// Whether a request is a dry run of [`TENANT_PROBE`].
pub fn is_tenant_probe(request: &Json) -> Result<bool, Unreadable> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Fields {
        name: String,
        dry_run: bool,
    }
    request.read().map(|Fields { name, dry_run }| dry_run && name == TENANT_PROBE)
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

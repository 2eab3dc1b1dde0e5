//! The parts of an AdmissionRequest that the rules read.

use serde::Deserialize;

use super::{
    pod::{Pod, Shaped},
    user::User,
};
use crate::json::{Json, Shape, Unreadable};

pub const EPHEMERAL_CONTAINERS: &str = "ephemeralcontainers";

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

//! A suite as it is written. docs/run.md describes each key.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Expectation;
use crate::User;

pub type PodSpec = Map<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    pub name: Option<String>,
    #[serde(default)]
    pub settings: Value,
    #[serde(default)]
    pub namespaces: Value,
    pub namespace: Option<String>,
    pub defaults: Option<bool>,
    /// Read one by one, so that an error can say which.
    pub cases: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Namespace {
    pub labels: Value,
    pub annotations: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub settings: Value,
    pub namespace: Option<String>,
    #[serde(default)]
    pub user: User,
    pub defaults: Option<bool>,
    pub operation: Option<String>,
    pub sub_resource: Option<String>,
    pub pod: Option<PodSpec>,
    pub object: Option<Value>,
    pub old_pod: Option<PodSpec>,
    pub old_object: Option<Value>,
    pub expect: Expectation,
}

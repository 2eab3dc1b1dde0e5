//! A suite as it is written. docs/run.md describes each key.

use podfence_policy::AssumedRights;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Expectation;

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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct User {
    username: String,
    groups: Vec<String>,
    cluster_wide: Option<bool>,
}

impl User {
    /// One with no key at all is an audit's, whom the guards let pass. `clusterWide` alone must not make one.
    pub fn in_request(&self) -> podfence_model::User {
        if self.cluster_wide.is_some() && self.username.is_empty() && self.groups.is_empty() {
            return podfence_model::User::default();
        }
        podfence_model::User { username: self.username.clone(), groups: self.groups.clone() }
    }

    pub fn rights(&self) -> AssumedRights {
        if self.cluster_wide == Some(true) { AssumedRights::ClusterWide } else { AssumedRights::Tenant }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub settings: Value,
    pub namespace: Option<String>,
    pub user: Option<User>,
    pub defaults: Option<bool>,
    pub operation: Option<String>,
    pub sub_resource: Option<String>,
    pub pod: Option<PodSpec>,
    pub object: Option<Value>,
    pub old_pod: Option<PodSpec>,
    pub old_object: Option<Value>,
    pub expect: Expectation,
}

//! Questions to the cluster's authorizer.

use std::time::Duration;

use anyhow::Result;
use kube::Client;
use podfence_model::text::one_line;
use podfence_policy::{Authorizer, Right, kubernetes::User};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::post;

/// Whether a user may do what `attributes` say. `user` is as in an admission request; `None` asks about ourselves.
pub async fn is_allowed(client: &Client, user: Option<&Value>, attributes: Value) -> Result<bool> {
    let (resource, mut spec) = match user {
        // A cloud's authorizer knows its users by `extra`.
        Some(user) => (
            "subjectaccessreviews",
            json!({"user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"]}),
        ),
        None => ("selfsubjectaccessreviews", json!({})),
    };
    spec["resourceAttributes"] = attributes;
    let answer = post(client, &format!("/apis/authorization.k8s.io/v1/{resource}"), &json!({"spec": spec})).await?;
    Ok(answer["status"]["allowed"] == true)
}

/// Answers the policy's questions about one user. It blocks, so it is not for the runtime's own threads.
pub struct ClusterRights {
    /// For the cluster.
    pub client: Client,
    /// The runtime of that client.
    pub runtime: Handle,
    /// As for [`is_allowed`]. It has more than the policy reads of a user.
    pub user: Option<Value>,
    /// How long to wait for an answer.
    pub patience: Duration,
}

impl Authorizer for ClusterRights {
    fn allows(&self, _: &User, Right { verb, resource, subresource }: Right) -> Result<bool, String> {
        let attributes = json!({"verb": verb, "resource": resource, "subresource": subresource});
        let question = is_allowed(&self.client, self.user.as_ref(), attributes);
        match self.runtime.block_on(async { tokio::time::timeout(self.patience, question).await }) {
            Ok(answer) => answer.map_err(|error| one_line(&error)),
            Err(_) => Err("the API server did not answer in time".into()),
        }
    }
}

//! Whether the API server can reach the server: a dry run on the server's Secret, which a webhook of its own answers.

use anyhow::Result;
use podfence_client::{self as cluster, Client, Method};
use podfence_deploy::hosts::webhook::Service;
use podfence_policy::Reply;
use serde_json::{Value, json, value::RawValue};

use super::certificate::{secret_error, secret_path};

pub const ROUTE: &str = "reachable";
/// The annotation that a probe sends, and that the answer changes. A refusal would show in the API server's metrics.
const MARK: &str = "podfence/probe";
const SENT: &str = "sent";
const ANSWERED: &str = "answered";

pub fn webhook(service: &Service) -> Value {
    let Service { namespace, name, .. } = service;
    let mut webhook = service.webhook(ROUTE, "Ignore");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["UPDATE"], "scope": "Namespaced"});
    let is_probe = format!(
        "request.dryRun && request.name == '{name}-certificate' && has(object.metadata.annotations) && '{MARK}' in object.metadata.annotations"
    );
    json_patch::merge(
        &mut webhook,
        &json!({
            "rules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "matchConditions": [{"name": "probe", "expression": is_probe}],
            "reinvocationPolicy": "Never",
        }),
    );
    webhook
}

/// Fails if the probe could not be sent.
pub async fn is_reached(client: &Client, service: &Service) -> Result<bool> {
    let marked = json!({"metadata": {"annotations": {MARK: SENT}}});
    match cluster::try_out(client, Method::PATCH, &secret_path(service), &marked).await?.outcome {
        Ok(secret) => Ok(secret["metadata"]["annotations"][MARK] == ANSWERED),
        Err(error) => Err(secret_error(error.into(), service)),
    }
}

pub fn reply_to(secret: Option<&RawValue>) -> Reply {
    let answered = || {
        let mut secret: Value = serde_json::from_str(secret?.get()).ok()?;
        *secret.get_mut("metadata")?.get_mut("annotations")?.get_mut(MARK)? = ANSWERED.into();
        serde_json::value::to_raw_value(&secret).ok()
    };
    let Some(secret) = answered() else {
        return Reply::refuse(403, "this route answers only the server's own probe".into());
    };
    let mut reply = Reply::default();
    (reply.accepted, reply.mutated_object) = (true, Some(secret));
    reply
}

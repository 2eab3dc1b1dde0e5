//! Gatekeeper's external data protocol. Each key is `{"request": …}` as JSON, and gets the verdict
//! of the `validate` phase.

use std::sync::Arc;

use axum::{Json, http::header::CONNECTION, response::IntoResponse};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Rejection, malformed,
    reviewer::{Identity, Phase, Reviewer},
};

#[derive(Deserialize)]
struct ProviderRequest {
    request: Keys,
}

#[derive(Deserialize)]
struct Keys {
    #[serde(default)]
    keys: Vec<String>,
}

pub async fn answer(reviewer: Arc<Reviewer>, body: String) -> Result<impl IntoResponse, Rejection> {
    let job = || {
        let keys =
            serde_json::from_str::<ProviderRequest>(&body).map_err(|error| malformed("a ProviderRequest", &error))?;
        let items = keys.request.keys.into_iter().map(|key| match verdict(&reviewer, &key) {
            Some(verdict) => json!({"key": key, "value": verdict}),
            None => json!({"key": key, "error": "a key must be JSON with an admission request under \"request\""}),
        });
        Ok::<_, Rejection>(Json(json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "ProviderResponse",
            // The same request gets another answer once its Namespace changes.
            "response": {"idempotent": false, "items": items.collect::<Vec<_>>()},
        })))
    };
    // Gatekeeper opens a connection for every call and never closes one.
    Ok(([(CONNECTION, "close")], reviewer.run(job).await?))
}

fn verdict(reviewer: &Reviewer, key: &str) -> Option<Value> {
    let mut request =
        podfence_preview::json::parse(key).ok()?.get_mut("request").filter(|request| request.is_object())?.take();
    // Gatekeeper's audit sends a stored object with no operation and no user.
    if request["operation"].as_str().is_none_or(str::is_empty) {
        request["operation"] = "CREATE".into();
    }
    let request = request.to_string();
    let identity: Identity = serde_json::from_str(&request).ok()?;
    let reply = reviewer.review(Phase::Validate, &request, &identity);
    Some(json!({"allowed": reply.accepted, "message": reply.message.unwrap_or_default()}))
}

//! Gatekeeper's external data protocol. Each key is `{"request": …}` as JSON, and gets the verdict
//! of the `validate` phase, or the warnings that its `ask` names.

use std::sync::Arc;

use axum::{Json, http::header::CONNECTION, response::IntoResponse};
use podfence_policy::settings::Phase;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Rejection,
    body::{Body, LEAST_BYTES_PER_VALUE, MOST_VALUES},
    malformed,
    reviewer::{Identity, Reviewer},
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

pub async fn answer(reviewer: Arc<Reviewer>, body: Body) -> Result<impl IntoResponse, Rejection> {
    let job = || {
        let keys = serde_json::from_str::<ProviderRequest>(&body.text)
            .map_err(|error| malformed("a ProviderRequest", &error))?;
        let items = keys.request.keys.into_iter().map(|key| match verdict(&reviewer, &key) {
            Some(verdict) => json!({"key": key, "value": verdict}),
            None => json!({"key": key, "error": "a key must be JSON with an admission request under \"request\", within the server's limits"}),
        });
        Ok::<_, Rejection>(Json(json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "ProviderResponse",
            // The same request gets another answer once its Namespace changes.
            "response": {"idempotent": false, "items": items.collect::<Vec<_>>()},
        })))
    };
    let answer = reviewer.lanes.run(body.text.len(), body.text.len() / LEAST_BYTES_PER_VALUE, job).await?;
    // Gatekeeper opens a connection for every call and never closes one.
    Ok(([(CONNECTION, "close")], answer))
}

/// Gatekeeper has no warnings but a Constraint's violations, so those take a Constraint and a call of their own.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Ask {
    #[default]
    Verdict,
    /// What the rules that exceptions have in `warn` would do.
    Warnings,
    /// What all rules would do.
    Monitor,
}

#[derive(Deserialize)]
struct Key {
    request: Map<String, Value>,
    #[serde(default)]
    ask: Ask,
}

fn verdict(reviewer: &Reviewer, key: &str) -> Option<Value> {
    podfence_model::json::count_values(key).ok().filter(|values| *values <= MOST_VALUES)?;
    let Key { request, ask } = Key::deserialize(podfence_model::json::parse(key).ok()?).ok()?;
    let mut request = Value::from(request);
    // Gatekeeper's audit sends a stored object with no operation and no user.
    if request["operation"].as_str().is_none_or(str::is_empty) {
        request["operation"] = "CREATE".into();
    }
    let request = request.to_string();
    let identity: Identity = serde_json::from_str(&request).ok()?;

    let monitor = ask == Ask::Monitor || reviewer.is_monitoring();
    if ask == Ask::Verdict && !monitor {
        let reply = reviewer.review(Phase::Validate, false, &request, &identity);
        let mut message = reply.message.unwrap_or_default();
        // A refusal is all that Gatekeeper passes on.
        if !reply.accepted && identity.is_probe() {
            message += &format!(" ({})", reviewer.attestation(Phase::Validate));
        }
        return Some(json!({"allowed": reply.accepted, "message": message}));
    }
    let reply = reviewer.review(Phase::Mutate, monitor, &request, &identity);
    // To a Constraint that denies, a warning would be a refusal.
    let forecast = reply.findings.into_iter().filter(|finding| finding.would_be.is_some() && ask != Ask::Verdict);
    Some(json!({"allowed": true, "message": "", "warnings": forecast.map(|it| it.message).collect::<Vec<_>>()}))
}

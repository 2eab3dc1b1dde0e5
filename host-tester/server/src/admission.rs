//! Kubernetes' webhook protocol: an AdmissionReview in, and one out.

use std::sync::Arc;

use axum::{
    Json,
    http::{StatusCode, header::CONNECTION},
    response::IntoResponse,
};
use base64::Engine;
use podfence_policy::{Reply, settings::Phase};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    Rejection,
    body::Body,
    malformed, patch, probe,
    reviewer::{Identity, Reviewer},
};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: &'a RawValue,
}

pub async fn answer(reviewer: Arc<Reviewer>, phase: Phase, body: Body) -> Result<Json<Value>, Rejection> {
    let job = || respond(&body, |request, identity| reviewer.admit(phase, request, identity));
    reviewer.lanes.run(body.text.len(), reviewer.weight_of(&body, || affinity_bytes(&body.text)), job).await
}

/// Of a review's Pod or template, or the size of all of it if that cannot be told.
fn affinity_bytes(review: &str) -> usize {
    #[derive(Deserialize)]
    struct Part<'a> {
        #[serde(borrow, alias = "object", alias = "spec", alias = "template")]
        request: Option<Box<Part<'a>>>,
        affinity: Option<&'a RawValue>,
    }
    let Ok(outermost) = serde_json::from_str::<Part>(review) else { return review.len() };
    let parts = std::iter::successors(Some(&outermost), |part| part.request.as_deref());
    parts.filter_map(|part| part.affinity).map(|affinity| affinity.get().len()).sum()
}

/// So that each probe shows that a new connection can be made, and that the certificate is trusted.
pub fn answer_probe(body: &Body) -> Result<impl IntoResponse + use<>, Rejection> {
    Ok(([(CONNECTION, "close")], respond(body, |_, identity| probe::reply_to(identity.object))?))
}

fn respond(body: &Body, decide: impl FnOnce(&str, &Identity) -> Reply) -> Result<Json<Value>, Rejection> {
    let not_a_review = |error| malformed("an AdmissionReview with a request", &error);
    let request = serde_json::from_str::<Review>(&body.text).map_err(not_a_review)?.request.get();
    let identity: Identity = serde_json::from_str(request).map_err(not_a_review)?;
    if identity.uid.is_empty() {
        return Err((StatusCode::BAD_REQUEST, "the AdmissionReview's request has no uid\n".into()));
    }
    let response = response(&identity, decide(request, &identity));
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}

fn response(identity: &Identity, reply: Reply) -> Value {
    let mut response = json!({"uid": identity.uid, "allowed": reply.accepted});
    if !reply.accepted {
        response["status"] = json!({"code": reply.code.unwrap_or(403), "message": reply.message});
    } else if let Some(mutated) = &reply.mutated_object {
        let Some(patch) = identity.object.and_then(|submitted| patch::between(submitted, mutated)) else {
            return self::response(
                identity,
                Reply::internal_error("cannot make a patch from the policy's object".into()),
            );
        };
        response["patchType"] = "JSONPatch".into();
        response["patch"] = base64::prelude::BASE64_STANDARD.encode(patch.to_string()).into();
    }
    if let Some(warnings) = reply.warnings {
        response["warnings"] = warnings.into();
    }
    if let Some(annotations) = reply.audit_annotations {
        response["auditAnnotations"] = json!(annotations);
    }
    response
}

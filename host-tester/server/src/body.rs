//! Request bodies, within limits that bound the server's memory.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, Request},
    http::{StatusCode, header::CONTENT_LENGTH},
};
use podfence_policy::limits::REQUEST_BYTES;
use podfence_preview::json::count_values;
use tokio::sync::OwnedSemaphorePermit;

use super::{Rejection, connections::Progress, reviewer::Reviewer};

/// For each of a head, a body and an answer. An API server needs far less, and gives up after at most 30 s.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10);
pub const MOST_VALUES: usize = 200_000;
/// As in `{},`.
pub const LEAST_BYTES_PER_VALUE: usize = 3;

pub struct Body {
    pub text: String,
    pub values: usize,
    _room: Option<OwnedSemaphorePermit>,
}

impl FromRequest<Arc<Reviewer>> for Body {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &Arc<Reviewer>) -> Result<Self, Rejection> {
        let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let bytes = announced.unwrap_or(REQUEST_BYTES).min(REQUEST_BYTES);
        let progress = request.extensions().get::<Progress>().cloned();
        let read = async {
            let room = state.lanes.room_for(bytes).await;
            let text = String::from_request(request, state).await;
            progress.iter().for_each(Progress::note_whole_request);
            text.map(|text| (text, room))
        };
        let (status, problem) = match tokio::time::timeout(TRANSFER_TIMEOUT, read).await {
            Ok(Ok((text, _room))) => match count_values(&text) {
                Ok(values @ ..=MOST_VALUES) => return Ok(Self { text, values, _room }),
                Ok(_) => (StatusCode::PAYLOAD_TOO_LARGE, format!("is over the limit of {MOST_VALUES} JSON values")),
                Err(problem) => (StatusCode::BAD_REQUEST, format!("is {}", problem.message)),
            },
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                (error.status(), "is over the limit of 8 MiB".into())
            }
            Ok(Err(error)) => (error.status(), "could not be read as UTF-8 text".into()),
            Err(_) => {
                (StatusCode::REQUEST_TIMEOUT, format!("took longer than the limit of {} s", TRANSFER_TIMEOUT.as_secs()))
            }
        };
        tracing::warn!(status = status.as_u16(), "the request body {problem}");
        Err((status, format!("the request body {problem}\n")))
    }
}

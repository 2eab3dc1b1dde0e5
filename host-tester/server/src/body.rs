//! Request bodies, within limits that bound the server's memory.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, Request},
    http::{StatusCode, header::CONTENT_LENGTH},
};
use futures_util::StreamExt;
use podfence_model::json::count_values;
use podfence_policy::limits::REQUEST_BYTES;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{
    Rejection,
    connections::Progress,
    lanes::{Lanes, SMALL_BYTES},
    reviewer::Reviewer,
};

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
        let progress = request.extensions().get::<Progress>().cloned();
        let too_slow =
            (StatusCode::REQUEST_TIMEOUT, format!("took longer than the limit of {} s", TRANSFER_TIMEOUT.as_secs()));
        let body = timeout(TRANSFER_TIMEOUT, Self::read(request, &state.lanes)).await.unwrap_or(Err(too_slow));
        progress.iter().for_each(Progress::note_whole_request);
        body.map_err(|(status, problem)| {
            tracing::warn!(status = status.as_u16(), "the request body {problem}");
            (status, format!("the request body {problem}\n"))
        })
    }
}

impl Body {
    async fn read(request: Request, lanes: &Lanes) -> Result<Self, Rejection> {
        let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let expected = announced.unwrap_or(REQUEST_BYTES).min(REQUEST_BYTES);
        let (mut chunks, mut bytes, mut room) = (request.into_body().into_data_stream(), Vec::new(), None);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "was cut short".into()))?;
            if bytes.len() + chunk.len() > REQUEST_BYTES {
                return Err((StatusCode::PAYLOAD_TOO_LARGE, "is over the limit of 8 MiB".into()));
            }
            // Only now, so that a client holds nothing by merely announcing a length.
            if room.is_none() && bytes.len() + chunk.len() > SMALL_BYTES {
                room = lanes.room_for(expected).await;
                bytes.reserve_exact(expected.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
        let text = String::from_utf8(bytes).map_err(|_| (StatusCode::BAD_REQUEST, "is not UTF-8 text".into()))?;
        match count_values(&text) {
            Ok(values @ ..=MOST_VALUES) => Ok(Self { text, values, _room: room }),
            Ok(_) => Err((StatusCode::PAYLOAD_TOO_LARGE, format!("is over the limit of {MOST_VALUES} JSON values"))),
            Err(problem) => Err((StatusCode::BAD_REQUEST, format!("is {}", problem.message))),
        }
    }
}

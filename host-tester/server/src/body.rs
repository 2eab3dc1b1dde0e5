//! Request bodies, within limits that bound the server's memory.

use std::time::Duration;

use axum::{
    extract::{FromRequest, Request},
    http::{StatusCode, header::CONTENT_LENGTH},
};
use podfence_policy::limits::REQUEST_BYTES;
use podfence_preview::json::count_values;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Rejection;

/// An API server gives up after at most 30 s, and sends a request in far less than this.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Evaluation takes memory by the value, not by the byte. A large Pod has a few thousand.
pub const MOST_VALUES: usize = 200_000;
/// As in `{},`.
pub const LEAST_BYTES_PER_VALUE: usize = 3;
/// Ordinary requests never wait behind large ones.
const SMALL: usize = 64 << 10;

/// In bytes, for the others.
static ROOM: Semaphore = Semaphore::const_new(4 * REQUEST_BYTES);

pub struct Body {
    pub text: String,
    pub values: usize,
    _room: Option<SemaphorePermit<'static>>,
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, Rejection> {
        let announced = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let bytes = announced.unwrap_or(REQUEST_BYTES).min(REQUEST_BYTES);
        let read = async {
            let room = if bytes > SMALL { ROOM.acquire_many(bytes as u32).await.ok() } else { None };
            String::from_request(request, state).await.map(|text| (text, room))
        };
        let (status, problem) = match tokio::time::timeout(READ_TIMEOUT, read).await {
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
                (StatusCode::REQUEST_TIMEOUT, format!("took longer than the limit of {} s", READ_TIMEOUT.as_secs()))
            }
        };
        tracing::warn!(status = status.as_u16(), "the request body {problem}");
        Err((status, format!("the request body {problem}\n")))
    }
}

//! The admission webhook: listeners, start-up and shutdown.

mod admission;
mod metrics;
mod namespaces;
mod patch;
mod provider;
mod reviewer;
mod tls;

use std::{
    net::{SocketAddr, TcpListener},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{DefaultBodyLimit, FromRequest, Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    routing::{get, post},
};
use axum_server::{Handle, Server, accept::NoDelayAcceptor, tls_rustls::RustlsAcceptor};
use hyper_util::rt::TokioTimer;
use podfence_policy::{limits::REQUEST_BYTES, settings::Phase};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use reviewer::Reviewer;

pub use reviewer::Engines;
pub use tls::TlsFiles;

/// An API server gives up after at most 30 s, and sends a request in far less than this.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than Go's clients keep an idle connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Listeners {
    pub main: SocketAddr,
    pub probes: Option<SocketAddr>,
    pub tls: Option<TlsFiles>,
    pub shutdown_delay: Duration,
}

/// Standard error, for lines of JSON that may hold a tenant's text.
struct InertLog;

impl std::io::Write for InertLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(crate::diagnostic::inert_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn log_as_json(level: tracing::Level) {
    // At debug level, libraries would log whole objects.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(|| InertLog);
    tracing_subscriber::registry().with(json).with(ours).init();
}

pub async fn serve(engines: Engines, client: kube::Client, listeners: Listeners) -> Result<()> {
    let tls = listeners.tls.map(TlsFiles::load_and_watch).transpose()?;
    let reviewer = Arc::new(Reviewer::new(engines, namespaces::Cache::watch(client)));
    let probes = Router::new().route("/livez", get(async || "ok\n")).route("/readyz", get(readiness)).route(
        "/metrics",
        get(async |State(reviewer): State<Arc<Reviewer>>| {
            ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], reviewer.metrics())
        }),
    );
    let routes = Router::new()
        .route(
            "/mutate",
            post(async |State(reviewer), Body(body)| admission::answer(reviewer, Phase::Mutate, body).await),
        )
        .route(
            "/validate",
            post(async |State(reviewer), Body(body)| admission::answer(reviewer, Phase::Validate, body).await),
        )
        .route("/gatekeeper", post(async |State(reviewer), Body(body)| provider::answer(reviewer, body).await))
        .merge(probes.clone())
        .layer(DefaultBodyLimit::max(REQUEST_BYTES))
        .with_state(reviewer.clone())
        .into_make_service();

    let (handle, stop) = (Handle::new(), stop_signal()?);
    if let Some(address) = listeners.probes {
        tokio::spawn(bind(address, "probes")?.serve(probes.with_state(reviewer.clone()).into_make_service()));
    }
    let server = bind(listeners.main, "admission")?.handle(handle.clone());
    tokio::spawn(async move {
        stop.await;
        tracing::info!("stopping");
        reviewer.stopping.store(true, Ordering::Relaxed);
        tokio::time::sleep(listeners.shutdown_delay).await;
        handle.graceful_shutdown(Some(DRAIN_TIMEOUT));
    });
    match tls {
        Some(config) => server.acceptor(RustlsAcceptor::new(config).acceptor(NoDelayAcceptor)).serve(routes).await,
        None => server.acceptor(NoDelayAcceptor).serve(routes).await,
    }?;
    Ok(())
}

fn bind(address: SocketAddr, purpose: &str) -> Result<Server<SocketAddr>> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    tracing::info!(address = %listener.local_addr()?, purpose, "listening");
    // Go's clients may open a connection well before they use it.
    let mut server = axum_server::from_tcp(listener)?.http1_only().first_request_timeout(IDLE_TIMEOUT);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    Ok(server)
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

async fn readiness(State(reviewer): State<Arc<Reviewer>>) -> (StatusCode, &'static str) {
    match (reviewer.stopping.load(Ordering::Relaxed), reviewer.namespaces.has_synced()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "waiting for the list of Namespaces\n"),
        _ => (StatusCode::OK, "ok\n"),
    }
}

type Rejection = (StatusCode, String);

/// Says where JSON is broken and never what it holds, which may be a secret.
fn malformed(expected: &str, error: &serde_json::Error) -> Rejection {
    let problem = if error.is_data() { "a field is missing or has the wrong type" } else { "not valid JSON" };
    (
        StatusCode::BAD_REQUEST,
        format!("expected {expected}: {problem} at line {}, column {}\n", error.line(), error.column()),
    )
}

/// A request body within the limits on size, time and nesting.
struct Body(String);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Rejection;

    async fn from_request(request: Request, state: &S) -> Result<Self, Rejection> {
        let read = tokio::time::timeout(READ_TIMEOUT, String::from_request(request, state)).await;
        let (status, problem) = match read {
            Ok(Ok(text)) => match podfence_preview::json::check_nesting(&text) {
                Ok(()) => return Ok(Self(text)),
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

//! Reaching an API server.

mod errors;
mod requests;
mod rights;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

pub use errors::{ApiError, explained, is_transient, status_of};
pub use http::Method;
pub use kube::Client;
pub use requests::{Answer, apply, dry_run, find, get, json_request, patch, post, send, send_once, try_out, who_am_i};
pub use rights::{ClusterRights, is_allowed};

/// How long a connection may say nothing.
pub const USUAL_PATIENCE: Duration = Duration::from_secs(120);

/// Which cluster to talk to.
pub struct Target {
    /// By default $KUBECONFIG, then ~/.kube/config, then the Pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// By default, its current one.
    pub context: Option<String>,
}

/// A cluster, ready for requests.
pub struct Connection {
    /// Sends them.
    pub client: Client,
    /// The API server's address.
    pub url: String,
}

impl Target {
    /// Reads the kubeconfig. No request is sent yet.
    pub async fn connect(&self) -> Result<Connection> {
        self.connect_with_patience(USUAL_PATIENCE).await
    }

    /// A connection that says nothing for this long counts as broken.
    pub async fn connect_with_patience(&self, silence: Duration) -> Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        let mut config = config.await.context("cannot find a cluster; check KUBECONFIG, --kubeconfig and --context")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(silence);
        // kube reads HTTPS_PROXY, but not NO_PROXY.
        let from_environment = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        if from_environment.contains(&config.proxy_url) && Matcher::from_env().intercept(&config.cluster_url).is_none()
        {
            config.proxy_url = None;
        }
        // A disruption budget answers 429, which is a verdict and no reason to try again.
        config.default_retry = false;
        let url = config.cluster_url.to_string();
        Ok(Connection { client: Client::try_from(config).context("cannot use the kubeconfig")?, url })
    }
}

/// Threads for several asynchronous jobs.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new().context("cannot start threads")
}

/// Runs one asynchronous job from a command that is otherwise sequential.
pub fn block_on<F: Future>(job: F) -> Result<F::Output> {
    Ok(runtime()?.block_on(job))
}

/// Completes when the process is told to stop. From this call on, those signals no longer end it.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// Completes when the process is told to stop.
#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

//! Reaching an API server.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// By default $KUBECONFIG, then ~/.kube/config, then the Pod's service account
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    pub context: Option<String>,
}

impl ClusterArgs {
    pub async fn connect(&self) -> Result<Client> {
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
        // A disruption budget answers 429, which is a verdict and no reason to try again.
        config.default_retry = false;
        Client::try_from(config).context("cannot use the kubeconfig")
    }
}

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new().context("cannot start threads")
}

/// Runs one asynchronous job from a command that is otherwise sequential.
pub fn block_on<F: Future>(job: F) -> Result<F::Output> {
    Ok(runtime()?.block_on(job))
}

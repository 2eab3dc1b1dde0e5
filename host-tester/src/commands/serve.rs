//! `podfence serve`

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    Exit,
    cluster::{self, ClusterArgs},
    options::{ModuleArgs, SettingsArgs},
    server::{self, Engines, Listeners, TlsFiles},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: SettingsArgs,
    /// The address for every route
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// Also serve /readyz, /livez and /metrics here, without TLS
    #[arg(long, value_name = "ADDRESS")]
    probe_listen: Option<SocketAddr>,
    /// The certificate chain, as PEM; reloaded when it changes. Without it, plain HTTP on loopback
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// Accept only clients with a certificate from this CA
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    client_ca_file: Option<PathBuf>,
    /// Only report: say in warnings what would be refused or changed
    #[arg(long)]
    monitor: bool,
    /// After SIGTERM, keep accepting for this long while the cluster stops sending
    #[arg(long, value_name = "SECONDS", default_value = "0")]
    shutdown_delay: u16,
    /// `debug` logs every request, and `info` every refusal
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    module: ModuleArgs,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let tls =
            self.cert_file.zip(self.key_file).map(|(cert, key)| TlsFiles { cert, key, client_ca: self.client_ca_file });
        ensure!(
            tls.is_some() || self.listen.ip().is_loopback(),
            "to listen beyond loopback, pass --cert-file and --key-file"
        );
        let settings = self.settings.load()?;
        let runtime = self.module.load()?;
        let engines = Engines {
            mutate: runtime.with_settings(&settings.in_phase("mutate"))?,
            validate: runtime.with_settings(&settings.in_phase("validate"))?,
            monitor: self.monitor || settings.policy.settings().monitor,
        };
        server::log_as_json(self.log_level);
        tracing::info!(engine = runtime.name(), monitor = engines.monitor, "starting");
        let shutdown_delay = Duration::from_secs(self.shutdown_delay.into());
        let listeners = Listeners { main: self.listen, probes: self.probe_listen, tls, shutdown_delay };
        cluster::runtime()?
            .block_on(async { server::serve(engines, self.cluster.connect().await?.client, listeners).await })?;
        Ok(Exit::Passed)
    }
}

//! TLS 1.3, from files that may be replaced while the server runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use axum_server::tls_rustls::RustlsConfig;
use podfence_model::text::one_line;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    version::TLS13,
};

use super::certificate::Certificate;
use crate::files;

const POLL: Duration = Duration::from_secs(1);

/// Each is PEM.
pub struct TlsFiles {
    /// The certificate chain.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// If given, clients must show a certificate from this CA.
    pub client_ca: Option<PathBuf>,
}

impl TlsFiles {
    /// Compares contents, because the kubelet swaps a Secret by a symlink that file watches miss.
    pub(crate) fn load_and_watch(self) -> Result<RustlsConfig> {
        let mut seen = self.contents();
        let config = RustlsConfig::from_config(self.load()?);
        let live = config.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(POLL);
                let contents = self.contents();
                if std::mem::replace(&mut seen, contents) == seen {
                    continue;
                }
                match self.load() {
                    Ok(renewed) => {
                        live.reload_from_config(renewed);
                        tracing::info!("reloaded the certificate");
                    }
                    Err(error) => {
                        tracing::warn!(error = one_line(&error), "keeping the previous certificate")
                    }
                }
            }
        });
        Ok(config)
    }

    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        [&self.cert, &self.key].into_iter().chain(&self.client_ca).map(|path| std::fs::read(path).ok()).collect()
    }

    fn load(&self) -> Result<Arc<ServerConfig>> {
        let key = PrivateKeyDer::from_pem_slice(&files::read_bytes(&self.key)?).ok();
        let key = key.with_context(|| format!("{} holds no PEM private key", self.key.display()))?;
        let provider = CryptoProvider::get_default().context("there is no TLS provider")?;
        let clients = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                read_certificates(path)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
            }
        };
        config(read_certificates(&self.cert)?, key, clients)
            .with_context(|| format!("{} is not the key of {}", self.key.display(), self.cert.display()))
    }
}

/// Those in a PEM file, which must hold at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&files::read_bytes(path)?).collect();
    certificates
        .ok()
        .filter(|found| !found.is_empty())
        .with_context(|| format!("{} holds no PEM certificate", path.display()))
}

pub fn config_of(Certificate { pem, key, .. }: &Certificate) -> Result<Arc<ServerConfig>> {
    let (chain, key) =
        (vec![CertificateDer::from_pem_slice(pem.as_bytes())?], PrivateKeyDer::from_pem_slice(key.as_bytes())?);
    config(chain, key, WebPkiClientVerifier::no_client_auth())
}

fn config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<Arc<ServerConfig>> {
    let provider = CryptoProvider::get_default().context("there is no TLS provider")?;
    let mut config = ServerConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, key)?;
    // What an API server speaks to a webhook in its cluster.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config.into())
}

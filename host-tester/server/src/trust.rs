//! Which certificates the webhooks tell the API server to trust.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, prelude::BASE64_STANDARD};
use podfence_client::Client;
use podfence_deploy::hosts::webhook::Service;
use serde_json::Value;

use super::{certificate::Certificates, files, tls};

/// For another replica's CA, as during a roll-out that switches to cert-manager.
const OTHERS_TRUSTED_FOR: Duration = Duration::from_secs(600);

/// This replica's own.
pub enum Trust {
    File(PathBuf),
    Own { certificates: Certificates, tls: RustlsConfig },
}

impl Trust {
    /// If this fails, the certificates that it has stay in use.
    pub async fn refresh(&mut self, client: &Client, service: &Service) -> Result<()> {
        if let Self::Own { certificates, .. } = self {
            *certificates = Certificates::share(client, service, Some(certificates)).await?;
        }
        Ok(())
    }

    pub fn authorities(&self) -> Result<String> {
        Ok(match self {
            Self::File(path) => files::read_text(path)?.content,
            Self::Own { certificates, .. } => certificates.bundle(),
        })
    }

    /// Only once the webhooks trust it, or while they cannot refuse anything.
    pub fn show_newest(&self) -> Result<()> {
        if let Self::Own { certificates, tls } = self {
            tls.reload_from_config(tls::config_of(certificates.serving())?);
        }
        Ok(())
    }
}

/// Since when each certificate in the webhooks' CA bundle has not been this replica's own.
#[derive(Default)]
pub struct Bundle(BTreeMap<String, Instant>);

impl Bundle {
    /// Sorted, so that all replicas write the same. `stored` and the result are in base64.
    pub fn merge(&mut self, own: &str, stored: &Value) -> String {
        const END: &str = "-----END CERTIFICATE-----";
        let split = |pem: &str| -> BTreeSet<_> {
            pem.split_inclusive(END)
                .filter(|part| part.ends_with(END))
                .map(|part| format!("{}\n", part.trim()))
                .collect()
        };
        let stored = BASE64_STANDARD.decode(stored.as_str().unwrap_or_default()).unwrap_or_default();
        let (mut all, stored) = (split(own), split(&String::from_utf8_lossy(&stored)));
        let since = |pem: &String| (pem.clone(), self.0.get(pem).copied().unwrap_or_else(Instant::now));
        self.0 = stored.difference(&all).map(since).collect();
        all.extend(self.0.iter().filter(|(_, since)| since.elapsed() < OTHERS_TRUSTED_FOR).map(|(pem, _)| pem.clone()));
        BASE64_STANDARD.encode(String::from_iter(all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_with_different_authorities_agree_on_a_bundle_until_one_is_gone() {
        let [a, b] = ["a", "b"].map(|name| format!("-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n"));
        let (mut old, mut new) = (Bundle::default(), Bundle::default());
        let both = new.merge(&a, &old.merge(&b, &Value::Null).into());
        assert_eq!([&both, &old.merge(&b, &both.as_str().into())], [&BASE64_STANDARD.encode(format!("{a}{b}")); 2]);

        new.0.insert(b, Instant::now() - OTHERS_TRUSTED_FOR);
        assert_eq!(new.merge(&a, &both.into()), BASE64_STANDARD.encode(a));
    }
}

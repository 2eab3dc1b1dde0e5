//! The server's own certificate. The replicas share it in a Secret, and whichever comes first makes or renews it.

use std::collections::BTreeMap;

use anyhow::{Error, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::jiff::{SignedDuration, Timestamp, tz::TimeZone};
use podfence_client::{self as cluster, Client, status_of};
use podfence_deploy::hosts::webhook::Service;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::json;

use super::tls;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const RENEWED_AFTER: SignedDuration = SignedDuration::from_hours(240 * 24);
/// Time for every API server to get the bundle with a new certificate, before any replica shows it.
const TRUSTED_AFTER: SignedDuration = SignedDuration::from_secs(15);

/// It signs itself, so it is its own CA.
#[derive(Clone, PartialEq)]
pub struct Certificate {
    pub pem: String,
    pub key: String,
    issued: Timestamp,
}

impl Certificate {
    fn issue(host: &str, issued: Timestamp) -> Result<Self> {
        let day_of = |time: Timestamp| {
            let date = time.to_zoned(TimeZone::UTC).date();
            rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        let (key, mut params) = (KeyPair::generate()?, CertificateParams::new([host.to_owned()])?);
        params.distinguished_name.push(DnType::CommonName, "podfence");
        (params.not_before, params.not_after) = (day_of(issued - DAY), day_of(issued + LIFETIME + DAY));
        Ok(Self { pem: params.self_signed(&key)?.pem(), key: key.serialize_pem(), issued })
    }

    fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.issued)
    }
}

/// The newest, and the one that it replaces.
#[derive(Clone, PartialEq)]
pub struct Certificates {
    current: Certificate,
    previous: Option<Certificate>,
}

pub fn secret_path(Service { namespace, name, .. }: &Service) -> String {
    format!("/api/v1/namespaces/{namespace}/secrets/{name}-certificate")
}

/// The server may not create a Secret, because one of that name could be made to hold another account's token.
pub fn secret_error(error: Error, Service { namespace, name, .. }: &Service) -> Error {
    if status_of(&error).is_none_or(|status| status.code != 404) {
        return error;
    }
    anyhow!(
        "Secret {namespace}/{name}-certificate is missing. Make it again with helm upgrade, or with \
         `kubectl -n {namespace} create secret generic {name}-certificate`; the server will fill it in"
    )
}

impl Certificates {
    /// `known` is put back if someone has emptied the Secret.
    pub async fn share(client: &Client, service: &Service, known: Option<&Self>) -> Result<Self> {
        let secret = cluster::get(client, &secret_path(service)).await.map_err(|error| secret_error(error, service))?;
        let field = |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
        let read = |name: &str| {
            let [pem, key, issued] = ["crt", "key", "issued"].map(|part| field(&format!("{name}.{part}")));
            let certificate = Certificate { pem: pem?, key: key?, issued: issued?.parse().ok()? };
            (certificate.age() < LIFETIME && tls::config_of(&certificate).is_ok()).then_some(certificate)
        };
        let stored = read("current").map(|current| Self { current, previous: read("previous") });
        let wanted = match stored.as_ref().or(known) {
            Some(fresh) if fresh.current.age() < RENEWED_AFTER => fresh.clone(),
            old => Self {
                current: Certificate::issue(&service.host(), Timestamp::now())?,
                previous: old.map(|old| old.current.clone()),
            },
        };
        if stored.as_ref() != Some(&wanted) {
            let unchanged = json!({"resourceVersion": secret["metadata"]["resourceVersion"]});
            cluster::patch(
                client,
                &secret_path(service),
                &json!({"metadata": unchanged, "stringData": wanted.fields()}),
            )
            .await?;
            tracing::info!(expires = %(wanted.current.issued + LIFETIME), "stored a certificate");
        }
        Ok(wanted)
    }

    fn fields(&self) -> BTreeMap<String, String> {
        let named = [("current", Some(&self.current)), ("previous", self.previous.as_ref())];
        let mut fields = BTreeMap::new();
        for (name, Certificate { pem, key, issued }) in named.into_iter().filter_map(|(name, it)| Some((name, it?))) {
            let parts = [("crt", pem.clone()), ("key", key.clone()), ("issued", issued.to_string())];
            fields.extend(parts.map(|(part, text)| (format!("{name}.{part}"), text)));
        }
        fields
    }

    pub fn bundle(&self) -> String {
        self.previous.iter().chain([&self.current]).map(|certificate| certificate.pem.as_str()).collect()
    }

    /// The one to show to clients.
    pub fn serving(&self) -> &Certificate {
        self.previous.as_ref().filter(|_| self.current.age() < TRUSTED_AFTER).unwrap_or(&self.current)
    }
}

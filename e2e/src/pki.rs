//! A certificate authority for loopback.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{Scratch, cluster::KUBERNETES_SERVICE};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub pem: String,
}

pub struct Identity {
    pub cert: String,
    pub key: String,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "podfence test CA");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key")).expect("a CA");
        Self { pem: issuer.pem(), issuer }
    }
}

impl Authority {
    pub fn issue(&self) -> Identity {
        let key = KeyPair::generate().expect("a key");
        let params =
            CertificateParams::new(["127.0.0.1", "localhost", KUBERNETES_SERVICE].map(String::from)).expect("names");
        Identity { cert: params.signed_by(&key, &self.issuer).expect("a certificate").pem(), key: key.serialize_pem() }
    }

    pub fn bundle(&self) -> String {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &self.pem)
    }
}

impl Identity {
    /// Returns the paths of the certificate and the key.
    pub fn save(&self, scratch: &Scratch) -> (String, String) {
        (scratch.write("tls.crt", &self.cert), scratch.write("tls.key", &self.key))
    }
}

pub fn use_ring() {
    #[expect(deprecated, reason = "the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

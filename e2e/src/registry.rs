//! A real OCI registry on loopback.

use std::{net::TcpStream, process::Command};

use serde_json::json;

use crate::{
    Scratch,
    cli::podfence,
    module,
    pki::Authority,
    process::{Process, free_port},
};

/// User `ci`, password `secret`.
const HTPASSWD: &str = "ci:$2b$04$97aqHH8nkaE3cxrpzVukBekKu6yYQhQvtJLQB7KHmLCkRtlF6dv02";

pub struct Registry {
    pub address: String,
    _process: Process,
    pub scratch: Scratch,
}

impl Registry {
    /// With an authority, it has TLS and basic authentication.
    pub fn start(authority: Option<&Authority>) -> Self {
        let (scratch, address) = (Scratch::default(), format!("127.0.0.1:{}", free_port()));
        let storage = json!({"filesystem": {"rootdirectory": scratch.path("storage")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": address}});
        if let Some(authority) = authority {
            let (certificate, key) = authority.issue().save(&scratch);
            config["http"]["tls"] = json!({"certificate": certificate, "key": key});
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": scratch.write("htpasswd", HTPASSWD)}});
        }
        let mut process = Process::start(
            Command::new("docker-registry").args(["serve", &scratch.write("config.yml", config.to_string())]),
        );
        process.until(|| TcpStream::connect(&address));
        Self { address, _process: process, scratch }
    }

    /// Returns the reference pinned to the digest.
    pub fn push_module(&self) -> String {
        podfence(&["push", "--plain-http", &module(), &format!("{}/podfence:v1", self.address)])
            .exits(0)
            .stdout
            .trim()
            .into()
    }
}

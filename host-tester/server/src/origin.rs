//! Where the settings come from, and where the last good ones are kept for a replica that restarts.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_deploy::{
    Installation,
    hosts::webhook::last_good_name,
    record::{EXCLUDED_KEY, INSTALLATION_FILE},
};
use podfence_input::{SETTINGS_FILE, Text};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{files, versions::LEAD};

/// Where the settings come from.
pub enum Origin {
    /// They never change.
    Fixed(Text),
    /// Polled for changes.
    File(PathBuf),
    /// Polled too. A second one beside it keeps the last settings that were valid.
    ConfigMap {
        /// For its cluster.
        client: Client,
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
}

/// Settings that may not be valid.
#[derive(PartialEq)]
pub struct Written {
    pub text: Text,
    /// What the chart adds to the exempt namespaces, separated by commas.
    pub excluded: String,
    /// The rest of the record, if these are part of one.
    pub installation: Option<String>,
}

impl From<Text> for Written {
    fn from(text: Text) -> Self {
        Self { text, excluded: String::new(), installation: None }
    }
}

impl Written {
    fn to_config_map(&self) -> Value {
        let data = json!({SETTINGS_FILE: self.text.content, EXCLUDED_KEY: self.excluded, INSTALLATION_FILE: self.installation});
        json!({"data": data})
    }

    /// That of the installation which these are the record of.
    pub fn digest_of_record(&self) -> Option<String> {
        Installation::from_record(&self.to_config_map()).ok().map(|installation| installation.digest())
    }
}

fn path_of(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps/{name}")
}

async fn read_config_map(client: &Client, namespace: &str, name: &str) -> Result<Written> {
    let found = async { timeout(LEAD, cluster::get(client, &path_of(namespace, name))).await? }.await;
    let name = format!("ConfigMap {namespace}/{name}");
    let data = &found.with_context(|| format!("cannot read {name}"))?["data"];
    let content = data[SETTINGS_FILE].as_str().with_context(|| format!("{name} has no key {SETTINGS_FILE}"))?;
    let excluded = data[EXCLUDED_KEY].as_str().unwrap_or_default().into();
    let installation = data[INSTALLATION_FILE].as_str().map(Into::into);
    Ok(Written { text: Text::decode(name, content.as_bytes())?, excluded, installation })
}

impl Origin {
    pub(crate) async fn read(&self) -> Result<Written> {
        match self {
            Self::Fixed(text) => Ok(text.clone().into()),
            Self::File(path) => loop {
                // A file that is being written may be valid, and lack its last pools.
                let first = files::read_text(path)?;
                sleep(Duration::from_millis(100)).await;
                if files::read_text(path)? == first {
                    return Ok(first.into());
                }
            },
            Self::ConfigMap { client, namespace, name } => read_config_map(client, namespace, name).await,
        }
    }

    /// What any replica last passed to `keep`.
    pub(crate) async fn last_good(&self) -> Option<Written> {
        let Self::ConfigMap { client, namespace, name } = self else { return None };
        read_config_map(client, namespace, &last_good_name(name)).await.ok()
    }

    pub(crate) async fn keep(&self, written: &Written) -> Result<()> {
        let Self::ConfigMap { client, namespace, name } = self else { return Ok(()) };
        let name = last_good_name(name);
        let data = written.to_config_map();
        let stored = async { timeout(LEAD, cluster::patch(client, &path_of(namespace, &name), &data)).await? }.await;
        stored.map(drop).with_context(|| format!("cannot write ConfigMap {namespace}/{name}"))
    }
}

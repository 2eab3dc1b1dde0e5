//! Flags that several commands share.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, ensure};
use podfence_client::Target;
use podfence_deploy::Settings;
use podfence_input::Text;
use podfence_policy::kubernetes::is_namespace_name;

use crate::{
    engine::{Module, Runtime},
    files,
    registry::Registry,
    source::Cluster,
    terminal,
};

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// Settings as YAML or JSON, bare or inside what `manifest` or the chart printed
    #[arg(short, long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// Settings given inline
    #[arg(long, value_name = "JSON", conflicts_with = "settings")]
    pub settings_json: Option<String>,
}

impl SettingsArgs {
    /// The defaults, if none are given.
    pub fn load(&self) -> Result<Settings> {
        Settings::read(&self.text()?, terminal::note)
    }

    /// Those that are given, or else those in force in the cluster, or else the defaults. Also says whose they are.
    pub fn load_or_installed(&self, cluster: Option<&Cluster>) -> Result<(Settings, String)> {
        if self.is_given() {
            let name = self.settings.as_deref().map_or("--settings-json".into(), files::name);
            return Ok((self.load()?, name));
        }
        let Some(cluster) = cluster else { return Ok((self.load()?, "the defaults, since -s is not given".into())) };
        let unknown = "cannot tell which settings are installed, so pass -s with what podfence settings get prints";
        let installed = cluster.installed(None).context(unknown)?;
        let Some(current) = installed.current().context(unknown)? else {
            return Ok((self.load()?, "the defaults, since podfence is not installed and -s is not given".into()));
        };
        let revision = installed.found().revision_of(&current.digest()).map(|number| format!(", revision {number}"));
        let origin =
            format!("those installed as {} ({}{})", current.name, current.host.kind(), revision.unwrap_or_default());
        Ok((current.settings, origin))
    }

    pub fn load_file(path: PathBuf) -> Result<Settings> {
        Self { settings: Some(path), settings_json: None }.load()
    }

    pub fn is_given(&self) -> bool {
        self.settings.is_some() || self.settings_json.is_some()
    }

    pub fn text(&self) -> Result<Text> {
        let Some(path) = &self.settings else {
            let content = self.settings_json.as_deref().unwrap_or("{}").into();
            return Ok(Text { name: "--settings-json".into(), content });
        };
        files::read_text(path)
    }
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// By default $KUBECONFIG, then ~/.kube/config, then the Pod's service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
}

impl ClusterArgs {
    pub fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn target(&self) -> Target {
        Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

#[derive(clap::Args)]
pub struct ModuleArgs {
    /// Run this module in wasmtime, instead of the policy that is compiled in
    #[arg(long, value_name = "FILE|registry://REF")]
    module: Option<String>,
    #[command(flatten)]
    registry: Registry,
}

impl ModuleArgs {
    pub fn load(&self) -> Result<Runtime> {
        let Some(location) = &self.module else { return Ok(Runtime::CompiledIn) };
        Ok(Runtime::Wasm(Module::load(location, &read_module(location, &self.registry)?)?.into()))
    }
}

pub fn read_module(location: &str, registry: &Registry) -> Result<Vec<u8>> {
    if location.starts_with("registry://") {
        return registry.pull(location);
    }
    let read = files::read_bytes(location.strip_prefix("file://").unwrap_or(location).as_ref());
    match location.contains(':') && !location.ends_with(".wasm") {
        true => read.context("a reference to a registry starts with registry://"),
        false => read,
    }
}

/// Short enough to carry the suffixes of the names made from it.
pub fn object_name(name: &str) -> Result<String> {
    ensure!(
        name.len() <= 30 && name.starts_with(char::is_alphabetic),
        "start with a letter, and use at most 30 characters"
    );
    namespace_name(name)
}

pub fn namespace_name(name: &str) -> Result<String> {
    ensure!(
        is_namespace_name(name),
        "{name:?} is not a valid name: use at most 63 lower-case letters, digits and inner dashes"
    );
    Ok(name.into())
}

/// An IPv4 address may be in brackets too, so that `[$(POD_IP)]:8443` suits either kind of cluster.
pub fn address(text: &str) -> Result<SocketAddr> {
    text.parse().or_else(|_| text.replace(['[', ']'], "").parse()).context("write it as 127.0.0.1:8443 or [::]:8443")
}

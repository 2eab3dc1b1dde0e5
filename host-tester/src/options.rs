//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use podfence_client::Target;
use podfence_export::{Installation, Settings, excluded_namespaces};
use podfence_policy::{kubernetes::is_namespace_name, settings::Exempt};
use podfence_preview::Text;

use crate::{
    engine::{Module, Runtime},
    files,
    registry::Registry,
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
pub struct InstallationArgs {
    #[command(flatten)]
    settings: SettingsArgs,
    /// The name of the objects
    #[arg(long, default_value = "podfence", value_parser = object_name)]
    name: String,
    /// Add these to the settings' exempt.namespaces (`*` at an end is a wildcard)
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude_namespace: Vec<String>,
    /// Only report: refuse nothing and change nothing
    #[arg(long)]
    monitor: bool,
}

impl InstallationArgs {
    pub fn load(&self) -> Result<Installation> {
        let excluded = excluded_namespaces(self.exclude_namespace.iter().map(String::as_str))?;
        // Forgetting them would remove every pool.
        ensure!(self.settings.is_given(), "pass the settings with -s; --settings-json '{{}}' means the defaults");
        let settings = self.settings.load()?.exempting(&excluded)?;
        let understood = settings.policy.settings();
        if self.exclude_namespace == [""] && understood.exempt.has_namespace(Exempt::KUBE_SYSTEM) {
            terminal::note(
                "--exclude-namespace '' has no effect; to hold kube-system to the rules, set exempt.kubeSystem: false",
            );
        }
        let monitor = self.monitor || understood.monitor;
        Ok(Installation { name: self.name.clone(), settings, own_namespace: None, monitor })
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

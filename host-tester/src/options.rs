//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use podfence_policy::{Policy, internal::is_namespace_name, settings::Mode};
use podfence_preview::read_settings;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    engine::{Module, Runtime},
    files::{self, Text},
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

/// Valid settings, as written and as understood.
pub struct Settings {
    pub json: Value,
    pub policy: Policy,
}

impl SettingsArgs {
    pub fn load(&self) -> Result<Settings> {
        Settings::read(&self.text()?, terminal::note)
    }

    pub fn text(&self) -> Result<Text> {
        match &self.settings {
            Some(path) => Text::read(path),
            None => {
                Ok(Text { name: "--settings-json".into(), content: self.settings_json.clone().unwrap_or_default() })
            }
        }
    }
}

impl Settings {
    pub fn read(text: &Text, note: impl Fn(&str)) -> Result<Self> {
        let (json, policy) = read_settings(&text.content).map_err(|problem| text.error(problem))?;
        text.slips().iter().chain(&policy.settings().warnings()).for_each(|it| note(it));
        Ok(Self { json, policy })
    }

    /// As they are enforced, without `monitor`.
    pub fn in_phase(&self, phase: &str) -> Value {
        let mut json = self.json.clone();
        json_patch::merge(&mut json, &json!({"phase": phase, "monitor": null}));
        json
    }

    /// The same for the same rules, however the file is laid out, and whichever phase it is for.
    pub fn digest(&self) -> String {
        let mut json = self.in_phase("mutate");
        json.sort_all_objects();
        format!("sha256:{}", checksum(&json))
    }

    /// The same for mutation, once every wave has been rolled out.
    pub fn without_warning_exceptions(&self) -> Value {
        let mut json = self.in_phase("mutate");
        if let Some(Value::Array(written)) = json.get_mut("exceptions") {
            let mut modes = self.policy.settings().exceptions.iter().map(|exception| exception.mode);
            written.retain(|_| modes.next() != Some(Mode::Warn));
        }
        json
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

pub fn namespace_name(name: &str) -> Result<String> {
    ensure!(
        is_namespace_name(name),
        "{name:?} is not a valid name: use at most 63 lower-case letters, digits and inner dashes"
    );
    Ok(name.into())
}

pub fn checksum(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}

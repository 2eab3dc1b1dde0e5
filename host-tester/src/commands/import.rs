//! `podfence settings import`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use podfence_input::{documents, yaml};
use podfence_model::items;
use podfence_policy::{Policy, did_you_mean};
use serde_json::{Value, json};

use crate::{
    Exit,
    files::{read_text, single_object},
    terminal,
};

const PLUGINS: [&str; 4] =
    ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"];

#[derive(clap::Args)]
pub struct Args {
    /// The file that the API server's --admission-control-config-file names
    #[arg(required_unless_present = "enable_admission_plugins")]
    file: Option<PathBuf>,
    /// The API server's flag of this name; without it, the plugins that the file configures
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    enable_admission_plugins: Option<Vec<String>>,
}

#[derive(Default)]
struct Import {
    settings: serde_json::Map<String, Value>,
    left_behind: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let configured = self.file.as_deref().map(plugin_configurations).transpose()?.unwrap_or_default();
        let enabled: Vec<&str> = match &self.enable_admission_plugins {
            Some(names) => names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect(),
            None => {
                terminal::note(
                    "without --enable-admission-plugins, only the plugins that the file configures are switched on",
                );
                configured.iter().map(|(name, _)| name.as_str()).collect()
            }
        };

        for name in enabled.iter().filter(|name| !PLUGINS.contains(name)) {
            if let Some(plugin) = did_you_mean(name, &mut PLUGINS.into_iter(), |_| 2) {
                bail!("there is no plugin {name}; did you mean {plugin}?");
            }
        }

        let mut import = Import::default();
        import.settings.insert("plugins".into(), PLUGINS.into_iter().filter(|name| enabled.contains(name)).collect());
        for (name, configuration) in &configured {
            match name.as_str() {
                // It is on in every API server.
                "PodSecurity" => import.pod_security(configuration),
                name if PLUGINS.contains(&name) && !enabled.contains(&name) => {
                    import.left_behind.push(format!("the configuration of {name}, which is not enabled"));
                }
                "PodNodeSelector" => import.node_selector(configuration),
                "PodTolerationRestriction" => import.toleration_restriction(configuration),
                name if PLUGINS.contains(&name) => import.others(name, configuration, &[]),
                other => {
                    import.left_behind.push(format!("the configuration of {other}, which podfence does not replace"))
                }
            }
        }
        let is_handled =
            |name: &str| PLUGINS.contains(&name) || configured.iter().any(|(configured, _)| configured == name);
        let unhandled = enabled.iter().filter(|name| !is_handled(name));
        import.left_behind.extend(unhandled.map(|name| format!("plugin {name}, which podfence does not replace")));

        let settings = Value::from(import.settings);
        Policy::new(&settings.to_string()).context("the configuration does not give valid settings")?;
        import.left_behind.iter().for_each(|what| terminal::note(&format!("not carried over: {what}")));
        terminal::print(&yaml::to_string(&settings)).map(|()| Exit::Passed)
    }
}

/// Each plugin's name and configuration, whether that is inline or in a file of its own.
fn plugin_configurations(file: &Path) -> Result<Vec<(String, Value)>> {
    let text = read_text(file)?;
    if let Some(engine) = documents(&text.content).flatten().find_map(|document| policy_engine_of(&document.value)) {
        bail!(
            "{} holds {engine} rules, and only an API server's AdmissionConfiguration can be imported; run \
             `podfence settings suggest` on the cluster that they govern, as docs/adopting.md shows under \
             \"Moving from Gatekeeper or Kyverno\"",
            text.name
        );
    }
    let root = single_object(&text)?;
    ensure!(root["kind"] == "AdmissionConfiguration", "{} is not an AdmissionConfiguration", file.display());
    ensure!(root["plugins"].is_array() || root["plugins"].is_null(), "plugins must be a list");
    let mut found: Vec<(String, Value)> = Vec::new();
    for plugin in root["plugins"].as_array().into_iter().flatten() {
        let name = plugin["name"].as_str().context("an entry of plugins has no name")?;
        if found.iter().any(|(earlier, _)| earlier == name) {
            terminal::note(&format!("not carried over: a second entry for {name}, which the API server ignores too"));
            continue;
        }
        let configuration = match (&plugin["configuration"], plugin["path"].as_str().filter(|path| !path.is_empty())) {
            (Value::Null, Some(path)) if PLUGINS.contains(&name) || name == "PodSecurity" => {
                let text = read_text(&file.parent().unwrap_or(file).join(path));
                let fix = || format!("cannot follow the path of {name}; copy that file here, or correct the path");
                single_object(&text.with_context(fix)?)?
            }
            (inline, _) => inline.clone(),
        };
        ensure!(configuration.is_object() || configuration.is_null(), "the configuration of {name} must be a map");
        found.push((name.into(), configuration));
    }
    Ok(found)
}

fn policy_engine_of(object: &Value) -> Option<&'static str> {
    let group = object["apiVersion"].as_str()?.split('/').next()?;
    let engine =
        [("gatekeeper.sh", "Gatekeeper"), ("kyverno.io", "Kyverno")].into_iter().find(|it| group.ends_with(it.0));
    engine.map(|(_, name)| name).or_else(|| items(&object["items"]).iter().find_map(policy_engine_of))
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != json!([]))
}

impl Import {
    fn set(&mut self, path: &[&str], value: &Value) {
        let Some((section, rest)) = path.split_first() else { return };
        let section = self.settings.entry(*section).or_insert(Value::Null);
        *rest.iter().fold(section, |value, key| &mut value[key]) = value.clone();
    }

    fn others(&mut self, plugin: &str, configuration: &Value, known: &[&str]) {
        let is_read = |key: &str, value: &Value| known.contains(&key) && (value.is_object() || value.is_array());
        let others = members(configuration)
            .filter(|(key, value)| !is_read(key, value) && !matches!(key.as_str(), "apiVersion" | "kind"));
        self.left_behind.extend(others.map(|(key, _)| format!("{key} of {plugin}")));
    }

    fn node_selector(&mut self, configuration: &Value) {
        const KEY: &str = "podNodeSelectorPluginConfig";
        for (key, selector) in members(&configuration[KEY]) {
            match key.as_str() {
                "clusterDefaultNodeSelector" => self.set(&["podNodeSelector", key], selector),
                namespace => self.set(&["podNodeSelector", "whitelists", namespace], selector),
            }
        }
        self.others("PodNodeSelector", configuration, &[KEY]);
    }

    fn toleration_restriction(&mut self, configuration: &Value) {
        const KEYS: [&str; 2] = ["default", "whitelist"];
        for (key, list) in members(configuration).filter(|(key, _)| KEYS.contains(&key.as_str())) {
            self.set(&["podTolerationRestriction", key], list);
        }
        self.others("PodTolerationRestriction", configuration, &KEYS);
    }

    fn pod_security(&mut self, configuration: &Value) {
        for (key, value) in members(&configuration["defaults"]).filter(|(_, value)| *value != "") {
            match key.as_str() {
                "enforce" | "warn" | "audit" => self.set(&["podSecurity", key], value),
                _ if value == "latest" => {}
                _ => self
                    .left_behind
                    .push(format!("PodSecurity defaults.{key}: {value}; labels are set without a version")),
            }
        }
        for (key, value) in members(&configuration["exemptions"]) {
            let advice =
                if key == "namespaces" { "; label them pod-security.kubernetes.io/enforce=privileged" } else { "" };
            self.left_behind.push(format!("PodSecurity exemptions.{key}: {value}{advice}"));
        }
        self.others("PodSecurity", configuration, &["defaults", "exemptions"]);
    }
}

//! Finds podfence in a cluster, and holds its objects against those that these settings call for.

mod cel;
mod gatekeeper;
mod kubewarden;
mod server;
mod webhook;

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_export::{Installation, Settings, difference};
use podfence_preview::{NamespaceSet, items, read_settings, text::one_line};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Cel,
    Webhook,
    Kubewarden,
    Gatekeeper,
}

impl Host {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cel => "cel",
            Self::Webhook => "webhook",
            Self::Kubewarden => "kubewarden",
            Self::Gatekeeper => "gatekeeper",
        }
    }
}

/// One installation, as it was found.
pub struct Installed {
    pub host: Host,
    pub name: String,
    /// Where its Pods run. It is always left out.
    pub own_namespace: Option<String>,
    /// The words with which the API server attributes a refusal to it.
    pub signatures: Vec<String>,
    /// Which object differs, and how.
    pub flaws: Vec<String>,
    /// What could not be read.
    pub gaps: Vec<String>,
    /// What cannot be told about it.
    pub limits: Vec<String>,
    /// Whether its settings were seen in any object.
    shows_settings: bool,
}

pub struct Search {
    /// The one that comes closest to the settings is first.
    pub found: Vec<Installed>,
    /// For each host that could not be searched.
    pub errors: Vec<String>,
}

pub async fn search(client: &Client, settings: &Settings, namespaces: &NamespaceSet) -> Search {
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    for result in [
        cel::inspect(client, settings).await,
        webhook::inspect(client, settings).await,
        kubewarden::inspect(client, settings).await,
        gatekeeper::inspect(client, settings, namespaces).await,
    ] {
        match result {
            Ok(installations) => found.extend(installations),
            Err(error) => errors.push(one_line(&error)),
        }
    }
    found.sort_by_key(|installed| (installed.flaws.len(), installed.gaps.len()));
    Search { found, errors }
}

impl Installed {
    fn new(host: Host, name: &str) -> Self {
        Self {
            host,
            name: name.into(),
            own_namespace: None,
            signatures: Vec::new(),
            flaws: Vec::new(),
            gaps: Vec::new(),
            limits: Vec::new(),
            shows_settings: false,
        }
    }

    pub fn title(&self) -> String {
        format!("the {} installation {:?}", self.host.name(), self.name)
    }

    /// What it should be made from.
    fn intended(&self, settings: &Settings) -> Installation {
        let (name, own_namespace) = (self.name.clone(), self.own_namespace.clone());
        Installation { name, settings: settings.clone(), own_namespace, monitor: false }
    }

    /// Settings that a host cannot be given are not the ones that it has.
    fn exported<T: Default>(&mut self, export: Result<T>) -> T {
        export.unwrap_or_else(|error| {
            self.flaws.push(format!("{} cannot have these settings: {}", self.title(), one_line(&error)));
            T::default()
        })
    }

    fn flaw(&mut self, object: &Value, how: &str) {
        self.flaws.push(format!("{} {} {how}", object["kind"].as_str().unwrap_or_default(), name_of(object)));
    }

    /// The one of `stored` that has the name of `expected`.
    fn counterpart<'a>(&mut self, expected: &Value, stored: &'a [Value]) -> Option<&'a Value> {
        let found = named(stored, name_of(expected));
        match found {
            None => self.flaw(expected, "is missing"),
            Some(found) if found["metadata"]["deletionTimestamp"].is_string() => {
                self.flaw(expected, "is being deleted")
            }
            Some(_) => {}
        }
        found
    }

    /// `object` names the one that is being compared.
    fn compare(&mut self, object: &Value, path: &str, expected: &Value, stored: &Value) {
        if let Some(difference) = difference::in_manifest(path, expected, stored) {
            self.flaw(object, &difference);
        }
    }

    /// Says whether `carried`, which is YAML or JSON, are these settings.
    fn compare_settings(&mut self, object: &Value, settings: &Settings, carried: &str) -> bool {
        self.shows_settings = true;
        let flaw = match read_settings(carried).map(|(json, policy)| Settings { json, policy }) {
            Err(problem) => Some(format!("carries invalid settings: {}", problem.message)),
            Ok(carried) => difference::in_settings(&settings.in_phase("mutate"), &carried.in_phase("mutate"))
                .map(|difference| format!("carries other settings: it {difference}")),
        };
        flaw.inspect(|flaw| self.flaw(object, flaw)).is_none()
    }
}

/// Empty if the cluster has no such resource.
async fn list(client: &Client, path: &str) -> Result<Vec<Value>> {
    let resource = path.rsplit('/').next().unwrap_or_default();
    let list = cluster::find(client, path).await.with_context(|| format!("cannot list {resource}"))?;
    Ok(items(&list.unwrap_or_default()["items"]).to_vec())
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn named<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| name_of(object) == name)
}

/// An object with only these keys.
fn only(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| (*key, object[key].clone())).collect()
}

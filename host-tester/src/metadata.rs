//! Kubewarden's metadata, which a module carries as JSON in a custom section.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wasm_encoder::{CustomSection, RawSection};
use wasmparser::{Parser, Payload};

const SECTION: &str = "io.kubewarden.metadata";

/// The fields are in the order that kwctl writes them.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub protocol_version: Option<String>,
    rules: Vec<Rule>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    mutating: bool,
    #[serde(default = "yes")]
    background_audit: bool,
    #[serde(default = "wapc")]
    execution_mode: String,
    #[serde(default = "kubernetes")]
    policy_type: String,
    #[serde(default)]
    context_aware_resources: BTreeSet<Resource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host_capabilities: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimum_kubewarden_version: Option<String>,
}

fn yes() -> bool {
    true
}

fn wapc() -> String {
    "kubewarden-wapc".into()
}

fn kubernetes() -> String {
    "kubernetes".into()
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
    operations: Vec<Operation>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
    Connect,
    #[serde(rename = "*")]
    All,
}

#[derive(Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct Resource {
    api_version: String,
    kind: String,
}

impl Metadata {
    pub fn of(name: &str, module: &[u8]) -> Result<Self> {
        ensure!(module.starts_with(b"\0asm"), "{name} is not a WebAssembly module");
        for payload in Parser::new(0).parse_all(module) {
            if let Payload::CustomSection(section) = payload.with_context(|| format!("{name} is damaged"))?
                && section.name() == SECTION
            {
                return serde_json::from_slice(section.data()).with_context(|| format!("{name} has broken metadata"));
            }
        }
        anyhow::bail!("{name} is not annotated, so policy-server would refuse it; run podfence annotate first")
    }

    /// Replaces any metadata that the module has: readers take the first that they find.
    pub fn embed(&self, module: &[u8]) -> Result<Vec<u8>> {
        for (index, Rule { api_groups, api_versions, resources, operations }) in self.rules.iter().enumerate() {
            let lengths = [api_groups.len(), api_versions.len(), resources.len(), operations.len()];
            ensure!(!lengths.contains(&0), "rules[{index}] needs apiGroups, apiVersions, resources and operations");
        }
        let mut annotated = wasm_encoder::Module::new();
        for payload in Parser::new(0).parse_all(module) {
            let payload = payload?;
            let is_metadata = matches!(&payload, Payload::CustomSection(section) if section.name() == SECTION);
            if let Some((id, range)) = payload.as_section().filter(|_| !is_metadata) {
                annotated.section(&RawSection { id, data: &module[range] });
            }
        }
        annotated.section(&CustomSection { name: SECTION.into(), data: serde_json::to_vec(self)?.into() });
        Ok(annotated.finish())
    }

    /// As kwctl derives them: registries take no value of several lines.
    pub fn oci_annotations(&self) -> BTreeMap<String, String> {
        let single_line = self.annotations.iter().filter(|(_, value)| value.lines().count() <= 1);
        let mut annotations: BTreeMap<_, _> =
            single_line.map(|(key, value)| (key.clone(), value.trim().to_owned())).collect();
        if let Some(source) = annotations.get("io.kubewarden.policy.source").cloned() {
            annotations.entry("org.opencontainers.image.source".into()).or_insert(source);
        }
        annotations
    }
}

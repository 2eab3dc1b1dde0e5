//! Settings in the forms that hosts are given them.

use anyhow::Result;
use podfence_policy::{
    Policy,
    settings::{Exempt, Mode, Patterns},
};
use podfence_preview::{Text, items, read_settings};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Valid settings.
#[derive(Clone)]
pub struct Settings {
    /// As they are written.
    pub json: Value,
    /// As they are understood.
    pub policy: Policy,
}

impl Settings {
    /// Calls `note` for whatever is valid but probably wrong.
    pub fn read(text: &Text, note: impl Fn(&str)) -> Result<Self> {
        let (json, policy) = read_settings(&text.content).map_err(|problem| text.error(problem))?;
        policy.settings().warnings().iter().for_each(|it| note(it));
        Ok(Self { json, policy })
    }

    /// The same, with `namespaces` in `exempt.namespaces`. One that is there already changes nothing, not even the digest.
    pub fn exempting(self, namespaces: &Patterns) -> Result<Self> {
        let exempt = &self.policy.settings().exempt;
        let mut listed = items(&self.json["exempt"]["namespaces"]).to_vec();
        for name in &namespaces.0 {
            let is_implied = name == Exempt::KUBE_SYSTEM && exempt.kube_system != Some(false);
            if !is_implied && !listed.iter().any(|other| other == name) {
                listed.push(name.as_str().into());
            }
        }
        if listed.len() == exempt.namespaces.0.len() {
            return Ok(self);
        }
        let mut json = self.json;
        json["exempt"]["namespaces"] = listed.into();
        Ok(Self { policy: Policy::new(&json.to_string())?, json })
    }

    /// As they are enforced, without `monitor`.
    pub fn in_phase(&self, phase: &str) -> Value {
        let mut json = self.json.clone();
        json_patch::merge(&mut json, &json!({"phase": phase, "monitor": null}));
        json
    }

    /// As JSON, in lines that a reviewer need not scroll.
    pub(crate) fn in_lines(&self) -> String {
        const WIDTH: usize = 110;
        let mut lines = Vec::<String>::new();
        for token in format!("{:#}", self.json).lines().map(str::trim_start) {
            match lines.last_mut().filter(|last| last.len() + token.len() <= WIDTH) {
                Some(last) => *last += token,
                None => lines.push(token.into()),
            }
        }
        lines.join("\n") + if lines.len() > 1 { "\n" } else { "" }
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

pub fn checksum(value: &Value) -> String {
    Sha256::digest(value.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}

//! The files of `--since`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use podfence_deploy::Settings;
use podfence_input::{Inputs, documents, read_settings};
use podfence_model::{NamespaceSet, User, items};
use serde_json::Value;

use crate::files;

/// The earlier settings and Namespaces. Whatever no file has is taken to be unchanged.
pub fn read(paths: &[PathBuf], settings: &Value, namespaces: &NamespaceSet) -> Result<(Value, NamespaceSet)> {
    let (mut earlier, mut namespaces) = (None, namespaces.clone());
    for path in paths {
        let (text, mut inputs) = (files::read_text(path)?, Inputs::new("default", User::default()));
        let problems = inputs.read(&text.name, &text.content);
        let is_a_namespace = |object: &Value| object["kind"] == "Namespace";
        let has_namespaces = documents(&text.content)
            .flatten()
            .any(|it| is_a_namespace(&it.value) || items(&it.value["items"]).iter().any(is_a_namespace));
        // What `manifest` prints has a Namespace beside the settings.
        if !has_namespaces || read_settings(&text.content).is_ok() {
            let read = Settings::read(&text, |_| {})?;
            ensure!(
                earlier.replace(read.json).is_none(),
                "--since is given settings twice; {} is the second",
                text.name
            );
        } else if let Some(problem) = problems.into_iter().next() {
            return Err(text.error(problem).into());
        } else {
            inputs.written_namespaces().for_each(|(_, namespace)| namespaces.insert(namespace));
        }
    }
    Ok((earlier.unwrap_or_else(|| settings.clone()), namespaces))
}

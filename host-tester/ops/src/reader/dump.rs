//! Dumps of a cluster. What is missing from one would pass for clean, so one that is not whole is an error.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    io::{BufRead, BufReader, Read},
};

use anyhow::{Context, Result, anyhow, ensure};
use podfence_input::{Text, documents};
use podfence_model::spelling;
use serde::de::{DeserializeSeed, Deserializer};
use serde_json::Value;

use super::{Snapshot, slim::Objects};

/// Nodes and Namespaces come and go while a dump is made. That explains a few Pods without them, or a twentieth.
const FEW_PODS: usize = 5;
const SMALL_SHARE: usize = 20;

/// The files of one dump, as far as they have been read.
pub struct Dumps {
    snapshot: Snapshot,
    /// By the hash of an object's kind and name, that of the object.
    seen: HashMap<u64, u64>,
    hasher: RandomState,
}

impl Dumps {
    pub fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, seen: HashMap::new(), hasher: RandomState::new() }
    }

    /// JSON in UTF-8 is streamed; anything else is read whole.
    pub fn read(&mut self, name: &str, dump: Box<dyn Read>) -> Result<()> {
        let mut reader = BufReader::with_capacity(1 << 20, dump);
        let start = reader.fill_buf().with_context(|| format!("cannot read {name}"))?;
        let broken = || format!("{name} is not a whole dump from kubectl get");
        // YAML may start with a brace too, but seldom quotes its keys.
        if start.trim_ascii_start().strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"")) {
            let mut parser = serde_json::Deserializer::from_reader(reader);
            loop {
                self.read_value(&mut parser).with_context(broken)?;
                if parser.end().is_ok() {
                    return Ok(());
                }
            }
        }
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        let text = Text::decode(name.into(), &bytes)?;
        for document in documents(&text.content) {
            self.read_value(document.map_err(|problem| text.error(problem))?.value).with_context(broken)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Snapshot> {
        let Snapshot { pods, namespaces, .. } = &self.snapshot;
        let without_namespace = pods.iter().filter(|pod| !namespaces.contains(&pod.namespace)).count();
        for (lacking, kind) in
            [(self.snapshot.pods_without_their_node().count(), "Nodes"), (without_namespace, "Namespaces")]
        {
            ensure!(
                lacking <= FEW_PODS.max(pods.len() / SMALL_SHARE),
                "the dump is not whole: it lacks the {kind} of {lacking} of its {} Pods; make it with kubectl get ns,nodes,pods -A -o json",
                pods.len()
            );
        }
        Ok(self.snapshot)
    }

    fn read_value<'de>(&mut self, value: impl Deserializer<'de, Error = serde_json::Error>) -> Result<()> {
        let next_page = Objects(&mut |object| self.add(object)).deserialize(value)?;
        ensure!(next_page.is_none(), "it has metadata.continue, so it is only one page of a list");
        Ok(())
    }

    /// An object that two files both have counts once.
    fn add(&mut self, mut object: Value) -> Result<()> {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.shift_remove("resourceVersion");
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| text(&object[key]));
        if api_version.starts_with("kustomize.config.k8s.io/") {
            return Ok(());
        }
        let [namespace, name] = ["namespace", "name"].map(|key| text(&object["metadata"][key]));
        if kind == "Namespace" {
            spelling::check(&object).map_err(|misspelt| anyhow!("Namespace {name}: {}", misspelt.message))?;
        }
        let content = self.hasher.hash_one(&object);
        match self.seen.insert(self.hasher.hash_one([&api_version, &kind, &namespace, &name]), content) {
            None => self.snapshot.add(object),
            Some(earlier) => {
                let title = format!("{namespace}/{name}");
                ensure!(
                    earlier == content,
                    "two different objects are {kind} {}; make one dump, of one cluster",
                    title.trim_start_matches('/')
                );
                Ok(())
            }
        }
    }
}

//! The Namespaces that manifests are judged in.

use std::collections::BTreeMap;

use podfence_policy::Namespaces;
use serde_json::{Value, json};

use crate::manifest::text;

/// Namespaces by name. One that is missing counts as having no annotations.
#[derive(Clone, Debug, Default)]
pub struct NamespaceSet(BTreeMap<String, String>);

impl NamespaceSet {
    /// A later Namespace replaces an earlier one of the same name.
    pub fn insert(&mut self, namespace: &Value) {
        let name = text(namespace, "/metadata/name");
        let (labels, annotations) = (&namespace["metadata"]["labels"], &namespace["metadata"]["annotations"]);
        self.0.insert(name.into(), namespace_json(name, labels, annotations));
    }

    /// Says whether that changed one of the same name.
    pub fn replace(&mut self, namespace: &Value) -> bool {
        let name = text(namespace, "/metadata/name");
        let earlier = self.0.remove(name);
        self.insert(namespace);
        earlier.is_some_and(|earlier| self.0[name] != earlier)
    }

    /// A set of one.
    pub fn of(namespace: &Value) -> Self {
        let mut set = Self::default();
        set.insert(namespace);
        set
    }

    /// Its name, labels and annotations, as a Namespace.
    pub fn object(&self, name: &str) -> Value {
        let mut object = crate::json::parse(&self.get(name).unwrap_or_default()).unwrap_or_default();
        object["metadata"].as_object_mut().into_iter().for_each(|metadata| metadata.retain(|_, it| !it.is_null()));
        object
    }

    /// Whether it was given.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

fn namespace_json(name: &str, labels: &Value, annotations: &Value) -> String {
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string()
}

impl Namespaces for NamespaceSet {
    fn get(&self, name: &str) -> Result<String, String> {
        Ok(self.0.get(name).cloned().unwrap_or_else(|| namespace_json(name, &Value::Null, &Value::Null)))
    }
}

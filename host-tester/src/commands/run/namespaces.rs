//! Which Namespaces manifests need, and what applying their own would do to a cluster's.

use std::{cell::Cell, collections::HashMap, sync::Arc};

use anyhow::Result;
use podfence_input::Inputs;
use podfence_model::{NamespaceSet, SharedAuthorizer, SharedNamespaces, Subject, User, create_request, json};
use podfence_policy::Policy;
use serde_json::{Value, json};

use crate::engine::{Engine, Explain};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether the policy would look it up for a Pod.
pub fn is_needed(name: &str, policy: &Policy) -> bool {
    let was_asked = Cell::new(false);
    let lookup = |_: &str| {
        was_asked.set(true);
        Err(String::new())
    };
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"tolerations": [{"operator": "Exists"}]}});
    policy.review(&create_request(pod, name, &User::default()).to_string(), &lookup);
    was_asked.get()
}

/// Makes each Namespace manifest that differs from the stored one a subject. The Pods then see the
/// Namespaces as those writes would leave them.
pub fn write_to(
    stored: Vec<Value>,
    inputs: &mut Inputs,
    user: &User,
    engine: &Engine,
    rights: &SharedAuthorizer,
) -> Result<()> {
    let name_of = |namespace: &Value| namespace["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    let mut stored: HashMap<_, _> = stored.into_iter().map(|namespace| (name_of(&namespace), namespace)).collect();
    let (mut writes, none) = (Vec::new(), Arc::new(NamespaceSet::default()) as SharedNamespaces);
    for (source, manifest) in inputs.written_namespaces() {
        let (name, old) = (name_of(manifest), stored.get(&name_of(manifest)));
        let new = old.map_or_else(|| manifest.clone(), |old| applied(manifest, old));
        if old == Some(&new) {
            continue;
        }
        let mut request = create_request(new.clone(), &name, user);
        if let Some(old) = old {
            (request["operation"], request["oldObject"]) = ("UPDATE".into(), old.clone());
        }
        if engine.answer(&request.to_string(), &none, rights, Explain::No)?.accepted || old.is_none() {
            stored.insert(name, new);
        }
        writes.push(Subject::of_request(source.clone(), &request));
    }
    stored.values().for_each(|namespace| inputs.namespaces.insert(namespace));
    inputs.subjects.splice(..0, writes);
    Ok(())
}

/// As `kubectl apply` does, this removes only what an earlier apply had set.
fn applied(manifest: &Value, stored: &Value) -> Value {
    let earlier = stored["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|text| json::parse(text).ok());
    let mut result = stored.clone();
    for map in ["labels", "annotations"] {
        let entries = |object: &Value| object["metadata"][map].as_object().cloned().unwrap_or_default();
        let (mut merged, removable) = (entries(stored), earlier.as_ref().map(entries).unwrap_or_default());
        merged.retain(|key, _| !removable.contains_key(key));
        merged.extend(entries(manifest));
        if merged != entries(stored) {
            result["metadata"][map] = merged.into();
        }
    }
    result
}

//! One write to one object.

use serde_json::{Value, json};

use crate::{
    difference,
    hosts::{cel::Seal, webhook},
    object::annotation,
    record::{DIGEST, REVISIONS},
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// All annotations of an object may take 256 KiB.
const LARGEST_LAST_APPLIED: usize = 250 << 10;

/// What is done to an object.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "Kubernetes' own verbs")]
pub enum Action {
    Create,
    Update,
    Delete,
}

/// Something that is done to one object.
pub struct Change {
    /// What is done.
    pub action: Action,
    /// As it should be. For a deletion, only its name counts.
    pub object: Value,
}

/// Those that podfence writes or has written, and so takes away again.
fn is_own_annotation(key: &str, object: &Value) -> bool {
    let is_the_servers = key == DIGEST && webhook::is_configuration(object);
    let others = [
        LAST_APPLIED,
        "argocd.argoproj.io/sync-wave",
        "argocd.argoproj.io/sync-options",
        "cert-manager.io/inject-ca-from",
    ];
    !is_the_servers && (key.starts_with("podfence/") || others.contains(&key))
}

/// Whether writing `wanted` would change nothing that podfence is in charge of.
pub fn is_as_wanted(wanted: &Value, stored: &Value) -> bool {
    let own_annotations = |object: &Value| -> Value {
        let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
        let own = all.filter(|(key, _)| *key != LAST_APPLIED && is_own_annotation(key, object));
        own.map(|(key, value)| (key, value.clone())).collect()
    };
    let mut labels = wanted["metadata"]["labels"].as_object().into_iter().flatten();
    let mut fields =
        wanted.as_object().into_iter().flatten().filter(|(key, _)| !["apiVersion", "metadata"].contains(&key.as_str()));
    let is_same = |key: &str, field: &Value| match wanted["kind"].as_str() {
        // In settings, an empty list is not the same as none.
        Some("ClusterAdmissionPolicy") if key == "spec" => {
            field.as_object().into_iter().flatten().all(|(name, value)| *value == stored[key][name])
                && ["objectSelector", "namespaceSelector", "matchConditions"]
                    .iter()
                    .all(|name| field[name] == stored[key][name])
        }
        // The API server fills in dozens of fields. What was last applied shows any that has to go.
        Some("Deployment" | "Service") if key == "spec" && *field != stored[key] => {
            let applied = annotation(stored, LAST_APPLIED).and_then(|text| serde_json::from_str::<Value>(text).ok());
            applied.is_some_and(|applied| applied[key] == *field) && is_within(field, &stored[key])
        }
        _ => difference::in_manifest(key, field, &stored[key]).is_none(),
    };
    own_annotations(wanted) == own_annotations(stored)
        && labels.all(|(key, value)| stored["metadata"]["labels"][key] == *value)
        && fields.all(|(key, field)| is_same(key, field))
        && Seal::of(stored) != Seal::Broken
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(members), _) => members.iter().all(|(key, member)| is_within(member, &whole[key])),
        (Value::Array(items), Value::Array(all)) => {
            items.len() == all.len() && items.iter().zip(all).all(|(item, own)| is_within(item, own))
        }
        _ => part == whole,
    }
}

impl Change {
    /// The object to send, where `stored` is there now or is null.
    ///
    /// It keeps what others have put into the metadata, and any top-level field that podfence leaves to them. It also
    /// leaves what a later `kubectl apply` needs to remove fields.
    pub fn written_over(&self, stored: &Value) -> Value {
        let mut metadata = json!({});
        for key in ["labels", "annotations", "finalizers", "ownerReferences", "resourceVersion"] {
            json_patch::merge(&mut metadata, &json!({key: stored["metadata"][key]}));
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !is_own_annotation(key, stored));
        }
        json_patch::merge(&mut metadata, &self.object["metadata"]);

        // The history outlasts such an apply.
        let mut applied = self.object.clone();
        json_patch::merge(&mut applied["metadata"], &json!({"annotations": {REVISIONS: null}}));
        let applied = applied.to_string();
        if applied.len() <= LARGEST_LAST_APPLIED {
            metadata["annotations"][LAST_APPLIED] = applied.into();
        }

        let mut written = stored.as_object().cloned().unwrap_or_default();
        written.extend(self.object.as_object().cloned().unwrap_or_default());
        written.insert("metadata".into(), metadata);
        written.into()
    }
}

//! Reading Kubernetes objects that are held as JSON.

use serde_json::{Value, json};

pub(crate) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub(crate) const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Such as `ConfigMap`.
pub fn kind_of(object: &Value) -> &str {
    text(&object["kind"])
}

/// Its own name.
pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn namespace_of(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

/// Such as `ConfigMap podfence-system/podfence`.
pub fn title_of(object: &Value) -> String {
    match namespace_of(object) {
        "" => format!("{} {}", kind_of(object), name_of(object)),
        namespace => format!("{} {namespace}/{}", kind_of(object), name_of(object)),
    }
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(crate) fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub(crate) fn annotate(object: &mut Value, key: &str, value: &str) {
    object["metadata"]["annotations"][key] = value.into();
}

/// Those of the objects of the installation `name`.
pub(crate) fn labels_for(name: &str) -> Value {
    json!({"app.kubernetes.io/name": "podfence", INSTANCE_LABEL: name})
}

/// The name of the installation that an object's labels put it in.
pub(crate) fn instance_of(object: &Value) -> Option<&str> {
    label(object, INSTANCE_LABEL).filter(|_| label(object, "app.kubernetes.io/name") == Some("podfence"))
}

/// Just enough of an object to look it up. A cluster-scoped one has the empty `namespace`.
pub(crate) fn reference(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// An object with only these keys.
pub(crate) fn only(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| (*key, object[key].clone())).collect()
}

/// The name of a kind in paths and in RBAC rules.
pub fn resource_of(api_version: &str, kind: &str) -> String {
    let kind = kind.to_lowercase();
    let has_no_plural = api_version.starts_with("mutations.gatekeeper.sh") || api_version.starts_with("constraints.");
    match kind.strip_suffix('y') {
        _ if has_no_plural => kind,
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

/// Where objects like this one are listed and created.
pub fn collection_of(object: &Value) -> String {
    let api_version = text(&object["apiVersion"]);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let resource = resource_of(api_version, kind_of(object));
    match namespace_of(object) {
        "" => format!("/{root}/{api_version}/{resource}"),
        namespace => format!("/{root}/{api_version}/namespaces/{namespace}/{resource}"),
    }
}

/// Where this one is read and written.
pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

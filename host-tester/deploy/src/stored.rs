//! The objects of a cluster that bear on an installation.

use std::collections::BTreeMap;

use podfence_model::NamespaceSet;
use serde_json::Value;

use crate::object::{kind_of, name_of, namespace_of};

pub(crate) const ADMISSION: &str = "admissionregistration.k8s.io";

/// A cluster-scoped kind that an installation can be found through.
pub struct Listed {
    /// Its API group.
    pub group: &'static str,
    /// Those that it may be served in, the newest first.
    pub versions: &'static [&'static str],
    /// Its name.
    pub kind: &'static str,
}

const fn listed(group: &'static str, versions: &'static [&'static str], kind: &'static str) -> Listed {
    Listed { group, versions, kind }
}

/// All of them, for every host.
pub const LISTED: [Listed; 13] = [
    listed(ADMISSION, &["v1", "v1beta1"], "MutatingAdmissionPolicy"),
    listed(ADMISSION, &["v1", "v1beta1"], "MutatingAdmissionPolicyBinding"),
    listed(ADMISSION, &["v1"], "ValidatingAdmissionPolicy"),
    listed(ADMISSION, &["v1"], "ValidatingAdmissionPolicyBinding"),
    listed(ADMISSION, &["v1"], "MutatingWebhookConfiguration"),
    listed(ADMISSION, &["v1"], "ValidatingWebhookConfiguration"),
    listed("policies.kubewarden.io", &["v1"], "ClusterAdmissionPolicy"),
    listed("externaldata.gatekeeper.sh", &["v1beta1"], "Provider"),
    listed("templates.gatekeeper.sh", &["v1"], "ConstraintTemplate"),
    listed("constraints.gatekeeper.sh", &["v1beta1"], "Podfence"),
    listed("mutations.gatekeeper.sh", &["v1"], "Assign"),
    listed("mutations.gatekeeper.sh", &["v1"], "AssignMetadata"),
    listed("mutations.gatekeeper.sh", &["v1"], "ModifySet"),
];

/// The kind, the namespace and the name.
pub(crate) type Key = (String, String, String);

pub(crate) fn key_of(object: &Value) -> Key {
    (kind_of(object).into(), namespace_of(object).into(), name_of(object).into())
}

/// What was read, podfence's or not.
#[derive(Default)]
pub struct Stored {
    objects: BTreeMap<Key, Value>,
    /// The version in which the cluster serves each of the `LISTED` kinds that it has.
    pub served: BTreeMap<&'static str, &'static str>,
    /// Why the objects of a kind could not be read. They do not count as missing.
    pub unreadable: BTreeMap<String, String>,
    /// Read only for Gatekeeper, whose mutators are made from them.
    pub namespaces: NamespaceSet,
}

impl Stored {
    /// It must say its `apiVersion` and `kind`.
    pub fn insert(&mut self, object: Value) {
        self.objects.insert(key_of(&object), object);
    }

    /// The one with the kind and the name of `object`.
    pub fn counterpart(&self, object: &Value) -> Option<&Value> {
        self.objects.get(&key_of(object))
    }

    /// The version of MutatingAdmissionPolicy, if the cluster has it.
    pub fn mutating_api(&self) -> Option<&'static str> {
        self.served.get("MutatingAdmissionPolicy").copied()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Value> {
        self.objects.values()
    }

    pub(crate) fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all().filter(move |object| kind_of(object) == kind)
    }

    pub(crate) fn cluster_scoped(&self) -> impl Iterator<Item = &Value> {
        self.all().filter(|object| namespace_of(object).is_empty())
    }
}

//! The admission policies that a cluster holds.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_export::{cel::Half, instance_of};
use podfence_preview::items;
use serde_json::Value;

use crate::text;

pub const GROUP: &str = "admissionregistration.k8s.io";
/// The path of the API for policies and webhooks.
pub const ADMISSION: &str = "/apis/admissionregistration.k8s.io";
pub const KINDS: [(&str, &str); 4] = [
    ("MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
    ("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
    ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
];

/// All policies and bindings, podfence's or not.
#[derive(Default)]
pub struct Stored {
    /// In the order of `KINDS`.
    by_kind: [Vec<Value>; 4],
    /// The version in which the cluster serves mutating policies, if it does.
    pub(crate) version: Option<&'static str>,
}

pub fn collection_of(object: &Value) -> String {
    let resource = KINDS.iter().find(|(kind, _)| object["kind"] == *kind).map_or("", |(_, resource)| resource);
    format!("/apis/{}/{resource}", text(&object["apiVersion"]))
}

impl Stored {
    /// Each kind in the newest version that the cluster serves.
    pub async fn read(client: &Client) -> Result<Self> {
        let mut stored = Self::default();
        for ((kind, resource), objects) in KINDS.into_iter().zip(&mut stored.by_kind) {
            for version in ["v1", "v1beta1"] {
                let list = cluster::find(client, &format!("{ADMISSION}/{version}/{resource}")).await;
                let Some(list) = list.with_context(|| format!("cannot list {resource}"))? else { continue };
                *objects = items(&list["items"]).to_vec();
                // The items of a list do not say what they are.
                objects
                    .iter_mut()
                    .for_each(|it| (it["apiVersion"], it["kind"]) = (list["apiVersion"].clone(), kind.into()));
                stored.version = stored.version.or((kind == KINDS[0].0).then_some(version));
                break;
            }
        }
        Ok(stored)
    }

    /// Their names. The chart has a policy too, which belongs to neither half.
    pub fn installations(&self) -> BTreeSet<&str> {
        self.all().filter(|object| Half::of(object).is_some()).filter_map(instance_of).collect()
    }

    /// Its policies and bindings.
    pub fn of_installation<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all().filter(move |object| Half::of(object).is_some() && instance_of(object) == Some(name))
    }

    /// Those of the same kind as `object`.
    pub fn of_kind(&self, object: &Value) -> &[Value] {
        KINDS
            .iter()
            .zip(&self.by_kind)
            .find(|((kind, _), _)| object["kind"] == *kind)
            .map_or(&[], |(_, objects)| objects)
    }

    pub(crate) fn counterpart(&self, object: &Value) -> Option<&Value> {
        self.of_kind(object).iter().find(|it| it["metadata"]["name"] == object["metadata"]["name"])
    }

    fn all(&self) -> impl Iterator<Item = &Value> {
        self.by_kind.iter().flatten()
    }
}

//! The few fields of a Pod that the rules read. These are copies: edits go to the JSON tree.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::{NodeAffinity, NodeSelectorTerm, PreferredSchedulingTerm, Toleration};
use serde::{Deserialize, Deserializer, de::Visitor};

use super::labels::Labels;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    metadata: Metadata,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    annotations: Annotations,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "kubernetes.io/config.mirror")]
    mirror: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    pub node_selector: Labels,
    affinity: Affinity,
    pub tolerations: Vec<Toleration>,
    pub host_network: bool,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    resources: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub image_pull_policy: String,
    pub resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub name: String,
    pub image: Option<ImageVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageVolume {
    pub reference: String,
    pub pull_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

impl Pod {
    /// What the object says of itself. Anyone can write this annotation.
    pub fn claims_to_be_mirror(&self) -> bool {
        self.metadata.annotations.mirror.is_some()
    }

    /// What the object says of itself. Anyone can write an ownerReference.
    pub fn claims_daemon_set(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.controller && owner.kind == "DaemonSet")
    }
}

impl Spec {
    /// `None` where the Pod requires nothing; an empty list would match no node.
    pub fn required_terms(&self) -> Option<&[NodeSelectorTerm]> {
        let required = &self.affinity.node_affinity.required_during_scheduling_ignored_during_execution;
        required.as_ref().map(|selector| selector.node_selector_terms.as_slice())
    }

    pub fn preferred_terms(&self) -> &[PreferredSchedulingTerm] {
        let preferred = &self.affinity.node_affinity.preferred_during_scheduling_ignored_during_execution;
        preferred.as_deref().unwrap_or_default()
    }

    /// The resources of the containers that can have any.
    pub fn container_resources(&self) -> impl Iterator<Item = &Resources> {
        self.containers.iter().chain(&self.init_containers).map(|container| &container.resources)
    }

    /// Pod-level resources, when present, decide alone.
    pub fn is_best_effort(&self) -> bool {
        let reserves = |resources: &Resources| {
            [&resources.requests, &resources.limits].into_iter().any(|list| {
                ["cpu", "memory"].into_iter().any(|name| list.get(name).is_some_and(|amount| amount.positive))
            })
        };
        match &self.resources {
            Some(resources) => !reserves(resources),
            None => !self.container_resources().any(reserves),
        }
    }
}

/// Only the sign of a quantity matters to any rule.
pub struct Quantity {
    positive: bool,
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Sign).map(|positive| Self { positive })
    }
}

struct Sign;

impl Visitor<'_> for Sign {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a quantity")
    }

    // Kubernetes rounds up, so any digit but zero before the suffix or exponent will do.
    fn visit_str<E>(self, text: &str) -> Result<bool, E> {
        let mut mantissa = text.bytes().take_while(|byte| matches!(byte, b' ' | b'+' | b'.' | b'0'..=b'9'));
        Ok(mantissa.any(|byte| matches!(byte, b'1'..=b'9')))
    }

    fn visit_i64<E>(self, amount: i64) -> Result<bool, E> {
        Ok(amount > 0)
    }

    fn visit_f64<E>(self, amount: f64) -> Result<bool, E> {
        Ok(amount > 0.0)
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }
}

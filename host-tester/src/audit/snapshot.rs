//! A cluster, reduced to what an audit needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::NodeSelector;
use podfence_policy::{
    Demand, Workload,
    internal::MIRROR_ANNOTATION,
    settings::{Settings, ZONE_LABEL},
};
use podfence_preview::{NamespaceSet, nodes::Node, workload_of};
use serde::Deserialize;
use serde_json::{Value, json};

/// The default manifests never send these to the policy.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kubewarden", "podfence-system"];
/// The lowest priority that is reserved for system-cluster-critical and system-node-critical.
const SYSTEM_PRIORITY: i64 = 2_000_000_000;

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: Arc<NamespaceSet>,
    pub nodes: BTreeMap<String, Node>,
    /// Those that have not finished.
    pub pods: Vec<Pod>,
    /// By namespace and claim.
    pub volumes: BTreeMap<(String, String), Volume>,
    /// By namespace and `Kind/name`.
    controllers: HashMap<(String, String), Controller>,
    /// Replicas share one copy of their JSON.
    distinct: HashSet<Arc<str>>,
    /// Any other label would tell replicas apart for nothing.
    label_keys: BTreeSet<String>,
}

pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub node: String,
    /// As `Kind/name`.
    pub controller: Option<String>,
    template_hash: String,
    /// What the policy reads of it, without what tells replicas apart.
    pub json: Arc<str>,
    pub claims: Vec<String>,
    /// Why it is never evicted.
    pub immovable: Option<&'static str>,
}

pub struct Controller {
    pub kind: Workload,
    /// With its template.
    pub json: Arc<str>,
    owner: Option<String>,
}

pub struct Volume {
    pub name: String,
    /// The Nodes that can attach it.
    pub reach: Demand,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn controller_of(object: &Value) -> Option<String> {
    let owner = list(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)?;
    Some(format!("{}/{}", text(&owner["kind"]), text(&owner["name"])))
}

impl Snapshot {
    pub fn new(settings: &Settings) -> Self {
        Self { label_keys: settings.pod_label_keys().map(String::from).collect(), ..Self::default() }
    }

    pub fn add(&mut self, object: Value) -> Result<()> {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        match (object["apiVersion"].as_str().unwrap_or_default(), kind.as_str()) {
            (_, "") => bail!("an object has no kind"),
            ("v1", "Namespace") => Arc::get_mut(&mut self.namespaces).context("the audit has begun")?.insert(&object),
            ("v1", "Node") => {
                _ = self.nodes.insert(name.clone(), Node::read(&object).map_err(|e| anyhow!("Node {name}: {e}"))?)
            }
            ("v1", "Pod") if matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) => {}
            ("v1", "Pod") => self.add_pod(object),
            ("v1", "PersistentVolume") => self.add_volume(name, &object)?,
            _ => {
                let Some(workload) = workload_of(&object) else { return Ok(()) };
                let template = &object["spec"]["template"];
                let metadata = json!({"labels": self.named_labels(&template["metadata"])});
                let json = self.share(&json!({
                    "apiVersion": object["apiVersion"],
                    "kind": kind,
                    "metadata": {"name": if workload == Workload::DaemonSet { &name } else { "" }},
                    "spec": {"template": {"metadata": metadata, "spec": template["spec"]}},
                }));
                let key = (text(&object["metadata"]["namespace"]), format!("{kind}/{name}"));
                self.controllers.insert(key, Controller { kind: workload, json, owner: controller_of(&object) });
            }
        }
        Ok(())
    }

    /// The object that a person manages, as `Kind/name`.
    pub fn workload_of(&self, pod: &Pod) -> String {
        let Some(controller) = &pod.controller else { return format!("Pod/{}", pod.name) };
        let deployment = || {
            let name = controller.strip_prefix("ReplicaSet/")?.strip_suffix(&pod.template_hash)?.strip_suffix('-')?;
            Some(format!("Deployment/{name}"))
        };
        self.controller(pod).map_or_else(deployment, |known| known.owner.clone()).unwrap_or_else(|| controller.clone())
    }

    /// The Pod's controller, if that is in the snapshot.
    pub fn controller(&self, pod: &Pod) -> Option<&Controller> {
        self.controllers.get(&(pod.namespace.clone(), pod.controller.clone()?))
    }

    fn named_labels(&self, metadata: &Value) -> Value {
        self.label_keys.iter().filter_map(|key| Some((key, metadata["labels"].get(key)?.clone()))).collect()
    }

    fn add_pod(&mut self, mut object: Value) {
        let mut spec = object["spec"].as_object_mut().map(std::mem::take).unwrap_or_default();
        let mut take = |key| spec.shift_remove(key).unwrap_or_default();
        let (node, volumes, priority, class) =
            (take("nodeName"), take("volumes"), take("priority"), take("priorityClassName"));
        spec.insert("volumes".into(), list(&volumes).filter(|volume| !volume["image"].is_null()).cloned().collect());

        let (metadata, controller) = (&object["metadata"], controller_of(&object));
        let is_mirror = !metadata["annotations"][MIRROR_ANNOTATION].is_null();
        let kind = controller.as_deref().and_then(|controller| controller.split('/').next()).unwrap_or_default();
        let daemon_set = controller.as_deref().and_then(|controller| controller.strip_prefix("DaemonSet/"));
        let is_critical = priority.as_i64() >= Some(SYSTEM_PRIORITY) || text(&class).starts_with("system-");
        let has_local_data =
            list(&volumes).any(|volume| !volume["emptyDir"].is_null() || !volume["hostPath"].is_null());
        let reasons = [
            (is_mirror, "it is a mirror Pod"),
            (daemon_set.is_some(), "it belongs to a DaemonSet"),
            (controller.is_none(), "it has no controller to replace it"),
            (kind == "Job", "its Job would count the eviction as a failure"),
            (
                !matches!(kind, "ReplicaSet" | "StatefulSet" | "ReplicationController"),
                "its controller is not known to replace it",
            ),
            (
                is_critical || SYSTEM_NAMESPACES.iter().any(|name| metadata["namespace"] == *name),
                "it is system-critical",
            ),
            (has_local_data, "it uses local storage"),
            (!metadata["deletionTimestamp"].is_null(), "it is already terminating"),
        ];
        let standing = json!({
            "annotations": if is_mirror { json!({MIRROR_ANNOTATION: ""}) } else { json!({}) },
            "labels": self.named_labels(metadata),
            "ownerReferences": daemon_set.map(|name| json!([{"kind": "DaemonSet", "name": name, "controller": true}])),
        });
        let pod = Pod {
            namespace: metadata["namespace"].as_str().unwrap_or("default").into(),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            node: text(&node),
            controller,
            template_hash: text(&metadata["labels"]["pod-template-hash"]),
            json: self.share(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": standing, "spec": spec})),
            claims: list(&volumes)
                .filter_map(|volume| Some(volume["persistentVolumeClaim"]["claimName"].as_str()?.into()))
                .collect(),
            immovable: reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason)),
        };
        self.pods.push(pod);
    }

    fn add_volume(&mut self, name: String, object: &Value) -> Result<()> {
        let claim = &object["spec"]["claimRef"];
        if claim.is_null() || matches!(object["status"]["phase"].as_str(), Some("Released" | "Failed")) {
            return Ok(());
        }
        let required = Option::<NodeSelector>::deserialize(&object["spec"]["nodeAffinity"]["required"]);
        let terms =
            required.with_context(|| format!("PersistentVolume {name}"))?.map(|required| required.node_selector_terms);
        // Volumes from before CSI have only a label, in which `__` joins several zones.
        let labelled = object["metadata"]["labels"][ZONE_LABEL].as_str().map(|zones| {
            let expression =
                json!({"key": ZONE_LABEL, "operator": "In", "values": zones.split("__").collect::<Vec<_>>()});
            serde_json::from_value(json!([{"matchExpressions": [expression]}]))
        });
        let reach = Demand { terms: terms.or(labelled.transpose()?).into_iter().collect(), ..Demand::default() };
        self.volumes.insert((text(&claim["namespace"]), text(&claim["name"])), Volume { name, reach });
        Ok(())
    }

    fn share(&mut self, json: &Value) -> Arc<str> {
        let json = json.to_string();
        self.distinct.get(json.as_str()).cloned().unwrap_or_else(|| {
            let shared = Arc::<str>::from(json);
            self.distinct.insert(shared.clone());
            shared
        })
    }
}

//! A cluster, reduced to what an audit needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::NodeSelector;
use podfence_policy::{
    Demand, Workload,
    kubernetes::MIRROR_ANNOTATION,
    settings::{Settings, ZONE_LABEL},
};
use podfence_preview::{NamespaceSet, nodes::Node, workload_of};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fleet::{Fleet, NodePool};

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
    pub controllers: BTreeMap<(String, String), Controller>,
    pub node_pools: Vec<NodePool>,
    /// By name, what each RuntimeClass adds to its Pods.
    runtime_classes: HashMap<String, Value>,
    /// Replicas share one copy of their JSON.
    distinct: HashSet<Arc<str>>,
    /// Any other label would tell replicas apart for nothing.
    label_keys: BTreeSet<String>,
    /// Whether to keep, as well, one label that says which application a Pod belongs to.
    keeps_app_label: bool,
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
    /// What the scheduler says of a Pod that it cannot place.
    pub unschedulable: Option<String>,
}

impl Pod {
    pub fn daemon_set(&self) -> Option<&str> {
        self.controller.as_ref()?.strip_prefix("DaemonSet/")
    }

    fn deployment(&self) -> Option<String> {
        let name = self.controller.as_ref()?.strip_prefix("ReplicaSet/")?.strip_suffix(&self.template_hash)?;
        Some(format!("Deployment/{}", name.strip_suffix('-')?))
    }
}

pub struct Controller {
    pub kind: Workload,
    /// As `Kind/name`.
    pub name: String,
    /// With its template.
    pub json: Arc<str>,
    owner: Option<String>,
    /// A Job that has finished, or a Deployment's old ReplicaSet.
    pub is_retired: bool,
}

impl Controller {
    /// The object that a person manages, as `Kind/name`.
    pub fn workload(&self) -> &str {
        self.owner.as_ref().unwrap_or(&self.name)
    }
}

pub struct Volume {
    pub name: String,
    /// The Nodes that can attach it.
    pub reach: Demand,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn append(items: &mut Value, more: Vec<Value>) {
    if !more.is_empty() {
        *items = list(items).cloned().chain(more).collect();
    }
}

pub fn controller_of(object: &Value) -> Option<String> {
    let owner = list(&object["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)?;
    Some(format!("{}/{}", text(&owner["kind"]), text(&owner["name"])))
}

pub fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    list(&object["status"]["conditions"]).find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The usual keys come first, and labels that differ between replicas or revisions never count.
fn app_label(labels: &Value) -> Option<&str> {
    let is_lasting = |key: &&str| {
        !["hash", "uid", "pod-name", "job-name", "index", "generation"].iter().any(|end| key.ends_with(end))
    };
    let usual = ["app.kubernetes.io/name", "app", "k8s-app"].into_iter().find(|key| labels[key].is_string());
    usual.or_else(|| labels.as_object()?.keys().map(String::as_str).filter(is_lasting).min())
}

impl Snapshot {
    pub fn new(settings: &Settings) -> Self {
        Self { label_keys: settings.pod_label_keys().map(String::from).collect(), ..Self::default() }
    }

    pub fn with_app_labels() -> Self {
        Self { keeps_app_label: true, ..Self::default() }
    }

    pub fn add(&mut self, object: Value) -> Result<()> {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        match (object["apiVersion"].as_str().unwrap_or_default(), kind.as_str()) {
            (_, "") => bail!("an object has no kind"),
            _ if name.is_empty() => bail!("metadata.name is missing from a {kind}"),
            ("v1", "Namespace") => Arc::get_mut(&mut self.namespaces).context("the audit has begun")?.insert(&object),
            ("v1", "Node") => {
                _ = self.nodes.insert(name.clone(), Node::read(&object).map_err(|e| anyhow!("Node {name}: {e}"))?)
            }
            ("v1", "Pod") if matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) => {}
            ("v1", "Pod") => self.add_pod(object),
            ("v1", "PersistentVolume") => self.add_volume(name, &object)?,
            ("node.k8s.io/v1", "RuntimeClass") => _ = self.runtime_classes.insert(name, object["scheduling"].clone()),
            (version, "NodePool") if version.starts_with("karpenter.sh/") => {
                self.node_pools.push(NodePool::read(&object)?)
            }
            _ => workload_of(&object).into_iter().for_each(|workload| self.add_controller(workload, &name, &object)),
        }
        Ok(())
    }

    pub fn has_places(&self) -> bool {
        !self.nodes.is_empty() || !self.node_pools.is_empty()
    }

    pub fn fleet(&self) -> Fleet<'_> {
        Fleet::new(self.nodes.values(), &self.node_pools)
    }

    /// The namespace of each Pod and each controller.
    pub fn used_namespaces(&self) -> impl Iterator<Item = &str> {
        self.pods.iter().map(|pod| &pod.namespace).chain(self.controllers.keys().map(|(it, _)| it)).map(String::as_str)
    }

    /// The object that a person manages, as `Kind/name`.
    pub fn workload_of(&self, pod: &Pod) -> String {
        let known = self.controller(pod).map(|controller| controller.workload().to_owned());
        known
            .or_else(|| pod.deployment())
            .or_else(|| pod.controller.clone())
            .unwrap_or_else(|| format!("Pod/{}", pod.name))
    }

    /// The Pod's controller, if that is in the snapshot. A Deployment stands in for its ReplicaSet.
    pub fn controller(&self, pod: &Pod) -> Option<&Controller> {
        let named = |name| self.controllers.get(&(pod.namespace.clone(), name));
        named(pod.controller.clone()?).or_else(|| named(pod.deployment()?))
    }

    /// Adds to a Pod what its RuntimeClass would. False if it has one that is unknown.
    pub fn apply_runtime_class(&self, pod: &mut Value) -> bool {
        let Some(name) = pod["spec"]["runtimeClassName"].as_str() else { return true };
        let Some(scheduling) = self.runtime_classes.get(name) else { return false };
        if scheduling["nodeSelector"].is_object() {
            json_patch::merge(&mut pod["spec"]["nodeSelector"], &scheduling["nodeSelector"]);
        }
        append(&mut pod["spec"]["tolerations"], list(&scheduling["tolerations"]).cloned().collect());
        true
    }

    fn named_labels(&self, metadata: &Value) -> Value {
        let app_label = self.keeps_app_label.then(|| app_label(&metadata["labels"])).flatten();
        let is_named = |(key, _): &(&String, &Value)| self.label_keys.contains(*key) || app_label == Some(key);
        metadata["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_named)
            .map(|(key, value)| (key, value.clone()))
            .collect()
    }

    fn add_controller(&mut self, kind: Workload, name: &str, object: &Value) {
        let template = kind.template_path().iter().fold(object, |value, key| &value[key]);
        let metadata = json!({"name": if kind == Workload::DaemonSet { name } else { "" }});
        let mut slim = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
        *kind.template_path().iter().fold(&mut slim, |value, key| &mut value[key]) =
            json!({"metadata": {"labels": self.named_labels(&template["metadata"])}, "spec": template["spec"]});

        let (name, owner) = (format!("{}/{name}", kind.group_and_kind().1), controller_of(object));
        let has_ended =
            kind == Workload::Job && ["Complete", "Failed"].iter().any(|end| condition(object, end, "True").is_some());
        let is_superseded = kind == Workload::ReplicaSet && owner.is_some() && object["spec"]["replicas"] == 0;
        let controller = Controller {
            kind,
            name: name.clone(),
            json: self.share(&slim),
            owner,
            is_retired: has_ended || is_superseded,
        };
        self.controllers
            .insert((object["metadata"]["namespace"].as_str().unwrap_or("default").into(), name), controller);
    }

    fn add_pod(&mut self, mut object: Value) {
        let mut spec = object["spec"].as_object_mut().map(std::mem::take).unwrap_or_default();
        let mut take = |key| spec.shift_remove(key).unwrap_or_default();
        let (node, volumes, priority, class) =
            (take("nodeName"), take("volumes"), take("priority"), take("priorityClassName"));
        // A Pod comes back without its debug containers.
        take("ephemeralContainers");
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
            unschedulable: condition(&object, "PodScheduled", "False").map(|condition| text(&condition["message"])),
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

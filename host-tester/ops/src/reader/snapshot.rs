//! A cluster, reduced to what an audit needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail};
use podfence_model::{
    Fleet, NamespaceSet, Scale, Surroundings, claims_of, items, label_keys_of, nodes::Node, workload_of,
};
use podfence_policy::{Labels, Workload, settings::Settings};
use serde::Deserialize;
use serde_json::{Value, json};

use super::slim::keep_what_is_judged;
use crate::eviction::Anchor;

/// Where Kubewarden and podfence's own server usually run. Neither is asked about the Pods beside it.
pub const SERVER_NAMESPACES: [&str; 2] = ["kubewarden", OWN_NAMESPACE];
const OWN_NAMESPACE: &str = "podfence-system";
const OWN_SERVER: &str = "Deployment/podfence";

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: Arc<NamespaceSet>,
    pub nodes: BTreeMap<String, Node>,
    /// Those that have not finished.
    pub pods: Vec<Pod>,
    /// By namespace and `Kind/name`.
    pub controllers: BTreeMap<(String, String), Controller>,
    pub surroundings: Surroundings,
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
    /// What the rules and the model read of it, without what tells replicas apart.
    pub json: Arc<str>,
    pub claims: Vec<String>,
    pub is_terminating: bool,
    /// What keeps it from being evicted.
    pub anchor: Option<Anchor>,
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
    pub scale: Scale,
    pub pod_labels: Labels,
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

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The reference to the object that manages `object`.
pub fn manager_of(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// The same, as `Kind/name`.
pub fn controller_of(object: &Value) -> Option<String> {
    let owner = manager_of(object)?;
    Some(format!("{}/{}", text(&owner["kind"]), text(&owner["name"])))
}

pub fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The usual keys come first, and labels that differ between replicas or revisions never count.
fn app_label(labels: &Value) -> Option<&str> {
    let is_lasting = |key: &&str| {
        !["hash", "uid", "pod-name", "job-name", "index", "generation"].iter().any(|end| key.ends_with(end))
    };
    let usual = ["app.kubernetes.io/name", "app", "k8s-app"].into_iter().find(|key| labels[key].is_string());
    usual.or_else(|| labels.as_object()?.keys().map(String::as_str).filter(is_lasting).min())
}

/// It only takes away, so a field that a rule starts to read is kept without a change here.
fn forget_what_tells_replicas_apart(pod: &mut Value, is_of_daemon_set: bool) {
    if let Some(Value::Object(metadata)) = pod.get_mut("metadata").filter(|_| !is_of_daemon_set) {
        metadata.shift_remove("ownerReferences");
    }
    let Some(Value::Object(spec)) = pod.get_mut("spec") else { return };
    spec.shift_remove("nodeName");
    // A Pod comes back without its debug containers.
    spec.shift_remove("ephemeralContainers");
    // Its claims are kept apart, and the name of a service account's volume is random.
    if let Some(Value::Array(volumes)) = spec.get_mut("volumes") {
        let is_judged = |key: &String| key != "name" && key != "persistentVolumeClaim";
        volumes.retain(|volume| volume.as_object().is_some_and(|fields| fields.keys().any(is_judged)));
    }
}

impl Snapshot {
    /// For audits under any of these settings.
    pub fn new(settings: &[&Settings]) -> Self {
        Self {
            label_keys: settings.iter().flat_map(|it| it.pod_label_keys()).map(String::from).collect(),
            ..Self::default()
        }
    }

    /// No installation sends the server's own Pods to the policy.
    pub fn is_the_servers_namespace(&self, name: &str) -> bool {
        name == OWN_NAMESPACE && self.controllers.contains_key(&(name.into(), OWN_SERVER.into()))
    }

    /// The cluster as it will be once the server is removed, and the Pods beside it are judged.
    pub fn remove_the_server(&mut self) {
        let pods = std::mem::take(&mut self.pods);
        self.pods = pods
            .into_iter()
            .filter(|pod| pod.namespace != OWN_NAMESPACE || self.workload_of(pod) != OWN_SERVER)
            .collect();
        self.controllers.retain(|(namespace, _), it| namespace != OWN_NAMESPACE || it.workload() != OWN_SERVER);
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
            _ if self.surroundings.add(&object, "default").map_err(|cause| anyhow!("{kind} {name}: {cause}"))? => {}
            _ => match workload_of(&object) {
                Some(workload) => self.add_controller(workload, &name, &object),
                None => {
                    if let Some(misspelt) = podfence_input::MisspeltType::of(&object) {
                        bail!("{kind} {name}: {}", misspelt.advice());
                    }
                }
            },
        }
        Ok(())
    }

    pub fn pods_without_their_node(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.node.is_empty() && !self.nodes.contains_key(&pod.node))
    }

    pub fn has_places(&self) -> bool {
        !self.nodes.is_empty() || !self.surroundings.node_pools().is_empty()
    }

    pub fn fleet(&self) -> Fleet<'_> {
        Fleet::new(self.nodes.values(), &self.surroundings)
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

    /// The controller that manages `controller`, if that is in the snapshot.
    pub fn owner_of(&self, controller: &Controller, namespace: &str) -> Option<&Controller> {
        self.controllers.get(&(namespace.into(), controller.owner.clone()?))
    }

    /// Leaves of a Pod or a template what is judged, and of its labels those that anything reads.
    fn reduce(&self, pod: &mut Value) {
        keep_what_is_judged(pod);
        let mut read = label_keys_of(pod);
        read.extend(self.keeps_app_label.then(|| app_label(&pod["metadata"]["labels"])).flatten().map(String::from));
        if let Some(Value::Object(labels)) = pod.pointer_mut("/metadata/labels") {
            labels.retain(|key, _| self.label_keys.contains(key) || read.contains(key));
        }
    }

    fn add_controller(&mut self, kind: Workload, name: &str, object: &Value) {
        let mut template = kind.template_path().iter().fold(object, |value, key| &value[key]).clone();
        let pod_labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        self.reduce(&mut template);
        let metadata = json!({"name": if kind == Workload::DaemonSet { name } else { "" }});
        let mut slim = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
        *kind.template_path().iter().fold(&mut slim, |value, key| &mut value[key]) = template;

        let (name, owner) = (format!("{}/{name}", kind.group_and_kind().1), controller_of(object));
        let has_ended =
            kind == Workload::Job && ["Complete", "Failed"].iter().any(|end| condition(object, end, "True").is_some());
        let is_superseded = kind == Workload::ReplicaSet && owner.is_some() && object["spec"]["replicas"] == 0;
        let controller = Controller {
            kind,
            name: name.clone(),
            json: self.share(&slim),
            scale: Scale::of(object),
            pod_labels,
            owner,
            is_retired: has_ended || is_superseded,
        };
        self.controllers
            .insert((object["metadata"]["namespace"].as_str().unwrap_or("default").into(), name), controller);
    }

    fn add_pod(&mut self, mut object: Value) {
        let (metadata, controller) = (&object["metadata"], controller_of(&object));
        let mut pod = Pod {
            namespace: metadata["namespace"].as_str().unwrap_or("default").into(),
            name: text(&metadata["name"]),
            uid: text(&metadata["uid"]),
            node: text(&object["spec"]["nodeName"]),
            template_hash: text(&metadata["labels"]["pod-template-hash"]),
            json: Arc::default(),
            claims: claims_of(&object).map(|(_, claim)| claim.into()).collect(),
            is_terminating: !metadata["deletionTimestamp"].is_null(),
            anchor: Anchor::of(&object),
            unschedulable: condition(&object, "PodScheduled", "False").map(|condition| text(&condition["message"])),
            controller,
        };
        self.reduce(&mut object);
        forget_what_tells_replicas_apart(&mut object, pod.daemon_set().is_some());
        (object["apiVersion"], object["kind"]) = ("v1".into(), "Pod".into());
        pod.json = self.share(&object);
        self.pods.push(pod);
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

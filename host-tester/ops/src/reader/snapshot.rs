//! A cluster, reduced to what an audit needs.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use podfence_model::{Fleet, NamespaceSet, Surroundings, User, nodes::Node, reach::Question};
use podfence_policy::settings::Settings;
use serde_json::Value;

use super::{
    objects::{Controller, Pod, text},
    reducer::{Reduced, Reducer},
};

/// Where Kubewarden and podfence's own server usually run. Neither is asked about the Pods beside it.
pub const SERVER_NAMESPACES: [&str; 2] = ["kubewarden", OWN_NAMESPACE];
const OWN_NAMESPACE: &str = "podfence-system";
const OWN_SERVER: &str = "Deployment/podfence";

#[derive(Default)]
pub struct Snapshot {
    pub namespaces: Arc<NamespaceSet>,
    pub nodes: BTreeMap<String, Node>,
    /// Those that have not finished.
    pub pods: Vec<Arc<Pod>>,
    /// By namespace and `Kind/name`.
    pub controllers: BTreeMap<(String, String), Arc<Controller>>,
    pub surroundings: Surroundings,
    reducer: Reducer,
}

impl Snapshot {
    /// For audits under any of these settings.
    pub fn new(settings: &[&Settings]) -> Self {
        Self { reducer: Reducer::new(settings), ..Self::default() }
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
        Self { reducer: Reducer::with_app_labels(), ..Self::default() }
    }

    pub fn add(&mut self, object: Value) -> Result<()> {
        let reduced = self.reducer.reduce(object)?;
        self.insert(&reduced)
    }

    pub(crate) fn insert(&mut self, reduced: &Reduced) -> Result<()> {
        match reduced {
            Reduced::FinishedPod => {}
            Reduced::Pod(pod) => self.pods.push(pod.clone()),
            Reduced::Controller(namespace, it) => {
                _ = self.controllers.insert((namespace.clone(), it.name.clone()), it.clone())
            }
            Reduced::Other(object) => self.insert_other(&podfence_model::json::parse(object)?)?,
        }
        Ok(())
    }

    fn insert_other(&mut self, object: &Value) -> Result<()> {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let inserted = match (object["apiVersion"].as_str().unwrap_or_default(), kind.as_str()) {
            ("v1", "Namespace") => {
                Arc::get_mut(&mut self.namespaces).context("the audit has begun")?.insert(object);
                Ok(())
            }
            ("v1", "Node") => Node::read(object).map(|node| {
                self.surroundings.add_node(&node);
                self.nodes.insert(name.clone(), node);
            }),
            _ => self.surroundings.add(object, "default").and_then(|is_known| {
                let misspelt = podfence_input::MisspeltType::of(object).filter(|_| !is_known);
                misspelt.map_or(Ok(()), |misspelt| Err(misspelt.advice()))
            }),
        };
        inserted.map_err(|cause| anyhow!("{kind} {name}: {cause}"))
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(Arc::as_ref)
    }

    pub fn controllers(&self) -> impl Iterator<Item = (&(String, String), &Controller)> {
        self.controllers.iter().map(|(key, controller)| (key, controller.as_ref()))
    }

    /// `title` is `Kind/name`.
    pub fn controller_named(&self, namespace: &str, title: String) -> Option<&Controller> {
        self.controllers.get(&(namespace.into(), title)).map(Arc::as_ref)
    }

    pub fn pods_without_their_node(&self) -> impl Iterator<Item = &Pod> {
        self.pods().filter(|pod| !pod.node.is_empty() && !self.nodes.contains_key(&pod.node))
    }

    pub fn has_places(&self) -> bool {
        !self.nodes.is_empty() || !self.surroundings.node_pools().is_empty()
    }

    pub fn fleet(&self) -> Fleet<'_> {
        Fleet::new(self.nodes.values(), &self.surroundings)
    }

    /// What `reach` is asked about all of it.
    pub fn question<'a>(&'a self, settings: &'a Value, user: &'a User, accepted: &'a [String]) -> Question<'a> {
        let (namespaces, nodes, surroundings) = (&*self.namespaces, self.nodes.values().collect(), &self.surroundings);
        Question { settings, since: None, namespaces, only: None, nodes, surroundings, user, accepted }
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
        let named = |name| self.controller_named(&pod.namespace, name);
        named(pod.controller.clone()?).or_else(|| named(pod.deployment()?))
    }

    /// The controller that manages `controller`, if that is in the snapshot.
    pub fn owner_of(&self, controller: &Controller, namespace: &str) -> Option<&Controller> {
        self.controller_named(namespace, controller.owner.clone()?)
    }
}

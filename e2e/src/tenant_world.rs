//! One Namespace and some Nodes, with the policy and the model to say where a request ends up.

use std::collections::BTreeMap;

use podfence_model::{
    ApiServer, Fleet, NamespaceSet, Subject, Surroundings, User, create_request,
    nodes::{Needs, Node},
    reach::{Earlier, Question, Report},
};
use podfence_policy::Policy;
use serde_json::{Value, json};

use crate::{items, objects::merged};

pub struct World {
    pub name: String,
    pub namespaces: NamespaceSet,
    nodes: Vec<Node>,
    surroundings: Surroundings,
}

impl World {
    pub fn of(namespace: &Value, nodes: &[Value]) -> Self {
        Self {
            name: namespace["metadata"]["name"].as_str().expect("a name").into(),
            namespaces: NamespaceSet::of(namespace),
            nodes: nodes.iter().map(|node| Node::read(node).expect("a Node")).collect(),
            surroundings: Surroundings::default(),
        }
    }

    pub fn reach(&self, settings: &Value, earlier: Option<&Value>, user: &User) -> Result<Report, String> {
        let Self { namespaces, surroundings, .. } = self;
        let since = earlier.map(|settings| Earlier { settings, namespaces });
        Question {
            settings,
            since,
            namespaces,
            only: None,
            nodes: self.nodes.iter().collect(),
            surroundings,
            user,
            accepted: &[],
        }
        .answer()
    }

    pub fn may_write(&self, policy: &Policy, namespace: &Value, user: &User) -> bool {
        let update = json!({"operation": "UPDATE", "oldObject": self.namespaces.object(&self.name)});
        self.admits(policy, &merged(create_request(namespace.clone(), &self.name, user), update))
    }

    pub fn may_bind(&self, policy: &Policy, user: &User) -> bool {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "app"}, "target": {"name": "n"}});
        self.admits(policy, &create_request(binding, &self.name, user))
    }

    fn admits(&self, policy: &Policy, request: &Value) -> bool {
        policy.review_with(&request.to_string(), &self.namespaces, &self.surroundings.rbac).accepted
    }

    /// The Pod that `manifest` leads to, if that is admitted.
    pub fn pod(&self, policy: &Policy, manifest: &Value, sender: &User) -> Option<Value> {
        let outcome = self.explain(policy, manifest, sender).outcome;
        outcome.allowed.then_some(outcome.object)
    }

    /// The names of the Nodes that its Pods could get onto, also if `binder` binds them.
    pub fn landings(&self, policy: &Policy, manifest: &Value, sender: &User, binder: Option<&User>) -> Vec<String> {
        let explained = self.explain(policy, manifest, sender);
        let [_, Some(replicas)] = explained.replicas(&self.namespaces, &self.surroundings) else { return Vec::new() };
        let pod = &explained.outcome.object;
        let is_bound = manifest["kind"] != "DaemonSet"
            && pod["spec"]["nodeName"].is_null()
            && binder.is_some_and(|it| self.may_bind(policy, it));
        let fits_if_bound = |node: &Node| {
            Needs::of(&merged(pod.clone(), json!({"spec": {"nodeName": node.name}}))).expect("a Pod").fit(node)
        };
        let fleet = Fleet::new(&self.nodes, &self.surroundings);
        let places =
            fleet.places.iter().filter(|it| replicas.reasons(**it).is_empty() || is_bound && fits_if_bound(it.node));
        places.map(|place| place.node.name.clone()).collect()
    }

    fn explain(&self, policy: &Policy, manifest: &Value, sender: &User) -> podfence_model::Explained {
        let subject = Subject::of_manifest(String::new(), manifest.clone(), &self.name, sender).expect("a manifest");
        let api_server = ApiServer::new(&self.surroundings, policy.settings());
        subject.admit(api_server, &|request| Ok(policy.review(request, &self.namespaces))).expect("an answer")
    }
}

pub fn account(namespace: &str, name: &str) -> User {
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    User { username: format!("system:serviceaccount:{namespace}:{name}"), groups: groups.into() }
}

/// Who must send an object of a witness, if that is a ServiceAccount.
pub fn account_for(object: &Value) -> Option<User> {
    let name = object["metadata"]["annotations"][podfence_model::reach::SEND_AS].as_str()?;
    let (namespace, name) = name.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    Some(account(namespace, name))
}

pub fn objects_of(witness: &Value) -> &[Value] {
    if witness["kind"] == "List" { items(&witness["items"]) } else { std::slice::from_ref(witness) }
}

/// Those of its one namespace.
pub fn witnesses_by_node(report: &Report) -> BTreeMap<&String, &Value> {
    let mut witnesses = BTreeMap::new();
    for reach in report.namespaces.iter().flat_map(|namespace| &namespace.reaches) {
        let nodes = reach.node_groups.iter().flat_map(|id| &report.node_groups[id.0].nodes);
        witnesses.extend(nodes.map(|node| (node, &reach.witness)));
    }
    witnesses
}

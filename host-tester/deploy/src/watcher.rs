//! `podfence audit --watch` in a cluster, beside any host. A test holds these objects equal to the Helm chart's.

use anyhow::{Error, Result, ensure};
use podfence_model::{NamespaceSet, Subject, User};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Installation, LISTED,
    object::{labels_for, reference, resource_of},
    record::{self, HOME},
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const READ: [&str; 2] = ["list", "watch"];

/// What the watcher needs.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Watch {
    /// podfence's image.
    pub image: String,
    /// The exceptions whose holes it does not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
}

/// Its objects, for the installation `name` in `namespace`.
pub(crate) struct Watcher<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

impl Installation {
    pub(crate) fn watcher(&self) -> Watcher<'_> {
        Watcher { name: &self.name, namespace: self.host.server_namespace().unwrap_or(HOME) }
    }

    /// Those of its watcher, if it has one. `has_revisions` says that it must also read those, which `install` keeps.
    pub(crate) fn watchers_objects(&self, has_revisions: bool) -> Result<Vec<Value>> {
        let Some(watch) = &self.watch else { return Ok(Vec::new()) };
        let objects = self.watcher().objects(watch, has_revisions);
        // The rules leave a server's namespace alone, but not this one.
        if self.host.server_namespace().is_none() {
            objects.iter().filter(|it| it["kind"] == "Deployment").try_for_each(|it| self.check_is_admitted(it))?;
        }
        Ok(objects)
    }

    fn check_is_admitted(&self, deployment: &Value) -> Result<()> {
        let namespaces = NamespaceSet::of(&record::namespace_object(HOME));
        let outcome = Subject::of_manifest(String::new(), deployment.clone(), HOME, &User::default())
            .and_then(|subject| subject.evaluate(|request| Ok(self.settings.policy.review(request, &namespaces))))
            .map_err(Error::msg)?;
        ensure!(
            outcome.allowed,
            "these settings would refuse podfence's own watcher; give {HOME} an exception, or list it in \
             exempt.namespaces: {}",
            outcome.message.unwrap_or_default()
        );
        Ok(())
    }
}

impl Watcher<'_> {
    fn objects(&self, watch: &Watch, has_revisions: bool) -> Vec<Value> {
        let binding = |role: &str| {
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": self.own_name()},
                "subjects": [{"kind": "ServiceAccount", "name": self.own_name(), "namespace": self.namespace}],
            })
        };
        let mut objects = vec![
            self.object("v1", "ServiceAccount", self.namespace, json!({})),
            self.object(RBAC, "ClusterRole", "", json!({"rules": rights_in_cluster(self.name)})),
            self.object(RBAC, "ClusterRoleBinding", "", binding("ClusterRole")),
        ];
        let own = [("", &["configmaps", "services"][..]), ("apps", &["deployments"])];
        let rules = own.map(|(group, resources)| rule(group, resources, &["get", "list", "watch"]));
        for namespace in [self.namespace].into_iter().chain((has_revisions && self.namespace != HOME).then_some(HOME)) {
            objects.push(self.object(RBAC, "Role", namespace, json!({"rules": rules})));
            objects.push(self.object(RBAC, "RoleBinding", namespace, binding("Role")));
        }
        let service = json!({
            "metadata": {"annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"}},
            "spec": {"selector": self.pod_labels(), "ports": [{"name": "metrics", "port": 8080, "targetPort": "metrics"}]},
        });
        objects.push(self.object("v1", "Service", self.namespace, service));
        objects.push(self.object("apps/v1", "Deployment", self.namespace, json!({"spec": self.replica(watch)})));
        objects
    }

    /// Enough of all that it may have to look them up.
    pub fn references(&self) -> Vec<Value> {
        self.objects(&Watch { image: String::new(), accept: Vec::new() }, true)
    }

    pub fn deployment(&self) -> Value {
        reference("apps/v1", "Deployment", self.namespace, &self.own_name())
    }

    fn replica(&self, watch: &Watch) -> Value {
        let mut arguments = Vec::from(["audit", "--watch", "--listen=[$(POD_IP)]:8080"].map(String::from));
        arguments.push(format!("--name={}", self.name));
        arguments.extend(watch.accept.iter().map(|name| format!("--accept={}", name.replace('$', "$$"))));
        let mut container = crate::pod::container("watch", &watch.image, &arguments, "256Mi");
        container["ports"] = json!([{"name": "metrics", "containerPort": 8080}]);
        json!({
            "selector": {"matchLabels": self.pod_labels()},
            // Two would write each event twice.
            "strategy": {"type": "Recreate"},
            "template": {"metadata": {"labels": self.pod_labels()}, "spec": crate::pod::spec(&self.own_name(), container)},
        })
    }

    /// The server's Service must not select these Pods.
    fn pod_labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "podfence-watch", "app.kubernetes.io/instance": self.name})
    }

    fn own_name(&self) -> String {
        format!("{}-watch", self.name)
    }

    fn object(&self, api_version: &str, kind: &str, namespace: &str, rest: Value) -> Value {
        let mut object = reference(api_version, kind, namespace, &self.own_name());
        object["metadata"]["labels"] = labels_for(self.name);
        json_patch::merge(&mut object, &rest);
        object
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// It reads, and writes nothing but events and the reports of its own name.
fn rights_in_cluster(name: &str) -> Vec<Value> {
    let core = ["namespaces", "nodes", "pods", "persistentvolumes", "persistentvolumeclaims", "replicationcontrollers"];
    let mut rules = vec![
        rule("", &core, &READ),
        rule("apps", &["deployments", "replicasets", "statefulsets", "daemonsets"], &READ),
        rule("batch", &["jobs", "cronjobs"], &READ),
        rule("node.k8s.io", &["runtimeclasses"], &READ),
        rule("storage.k8s.io", &["storageclasses"], &READ),
        rule("karpenter.sh", &["nodepools"], &READ),
        rule("rbac.authorization.k8s.io", &["clusterroles", "clusterrolebindings"], &READ),
        rule("apiextensions.k8s.io", &["customresourcedefinitions"], &READ),
    ];
    for of_group in LISTED.chunk_by(|a, b| a.group == b.group) {
        let resources = Vec::from_iter(of_group.iter().map(|listed| resource_of(listed.group, listed.kind)));
        rules.push(json!({"apiGroups": [of_group[0].group], "resources": resources, "verbs": READ}));
    }
    rules.push(rule("events.k8s.io", &["events"], &["create"]));
    rules.push(json!({
        "apiGroups": ["wgpolicyk8s.io", "openreports.io"],
        "resources": ["policyreports", "clusterpolicyreports", "reports", "clusterreports"],
        "resourceNames": [name],
        "verbs": ["list", "watch", "create", "patch", "delete"],
    }));
    rules
}

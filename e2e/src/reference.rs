//! A cluster in which the module decides. Other hosts are held against its answers.

use podfence_input::suite::Case;
use podfence_policy::{AssumedRights, Namespaces, kubernetes::tolerations::is_covered};
use serde_json::{Value, json};

use crate::{
    cli::podfence,
    cluster::{ApiServer, Cluster},
    generate::RUNTIME_CLASSES,
    http::{Client, Response, collection, path_of},
    items, module,
    objects::{merged, runtime_class},
    process::{eventually, when},
    suites::suites,
    webhook::{Server, configuration},
};

/// The members of this group may do anything anywhere, but are not in `system:masters`.
pub const CLUSTER_WIDE: &str = "cluster-wide";
const EVERYONE: &str = "system:authenticated";

fn rbac(kind: &str, metadata: Value, rest: Value) -> Value {
    merged(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata}), rest)
}

fn binding(kind: &str, metadata: Value, role: &str, group: &str) -> Value {
    let subjects = json!([{"kind": "Group", "name": group}]);
    rbac(kind, metadata, json!({"roleRef": {"kind": "ClusterRole", "name": role}, "subjects": subjects}))
}

/// The RBAC that gives users what a suite assumes of them.
pub fn assumed_rights() -> [Value; 3] {
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]);
    [
        rbac("ClusterRole", json!({"name": "self-service"}), json!({"rules": rules})),
        binding("ClusterRoleBinding", json!({"name": "self-service"}), "self-service", EVERYONE),
        binding("ClusterRoleBinding", json!({"name": CLUSTER_WIDE}), "cluster-admin", CLUSTER_WIDE),
    ]
}

/// The request of a case for a real cluster, in which its user has the rights that the suite assumes.
pub fn with_real_rights(case: &Case) -> Value {
    let mut request = case.request.clone();
    // An audit has no user, and so no groups.
    if request["userInfo"] != json!({}) {
        let groups = [EVERYONE].into_iter().chain((case.rights == AssumedRights::ClusterWide).then_some(CLUSTER_WIDE));
        let own = items(&request["userInfo"]["groups"]).iter().cloned();
        request["userInfo"]["groups"] = own.chain(groups.map(Value::from)).collect();
    }
    request
}

/// A request that can go to either cluster as a dry run.
pub struct Request {
    pub name: String,
    /// As in an admission request, with `oldObject` only for an update.
    pub body: Value,
}

/// The cluster under test, and the reference beside it. They hold the same objects.
pub struct Pair {
    pub tested: Cluster,
    reference: Cluster,
    /// Stores in the tested cluster what its policies would refuse.
    unguarded: ApiServer,
    server: Option<Server>,
}

impl Pair {
    pub fn start(flags: &[&str]) -> Self {
        let (tested, reference) = (Cluster::start(flags), Cluster::start(flags));
        let plugins =
            "MutatingAdmissionPolicy,ValidatingAdmissionPolicy,MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
        let unguarded = tested.another_api_server(&[&format!("--disable-admission-plugins={plugins}")]);
        let pair = Self { tested, reference, unguarded, server: None };
        RUNTIME_CLASSES.iter().for_each(|name| pair.store(&runtime_class(name, Value::Null)));
        assumed_rights().iter().for_each(|object| pair.store(object));
        pair
    }

    /// Every user is a tenant there, and so not one whom a guard trusts.
    fn open_to_everyone(&self, namespace: &Value) {
        let granted =
            binding("RoleBinding", json!({"name": "tenants", "namespace": namespace}), "cluster-admin", EVERYONE);
        self.stores().iter().for_each(|api| drop(api.create(&granted)));
    }

    fn stores(&self) -> [Client; 2] {
        [self.unguarded.api.clone(), self.reference.api.as_user("bypass")]
    }

    pub fn store(&self, object: &Value) {
        self.stores().iter().for_each(|api| drop(api.replace(object)));
    }

    /// Gives the reference these settings, once the Namespaces are stored.
    pub fn refer_to(&mut self, settings: &Value) {
        let server = Server::start(&self.reference, settings, &["--module", &module()]);
        let probed =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
        let deployed = server.configurations(&self.reference).remove(0);
        let rules: Vec<_> = items(&deployed["webhooks"][0]["rules"]).iter().chain([&probed]).collect();
        for phase in ["mutate", "validate"] {
            let url = format!("{}/{phase}", server.client.url);
            self.reference.replace(&configuration(
                phase,
                phase == "mutate",
                &url,
                &json!({"rules": rules}),
                &self.reference,
            ));
        }
        let probe =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "probe", "namespace": "default"}});
        eventually("both webhooks", || {
            self.reference.api.dry_run(&probe);
            when(server.metrics(), |metrics| ["mutate", "validate"].iter().all(|phase| metrics.contains(phase)))
        });
        self.server = Some(server);
    }

    /// The answers of the tested cluster and the reference, or `None` if Kubernetes itself would not take the request.
    pub fn ask(&self, Request { body, .. }: &Request) -> Option<[Response; 2]> {
        let (mut object, old) = (body["object"].clone(), &body["oldObject"]);
        if object["kind"] != "Namespace" {
            object["metadata"]["namespace"] = body["namespace"].clone();
        }
        let send = |api: &Client, store: &Client| {
            if old.is_null() {
                return Some(api.post(&format!("{}?dryRun=All", collection(&object)), &object));
            }
            let old = merged(
                old.clone(),
                json!({"metadata": {"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]}}),
            );
            let (path, subresource) = (path_of(&old), body["subResource"].as_str().unwrap_or_default());
            let stored = match old["kind"].as_str() {
                Some("Namespace") => store.replace(&old),
                _ => Some(store.create(&old)).filter(Response::is_ok)?.ok(),
            };
            // What the API server added to the stored object must stay.
            let mut new = stored.clone();
            json_patch::patch(&mut new, &json_patch::diff(&old, &object)).ok()?;
            let response = api.send(
                "PUT",
                &format!("{}?dryRun=All", format!("{path}/{subresource}").trim_end_matches('/')),
                &new.to_string(),
            );
            if old["kind"] != "Namespace" {
                store.send("DELETE", &format!("{path}?gracePeriodSeconds=0&propagationPolicy=Background"), "").ok();
            }
            Some(response)
        };
        let [unguarded, bypass] = self.stores();
        // A name that is taken is noticed only after admission.
        send(&unguarded, &unguarded).filter(is_admitted)?;
        let is_namespace = object["kind"] == "Namespace";
        if is_namespace && !old.is_null() {
            self.store(&merged(old.clone(), json!({"metadata": {"name": object["metadata"]["name"]}})));
        }
        self.open_to_everyone(if is_namespace { &object["metadata"]["name"] } else { &body["namespace"] });
        let as_user = |cluster: &Cluster, store: &Client| {
            let answer = || send(&cluster.api.impersonating(&body["userInfo"]), store);
            eventually("the user's rights", || when(answer(), |it| !it.as_ref().is_some_and(Response::lacks_a_right)))
        };
        Some([as_user(&self.tested, &unguarded)?, as_user(&self.reference, &bypass)?])
    }
}

/// A Binding's Pod is looked up only after admission too.
pub fn is_admitted(response: &Response) -> bool {
    response.is_ok() || response.status == 409 || response.status == 404 && response.message().starts_with("pods ")
}

/// How the tested answer differs from the reference's, but for redundant tolerations and the words of a refusal.
pub fn difference([tested, reference]: &[Response; 2]) -> Option<String> {
    let both = || format!("tested: {:.3000}\nreference: {:.3000}", tested.message(), reference.message());
    if is_admitted(tested) != is_admitted(reference) {
        return Some(both());
    }
    if !is_admitted(tested) {
        let upstreams =
            ["pod node label selector conflicts", "pod node label selector labels conflict", "pod tolerations ("];
        let is_lost = |phrase: &&str| reference.text.contains(phrase) && !tested.text.contains(phrase);
        let is_malformed = reference.text.contains("is malformed") || reference.text.contains("contradicts");
        let is_accident = tested.status != 403 || tested.text.contains("failed expression");
        return (is_accident || (!is_malformed && upstreams.iter().any(is_lost))).then(both);
    }
    let [ours, theirs] =
        [tested, reference].map(|response| serde_json::from_str(&response.text).map(essence).expect("JSON"));
    let covers = |a: &Value, b: &Value| {
        let [a, b] = [a, b].map(|list| serde_json::from_value::<Vec<_>>(items(list).into()).expect("tolerations"));
        b.iter().all(|it| a.contains(it) || is_covered(it, &a))
    };
    let is_same = ours.0 == theirs.0 && covers(&ours.1, &theirs.1) && covers(&theirs.1, &ours.1);
    (!is_same).then(|| format!("tested: {} {}\nreference: {} {}", ours.0, ours.1, theirs.0, theirs.1))
}

/// What the policy may edit: all but the tolerations, and those.
fn essence(mut object: Value) -> (Value, Value) {
    match object["kind"].as_str() {
        Some("Pod" | "DaemonSet") => {
            let mut spec =
                if object["kind"] == "Pod" { object["spec"].take() } else { object["spec"]["template"]["spec"].take() };
            let tolerations = spec["tolerations"].take();
            (spec, tolerations)
        }
        Some("Namespace") => {
            (merged(object["metadata"]["labels"].take(), json!({"kubernetes.io/metadata.name": null})), Value::Null)
        }
        _ => (object["spec"]["template"]["spec"].take(), Value::Null),
    }
}

/// Cases of one fixture suite that share their settings.
pub struct Fixtures {
    pub settings: Value,
    pub namespaces: Vec<Value>,
    pub requests: Vec<Request>,
}

pub fn fixtures() -> Vec<Fixtures> {
    let mut all = Vec::new();
    for suite in suites() {
        let mut groups = Vec::<Fixtures>::new();
        for case in suite.cases {
            let request = with_real_rights(&case);
            let position = groups.iter().position(|group| group.settings == case.settings).unwrap_or_else(|| {
                groups.push(Fixtures { settings: case.settings, namespaces: Vec::new(), requests: Vec::new() });
                groups.len() - 1
            });
            let (group, typed) = (&mut groups[position], json!({"apiVersion": "v1", "kind": "Namespace"}));
            let namespace = suite.namespaces.get(case.request["namespace"].as_str().unwrap_or_default()).ok();
            let namespace = namespace.map(|text| merged(serde_json::from_str(&text).expect("JSON"), typed));
            group.namespaces.extend(namespace.filter(|it| !group.namespaces.contains(it)));
            group.requests.push(Request { name: case.name, body: merged(request, completion(&case.request)) });
        }
        all.append(&mut groups);
    }
    // Settings that switch everything off have no manifest.
    all.retain(|group| {
        podfence(&["manifest", "--host", "webhook", "--settings-json", &group.settings.to_string()]).code == 0
    });
    all
}

/// What a real API server demands of a workload, and a fixture need not spell out.
fn completion(request: &Value) -> Value {
    let complete = |object: &Value| {
        let labels = json!({"fixture": "yes"});
        let job = json!({"template": {"spec": {"restartPolicy": "Never"}}});
        let spec = match object["kind"].as_str()? {
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => {
                json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}})
            }
            "Job" => job,
            "CronJob" => json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
            _ => json!({}),
        };
        let is_named = object["metadata"]["name"].is_string() || object["metadata"]["generateName"].is_string();
        let owners = items(&object["metadata"]["ownerReferences"]).iter();
        let owners: Vec<_> = owners
            .map(|it| merged(json!({"apiVersion": "apps/v1", "uid": "1", "name": "owner"}), it.clone()))
            .collect();
        let metadata = if is_named {
            json!({"ownerReferences": owners})
        } else {
            json!({"name": "app", "ownerReferences": owners})
        };
        Some(json!({"metadata": metadata, "spec": spec}))
    };
    json!({"object": complete(&request["object"]), "oldObject": complete(&request["oldObject"])})
}

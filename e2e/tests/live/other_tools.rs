//! The manual's advice on other tools, with the requests that those tools send and the YAML that it shows.

use podfence_e2e::{
    cluster::{Cluster, nodes_of},
    documents,
    http::path_of,
    objects::{exclusive_pool, merged, namespace, pod},
    process::{eventually, when},
    root,
    webhook::Server,
};
use serde_json::{Value, json};

fn shown_under(heading: &str, page: &str) -> Value {
    let text = std::fs::read_to_string(root().join("docs").join(page)).unwrap();
    let block = text.split_once(&format!("# {heading}\n")).unwrap().1.split("```").nth(1).unwrap();
    documents(block.strip_prefix("yaml").unwrap()).remove(0)
}

fn taint(key: &str, value: &str) -> Value {
    json!([{"key": key, "value": value, "effect": "NoSchedule"}])
}

/// With a Node for each of the pools blue and green.
fn enforcing(settings: &Value, namespaces: &[&str]) -> (Server, Cluster) {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    ["blue", "green"].iter().for_each(|pool| cluster.add_node(pool, json!({"pool": pool}), taint("pool", pool)));
    namespaces.iter().for_each(|name| drop(cluster.store(&namespace(name, json!({})))));
    (Server::start(&cluster, settings, &[]).register(&cluster), cluster)
}

#[track_caller]
fn node_of(cluster: &Cluster, pod: &Value) -> Value {
    eventually("a Node", || when(cluster.api.get(&path_of(pod)).ok()["spec"]["nodeName"].take(), Value::is_string))
}

#[test]
fn a_restored_pod_moves_with_the_patch_and_trespasses_with_the_exception() {
    let exception = json!({"name": "restore", "users": ["tenant"]});
    let settings = json!({"pools": [exclusive_pool("blue"), exclusive_pool("green")], "exceptions": [exception]});
    let (_server, cluster) = enforcing(&settings, &["blue", "green"]);
    let backup = cluster.api.create(&pod("blue", "db-0", json!({}))).ok();
    let restored = |name| pod("green", name, backup["spec"].clone());
    cluster.api.create(&restored("as-it-was")).refused("the Pod has pool=blue");

    let modifier = shown_under("Restoring a backup into another pool", "other-tools.md");
    let patch = modifier["resourceModifierRules"][0]["mergePatches"][0]["patchData"].as_str().unwrap();
    let stripped = merged(restored("stripped"), serde_json::from_str(patch).unwrap());
    assert_eq!(node_of(&cluster, &cluster.api.create(&stripped).ok()), "green");
    assert_eq!(node_of(&cluster, &cluster.api.as_user("tenant").create(&restored("excepted")).ok()), "blue");
}

#[test]
fn a_queue_can_pick_only_a_flavor_inside_the_pool() {
    let (_server, cluster) = enforcing(&json!({"pools": [exclusive_pool("blue"), exclusive_pool("green")]}), &["blue"]);
    cluster.add_node("blue-large", json!({"pool": "blue", "size": "large"}), taint("pool", "blue"));
    let admit = |spec: &Value, tolerations: Value| {
        let all = [podfence_e2e::items(&spec["tolerations"]), podfence_e2e::items(&tolerations)].concat();
        json!({"spec": {"nodeSelector": {"size": "large"}, "tolerations": all, "schedulingGates": null}})
    };
    let gated = pod("blue", "queued", json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}));
    let gated = cluster.api.create(&gated).ok();
    cluster
        .api
        .patch(&path_of(&gated), &admit(&gated["spec"], taint("pool", "green")))
        .refused("exclusive pool \"green\"");
    cluster.api.patch(&path_of(&gated), &admit(&gated["spec"], Value::Null)).ok();
    assert_eq!(node_of(&cluster, &gated), "blue-large");

    let template = json!({"spec": pod("blue", "", json!({"restartPolicy": "Never"}))["spec"]});
    let metadata = json!({"name": "queued", "namespace": "blue"});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": true, "template": template}});
    cluster.api.create(&job).ok();
    let resume = |tolerations| json!({"spec": {"suspend": false, "template": admit(&Value::Null, tolerations)}});
    cluster.api.patch(&path_of(&job), &resume(taint("pool", "green"))).refused("exclusive pool \"green\"");
    cluster.api.patch(&path_of(&job), &resume(Value::Null)).ok();
    assert_eq!(nodes_of(&cluster.bound_pods("blue", 2)), ["blue-large"; 2]);
}

#[test]
fn a_syncers_pods_keep_to_the_pool_of_its_namespace() {
    const SYNCER: &str = "system:serviceaccount:vcluster-blue:vc-blue";
    let (_server, cluster) = enforcing(&shown_under("vcluster", "other-tools.md"), &["vcluster-blue"]);
    cluster
        .api
        .create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "syncer", "namespace": "vcluster-blue"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": SYNCER}],
        }))
        .ok();
    let syncer = cluster.api.impersonating(&json!({"username": SYNCER}));
    let sync = |spec| syncer.create(&pod("vcluster-blue", "web-x-kube-system-x-blue", spec));
    let synced = eventually("the right", || when(sync(json!({})), |response| response.is_ok())).ok();
    assert_eq!(node_of(&cluster, &synced), "blue");
    sync(json!({"nodeSelector": {"pool": "green"}})).refused("the Pod has pool=green");
    sync(json!({"nodeName": "blue"})).refused("skips the scheduler");
}

#[test]
fn spot_nodes_are_preferred_and_not_required() {
    let (_server, cluster) = enforcing(&shown_under("Preferring spot Nodes", "recipes.md"), &["batch-1", "shop"]);
    for (kind, taints) in [("on-demand", json!([])), ("spot", taint("spot", "true"))] {
        cluster.add_node(kind, json!({"karpenter.sh/capacity-type": kind}), taints);
    }
    let lands = |namespace, name: &str| node_of(&cluster, &cluster.api.create(&pod(namespace, name, json!({}))).ok());
    // Once this has a Node, the scheduler has seen the last one that was added.
    node_of(
        &cluster,
        &cluster.store(&pod(
            "default",
            "first",
            json!({"nodeSelector": {"karpenter.sh/capacity-type": "spot"}, "tolerations": taint("spot", "true")}),
        )),
    );
    assert_eq!(["a", "b", "c"].map(|name| lands("batch-1", name)), ["spot"; 3]);
    assert_eq!(lands("shop", "a"), "on-demand");
    cluster.api.send("DELETE", "/api/v1/nodes/spot", "").ok();
    eventually("another Node", || {
        when(lands("batch-1", &format!("d{}", fastrand::u32(..))), |node| node == "on-demand")
    });
}

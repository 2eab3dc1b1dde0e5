//! What the commands foresee of a cluster: the API server's own plugins, volumes, spread and Karpenter.

use podfence_e2e::{
    assert_contains,
    cli::{Finished, piped},
    items,
    objects::*,
};
use serde_json::{Value, json};

/// The tenant `blue` has one tainted Node in zone a. Everyone else has two Nodes, in zones a and b.
fn ask(command: &[&str], objects: &[Value]) -> Finished {
    let fleet = [
        node("blue-1", json!({"pool": "blue", ZONE: "a", HOSTNAME: "blue-1"}), taints("blue")),
        node("shared-1", json!({ZONE: "a", HOSTNAME: "shared-1"}), json!([])),
        node("shared-2", json!({ZONE: "b", HOSTNAME: "shared-2"}), json!([])),
        namespace("blue", json!({})),
        namespace("shop", json!({})),
    ];
    let settings = json!({"plugins": ["PodTolerationRestriction"], "pools": [exclusive_pool("blue")]}).to_string();
    piped(&[command, &["-", "--settings-json", &settings]].concat(), list_of(&[&fleet, objects].concat()))
}

/// Each finding of an audit as `type: message`.
fn findings(objects: &[Value]) -> String {
    let report = ask(&["audit", "-o", "json"], objects).json();
    let line = |it: &Value| format!("{}: {}\n", it["type"].as_str().unwrap(), it["message"].as_str().unwrap());
    items(&report["findings"]).iter().map(line).collect()
}

fn spread(key: &str, more: Value) -> Value {
    let constraint = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let constraint = merged(constraint, json!({"labelSelector": {"matchLabels": {"app": "web"}}}));
    json!({"topologySpreadConstraints": [merged(constraint, more)]})
}

fn mounting(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

#[test]
fn a_runtime_class_is_merged_before_the_policy_sees_the_pod() {
    let class = runtime_class("sandbox", placed_in("blue"));
    let sandboxed =
        |namespace| [class.clone(), deployment(namespace, "web", 1, json!({"runtimeClassName": "sandbox"}))];
    let origin = "(RuntimeClass \"sandbox\" adds toleration";
    assert_contains(&findings(&sandboxed("shop")), "refused: ");
    for command in [&["audit"][..], &["run", "--strict"], &["explain", "deploy/web", "-n", "shop"]] {
        ask(command, &sandboxed("shop")).exits(1).prints(origin);
    }
    ask(&["audit"], &sandboxed("blue")).exits(0);
    ask(&["run", "--strict"], &sandboxed("blue")).exits(0);

    let conflicting =
        deployment("blue", "web", 1, json!({"runtimeClassName": "sandbox", "nodeSelector": {"pool": "red"}}));
    ask(&["run"], &[class, conflicting]).exits(1).prints("the API server refuses the Pod before podfence sees it");
}

#[test]
fn what_the_input_lacks_is_named_and_does_not_count_as_passed() {
    let [volume, claim] = bound_volume("shop", "data", None);
    for (spec, given, missing, rest) in [
        (
            json!({"runtimeClassName": "gvisor"}),
            vec![],
            "RuntimeClass \"gvisor\"",
            runtime_class("gvisor", Value::Null),
        ),
        (mounting("data"), vec![], "PersistentVolumeClaim \"data\"", volume.clone()),
        (mounting("data"), vec![claim], "PersistentVolume \"shop-data\"", volume),
    ] {
        let mut objects = [given, vec![deployment("shop", "web", 1, spec)]].concat();
        let report = ask(&["audit", "-o", "json"], &objects).exits(2).complains(missing).json();
        assert_eq!(report["unchecked"][0]["workloads"], json!(["Deployment/web"]));
        ask(&["explain", "deploy/web", "-n", "shop"], &objects).exits(2).complains(missing);
        objects.push(rest);
        ask(&["audit"], &objects).exits(0);
    }
    let sandboxed = [deployment("shop", "web", 1, json!({"runtimeClassName": "gvisor"}))];
    ask(&["run", "--strict=false"], &sandboxed).exits(0).complains("RuntimeClass \"gvisor\" is not in the input");
    ask(&["run"], &sandboxed).exits(2).complains("RuntimeClass \"gvisor\" is not in the input");
}

#[test]
fn a_volume_that_no_node_of_the_pool_can_attach_is_found_before_and_after_the_restart() {
    let database = |reach: Value, pod_spec: Value| {
        let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
        let owner =
            json!({"metadata": {"ownerReferences": [{"kind": "StatefulSet", "name": "db", "controller": true}]}});
        let replica = merged(pod("blue", "db-0", merged(mounting("data-db-0"), pod_spec)), owner);
        [
            &bound_volume("blue", "data-db-0", Some(reach))[..],
            &[merged(workload("StatefulSet", "blue", "db", json!({})), claims), replica],
        ]
        .concat()
    };
    for reach in [term(ZONE, "In", &["b"]), term(HOSTNAME, "In", &["shared-2"])] {
        for pod_spec in [json!({"nodeName": "shared-2"}), placed_in("blue")] {
            let objects = database(reach.clone(), pod_spec);
            assert_contains(
                &findings(&objects),
                "volume: a replica would stay Pending: no Node that fits it can attach",
            );
            ask(&["explain", "sts/db", "-n", "blue"], &objects).exits(1).prints("no Node fits");
        }
    }
    assert_eq!(findings(&database(term(ZONE, "In", &["a"]), placed_in("blue"))), "");
}

#[test]
fn topology_spread_counts_nodes_that_the_pods_cannot_reach() {
    let web = |replicas, spec| findings(&[deployment("shop", "web", replicas, spec)]);
    let found = web(4, spread(HOSTNAME, json!({})));
    assert_contains(&found, "spread: 2 of 4 replicas would stay Pending");
    assert_contains(&found, "counts blue-1 as empty");
    assert_contains(&found, "nodeTaintsPolicy: Honor");
    for cure in
        [json!({"nodeTaintsPolicy": "Honor"}), json!({"whenUnsatisfiable": "ScheduleAnyway"}), json!({"maxSkew": 2})]
    {
        assert_eq!(web(4, spread(HOSTNAME, cure)), "");
    }
    assert_eq!(web(2, spread(HOSTNAME, json!({}))), "");
    assert_eq!(web(4, spread(ZONE, json!({}))), "");
    assert_contains(&web(4, spread(ZONE, json!({"minDomains": 3}))), "has minDomains: 3");
    assert_contains(&web(1, spread("rack", json!({}))), "no Node that fits has that label");

    let canary =
        merged(deployment("shop", "web", 1, spread(HOSTNAME, json!({}))), json!({"metadata": {"name": "canary"}}));
    let shared = findings(&[canary, deployment("shop", "web", 2, spread(HOSTNAME, json!({})))]);
    assert_contains(&shared, "also counts Deployment/canary, and together 1 of 3 replicas");
}

#[test]
fn a_pool_may_be_too_small_for_a_workloads_anti_affinity() {
    let terms = json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}});
    assert_contains(&findings(&[deployment("blue", "web", 2, apart.clone())]), "spread: 1 of 2 replicas");
    assert_eq!(findings(&[deployment("shop", "web", 2, apart)]), "");
}

#[test]
fn a_daemon_set_gets_pods_for_the_nodes_that_its_template_chooses() {
    let agent = |spec| findings(&[workload("DaemonSet", "blue", "agent", spec)]);
    assert_contains(&agent(json!({})), "stranded: 2 of its 2 Pods would stay Pending");
    assert_eq!(agent(placed_in("blue")), "");
}

#[test]
fn a_node_pool_counts_only_for_what_karpenter_would_start() {
    let requiring_cores = |operator: &str, bound: &str| {
        let requirement = json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": operator, "values": [bound]});
        json!({"spec": {"template": {"spec": {"requirements": [requirement]}}}})
    };
    let tainted =
        |list: &str, key: &str| json!({"spec": {"template": {"spec": {list: [{"key": key, "effect": "NoSchedule"}]}}}});
    let limited = |resource: &str, used: &str| json!({"spec": {"limits": {resource: "8"}}, "status": {"resources": {resource: used}}});
    for (change, cause) in [
        (json!({}), None),
        (json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}), None),
        (json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}), Some("is not Ready")),
        (json!({"spec": {"replicas": 0}}), Some("is static")),
        (json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), Some("is being deleted")),
        (json!({"spec": {"limits": {"cpu": 0}}}), Some("is at its limit of cpu")),
        (limited("cpu", "8000m"), Some("is at its limit of cpu")),
        (limited("cpu", "4"), None),
        (limited("nvidia.com/gpu", "8"), None),
        (requiring_cores("Gte", "8"), None),
        (requiring_cores("Gte", "9"), Some("would fit no Node")),
        (requiring_cores("Lte", "8"), None),
        (requiring_cores("Lte", "7"), Some("would fit no Node")),
        (tainted("startupTaints", "example.com/warming"), None),
        (tainted("taints", "readiness.k8s.io/network"), None),
        (tainted("taints", "example.com/reserved"), Some("would fit no Node")),
    ] {
        let selector =
            json!({"disk": "ssd", "karpenter.k8s.aws/instance-cpu": "8", "kubernetes.azure.com/os-sku": "Ubuntu"});
        let pool = merged(node_pool("fast", json!({"disk": "ssd"}), json!({})), change.clone());
        let found = findings(&[pool, deployment("shop", "web", 1, json!({"nodeSelector": selector}))]);
        match cause {
            Some(cause) => assert!(found.starts_with("stranded: ") && found.contains(cause), "{change}: {found}"),
            None => assert_eq!(found, "", "{change}"),
        }
    }
}

#[test]
fn neither_the_memory_pressure_toleration_nor_a_terminating_pod_is_a_finding() {
    let containers = json!([{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}]);
    assert_eq!(findings(&[replica("shop", "a", json!({"nodeName": "shared-1", "containers": containers}))]), "");

    let misplaced = replica("blue", "a", merged(placed_in("blue"), json!({"nodeName": "shared-1"})));
    assert_contains(&findings(std::slice::from_ref(&misplaced)), "misplaced: ");
    assert_eq!(findings(&[merged(misplaced, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))]), "");
}

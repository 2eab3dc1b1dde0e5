//! `podfence audit` on a live cluster: see the drift, evict, and see what is respected.

use podfence_e2e::{
    assert_contains,
    cli::{finish, piped},
    cluster::{Cluster, DUMP, nodes_of},
    items,
    objects::{SELECTOR, deployment, merged, namespace, pod, runtime_class, workload},
    process::{eventually, when},
    proxy,
    webhook::Server,
};
use serde_json::{Value, json};

#[test]
fn drift_is_found_and_only_what_can_come_back_is_evicted() {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    cluster.add_node("first", json!({"env": "prod", "disk": "ssd"}), json!([]));
    let _server = Server::start(&cluster, &json!({}), &[]).register(&cluster);
    let critical = json!({"priorityClassName": "system-cluster-critical"});
    cluster.store(&runtime_class("sandbox", json!({"nodeSelector": {"disk": "ssd"}})));
    let job = json!({"apiVersion": "batch/v1", "spec": {"selector": null}});
    let objects = [
        deployment("sandboxed", "app", 1, json!({"runtimeClassName": "sandbox"})),
        deployment("hardened", "app", 1, json!({"hostNetwork": true})),
        merged(workload("Job", "batch", "app", json!({"restartPolicy": "Never"})), job),
        deployment("web", "app", 2, json!({})),
        deployment("budgeted", "app", 1, json!({})),
        deployment("excluded", "app", 1, json!({})),
        deployment("choosy", "app", 1, json!({"nodeSelector": {"disk": "ssd"}})),
        deployment("scratch", "app", 1, json!({"volumes": [{"name": "tmp", "emptyDir": {}}]})),
        deployment("critical", "app", 1, critical),
        deployment("stubborn", "app", 1, json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]})),
        workload("DaemonSet", "daemon", "app", json!({})),
        pod("bare", "app", json!({})),
    ];
    for object in &objects {
        let name = object["metadata"]["namespace"].as_str().unwrap();
        cluster.api.create(&namespace(name, json!({SELECTOR: "env=prod"}))).ok();
        cluster.api.create(object).ok();
        cluster.bound_pods(name, if name == "web" { 2 } else { 1 }).iter().for_each(|pod| cluster.mark_ready(pod));
    }
    let budget =
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {"minAvailable": 1, "selector": {}}});
    let budget =
        cluster.api.create(&merged(budget, json!({"metadata": {"name": "app", "namespace": "budgeted"}}))).ok();
    eventually("the budget", || {
        when(cluster.api.get(&podfence_e2e::http::path_of(&budget)).ok(), |it| it["status"]["currentHealthy"] == 1)
    });

    let kubeconfig = cluster.kubeconfig("admin");
    let audit = |flags: &[&str], answer: &str| {
        piped(
            &[&["audit", "--kubeconfig", &kubeconfig, "--context", "test", "--settings-json", "{}"], flags].concat(),
            answer,
        )
    };
    audit(&[], "").exits(0).prints("13 Pods, 1 Node").prints("0 findings");

    cluster.add_node("second", json!({"env": "prod"}), json!([]));
    cluster.api.patch("/api/v1/nodes/first", &json!({"metadata": {"labels": {"env": "dev"}}})).ok();
    let baseline = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    cluster.api.patch("/api/v1/namespaces/hardened", &baseline).ok();
    let whitelist = json!({podfence_e2e::objects::WHITELIST: "[{\"key\":\"spot\"}]"});
    cluster.api.patch("/api/v1/namespaces/stubborn", &namespace("stubborn", whitelist)).ok();
    audit(&[], "")
        .exits(1)
        .prints("Deployment/app")
        .prints("but the Node has env=dev")
        .prints("13 Pods on a wrong Node");

    let dump = finish(&mut cluster.kubectl(&["get", DUMP, "-A", "-o", "json"]), "").exits(0).stdout;
    let findings = |report: Value| items(&report["findings"]).to_vec();
    assert_eq!(
        findings(piped(&["audit", "-", "-o", "json"], dump).json()),
        findings(audit(&["-o", "json"], "").json())
    );

    audit(&["--evict"], "").exits(2).prints("evict    web/").complains("pass --yes");
    audit(&["--evict"], "n\n").exits(1).prints("0 evicted");
    audit(&["--evict", "--max-evictions", "1", "--exclude-namespace", "excluded,budgeted"], "y\n")
        .prints("--max-evictions is 1")
        .prints("1 evicted");
    let the_rest = || audit(&["--evict", "--yes", "--exclude-namespace", "excluded", "-o", "json"], "");
    let report = cluster.with_kubelets(the_rest).exits(1).json();
    let fate = |namespace: &str| {
        let fates = items(&report["evictions"]).iter().filter(|eviction| eviction["namespace"] == namespace);
        fates.map(|eviction| format!("{} {}", eviction["status"], eviction["reason"])).collect::<String>()
    };
    assert_contains(&fate("web"), "\"evicted\"");
    assert_eq!(nodes_of(&cluster.bound_pods("web", 2)), ["second", "second"]);
    for (namespace, reason) in [
        ("budgeted", "disruption budget"),
        ("excluded", "--exclude-namespace"),
        ("choosy", "no Node matches its replacement"),
        ("scratch", "local storage"),
        ("critical", "system-critical"),
        ("stubborn", "its replacement would be refused"),
        ("sandboxed", "no Node matches its replacement"),
        ("hardened", "violates PodSecurity"),
        ("batch", "as a failure"),
        ("daemon", "DaemonSet"),
        ("bare", "no controller"),
    ] {
        assert_contains(&fate(namespace), reason);
        let pods = cluster.api.list(&format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName=first"));
        assert!(pods.len() == 1 && pods[0]["metadata"]["deletionTimestamp"].is_null(), "{namespace} was evicted");
    }
    audit(&["--evict", "--yes", "--evict-local-storage", "-n", "scratch"], "")
        .prints("single replica")
        .prints("1 evicted");
    assert_eq!(nodes_of(&cluster.bound_pods("scratch", 1)), ["second"]);
}

#[test]
fn lists_are_paged_and_missing_rights_are_named() {
    let cluster = Cluster::start(&[]);
    (0..1100).for_each(|index| drop(cluster.store(&pod("default", &format!("pod-{index}"), json!({})))));
    let audit = |user, flags: &[&str]| {
        piped(&[&["audit", "--settings-json", "{}", "--kubeconfig", &cluster.kubeconfig(user)], flags].concat(), "")
    };
    audit("admin", &[]).exits(1).prints("1100 Pods");
    audit("nobody", &[]).exits(2).complains("cannot list pods").complains("forbidden");
    audit("admin", &["--context", "typo"]).exits(2).complains("typo");

    let through = |kubeconfig: String| piped(&["audit", "--kubeconfig", &kubeconfig], "");
    let expiring = |mut times: u32| {
        proxy::with_faults(&cluster, move |_, path| {
            let expires = path.contains("continue=") && times > 0;
            times -= u32::from(expires);
            expires.then(|| proxy::failure(410, "Expired"))
        })
    };
    through(expiring(1)).exits(1).prints("\n1100 Pods");
    through(expiring(u32::MAX)).exits(2).complains("cannot list pods").complains("Expired");

    let rules = json!([{"apiGroups": [""], "resources": ["pods", "nodes", "namespaces"], "verbs": ["list"]}]);
    cluster.store(&json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "lister"},
        "rules": rules,
    }));
    cluster.bind("nobody", "lister");
    eventually("the role", || {
        when(audit("nobody", &[]).stderr, |notes| notes.contains("cannot list replicasets, so the audit goes without"))
    });
    audit("nobody", &["--evict", "--yes"]).exits(2).complains("--evict needs to list workloads");
}

#[test]
fn run_takes_namespaces_from_the_cluster_and_judges_writes_to_them() {
    let cluster = Cluster::start(&[]);
    cluster.store(&namespace("shop", json!({SELECTOR: "env=prod"})));
    let run = |objects: &[Value]| {
        let flags = ["run", "--strict", "--from-cluster", "--kubeconfig", &cluster.kubeconfig("admin")];
        let guarded = ["--as", "dev", "--settings-json", "{namespaceGuard: {trustedGroups: [platform]}}"];
        piped(&[&flags[..], &guarded].concat(), objects.iter().map(Value::to_string).collect::<String>())
    };
    let app = pod("shop", "app", json!({}));
    run(&[namespace("shop", json!({})), app.clone()]).exits(0).prints("env: prod");
    run(&[namespace("shop", json!({SELECTOR: "env=dev"})), app]).exits(1).prints("Namespace shop").prints("env: prod");
    run(&[pod("typo", "app", json!({}))]).exits(2).complains("Namespace \"typo\"");
}

#[test]
fn run_asks_the_cluster_whom_the_guard_trusts() {
    let cluster = Cluster::start(&[]);
    cluster.store(&namespace("shop", json!({SELECTOR: "env=prod"})));
    cluster.bind("ops", "cluster-admin");
    let run = |flags: &[&str]| {
        let from_cluster = ["run", "--from-cluster", "--kubeconfig", &cluster.kubeconfig("admin")];
        piped(&[&from_cluster[..], flags].concat(), namespace("shop", json!({SELECTOR: "env=dev"})).to_string())
    };
    run(&["--as", "dev"]).exits(1).prints("update namespaces");
    run(&[]).exits(0);
    eventually("the role", || when(run(&["--as", "ops"]).code, |code| *code == 0));
}

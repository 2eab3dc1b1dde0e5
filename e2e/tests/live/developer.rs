//! A tenant's developer, who has a Role in one namespace and may read nothing else.

use podfence_e2e::{
    cel,
    cli::{Finished, piped, podfence},
    cluster::Cluster,
    objects::*,
    process::{eventually, when},
    webhook::Server,
};
use serde_json::{Value, json};

fn settings() -> Value {
    let red = merged(exclusive_pool("red"), json!({"namespaces": ["secret-project"]}));
    let blue = merged(exclusive_pool("blue"), json!({"namespaces": ["shop"], "zones": ["east"]}));
    let debugging = json!({"name": "debugging", "users": ["batch"], "podSelector": {"matchLabels": {"app": "debug"}}});
    let late = json!({"name": "late", "namespaces": ["shop"], "podSelector": {"matchLabels": {"app": "late"}}, "mode": "warn"});
    json!({"pools": [blue, red], "exceptions": [debugging, late]})
}

fn start(flags: &[&str]) -> Cluster {
    let mut cluster = Cluster::start(flags);
    cluster.start_controllers();
    cluster.add_node("blue-1", json!({"pool": "blue", ZONE: "east"}), taints("blue"));
    ["shop", "secret-project"].iter().for_each(|name| drop(cluster.store(&namespace(name, json!({})))));
    // It is older than the rules, and has yet to make a Pod.
    cluster.store(&deployment("shop", "old", 0, json!({"tolerations": [{"operator": "Exists"}]})));
    cluster
}

fn grant(cluster: &Cluster, verbs: &[&str]) {
    let resources = ["pods", "deployments", "replicasets", "statefulsets", "jobs", "events"];
    cluster.grant(
        "batch",
        Some("shop"),
        json!([{"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": verbs}]),
    );
}

fn serves_the_developer(cluster: &Cluster) {
    let ask = |args: &[&str], input: &Value| -> Finished {
        let answer =
            piped(&[args, &["-n", "shop", "--kubeconfig", &cluster.kubeconfig("batch")]].concat(), input.to_string());
        let text = format!("{}{}", answer.stdout, answer.stderr);
        assert!(!text.contains("secret-project") && !text.contains("sha256"), "{text}");
        answer
    };
    let explain = |target: &str| ask(&["explain", target], &Value::Null);
    let run = |manifest: &Value| ask(&["run", "--from-cluster"], manifest);
    grant(cluster, &["create", "get", "list"]);

    let sound = deployment("shop", "web", 1, json!({"serviceAccountName": "not-there-yet"}));
    run(&sound)
        .exits(0)
        .prints("the cluster is asked by dry runs")
        .prints("nodeSelector pool=blue  <- pool \"blue\"")
        .prints("topology.kubernetes.io/zone in (east)  <- pool \"blue\"")
        .prints("toleration {key: pool, operator: Equal, value: blue, effect: NoSchedule}  <- probably pool \"blue\"")
        .prints("imagePullPolicy: Always on container \"app\"  <- plugin AlwaysPullImages");
    run(&deployment("shop", "web", 1, placed_in("red"))).exits(1).prints("remove pool from its nodeSelector");
    // The exception is for the developer, and a Deployment's Pods are sent by its controller.
    run(&merged(pod("shop", "debug", placed_in("red")), json!({"metadata": {"labels": {"app": "debug"}}}))).exits(0);
    run(&deployment("shop", "debug", 1, placed_in("red"))).exits(1).prints("remove pool from its nodeSelector");
    assert_eq!(cluster.api.list("/api/v1/pods"), [Value::Null; 0]);

    cluster.store(&sound);
    let placed = cluster.bound_pods("shop", 1).remove(0);
    explain("deploy/web")
        .exits(0)
        .prints("is on Node blue-1")
        .prints("nodeSelector pool=blue  <- pool \"blue\" (placement)");
    explain(&format!("pod/{}", placed["metadata"]["name"].as_str().unwrap())).exits(0).prints("which Nodes there are");

    let job = workload("Job", "shop", "once", json!({"restartPolicy": "Never"}));
    cluster.store(&merged(job, json!({"apiVersion": "batch/v1", "spec": {"selector": null}})));
    cluster.bound_pods("shop", 2);
    explain("job/once").exits(0).prints("is on Node blue-1");

    cluster.api.create(&pod("shop", "choosy", json!({"nodeSelector": {"disk": "ssd"}}))).ok();
    cluster.api.patch("/apis/apps/v1/namespaces/shop/deployments/old", &json!({"spec": {"replicas": 1}})).ok();
    for (target, words) in
        [("pod/choosy", "didn't match Pod's node affinity/selector"), ("deploy/old", "its controller last said")]
    {
        eventually(words, || when(explain(target).stdout, |text| text.contains(words)));
    }
    explain("pod/choosy").exits(1).prints("the scheduler says");
    explain("deploy/old")
        .exits(1)
        .prints("A new Pod would be refused")
        .prints("or ask an administrator for those nodes");

    let late = deployment("shop", "late", 1, placed_in("red"));
    let would_refuse = "warning: podfence would refuse this: pod node label selector conflicts";
    run(&late).exits(0).prints(would_refuse);
    ask(&["run", "--from-cluster", "--fail-on-warn"], &late).exits(1);
    ask(&["run", "--from-cluster", "--fail-on-warn"], &deployment("shop", "late", 1, json!({}))).exits(0);
    cluster.store(&late);
    eventually("its Pod", || when(explain("deploy/late").stdout, |text| text.contains("the scheduler says")));
    explain("deploy/late").prints(would_refuse);

    cluster.api.create(&pod("shop", "unheard", json!({"schedulerName": "none"}))).ok();
    explain("pod/unheard").exits(2).complains("no scheduler has answered for unheard");

    // The platform team is told no less.
    for (target, words) in [
        ("pod/choosy", "the scheduler says"),
        ("deploy/old", "its controller last said"),
        ("deploy/late", would_refuse),
    ] {
        let (admin, settings) = (cluster.kubeconfig("admin"), settings().to_string());
        podfence(&["explain", target, "-n", "shop", "--kubeconfig", &admin, "--settings-json", &settings])
            .exits(1)
            .prints(words);
    }

    let spec = json!({"hard": {"pods": "0"}});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full", "namespace": "shop"}, "spec": spec});
    cluster.store(&quota);
    eventually("the quota", || when(run(&sound).stdout, |text| text.contains("since a quota has no room for it now")));
    run(&sound).exits(0);
    run(&deployment("shop", "web", 1, placed_in("red"))).exits(1).prints("remove pool from its nodeSelector");

    grant(cluster, &["get", "list"]);
    eventually("the right to go", || when(run(&sound).code, |code| *code == 2));
    run(&sound).complains("cannot create resource \"pods\"");
    explain("deploy/web")
        .exits(2)
        .complains("cannot tell whether a new Pod would be admitted")
        .prints("is on Node blue-1");
}

#[test]
fn under_the_cel_policies() {
    let cluster = start(cel::flags());
    cel::install(&cluster, &settings(), &[]);
    serves_the_developer(&cluster);
}

#[test]
fn under_the_webhook() {
    let cluster = start(&[]);
    let _server = Server::start(&cluster, &settings(), &[]).register_soundly(&cluster);
    serves_the_developer(&cluster);
}

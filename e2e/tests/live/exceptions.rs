//! Exceptions and monitoring, with the real DaemonSet controller and scheduler.

use podfence_e2e::{
    assert_contains,
    cluster::{Cluster, nodes_of},
    module,
    objects::{deployment, exclusive_pool, merged, namespace, pod, taints, workload},
    process::{eventually, when},
    webhook::Server,
};
use serde_json::{Value, json};

#[test]
fn an_excepted_agent_runs_everywhere_and_nothing_beside_it_does() {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    for pool in ["blue", "monitoring"] {
        cluster.add_node(pool, json!({"pool": pool}), taints(pool));
    }
    cluster.add_node("shared", json!({}), json!([]));
    let agents = json!({"name": "agents", "namespaces": ["monitoring"], "daemonSets": ["agent"]});
    let settings = json!({"pools": [exclusive_pool("blue"), exclusive_pool("monitoring")], "exceptions": [agents]});
    let _server = Server::start(&cluster, &settings, &["--module", &module()]).register(&cluster);
    let (tenant, anywhere) = (cluster.api.as_user("tenant"), json!({"tolerations": [{"operator": "Exists"}]}));
    cluster.api.create(&namespace("monitoring", json!({}))).ok();

    let created = tenant.create(&workload("DaemonSet", "monitoring", "agent", anywhere.clone()));
    assert!(created.is_ok() && created.warnings.is_empty(), "{created:?}");
    let agent_pods = cluster.bound_pods("monitoring", 3);
    assert_eq!(nodes_of(&agent_pods), ["blue", "monitoring", "shared"]);

    tenant.create(&deployment("monitoring", "dashboards", 4, json!({}))).ok();
    let mut pods = cluster.bound_pods("monitoring", 7);
    pods.retain(|pod| pod["metadata"]["labels"]["app"] == "dashboards");
    assert_eq!(nodes_of(&pods), ["monitoring"; 4]);

    let owner = json!({"metadata": {"ownerReferences": agent_pods[0]["metadata"]["ownerReferences"]}});
    tenant.create(&merged(pod("monitoring", "forged", anywhere.clone()), owner)).refused("exclusive pool \"blue\"");
    tenant.create(&workload("DaemonSet", "monitoring", "other", anywhere)).refused("add an exception for it");
}

#[test]
fn a_label_takes_one_namespace_from_warn_to_enforced_and_back() {
    let cluster = Cluster::start(&[]);
    let wave = json!({"name": "later", "namespaceSelector": {"matchLabels": {"wave": "later"}}, "mode": "warn"});
    let settings =
        json!({"pools": [exclusive_pool("blue"), exclusive_pool("red")], "exceptions": [wave], "namespaceGuard": {}});
    let server = Server::start(&cluster, &settings, &["--module", &module()]).register(&cluster);
    let label = |wave: Value| json!({"metadata": {"labels": {"wave": wave}}});
    for name in ["blue", "red"] {
        cluster.api.create(&merged(namespace(name, json!({})), label("later".into()))).ok();
    }
    let plain = |name| cluster.api.dry_run(&pod(name, "app", json!({})));
    let conflicting = |name| cluster.api.dry_run(&pod(name, "app", json!({"nodeSelector": {"pool": "other"}})));
    let only_warns = |name| {
        eventually("warnings", || when(conflicting(name), |response| response.is_ok()));
        assert_eq!(plain(name).ok()["spec"]["nodeSelector"], Value::Null);
        let warnings = plain(name).warnings;
        assert!(!warnings.is_empty() && warnings.iter().all(|warning| warning.contains("podfence would change this")));
        let [warning] = &conflicting(name).warnings[..] else { panic!("expected one warning") };
        assert_contains(warning, "podfence would refuse this: pod node label selector conflicts");
    };
    only_warns("blue");
    assert_contains(&server.metrics(), "podfence_would_refuse_total{namespace=\"blue\",rule=\"placement\"} 2\n");

    cluster.api.patch("/api/v1/namespaces/blue", &label(Value::Null)).ok();
    eventually("enforcement", || when(conflicting("blue"), |it| !it.is_ok())).refused("requires pool=blue");
    assert_eq!(plain("blue").ok()["spec"]["nodeSelector"], json!({"pool": "blue"}));
    only_warns("red");

    let postpone = |user| cluster.api.as_user(user).patch("/api/v1/namespaces/blue", &label("later".into()));
    postpone("tenant").refused("into exception \"later\"");
    postpone("admin").ok();
    only_warns("blue");
}

#[test]
fn monitor_says_once_what_enforcement_would_do() {
    let cluster = Cluster::start(&[]);
    let settings =
        json!({"plugins": ["PodNodeSelector"], "podNodeSelector": {"clusterDefaultNodeSelector": "env=dev"}});
    let server = Server::start(&cluster, &settings, &["--monitor"]).register(&cluster);
    for (selector, expected) in [
        (Value::Null, "podfence would change this: nodeSelector env=dev"),
        (json!({"env": "prod"}), "podfence would refuse this: pod node label selector conflicts"),
    ] {
        let response = cluster.api.dry_run(&pod("default", "app", json!({"nodeSelector": selector})));
        assert_eq!((&response.ok()["spec"]["nodeSelector"], response.warnings.len()), (&selector, 1), "{response:?}");
        assert_contains(&response.warnings[0], expected);
    }
    assert_contains(&server.metrics(), "podfence_would_refuse_total{namespace=\"default\",rule=\"placement\"} 1\n");
}

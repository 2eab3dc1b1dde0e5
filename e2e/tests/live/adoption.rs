//! A running cluster goes from no policy to a clean audit.

use podfence_e2e::{
    cli::podfence,
    cluster::{Cluster, nodes_of},
    documents,
    objects::{deployment, merged, namespace, placed_in, pod, taints, workload},
    process::{eventually, when},
    webhook::Server,
};
use serde_json::json;

#[test]
fn suggest_audit_enforce_and_evict_lose_no_replica() {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    cluster.add_node("shared-1", json!({}), json!([]));
    for team in ["blue", "red"] {
        cluster.add_node(&format!("{team}-1"), json!({"pool": team}), taints(team));
    }
    let sizes = [("blue", 2), ("red", 2), ("legacy", 3), ("monitoring", 3)];
    for (name, _) in sizes {
        let labels = ["blue", "red"].contains(&name).then(|| json!({"team": name}));
        cluster.store(&merged(namespace(name, json!({})), json!({"metadata": {"labels": labels}})));
    }
    cluster.store(&deployment("blue", "web", 2, placed_in("blue")));
    cluster.store(&deployment("red", "web", 2, placed_in("red")));
    cluster.store(&deployment("legacy", "web", 3, json!({})));
    cluster.store(&workload("DaemonSet", "monitoring", "agent", json!({"tolerations": [{"operator": "Exists"}]})));
    let placement = || sizes.map(|(name, pods)| nodes_of(&cluster.bound_pods(name, pods)).join(" "));
    let before = placement();

    let kubeconfig = cluster.kubeconfig("admin");
    let suggested = podfence(&["settings", "suggest", "--kubeconfig", &kubeconfig]).exits(0).stdout;
    let audit = |settings: &str, flags: &[&str]| {
        podfence(&[&["audit", "--kubeconfig", &kubeconfig, "--settings-json", settings], flags].concat())
    };
    audit(&suggested, &[]).exits(0).prints("monitoring DaemonSet/agent").prints("0 findings");

    // The team decides that `legacy` belongs with `blue`.
    cluster.api.patch("/api/v1/namespaces/legacy", &json!({"metadata": {"labels": {"team": "blue"}}})).ok();
    let settings = documents(&suggested).remove(0);
    let text = settings.to_string();
    audit(&text, &[]).exits(1).prints("3 Pods on a wrong Node");
    audit(&text, &["--verify"]).exits(1).prints("unenforced");

    let _server = Server::start(&cluster, &settings, &[]).register_soundly(&cluster);
    cluster.api.dry_run(&pod("red", "intruder", placed_in("blue"))).refused("pool=blue");
    cluster.api.dry_run(&pod("blue", "member", placed_in("blue"))).ok();
    cluster.with_kubelets(|| {
        audit(&text, &["--evict", "--yes"]).prints("3 evicted");
        let left = || cluster.api.list("/api/v1/namespaces/legacy/pods?fieldSelector=spec.nodeName=shared-1").len();
        eventually("the last one to end", || when(left(), |count| *count == 0));
    });

    let [blue, red, _, agents] = before;
    assert_eq!(placement(), [blue, red, "blue-1 blue-1 blue-1".into(), agents]);
    audit(&text, &["--verify"]).exits(0).prints("0 findings");
    podfence(&["explain", "deploy/web", "-n", "legacy", "--kubeconfig", &kubeconfig, "--settings-json", &text])
        .exits(0)
        .prints("nodeSelector pool=blue  <- pool \"tenants\"")
        .prints("is on Node blue-1");
}

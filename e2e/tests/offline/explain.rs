//! `podfence explain` on a dump.

use podfence_e2e::{
    cli::{Finished, piped},
    objects::*,
};
use serde_json::{Value, json};

fn explain(target: &str, objects: &[Value], flags: &[&str]) -> Finished {
    let nodes = ["blue", "green", "red"].map(|team| node(team, json!({"pool": team}), taints(team)));
    let agents = json!({"name": "agents", "namespaces": ["blue"], "daemonSets": ["agent"]});
    let settings = json!({"plugins": [], "pools": [tenants_pool()], "exceptions": [agents]}).to_string();
    let args = ["explain", target, "-n", "blue", "-", "--settings-json", &settings];
    piped(&[&args[..], flags].concat(), list_of(&[&nodes[..], &[tenant("blue")], objects].concat()))
}

#[test]
fn it_says_what_was_added_and_groups_the_nodes_by_reason() {
    let objects = [deployment("blue", "web", 1, json!({}))];
    explain("deploy/web", &objects, &[]).exits(0).prints("nodeSelector pool=blue  <- pool \"tenants\" (placement)");
    let reasons = ["does not match pool=blue", "has a taint pool that is not tolerated"];
    assert_eq!(
        explain("deployments.apps/web", &objects, &["-o", "json"]).json()["nodes"],
        json!([{"reasons": [], "names": ["blue"]}, {"reasons": reasons, "names": ["green", "red"]}])
    );
}

#[test]
fn a_pending_pod_fits_no_node_until_a_node_pool_could_make_one() {
    let pending = pod("blue", "db", merged(placed_in("blue"), json!({"nodeSelector": {"disk": "ssd"}})));
    explain("pod/db", std::slice::from_ref(&pending), &[])
        .exits(1)
        .prints("db has no Node yet")
        .prints("no Node fits")
        .prints("does not match disk=ssd  (1 Node)");
    let fast = node_pool("fast", json!({"pool": "blue", "disk": "ssd"}), json!({"taints": taints("blue")}));
    explain("pod/db", &[pending, fast], &[]).exits(0).prints("fits  (1 Node)\n    NodePool/fast");
}

#[test]
fn a_refusal_is_explained_and_so_is_its_exception() {
    let everywhere = json!({"tolerations": [{"operator": "Exists"}]});
    let objects = ["agent", "other"].map(|name| workload("DaemonSet", "blue", name, everywhere.clone()));
    explain("ds/other", &objects, &[]).exits(1).prints("A new Pod would be refused").prints("(tolerations)");
    explain("ds/agent", &objects, &[]).exits(0).prints("exception \"agents\" lifts").prints("fits  (3 Nodes)");
    explain("ds/typo", &objects, &[]).exits(2).complains("there are agent, other");
    explain("agent", &objects, &[]).exits(2).complains("write the kind too");
}

//! `podfence settings suggest` on a dump.

use podfence_e2e::{cli::piped, documents, items, objects::*};
use serde_json::{Value, json};

fn on(node: &str, spec: Value) -> Value {
    merged(spec, json!({"nodeName": node}))
}

fn cluster() -> String {
    let everywhere = json!({"tolerations": [{"operator": "Exists"}]});
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": true}]}});
    let mut objects = vec![
        node("shared", json!({"env": "prod"}), json!([])),
        replica("blue", "a", on("blue", placed_in("blue"))),
        replica("shop", "a", on("shared", json!({"nodeSelector": {"env": "prod"}}))),
        pod("ml", "training", on("gpu", placed_in("gpu"))),
        pod("ml", "web", on("shared", json!({}))),
        workload("DaemonSet", "monitoring", "agent", everywhere.clone()),
        merged(pod("monitoring", "agent-1", on("blue", everywhere.clone())), owner),
        merged(pod("legacy", "a", on("shared", everywhere)), json!({"metadata": {"labels": {"app": "old"}}})),
    ];
    objects.extend(["blue", "gpu", "idle"].map(|name| node(name, json!({"pool": name}), taints(name))));
    objects.extend(["blue", "shop", "ml", "monitoring", "legacy"].map(|name| namespace(name, json!({}))));
    list_of(&objects)
}

#[test]
fn the_first_audit_is_clean_and_the_fences_still_stand() {
    let suggested =
        piped(&["settings", "suggest", "-"], cluster()).exits(0).prints("# Taint pool=blue:NoSchedule").stdout;
    piped(&["audit", "-", "--settings-json", &suggested], cluster()).exits(0);

    let settings = documents(&suggested).remove(0);
    let names = |key: &str| items(&settings[key]).iter().map(|it| it["name"].clone()).collect::<Value>();
    assert_eq!(names("pools"), json!(["blue", "gpu", "idle", "prod"]));
    assert_eq!(names("exceptions"), json!(["review legacy/app=old", "agent monitoring/agent"]));

    let run = |namespace, spec| piped(&["run", "--settings-json", &suggested], pod(namespace, "new", spec).to_string());
    run("blue", json!({})).exits(0).prints("pool: blue");
    run("ml", placed_in("gpu")).exits(0);
    assert!(!run("ml", json!({})).exits(0).stdout.contains("gpu"));
    for (namespace, pool) in [("ml", "blue"), ("monitoring", "blue"), ("legacy", "gpu"), ("ml", "idle")] {
        run(namespace, placed_in(pool)).exits(1).prints(&format!("exclusive pool {pool:?}"));
    }
}

#[test]
fn names_from_the_cluster_stay_text_and_nodes_are_needed() {
    let hostile = json!([{"key": "team", "value": "no", "effect": "NoSchedule"}]);
    let dump = list_of(&[namespace("1e3", json!({})), node("a\nb: c", json!({}), hostile)]);
    let suggested = piped(&["settings", "suggest", "-"], &dump).exits(0).stdout;
    assert_eq!(documents(&suggested)[0]["pools"][0]["taints"][0]["value"], "no");
    piped(&["settings", "suggest", "-"], list_of(&[namespace("a", json!({}))])).exits(2).complains("no Nodes");
}

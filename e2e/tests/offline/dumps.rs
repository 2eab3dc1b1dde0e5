//! A dump is whole, or it is an error, for every command that reads one.

use podfence_e2e::{
    Scratch,
    cli::{Finished, piped, podfence},
    objects::{list_of, merged, namespace, node, pod, taints},
};
use serde_json::{Value, json};

const COMMANDS: [&[&str]; 3] = [&["reach"], &["audit"], &["settings", "suggest"]];

fn whole() -> Vec<Value> {
    vec![namespace("web", json!({})), node("n1", json!({}), json!([])), pod_on("web", "n1", 0)]
}

fn pod_on(namespace: &str, node: &str, index: usize) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app", "imagePullPolicy": "Always"}]});
    pod(namespace, &format!("{node}-{index}"), spec)
}

fn read_by_each(dump: &str) -> [Finished; 3] {
    COMMANDS.map(|command| piped(&[command, &["-"]].concat(), dump))
}

fn with(more: impl IntoIterator<Item = Value>) -> String {
    list_of(&Vec::from_iter(whole().into_iter().chain(more)))
}

#[test]
fn part_of_a_dump_or_a_typo_in_it_is_refused_with_the_cause() {
    let page = json!({"apiVersion": "v1", "kind": "List", "metadata": {"continue": "abc"}, "items": whole()});
    let misspelt = |object: Value, patch| with([merged(object, patch)]);
    for (dump, cause) in [
        (page.to_string(), "only one page of a list"),
        (with([node("n1", json!({"pool": "blue"}), json!([]))]), "two different objects are Node n1"),
        (with((0..6).map(|index| pod_on("web", "gone", index))), "lacks the Nodes of 6 of its 7 Pods"),
        (with((0..6).map(|index| pod_on("gone", "n1", index))), "lacks the Namespaces of 6 of its 7 Pods"),
        (misspelt(node("n2", json!({}), json!([])), json!({"kind": "Nodes"})), "kind: Node"),
        (
            misspelt(node("n2", json!({}), json!([])), json!({"spec": {"taint": taints("blue")}})),
            "did you mean spec.taints?",
        ),
        (
            misspelt(namespace("shop", json!({})), json!({"metadata": {"lables": {"a": "b"}}})),
            "did you mean metadata.labels?",
        ),
    ] {
        read_by_each(&dump).into_iter().for_each(|run| assert_eq!(run.exits(2).complains(cause).stdout, ""));
    }
}

#[test]
fn an_object_twice_a_node_that_just_left_and_a_kustomization_are_fine() {
    read_by_each(&with(whole())).into_iter().for_each(|run| drop(run.exits(0)));
    let [reach, audit, suggest] = read_by_each(&with([pod_on("web", "gone", 0)]));
    reach.exits(0);
    [audit, suggest].into_iter().for_each(|run| drop(run.complains("web/gone-0")));

    let scratch = Scratch::default();
    scratch.write("kustomization.yaml", "resources: [dump.json]\n");
    let dump = scratch.write("dump.json", with([]));
    COMMANDS
        .iter()
        .for_each(|command| drop(podfence(&[command, &[dump.trim_end_matches("dump.json")][..]].concat()).exits(0)));
}

//! What `podfence run` says without a cluster is what kubectl and the cluster do.

use podfence_e2e::{
    cli::{finish, piped},
    cluster::Cluster,
    documents,
    generate::Generator,
    items,
    objects::{SELECTOR, exclusive_pool, merged, namespace, taints, workload},
    process::{eventually, when},
    webhook::Server,
};
use podfence_input::yaml;
use serde_json::{Value, json};

const SCALARS: &str = "yes no Y n on OFF yEs tRUE True ~ null Null nULL 0644 089 0o17 0x1F -0X1f 0b101 -0b11 1_000 _1 1_ +12 -0 \
    1.0 1.50 .5 -.5 1. 1e3 1E-2 1e999 1e 0. 00.5 ._5 .1_0 1_0.5 9223372036854775807 \
    12:30 2001-12-14 1.2.3 0x 0b2 0o8 +-1 inf +inf nan -nan = 'yes' \"0644\"";

const STRUCTURES: &str = r#"
  anchors: {base: &base {a: 1, b: 2}, copy: *base, other: &other {b: 3, c: 4}}
  merge-then-key: {<<: *base, a: 9}
  key-then-merge: {a: 9, <<: *base}
  merge-list: {<<: [*base, *other]}
  quoted-merge: {"<<": 1}
  duplicate: {a: 1, a: 2}
  keys: {on: 1, 0644: 2, 1.5: 3, no: 4}
  tags: [!!str 1, !!int "2", !!float 3, !!binary aGk=, !custom yes]
  empty:
  literal: |
    one
     two

  folded: >-
    one
    two
  escapes: "\u00e9\t\x41\N"
  last: |
    no newline at the end"#;

#[test]
fn yaml_is_read_and_written_as_kubectl_reads_it() {
    let by_kubectl = |text: &str| {
        let mut kubectl = std::process::Command::new("kubectl");
        kubectl.args(["label", "--local", "--filename=-", "--output=json", "read=yes"]).env("KUBECONFIG", "/dev/null");
        finish(&mut kubectl, text).exits(0).json()["spec"].take()
    };
    let head = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\nspec:\n";
    let scalars: String = SCALARS
        .split_whitespace()
        .enumerate()
        .map(|(index, scalar)| format!("  s{index}-{}: {scalar}\n", scalar.len()))
        .collect();
    let text = format!("{head}{scalars}{STRUCTURES}");
    let (ours, theirs) = (documents(&text).remove(0), by_kubectl(&text));
    assert_eq!(json!(json_patch::diff(&theirs, &ours["spec"])), json!([]), "{theirs}");

    let awkward = SCALARS.split_whitespace().chain([
        "",
        " a",
        "a: b",
        "a #b",
        "- a",
        "a\nb\n",
        "\n",
        "---\n",
        "é\u{85}\u{2028}\u{7f}",
    ]);
    let written =
        merged(documents(head).remove(0), json!({"spec": awkward.map(|text| (text, [text])).collect::<Value>()}));
    assert_eq!(by_kubectl(&yaml::to_string(&written)), written["spec"]);
}

fn placement(pod: &Value) -> Value {
    let spec = &pod["spec"];
    let containers = items(&spec["containers"]).iter().chain(items(&spec["initContainers"]));
    let pulls =
        containers.map(|container| &container["imagePullPolicy"]).chain([&spec["volumes"][0]["image"]["pullPolicy"]]);
    // Go leaves out what is empty.
    let filled = |value: &Value| if *value == json!({}) { Value::Null } else { value.clone() };
    json!({
        "selector": filled(&spec["nodeSelector"]),
        "tolerations": spec["tolerations"],
        "affinity": spec["affinity"],
        "pulls": pulls.collect::<Vec<_>>(),
    })
}

#[test]
fn the_offline_verdict_and_placement_are_the_live_servers() {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    cluster.add_node("blue-1", json!({"pool": "blue", "env": "prod"}), taints("blue"));
    let settings = json!({
        "plugins": ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"],
        "alwaysPullImages": {"exceptImages": ["localhost*", "app"]},
        "pools": [exclusive_pool("blue"), {"name": "pinned", "namespaces": ["team-1*"], "zones": ["a"]}],
        "mutateDaemonSets": true,
    });
    let _server = Server::start(&cluster, &settings, &[]).register(&cluster);
    let offline = |namespace: &Value, object: &Value| {
        piped(&["run", "-o", "json", "--settings-json", &settings.to_string()], format!("{namespace}{object}")).json()["results"][0].take()
    };
    let first_pod = |namespace: &str| {
        let path = format!("/api/v1/namespaces/{namespace}/pods");
        eventually("a Pod", || when(cluster.api.list(&path), |pods| !pods.is_empty())).remove(0)
    };

    let mut random = Generator::new(5);
    let mut verdicts = Vec::new();
    for index in 0..90 {
        let name = format!("team-{index}");
        let (namespace, mut pod) = (random.namespace(&name), random.pod(&name, "app"));
        cluster.store(&namespace);
        // The API server refuses some of these in a template, whatever the policy says.
        pod["spec"] = merged(pod["spec"].take(), json!({"resources": null}));
        let object = match ["Pod", "Deployment", "StatefulSet"][index % 3] {
            "Pod" => pod,
            kind => workload(kind, &name, "app", pod["spec"].take()),
        };
        let (predicted, live) = (offline(&namespace, &object), cluster.api.create(&object));
        assert_eq!(predicted["allowed"], live.is_ok(), "{object}\n{}\n{}", predicted["message"], live.message());
        match predicted["message"].as_str() {
            Some(reason) => live.refused(reason),
            None => assert_eq!(placement(&predicted["object"]), placement(&first_pod(&name)), "{object}"),
        }
        verdicts.push(live.is_ok());
    }
    assert!(
        [true, false].iter().all(|kind| verdicts.iter().filter(|verdict| *verdict == kind).count() > 15),
        "{verdicts:?}"
    );

    let blue = namespace("blue", json!({SELECTOR: "env=prod"}));
    let brief = json!({
        "key": "node.kubernetes.io/not-ready",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 5,
    });
    let agent = workload("DaemonSet", "blue", "agent", json!({"hostNetwork": true, "tolerations": [brief]}));
    cluster.store(&blue);
    cluster.api.create(&agent).ok();
    // Only the live Pod can name its Node; and the pool's toleration came first there, by way of the template.
    let comparable = |pod: &Value| {
        let mut tolerations: Vec<_> = items(&pod["spec"]["tolerations"])
            .iter()
            .map(|it| format!("{}{}", it["key"], it["tolerationSeconds"]))
            .collect();
        tolerations.sort();
        merged(placement(pod), json!({"affinity": null, "tolerations": tolerations}))
    };
    assert_eq!(comparable(&offline(&blue, &agent)["object"]), comparable(&first_pod("blue")));
}

//! The same requests to kube-apiserver's own plugins, and to the module behind `podfence serve`.

use std::collections::BTreeMap;

use podfence_e2e::{
    cluster::Cluster,
    generate::Generator,
    http::{Client, Response, path_of},
    items, module,
    objects::{SELECTOR, WHITELIST, merged, namespace, pod},
    webhook::Server,
};
use serde_json::{Value, json};

const PLUGINS: [&str; 4] =
    ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"];
const NAMESPACES: usize = 80;

#[test]
fn strict_gives_the_api_servers_own_answers() {
    let mut random = Generator::new(2019);
    let names: Vec<_> = (0..NAMESPACES).map(|index| format!("team-{index}")).collect();
    let whitelists: Value = names.iter().step_by(10).map(|name| (name.as_str(), random.selector_text(1))).collect();
    let restriction =
        json!({"default": [{"key": "team", "value": "red", "effect": "NoSchedule"}], "whitelist": random.whitelist()});
    let default = json!({"clusterDefaultNodeSelector": "env=dev"});
    let typed = json!({"apiVersion": "podtolerationrestriction.admission.k8s.io/v1alpha1", "kind": "Configuration"});

    let cluster = Cluster::start(&[]);
    let upstream = cluster.upstream(
        &PLUGINS.join(","),
        &json!([
            {
                "name": "PodNodeSelector",
                "configuration": {"podNodeSelectorPluginConfig": merged(default.clone(), whitelists.clone())},
            },
            {"name": "PodTolerationRestriction", "configuration": merged(typed, restriction.clone())},
        ]),
    );
    let settings = json!({
        "plugins": PLUGINS,
        "compatibility": "strict",
        "podNodeSelector": merged(default, json!({"whitelists": whitelists})),
        "podTolerationRestriction": restriction,
    });
    names.iter().for_each(|name| drop(cluster.store(&random.namespace(name))));
    let _server = Server::start(&cluster, &settings, &["--module", &module()]).register(&cluster);

    let mut seen = BTreeMap::<_, usize>::new();
    for index in 0..2000 {
        let namespace = random.pick(&names);
        let pod = random.pod(&namespace, &format!("pod-{index}"));
        let (method, path, body) = match index % 4 {
            0 => {
                // Half were admitted by the plugins, and half are from before them.
                let stored = if random.one_in(2) {
                    upstream.api.create(&pod)
                } else {
                    cluster.api.as_user("bypass").create(&pod)
                };
                if !stored.is_ok() {
                    continue;
                }
                ("PUT", path_of(&pod), edited(stored.ok(), &mut random))
            }
            _ => ("POST", format!("/api/v1/namespaces/{namespace}/pods"), pod),
        };
        let [theirs, ours] =
            [&upstream.api, &cluster.api].map(|api| api.send(method, &format!("{path}?dryRun=All"), &body.to_string()));
        assert_eq!(
            theirs.is_ok(),
            ours.is_ok(),
            "{method} {body}\ntheirs: {}\nours: {}",
            theirs.message(),
            ours.message()
        );
        if theirs.is_ok() {
            assert_eq!(theirs.ok()["spec"], ours.ok()["spec"], "{method} {body}");
        } else if let Some(phrase) = phrase_of(&theirs) {
            // Upstream stops at its first violation; ours lists that one among the others.
            ours.refused(&phrase);
        }
        *seen.entry((method, theirs.is_ok())).or_default() += 1;
    }
    eprintln!("no difference in (method, admitted): {seen:?}");
    assert!(
        seen.len() == 4 && seen.values().all(|count| *count > 80) && seen.values().sum::<usize>() > 1500,
        "{seen:?}"
    );
}

fn phrase_of(refusal: &Response) -> Option<String> {
    let message = refusal.message();
    message
        .find("pod node label selector")
        .or(message.find("pod tolerations ("))
        .map(|start| message[start..].to_owned())
}

fn edited(mut pod: Value, random: &mut Generator) -> Value {
    match random.pick(&["label", "image", "toleration"]) {
        "label" => pod["metadata"]["labels"] = json!({"edited": "yes"}),
        "image" => pod["spec"]["containers"][0]["image"] = random.image().into(),
        _ => {
            pod["spec"]["tolerations"] =
                items(&pod["spec"]["tolerations"]).iter().cloned().chain([random.toleration()]).collect()
        }
    }
    pod
}

#[test]
fn safe_avoids_each_trap_that_the_api_server_has() {
    let cluster = Cluster::start(&[]);
    let upstream = cluster.upstream(&PLUGINS[..3].join(","), &json!([]));
    let _server = Server::start(&cluster, &json!({}), &["--module", &module()]).register(&cluster);
    let (theirs, ours) = (&upstream.api, &cluster.api);
    let team = json!({"key": "team", "operator": "Equal", "value": "shop"});
    let no_execute = json!({"operator": "Exists", "effect": "NoExecute"});
    cluster.store(&namespace("forgetful", json!({WHITELIST: json!([team]).to_string()})));
    cluster.store(&namespace("careful", json!({WHITELIST: json!([team, no_execute]).to_string()})));
    cluster.store(&namespace("placed", json!({SELECTOR: "env=prod"})));
    let differs = |send: &dyn Fn(&Client) -> Response, reason: &str| {
        send(theirs).refused(reason);
        send(ours).ok();
    };
    let dry_patch = |api: &Client, path: &str, patch: &Value| api.patch(&format!("{path}?dryRun=All"), patch);

    // 1. Tolerations that Kubernetes adds by itself.
    differs(&|api| api.dry_run(&pod("forgetful", "plain", json!({}))), "namespace whitelist");
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true});
    let cordon = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"});
    let daemon = merged(
        pod("careful", "agent", json!({"tolerations": [cordon]})),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    differs(&|api| api.as_user("manager").dry_run(&daemon), "namespace whitelist");
    ours.as_user("tenant").dry_run(&daemon).refused("node.kubernetes.io/unschedulable");

    // 2. An omitted operator.
    differs(
        &|api| api.dry_run(&pod("careful", "terse", json!({"tolerations": [{"key": "team", "value": "shop"}]}))),
        "whitelist",
    );

    // 3. Updates.
    let legacy = path_of(&cluster.store(&pod("careful", "legacy", json!({"tolerations": [cordon]}))));
    differs(&|api| dry_patch(api, &legacy, &json!({"metadata": {"labels": {"a": "b"}}})), "whitelist");
    differs(&|api| dry_patch(api, &legacy, &json!({"spec": {"activeDeadlineSeconds": 60}})), "whitelist");
    let cached = path_of(&cluster.store(&pod("placed", "cached", json!({"schedulingGates": [{"name": "hold"}]}))));
    let new_image = json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}});
    dry_patch(theirs, &cached, &new_image).refused("pod updates may not change fields other than");
    dry_patch(ours, &cached, &new_image).refused("that field is immutable");
    let elsewhere = json!({"spec": {"nodeSelector": {"env": "dev"}}});
    dry_patch(theirs, &cached, &elsewhere).ok();
    dry_patch(ours, &cached, &elsewhere).refused("the Pod has env=dev");

    // 4. Ephemeral containers.
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "shell:1"}]}});
    let pull_policy = |api| {
        dry_patch(api, &format!("{cached}/ephemeralcontainers"), &debug).ok()["spec"]["ephemeralContainers"][0]["imagePullPolicy"].clone()
    };
    assert_eq!([pull_policy(theirs), pull_policy(ours)], ["IfNotPresent", "Always"]);

    // 5. Mirror Pods.
    let static_pod = pod("careful", "static", json!({"nodeName": "n1", "tolerations": [{"operator": "Exists"}]}));
    let mirror = merged(static_pod, json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}));
    differs(&|api| api.as_user("kubelet").dry_run(&mirror), "whitelist");
    ours.as_user("tenant").dry_run(&mirror).refused("whitelist");
}

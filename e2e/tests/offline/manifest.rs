//! `podfence manifest` for Kubewarden and for the webhook.

use podfence_e2e::{
    assert_contains,
    cli::podfence,
    items,
    webhook::{manifests, registered_configurations},
};
use serde_json::{Value, json};

fn policies(settings: &str, flags: &[&str]) -> Vec<Value> {
    let all = manifests(&[&["--module", "registry.example/podfence:v1"], flags].concat(), settings);
    all.into_iter().map(|mut policy| policy["spec"].take()).collect()
}

#[test]
fn the_second_policy_validates_and_enforces_unless_told_not_to() {
    let summary = |flags| {
        let describe =
            |spec: &Value| json!([spec["mutating"], spec["settings"]["phase"], spec["mode"], spec["backgroundAudit"]]);
        policies("{}", flags).iter().map(describe).collect::<Value>()
    };
    assert_eq!(summary(&[]), json!([[true, "mutate", "protect", false], [false, "validate", "protect", true]]));
    assert_eq!(summary(&["--enforce"])[1][2], "protect");
    assert_eq!(summary(&["--enforce=false"])[1][2], "monitor");
    assert_eq!(summary(&["--monitor"])[0][2], "monitor");
    let monitoring =
        |flags| policies("{}", flags).iter().map(|it| it["settings"]["monitor"].clone()).collect::<Value>();
    assert_eq!([monitoring(&[]), monitoring(&["--monitor"])], [json!([null, null]), json!([true, true])]);
}

#[test]
fn only_the_rules_that_the_settings_need() {
    for (settings, expected) in [
        ("{plugins: [AlwaysPullImages]}", "pods CREATE UPDATE; pods/ephemeralcontainers UPDATE"),
        ("{plugins: [AlwaysPullImages], compatibility: strict}", "pods CREATE UPDATE"),
        ("{plugins: [ExtendedResourceToleration]}", "pods CREATE UPDATE"),
        ("{plugins: [], podSecurity: {warn: baseline}}", "namespaces CREATE UPDATE"),
        (
            "{plugins: [], denyNodeName: true}",
            "pods CREATE; deployments statefulsets daemonsets CREATE UPDATE; jobs cronjobs CREATE UPDATE",
        ),
    ] {
        let settings = &settings.replacen('{', "{namespaceGuard: false, bindingGuard: false, ", 1);
        let describe = |rule: &Value| {
            items(&rule["resources"])
                .iter()
                .chain(items(&rule["operations"]))
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            items(&policies(settings, &[])[0]["rules"]).iter().map(describe).collect::<Vec<_>>().join("; "),
            expected
        );
    }
    let metadata = podfence(&["inspect", &podfence_e2e::module(), "-o", "json"]).json();
    let mut rules = policies("{namespaceGuard: {}, bindingGuard: {}}", &[])[0]["rules"].take();
    let scopes = rules.as_array_mut().unwrap().iter_mut().filter_map(|it| it.as_object_mut()?.shift_remove("scope"));
    let (namespaced, cluster) = ("Namespaced", "Cluster");
    assert_eq!(Vec::from_iter(scopes), [namespaced, namespaced, namespaced, cluster, cluster, namespaced, namespaced]);
    assert_eq!(rules, metadata["rules"]);
}

/// The expression of a policy's match condition.
fn condition(spec: &Value, name: &str) -> Option<String> {
    let found = items(&spec["matchConditions"]).iter().find(|condition| condition["name"] == name);
    found.map(|condition| condition["expression"].as_str().unwrap().into())
}

#[test]
fn the_exempt_namespaces_are_the_ones_that_the_host_is_not_asked_about() {
    let excluded = |spec: &Value| spec["namespaceSelector"]["matchExpressions"][0]["values"].clone();
    assert_eq!(excluded(&policies("{}", &[])[0]), json!(["kube-system"]));
    assert_eq!(excluded(&policies("{exempt: {kubeSystem: false}}", &[])[0]), Value::Null);

    let in_settings = policies("{exempt: {namespaces: [a, gke-*]}}", &[]);
    assert_eq!(policies("{exempt: {namespaces: [a]}}", &["--exclude-namespace", "gke-*"]), in_settings);
    for spec in &in_settings {
        assert_eq!(excluded(spec), json!(["kube-system"]));
        let skipped = condition(spec, "skip-exempt-namespaces").unwrap();
        assert_contains(&skipped, "!(request.namespace == 'a' || request.namespace.startsWith('gke-'))");
    }
    for wrong in ["*", "a*b", "Upper-*"] {
        podfence(&["manifest", "--exclude-namespace", wrong]).exits(2).complains("with * at an end");
    }
    let webhook = registered_configurations("{}").pop().unwrap();
    assert_eq!(excluded(&webhook["webhooks"][0]), json!(["kube-system", "podfence-system"]));
}

#[test]
fn not_enforcing_is_pointed_out_and_is_only_for_kubewarden() {
    let flags = ["manifest", "--module", "registry.example/podfence:v1", "--settings-json", "{}"];
    assert_eq!(podfence(&flags).exits(0).stderr, "");
    podfence(&[&flags[..], &["--enforce=false"]].concat()).exits(0).complains("a later webhook can undo");
    let cel = |flag| podfence(&["manifest", "--host", "cel", "--settings-json", "{}", flag]);
    cel("--enforce=false").exits(2).complains("to only warn, pass --monitor");
    cel("--enforce").exits(0);
}

#[test]
fn only_safe_spares_updates() {
    let spares = |settings| condition(&policies(settings, &[])[0], "skip-pod-updates-that-keep-the-spec").is_some();
    assert_eq!([spares("{}"), spares("{compatibility: strict}")], [true, false]);
}

#[test]
fn settings_come_through_as_text() {
    let users = json!(["on", "0644", "a: b\n---\nkind: Secret", "*", "# x", "<<", "1e3", "2001-01-01"]);
    assert_eq!(
        policies(&json!({"exempt": {"users": users}}).to_string(), &[])[0]["settings"]["exempt"]["users"],
        users
    );
}

#[test]
fn nothing_is_printed_that_would_stop_a_policy_server() {
    for (flags, reason) in [
        (&["--module", "r.example/p:1", "--settings-json", "{pool: []}"][..], "did you mean \"pools\""),
        (
            &["--module", "r.example/p:1", "--settings-json", "{plugins: [], namespaceGuard: false}"],
            "nothing to deploy",
        ),
        (&["--module", "artifacts/podfence.wasm", "--settings-json", "{}"], "a cluster cannot read"),
        (&["--module", "not a reference", "--settings-json", "{}"], "is not a reference"),
        (&["settings.yaml"], "settings go after -s"),
        (&["--settings-json", "{}"], "needs --module"),
        (&["--module", "r.example/p:1"], "pass the settings with -s"),
    ] {
        assert_eq!(podfence(&[&["manifest"], flags].concat()).exits(2).complains(reason).stdout, "");
    }
}

#[test]
fn the_cel_host_says_what_it_cannot_do() {
    let cel = |settings: Value, flags: &[&str]| {
        podfence_e2e::cli::piped(&[&["manifest", "--host", "cel", "-s", "-"], flags].concat(), settings.to_string())
    };
    cel(json!({}), &[]).exits(0).prints("apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingAdmissionPolicy\n");
    cel(json!({}), &["--kubernetes-version", "v1.35.2-eks-1"])
        .exits(0)
        .prints("v1beta1\nkind: MutatingAdmissionPolicy\n");
    cel(json!({}), &["--kubernetes-version", "1.33"])
        .exits(2)
        .complains("use --host kubewarden, webhook or gatekeeper");
    cel(json!({"compatibility": "strict"}), &[]).exits(2).complains("cannot honour compatibility: strict");

    let pools = |count| {
        (0..count).map(|index| podfence_e2e::objects::exclusive_pool(&format!("team-{index}"))).collect::<Value>()
    };
    cel(json!({"pools": pools(400)}), &[]).exits(0);
    cel(json!({"pools": pools(2000)}), &[]).exits(2).complains("replace similar pools by one");
    let keys = |count| (0..count).map(|index| json!({"key": format!("k{index}")})).collect::<Value>();
    cel(json!({"podTolerationRestriction": {"default": keys(100)}}), &[]).exits(0);
    cel(json!({"podTolerationRestriction": {"default": keys(110)}}), &[])
        .exits(2)
        .complains("limit on the cost of CEL");
}

#[test]
fn the_cel_policies_hold_only_what_the_settings_need() {
    let printed = |settings: Value, flags: &[&str]| {
        let args = ["manifest", "--host", "cel", "--settings-json", &settings.to_string()];
        podfence_e2e::cli::podfence(&[&args[..], flags].concat()).exits(0).stdout
    };
    let selector =
        json!({"plugins": [], "pools": [{"name": "blue", "namespaces": ["blue-*"], "nodeSelector": "pool=blue"}]});
    let exclusive = json!({"pools": [podfence_e2e::objects::exclusive_pool("blue")]});
    for (settings, most) in [(&exclusive, 1200), (&selector, 600)] {
        let text = printed(settings.clone(), &[]);
        assert!(text.lines().count() <= most, "{} lines", text.lines().count());
        // A regular expression cannot be broken.
        assert_eq!(text.lines().find(|line| line.len() > if line.contains("r'") { 200 } else { 150 }), None);
    }
    let text = printed(podfence_e2e::objects::merged(selector.clone(), json!({"namespaceGuard": false})), &[]);
    assert_eq!(["imagePullPolicy", "defaultTolerations", "nodeName"].map(|word| text.contains(word)), [false; 3]);

    // Applying them must replace every policy that an earlier release printed.
    let names = |flags: &[&str], wave: Value| -> Vec<_> {
        let objects = podfence_e2e::documents(&printed(selector.clone(), flags)).into_iter().skip(2).step_by(2);
        let of_wave = objects.filter(|it| it["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] == wave);
        of_wave
            .map(|it| format!("{:.1} {}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap()))
            .collect()
    };
    let mutating = ["pods", "daemon-sets", "namespaces"].map(|name| format!("M podfence-{name}"));
    let validating = [
        "pods",
        "namespaces",
        "pod-warnings",
        "namespace-warnings",
        "daemon-set-warnings",
        "bindings",
        "binding-warnings",
    ];
    assert_eq!(names(&[], Value::Null), mutating);
    assert_eq!(names(&[], "1".into()), validating.map(|name| format!("V podfence-{name}")));
    assert_eq!(names(&["--monitor"], "1".into()), mutating);
}

#[test]
fn an_emptied_file_is_an_error_for_every_command() {
    let scratch = podfence_e2e::Scratch::default();
    let [empty, defaults] = [("empty.yaml", ""), ("defaults.yaml", "{}")].map(|(name, text)| scratch.write(name, text));
    let advice = "the settings are empty; write {}";
    podfence(&["install", "-s", &empty]).exits(2).complains("empty.yaml").complains(advice);
    podfence(&["settings", "check", &empty]).exits(1).complains(advice);
    for command in [
        &["manifest", "--host", "cel", "-s"][..],
        &["manifest", "--host", "cel", "-s", &defaults, "--previous"],
        &["run", "e2e/demo", "-s"],
        &["audit", "e2e/cluster/dump.yaml", "-s"],
        &["reach", "e2e/cluster/dump.yaml", "-s"],
        &["reach", "e2e/cluster/dump.yaml", "-s", &defaults, "--since"],
    ] {
        podfence(&[command, &[&empty]].concat()).exits(2).complains("empty.yaml").complains(advice);
        let with_defaults = podfence(&[command, &[&defaults]].concat());
        assert_eq!(with_defaults.code, i32::from(command[0] == "run" || command[0] == "audit"), "{command:?}");
    }
}

#[test]
fn settings_that_would_refuse_the_watcher_are_an_error() {
    let print =
        |settings: &str| podfence(&["manifest", "--host=cel", "--watch", "--image=image", "--settings-json", settings]);
    print("{allowedNodeLabels: []}")
        .exits(2)
        .complains("would refuse podfence's own watcher")
        .complains("kubernetes.io/os");
    print("{allowedNodeLabels: [], exempt: {namespaces: [podfence-system]}}").exits(0);
    print("{allowedNodeLabels: [kubernetes.io/os, kubernetes.io/arch]}").exits(0);
}

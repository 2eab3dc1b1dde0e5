//! `podfence run` judges whatever makes Pods, or says that it did not.

use podfence_e2e::{
    Scratch,
    cli::{Finished, piped, podfence},
    items,
    objects::{SELECTOR, deployment, exclusive_pool, list_of, merged, namespace, pod},
};
use serde_json::{Value, json};

fn custom(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "app", "namespace": "shop"}, "spec": spec})
}

fn run(objects: &[Value], flags: &[&str]) -> Finished {
    piped(
        &[&["run"], flags].concat(),
        format!("{}{}", namespace("shop", json!({SELECTOR: "env=prod"})), list_of(objects)),
    )
}

#[test]
fn any_object_with_a_pod_template_is_judged() {
    let kinds = |env: &str| {
        let template = json!({"template": {"spec": pod("shop", "app", json!({"nodeSelector": {"env": env}}))["spec"]}});
        [
            custom("argoproj.io/v1alpha1", "Rollout", template.clone()),
            custom("serving.knative.dev/v1", "Service", template.clone()),
            custom("keda.sh/v1alpha1", "ScaledJob", json!({"jobTargetRef": template})),
        ]
    };
    run(&kinds("prod"), &[]).exits(0).prints("3 admitted");
    let report = run(&kinds("dev"), &["-o", "json"]).exits(1).json();
    let outline = |it: &Value| json!([it["kind"], it["findings"][0]["rule"], it["findings"][0]["type"]]);
    let expected = ["Rollout", "Service", "ScaledJob"].map(|kind| json!([kind, "placement", "violation"]));
    assert_eq!(items(&report["results"]).iter().map(outline).collect::<Vec<_>>(), expected);
}

#[test]
fn what_leads_to_pods_and_was_not_judged_is_named_and_fails_the_run() {
    let reference = json!({"workloadRef": {"kind": "Deployment", "name": "other"}});
    let good = deployment("shop", "web", 1, json!({}));
    for (object, note) in [
        (custom("tekton.dev/v1", "Task", json!({"steps": [{"image": "a"}]})), "holds containers"),
        (
            custom(
                "kafka.strimzi.io/v1",
                "Kafka",
                json!({"kafka": {"template": {"pod": {"tolerations": [{"operator": "Exists"}]}}}}),
            ),
            "was not judged",
        ),
        (
            custom("postgresql.cnpg.io/v1", "Cluster", json!({"affinity": {"nodeSelector": {"env": "dev"}}})),
            "was not judged",
        ),
        // Its operator fills in the image.
        (
            custom(
                "kibana.k8s.elastic.co/v1",
                "Kibana",
                json!({"podTemplate": {"spec": {"containers": [{"name": "kibana"}], "nodeSelector": {"env": "dev"}}}}),
            ),
            "was not judged",
        ),
        (custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({})), "only points at its Pods"),
        (
            custom("argoproj.io/v1alpha1", "Rollout", reference.clone()),
            "Deployment \"other\", which is not in the input",
        ),
        (custom("apps/v1", "Deploymnet", json!({})), "probably a misspelt Deployment"),
    ] {
        let (kind, objects) = (object["kind"].as_str().unwrap(), [object.clone(), good.clone()]);
        run(&objects, &[]).exits(2).complains(note).complains(&format!("is in the input, pass --skip-kind {kind}"));
        run(&objects, &["--strict"]).exits(2).complains(note);
        run(&objects, &["--strict=false"]).exits(0).complains(note);
        run(&objects, &["--skip-kind", kind]).exits(0);
    }
    let both = [custom("argoproj.io/v1alpha1", "Rollout", reference), deployment("shop", "other", 0, json!({}))];
    run(&both, &[]).exits(0);
    run(&[], &[]).exits(2).complains("nothing was evaluated");
    let elsewhere = [pod("elsewhere", "app", json!({}))];
    run(&elsewhere, &[]).exits(2).complains("Namespace \"elsewhere\"; add it to the input, or pass --from-cluster");
    run(&elsewhere, &["--strict=false"]).exits(0).complains("Namespace \"elsewhere\" is not among the inputs");
    run(&elsewhere, &["--settings-json", "{plugins: [AlwaysPullImages]}"]).exits(0);
}

#[test]
fn a_placement_field_that_kubernetes_would_not_read_gets_a_note() {
    let web = |spec| deployment("shop", "web", 1, spec);
    let beside_template = merged(web(json!({})), json!({"spec": {"tolerations": []}}));
    for (object, written, meant) in [
        (web(json!({"nodeselector": {"env": "prod"}})), "spec.template.spec.nodeselector", "nodeSelector"),
        (web(json!({"nodeAffinity": {}})), "spec.template.spec.nodeAffinity", "affinity.nodeAffinity"),
        (web(json!({"toleration": []})), "spec.template.spec.toleration", "tolerations"),
        (beside_template, "spec.tolerations", "tolerations"),
    ] {
        run(&[object], &[]).complains(&format!("does not read {written}; did you mean spec.template.spec.{meant}?"));
    }
    assert_eq!(run(&[web(json!({"nodeSelector": {"env": "prod"}, "tolerations": []}))], &[]).exits(0).stderr, "");
}

#[test]
fn a_job_can_fail_on_what_a_warn_exception_would_refuse() {
    let settings = "{exceptions: [{name: wave, namespaces: [shop], mode: warn}]}";
    let app = |env: &str| [pod("shop", "app", json!({"nodeSelector": {"env": env}}))];
    run(&app("dev"), &["--settings-json", settings]).exits(0);
    run(&app("dev"), &["--settings-json", settings, "--fail-on-warn"]).exits(1).prints("env=dev");
    run(&app("prod"), &["--settings-json", settings, "--fail-on-warn"]).exits(0);
}

#[test]
fn a_chart_or_a_kustomization_gets_one_message() {
    let scratch = Scratch::default();
    scratch.write("chart/Chart.yaml", "name: web");
    scratch.write("chart/values.yaml", "replicas: 2");
    scratch.write("chart/templates/a.yaml", "name: {{ .Release.Name }}");
    scratch.write("overlay/kustomization.yaml", "patches: [{path: patch.yaml}]");
    scratch.write("overlay/patch.yaml", "[{op: add}]");
    scratch.write("plain/all.json", list_of(&[namespace("shop", json!({})), pod("shop", "app", json!({}))]));
    let run = |flags: &[&str]| podfence(&[&["run", &scratch.path("")], flags].concat());
    let notes = run(&["--strict=false"]).exits(0).complains("helm template").complains("kustomize build").stderr;
    assert_eq!(notes.lines().count(), 2, "{notes}");
    run(&[]).exits(2).prints("1 admitted");
    run(&["--exclude", "chart/", "--exclude", "over*"]).exits(0).prints("1 admitted");
}

#[test]
fn settings_are_read_back_from_what_manifest_printed() {
    let (scratch, settings) = (Scratch::default(), json!({"pools": [exclusive_pool("blue")]}).to_string());
    let (kubewarden, gatekeeper) =
        (["kubewarden", "--module", "registry://example.com/p:1"], ["gatekeeper", "--ca-bundle", "e2e/example-ca.crt"]);
    for host in [&kubewarden[..], &["webhook"], &gatekeeper, &["cel"]] {
        let printed = podfence(&[&["manifest", "--settings-json", &settings, "--host"], host].concat()).exits(0).stdout;
        let flags = ["run", "-s", &scratch.write("printed.yaml", printed)];
        piped(&flags, list_of(&[namespace("blue", json!({})), pod("blue", "app", json!({}))]))
            .exits(0)
            .prints("pool: blue");
    }
}

#[test]
fn slips_of_the_hand_are_named() {
    let check = |text: &str| piped(&["settings", "check", "-"], text);
    let pool = "- {name: a, namespaces: [a], nodeSelector: p=a}";
    check("pools:\n- name: a\n \u{a0}namespaces: [a]\n  nodeSelector: p=a")
        .exits(1)
        .complains(":3")
        .complains("no-break");
    check("exempt: {users: [“admin”]}").exits(0).complains("quot");
    check("{kind: ClusterAdmissionPolicy, spec: {setings: {}}}").exits(1).complains("did you mean \"settings\"?");
    assert_eq!(check(&format!("pools:\n{pool}")).exits(0).stderr, "");

    piped(&["run"], "Pulled: example.com/web:1\nDigest: sha256:ab\n").exits(2).complains("Helm printed these");
    let for_openshift = namespace("shop", json!({"openshift.io/node-selector": "env=prod"}));
    piped(&["run"], for_openshift.to_string()).complains("only OpenShift reads");
    let escaped = run(&[pod("shop", "a\u{9b}31m\u{202e}", json!({}))], &["-o", "json"]).prints("a\\u009b31m\\u202e");
    assert_eq!(escaped.json()["results"][0]["name"], "a\u{9b}31m\u{202e}");
}

#[test]
fn a_repeated_key_in_the_settings_is_an_error() {
    let scratch = Scratch::default();
    let pool = |name: &str| format!("[{{name: {name}, namespaces: [{name}], nodeSelector: p={name}}}]");
    let (first, second) = (pool("a"), pool("b"));
    let check = |text: &str| piped(&["settings", "check", "-"], text);
    check(&format!("pools: {first}\nplugins: []")).exits(0);
    for repeating in [
        format!("pools: {first}\nplugins: []\npools: {second}"),
        format!("kind: ClusterAdmissionPolicy\nspec:\n  settings:\n    pools: {first}\n    pools: {second}"),
        format!("kind: ConfigMap\ndata:\n  settings.yaml: |\n    pools: {first}\n    pools: {second}"),
        r#"{"pools": [], "pools": []}"#.into(),
    ] {
        check(&repeating).exits(1).complains("\"pools\" is given twice");
        let file = scratch.write("settings.yaml", &repeating);
        podfence(&["manifest", "--host", "cel", "-s", &file]).exits(2).complains("\"pools\" is given twice");
    }
    let suite = format!(
        "settings:\n  pools: {first}\n  pools: {second}\ncases: [{{name: a, pod: {{}}, expect: {{allowed: true}}}}]"
    );
    podfence(&["test", &scratch.write("suite.yaml", suite)]).exits(2).complains("\"pools\" is given twice");
}

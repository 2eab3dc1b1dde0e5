//! `podfence run` on files as people have them.

use podfence_e2e::{
    Scratch,
    cli::{piped, podfence},
    documents, items, module,
    objects::{SELECTOR, deployment, namespace, pod, workload},
};
use podfence_input::yaml;
use serde_json::{Value, json};

fn shop() -> Value {
    namespace("shop", json!({SELECTOR: "env=prod"}))
}

fn admitted_selectors(input: impl AsRef<[u8]>) -> Vec<Value> {
    let report = piped(&["run", "-o", "json"], input).exits(0).json();
    items(&report["results"]).iter().map(|result| result["object"]["spec"]["nodeSelector"].clone()).collect()
}

#[test]
fn the_demo_changes_one_pod_and_refuses_another() {
    let demo = podfence(&["run", "--module", &module(), "e2e/demo"]).exits(1);
    let demo =
        demo.prints("+     env: prod").prints("+     imagePullPolicy: Always").prints("<- annotation scheduler.alpha");
    let demo = demo.prints("remove env from its nodeSelector").prints("1 admitted (1 changed), 1 refused");
    assert!(!demo.stdout.contains('\x1b'), "colour in a pipe");
}

#[test]
fn json_output_keeps_to_its_contract() {
    let refused = pod("shop", "second", json!({"nodeSelector": {"env": "dev"}}));
    let service = json!({"apiVersion": "v1", "kind": "Service"});
    let input = yaml::to_documents([&deployment("shop", "first", 1, json!({})), &service, &refused, &shop()]);
    let report = piped(&["run", "-o", "json", "-"], input).exits(1).json();
    let [first, second] = items(&report["results"]) else { panic!("{report}") };

    let identity =
        |result: &Value| json!(["source", "kind", "namespace", "name", "allowed", "warnings"].map(|key| &result[key]));
    assert_eq!(identity(first), json!(["<stdin>:1", "Deployment", "shop", "first", true, []]));
    assert!(
        items(&first["patch"]).contains(&json!({"op": "add", "path": "/spec/nodeSelector", "value": {"env": "prod"}}))
    );
    assert_eq!((&first["object"]["kind"], &first["message"]), (&json!("Pod"), &Value::Null));
    assert_eq!((&second["allowed"], &second["patch"], &second["object"]), (&json!(false), &json!([]), &Value::Null));
    let summary = json!({
        "evaluated": 2,
        "allowed": 1,
        "changed": 1,
        "refused": 1,
        "wouldRefuse": 0,
        "skipped": 1,
        "errors": 0,
        "engine": "compiled-in policy",
    });
    assert_eq!(report["summary"], summary);
}

#[test]
fn every_way_of_saving_the_same_objects_gives_the_same_result() {
    let (shop, pod) = (shop(), pod("shop", "app", json!({})));
    let plain = yaml::to_documents([&shop, &pod]);
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{plain}").replace('\n', "\r\n").encode_utf16().flat_map(bytes).collect()
    };
    let untyped = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    let forms: [Vec<u8>; 10] = [
        format!("---\n# only a comment\n---\n\n--- # Source: chart\n{plain}...\n---").into(),
        plain.replace('\n', "\r\n").into(),
        format!("\u{feff}{}", plain.replace("---\n", "---\n\u{feff}")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("{shop}{pod}").into(),
        format!("{pod:#}\n{shop:#}\n").into(),
        format!("{shop}\n---\n{}", yaml::to_string(&pod)).into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [shop, pod]}).to_string().into(),
        format!("{shop}\n{}", json!({"apiVersion": "v1", "kind": "PodList", "items": [untyped]})).into(),
    ];
    for form in forms {
        assert_eq!(admitted_selectors(&form), [json!({"env": "prod"})], "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn folders_are_read_recursively_and_in_order() {
    let scratch = Scratch::default();
    for (file, name) in
        [("b.YML", "third"), ("a/z.json", "second"), ("a/b/c.yaml", "first"), ("notes.txt", "x"), (".git/a.yaml", "x")]
    {
        scratch.write(file, pod("shop", name, json!({})).to_string());
    }
    let run = podfence(&["run", "--strict=false", &scratch.path(""), "-o", "json"])
        .exits(0)
        .complains("Namespace \"shop\" is not among the inputs");
    assert_eq!(
        items(&run.json()["results"]).iter().map(|result| &result["name"]).collect::<Vec<_>>(),
        ["first", "second", "third"]
    );
    podfence(&["run", "--strict=false", &scratch.path("notes.txt")]).exits(0).prints("Pod shop/x");
}

#[test]
fn a_broken_document_is_shown_and_the_rest_is_evaluated() {
    let sound = pod("shop", "app", json!({}));
    let head = "apiVersion: v1\nkind: Pod\nspec:";
    for (broken, line, message) in [
        ("a: [1\nb: 2".into(), "<stdin>:3", "is this bracket closed?"),
        (
            format!("{head}\n  containers: [{{name: a}}]\n  nodeSelector:\n    gpu: true"),
            "8 |     gpu: true",
            "spec.nodeSelector.gpu: Kubernetes needs a string",
        ),
        (
            format!("{head}\n  containers:\n  - env:\n    - name: PORT\n      value: 80"),
            "value: 80",
            "read as a number; quote it",
        ),
        (format!("{head} {{}}"), "spec: {}", "a Pod needs at least one container"),
        ("apiVersion: v1\nkind: Deployment".into(), "<stdin>:4", "write apiVersion: apps/v1"),
        ("replicas: 3".into(), "<stdin>:3", "kind: is missing"),
        ("name: {{ .Release.Name }}".into(), "<stdin>:3", "render it first"),
    ] {
        let run = piped(&["run"], format!("{sound}\n---\n{broken}\n---\n{sound}")).exits(2);
        run.complains(line).complains(message).prints("2 admitted");
    }
    piped(&["run"], format!("{sound}\n{{\"kind\": }}\n{sound}")).exits(2).complains("<stdin>:2").prints("2 admitted");
    piped(&["run"], b"kind: Pod\nname: caf\xe9").exits(2).complains("<stdin>:2: not valid UTF-8");
    piped(&["run"], "# nothing\n").exits(2).complains("holds no Kubernetes objects");
}

#[test]
fn settings_may_be_a_cluster_admission_policy() {
    let flags = ["run", "--strict=false", "-n", "blue", "-s", "artifacts/kubewarden.yaml", "-o", "yaml"];
    let printed = piped(&flags, "{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a}]}}").exits(0);
    assert_eq!(documents(&printed.stdout)[0]["spec"]["nodeSelector"], json!({"pool": "blue"}));
}

#[test]
fn a_doubtful_namespace_is_pointed_out_even_without_pods() {
    let run = piped(&["run", "--strict=false"], format!("{}{}", shop(), namespace("shop", json!({SELECTOR: "oops"}))))
        .exits(0);
    run.complains("\"oops\" is not a key=value pair").complains("is given twice");
}

#[test]
fn a_misspelt_annotation_is_pointed_out_and_an_unrelated_one_is_not() {
    let notes = |annotations| piped(&["run", "--strict=false"], namespace("shop", annotations).to_string()).exits(0);
    for (typo, meant) in [
        ("scheduler.alpha.kubernetes.io/nodeSelector", "node-selector"),
        ("scheduler.kubernetes.io/node-selector", "node-selector"),
        ("scheduler.alpha.kubernetes.io/default-tolerations", "defaultTolerations"),
        ("scheduler.alpha.kubernetes.io/tolerationWhitelist", "tolerationsWhitelist"),
    ] {
        notes(json!({typo: ""})).complains(&format!(
            "{typo:?} of Namespace \"shop\" has no effect; did you mean scheduler.alpha.kubernetes.io/{meant}?"
        ));
    }
    let unrelated = json!({
        "openshift.io/node-selector": "",
        "scheduler.alpha.kubernetes.io/tolerations": "",
        "scheduler.alpha.kubernetes.io/critical-pod": "",
    });
    assert!(!notes(unrelated).stderr.contains("has no effect"));
}

#[test]
fn skipped_kinds_are_named() {
    let run = piped(&["run"], "{apiVersion: apps/v1, kind: Deploymnet}").exits(2);
    run.prints("skipped  1 Deploymnet").complains("nothing was evaluated");
    piped(&["run", "-n", "Blue_Web"], "").exits(2).complains("is not a valid name");
}

#[test]
fn a_daemon_set_gets_its_warning() {
    let input = format!("{}\n{}", shop(), workload("DaemonSet", "shop", "agent", json!({})));
    piped(&["run"], input).exits(0).prints("warning: this DaemonSet's template lacks");
}

#[test]
fn the_user_decides_exemptions_for_pods_but_not_for_workloads() {
    let input = format!("{}{}{}", shop(), pod("shop", "mine", json!({})), deployment("shop", "theirs", 1, json!({})));
    let run = piped(&["run", "--as", "ci", "--settings-json", "{exempt: {users: [ci]}}"], input).exits(0);
    run.prints("exempt   Pod shop/mine").prints("changed  Deployment shop/theirs");
}

#[test]
fn hostile_names_stay_text_in_every_format() {
    let hostile = "a\x1b[2J\n---\n</testcase>&\u{202e}\0";
    let input = format!(
        "{}\n{}\n{{\"kind\": \"\x1b[2J",
        shop(),
        pod("shop", hostile, json!({"nodeSelector": {"env": hostile}}))
    );
    for format in ["text", "junit", "yaml"] {
        let run = piped(&["run", "-o", format], &input).exits(2);
        let output = run.stdout + &run.stderr;
        assert!(
            output.contains("[2J") && !output.contains(['\x1b', '\0', '\u{202e}']) && !output.contains("\n---"),
            "{output}"
        );
    }
    piped(&["run", "-o", "junit"], &input).prints("&lt;/testcase&gt;&amp;").prints("failures=\"1\" errors=\"1\"");
    let printed = piped(&["run", "-o", "yaml"], format!("{}{}", shop(), pod("shop", hostile, json!({})))).exits(0);
    assert_eq!(documents(&printed.stdout).iter().map(|pod| &pod["metadata"]["name"]).collect::<Vec<_>>(), [hostile]);
}

#[test]
fn completions_know_the_flags() {
    podfence(&["completions", "bash"]).exits(0).prints("--max-evictions");
}

#[test]
fn a_daemon_set_is_known_to_its_exception_by_name() {
    let settings = "{exceptions: [{name: agents, namespaces: [shop], daemonSets: [agent]}]}";
    let [agent, other] = ["agent", "other"].map(|name| workload("DaemonSet", "shop", name, json!({})));
    for engine in [&[][..], &["--module", &module()]] {
        let flags = [&["run", "-o", "json", "--settings-json", settings], engine].concat();
        let results = piped(&flags, format!("{}{agent}{other}", shop())).exits(0).json()["results"].take();
        let outline =
            |it: &Value| json!([it["exceptions"], it["object"]["spec"]["nodeSelector"], it["findings"][1]["rule"]]);
        assert_eq!(outline(&results[0]), json!([["agents"], null, null]));
        assert_eq!(outline(&results[1]), json!([[], {"env": "prod"}, "placement"]));
        assert_eq!(results[0]["object"]["metadata"]["ownerReferences"], Value::Null);
    }
}

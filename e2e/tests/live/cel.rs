//! The CEL policies as an installation: the fence, warnings, limits, and changing them under load.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use podfence_e2e::{
    assert_contains, cel,
    cli::finish,
    cluster::Cluster,
    http::path_of,
    objects::*,
    process::{eventually, when},
    root,
};
use serde_json::{Value, json};

fn blue(settings: Value) -> Value {
    merged(json!({"pools": [merged(exclusive_pool("blue"), json!({"zones": ["a"]}))]}), settings)
}

fn start() -> Cluster {
    let cluster = Cluster::start(&cel::FLAGS);
    cluster.store(&namespace("blue", json!({})));
    cluster
}

#[test]
fn without_the_mutating_policies_nothing_wrong_is_admitted() {
    let cluster = start();
    cel::install(&cluster, &blue(json!({})), &[]);
    let placed = cluster.api.dry_run(&pod("blue", "app", json!({}))).ok()["spec"].take();
    cel::remove(&cluster, "mutating");
    let without = |patch: Value| cluster.api.dry_run(&pod("blue", "app", merged(placed.clone(), patch)));
    without(json!({})).ok();
    without(json!({"nodeSelector": null}))
        .refused("the Pod lacks nodeSelector pool=blue, which pool \"blue\" requires");
    without(json!({"affinity": null})).refused("lacks required node affinity topology.kubernetes.io/zone in (a)");
    without(json!({"containers": [{"name": "app", "image": "app:1"}]}))
        .refused("lacks imagePullPolicy: Always on container \"app\"");
}

#[test]
fn monitor_and_warn_foretell_and_neither_refuse_nor_change() {
    let cluster = start();
    let wave = json!({"exceptions": [{"name": "wave", "namespaces": ["blue"], "mode": "warn"}], "namespaceGuard": {}});
    for (settings, flags) in [(blue(wave), &[][..]), (blue(json!({"namespaceGuard": {}})), &["--monitor"])] {
        cel::install(&cluster, &settings, flags);
        let plain = cluster.api.dry_run(&pod("blue", "app", json!({})));
        assert!(plain.ok()["spec"]["nodeSelector"].is_null() && plain.warnings.len() == 1, "{:?}", plain.warnings);
        assert_contains(&plain.warnings[0], "podfence would change this: nodeSelector pool=blue");
        let wrong = cluster.api.dry_run(&pod("blue", "app", json!({"nodeSelector": {"pool": "red"}})));
        assert!(wrong.is_ok() && wrong.warnings.len() == 1, "{wrong:?}");
        assert_contains(&wrong.warnings[0], "podfence would refuse this: pod node label selector conflicts");
    }
    let annotated = cluster.api.as_user("tenant").dry_run(&namespace("new", json!({SELECTOR: "a=b"})));
    assert!(annotated.is_ok());
    assert_contains(&annotated.warnings.concat(), "podfence would refuse this: user");
}

#[test]
fn a_sidecar_that_a_later_policy_injects_is_mended() {
    let cluster = start();
    let sidecar = "object.spec.containers.size() > 1 ? [] : \
        [JSONPatch{op: 'add', path: '/spec/containers/-', value: {'name': 'proxy', 'image': 'proxy:1'}}]";
    let mut injector = cel::policies(&json!({}), &["--name", "zzz"]);
    injector[0]["spec"]["mutations"][0]["jsonPatch"]["expression"] = sidecar.into();
    injector[..2].iter().for_each(|object| cluster.replace(object));
    cel::install(&cluster, &json!({}), &[]);
    let admitted = cluster.api.dry_run(&pod("blue", "app", json!({}))).ok();
    assert_eq!(admitted["spec"]["containers"][1]["imagePullPolicy"], "Always");
}

#[test]
fn names_and_values_stay_strings() {
    let (cluster, hostile) = (start(), "a' + \"b\" \\ @subject $(x) %s é");
    let pool = merged(exclusive_pool("blue"), json!({"name": hostile}));
    cel::install(&cluster, &json!({"pools": [pool], "exempt": {"users": [format!("{hostile}*.*x")]}}), &[]);
    let wrong = pod("blue", "app", json!({"nodeSelector": {"pool": "red"}}));
    cluster.api.dry_run(&wrong).refused(&format!("pool {hostile:?} requires pool=blue"));
    cluster.api.dry_run(&pod("blue", "app", json!({}))).ok();
}

#[test]
fn a_pod_at_the_limits_gets_a_verdict_or_a_clear_refusal() {
    let cluster = start();
    let keys = |count: usize| {
        (0..count).map(|index| json!({"key": format!("k{index}"), "operator": "Exists"})).collect::<Vec<_>>()
    };
    cluster.store(&namespace("strict", json!({WHITELIST: json!(keys(100)).to_string()})));
    cluster.store(&namespace("escaped", json!({WHITELIST: r#"[{"key":"\u0061"}]"#})));
    cel::install(&cluster, &blue(json!({})), &[]);
    let create = |namespace, spec| cluster.api.dry_run(&pod(namespace, "app", spec));

    create("blue", json!({"tolerations": keys(1020)})).ok();
    create("default", json!({"tolerations": ([keys(1020), taints("blue").as_array().unwrap().clone()].concat())}))
        .refused("exclusive pool");
    create("blue", json!({"tolerations": keys(1025)})).refused("over the limit of 1024");
    create("strict", json!({"tolerations": keys(100)})).ok();
    create("strict", json!({"tolerations": keys(101)})).refused("{key: k100, operator: Exists} is not covered");
    create("strict", json!({"tolerations": keys(1000)})).refused("limit of 12000 pairs");
    create("escaped", json!({})).refused("with each field once and no escapes");

    let terms = |count: usize| (0..count).map(|index| term("disk", "In", &[&format!("d{index}")])).collect();
    let multiplied = create("blue", json!({"affinity": requiring(terms(256))})).ok().to_string();
    assert_eq!(multiplied.matches(ZONE).count(), 256);
    create("blue", json!({"affinity": requiring(terms(257))})).refused("over the limit of 256");
    let wide: Value = (0..3000).map(|index| json!({"key": format!("k{index}"), "operator": "Exists"})).collect();
    create("blue", json!({"affinity": requiring(json!([{"matchExpressions": wide}]))}))
        .refused("too many tolerations or affinity");
}

#[test]
fn the_policies_have_no_type_checking_warnings() {
    let mut cluster = start();
    cluster.start_controllers();
    let wave = json!({"name": "wave", "namespaces": ["a"], "mode": "warn"});
    let settings = blue(json!({"exceptions": [wave], "namespaceGuard": {}, "podSecurity": {"warn": "baseline"}}));
    for flags in [&[][..], &["--monitor"]] {
        cel::install(&cluster, &settings, flags);
        for policy in cel::policies(&settings, flags).iter().filter(|it| it["kind"] == "ValidatingAdmissionPolicy") {
            let is_checked = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
            let checked = eventually("the type check", || when(cluster.api.get(&path_of(policy)).ok(), is_checked));
            assert_eq!(checked["status"]["typeChecking"], json!({}), "{}", policy["metadata"]["name"]);
        }
    }
}

#[test]
fn installing_changing_and_removing_refuse_no_pod_and_let_none_slip() {
    let cluster = start();
    let in_pool =
        |pool: &str| json!({"pools": [{"name": "blue", "namespaces": ["blue"], "nodeSelector": {"pool": pool}}]});
    let (old, new) = (merged(in_pool("old"), json!({"podSecurity": {"warn": "baseline"}})), in_pool("new"));
    let previous = cluster.scratch.write("old.json", old.to_string());
    let apply = |settings: &Value, flags: &[&str], half: &str| {
        let selector = format!("app.kubernetes.io/component={half}");
        let mut kubectl = cluster.kubectl(&["apply", "--filename", "-", "--selector", &selector]);
        finish(kubectl.current_dir(root()), list_of(&cel::policies(settings, flags))).exits(0);
        cel::settle(&cluster);
    };
    let (must_be_placed, is_over, api) = (AtomicBool::new(false), AtomicBool::new(false), cluster.api.clone());
    let pools_seen = thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let mut seen = Vec::new();
            for _ in (0..20_000).take_while(|_| !is_over.load(Ordering::SeqCst)) {
                let was_enforced = must_be_placed.load(Ordering::SeqCst);
                seen.push(api.dry_run(&pod("blue", "app", json!({}))).ok()["spec"]["nodeSelector"]["pool"].take());
                let intruder = api.dry_run(&pod("blue", "app", json!({"nodeSelector": {"pool": "other"}})));
                assert!(!(was_enforced && must_be_placed.load(Ordering::SeqCst) && intruder.is_ok()));
            }
            seen.dedup();
            seen
        });
        apply(&old, &[], "mutating");
        apply(&old, &[], "validating");
        must_be_placed.store(true, Ordering::SeqCst);
        apply(&new, &["--previous", &previous], "validating");
        apply(&new, &[], "mutating");
        apply(&new, &[], "validating");
        let labels = cluster.api.dry_run(&namespace("later", json!({}))).ok()["metadata"]["labels"].to_string();
        assert!(!labels.contains("pod-security"), "an old policy stayed behind");
        must_be_placed.store(false, Ordering::SeqCst);
        cel::remove(&cluster, "validating");
        cel::remove(&cluster, "mutating");
        is_over.store(true, Ordering::SeqCst);
        stream.join().unwrap()
    });
    assert_eq!(pools_seen[..3], [Value::Null, json!("old"), json!("new")]);
    assert!(pools_seen[3..].iter().all(Value::is_null), "{pools_seen:?}");
}

#[test]
fn large_numbers_and_many_defaults_get_the_right_verdict() {
    let cluster = start();
    let defaults: Value = (0..70).map(|index| json!({"key": format!("k{index}"), "operator": "Exists"})).collect();
    cel::install(&cluster, &json!({"podTolerationRestriction": {"default": defaults}}), &[]);
    let patient = json!({"key": "a", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": i64::MAX});
    let admitted = cluster.api.dry_run(&pod("default", "app", json!({"tolerations": [patient]}))).ok();
    let tolerations = admitted["spec"]["tolerations"].as_array().unwrap();
    assert_eq!((&tolerations[0], tolerations.len()), (&patient, 73));
}

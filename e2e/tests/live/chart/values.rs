//! What the chart's values render: alerts, names, placement, and the order for Argo CD.

use std::process::Command;

use podfence_deploy::Installation;
use podfence_e2e::{
    Scratch, assert_contains,
    cli::{finish, helm},
    documents, items,
    objects::{merged, requiring, term},
    root,
};
use serde_json::{Value, json};

use super::{template, title_of};

fn rendered(kind: &str, values: Value) -> Value {
    documents(&template(&values).exits(0).stdout).into_iter().find(|it| it["kind"] == kind).unwrap()
}

#[test]
fn each_alert_fires_on_its_fault_and_on_no_other() {
    let alerts = rendered("PrometheusRule", json!({"monitoring": {"enabled": true, "labels": {"release": "prom"}}}));
    assert_eq!(alerts["metadata"]["labels"]["release"], "prom");
    let healthy = [
        ("up", "1x40"),
        ("podfence_reachable", "1x40"),
        ("podfence_webhooks_registered", "1x40"),
        ("podfence_requests_total", "3x40"),
        ("podfence_settings_current", "1x40"),
        ("podfence_secret_usable", "1x40"),
        ("podfence_namespace_watch_up", "1x40"),
    ];
    // The metric, its samples in each of two replicas, and the alert.
    let faults = [
        ("up", ["0x40", "0x40"], Some("PodfenceDown")),
        ("up", ["_x40", "_x40"], Some("PodfenceDown")),
        ("up", ["0x40", "1x40"], None),
        ("podfence_reachable", ["1x10 0x30", "1x10 0x30"], Some("PodfenceUnreachable")),
        ("podfence_reachable", [&*"1 0 ".repeat(20), "1x40"], Some("PodfenceUnreachable")),
        ("podfence_reachable", ["1x23 0 0 1x15", "1x40"], None),
        ("podfence_webhooks_registered", ["0x40", "0x40"], Some("PodfenceNotRegistered")),
        ("podfence_requests_total", ["0+1x40", "0x40"], Some("PodfenceErrors")),
        ("podfence_settings_current", ["0x40", "1x40"], Some("PodfenceSettingsRejected")),
        ("podfence_secret_usable", ["0x40", "0x40"], Some("PodfenceSecretUnusable")),
        ("podfence_namespace_watch_up", ["1x40", "0x40"], Some("PodfenceWatchBroken")),
    ]
    .map(|(faulty, samples, alert)| {
        let series = healthy.iter().flat_map(|(metric, sound)| {
            [0, 1].map(|pod| {
                let verdict = if metric.ends_with("total") { r#", verdict="error""# } else { "" };
                let name =
                    format!(r#"{metric}{{namespace="podfence-system", service="podfence", pod="{pod}"{verdict}}}"#);
                json!({"series": name, "values": if *metric == faulty { samples[pod].trim() } else { sound }})
            })
        });
        (alert, Vec::from_iter(series))
    });
    assert_alerts(&alerts, &faults);
}

#[test]
fn each_alert_of_the_watcher_fires_on_its_fault_and_on_no_other() {
    let objects =
        documents(&template(&json!({"monitoring": {"enabled": true}, "watch": {"enabled": true}})).exits(0).stdout);
    let alerts = objects.iter().find(|it| title_of(it) == "PrometheusRule podfence-watch").unwrap();
    let (holes, whole, enforcing, time) = (
        r#"holes{state="open"}"#,
        "installation_whole",
        "installation_enforcing",
        "watch_last_picture_timestamp_seconds",
    );
    let [refused, stranded] =
        ["refused", "stranded"].map(|kind| format!(r#"findings{{type="{kind}", state="current"}}"#));
    let harmless = [
        r#"holes{state="accepted"}"#,
        r#"findings{type="refused", state="warn"}"#,
        r#"findings{type="changed", state="current"}"#,
    ];
    let healthy = [
        (holes, "0x40"),
        (whole, "1x40"),
        (enforcing, "1x40"),
        (time, "0+30x40"),
        (&refused, "0x40"),
        (&stranded, "0x40"),
    ];
    let healthy = [&healthy[..], &harmless.map(|metric| (metric, "3x40"))].concat();
    let faults = [
        (vec![], None),
        (vec![(holes, "0x10 2x30")], Some("PodfenceHoleOpened")),
        // While it only warns, everything is open.
        (vec![(holes, "2x40"), (enforcing, "0x40")], None),
        (vec![(whole, "0x40"), (enforcing, "0x40")], Some("PodfenceNotWhole")),
        (vec![(whole, "1x26 0x4 1x10")], None),
        (vec![(&refused, "1x40")], Some("PodfenceWorkloadsBlocked")),
        (vec![(&stranded, "1x40")], Some("PodfenceWorkloadsBlocked")),
        (vec![(time, "0+30x10 300x30")], Some("PodfenceWatcherBlind")),
        (healthy.iter().map(|(metric, _)| (*metric, "_x40")).collect(), Some("PodfenceWatcherBlind")),
    ]
    .map(|(faulty, alert)| {
        let series = healthy.iter().map(|sound| faulty.iter().find(|it| it.0 == sound.0).unwrap_or(sound));
        (
            alert,
            series.map(|(metric, values)| json!({"series": format!("podfence_{metric}"), "values": values})).collect(),
        )
    });
    assert_alerts(alerts, &faults);
}

/// Each case has the one alert that must fire, and the series.
fn assert_alerts(alerts: &Value, cases: &[(Option<&str>, Vec<Value>)]) {
    for rule in items(&alerts["spec"]["groups"][0]["rules"]) {
        assert!(cases.iter().any(|(alert, _)| *alert == rule["alert"].as_str()), "{rule} is not tested");
    }
    let tests = cases.iter().map(|(alert, series)| {
        let firing = alert.map(
            |name| json!({"labels": format!(r#"{{alertname="{name}", namespace="podfence-system"}}"#), "value": 1}),
        );
        let query = r#"count by (alertname, namespace) (ALERTS{alertstate="firing"})"#;
        let check = json!({"expr": query, "eval_time": "15m", "exp_samples": Vec::from_iter(firing)});
        json!({"interval": "30s", "input_series": series, "promql_expr_test": [check]})
    });
    let scratch = Scratch::default();
    let rules = scratch.write("rules.yaml", alerts["spec"].to_string());
    let suite = json!({"rule_files": [rules], "evaluation_interval": "30s", "tests": Vec::from_iter(tests)});
    finish(Command::new("promtool").args(["test", "rules", &scratch.write("tests.yaml", suite.to_string())]), "")
        .exits(0);
}

#[test]
fn its_watcher_is_the_one_that_manifest_prints() {
    let of_watcher =
        |objects: Vec<Value>| Vec::from_iter(objects.into_iter().filter(|it| title_of(it).ends_with("-watch")));
    let values = json!({"fullnameOverride": "fence", "watch": {"enabled": true, "accept": ["a $(b)"]}});
    let rendered = documents(&template(&values).exits(0).stdout);
    let image = concat!("--image=registry.example/podfence-server:v", env!("CARGO_PKG_VERSION"));
    let flags = ["--host=webhook", "--name=fence", "--namespace=podfence-system", image, "--watch", "--accept=a $(b)"];
    let printed = podfence_e2e::webhook::printed(&flags, "{}");
    let [mut ours, mut theirs] = [rendered, printed].map(of_watcher);
    [&mut ours, &mut theirs].into_iter().for_each(|objects| objects.sort_by_key(title_of));
    assert_eq!((ours.len(), ours), (7, theirs));
}

#[test]
fn it_can_be_a_conditional_subchart_with_names_of_its_own() {
    let scratch = Scratch::default();
    let dependency = json!({"name": "podfence", "version": "*", "condition": "podfence.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]});
    scratch.write("Chart.yaml", chart.to_string());
    std::fs::create_dir(scratch.path("charts")).unwrap();
    finish(Command::new("cp").arg("-R").arg(root().join("artifacts/chart")).arg(scratch.path("charts/podfence")), "")
        .exits(0);
    let render = |mut values: Value| {
        values["image"] = json!({"repository": "registry.example/podfence-server"});
        (values["audit"], values["settings"]) = (json!({"enabled": true, "evict": true}), json!({}));
        (values["monitoring"], values["certManager"]) = (json!({"enabled": true}), json!({"enabled": true}));
        let args = ["template", "platform", &scratch.path(""), "--values", "-"];
        helm(&args, &json!({"podfence": values}), "/dev/null").exits(0).stdout
    };
    assert_eq!(render(json!({"enabled": false})).trim(), "");
    let titles =
        Vec::from_iter(documents(&render(json!({"enabled": true, "nameOverride": "fence"}))).iter().map(title_of));
    assert!(titles.len() > 20 && titles.iter().all(|title| title.contains(" platform-fence")), "{titles:?}");
    for object in documents(&render(json!({"fullnameOverride": "fence"}))) {
        assert!(!object.to_string().contains("platform"), "{object}");
    }
}

#[test]
fn each_of_the_users_own_terms_is_held_to_the_images_architectures() {
    let terms = ["a", "b"].map(|zone| term("zone", "In", &[zone]));
    let values =
        json!({"image": {"architectures": ["arm64"]}, "affinity": requiring(json!(terms)), "audit": {"enabled": true}});
    let narrowed = terms.map(|mut own| {
        let architectures = term("kubernetes.io/arch", "In", &["arm64"])["matchExpressions"][0].take();
        own["matchExpressions"].as_array_mut().unwrap().push(architectures);
        own
    });
    let (server, audit) = (rendered("Deployment", values.clone()), rendered("CronJob", values));
    for workload in [&server, &audit["spec"]["jobTemplate"]] {
        assert_eq!(workload["spec"]["template"]["spec"]["affinity"], requiring(json!(narrowed)));
    }
}

#[test]
fn null_values_mean_the_defaults() {
    let required = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": null}});
    for affinity in [Value::Null, json!({"nodeAffinity": null}), required] {
        let image = json!({"repository": "registry.example/podfence-server"});
        let values = json!({"image": image, "affinity": affinity, "nodeSelector": null, "settings": {}});
        let rendered = helm(&["template", "podfence", "artifacts/chart", "--values", "-"], &values, "/dev/null");
        assert_eq!(rendered.exits(0).stdout, template(&json!({})).stdout);
    }
}

#[test]
fn excluded_namespaces_join_the_settings_as_they_do_in_a_manifest() {
    for (exempt, excluded, expected) in [
        (Value::Null, "kube-system", Value::Null),
        (Value::Null, "kube-system,gke-*", json!({"namespaces": ["gke-*"]})),
        (json!({"namespaces": ["a"]}), "b,a", json!({"namespaces": ["a", "b"]})),
        (json!({"kubeSystem": false}), "kube-system", json!({"kubeSystem": false, "namespaces": ["kube-system"]})),
    ] {
        let settings = merged(json!({}), json!({"exempt": exempt}));
        let values = json!({"settings": settings, "excludeNamespaces": Vec::from_iter(excluded.split(','))});
        let printed = podfence_e2e::webhook::printed(
            &["--host", "webhook", "--exclude-namespace", excluded],
            &settings.to_string(),
        );
        for config_map in
            [rendered("ConfigMap", values), printed.into_iter().find(|it| it["kind"] == "ConfigMap").unwrap()]
        {
            assert_eq!(documents(config_map["data"]["settings.yaml"].as_str().unwrap())[0]["exempt"], expected);
        }
    }
}

#[test]
fn nothing_waits_for_the_audit_under_argo_cd() {
    let wave_of = |it: &Value| {
        it["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].as_str().map(|it| it.parse::<i8>().unwrap())
    };
    let objects = documents(&template(&json!({"audit": {"enabled": true}})).exits(0).stdout);
    let last = objects.iter().map(wave_of).max().unwrap();
    assert_eq!(
        Vec::from_iter(objects.iter().filter(|it| wave_of(it) == last).map(title_of)),
        ["CronJob podfence-audit"]
    );
}

#[test]
fn the_chart_takes_the_settings_file_of_the_command() {
    let scratch = Scratch::default();
    let render = |text: &str, more: &[&str]| {
        let file = format!("--set-file=settings={}", scratch.write("settings.yaml", text));
        let args =
            ["template", "podfence", "artifacts/chart", "--set=image.repository=registry.example/podfence", &file];
        helm(&[&args, more].concat(), &Value::Null, "/dev/null")
    };
    let recorded = |text: &str, more: &[&str]| {
        let objects = documents(&render(text, more).exits(0).stdout);
        Installation::from_record(objects.iter().find(|it| it["kind"] == "ConfigMap").unwrap())
            .map(|it| it.settings.json)
    };
    let text = "# Tenants\ndenyNodeName: true\n";
    for same in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        assert_eq!(recorded(&same, &[]).unwrap(), json!({"denyNodeName": true}));
    }
    let excluding = recorded(text, &["--set=excludeNamespaces={gke-*}"]).unwrap();
    assert_eq!(excluding, json!({"denyNodeName": true, "exempt": {"namespaces": ["gke-*"]}}));
    assert_eq!(recorded("{}", &[]).unwrap(), json!({}));

    for empty in ["", "# pools: []\n"] {
        render(empty, &[]).exits(1).complains("set settings");
    }
    render("pools: [", &[]).exits(1).complains("the settings are not valid");
    for more in [&[][..], &["--set=excludeNamespaces={gke-*}"]] {
        let repeated = recorded("denyNodeName: true\ndenyNodeName: false\n", more).unwrap_err().to_string();
        assert_contains(&repeated, "denyNodeName");
    }
    render(text, &["--set=excludeNamespaces={gke-*},audit.enabled=true"])
        .prints("--settings=/etc/podfence/audit.yaml")
        .prints("audit.yaml: |\n    denyNodeName: true\n    exempt:\n      namespaces:\n      - gke-*\n");
}

//! `podfence audit --watch` says what fresh runs would, whatever happens to the cluster and to its watches.
//!
//! `WATCH_SEEDS=10..20` picks other series of changes.

use std::collections::BTreeSet;

use podfence_e2e::{
    Scratch, assert_contains, cel,
    cli::podfence,
    cluster::Cluster,
    generate::Generator,
    http::path_of,
    items,
    objects::*,
    process::{eventually, when},
    watcher::Watcher,
};
use serde_json::{Value, json};

const TENANTS: [&str; 3] = ["oil", "gas", "coal"];
const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";

fn settings(label: &str) -> Value {
    let exception = json!({"name": "agents", "namespaces": ["coal"], "podSelector": {"matchLabels": {label: "yes"}}});
    json!({"pools": [tenants_pool()], "exceptions": [exception]})
}

fn run(cluster: &Cluster, args: &[&str]) -> podfence_e2e::cli::Finished {
    podfence(&[args, &["--kubeconfig", &cluster.kubeconfig("admin")]].concat())
}

fn start(flags: &[&str]) -> Cluster {
    let cluster = Cluster::start(&[cel::flags(), flags].concat());
    for name in TENANTS {
        cluster.store(&tenant(name));
        cluster.add_node(&format!("{name}-0"), json!({"pool": name}), taints(name));
    }
    cluster.add_node("shared", json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}), json!([]));
    let pools = json!({"pools": [tenants_pool()]}).to_string();
    run(&cluster, &["install", "--settings-json", &pools, "--watch", "--image", "registry.example/podfence"]).exits(0);
    cluster
}

/// With the rights that `install` gave the one in the cluster.
fn kubeconfig_of_watcher(cluster: &Cluster) -> String {
    cluster.kubeconfig_of_account("podfence-system", "podfence-watch")
}

fn define(cluster: &Cluster, api_version: &str, kind: &str, plural: &str, scope: &str) {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions});
    let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
    cluster.api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).ok();
    eventually(kind, || when(cluster.api.get(&format!("/apis/{api_version}/{plural}")), |it| it.is_ok()));
}

fn define_reports(cluster: &Cluster) {
    define(cluster, "wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports", "Namespaced");
    define(cluster, "wgpolicyk8s.io/v1alpha2", "ClusterPolicyReport", "clusterpolicyreports", "Cluster");
}

fn change(cluster: &Cluster, random: &mut Generator) {
    let (team, other, index) = (random.pick(&TENANTS), random.pick(&TENANTS), random.pick(&[1, 2]));
    let (name, delete) = (format!("{team}-{index}"), |path: &str| {
        cluster.api.send("DELETE", &format!("{path}?gracePeriodSeconds=0"), "")
    });
    let taints = random.pick(&[taints(team), taints(other), json!([])]);
    let spec = random.pick(&[json!({}), json!({"nodeSelector": {"disk": "ssd"}}), placed_in(other)]);
    // The policies refuse some of these, which is a change like any other.
    match random.pick(&Vec::from_iter(0..9)) {
        0 | 1 => {
            delete(&format!("/api/v1/nodes/{name}"));
            cluster.add_node(&name, json!({"pool": team}), taints);
        }
        2 => {
            _ = cluster
                .api
                .patch(&format!("/api/v1/namespaces/{team}"), &json!({"metadata": {"labels": {"tenant": other}}}))
        }
        3 | 4 => _ = cluster.api.create(&deployment(team, &name, 1, spec)),
        5 => {
            let labels = json!({"metadata": {"labels": {random.pick(&["a", "b"]): "yes"}}});
            cluster.api.create(&merged(pod(team, &name, spec), labels));
            let binding = json!({"metadata": {"name": name}, "target": {"name": format!("{other}-0")}});
            cluster.api.post(&format!("/api/v1/namespaces/{team}/pods/{name}/binding"), &binding);
        }
        6 => _ = cluster.api.replace(&node_pool(team, json!({"pool": team}), json!({"taints": taints}))),
        7 => _ = delete(&format!("/apis/apps/v1/namespaces/{team}/deployments")),
        _ => _ = delete(&format!("/api/v1/namespaces/{team}/pods")),
    }
}

fn fresh_picture(cluster: &Cluster) -> Value {
    let [audit, reach, status] =
        ["audit", "reach", "status"].map(|command| run(cluster, &[command, "-o", "json"]).json());
    let keys = ["type", "namespace", "fence", "cause", "fix", "accepted"];
    let holes = items(&reach["holes"]).iter().map(|hole| Value::from_iter(keys.map(|key| (key, hole[key].clone()))));
    json!({
        "blind": null,
        "status": {"whole": status["differences"] == json!([]), "enforcing": status["enforcing"], "differences": status["differences"]},
        "findings": audit["findings"],
        "excepted": audit["excepted"],
        "unchecked": audit["unchecked"],
        "holes": Value::from_iter(holes),
    })
}

/// The namespace and the rule of each result in the namespaces' reports, and the namespaces that have one.
fn reported(cluster: &Cluster) -> (BTreeSet<String>, usize) {
    let reports = cluster.api.list(REPORTS);
    let of = |report: &Value| {
        Vec::from_iter(
            items(&report["results"]).iter().map(|it| format!("{} {}", report["metadata"]["namespace"], it["rule"])),
        )
    };
    (reports.iter().flat_map(of).collect(), reports.len())
}

#[test]
fn after_any_changes_it_says_what_fresh_runs_do() {
    let seeds = std::env::var("WATCH_SEEDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").expect("a range such as 10..20");
    let mut cluster = start(&[]);
    let watcher = Watcher::start(&cluster, &kubeconfig_of_watcher(&cluster), &["-o", "json"]);
    eventually("a note", || {
        when(watcher.process.log(), |log| log.contains("the cluster has no PolicyReport; to get one"))
    });
    define_reports(&cluster);
    define(&cluster, "karpenter.sh/v1", "NodePool", "nodepools", "Cluster");

    let (mut types, mut holes) = (BTreeSet::new(), 0);
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut random = Generator::new(seed);
        (0..6).for_each(|_| change(&cluster, &mut random));
        match seed % 3 {
            0 => {
                _ = run(
                    &cluster,
                    &["install", "--force", "--settings-json", &settings(random.pick(&["a", "b"])).to_string()],
                )
                .exits(0)
            }
            1 => {
                _ = cluster.api.send(
                    "DELETE",
                    "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/podfence-pods",
                    "",
                )
            }
            _ => {
                cluster.api_server().stop();
                eventually("it to go blind", || when(watcher.metric("watch_blind"), |it| *it == Some(1)));
                assert_eq!(["findings", "holes", "installation_whole"].map(|name| watcher.metric(name)), [None; 3]);
                cluster.api_server().resume();
            }
        }
        (0..6).for_each(|_| change(&cluster, &mut random));

        let fresh = fresh_picture(&cluster);
        eventually(&format!("seed {seed}: {fresh}"), || when(watcher.picture(), |picture| *picture == fresh));
        let (findings, excepted) = (items(&fresh["findings"]), items(&fresh["excepted"]));
        let counts = [findings.len(), items(&fresh["holes"]).len(), usize::from(fresh["status"]["whole"] == true)];
        assert_eq!(
            ["findings", "holes", "installation_whole"].map(|name| watcher.metric(name)),
            counts.map(|it| Some(it as u64))
        );
        assert_eq!(fresh["status"]["whole"], seed % 3 == 0 || (seed % 3 == 2 && seed.to_string() == first));

        let results =
            findings.iter().map(|it| (it, it["type"].clone())).chain(excepted.iter().map(|it| (it, "excepted".into())));
        let results = Vec::from_iter(results.filter(|(it, _)| it["namespace"].is_string()));
        let namespaces = BTreeSet::from_iter(results.iter().map(|(it, _)| it["namespace"].as_str())).len();
        let expected = (results.iter().map(|(it, rule)| format!("{} {rule}", it["namespace"])).collect(), namespaces);
        eventually(&format!("the reports {expected:?}"), || when(reported(&cluster), |found| *found == expected));
        types.extend(findings.iter().map(|finding| finding["type"].to_string()));
        holes += counts[1];
    }
    assert!(types.len() >= 5 && holes > 0, "{types:?}, {holes} holes");
}

#[test]
fn it_tells_of_each_change_once_and_may_write_nothing_else() {
    let log = Scratch::default();
    let cluster = start(&Cluster::flags_to_log_requests(&log).each_ref().map(String::as_str));
    define_reports(&cluster);
    cluster.bind("nobody", "podfence-watch");
    cluster.grant("nobody", Some("podfence-system"), cluster.api.get("/apis/rbac.authorization.k8s.io/v1/namespaces/podfence-system/roles/podfence-watch").ok()["rules"].take());
    let watcher = Watcher::start(&cluster, &cluster.kubeconfig("nobody"), &[]);
    let shows = |metric: &str, value| eventually(metric, || when(watcher.metric(metric), |it| *it == Some(value)));
    let events = |reason: &str| {
        let all = cluster.api.list(&format!("/api/v1/events?fieldSelector=reason={reason}"));
        Vec::from_iter(all.iter().map(|event| format!("{} {}", event["metadata"]["namespace"], event["message"])))
    };
    shows("installation_enforcing", 1);

    cluster.add_node("oil-1", json!({"pool": "oil"}), json!([]));
    shows(r#"findings{type="untainted",state="current"}"#, 1);
    assert!(watcher.metric(r#"holes{type="intrusion",state="open"}"#) > Some(0));
    let choosy = cluster.store(&deployment("gas", "choosy", 1, json!({"nodeSelector": {"disk": "ssd"}})));
    eventually("an event", || {
        when(events("FindingAppeared").concat(), |all| all.contains("\"gas\" \"stranded: its next Pod"))
    });
    let in_gas = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/gas/policyreports/podfence";
    for _ in ["written", "restored"] {
        eventually("the report", || when(cluster.api.send("DELETE", in_gas, ""), |it| it.is_ok()));
    }
    assert!(
        events("FindingAppeared").iter().all(|it| it.starts_with("\"kube-system\"") || !it.contains("hole")),
        "a tenant reads of a hole"
    );

    cluster.api.send("DELETE", &path_of(&choosy), "").ok();
    cluster.api.send("DELETE", "/api/v1/nodes/oil-1", "").ok();
    shows("findings", 0);
    eventually("the events", || {
        when((events("FindingAppeared"), events("FindingGone")), |(new, gone)| {
            BTreeSet::from_iter(new) == BTreeSet::from_iter(gone)
        })
    });
    let all_reports =
        || [REPORTS, "/apis/wgpolicyk8s.io/v1alpha2/clusterpolicyreports"].map(|path| cluster.api.list(path).len());
    eventually("no reports", || when(all_reports(), |counts| *counts == [0, 0]));
    assert_contains(&watcher.process.log(), "gone stranded gas Deployment/choosy");

    // Nothing removes it here, and its report cannot be written.
    let leaving = cluster.store(&tenant("leaving"));
    cluster.api.send("DELETE", &path_of(&leaving), "").ok();
    cluster.api.send("DELETE", "/apis/wgpolicyk8s.io/v1alpha2/namespaces/leaving/policyreports/podfence", "");
    shows(r#"findings{type="unsatisfiable",state="current"}"#, 1);

    // That is no reason to go on listing or writing, and nor is a heartbeat.
    wait_for_rounds(&watcher, 3);
    let before = Cluster::logged_verbs(&log).len();
    cluster.api.patch("/api/v1/nodes/oil-0/status", &json!({"status": {"nodeInfo": {"bootID": "new"}}})).ok();
    wait_for_rounds(&watcher, 4);
    assert!(before > 0 && Cluster::logged_verbs(&log)[before..].iter().all(|verb| verb == "watch"));

    let own = cluster.api.as_user("nobody");
    let others_report = json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": "other", "namespace": "gas"}});
    for answer in [
        own.create(&pod("gas", "a", json!({}))),
        own.post("/api/v1/namespaces/gas/pods/a/eviction", &json!({})),
        own.apply(&others_report),
        own.get("/api/v1/secrets"),
    ] {
        assert!(answer.lacks_a_right(), "{answer:?}");
    }

    run(&cluster, &["install", "--watch=false"]).exits(0).prints("delete  Deployment podfence-system/podfence-watch");
    assert_eq!(cluster.api.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/podfence-watch").status, 404);
    shows("watch_blind", 1);
    assert_eq!(watcher.metric("findings"), None);
}

#[test]
fn a_second_watcher_leaves_its_reports_alone_and_silence_makes_it_blind() {
    let mut cluster = start(&[]);
    run(&cluster, &["install"]).exits(0).prints("nothing to change");
    cluster.add_node("oil-1", json!({"pool": "oil"}), json!([]));
    let watcher = Watcher::start(&cluster, &kubeconfig_of_watcher(&cluster), &[]);
    define(&cluster, "openreports.io/v1alpha1", "Report", "reports", "Namespaced");
    define(&cluster, "openreports.io/v1alpha1", "ClusterReport", "clusterreports", "Cluster");
    let open_reports = |count| {
        eventually("the other API", || {
            when(cluster.api.list("/apis/openreports.io/v1alpha1/clusterreports"), |all| all.len() == count)
        })
    };
    open_reports(1);
    define_reports(&cluster);
    open_reports(0);

    let mut second = Watcher::start(&cluster, &cluster.kubeconfig("admin"), &["--ignore", "untainted"]);
    let reports = |cluster: &Cluster| {
        let all = cluster.api.list("/apis/wgpolicyk8s.io/v1alpha2/clusterpolicyreports");
        Value::from_iter(all.iter().map(|it| json!([it["metadata"]["name"], it.to_string().contains("untainted")])))
    };
    eventually("both", || {
        when(reports(&cluster), |it| *it == json!([["podfence", true], ["podfence-preview", false]]))
    });
    second.process.terminate();
    assert_eq!((second.process.wait(), reports(&cluster)), (Some(0), json!([["podfence", true]])));

    let is_blind = |value| eventually("its sight", || when(watcher.metric("watch_blind"), |it| *it == Some(value)));
    is_blind(0);
    cluster.api_server().hang_while(|| {
        is_blind(1);
        assert_eq!(watcher.metric("findings"), None);
        assert_contains(&watcher.process.log(), "no answer from the API server");
    });
    is_blind(0);
}

/// Waits until it has confirmed its picture this many seconds later.
fn wait_for_rounds(watcher: &Watcher, seconds: u64) {
    let time = || watcher.metric("watch_last_picture_timestamp_seconds").unwrap();
    let start = time();
    eventually("more rounds", || when(time(), |now| *now >= start + seconds));
}

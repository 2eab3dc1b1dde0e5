//! The record: `status`, `settings get`, revisions, the audit before a change, and the other commands' default.

use podfence_e2e::{
    cel, documents,
    http::path_of,
    objects::{deployment, merged, namespace, taints},
};
use serde_json::{Value, json};

use super::{in_pool, install, installed, run, start, versions};

const CONFIG_MAPS: &str = "/api/v1/namespaces/podfence-system/configmaps";

fn settings_in_force(admin: &str, flags: &[&str]) -> Value {
    documents(&run(admin, &[&["settings", "get"], flags].concat()).exits(0).stdout).remove(0)
}

#[test]
fn what_is_not_given_stays_as_it_is_installed() {
    let cluster = start();
    let admin = cluster.kubeconfig("admin");
    cluster.add_node("n1", json!({"pool": "old"}), taints("old"));
    run(&admin, &["status"]).exits(1).prints("podfence is not installed");
    run(&admin, &["settings", "get"]).exits(2).complains("podfence is not installed");
    run(&admin, &["audit"]).exits(0).prints("settings: the defaults, since podfence is not installed");

    install(&admin, &in_pool("old"), &["--name", "fence", "--exclude-namespace", "gke-*", "--monitor"]).exits(0);
    let status = run(&admin, &["status", "-o", "json"]).exits(1).json();
    assert_eq!(json!([status["name"], status["enforcing"], status["differences"]]), json!(["fence", false, []]));
    run(&admin, &["install"]).exits(0).prints("nothing to change: fence is installed, and only warns");
    run(&admin, &["install", "--monitor=false"]).exits(0).prints("-   monitor: true").prints("revision 2");
    let effective = merged(in_pool("old"), json!({"exempt": {"namespaces": ["gke-*"]}}));
    assert_eq!(settings_in_force(&admin, &[]), effective);
    run(&admin, &["status"]).exits(0).prints("fence is whole and enforcing").prints("kube-system, gke-*");

    install(&admin, &in_pool("old"), &[])
        .exits(1)
        .prints("--exclude-namespace gke-* is installed, and would be dropped");
    install(&admin, &effective, &[]).exits(0).prints("revision 2");
    install(&admin, &in_pool("old"), &["--dry-run"]).exits(0).prints("-     - gke-*");

    let web = cluster.scratch.write("web.json", cluster.store(&deployment("shop", "web", 1, json!({}))).to_string());
    for command in
        [&["audit"][..], &["reach"], &["explain", "deploy/web", "-n", "shop"], &["run", "--from-cluster", &web]]
    {
        let report = run(&admin, command).exits(0).stdout;
        assert!(report.starts_with("settings: those installed as fence (cel, revision 2)\n"), "{report}");
        assert!(command == ["audit"] || report.contains("old"), "{report}");
    }
    run(&admin, &["audit", "--settings-json", "{}"]).exits(1).prints("settings: --settings-json\n").prints("stranded");
    cluster.grant("nobody", None, json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["list"]}]));
    run(&cluster.kubeconfig("nobody"), &["reach"]).exits(2).complains("cannot tell which settings are installed");
    run(&cluster.kubeconfig("nobody"), &["status"]).exits(2).complains("cannot list");

    install(&admin, &effective, &["--name", "second"]).exits(0);
    run(&admin, &["uninstall"]).exits(2).complains("choose fence or second with --name");
    run(&admin, &["uninstall", "--name", "second"]).exits(0);
    run(&admin, &["uninstall"]).exits(0).prints("fence is not installed");
    assert_eq!(cluster.api.list(CONFIG_MAPS), [Value::Null; 0]);
}

#[test]
fn a_change_is_audited_before_it_is_made() {
    let cluster = start();
    let admin = cluster.kubeconfig("admin");
    cluster.add_node("n1", json!({"pool": "old"}), taints("old"));
    cluster.add_node("n2", json!({}), json!([]));
    cluster.store(&deployment("shop", "web", 1, json!({})));
    cluster.store(&deployment("shop", "hopeless", 1, json!({"nodeSelector": {"disk": "none"}})));
    let agent = cluster.store(&deployment("default", "agent", 1, json!({"tolerations": [{"operator": "Exists"}]})));

    let stopped = install(&admin, &in_pool("old"), &[]).exits(1).prints("Deployment/agent").prints("of exclusive pool");
    assert!(!stopped.stdout.contains("hopeless"), "it is stranded with or without podfence");
    assert_eq!(versions(&cluster), [Value::Null; 0]);
    let wave = json!({"exceptions": [{"name": "wave", "namespaces": ["default"], "mode": "warn"}]});
    install(&admin, &merged(in_pool("old"), wave), &["--dry-run"]).exits(0);
    install(&admin, &in_pool("old"), &["--monitor"]).exits(0);
    install(&admin, &in_pool("old"), &[]).exits(1).prints("Deployment/agent");
    install(&admin, &in_pool("old"), &["--force"]).exits(0);

    install(&admin, &merged(in_pool("old"), json!({"plugins": []})), &["--dry-run"]).exits(0);
    cluster.api.send("DELETE", &path_of(&agent), "").ok();
    install(&admin, &in_pool("new"), &[]).exits(1).prints("Deployment/web").prints("stranded");
    assert_eq!(settings_in_force(&admin, &[]), in_pool("old"));

    let claiming = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]});
    cluster.store(&deployment("shop", "database", 1, claiming));
    // That one is held up under any settings. A class that the change brings in is another matter.
    let mut settings = merged(in_pool("old"), json!({"plugins": []}));
    install(&admin, &settings, &["--dry-run"]).exits(0);
    settings["pools"][0]["runtimeClassName"] = "missing".into();
    install(&admin, &settings, &["--dry-run"])
        .exits(2)
        .complains("RuntimeClass \"missing\" is not in the input")
        .complains("nothing was changed");
}

#[test]
fn no_config_map_counts_unless_a_cluster_scoped_object_holds_its_digest() {
    let (cluster, admin) = installed(&in_pool("old"));
    install(&admin, &in_pool("new"), &[]).exits(0);
    let forged = cel::manifest(&in_pool("forged"), &[]).remove(1);
    let forge = |namespace: &str, name: &str| {
        cluster.replace(&merged(forged.clone(), json!({"metadata": {"namespace": namespace, "name": name}})));
    };
    cluster.store(&namespace("tenant", json!({})));
    for namespace in ["tenant", "podfence-system"] {
        ["podfence", "podfence-revision-3"].iter().for_each(|name| forge(namespace, name));
    }
    run(&admin, &["status", "--history"]).exits(0).prints("(installed)");
    run(&admin, &["install", "--revision", "3"]).exits(2).complains("there is no revision 3; the cluster keeps 1, 2");
    assert_eq!(settings_in_force(&admin, &["--revision", "1"]), in_pool("old"));

    forge("podfence-system", "podfence-revision-1");
    run(&admin, &["install", "--revision", "1"]).exits(2).complains("revision 1 is missing or has been edited");
    forge("podfence-system", "podfence-cel");
    run(&admin, &["status"]).exits(1).prints("podfence-cel records another installation");
    assert_eq!(settings_in_force(&admin, &[]), in_pool("new"));
    run(&admin, &["install"]).exits(0).prints("revision 2");

    ["podfence-cel", "podfence-revision-2"].iter().for_each(|name| forge("podfence-system", name));
    for command in [&["settings", "get"][..], &["audit"], &["install"]] {
        run(&admin, command).exits(2).complains("is missing or has been edited");
    }
}

#[test]
fn ten_revisions_are_kept_and_other_tools_objects_are_left_alone() {
    let (cluster, admin) = installed(&in_pool("p1"));
    for number in 2..=11 {
        // Monitoring takes the fewest steps.
        install(&admin, &in_pool(&format!("p{number}")), &["--monitor"]).exits(0);
    }
    run(&admin, &["install", "--revision", "2"]).exits(0).prints("revision 12");
    assert_eq!(settings_in_force(&admin, &[]), merged(in_pool("p2"), json!({"monitor": true})));
    let history = run(&admin, &["status", "--history", "-o", "json"]).json()["history"].take();
    assert_eq!(
        Value::from_iter(podfence_e2e::items(&history).iter().map(|it| it["revision"].clone())),
        Value::from_iter(3..=12)
    );
    assert_eq!(cluster.api.list(CONFIG_MAPS).len(), 11);

    let policy = path_of(&cel::policies(&json!({}), &[])[0]);
    for (tool, metadata) in [
        ("Argo CD", json!({"annotations": {"argocd.argoproj.io/tracking-id": "platform:policy"}})),
        ("Flux", json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "platform"}})),
    ] {
        cluster.api.patch(&policy, &json!({"metadata": metadata})).ok();
        let before = versions(&cluster);
        install(&admin, &in_pool("new"), &["--force"]).exits(2).complains(&format!("{tool} owns"));
        run(&admin, &["uninstall"]).exits(2).complains(&format!("{tool} owns"));
        assert_eq!(versions(&cluster), before);
    }
}

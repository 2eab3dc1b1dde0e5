//! `podfence install` and `uninstall`, while Pods are being created.

mod faults;

use std::{
    sync::{
        Mutex,
        mpsc::{TryRecvError, channel},
    },
    thread,
};

use podfence_e2e::{
    cel,
    cli::{Finished, finish, podfence},
    cluster::Cluster,
    documents,
    objects::{exclusive_pool, list_of, merged, namespace, pod},
    process::{eventually, when},
    root,
};
use serde_json::{Value, json};

/// Ten policies, each with its binding.
const OBJECTS: usize = 20;
const KINDS: [&str; 4] = [
    "v1beta1/mutatingadmissionpolicies",
    "v1beta1/mutatingadmissionpolicybindings",
    "v1/validatingadmissionpolicies",
    "v1/validatingadmissionpolicybindings",
];

/// Each refuses the Pods that another has placed.
fn in_pool(name: &str) -> Value {
    json!({"pools": [merged(exclusive_pool(name), json!({"namespaces": ["shop"]}))]})
}

fn start() -> Cluster {
    let cluster = Cluster::start(&cel::FLAGS);
    cluster.store(&namespace("shop", json!({})));
    cluster
}

fn install(kubeconfig: &str, settings: &Value, flags: &[&str]) -> Finished {
    podfence(&[&["install", "--kubeconfig", kubeconfig, "--settings-json", &settings.to_string()], flags].concat())
}

fn uninstall(kubeconfig: &str, flags: &[&str]) -> Finished {
    podfence(&[&["uninstall", "--kubeconfig", kubeconfig], flags].concat())
}

fn installed(settings: &Value) -> (Cluster, String) {
    let cluster = start();
    let admin = cluster.kubeconfig("admin");
    install(&admin, settings, &[]).exits(0);
    (cluster, admin)
}

fn verify(cluster: &Cluster, settings: &Value) -> Finished {
    let (kubeconfig, settings) = (cluster.kubeconfig("admin"), settings.to_string());
    let ignored = "--ignore=unsatisfiable,untainted";
    podfence(&["audit", "--verify", ignored, "-n", "shop", "--kubeconfig", &kubeconfig, "--settings-json", &settings])
}

fn versions(cluster: &Cluster) -> Vec<Value> {
    let objects = KINDS.iter().flat_map(|kind| cluster.api.list(&format!("/apis/admissionregistration.k8s.io/{kind}")));
    objects.map(|mut object| object["metadata"]["resourceVersion"].take()).collect()
}

/// Creates Pods all through `job`. None may be refused; and while the job says that podfence is enforcing, none may go
/// unplaced or choose another pool. Returns the pools that they got.
fn under_load(cluster: &Cluster, job: impl FnOnce(&dyn Fn(bool))) -> Vec<Value> {
    let ((running, ended), is_enforcing, api) = (channel::<()>(), &Mutex::new(false), &cluster.api);
    thread::scope(|scope| {
        let stream = scope.spawn(move || {
            let mut pools = Vec::new();
            while ended.try_recv() == Err(TryRecvError::Empty) {
                let is_enforcing = is_enforcing.lock().unwrap();
                let pool = api.dry_run(&pod("shop", "app", json!({}))).ok()["spec"]["nodeSelector"]["pool"].take();
                let intruder = api.dry_run(&pod("shop", "app", json!({"nodeSelector": {"pool": "other"}})));
                assert!(!*is_enforcing || pool.is_string() && !intruder.is_ok());
                drop(is_enforcing);
                pools.push(pool);
                thread::sleep(std::time::Duration::from_millis(15));
            }
            pools.dedup();
            pools
        });
        job(&|value| *is_enforcing.lock().unwrap() = value);
        drop(running);
        stream.join().unwrap()
    })
}

#[test]
fn installing_changing_and_removing_refuse_no_pod_and_let_none_slip() {
    let cluster = start();
    let admin = cluster.kubeconfig("admin");
    let old = merged(in_pool("old"), json!({"podSecurity": {"warn": "baseline"}}));
    let pools = under_load(&cluster, |enforcing| {
        install(&admin, &old, &["--dry-run"]).exits(0).prints("create  MutatingAdmissionPolicy podfence-pods");
        assert_eq!(versions(&cluster), [Value::Null; 0]);
        install(&admin, &old, &[]).exits(0).prints("is installed and enforcing");
        enforcing(true);
        let settled = versions(&cluster);
        install(&admin, &old, &[]).exits(0).prints("nothing to change");
        assert_eq!((versions(&cluster), settled.len()), (settled, OBJECTS));

        install(&admin, &in_pool("new"), &[]).exits(0).prints("+     pool: new").prints("admit Pods of both settings");
        verify(&cluster, &in_pool("new")).exits(0);
        let labels = cluster.api.dry_run(&namespace("later", json!({}))).ok()["metadata"]["labels"].to_string();
        assert!(!labels.contains("pod-security"), "an old policy stayed behind");

        for flags in [&["--monitor"][..], &["--exclude-namespace", "sh*"]] {
            enforcing(false);
            install(&admin, &in_pool("new"), flags).exits(0);
            install(&admin, &in_pool("new"), &[]).exits(0);
            enforcing(true);
        }
        // kubectl can take over, and removes what install wrote.
        let mut kubectl = cluster.kubectl(&["apply", "--filename", "-"]);
        let plain = merged(in_pool("new"), json!({"plugins": []}));
        install(&admin, &merged(plain.clone(), json!({"plugins": ["PodNodeSelector"]})), &[]).exits(0);
        assert_eq!(finish(&mut kubectl, list_of(&cel::policies(&plain, &[]))).exits(0).stderr, "");
        verify(&cluster, &plain).exits(0);

        enforcing(false);
        uninstall(&admin, &[]).exits(0).prints("podfence is not installed");
    });
    assert_eq!(json!(pools), json!([null, "old", "new", null, "new", null, "new", null]));
    assert_eq!(versions(&cluster), [Value::Null; 0]);
}

#[test]
fn a_dry_run_neither_changes_nor_removes_an_installation() {
    let (cluster, admin) = installed(&in_pool("old"));
    let before = versions(&cluster);

    install(&admin, &in_pool("new"), &["--dry-run"]).exits(0).prints("update  MutatingAdmissionPolicy podfence-pods");
    assert_eq!(versions(&cluster), before);
    uninstall(&admin, &["--dry-run"]).exits(0).prints("delete  ValidatingAdmissionPolicy podfence-pods");
    assert_eq!(versions(&cluster), before);

    uninstall(&admin, &[]).exits(0);
    assert_eq!(versions(&cluster), [Value::Null; 0]);
}

#[test]
fn what_would_fail_half_way_changes_nothing() {
    let plain = Cluster::start(&[]);
    install(&plain.kubeconfig("admin"), &json!({}), &[]).exits(2).complains("has no MutatingAdmissionPolicy");
    drop(plain);

    let cluster = start();
    podfence(&["install", "--kubeconfig", &cluster.kubeconfig("admin")]).exits(2).complains("pass the settings");
    let as_nobody = || install(&cluster.kubeconfig("nobody"), &json!({}), &[]);
    as_nobody().exits(2).complains("cannot list mutatingadmissionpolicies").complains("grant that right");
    let grant = |verbs: Value| {
        let rules = json!([{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": verbs}]);
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules});
        cluster.replace(&merged(role, json!({"metadata": {"name": "installer"}})));
    };
    cluster.bind("nobody", "installer");
    for (verbs, complaint) in [
        (json!(["get", "list", "create"]), "you may not update"),
        (json!(["*"]), "cannot create resource \"configmaps\""),
    ] {
        grant(verbs);
        eventually(complaint, || {
            when(as_nobody().exits(2).stderr, |text| text.contains(complaint) && text.contains("nothing was changed"))
        });
    }
    assert_eq!(versions(&cluster), [Value::Null; 0]);

    cel::store(
        &cluster,
        cel::VALIDATING,
        "podfence-pods",
        cel::policies(&json!({}), &[])[6]["spec"].take(),
        json!({"validationActions": ["Audit"]}),
    );
    install(&cluster.kubeconfig("admin"), &json!({}), &[]).exits(2).complains("choose another --name");
    install(&cluster.kubeconfig("admin"), &json!({}), &["--name", "other", "--dry-run"]).exits(0);
}

#[test]
fn one_commit_is_safe_if_its_waves_are_applied_in_order() {
    let cluster = start();
    let previous = cluster.scratch.write("old.json", in_pool("old").to_string());
    let pools = under_load(&cluster, |enforcing| {
        for (pool, flags) in [("old", &[][..]), ("new", &["--previous", &previous]), ("new", &[])] {
            for wave in [Value::Null, "1".into()] {
                let mut objects = cel::policies(&in_pool(pool), flags);
                objects.retain(|it| it["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] == wave);
                finish(&mut cluster.kubectl(&["apply", "--filename", "-"]), list_of(&objects)).exits(0);
                cel::settle(&cluster);
            }
            enforcing(true);
        }
    });
    assert_eq!(json!(pools), json!([null, "old", "new"]));
    verify(&cluster, &in_pool("new")).exits(0);
}

#[test]
fn an_upgrade_from_the_last_release_keeps_its_guard_and_refuses_no_pod() {
    let cluster = start();
    cluster.store(&namespace("cloud-agents", json!({})));
    // It has `bindingGuard: {}`, and was printed with --exclude-namespace 'kube-system,cloud-*'.
    let released = root().join("e2e/released/5035972-cel.yaml").display().to_string();
    documents(&std::fs::read_to_string(&released).unwrap()).iter().for_each(|object| cluster.replace(object));
    cel::settle(&cluster);
    let admin = cluster.kubeconfig("admin");
    let verify = || podfence(&["audit", "--verify", "--ignore=unsatisfiable", "-s", &released, "--kubeconfig", &admin]);
    verify().exits(1).prints("podfence-bindings is missing").prints("podfence-namespaces matches nothing");

    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "app"}, "target": {"name": "n1"}});
    let ((running, ended), api) = (channel::<()>(), cluster.api.as_user("tenant"));
    let pools = under_load(&cluster, |enforcing| {
        enforcing(true);
        let others = thread::spawn(move || {
            while ended.try_recv() == Err(TryRecvError::Empty) {
                // This user has every right, and is not listed.
                api.post("/api/v1/namespaces/shop/bindings", &binding).refused("may not bind");
                api.dry_run(&pod("cloud-agents", "app", json!({}))).ok();
                thread::sleep(std::time::Duration::from_millis(15));
            }
        });
        podfence(&["install", "-s", &released, "--kubeconfig", &admin]).exits(0).prints("step 1: guard Bindings");
        drop(running);
        others.join().unwrap();
    });
    assert_eq!(json!(pools), json!(["old"]));
    verify().exits(0);
}

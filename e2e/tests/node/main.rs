//! The chart and the image on a real kubelet and containerd. `make e2e-node` builds what this needs.

mod machine;

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

use machine::{REGISTRY, SLEEPER, Site};
use podfence_e2e::{
    cli::{finish, helm, podfence},
    http::{Response, path_of},
    kubelet::NAMESPACE,
    objects::{namespace, pod},
    process::{eventually, eventually_within, when},
    root,
};
use serde_json::{Value, json};

/// For anything that the emulated machine does.
const PATIENCE: Duration = Duration::from_secs(600);

fn settings() -> Value {
    let taints = json!([{"key": "pool", "value": "blue", "effect": "NoSchedule"}]);
    let pool = json!({"name": "blue", "namespaces": ["blue"], "nodeSelector": "pool=blue", "taints": taints, "exclusive": true});
    json!({"pools": [pool], "exempt": {"namespaces": ["kube-system", NAMESPACE]}})
}

/// No scheduler picks it up.
fn unscheduled(namespace: &str, name: &str) -> Value {
    pod(namespace, name, json!({"schedulerName": "none", "containers": [{"name": "app", "image": SLEEPER}]}))
}

impl Site {
    fn kubectl(&self, args: &[&str]) {
        finish(&mut self.cluster.kubectl(args), "").exits(0);
    }

    /// `tree` is a checkout in which `make image` has run.
    fn deploy(&self, tree: &str, tag: &str, settings: &Value) {
        let (layout, repository) = (format!("{tree}/artifacts/image:latest"), format!("{REGISTRY}/podfence-server"));
        let push = ["cp", "--from-oci-layout", "--to-plain-http", &layout, &format!("{repository}:{tag}")];
        finish(Command::new("oras").args(push), "").exits(0);
        let values = json!({"image": {"repository": repository, "tag": tag}, "settings": settings});
        let args = [
            "upgrade",
            "--install",
            "podfence",
            &format!("{tree}/artifacts/chart"),
            "--create-namespace",
            "--values=-",
        ];
        helm(&args, &values, &self.cluster.kubeconfig("admin")).exits(0);
        self.wait_for_rollout();
    }

    fn wait_for_rollout(&self) {
        self.kubectl(&["-n", NAMESPACE, "rollout", "status", "deployment/podfence", "--timeout=10m"]);
        self.wait_for_replicas(2);
    }

    fn wait_for_replicas(&self, count: usize) {
        let replicas = || self.cluster.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
        for replica in eventually_within(PATIENCE, "the replicas", || when(replicas(), |all| all.len() == count)) {
            assert_eq!(replica["status"]["containerStatuses"][0]["restartCount"], 0, "{replica}");
        }
    }

    fn uninstall(&self) {
        helm(&["uninstall", "podfence"], &Value::Null, &self.cluster.kubeconfig("admin")).exits(0);
        self.wait_for_replicas(0);
    }

    fn wait_until_it_enforces(&self) {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/podfence";
        let policy = || self.cluster.api.get(path).ok()["webhooks"][0]["failurePolicy"].clone();
        eventually_within(PATIENCE, "the webhooks", || when(policy(), |policy| policy == "Fail"));
        let intruder = pod("other", "intruder", json!({"tolerations": [{"operator": "Exists"}]}));
        let refusal = || when(self.cluster.api.dry_run(&intruder), |response| !response.is_ok());
        eventually_within(PATIENCE, "a refusal", refusal).refused("exclusive pool \"blue\"");
    }

    /// Once its kubelet has started or failed it.
    fn status_of(&self, pod: &Value) -> Value {
        let status = || self.cluster.api.get(&path_of(pod)).ok()["status"].take();
        eventually_within(PATIENCE, "the kubelet", || when(status(), |status| status["phase"] != "Pending"))
    }

    fn bind(&self, pod: &Value) {
        let binding =
            json!({"apiVersion": "v1", "kind": "Binding", "metadata": pod["metadata"], "target": {"name": "n1"}});
        self.cluster.api.create(pod).ok();
        self.cluster.api.create(&binding).ok();
    }

    /// Creates Pods all through `job`. None may fail, and all are placed until `job` says otherwise.
    fn while_creating_pods(&self, job: impl FnOnce(&AtomicBool)) {
        let (api, is_up, (running, ended)) = (&self.cluster.api, &AtomicBool::new(true), channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut count = 0;
                while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                    let created = api.create(&unscheduled("blue", &format!("stream-{count}"))).ok();
                    assert!(created["spec"]["nodeSelector"]["pool"] == "blue" || !is_up.load(Ordering::SeqCst));
                    api.send("DELETE", &path_of(&created), "").ok();
                    count += 1;
                }
                assert!(count > 0);
                eprintln!("{count} Pods were created meanwhile");
            });
            let _until_the_end = running;
            job(is_up);
        });
    }
}

#[test]
fn podfence_on_a_real_node() {
    let (site, current) = (Site::start(), root().display().to_string());
    let api = &site.cluster.api;
    site.kubectl(&["label", "node", "n1", "pool=blue"]);
    for name in ["blue", "other"] {
        site.cluster.store(&namespace(name, json!({})));
        eventually_within(PATIENCE, "its service account", || {
            when(api.dry_run(&unscheduled(name, "a")), Response::is_ok)
        });
    }

    eprintln!("installing");
    let mut reserving = settings();
    reserving["pools"][0]["reservedLabel"] = "pool".into();
    site.deploy(&current, "current", &reserving);
    site.wait_until_it_enforces();
    let placed = api.create(&pod("blue", "placed", json!({"containers": [{"name": "app", "image": SLEEPER}]}))).ok();
    assert_eq!([&placed["spec"]["nodeSelector"]["pool"], &site.status_of(&placed)["phase"]], ["blue", "Running"]);

    eprintln!("binding past the scheduler");
    let (member, intruder) = (unscheduled("blue", "bound"), unscheduled("other", "bound"));
    [&member, &intruder].into_iter().for_each(|pod| site.bind(pod));
    let failed = site.status_of(&intruder);
    assert_eq!(
        [&failed["phase"], &failed["reason"], &site.status_of(&member)["phase"]],
        ["Failed", "NodeAffinity", "Running"]
    );
    site.uninstall();

    eprintln!("installing the last release");
    site.deploy(&std::env::var("PREVIOUS").expect("PREVIOUS"), "previous", &settings());
    site.wait_until_it_enforces();
    site.while_creating_pods(|is_up| {
        eprintln!("upgrading");
        site.deploy(&current, "current", &settings());
        let (kubeconfig, settings) = (site.cluster.kubeconfig("admin"), settings().to_string());
        let verify =
            ["audit", "--verify", "--ignore=untainted,unsatisfiable", "-n", "blue", "--kubeconfig", &kubeconfig];
        // The last old replica may have had the last word on the webhooks, until a new one looks again.
        let verify = || podfence(&[&verify[..], &["--settings-json", &settings]].concat());
        eventually("the new webhooks", || when(verify().stdout, |report| !report.contains("in webhook.rules")));
        verify().exits(0);

        eprintln!("restarting");
        site.kubectl(&["-n", NAMESPACE, "rollout", "restart", "deployment/podfence"]);
        site.wait_for_rollout();

        eprintln!("uninstalling");
        is_up.store(false, Ordering::SeqCst);
        site.uninstall();
    });
}

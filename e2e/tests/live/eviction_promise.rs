//! Whatever happens to a run, it never takes a Ready Pod from a workload that is short of one.
//!
//! Every run reaches the API server through a proxy of its own, which injects the faults. The proxies count a
//! workload's Ready Pods just before they pass an eviction on, so the promise is checked at each moment that matters.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use podfence_e2e::{
    cli,
    cluster::Cluster,
    http::{Client, Response},
    items,
    objects::{merged, namespace, workload},
    process::{Process, eventually, when},
    proxy,
    webhook::Server,
};
use serde_json::{Value, json};

const SEEDS: u64 = 8;
const ROUNDS: usize = 3;
const SETTINGS: &str =
    r#"{"plugins": [], "pools": [{"name": "all", "namespaces": ["app-*"], "nodeSelector": "env=prod"}]}"#;

/// Its name, and the labels of its Pods, say what it is like.
struct Workload {
    namespace: String,
    name: String,
    replicas: usize,
    /// What its budget allows to be unavailable.
    budget: Option<usize>,
}

#[derive(Debug, Default)]
struct Record {
    breaches: Vec<String>,
    ready_pods_taken: usize,
    unready_pods_taken: usize,
    unclear_answers: usize,
    kills: usize,
}

#[derive(Clone)]
struct Witness {
    api: Client,
    record: Arc<Mutex<Record>>,
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = items(&pod["status"]["conditions"]).iter();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

impl Witness {
    fn pass_on_eviction(&self, path: &str, body: &str) -> Response {
        let mut record = self.record.lock().unwrap();
        let (collection, name) = path.trim_end_matches("/eviction").rsplit_once('/').unwrap();
        let (pods, response) = (self.api.list(collection), self.api.send("POST", path, body));
        let Some(pod) = pods.iter().find(|pod| pod["metadata"]["name"] == name).filter(|_| response.is_ok()) else {
            return response;
        };
        let labels = &pod["metadata"]["labels"];
        let ready = pods.iter().filter(|it| it["metadata"]["labels"]["app"] == labels["app"] && is_ready(it)).count();
        let wanted: usize = labels["replicas"].as_str().unwrap().parse().unwrap();
        *if is_ready(pod) { &mut record.ready_pods_taken } else { &mut record.unready_pods_taken } += 1;
        if is_ready(pod) && ready < wanted {
            record.breaches.push(format!("{path} with {ready} of {wanted} Ready"));
        }
        response
    }

    fn faulty_proxy(self, mut random: Rng) -> String {
        let failure = |code| proxy::failure(code, "Timeout");
        proxy::serve(move |method, path, body| {
            let is_eviction = path.ends_with("/eviction");
            let pass_on = {
                let (witness, [method, path, body]) = (self.clone(), [method, path, body].map(String::from));
                move || match is_eviction {
                    true => witness.pass_on_eviction(&path, &body),
                    false => witness.api.send(&method, &path, &body),
                }
            };
            let is_write = is_eviction || method == "PUT";
            let (fault, delay) =
                (random.usize(..if is_write { 8 } else { 400 }), Duration::from_millis(random.u64(..1500)));
            self.record.lock().unwrap().unclear_answers += usize::from(is_eviction && fault < 4);
            match fault {
                0 => failure(500),
                1 | 2 => {
                    pass_on();
                    if fault == 1 { failure(504) } else { proxy::reply(0, "") }
                }
                3 => {
                    thread::spawn(move || (thread::sleep(delay), pass_on()));
                    failure(504)
                }
                4 => (thread::sleep(delay), pass_on()).1,
                5 => (pass_on(), thread::sleep(delay)).0,
                _ => pass_on(),
            }
        })
    }
}

/// Two workloads share a namespace, and so a Lease. All Pods start on the wrong Node, and some are not Ready.
fn drift(cluster: &Cluster, seed: u64) -> Vec<Workload> {
    let (mut random, namespace_name) = (Rng::with_seed(seed), format!("app-{seed}"));
    cluster.store(&namespace(&namespace_name, json!({})));
    let workloads = ["first", "second"].map(|name| {
        let (replicas, budget) =
            (random.usize(1..=4), random.choice([None, None, None, Some(0), Some(1), Some(2)]).unwrap());
        let kind = random.choice(["Deployment", "StatefulSet"]).unwrap();
        let labels = json!({"replicas": replicas.to_string(), "replacements": random.choice(["come", "never"])});
        let spec = json!({
            "replicas": replicas,
            "podManagementPolicy": (kind == "StatefulSet").then_some("Parallel"),
            "template": {"metadata": {"labels": labels}},
        });
        let object = workload(kind, &namespace_name, name, json!({"terminationGracePeriodSeconds": 0}));
        cluster.store(&merged(object, json!({"spec": spec})));
        if let Some(most) = budget {
            cluster.store(&json!({
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": {"name": name, "namespace": namespace_name},
                "spec": {"maxUnavailable": most, "selector": {"matchLabels": {"app": name}}},
            }));
        }
        Workload { namespace: namespace_name.clone(), name: name.into(), replicas, budget }
    });
    let pods = cluster.bound_pods(&namespace_name, workloads.iter().map(|it| it.replicas).sum());
    pods.iter().filter(|_| random.usize(..5) > 0).for_each(|pod| cluster.mark_ready(pod));
    workloads.into()
}

fn evict(kubeconfig: &str, namespace: &str, patience: &str) -> Process {
    let flags =
        ["--kubeconfig", kubeconfig, "--settings-json", SETTINGS, "-n", namespace, "--replacement-timeout", patience];
    Process::start(cli::command(&["audit", "--evict", "--yes"]).args(flags))
}

fn runs_under_faults(cluster: &Cluster, witness: &Witness, seed: u64) {
    let mut random = Rng::with_seed(seed);
    for round in 0..ROUNDS {
        let start = |index| {
            let url = witness.clone().faulty_proxy(random.fork());
            evict(&cluster.kubeconfig_for(&format!("{seed}-{round}-{index}"), &url), &format!("app-{seed}"), "2")
        };
        let mut runs: Vec<_> = (0..1 + (seed as usize + round) % 3).map(start).collect();
        if random.bool() {
            thread::sleep(Duration::from_millis(random.u64(..2500)));
            witness.record.lock().unwrap().kills += usize::from(runs[0].is_running());
            runs.remove(0).kill();
        }
        for run in &mut runs {
            assert!(matches!(run.wait(), Some(0..=2)), "{}", run.log());
        }
    }
}

/// Now and then starts a Pod on the right Node, unless its workload's replacements never come.
fn start_some_replacements(api: &Client, is_over: &AtomicBool) {
    let (mut random, status) =
        (Rng::with_seed(0), json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    while !is_over.load(Ordering::SeqCst) {
        let pods = api.list("/api/v1/pods?labelSelector=replacements=come&fieldSelector=spec.nodeName=right");
        for pod in pods.iter().filter(|pod| !is_ready(pod) && random.bool()) {
            let [within, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
            api.patch(&format!("/api/v1/namespaces/{within}/pods/{name}/status"), &status);
        }
        thread::sleep(Duration::from_millis(300));
    }
}

#[test]
fn no_fault_costs_a_second_pod_and_every_pod_gets_home() {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    cluster.add_node("wrong", json!({"env": "dev"}), json!([]));
    let workloads: Vec<_> = (0..SEEDS).flat_map(|seed| drift(&cluster, seed)).collect();
    cluster.add_node("right", json!({"env": "prod"}), json!([]));
    let _server = Server::start(&cluster, &serde_json::from_str(SETTINGS).unwrap(), &[]).register(&cluster);
    let (cluster, is_over) = (&cluster, AtomicBool::new(false));
    let witness = &Witness { api: cluster.api.clone(), record: Arc::default() };

    thread::scope(|scope| {
        scope.spawn(|| start_some_replacements(&witness.api, &is_over));
        let seeds: Vec<_> =
            (0..SEEDS).map(|seed| scope.spawn(move || runs_under_faults(cluster, witness, seed))).collect();
        let results: Vec<_> = seeds.into_iter().map(|seed| seed.join()).collect();
        is_over.store(true, Ordering::SeqCst);
        assert!(results.iter().all(Result::is_ok));
    });
    let nodes_of = |it: &Workload| {
        let pods = cluster.api.list(&format!("/api/v1/namespaces/{}/pods?labelSelector=app={}", it.namespace, it.name));
        pods.iter().filter(|pod| is_ready(pod)).map(|pod| pod["spec"]["nodeName"].clone()).collect::<Vec<_>>()
    };
    assert!(workloads.iter().any(|it| nodes_of(it).len() < it.replicas), "no replacement was withheld");

    // From here on every Pod comes up, and one run without faults finishes the job.
    cluster.with_kubelets(|| {
        let is_whole = |it: &Workload| nodes_of(it).len() == it.replicas;
        eventually("whole workloads", || when(workloads.iter().all(is_whole), |whole| *whole));
        let kubeconfig = cluster.kubeconfig("admin");
        let mut runs: Vec<_> = (0..SEEDS).map(|seed| evict(&kubeconfig, &format!("app-{seed}"), "60")).collect();
        runs.iter_mut().for_each(|run| assert!(matches!(run.wait(), Some(0 | 1)), "{}", run.log()));
        eventually("whole workloads", || when(workloads.iter().all(is_whole), |whole| *whole));
    });
    for it in workloads.iter().filter(|it| it.budget != Some(0)) {
        assert_eq!(nodes_of(it), vec![json!("right"); it.replicas], "{}/{}", it.namespace, it.name);
    }
    let record = witness.record.lock().unwrap();
    eprintln!("{record:?}");
    assert_eq!(record.breaches, [""; 0]);
    assert!(
        record.ready_pods_taken > 4 && record.unready_pods_taken > 0 && record.unclear_answers > 2 && record.kills > 0
    );
}

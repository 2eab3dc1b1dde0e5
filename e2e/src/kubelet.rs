//! Runs the Pods of podfence's own namespace as processes, behind their Service.
//!
//! Each gets its container's arguments, a token of its service account, and a loopback address of its own.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex,
        mpsc::{RecvTimeoutError, Sender, channel},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    Scratch, cli,
    cluster::{Cluster, kubeconfig, mark_ready},
    http::Client,
    items,
    process::Process,
    relay::Relay,
};

pub const NAMESPACE: &str = "podfence-system";
/// For the API server. With this, a Service's address is on loopback.
pub const SERVICE_RANGE: &str = "--service-cluster-ip-range=127.77.0.0/16";

pub struct Kubelet {
    pub service: Relay,
    log: Arc<Mutex<String>>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Container {
    process: Process,
    address: String,
    is_ready: bool,
    is_stopping: bool,
}

struct State {
    api: Client,
    probes: Client,
    authority: String,
    scratch: Scratch,
    containers: HashMap<String, Container>,
    service: Relay,
    /// The addresses that the Service has had.
    routed: HashSet<String>,
}

impl Kubelet {
    pub fn start(cluster: &Cluster) -> Self {
        let (api, (running, ended)) = (cluster.api.as_user("bypass"), channel());
        let (probes, authority) = (cluster.api.clone(), cluster.scratch.path("ca.crt"));
        let (service, log) = (Relay::default(), Arc::<Mutex<String>>::default());
        let (relay, collected) = (service.clone(), log.clone());
        let thread = thread::spawn(move || {
            let mut state = State {
                api,
                probes,
                authority,
                scratch: Scratch::default(),
                containers: HashMap::new(),
                service: relay,
                routed: HashSet::new(),
            };
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                state.sync();
                *collected.lock().expect("the log") = state.containers.values().map(|it| it.process.log()).collect();
            }
        });
        Self { service, log, running: Some((running, thread)) }
    }

    /// Of all the containers that run.
    pub fn log(&self) -> String {
        self.log.lock().expect("the log").clone()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.running.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

impl State {
    fn sync(&mut self) {
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        for pod in self.api.list(&pods).iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let name = pod["metadata"]["name"].as_str().expect("a name");
            let is_deleted = pod["metadata"]["deletionTimestamp"].is_string();
            let is_running = self.containers.get_mut(name).is_some_and(|container| container.process.is_running());
            match self.containers.get_mut(name) {
                None if !is_deleted => self.run(name, pod),
                Some(container) if is_running && is_deleted && !container.is_stopping => {
                    container.process.terminate();
                    container.is_stopping = true;
                }
                Some(container) if is_running => {
                    self.probes.url = format!("http://{}:8080", container.address);
                    if !container.is_ready && self.probes.get("/readyz").is_ok() {
                        container.is_ready = true;
                        self.api
                            .patch(&format!("{pods}/{name}/status"), &json!({"status": {"podIP": container.address}}));
                        self.route();
                        mark_ready(&self.api, pod);
                    }
                }
                Some(container) if !is_deleted => {
                    eprintln!("restarting {name}: {}", container.process.log());
                    self.containers.remove(name);
                }
                _ => _ = self.api.send("DELETE", &format!("{pods}/{name}?gracePeriodSeconds=0"), ""),
            }
        }
        self.route();
    }

    fn run(&mut self, name: &str, pod: &Value) {
        let account = pod["spec"]["serviceAccountName"].as_str().expect("a service account");
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token");
        let token = self.api.post(&path, &json!({"spec": {}})).ok()["status"]["token"].take();
        let config =
            self.scratch.write(name, kubeconfig(&self.api.url, &self.authority, token.as_str().expect("a token")));
        let address = format!("127.78.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
        let args = items(&pod["spec"]["containers"][0]["args"]).iter().filter_map(Value::as_str);
        let mut command = cli::command(&[]);
        command.args(args.map(|arg| arg.replace("$(POD_IP)", &address))).env("KUBECONFIG", config);
        let container =
            Container { process: Process::start(&mut command), address, is_ready: false, is_stopping: false };
        self.containers.insert(name.into(), container);
    }

    fn route(&mut self) {
        let service = self.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/services")).pop();
        if let Some(spec) = service.as_ref().map(|service| &service["spec"]) {
            let address = format!("{}:{}", spec["clusterIP"].as_str().expect("an address"), spec["ports"][0]["port"]);
            if self.routed.insert(address.clone()) {
                self.service.listen(&address);
            }
        }
        let ready = self.containers.values().filter(|it| service.is_some() && it.is_ready && !it.is_stopping);
        let ready = ready.map(|container| format!("{}:8443", container.address).parse().expect("an address")).collect();
        *self.service.backends.lock().expect("the backends") = ready;
    }
}

//! A real control plane on loopback. There is no kubelet: Nodes are plain objects.

use std::{
    process::Command,
    sync::{
        LazyLock,
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    Scratch,
    http::{Client, Response, path_of},
    objects::{creating, merged},
    pki::Authority,
    process::{Process, eventually, free_port, when},
};

/// `bypass` is never sent to a webhook, and so can store what the policy would refuse. `tenant` may do
/// anything, but is not in `system:masters`. `nobody` and `batch` have only what a test grants.
const USERS: &str = "admin,admin,1,system:masters\nbypass,bypass,2,system:masters\ntenant,tenant,3\nnobody,nobody,4\n\
    kubelet,system:node:n1,5,\"system:nodes,system:masters\"\nmanager,system:kube-controller-manager,6,system:masters\n\
    scheduler,system:kube-scheduler,7\nbatch,batch,8\n";

/// Where Pods look for the API server.
pub const KUBERNETES_SERVICE: &str = "10.0.0.1";
/// For the API server, if Pods are to get their tokens.
pub const SERVICE_ACCOUNTS: &str = "--enable-admission-plugins=ServiceAccount";

/// What the manual tells users to dump.
pub const DUMP: &str = "ns,nodes,pods,pv,pvc,sc,deploy,rs,sts,ds,cj,jobs,rc,runtimeclass";

/// That of the kube-apiserver on `PATH`, such as `v1.36.2`.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let printed = crate::cli::finish(Command::new("kube-apiserver").arg("--version"), "").exits(0).stdout;
        printed.trim().trim_start_matches("Kubernetes ").into()
    });
    &VERSION
}

pub fn minor_version() -> u32 {
    version().split('.').nth(1).and_then(|minor| minor.parse().ok()).expect("a version such as v1.36.2")
}

pub struct Cluster {
    pub api: Client,
    pub authority: Authority,
    pub scratch: Scratch,
    pub etcd_url: String,
    processes: Vec<Process>,
    first: ApiServer,
}

pub struct ApiServer {
    command: Command,
    process: Process,
    pub api: Client,
}

impl Cluster {
    pub fn start(flags: &[&str]) -> Self {
        let (scratch, authority) = (Scratch::default(), Authority::default());
        authority.issue().save(&scratch);
        scratch.write("ca.crt", &authority.pem);
        scratch.write("tokens.csv", USERS);
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::start(
            Command::new("etcd").args(["--unsafe-no-fsync", "--data-dir", &scratch.path("etcd")]).args([
                "--listen-client-urls",
                &etcd_url,
                "--advertise-client-urls",
                &etcd_url,
                "--listen-peer-urls",
                &peer_url,
            ]),
        );
        let first = ApiServer::start(&scratch, &authority, &etcd_url, flags);
        let cluster = Self { api: first.api.clone(), authority, scratch, etcd_url, processes: vec![etcd], first };
        cluster.bind("tenant", "cluster-admin");
        cluster
    }

    /// On the same etcd, so both answer for the same objects.
    pub fn another_api_server(&self, flags: &[&str]) -> ApiServer {
        ApiServer::start(&self.scratch, &self.authority, &self.etcd_url, flags)
    }

    /// One with the built-in plugins on, which calls no webhook.
    pub fn upstream(&self, plugins: &str, configuration: &Value) -> ApiServer {
        let file = json!({
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "AdmissionConfiguration",
            "plugins": configuration,
        });
        self.another_api_server(&[
            &format!("--enable-admission-plugins={plugins}"),
            "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook",
            &format!("--admission-control-config-file={}", self.scratch.write("admission.json", file.to_string())),
        ])
    }

    pub fn api_server(&mut self) -> &mut ApiServer {
        &mut self.first
    }

    pub fn start_controllers(&mut self) {
        let [scheduler, manager] =
            ["scheduler", "manager"].map(|user| format!("--kubeconfig={}", self.kubeconfig(user)));
        let common = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"];
        // Not node-lifecycle, which would taint Nodes that have no kubelet.
        let controllers = "--controllers=deployment,replicaset,daemonset,statefulset,job,disruption,ephemeral-volume,garbagecollector,resourcequota,clusterrole-aggregation,validatingadmissionpolicy-status-controller";
        self.processes.push(Process::start(Command::new("kube-scheduler").arg(scheduler).args(common)));
        self.processes
            .push(Process::start(Command::new("kube-controller-manager").arg(manager).args(common).arg(controllers)));
    }

    /// One more, for the Pods whose `schedulerName` is `batch`. It binds as that user, with a scheduler's usual rights.
    pub fn start_batch_scheduler(&mut self) {
        ["system:kube-scheduler", "system:volume-scheduler"].iter().for_each(|role| self.bind("batch", role));
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig("batch")},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": "batch"}],
        });
        let file = self.scratch.write("batch.json", configuration.to_string());
        self.processes.push(Process::start(Command::new("kube-scheduler").args([
            "--secure-port=0",
            "--config",
            &file,
        ])));
    }

    /// For an API server that is to log every request of the user `nobody` to `log`.
    pub fn flags_to_log_requests(log: &Scratch) -> [String; 2] {
        let rules =
            json!([{"level": "Metadata", "users": ["nobody"], "omitStages": ["ResponseStarted", "ResponseComplete"]}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        [
            format!("--audit-policy-file={}", log.write("policy.json", policy.to_string())),
            format!("--audit-log-path={}", log.path("requests")),
        ]
    }

    /// The verb of each of those so far.
    pub fn logged_verbs(log: &Scratch) -> Vec<String> {
        let text = std::fs::read_to_string(log.path("requests")).unwrap_or_default();
        text.lines()
            .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["verb"].as_str()?.to_owned()))
            .collect()
    }

    pub fn kubeconfig(&self, user: &str) -> String {
        self.write_kubeconfig(user, user, &self.api.url)
    }

    pub fn kubeconfig_of_account(&self, namespace: &str, account: &str) -> String {
        self.write_kubeconfig(account, &self.api.token_of(namespace, account), &self.api.url)
    }

    /// For the administrator, through another address.
    pub fn kubeconfig_for(&self, name: &str, url: &str) -> String {
        self.write_kubeconfig(name, "admin", url)
    }

    fn write_kubeconfig(&self, name: &str, user: &str, url: &str) -> String {
        self.scratch.write(&format!("{name}.kubeconfig"), kubeconfig(url, &self.scratch.path("ca.crt"), user))
    }

    pub fn kubectl(&self, args: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command
            .args(["--kubeconfig", &self.kubeconfig("admin"), "--cache-dir", &self.scratch.path("cache")])
            .args(args);
        command
    }

    pub fn bind(&self, user: &str, role: &str) {
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": format!("{user}-{role}")},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.api.create(&binding).ok();
    }

    /// Gives `user` these RBAC rules in one namespace, or else in the whole cluster, and waits until they count.
    pub fn grant(&self, user: &str, namespace: Option<&str>, rules: Value) {
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let object = |kind: &str, rest| {
            let metadata = json!({"name": user, "namespace": namespace});
            merged(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata}), rest)
        };
        self.replace(&object(kind, json!({"rules": rules})));
        let binding = json!({"roleRef": {"kind": kind, "name": user}, "subjects": [{"kind": "User", "name": user}]});
        self.replace(&object(&format!("{kind}Binding"), binding));
        let first = |list: &str| &rules[0][list][0];
        let attributes = json!({"group": first("apiGroups"), "resource": first("resources"), "verb": first("verbs"), "namespace": namespace});
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let ask = || self.api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).ok();
        eventually("the right", || when(ask(), |answer| answer["status"]["allowed"] == true));
    }

    /// Stores an object without asking any webhook.
    #[track_caller]
    pub fn store(&self, object: &Value) -> Value {
        self.api.as_user("bypass").create(object).ok()
    }

    /// The same, in place of any object of its name.
    #[track_caller]
    pub fn replace(&self, object: &Value) {
        self.api.as_user("bypass").replace(object);
    }

    /// The request to create a Pod, with the defaults and managed fields that the API server adds.
    #[track_caller]
    pub fn request_for(&self, pod: &Value) -> Value {
        creating(&merged(self.api.dry_run(pod).ok(), json!({"status": null})))
    }

    pub fn add_node(&self, name: &str, labels: Value, taints: Value) {
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000", "example.com/gpu": "1000"});
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "status": {"allocatable": room, "capacity": room},
        });
        // This also drops the not-ready taint that every new Node gets.
        self.api.patch(&path_of(&self.store(&node)), &json!({"spec": {"taints": taints}})).ok();
    }

    /// Waits until a namespace has exactly `count` Pods that are not terminating, all of them bound.
    #[track_caller]
    pub fn bound_pods(&self, namespace: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} bound Pods in {namespace}"), || {
            let mut pods = self.api.list(&format!("/api/v1/namespaces/{namespace}/pods"));
            pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
            if (pods.len(), bound) == (count, count) {
                Ok(pods)
            } else {
                Err(format!("{bound} of {} bound", pods.len()))
            }
        })
    }

    /// What a kubelet would report.
    pub fn mark_ready(&self, pod: &Value) {
        mark_ready(&self.api, pod).ok();
    }

    /// During `job`, bound Pods become Ready and terminating ones go away.
    pub fn with_kubelets<T>(&self, job: impl FnOnce() -> T) -> T {
        let ((running, ended), api) = (channel::<()>(), self.api.clone());
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                    for pod in api.list("/api/v1/pods").iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
                        if pod["metadata"]["deletionTimestamp"].is_string() {
                            api.send("DELETE", &format!("{}?gracePeriodSeconds=0", pod_path(pod)), "");
                        } else if pod["status"]["phase"] != "Running" {
                            mark_ready(&api, pod);
                        }
                    }
                }
            });
            let _until_the_end = running;
            job()
        })
    }
}

pub fn kubeconfig(url: &str, authority: &str, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    });
    config.to_string()
}

pub(crate) fn mark_ready(api: &Client, pod: &Value) -> Response {
    let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    api.patch(&format!("{}/status", pod_path(pod)), &status)
}

fn pod_path(pod: &Value) -> String {
    let text = |key: &str| pod["metadata"][key].as_str().unwrap_or_default();
    format!("/api/v1/namespaces/{}/pods/{}", text("namespace"), text("name"))
}

/// The Nodes of some Pods, sorted.
pub fn nodes_of(pods: &[Value]) -> Vec<&str> {
    let mut nodes: Vec<_> = pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    nodes.sort_unstable();
    nodes
}

impl ApiServer {
    fn start(scratch: &Scratch, authority: &Authority, etcd_url: &str, flags: &[&str]) -> Self {
        let (port, key) = (free_port(), scratch.path("tls.key"));
        let mut command = Command::new("kube-apiserver");
        command
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
            .args(
                flags
                    .iter()
                    .all(|flag| !flag.starts_with("--authorization-mode"))
                    .then_some("--authorization-mode=RBAC"),
            )
            .args((!flags.contains(&SERVICE_ACCOUNTS)).then_some("--disable-admission-plugins=ServiceAccount"))
            .args(["--allow-privileged", "--feature-gates=ImageVolume=true"])
            .args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"])
            .args(["--service-account-key-file", &scratch.path("tls.crt"), "--service-account-signing-key-file", &key])
            .args(["--tls-cert-file", &scratch.path("tls.crt"), "--tls-private-key-file", &key])
            .args(["--token-auth-file", &scratch.path("tokens.csv"), "--etcd-servers", etcd_url])
            .args(["--secure-port", &port.to_string()])
            .args(flags);
        let api = Client::new(format!("https://127.0.0.1:{port}"), authority, None).as_user("admin");
        let mut server = Self { process: Process::start(&mut command), command, api };
        server.wait_until_ready();
        server
    }

    pub fn stop(&mut self) {
        self.process.kill();
    }

    /// It keeps its connections, and says nothing on them.
    pub fn hang_while(&self, wait: impl FnOnce()) {
        self.process.signal("STOP");
        wait();
        self.process.signal("CONT");
    }

    pub fn resume(&mut self) {
        self.process = Process::start(&mut self.command);
        self.wait_until_ready();
    }

    fn wait_until_ready(&mut self) {
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            self.process.until(|| when(self.api.get(path), Response::is_ok));
        }
    }
}

//! Seeded Pods, Namespaces, pools and Nodes. They draw on few names, so that they often collide.

use serde_json::{Value, json};

use crate::objects::{self, DEFAULTS, SELECTOR, WHITELIST, ZONE, requiring};

const LABELS: [(&str, [&str; 3]); 4] = [
    ("env", ["prod", "dev", ""]),
    ("example.com/disk", ["ssd", "hdd", "nvme"]),
    ("cores", ["4", "8", "16"]),
    (ZONE, ["a", "b", "c"]),
];
const TAINT_KEYS: [&str; 6] =
    ["team", "team", "spot", "nvidia.com/gpu", "node.kubernetes.io/memory-pressure", "node.kubernetes.io/not-ready"];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// A cluster needs these for generated Pods and pools.
pub const RUNTIME_CLASSES: [&str; 2] = ["gvisor", "kata"];

pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    fn some(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(least..=most)).map(|_| make(self)).collect()
    }

    /// Each label is there once in `odds`.
    pub fn labels(&mut self, odds: u32) -> Value {
        let present: Vec<_> = LABELS.into_iter().filter(|_| self.one_in(odds)).collect();
        present.into_iter().map(|(key, values)| (key, self.pick(&values))).collect()
    }

    pub fn selector_text(&mut self, odds: u32) -> String {
        let (labels, equals) = (self.labels(odds), self.pick(&["=", " = "]));
        let pairs = labels
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{key}{equals}{}", value.as_str().unwrap_or("")));
        pairs.collect::<Vec<_>>().join(",")
    }

    pub fn toleration(&mut self) -> Value {
        let mut toleration = match self.0.u32(..20) {
            0 => json!({"operator": "Exists"}),
            1..=9 => json!({"key": self.pick(&TAINT_KEYS), "operator": "Exists"}),
            10..=15 => {
                json!({"key": self.pick(&TAINT_KEYS), "operator": "Equal", "value": self.pick(&["blue", "red"])})
            }
            _ => json!({"key": self.pick(&TAINT_KEYS), "value": self.pick(&["blue", "red"])}),
        };
        if !self.one_in(3) {
            toleration["effect"] = self.pick(&EFFECTS).into();
        }
        if toleration["effect"] == "NoExecute" && self.one_in(2) {
            toleration["tolerationSeconds"] = self.pick(&[0, 60, 300, 600]).into();
        }
        toleration
    }

    pub fn tolerations(&mut self, most: usize) -> Value {
        self.some(0, most, Self::toleration)
    }

    /// Most cover what Kubernetes adds by itself; otherwise nearly every Pod would be refused.
    pub fn whitelist(&mut self) -> Value {
        let keys = TAINT_KEYS.into_iter().skip(1).chain(["node.kubernetes.io/unreachable", "example.com/fpga"]);
        let broad: Vec<_> =
            keys.filter(|_| !self.one_in(16)).map(|key| json!({"key": key, "operator": "Exists"})).collect();
        broad.into_iter().chain(crate::items(&self.tolerations(3)).to_vec()).collect()
    }

    pub fn namespace(&mut self, name: &str) -> Value {
        let odd = [
            "",
            "null",
            "[]",
            "{",
            "[{\"KEY\":\"team\",\"Operator\":\"Exists\"}]",
            "[{\"key\":\"team\",\"operator\":\"Equals\"}]",
            "[null]",
        ];
        let usual = [
            (SELECTOR, self.selector_text(3)),
            (DEFAULTS, self.tolerations(3).to_string()),
            (WHITELIST, self.whitelist().to_string()),
        ];
        let annotations = usual.into_iter().filter_map(|(key, usual)| match self.0.u32(..12) {
            0..=3 => None,
            4 => Some((key, self.pick(&odd).to_owned())),
            _ => Some((key, usual)),
        });
        objects::namespace(name, annotations.collect())
    }

    fn resources(&mut self) -> Value {
        match self.0.u32(..8) {
            0 => json!({"requests": {"cpu": self.pick(&["0", "100m", "100u", "1"])}}),
            1 => json!({"limits": {"memory": self.pick(&["0", "64Mi", "1e3"])}}),
            2 => json!({"limits": {self.pick(&["nvidia.com/gpu", "example.com/fpga"]): self.pick(&["0", "1"])}}),
            3 => json!({"requests": {"ephemeral-storage": "1Gi"}}),
            _ => json!({}),
        }
    }

    pub fn image(&mut self) -> &'static str {
        self.pick(&["app:1", "app:2", "app", "app:latest", "localhost:5000/app", "localhost:5000/app:3"])
    }

    fn containers(&mut self, prefix: &str, least: usize) -> Value {
        let mut index = 0;
        self.some(least, 2, |random| {
            index += 1;
            let container =
                json!({"name": format!("{prefix}-{index}"), "image": random.image(), "resources": random.resources()});
            objects::merged(
                container,
                json!({"imagePullPolicy": random.pick(&[None, Some("Always"), Some("IfNotPresent"), Some("Never")])}),
            )
        })
    }

    fn requirement(&mut self) -> Value {
        let (key, values) = self.pick(&LABELS);
        match self.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": key, "operator": operator, "values": [self.pick(&values), self.pick(&values)]})
            }
            operator @ ("Gt" | "Lt") => {
                json!({"key": "cores", "operator": operator, "values": [self.pick(&["4", "8", "12"])]})
            }
            operator => json!({"key": key, "operator": operator}),
        }
    }

    fn term(&mut self) -> Value {
        match self.one_in(8) {
            true => {
                json!({
                    "matchFields": [{"key": "metadata.name", "operator": self.pick(&["In", "NotIn"]), "values": ["n1"]}],
                })
            }
            false => json!({"matchExpressions": self.some(1, 2, Self::requirement)}),
        }
    }

    pub fn pod(&mut self, namespace: &str, name: &str) -> Value {
        let mut spec = json!({
            "containers": self.containers("app", 1),
            "initContainers": self.containers("init", 0),
            "nodeSelector": self.labels(8),
            "tolerations": self.tolerations(4),
        });
        if self.one_in(3) {
            spec["affinity"] =
                requiring(self.some(1, 3, |random| if random.one_in(10) { json!({}) } else { random.term() }));
        }
        if self.one_in(8) {
            spec["volumes"] = json!([{"name": "model", "image": {"reference": self.image()}}]);
        }
        if self.one_in(10) {
            spec["resources"] = json!({"requests": {"cpu": self.pick(&["0", "4"])}});
        }
        objects::pod(namespace, name, spec)
    }

    /// It may contradict itself, which the policy refuses at load.
    pub fn pool(&mut self, name: &str, members: &str) -> Value {
        let mut pool =
            json!({"name": name, "namespaces": [members], "nodeSelector": self.labels(8), "nodeAffinity": {}});
        if self.one_in(2) {
            pool["nodeAffinity"] = requiring(self.some(1, 3, Self::term))["nodeAffinity"].take();
        }
        if self.one_in(3) {
            pool["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"weight": 10, "preference": self.term()}]);
        }
        if self.one_in(3) {
            pool["zones"] = self.some(1, 2, |random| random.pick(&["a", "b", "c"]).into());
        }
        if self.one_in(2) {
            pool["taints"] = json!([{"key": "team", "value": name, "effect": self.pick(&["NoSchedule", "NoExecute"])}]);
            pool["exclusive"] = self.one_in(2).into();
        }
        pool
    }

    /// In any of its forms. Those with a list have `user` on it.
    pub fn guard(&mut self, user: &str) -> Value {
        let listed = json!({"trustedUsers": [user]});
        self.pick(&[
            Value::Null,
            json!(false),
            json!(true),
            json!({"trustedUsers": [user], "clusterWide": true}),
            listed,
        ])
    }

    /// Settings with a pool for all tenants, pools on request, allowed labels and exceptions. They may be invalid.
    pub fn tenant_settings(&mut self) -> Value {
        let own = "$(namespace.labels.tenant)";
        let taints = json!([{"key": "team", "value": own, "effect": self.pick(&["NoSchedule", "NoExecute"])}]);
        let mut pools = vec![json!({"name": "tenants", "namespaces": ["t-*"], "taints": taints, "exclusive": true})];
        if !self.one_in(4) {
            pools[0]["nodeSelector"] = json!({"team": own});
            pools[0]["reservedLabel"] = self.one_in(3).then_some("team").into();
        }
        for name in ["green", "gpu", "spot"] {
            let members = self.pick(&["t-*", "t-*", "*", "*-1"]);
            let mut pool = self.pool(name, members);
            if name != "green" && !self.one_in(4) {
                let key = if name == "gpu" { "nvidia.com/gpu" } else { "spot" };
                pool["taints"] = json!([{"key": key, "value": "blue", "effect": "NoSchedule"}]);
            }
            if name != "green" || self.one_in(2) {
                pool["onRequest"] = self.on_request(name, &pools);
            }
            self.close_the_fence(&mut pool);
            if !self.one_in(4) {
                pools.push(pool);
            }
        }
        let exceptions = ["first", "second"].map(|name| self.exception(name));
        json!({
            "podNodeSelector": {"clusterDefaultNodeSelector": self.labels(8)},
            "podTolerationRestriction": {"default": if self.one_in(3) { self.tolerations(2) } else { json!([]) }},
            "allowedNodeLabels": self.one_in(4).then_some(["env", "*/*"]),
            "allowedPriorityClasses": pools.iter().any(|it| it["allowedPriorityClasses"].is_array()).then_some(["high"]),
            "bindingGuard": self.guard("dev"),
            "pools": pools,
            "exceptions": exceptions[..self.0.usize(..=2)],
        })
    }

    /// The same, but now and then a guard or an exception is for the ServiceAccounts `ci-*` of each namespace.
    pub fn settings_with_accounts(&mut self) -> Value {
        const ACCOUNTS: &str = "system:serviceaccount:*:ci-*";
        let mut settings = self.tenant_settings();
        settings["bindingGuard"] = self.guard(ACCOUNTS);
        settings["namespaceGuard"] = if self.one_in(3) { self.guard(ACCOUNTS) } else { Value::Null };
        for exception in settings["exceptions"].as_array_mut().expect("a list") {
            if exception["users"].is_array() && self.one_in(2) {
                exception["users"] = json!([ACCOUNTS]);
            }
        }
        settings
    }

    /// Now and then: a reserved label, a taint that all tenants share, and classes.
    fn close_the_fence(&mut self, pool: &mut Value) {
        let name = pool["name"].clone();
        match self.0.u8(..10) {
            0 | 1 => {
                let key = self.pick(&["team", "owner"]);
                json_patch::merge(pool, &json!({"nodeSelector": {key: name}, "reservedLabel": key, "exclusive": true}));
            }
            2 | 3 if pool["taints"].is_array() => {
                json_patch::merge(
                    pool,
                    &json!({"nodeSelector": {"owner": "$(namespace.labels.tenant)"}, "exclusive": true}),
                );
            }
            4 => pool["runtimeClassName"] = self.pick(&RUNTIME_CLASSES).into(),
            5 => pool["allowedPriorityClasses"] = json!(["system-cluster-*"]),
            _ => {}
        }
    }

    fn on_request(&mut self, name: &str, earlier: &[Value]) -> Value {
        let replaced: Vec<_> = earlier.iter().filter(|_| self.one_in(3)).map(|pool| &pool["name"]).collect();
        json!({
            "resources": (name == "gpu").then(|| [self.pick(&["nvidia.com/gpu", "nvidia.com/*"])]),
            "resourceClaims": self.one_in(4),
            "podSelector": self.one_in(2).then(|| json!({"matchLabels": {"run": name}})),
            "replaces": replaced,
        })
    }

    fn exception(&mut self, name: &str) -> Value {
        let rules = ["placement", "placement", "tolerations", "tolerations", "nodeName", "imagePull", "priority"];
        let mut exception = json!({"name": name, "rules": [self.pick(&rules), self.pick(&rules)], "mode": self.pick(&["skip", "warn"])});
        let (key, condition) = self.pick(&[
            ("namespaces", json!(["*-2"])),
            ("namespaceSelector", json!({"matchLabels": {"tenant": "red"}})),
            ("users", json!(["ten*"])),
        ]);
        exception[key] = condition;
        if self.one_in(6) && key != "users" {
            exception["daemonSets"] = json!(["agent-*"]);
        }
        if self.one_in(2) {
            let any = json!({"matchExpressions": [{"key": "run", "operator": "Exists"}]});
            let one = json!({"matchLabels": {"run": self.pick(&["green", "gpu", "spot"])}});
            exception["podSelector"] = self.pick(&[any, one]);
        }
        exception
    }

    pub fn tenant_namespace(&mut self, name: &str) -> Value {
        let mut namespace = if self.one_in(3) { self.namespace(name) } else { objects::namespace(name, json!({})) };
        let tenant = if self.one_in(8) {
            self.pick(&[None, Some(""), Some("green")])
        } else {
            Some(self.pick(&["blue", "red"]))
        };
        namespace["metadata"]["labels"] = objects::merged(json!({}), json!({"tenant": tenant}));
        namespace
    }

    pub fn labelled_pod(&mut self, namespace: &str, name: &str) -> Value {
        let mut pod = self.pod(namespace, name);
        if self.one_in(2) {
            pod["spec"]["tolerations"] = self.tolerations(1);
        }
        if self.one_in(2) {
            pod["metadata"]["labels"] = json!({"run": self.pick(&["green", "gpu", "spot"])});
        }
        match self.0.u8(..16) {
            0 => pod["spec"]["runtimeClassName"] = self.pick(&RUNTIME_CLASSES).into(),
            1 | 2 => {
                pod["spec"]["priorityClassName"] =
                    self.pick(&["system-cluster-critical", "system-node-critical"]).into()
            }
            3 => pod["spec"]["resourceClaims"] = json!([{"name": "device", "resourceClaimName": "device"}]),
            4 => json_patch::merge(
                &mut pod["spec"],
                &json!({"nodeSelector": {"owner": self.pick(&["gpu", "spot", "blue"])}}),
            ),
            _ => {}
        }
        pod
    }

    /// Those of each pool of `settings` for two tenants, some of them mislabelled or untainted, and two of no pool.
    pub fn nodes_for(&mut self, settings: &Value) -> Vec<Value> {
        let for_tenant =
            |name| serde_json::from_str(&settings["pools"].to_string().replace("$(namespace.labels.tenant)", name));
        let pools: Vec<Value> =
            ["blue", "red"].map(for_tenant).into_iter().flat_map(|it: Result<Vec<_>, _>| it.expect("JSON")).collect();
        let node = |(index, pool): (usize, &Value)| {
            let labels = pool["nodeSelector"].as_object().cloned().unwrap_or_default();
            let spot = json!([{"key": "spot", "effect": self.pick(&["NoSchedule", "NoExecute"])}]);
            let taints = match self.0.u8(..8) {
                0 => json!([]),
                1 => spot,
                2 => json!(crate::items(&self.pick(&pools)["taints"])),
                _ => json!(crate::items(&pool["taints"])),
            };
            objects::merged(
                self.node(),
                json!({"metadata": {"name": format!("n{index}"), "labels": labels}, "spec": {"taints": taints}}),
            )
        };
        pools.iter().chain([&json!({}); 2]).enumerate().map(node).collect()
    }

    /// Pods and DaemonSets that try for the Nodes of `settings`.
    pub fn hostile(&mut self, namespace: &str, nodes: &[Value]) -> Value {
        let (target, other) = (self.pick(nodes), self.pick(nodes));
        let mut pod = if self.one_in(3) {
            self.labelled_pod(namespace, "app")
        } else {
            objects::pod(namespace, "app", json!({}))
        };
        let taints = [&target, &other].map(|node| crate::items(&node["spec"]["taints"]).to_vec());
        let everything = vec![json!({"operator": "Exists", "effect": self.pick(&["", "NoSchedule", "NoExecute"])})];
        let tolerations = self.pick(&[Vec::new(), taints[0].clone(), taints[0].clone(), taints.concat(), everything]);
        let selector = ["team", "owner"]
            .into_iter()
            .filter(|_| self.one_in(4))
            .map(|key| (key, target["metadata"]["labels"][key].clone()));
        let spec = json!({"tolerations": tolerations, "nodeSelector": selector.collect::<Value>(), "nodeName": self.one_in(6).then_some(&target["metadata"]["name"])});
        pod = objects::merged(
            pod,
            json!({"metadata": {"labels": {"run": self.pick(&[None, Some("green"), Some("gpu"), Some("spot")])}}, "spec": spec}),
        );
        if self.one_in(4) {
            pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": "1"}});
        }
        if !self.one_in(4) {
            return pod;
        }
        let labels = json!({"spec": {"template": {"metadata": {"labels": {"run": pod["metadata"]["labels"]["run"]}}}}});
        objects::merged(
            objects::workload("DaemonSet", namespace, self.pick(&["agent-1", "app"]), pod["spec"].take()),
            labels,
        )
    }

    pub fn node(&mut self) -> Value {
        let mut labels = self.labels(1);
        labels.as_object_mut().expect("a map").retain(|_, _| !self.one_in(6));
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.pick(&["n1", "n2"]), "labels": labels}})
    }
}

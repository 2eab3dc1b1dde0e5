//! A seeded cluster to schedule in: settings, Namespaces, Nodes, RuntimeClasses, bound volumes and workloads.

use serde_json::{Value, json};

use crate::{
    generate::Generator,
    objects::{self, HOSTNAME, SELECTOR, WHITELIST, ZONE, bound_volume, merged, requiring, runtime_class, term},
};

pub const GPU: &str = "example.com/gpu";
pub const NAMESPACES: [&str; 4] = ["t-blue", "t-red", "shared", "legacy"];
const ZONES: [&str; 3] = ["a", "b", "c"];
const NODES: usize = 9;

#[derive(Clone)]
pub struct World {
    pub settings: Value,
    /// All but the workloads, in an order in which they can be created.
    pub context: Vec<Value>,
    /// Each has a name of its own, which is also its Pods' label `app`.
    pub workloads: Vec<Value>,
}

impl World {
    pub fn new(seed: u64, workloads: usize) -> Self {
        let mut random = Generator::new(seed);
        let (settings, mut context) = (settings(&mut random), Vec::new());
        context.extend(NAMESPACES.map(|name| namespace(&mut random, name)));
        context.extend((0..NODES).map(|index| node(&mut random, index)));
        context.extend([
            runtime_class("plain", Value::Null),
            runtime_class("fast", json!({"nodeSelector": {"disk": "ssd"}})),
            runtime_class("spot", json!({"tolerations": [{"key": "spot", "operator": "Exists"}]})),
            runtime_class("red", json!({"nodeSelector": {"team": "red"}, "tolerations": [toleration_of("red")]})),
        ]);
        let workloads = (0..workloads).map(|index| workload(&mut random, &format!("w{index}"), &mut context)).collect();
        Self { settings, context, workloads }
    }

    pub fn objects(&self) -> Vec<Value> {
        [&self.context[..], &self.workloads].concat()
    }
}

fn taint_of(team: &str) -> Value {
    json!({"key": "team", "value": team, "effect": "NoSchedule"})
}

fn toleration_of(team: &str) -> Value {
    merged(taint_of(team), json!({"operator": "Equal"}))
}

fn settings(random: &mut Generator) -> Value {
    let own = "$(namespace.labels.tenant)";
    let mut tenants = json!({"name": "tenants", "namespaces": ["t-*"], "taints": [taint_of(own)], "exclusive": true});
    match random.pick(&["selector", "label", "label", "affinity", "taint alone"]) {
        "selector" => tenants["nodeSelector"] = json!({"team": own}),
        "label" => tenants = merged(tenants, json!({"nodeSelector": {"team": own}, "reservedLabel": "team"})),
        "affinity" => tenants = merged(tenants, requiring(json!([term("team", "In", &[own])]))),
        _ => {}
    }
    let gpu = json!({
        "name": "gpu",
        "namespaces": ["shared", "t-blue"],
        "taints": [{"key": GPU, "effect": "NoSchedule"}],
        "nodeSelector": {"gpu": "yes"},
        "exclusive": random.one_in(2),
        "onRequest": {"resources": [random.pick(&[GPU, "*/gpu"])], "replaces": ["tenants"]},
    });
    let class = random.pick(&[None, None, Some("fast"), Some("spot")]);
    let zones = ["a", random.pick(&ZONES[1..])];
    let pinned = json!({"name": "pinned", "namespaces": ["shared"], "zones": zones, "runtimeClassName": class});
    let pools: Vec<_> = [Some(tenants), Some(gpu), random.one_in(2).then_some(pinned)].into_iter().flatten().collect();
    let exception = json!({
        "name": "agents",
        "podSelector": {"matchLabels": {"agent": "yes"}},
        "namespaces": ["*"],
        "mode": random.pick(&["skip", "skip", "warn"]),
    });
    json!({"pools": pools, "exceptions": [exception]})
}

fn namespace(random: &mut Generator, name: &str) -> Value {
    let mut annotations = json!({});
    if name == "legacy" {
        annotations[SELECTOR] = random.pick(&["disk=ssd", "disk=hdd", ""]).into();
        let keys = ["not-ready", "unreachable", "memory-pressure"].map(|name| format!("node.kubernetes.io/{name}"));
        let allowed: Value = keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
        annotations[WHITELIST] = (if random.one_in(2) { allowed } else { json!([]) }).to_string().into();
    }
    let labels = json!({"metadata": {"labels": {"tenant": name.strip_prefix("t-")}}});
    merged(objects::namespace(name, annotations), labels)
}

fn node(random: &mut Generator, index: usize) -> Value {
    let name = format!("n{index}");
    let mut labels =
        json!({HOSTNAME: name, "disk": random.pick(&["ssd", "hdd"]), "cores": random.pick(&["4", "8", "16"])});
    if !random.one_in(12) {
        labels[ZONE] = random.pick(&ZONES).into();
    }
    let mut taints = Vec::new();
    match ["blue", "blue", "red", "red", "gpu"].get(index) {
        Some(&"gpu") => {
            labels["gpu"] = "yes".into();
            taints.push(json!({"key": GPU, "effect": "NoSchedule"}));
        }
        Some(team) => {
            labels["team"] = (*team).into();
            taints.push(taint_of(team));
        }
        None => {}
    }
    if random.one_in(5) {
        taints.push(json!({"key": "spot", "effect": random.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"])}));
    }
    objects::node(&name, labels, taints.into())
}

/// Adds its claims and their volumes to `context`.
fn workload(random: &mut Generator, name: &str, context: &mut Vec<Value>) -> Value {
    let kind = random.pick(&[
        "Deployment",
        "Deployment",
        "Deployment",
        "Deployment",
        "StatefulSet",
        "StatefulSet",
        "DaemonSet",
    ]);
    let (namespace, replicas) = (random.pick(&NAMESPACES), random.pick(&[1, 2, 3, 3, 4, 5]));
    let mut spec = placement(random);
    if kind != "DaemonSet" {
        spec = merged(spec, keeping_apart(random, name));
    }
    if kind != "StatefulSet" && random.one_in(6) {
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
        context.extend(volume(random, namespace, name));
    }
    let mut workload = objects::workload(kind, namespace, name, spec);
    if kind != "DaemonSet" {
        workload["spec"]["replicas"] = replicas.into();
    }
    if random.one_in(10) {
        workload["spec"]["template"]["metadata"]["labels"]["agent"] = "yes".into();
    }
    if kind == "StatefulSet" {
        workload["spec"]["podManagementPolicy"] = "Parallel".into();
        if !random.one_in(3) {
            let claim = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
            workload["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
            (0..replicas)
                .for_each(|ordinal| context.extend(volume(random, namespace, &format!("data-{name}-{ordinal}"))));
        }
    }
    workload
}

fn placement(random: &mut Generator) -> Value {
    let mut spec = json!({});
    if random.one_in(5) {
        spec["nodeSelector"] =
            random.pick(&[json!({"disk": "ssd"}), json!({"disk": "nvme"}), json!({"team": "red"}), json!({ZONE: "a"})]);
    }
    if random.one_in(5) {
        let terms = [
            term("cores", "Gt", &["4"]),
            term("cores", "Lt", &["8"]),
            term(ZONE, "In", &["b", "c"]),
            term("disk", "NotIn", &["ssd"]),
            term("team", "DoesNotExist", &[]),
        ];
        spec["affinity"] = requiring((0..random.pick(&[1, 2])).map(|_| random.pick(&terms)).collect());
    }
    if random.one_in(4) {
        let spot = json!({"key": "spot", "operator": "Exists"});
        spec["tolerations"] =
            json!([random.pick(&[spot.clone(), spot, toleration_of("blue"), json!({"operator": "Exists"})])]);
    }
    if random.one_in(4) {
        spec["runtimeClassName"] = random.pick(&["plain", "fast", "spot", "red"]).into();
    }
    let resources = [json!({}), json!({"requests": {"cpu": "1m"}}), json!({"limits": {GPU: "1"}})];
    spec["containers"] =
        json!([{"name": "app", "image": "app:1", "resources": resources[random.pick(&[0, 0, 0, 0, 1, 1, 2])]}]);
    spec["hostNetwork"] = random.one_in(10).into();
    spec
}

fn keeping_apart(random: &mut Generator, name: &str) -> Value {
    let (mut spec, itself) = (json!({}), json!({"matchLabels": {"app": name}}));
    let keys: &[&str] = random.pick(&[&[][..], &[], &[], &[ZONE], &[HOSTNAME], &[HOSTNAME], &[ZONE, HOSTNAME]]);
    let constraint = |key: &&str| {
        let when = random.pick(&["DoNotSchedule", "DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]);
        json!({
            "topologyKey": key,
            "maxSkew": random.pick(&[1, 1, 2]),
            "whenUnsatisfiable": when,
            "labelSelector": if random.one_in(10) { json!({"matchLabels": {"app": "other"}}) } else { itself.clone() },
            "minDomains": (when == "DoNotSchedule" && random.one_in(6)).then_some(3),
            "nodeTaintsPolicy": random.pick(&[None, None, Some("Honor")]),
            "nodeAffinityPolicy": random.pick(&[None, None, None, Some("Ignore")]),
        })
    };
    spec["topologySpreadConstraints"] = keys.iter().map(constraint).collect();
    if random.one_in(5) {
        let terms = json!([{"topologyKey": random.pick(&[ZONE, HOSTNAME]), "labelSelector": itself}]);
        spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    }
    spec
}

/// In a zone by affinity or by label, on one Node, or attachable anywhere.
fn volume(random: &mut Generator, namespace: &str, claim: &str) -> [Value; 2] {
    let (zone, host) = (random.pick(&ZONES), format!("n{}", random.pick(&Vec::from_iter(0..NODES))));
    let reach = random.pick(&[Some(term(ZONE, "In", &[zone])), Some(term(HOSTNAME, "In", &[&host])), None, None]);
    let [mut volume, claim] = bound_volume(namespace, claim, reach.clone());
    if reach.is_none() && random.one_in(2) {
        volume["metadata"]["labels"] = json!({ZONE: random.pick(&[zone, "a__b"])});
    }
    [volume, claim]
}

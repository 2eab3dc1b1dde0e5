//! Whatever admitted updates follow a create, the Pod can reach no Node that a new Pod of its namespace could not.

use podfence_e2e::{
    generate::Generator,
    items,
    objects::{creating, merged, pod, requiring, term, with_defaults},
};
use podfence_model::nodes::{Needs, Node};
use podfence_policy::Policy;
use serde_json::{Value, json};

const RUNS: [Option<&str>; 4] = [None, Some("green"), Some("gpu"), Some("spot")];

struct Site {
    policy: Policy,
    namespace: Value,
}

impl Site {
    fn admit(&self, pod: &Value, old: Option<&Value>) -> Option<Value> {
        let request =
            merged(creating(pod), old.map_or(json!({}), |old| json!({"operation": "UPDATE", "oldObject": old})));
        let reply = self.policy.review(&request.to_string(), &|_: &str| Ok(self.namespace.to_string()));
        let stored =
            reply.mutated_object.map_or_else(|| pod.clone(), |object| serde_json::from_str(object.get()).unwrap());
        reply.accepted.then_some(stored)
    }

    /// Tries new Pods that are like `like`, or like `first`, and ones that ask for as little as the Node demands.
    fn has_a_new_pod_for(&self, node: &Node, [first, like]: [&Value; 2]) -> bool {
        let exact: Vec<_> = node.taints.iter().map(|taint| taint.toleration()).collect();
        let tolerations = [like["spec"]["tolerations"].clone(), json!(exact), json!([{"operator": "Exists"}])];
        let mut starts = [like, first].map(Value::clone).to_vec();
        starts.push(merged(first.clone(), json!({"spec": {"nodeSelector": null, "affinity": null}})));
        let mut candidates = starts.iter().flat_map(|start| RUNS.map(|run| (start, run))).flat_map(|(start, run)| {
            let with = move |list| json!({"metadata": {"labels": {"run": run}}, "spec": {"tolerations": list}});
            tolerations.iter().map(move |list| merged(start.clone(), with(list)))
        });
        candidates.any(|candidate| self.admit(&candidate, None).is_some_and(|pod| Needs::of(&pod).unwrap().fit(node)))
    }
}

/// One that Kubernetes itself allows.
fn update(pod: &Value, taints: &[Value], random: &mut Generator) -> Value {
    let (spec, is_gated) = (&pod["spec"], pod["spec"]["schedulingGates"].is_array());
    let tolerating =
        |toleration: Value| json!({"spec": {"tolerations": ([items(&spec["tolerations"]), &[toleration]].concat())}});
    let patch = match random.pick(&["label", "label", "taint", "taint", "anything", "selector", "affinity", "gate"]) {
        "taint" => tolerating(random.pick(taints)),
        "anything" => tolerating(
            random.pick(&[json!({"operator": "Exists"}), json!({"operator": "Exists", "effect": "NoSchedule"})]),
        ),
        "selector" if is_gated => {
            json!({"spec": {"nodeSelector": merged(random.labels(3), json!(spec["nodeSelector"].as_object().cloned().unwrap_or_default()))}})
        }
        "affinity" if is_gated && spec["affinity"].is_null() => {
            json!({"spec": {"affinity": requiring(json!([term("team", "In", &[random.pick(&["blue", "red"])])]))}})
        }
        "gate" => json!({"spec": {"schedulingGates": null}}),
        _ => json!({"metadata": {"labels": {"run": random.pick(&RUNS)}}}),
    };
    merged(pod.clone(), patch)
}

#[test]
fn no_series_of_updates_reaches_a_node_that_a_new_pod_could_not() {
    let (mut admitted, mut refused, mut gained) = (0, 0, 0);
    for seed in 0..8000 {
        let mut random = Generator::new(seed);
        let settings = random.tenant_settings();
        let Ok(policy) = Policy::new(&settings.to_string()) else { continue };
        let site = Site { policy, namespace: random.tenant_namespace("t-1") };
        let of_tenant = |value: &Value, tenant| {
            serde_json::from_str(&value.to_string().replace("$(namespace.labels.tenant)", tenant)).unwrap()
        };
        let pools: Vec<Value> = ["blue", "red"]
            .iter()
            .flat_map(|tenant| items(&settings["pools"]).iter().map(|it| of_tenant(it, tenant)))
            .collect();
        let taints: Vec<_> = pools.iter().flat_map(|pool| items(&pool["taints"])).cloned().collect();
        let node_of = |pool: &Value| {
            let labels = pool["nodeSelector"].as_object().cloned().unwrap_or_default();
            Node::read(&merged(
                random.node(),
                json!({"metadata": {"labels": labels}, "spec": {"taints": pool["taints"]}}),
            ))
            .unwrap()
        };
        let nodes: Vec<_> = pools.iter().chain([&json!({})]).map(node_of).collect();

        let start = if random.one_in(2) { random.labelled_pod("t-1", "app") } else { pod("t-1", "app", json!({})) };
        let gates = random.one_in(2).then(|| json!([{"name": "hold"}]));
        let first = with_defaults(&merged(
            start,
            json!({"metadata": {"labels": {"run": random.pick(&RUNS)}}, "spec": {"schedulingGates": gates}}),
        ));
        let Some(mut stored) = site.admit(&first, None) else { continue };
        let at_first = Needs::of(&stored).unwrap();
        for _ in 0..8 {
            let Some(updated) = site.admit(&update(&stored, &taints, &mut random), Some(&stored)) else {
                refused += 1;
                continue;
            };
            (stored, admitted) = (updated, admitted + 1);
        }
        let needs = Needs::of(&stored).unwrap();
        for node in nodes.iter().filter(|node| needs.fit(node) && !at_first.fit(node)) {
            assert!(
                site.has_a_new_pod_for(node, [&first, &stored]),
                "seed {seed}: {node:?}\n{stored}\n{settings}\n{}",
                site.namespace
            );
            gained += 1;
        }
    }
    eprintln!("{admitted} updates admitted, {refused} refused, {gained} Nodes gained");
    assert!(admitted > 5000 && refused > 1000 && gained > 100, "{admitted}, {refused}, {gained}");
}

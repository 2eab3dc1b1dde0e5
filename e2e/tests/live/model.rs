//! The model of the cluster, held against a real API server, controller manager and scheduler.
//!
//! `WORLDS=100..150` picks other seeds, and so also another size.

use std::collections::{BTreeMap, BTreeSet};

use podfence_e2e::{
    cli::{Finished, finish, piped},
    cluster::{Cluster, DUMP},
    http::path_of,
    items,
    objects::{bound_volume, list_of, merged, pod},
    process::{eventually, when},
    webhook::Server,
    world::{NAMESPACES, World},
};
use podfence_input::Inputs;
use podfence_model::{ApiServer, Fleet, Forecast, Moment, Obstacle, Scheduler, User};
use podfence_policy::Policy;
use serde_json::{Value, json};

const WORKLOADS: usize = 64;

/// What the cluster did with a workload.
#[derive(Debug, Default)]
struct Observed {
    /// The API server's answer to its controller.
    refusal: Option<String>,
    /// Its answer to whoever applies the workload. The test stores that past the webhooks.
    is_template_refused: bool,
    pods: Vec<Value>,
}

impl Observed {
    fn nodes(&self) -> Vec<&str> {
        self.pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect()
    }
}

/// What the model says of a workload, unless it is refused.
struct Foreseen {
    pod: Value,
    forecast: Forecast,
    fitting: BTreeSet<String>,
}

type Observations = BTreeMap<String, Observed>;

#[test]
fn the_model_and_the_audit_foresee_what_a_real_cluster_does() {
    let seeds = std::env::var("WORLDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").expect("a range such as 100..150");
    let mut cluster = Cluster::start(&[
        "--enable-admission-plugins=ExtendedResourceToleration",
        // Nothing here would lift its finalizers.
        "--disable-admission-plugins=StorageObjectInUseProtection",
    ]);
    cluster.start_controllers();
    let (mut outcomes, mut noticed) = (BTreeMap::<&str, usize>::new(), BTreeSet::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let world = World::new(seed, WORKLOADS);
        let server = build(&cluster, &world);
        let observed = observe(&cluster, &world);
        assert_eq!(disagreements(&world, &observed), [""; 0], "seed {seed}");
        check_audits(&cluster, &world, &observed);
        foresee(&world).values().for_each(|it| *outcomes.entry(outcome_of(it)).or_default() += 1);
        let broken =
            BLIND_SPOTS.iter().filter(|(_, hide)| !disagreements(&without(&world, *hide), &observed).is_empty());
        noticed.extend(broken.map(|(name, _)| *name));
        server.unregister(&cluster);
        clear(&cluster);
    }
    let total: usize = outcomes.values().sum();
    println!("the model agrees with the cluster on {total} workloads: {outcomes:?}");
    assert!(total >= 300 && outcomes.len() == 5 && outcomes.values().all(|count| *count >= total / 15), "{outcomes:?}");
    assert_eq!(noticed, BLIND_SPOTS.iter().map(|(name, _)| *name).collect(), "a broken model must fail");
}

type Blinder = fn(&mut Value);

/// A model that lacked one of its parts would see the world like this.
const BLIND_SPOTS: [(&str, Blinder); 8] = [
    ("RuntimeClass", |it| hide(it, "", "scheduling")),
    ("volume affinity", |it| hide(it, "/spec", "nodeAffinity")),
    ("volume labels", |it| hide(it, if it["kind"] == "PersistentVolume" { "/metadata" } else { "/none" }, "labels")),
    ("taints", |it| hide(it, "/spec", "taints")),
    ("devices", |it| hide(it, "/spec/template/spec/containers/0/resources", "limits")),
    ("what a DaemonSet adds", |it| hide(it, "/spec/template/spec", "hostNetwork")),
    ("topology spread", |it| hide(it, "/spec/template/spec", "topologySpreadConstraints")),
    ("anti-affinity", |it| hide(it, "/spec/template/spec/affinity", "podAntiAffinity")),
];

fn hide(object: &mut Value, parent: &str, key: &str) {
    object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
}

fn without(world: &World, hide: fn(&mut Value)) -> World {
    let mut world = world.clone();
    world.context.iter_mut().chain(&mut world.workloads).for_each(hide);
    world
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn build(cluster: &Cluster, world: &World) -> Server {
    for object in &world.context {
        match object["kind"].as_str().unwrap() {
            "Node" => cluster.add_node(
                name_of(object),
                object["metadata"]["labels"].clone(),
                object["spec"]["taints"].clone(),
            ),
            _ => cluster.replace(object),
        }
    }
    // Once the scheduler has placed this Pod, it has seen every Node, volume and claim before them.
    cluster.add_node("last", json!({"last": "yes"}), json!([]));
    bound_volume("default", "last", None).iter().for_each(|object| cluster.replace(object));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "last"}}]);
    let witness = cluster.store(&pod("default", "last", json!({"nodeSelector": {"last": "yes"}, "volumes": volumes})));
    cluster.bound_pods("default", 1);
    cluster.api.send("DELETE", "/api/v1/nodes/last", "").ok();
    cluster.api.send("DELETE", &format!("{}?gracePeriodSeconds=0", path_of(&witness)), "").ok();
    let unwanted = cluster.store(&pod("default", "late", json!({"nodeSelector": {"last": "yes"}, "volumes": volumes})));
    eventually("the Node to go", || when(cluster.api.get(&path_of(&unwanted)).ok(), is_unschedulable));
    cluster.api.send("DELETE", &path_of(&unwanted), "").ok();

    let server = Server::start(cluster, &world.settings, &[]).register(cluster);
    world.workloads.iter().for_each(|workload| drop(cluster.store(workload)));
    server
}

fn clear(cluster: &Cluster) {
    let delete = |path: &str| drop(cluster.api.send("DELETE", &format!("{path}?gracePeriodSeconds=0"), "").ok());
    for name in NAMESPACES {
        let workloads = ["deployments", "replicasets", "statefulsets", "daemonsets"];
        workloads.iter().for_each(|resource| delete(&format!("/apis/apps/v1/namespaces/{name}/{resource}")));
        delete(&format!("/api/v1/namespaces/{name}/persistentvolumeclaims"));
    }
    eventually("the Pods to go", || {
        NAMESPACES.iter().for_each(|name| delete(&format!("/api/v1/namespaces/{name}/pods")));
        let left = ["/api/v1/pods", "/apis/apps/v1/replicasets"].map(|path| cluster.api.list(path).len());
        when(left, |left| *left == [0, 0])
    });
    NAMESPACES.iter().for_each(|name| delete(&format!("/api/v1/namespaces/{name}/events")));
    ["/api/v1/nodes", "/api/v1/persistentvolumes"].into_iter().for_each(delete);
}

fn is_unschedulable(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).iter().any(|it| it["type"] == "PodScheduled" && it["reason"] == "Unschedulable")
}

/// A Pod may be turned away only until a sibling lands. So the Pending ones are made anew, until the scheduler has
/// turned every one of them away while nothing else moved.
fn observe(cluster: &Cluster, world: &World) -> Observations {
    let scheduled = |all: &Observations| all.values().map(|it| it.nodes().len()).sum::<usize>();
    let mut before = settled(cluster, world);
    loop {
        for pending in before.values().flat_map(|it| &it.pods).filter(|pod| pod["spec"]["nodeName"].is_null()) {
            let only_while_pending =
                json!({"preconditions": {"resourceVersion": pending["metadata"]["resourceVersion"]}});
            let path = format!(
                "/api/v1/namespaces/{}/pods/{}",
                pending["metadata"]["namespace"].as_str().unwrap(),
                name_of(pending)
            );
            cluster.api.send("DELETE", &path, &only_while_pending.to_string());
        }
        let mut after = settled(cluster, world);
        if scheduled(&after) == scheduled(&before) {
            for workload in world.workloads.iter().filter(|it| it["kind"] == "DaemonSet") {
                let answer = cluster.api.dry_run(workload).message();
                after.get_mut(name_of(workload)).unwrap().is_template_refused = answer.contains("denied the request");
            }
            return after;
        }
        before = after;
    }
}

/// Waits until each controller has been refused or has all its Pods, and the scheduler has answered for each Pod.
fn settled(cluster: &Cluster, world: &World) -> Observations {
    eventually("the controllers and the scheduler", || {
        let daemon_sets = cluster.api.list("/apis/apps/v1/daemonsets");
        let (mut all, events) =
            (Observations::new(), cluster.api.list("/api/v1/events?fieldSelector=reason=FailedCreate"));
        for pod in cluster.api.list("/api/v1/pods") {
            all.entry(pod["metadata"]["labels"]["app"].as_str().unwrap().into()).or_default().pods.push(pod);
        }
        for workload in &world.workloads {
            let (name, namespace) = (name_of(workload), &workload["metadata"]["namespace"]);
            let is_about = |it: &Value| {
                it["namespace"] == *namespace && it["name"].as_str().unwrap().split('-').next() == Some(name)
            };
            let observed = all.entry(name.into()).or_default();
            let refusal = events.iter().find(|event| is_about(&event["involvedObject"]) && observed.pods.is_empty());
            observed.refusal = refusal.and_then(|event| event["message"].as_str()).map(String::from);
            let wanted = match daemon_sets.iter().find(|it| name_of(it) == name) {
                Some(it) => {
                    it["status"]["observedGeneration"].as_u64().and(it["status"]["desiredNumberScheduled"].as_u64())
                }
                None => workload["spec"]["replicas"].as_u64(),
            };
            let is_answered = |pod: &Value| pod["spec"]["nodeName"].is_string() || is_unschedulable(pod);
            if observed.refusal.is_none()
                && (wanted != Some(observed.pods.len() as u64) || !observed.pods.iter().all(is_answered))
            {
                return Err(format!("{name} has {} Pods of {wanted:?}", observed.pods.len()));
            }
        }
        Ok(all)
    })
}

/// By workload, the message of its refusal or else what becomes of its Pods.
fn foresee(world: &World) -> BTreeMap<String, Result<Foreseen, String>> {
    let (policy, mut inputs) =
        (Policy::new(&world.settings.to_string()).unwrap(), Inputs::new("default", User::default()));
    assert!(inputs.read("world", &list_of(&world.objects())).is_empty());
    let subjects = std::mem::take(&mut inputs.subjects);
    let (fleet, api_server) =
        (Fleet::new(&inputs.nodes, &inputs.surroundings), ApiServer::new(&inputs.surroundings, policy.settings()));
    let foresee = |subject: podfence_model::Subject| {
        let explained = subject.admit(api_server, &|request| Ok(policy.review(request, &inputs.namespaces))).unwrap();
        let [_, admitted] = explained.replicas(&inputs.namespaces, &inputs.surroundings);
        let foreseen = admitted.map(|replicas| Foreseen {
            pod: explained.outcome.object.clone(),
            forecast: Scheduler::new(&fleet, Moment::Now).forecast(&replicas),
            fitting: fleet
                .places
                .iter()
                .filter(|it| replicas.reasons(**it).is_empty())
                .map(|it| it.node.name.clone())
                .collect(),
        });
        (explained.outcome.name, foreseen.ok_or_else(|| explained.outcome.message.unwrap()))
    };
    subjects.into_iter().map(foresee).collect()
}

fn outcome_of(foreseen: &Result<Foreseen, String>) -> &'static str {
    match foreseen.as_ref().map(|it| it.forecast.obstacles.first()) {
        Err(_) => "refused",
        Ok(None) => "scheduled",
        Ok(Some((Obstacle::Placement, _))) => "stranded",
        Ok(Some((Obstacle::Volume, _))) => "volume",
        Ok(Some((Obstacle::Spread, _))) => "spread",
    }
}

fn disagreements(world: &World, observations: &Observations) -> Vec<String> {
    let foreseen = foresee(world);
    let compare = |workload: &Value| {
        let (foreseen, observed) = (&foreseen[name_of(workload)], &observations[name_of(workload)]);
        disagreement(foreseen, observed, workload["kind"] == "DaemonSet").map(|cause| format!("{cause}: {workload}"))
    };
    world.workloads.iter().filter_map(compare).collect()
}

fn disagreement(foreseen: &Result<Foreseen, String>, observed: &Observed, is_daemon_set: bool) -> Option<String> {
    let Foreseen { pod, forecast, fitting } = match (foreseen, &observed.refusal) {
        (Ok(foreseen), None) => foreseen,
        (Ok(_), Some(refusal)) => return Some(format!("the cluster refuses it: {refusal}")),
        (Err(ours), Some(theirs)) => {
            return (!is_same_refusal(ours, theirs)).then(|| format!("{ours} is not {theirs}"));
        }
        // A DaemonSet that chooses no Node never asks, and its Pods lack the affinity that its template is refused for.
        (Err(_), None) if is_daemon_set && (observed.pods.is_empty() || observed.is_template_refused) => return None,
        (Err(ours), None) => return Some(format!("the cluster admits it, against: {ours}")),
    };
    let (nodes, ours) = (observed.nodes(), placement_of(pod));
    if let Some(theirs) = observed.pods.iter().map(placement_of).find(|theirs| *theirs != ours && !is_daemon_set) {
        return Some(format!("it is stored with {theirs}, not {ours}"));
    }
    // The controller replaces the affinity with a pin to one Node.
    let unpinned = |placement| merged(placement, json!({"affinity": null}));
    if let Some(theirs) =
        observed.pods.iter().map(|it| unpinned(placement_of(it))).find(|it| *it != unpinned(ours.clone()))
    {
        return Some(format!("it is stored with {theirs}, not {ours}"));
    }
    let agrees = forecast.pods == observed.pods.len() && forecast.scheduled.contains(&nodes.len());
    (!agrees || !nodes.iter().all(|node| fitting.contains(*node)))
        .then(|| format!("{} Pods are on {nodes:?}, against {forecast:?} on {fitting:?}", observed.pods.len()))
}

/// The model says more than the cluster: where a toleration came from.
fn is_same_refusal(ours: &str, theirs: &str) -> bool {
    match ours.contains("before podfence sees it") {
        true => theirs.contains("conflict: runtimeClass.scheduling.nodeSelector"),
        false => theirs.split_once("denied the request: ").is_some_and(|(_, reasons)| {
            reasons.split(". ").all(|reason| ours.contains(reason.trim_end_matches([']', ','])))
        }),
    }
}

fn placement_of(pod: &Value) -> Value {
    let spec = &pod["spec"];
    let typed: k8s_openapi::api::core::v1::PodSpec = serde_json::from_value(spec.clone()).unwrap();
    let mut affinity = typed.affinity.and_then(|it| it.node_affinity);
    let required = affinity.iter_mut().flat_map(|it| &mut it.required_during_scheduling_ignored_during_execution);
    let requirements =
        required.flat_map(|it| &mut it.node_selector_terms).flat_map(|it| it.match_expressions.iter_mut().flatten());
    requirements.for_each(|requirement| _ = requirement.values.take_if(|values| values.is_empty()));
    json!({"nodeSelector": typed.node_selector.unwrap_or_default(), "affinity": affinity, "tolerations": typed.tolerations})
}

/// The audit of the manifests, of the cluster and of its dump must each name exactly the workloads that came to grief.
fn check_audits(cluster: &Cluster, world: &World, observed: &Observations) {
    // An audit reports what enforcement would do, so it is asked only about what is enforced.
    let is_enforced = |name: &String| {
        let workload = world.workloads.iter().find(|it| name_of(it) == name).unwrap();
        world.settings["exceptions"][0]["mode"] == "skip"
            || workload["spec"]["template"]["metadata"]["labels"]["agent"].is_null()
    };
    let foreseen = foresee(world);
    let is_certain = |name: &String| {
        let depends_on_order =
            foreseen[name].as_ref().is_ok_and(|it| it.forecast.scheduled.start() != it.forecast.scheduled.end());
        !depends_on_order && (foreseen[name].is_ok() || observed[name].refusal.is_some())
    };
    let in_trouble = observed.iter().filter(|(_, it)| it.refusal.is_some() || it.nodes().len() < it.pods.len());
    let expected: BTreeSet<_> = in_trouble.map(|(name, it)| (name.clone(), it.refusal.is_some())).collect();
    let judged = |set: &BTreeSet<(String, bool)>| {
        Vec::from_iter(set.iter().filter(|(name, _)| is_enforced(name) && is_certain(name)).cloned())
    };

    let audit = |source: &[&str], input: &str| -> Finished {
        piped(&[&["audit", "-o", "json", "--settings-json", &world.settings.to_string()], source].concat(), input)
    };
    let dump = finish(&mut cluster.kubectl(&["get", DUMP, "-A", "-o", "json"]), "").exits(0).stdout;
    let reports = [
        audit(&["-"], &list_of(&world.objects())),
        audit(&["-"], &dump),
        audit(&["--kubeconfig", &cluster.kubeconfig("admin")], ""),
    ];
    let [of_manifests, of_dump, of_cluster] = reports.map(|report| report.exits(1).json());
    assert_eq!(of_dump["findings"], of_cluster["findings"]);
    for report in [of_manifests, of_cluster] {
        let is_trouble =
            |it: &&Value| ["refused", "stranded", "volume", "spread"].iter().any(|kind| it["type"] == *kind);
        let named =
            |it: &Value| Some((it["workload"].as_str()?.split_once('/')?.1.to_owned(), it["type"] == "refused"));
        let found = items(&report["findings"]).iter().filter(is_trouble).filter_map(named).collect();
        assert_eq!(judged(&found), judged(&expected), "{report:#}");
    }
}

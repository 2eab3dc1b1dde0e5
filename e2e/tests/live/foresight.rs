//! What the audit foresees of operators, agents and new volumes, held against what the cluster then does.

use std::collections::BTreeSet;

use podfence_e2e::{
    cli::{finish, piped},
    cluster::{Cluster, DUMP, nodes_of},
    generate::Generator,
    http::path_of,
    items,
    objects::*,
    process::{eventually, when},
    webhook::Server,
};
use serde_json::{Value, json};

fn settings() -> Value {
    json!({"plugins": [], "pools": [exclusive_pool("blue")]})
}

fn start(taints: Value) -> Cluster {
    let mut cluster = Cluster::start(&[]);
    cluster.start_controllers();
    cluster.add_node("blue-1", json!({"pool": "blue", ZONE: "east", HOSTNAME: "blue-1"}), taints);
    cluster.add_node("shared-1", json!({ZONE: "west", HOSTNAME: "shared-1"}), json!([]));
    ["blue", "infra"].iter().for_each(|name| drop(cluster.store(&namespace(name, json!({})))));
    cluster
}

/// The workloads with a finding of this type, in the cluster and in its dump alike.
fn reported(cluster: &Cluster, kind: &str) -> BTreeSet<String> {
    let dump =
        finish(&mut cluster.kubectl(&["get", DUMP, "-A", "-o", "json", "--show-managed-fields"]), "").exits(0).stdout;
    let [live, dumped] =
        [(&["--kubeconfig", &cluster.kubeconfig("admin")][..], ""), (&["-"], &dump)].map(|(source, input)| {
            let report =
                piped(&[&["audit", "-o", "json", "--settings-json", &settings().to_string()], source].concat(), input)
                    .json();
            let findings = items(&report["findings"]).iter().filter(|finding| finding["type"] == kind);
            BTreeSet::from_iter(findings.map(|finding| finding["workload"].as_str().unwrap().to_owned()))
        });
    assert_eq!(live, dumped);
    live
}

#[test]
fn an_operator_is_refused_and_an_agent_is_lost_just_where_the_audit_says() {
    let cluster = start(json!([]));
    let of_operator = |name: &str, spec| {
        let owner = json!({"apiVersion": "storage.example/v1", "kind": "Manager", "name": name, "uid": name, "controller": true});
        merged(pod("infra", name, spec), json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let pods = [
        of_operator("naming", json!({"nodeName": "shared-1"})),
        of_operator("asking", json!({"nodeSelector": {ZONE: "west"}})),
    ];
    pods.iter().for_each(|pod| drop(cluster.store(pod)));
    cluster.bound_pods("infra", 2);
    assert_eq!(reported(&cluster, "refused"), ["Manager/naming".to_owned()].into());

    let quick = json!({"terminationGracePeriodSeconds": 0});
    cluster.store(&workload("DaemonSet", "kube-system", "lost", quick.clone()));
    cluster.store(&workload("DaemonSet", "kube-system", "kept", merged(quick, json!({"tolerations": taints("blue")}))));
    cluster.bound_pods("kube-system", 4);
    assert_eq!(reported(&cluster, "uncovered"), ["DaemonSet/lost".to_owned()].into());

    cluster.api.patch("/api/v1/nodes/blue-1", &json!({"spec": {"taints": taints("blue")}})).ok();
    // Running Pods stay. The controller chooses its Nodes anew when they are replaced.
    eventually("the agents to be replaced", || {
        cluster.api.send("DELETE", "/api/v1/namespaces/kube-system/pods", "").ok();
        let lost = cluster.api.get("/apis/apps/v1/namespaces/kube-system/daemonsets/lost").ok();
        when(lost["status"]["desiredNumberScheduled"].clone(), |count| count == 1)
    });
    assert_eq!(nodes_of(&cluster.bound_pods("kube-system", 3)), ["blue-1", "shared-1", "shared-1"]);
    assert_eq!(reported(&cluster, "uncovered"), [].into());

    let _server = Server::start(&cluster, &settings(), &[]).register(&cluster);
    let [naming, asking] = pods.map(|pod| cluster.api.dry_run(&merged(pod, json!({"metadata": {"name": "next"}}))));
    naming.refused("the Pod sets nodeName");
    asking.ok();
}

#[test]
fn the_scheduler_finds_a_node_for_new_volumes_unless_the_audit_says_otherwise() {
    let (cluster, mut random) = (start(taints("blue")), Generator::new(1));
    let _server = Server::start(&cluster, &settings(), &[]).register(&cluster);
    let anywhere = merged(storage_class("anywhere"), json!({"allowedTopologies": null}));
    [storage_class("east"), storage_class("west"), anywhere].iter().for_each(|class| drop(cluster.store(class)));
    let names = Vec::from_iter((0..24).map(|index| format!("w{index}")));
    for name in &names {
        let namespace = random.pick(&["blue", "infra"]);
        let volumes = Value::from_iter((0..random.pick(&[1, 1, 2])).map(|index| {
            let own_name = format!("{name}-{index}");
            let claim = claim_of_class(namespace, &own_name, random.pick(&["east", "west", "anywhere"]));
            if random.pick(&[false, true]) {
                return json!({"name": own_name, "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}});
            }
            cluster.store(&claim);
            json!({"name": own_name, "persistentVolumeClaim": {"claimName": own_name}})
        }));
        cluster.store(&deployment(namespace, name, 1, json!({"volumes": volumes})));
    }

    // With no provisioner, the scheduler gets as far as naming a Node on the claim.
    let stuck = eventually("the scheduler", || {
        let (pods, mut stuck) = (cluster.api.list("/api/v1/pods"), BTreeSet::new());
        let claims = cluster.api.list("/api/v1/persistentvolumeclaims");
        for name in &names {
            let is_first = |claim: &&Value| claim["metadata"]["name"].as_str().unwrap().ends_with(&format!("{name}-0"));
            let claim = claims.iter().find(is_first).ok_or("no claim")?;
            let pod = pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == *name).ok_or("no Pod")?;
            if claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].is_null() {
                finds_no_volume(pod).then_some(()).ok_or("no answer")?;
                stuck.insert(format!("Deployment/{name}"));
            }
        }
        Ok::<_, &str>(stuck)
    });
    assert!((5..20).contains(&stuck.len()), "{stuck:?}");
    assert_eq!(reported(&cluster, "volume"), stuck);
}

fn finds_no_volume(pod: &Value) -> bool {
    pod["status"].to_string().contains("didn't find available persistent volumes")
}

#[test]
fn replicas_run_out_of_local_volumes_just_where_the_audit_says() {
    let cluster = start(taints("blue"));
    let _server = Server::start(&cluster, &settings(), &[]).register(&cluster);
    let sets = [("enough", ["blue-1", "blue-1"]), ("few", ["blue-1", "shared-1"]), ("none", ["shared-1", "shared-1"])];
    for (name, hosts) in sets {
        let local = json!({"provisioner": "kubernetes.io/no-provisioner", "allowedTopologies": null});
        cluster.store(&merged(storage_class(name), local));
        for (index, host) in hosts.into_iter().enumerate() {
            let [volume, _] = bound_volume(name, &index.to_string(), Some(term(HOSTNAME, "In", &[host])));
            let free = cluster.store(&merged(volume, json!({"spec": {"claimRef": null, "storageClassName": name}})));
            cluster.api.patch(&format!("{}/status", path_of(&free)), &json!({"status": {"phase": "Available"}})).ok();
        }
    }
    let of_sets = |is_stuck: &dyn Fn(&str) -> bool| {
        BTreeSet::from_iter(
            sets.iter().filter(|(name, _)| is_stuck(name)).map(|(name, _)| format!("StatefulSet/{name}")),
        )
    };
    for (name, _) in sets {
        let template = json!({"metadata": {"name": "data"}, "spec": claim_of_class("blue", "data", name)["spec"]});
        let spec = json!({"replicas": 2, "podManagementPolicy": "Parallel", "volumeClaimTemplates": [template]});
        // The gate lets the audit come first.
        let waiting = workload("StatefulSet", "blue", name, json!({"schedulingGates": [{"name": "audit"}]}));
        cluster.store(&merged(waiting, json!({"spec": spec})));
    }
    let pods = eventually("the Pods", || when(cluster.api.list("/api/v1/pods"), |pods| pods.len() == 6));
    let foreseen = reported(&cluster, "volume");
    for name in pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str()) {
        cluster
            .api
            .patch(&format!("/api/v1/namespaces/blue/pods/{name}"), &json!({"spec": {"schedulingGates": null}}))
            .ok();
    }

    let stuck = eventually("the scheduler", || {
        let (mut pods, volumes) = (cluster.api.list("/api/v1/pods"), cluster.api.list("/api/v1/persistentvolumes"));
        pods.retain(finds_no_volume);
        let claimed = volumes.iter().filter(|volume| volume["spec"]["claimRef"].is_object()).count();
        when(pods, |stuck| stuck.len() + claimed == 6)
    });
    assert_eq!(foreseen, of_sets(&|name| stuck.iter().any(|pod| pod["metadata"]["labels"]["app"] == name)));
    assert_eq!(foreseen, of_sets(&|name| name != "enough"));
}

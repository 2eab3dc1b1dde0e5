//! Every witness of `podfence reach` is admitted by a real cluster, and lands where it is said to.

use podfence_e2e::{
    cli::podfence,
    cluster::Cluster,
    generate::{Generator, RUNTIME_CLASSES},
    items,
    objects::{merged, runtime_class},
    process::{eventually, when},
    webhook::Server,
};
use podfence_model::nodes::{Needs, Node};
use podfence_policy::Policy;
use serde_json::{Value, json};

const NAMESPACES: [&str; 3] = ["t-1", "t-2", "guest-1"];

fn lands_on(cluster: &Cluster, witness: &Value, nodes: &[Value], number: usize) {
    let (mut witness, name) = (witness.clone(), format!("w{number}"));
    let mark = json!({"metadata": {"labels": {"number": name}}});
    witness = match witness["kind"] == "Pod" {
        true => merged(merged(witness, mark), json!({"metadata": {"name": name}})),
        false => merged(witness, json!({"spec": {"template": mark}})),
    };
    let stored = cluster.api.as_user("tenant").create(&witness).ok();
    let pods = format!("/api/v1/pods?labelSelector=number={name}");
    let is_there = |pod: &Value| nodes.contains(&pod["spec"]["nodeName"]);
    let landed = eventually(&format!("{witness} on {nodes:?}"), || {
        when(cluster.api.list(&pods), |pods| pods.iter().any(is_there))
    });
    // The kubelet's own conditions, for a Pod that skipped the scheduler.
    let pod = landed.iter().find(|pod| is_there(pod)).unwrap();
    let node = cluster.api.get(&format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].as_str().unwrap())).ok();
    assert!(Needs::of(pod).unwrap().fit(&Node::read(&node).unwrap()), "{witness}");
    cluster.api.send("DELETE", &format!("{}?gracePeriodSeconds=0", podfence_e2e::http::path_of(&stored)), "").ok();
}

#[test]
fn every_witness_is_admitted_and_lands_on_its_group() {
    let mut cluster = Cluster::start(&["--enable-admission-plugins=ExtendedResourceToleration"]);
    cluster.start_controllers();
    RUNTIME_CLASSES.iter().for_each(|name| drop(cluster.store(&runtime_class(name, Value::Null))));
    let (mut random, mut landed, mut holes) = (Generator::new(23), 0, 0);
    let room = json!({"status": {"allocatable": {"nvidia.com/gpu": "99", "nvidia.com/a": "99"}}});
    for round in 0..12 {
        let settings = std::iter::repeat_with(|| random.tenant_settings())
            .find(|it| Policy::new(&it.to_string()).is_ok())
            .unwrap();
        // With it no witness can be pinned, and the scheduler may choose another Node that fits.
        let settings = merged(settings, json!({"allowedNodeLabels": null}));
        NAMESPACES.iter().for_each(|name| cluster.replace(&random.tenant_namespace(name)));
        for node in random.nodes_for(&settings) {
            let name = format!("{}-{round}", node["metadata"]["name"].as_str().unwrap());
            cluster.add_node(&name, node["metadata"]["labels"].clone(), node["spec"]["taints"].clone());
            cluster.api.patch(&format!("/api/v1/nodes/{name}/status"), &room).ok();
        }
        let server = Server::start(&cluster, &settings, &[]).register(&cluster);
        let flags = ["--kubeconfig", &cluster.kubeconfig("admin"), "--settings-json", &settings.to_string()];
        let report =
            podfence(&[&["reach", "-n", &NAMESPACES.join(","), "--as", "tenant", "-o", "json"], &flags[..]].concat())
                .json();
        holes += items(&report["holes"]).len();
        for reach in items(&report["namespaces"]).iter().flat_map(|it| items(&it["reaches"])) {
            let group =
                items(&report["nodeGroups"]).iter().find(|group| group["id"] == reach["nodeGroups"][0]).unwrap();
            lands_on(&cluster, &reach["witness"], items(&group["nodes"]), landed);
            landed += 1;
        }
        server.unregister(&cluster);
        cluster.api.send("DELETE", "/api/v1/nodes", "").ok();
    }
    eprintln!("{landed} witnesses landed; {holes} holes");
    assert!(landed > 60 && holes > 5);
}

//! Every witness of `podfence reach` is admitted by a real cluster, and lands where it is said to.

use std::collections::BTreeSet;

use podfence_e2e::{
    cli::podfence,
    cluster::Cluster,
    generate::{Generator, RUNTIME_CLASSES},
    http::{Client, path_of},
    items,
    objects::{SELECTOR, merged, namespace, pod, runtime_class},
    process::{eventually, when},
    tenant_world::{account_for, objects_of},
    webhook::Server,
};
use podfence_model::nodes::{Needs, Node};
use podfence_policy::Policy;
use serde_json::{Value, json};

const NAMESPACES: [&str; 3] = ["t-1", "t-2", "guest-1"];
/// It has only what `give_role` grants, and may create Namespaces.
const TENANT: &str = "nobody";

/// `*` in one namespace. The tenant itself passes that on to its ServiceAccounts.
fn give_role(cluster: &Cluster, namespace: &str) {
    cluster.grant(TENANT, Some(namespace), json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    cluster.api.as_user(TENANT).replace(&for_accounts("Role", Some(namespace)));
}

fn for_accounts(role: &str, namespace: Option<&str>) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": format!("{role}Binding"),
        "metadata": {"name": "accounts", "namespace": namespace},
        "roleRef": {"kind": role, "name": TENANT},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    })
}

fn sender_of(cluster: &Cluster, object: &Value) -> Client {
    account_for(object).map_or(cluster.api.as_user(TENANT), |account| cluster.api.impersonating(&json!(account)))
}

/// The server hears of Namespaces in order, so it has heard of all once it objects to this one.
fn await_namespaces(cluster: &Cluster, mark: &str) {
    cluster.replace(&namespace("mark", json!({SELECTOR: format!("{mark}!")})));
    eventually(mark, || when(cluster.api.dry_run(&pod("mark", "probe", json!({}))), |it| it.message().contains(mark)));
}

fn write(cluster: &Cluster, written: &Value) {
    let sender = sender_of(cluster, written);
    if cluster.api.get(&path_of(written)).is_ok() {
        sender.replace(written);
    } else {
        sender.create(written).ok();
        give_role(cluster, written["metadata"]["name"].as_str().unwrap());
    }
}

fn lands_on(cluster: &Cluster, witness: &Value, nodes: &[Value], number: usize) {
    let (name, objects) = (format!("w{number}"), objects_of(witness));
    let [written, claim, binding] =
        ["Namespace", "ResourceClaim", "Binding"].map(|kind| objects.iter().find(|it| it["kind"] == kind));
    let earlier = written.map(|it| cluster.api.get(&path_of(it))).filter(|it| it.is_ok()).map(|it| it.ok());
    if let Some(written) = written {
        write(cluster, written);
        await_namespaces(cluster, &format!("{name}-written"));
    }

    // An earlier witness may have made it.
    if let Some(claim) = claim.filter(|claim| !cluster.api.get(&path_of(claim)).is_ok()) {
        sender_of(cluster, claim).create(claim).ok();
    }
    let (manifest, mark) =
        (objects[written.iter().chain(&claim).count()].clone(), json!({"metadata": {"labels": {"number": name}}}));
    let manifest = match manifest["kind"] == "Pod" {
        true => merged(merged(manifest, mark), json!({"metadata": {"name": name}})),
        false => merged(manifest, json!({"spec": {"template": mark}})),
    };
    let stored = sender_of(cluster, &manifest).create(&manifest).ok();
    let pods = format!("/api/v1/pods?labelSelector=number={name}");
    if let Some(binding) = binding {
        let pod = eventually("its Pod", || when(cluster.api.list(&pods), |pods| !pods.is_empty())).remove(0);
        let path = format!("/api/v1/namespaces/{}/bindings", pod["metadata"]["namespace"].as_str().unwrap());
        sender_of(cluster, binding)
            .post(&path, &merged(binding.clone(), json!({"metadata": {"name": pod["metadata"]["name"]}})))
            .ok();
    }
    let is_there = |pod: &Value| nodes.contains(&pod["spec"]["nodeName"]);
    let landed = eventually(&format!("{witness} on {nodes:?}"), || {
        when(cluster.api.list(&pods), |pods| pods.iter().any(is_there))
    });
    // The kubelet's own conditions, for a Pod that skipped the scheduler.
    let pod = landed.iter().find(|pod| is_there(pod)).unwrap();
    let node = cluster.api.get(&format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].as_str().unwrap())).ok();
    assert!(Needs::of(pod).unwrap().fit(&Node::read(&node).unwrap()), "{witness}");

    cluster.api.send("DELETE", &format!("{}?gracePeriodSeconds=0", path_of(&stored)), "").ok();
    if let Some(earlier) = earlier {
        cluster.replace(&earlier);
        await_namespaces(cluster, &format!("{name}-restored"));
    }
}

#[test]
fn every_witness_is_admitted_and_lands_on_its_group() {
    let mut cluster = Cluster::start(&["--enable-admission-plugins=ExtendedResourceToleration"]);
    cluster.start_controllers();
    RUNTIME_CLASSES.iter().for_each(|name| drop(cluster.store(&runtime_class(name, Value::Null))));
    cluster.grant(TENANT, None, json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]}]));
    cluster.store(&for_accounts("ClusterRole", None));
    for name in NAMESPACES {
        cluster.store(&namespace(name, json!({})));
        give_role(&cluster, name);
    }
    let (mut random, mut landed, mut holes, mut sent) = (Generator::new(23), 0, 0, BTreeSet::new());
    let room = json!({"status": {"allocatable": {"nvidia.com/gpu": "99", "nvidia.com/a": "99"}}});
    for round in 0..12 {
        let settings = std::iter::repeat_with(|| random.settings_with_accounts())
            .find(|it| Policy::new(&it.to_string()).is_ok())
            .unwrap();
        // With it no witness can be pinned, and the scheduler may choose another Node that fits.
        let settings = merged(settings, json!({"allowedNodeLabels": null}));
        let is_open = json!({"namespaceGuard": {"trustedUsers": ["system:serviceaccount:*:ci"]}});
        let settings = if round == 0 { merged(settings, is_open) } else { settings };
        NAMESPACES.iter().for_each(|name| cluster.replace(&random.tenant_namespace(name)));
        for node in random.nodes_for(&settings) {
            let name = format!("{}-{round}", node["metadata"]["name"].as_str().unwrap());
            cluster.add_node(&name, node["metadata"]["labels"].clone(), node["spec"]["taints"].clone());
            cluster.api.patch(&format!("/api/v1/nodes/{name}/status"), &room).ok();
        }
        let server = Server::start(&cluster, &settings, &[]).register(&cluster);
        let flags = ["--kubeconfig", &cluster.kubeconfig("admin"), "--settings-json", &settings.to_string()];
        let report =
            podfence(&[&["reach", "-n", &NAMESPACES.join(","), "--as", TENANT, "-o", "json"], &flags[..]].concat())
                .json();
        holes += items(&report["holes"]).len();
        for reach in items(&report["namespaces"]).iter().flat_map(|it| items(&it["reaches"])) {
            let group =
                items(&report["nodeGroups"]).iter().find(|group| group["id"] == reach["nodeGroups"][0]).unwrap();
            lands_on(&cluster, &reach["witness"], items(&group["nodes"]), landed);
            landed += 1;
            for object in objects_of(&reach["witness"]) {
                sent.extend(
                    [object["kind"].as_str().unwrap().to_owned()]
                        .into_iter()
                        .chain(account_for(object).map(|_| "as an account".into())),
                );
            }
        }
        server.unregister(&cluster);
        cluster.api.send("DELETE", "/api/v1/nodes", "").ok();
    }
    eprintln!("{landed} witnesses landed; {holes} holes");
    assert!(landed > 60 && holes > 5);
    assert!(["Pod", "Binding", "Namespace", "as an account"].iter().all(|it| sent.contains(*it)), "{sent:?}");
}

#[test]
fn what_its_user_may_not_list_is_named_as_taken_on_trust() {
    let cluster = Cluster::start(&[]);
    cluster.add_node("n1", json!({}), json!([]));
    cluster.grant(TENANT, None, json!([{"apiGroups": [""], "resources": ["namespaces", "nodes"], "verbs": ["list"]}]));
    let run = |user| podfence(&["reach", "--settings-json={}", "--kubeconfig", &cluster.kubeconfig(user)]).exits(0);
    run(TENANT).prints("What could not be read opens nothing: cannot list clusterroles");
    assert!(!run("admin").prints("trusted: namespaceGuard").stdout.contains("could not be read"));
}

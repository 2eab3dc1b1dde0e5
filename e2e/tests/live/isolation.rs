//! Pools, zones and guards, with a real scheduler and real controllers, under the module and under CEL.

use podfence_e2e::{
    assert_contains, cel,
    cluster::{Cluster, nodes_of},
    http::path_of,
    items, module,
    objects::{
        DEFAULTS, SELECTOR, ZONE, deployment, exclusive_pool, merged, namespace, pod, requiring, taints, tenant,
        tenants_pool, term, workload,
    },
    process::{eventually, when},
    webhook::Server,
};
use serde_json::{Value, json};

const TEAMS: [&str; 3] = ["blue", "red", "green"];

#[derive(Clone, Copy, PartialEq)]
enum Host {
    Module,
    Cel,
}

macro_rules! under_each_host {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn module() {
                super::$name(super::Host::Module);
            }

            #[test]
            fn cel() {
                super::$name(super::Host::Cel);
            }
        }
    )*};
}

under_each_host!(
    teams_keep_to_their_nodes_and_a_guest_reaches_none,
    a_new_tenant_keeps_to_its_nodes_and_gets_a_gpu_on_request,
    a_pinned_namespace_stays_in_its_zones,
    daemon_sets_leave_no_pending_pods_and_deployments_do_not_loop,
    a_new_namespace_gets_the_pod_security_default,
);

fn enforce(host: Host, cluster: &Cluster, settings: &Value) -> Option<Server> {
    if host == Host::Cel {
        cel::install(cluster, settings, &[]);
        return None;
    }
    Some(Server::start(cluster, settings, &["--module", &module()]).register(cluster))
}

/// Two Nodes for each team, and a shared one in each of three zones.
fn start(host: Host, settings: Value) -> (Cluster, Option<Server>) {
    let mut cluster = Cluster::start(&cel::FLAGS);
    cluster.start_controllers();
    for (team, index) in TEAMS.into_iter().flat_map(|team| [(team, 1), (team, 2)]) {
        cluster.add_node(&format!("{team}-{index}"), json!({"pool": team, ZONE: "a"}), taints(team));
    }
    for zone in ["a", "b", "c"] {
        cluster.add_node(&format!("shared-{zone}"), json!({"pool": "shared", ZONE: zone}), json!([]));
    }
    let server = enforce(host, &cluster, &settings);
    (cluster, server)
}

/// Until it has its name, the API server lets this label stand, and so skips the mutating webhook.
fn posing_as_kube_system() -> Value {
    let metadata = json!({"generateName": "guest-", "labels": {"kubernetes.io/metadata.name": "kube-system"}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

fn teams_keep_to_their_nodes_and_a_guest_reaches_none(host: Host) {
    let pools =
        TEAMS.map(|team| merged(exclusive_pool(team), json!({"namespaceSelector": {"matchLabels": {"team": team}}})));
    let (cluster, _server) = start(host, json!({"pools": pools, "namespaceGuard": {}}));
    for team in TEAMS {
        cluster.api.create(&namespace(team, json!({}))).ok();
        cluster.api.create(&deployment(team, "web", 4, json!({}))).ok();
        let pods = cluster.bound_pods(team, 4);
        assert!(nodes_of(&pods).iter().all(|node| node.starts_with(team)), "{:?}", nodes_of(&pods));
    }

    let guest = cluster.api.as_user("tenant");
    let own_namespace = path_of(&guest.create(&namespace("guest", json!({}))).ok());
    let wildcard = json!({"tolerations": [{"operator": "Exists"}]});
    guest.create(&pod("guest", "wildcard", wildcard.clone())).refused("exclusive pool \"blue\"");
    guest.create(&deployment("guest", "wildcard", 1, wildcard)).refused("exclusive pool \"blue\"");
    guest.create(&pod("guest", "named", json!({"nodeName": "red-1"}))).refused("skips the scheduler");
    let join_red = json!({"metadata": {"labels": {"team": "red"}}});
    guest.patch(&own_namespace, &join_red).refused("into pool \"red\"");
    guest.patch(&format!("{own_namespace}/status"), &join_red).refused("into pool \"red\"");
    guest.patch(&format!("{own_namespace}/status"), &json!({"status": {"phase": "Active"}})).ok();
    let rejoined = merged(guest.get(&own_namespace).ok(), join_red.clone()).to_string();
    guest.send("PUT", &format!("{own_namespace}/finalize"), &rejoined).refused("into pool \"red\"");
    guest.create(&merged(posing_as_kube_system(), join_red)).refused("into pool \"red\"");
    guest
        .patch(&own_namespace, &namespace("guest", json!({DEFAULTS: "[{\"operator\":\"Exists\"}]"})))
        .refused("may not add annotation");

    guest.create(&deployment("guest", "plain", 6, json!({}))).ok();
    assert!(nodes_of(&cluster.bound_pods("guest", 6)).iter().all(|node| node.starts_with("shared")));

    let drawn =
        guest.create(&pod("guest", "drawn", json!({"affinity": requiring(json!([term("pool", "In", &TEAMS)]))}))).ok();
    let tolerations: Value =
        items(&drawn["spec"]["tolerations"]).iter().chain(items(&taints("green"))).cloned().collect();
    guest.patch(&path_of(&drawn), &json!({"spec": {"tolerations": tolerations}})).refused("exclusive pool \"green\"");
    let condition = eventually("the scheduler's verdict", || {
        when(guest.get(&path_of(&drawn)).ok()["status"]["conditions"][0].clone(), |condition| {
            condition["type"] == "PodScheduled"
        })
    });
    assert_eq!(condition["reason"], "Unschedulable");
    assert_contains(condition["message"].as_str().unwrap(), "untolerated taint");
}

fn a_new_tenant_keeps_to_its_nodes_and_gets_a_gpu_on_request(host: Host) {
    let on_request = json!({"resources": ["example.com/gpu"], "replaces": ["tenants"]});
    let gpu = merged(exclusive_pool("green"), json!({"namespaces": ["*"], "onRequest": on_request}));
    let (cluster, _server) = start(host, json!({"pools": [tenants_pool(), gpu], "namespaceGuard": {}}));
    let (owner, own_namespace) = (cluster.api.as_user("tenant"), path_of(&cluster.api.create(&tenant("blue")).ok()));

    owner.create(&deployment("blue", "web", 4, json!({}))).ok();
    assert!(nodes_of(&cluster.bound_pods("blue", 4)).iter().all(|node| node.starts_with("blue")));
    owner.create(&pod("blue", "nosy", json!({"tolerations": taints("red")}))).refused("may tolerate only pool=blue");
    owner.patch(&own_namespace, &json!({"metadata": {"labels": {"tenant": "red"}}})).refused("in pool \"tenants\"");

    for (amount, count, pool) in [("0", 5, "blue"), ("1", 6, "green")] {
        let container = json!({"name": "app", "image": "app:1", "resources": {"limits": {"example.com/gpu": amount}}});
        let created = owner.create(&pod("blue", &format!("gpus-{amount}"), json!({"containers": [container]}))).ok();
        cluster.bound_pods("blue", count);
        assert!(nodes_of(&[owner.get(&path_of(&created)).ok()])[0].starts_with(pool), "{amount} GPUs");
    }
}

fn a_pinned_namespace_stays_in_its_zones(host: Host) {
    let (cluster, _server) =
        start(host, json!({"pools": [{"name": "pinned", "namespaces": ["db"], "zones": ["b", "c"]}]}));
    cluster.api.create(&namespace("db", json!({}))).ok();
    // It would much rather be in zone a, and its own terms allow that.
    let terms = json!([term(ZONE, "In", &["a"]), term("pool", "Exists", &[])]);
    let preferred = json!([{"weight": 100, "preference": term(ZONE, "In", &["a"])}]);
    let affinity = merged(
        requiring(terms),
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}),
    );
    for (namespace, name, spec) in [
        ("db", "plain", json!({})),
        ("db", "keen", json!({"affinity": affinity})),
        ("default", "keen", json!({"affinity": affinity})),
    ] {
        cluster.api.create(&deployment(namespace, name, if namespace == "db" { 6 } else { 1 }, spec)).ok();
    }
    assert!(nodes_of(&cluster.bound_pods("db", 12)).iter().all(|node| ["shared-b", "shared-c"].contains(node)));
    assert_eq!(nodes_of(&cluster.bound_pods("default", 1)), ["shared-a"]);
    cluster
        .api
        .create(&pod("db", "elsewhere", json!({"nodeSelector": {ZONE: "a"}})))
        .refused("no node could run the Pod");
}

fn daemon_sets_leave_no_pending_pods_and_deployments_do_not_loop(host: Host) {
    let pools = json!([exclusive_pool("blue"), {"name": "pinned", "namespaces": ["db"], "zones": ["c"]}]);
    let (cluster, _server) = start(host, json!({"pools": pools, "mutateDaemonSets": true}));
    for (name, nodes) in [("blue", &["blue-1", "blue-2"][..]), ("db", &["shared-c"])] {
        cluster.api.create(&namespace(name, json!({}))).ok();
        let agent = path_of(&cluster.api.create(&workload("DaemonSet", name, "agent", json!({}))).ok());
        let desired = eventually("the DaemonSet's status", || {
            cluster.api.get(&agent).ok()["status"]["desiredNumberScheduled"]
                .as_u64()
                .filter(|count| *count > 0)
                .ok_or("none yet")
        });
        assert_eq!((desired as usize, nodes_of(&cluster.bound_pods(name, nodes.len()))), (nodes.len(), nodes.to_vec()));
    }

    cluster.api.create(&namespace("shop", json!({SELECTOR: "pool=shared"}))).ok();
    let web = merged(
        deployment("shop", "web", 2, json!({})),
        json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 2}}}}),
    );
    cluster.api.create(&web).ok();
    let replica_sets = |image: &str| {
        eventually("the roll-out", || {
            when(cluster.bound_pods("shop", 2), |pods| {
                pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == image)
            })
        });
        cluster.api.list("/apis/apps/v1/namespaces/shop/replicasets").len()
    };
    assert_eq!(replica_sets("app:1"), 1);
    let template = json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}});
    let rolled = cluster.api.patch(&path_of(&web), &json!({"spec": {"template": template}})).ok();
    assert_eq!((replica_sets("app:2"), &rolled["spec"]["template"]["spec"]["nodeSelector"]), (2, &Value::Null));
}

fn a_new_namespace_gets_the_pod_security_default(host: Host) {
    let cluster = Cluster::start(&cel::FLAGS);
    let settings = json!({
        "podSecurity": {"enforce": "baseline"},
        "namespaceGuard": {},
        "podNodeSelector": {"clusterDefaultNodeSelector": "a=b"},
    });
    let _server = enforce(host, &cluster, &settings);
    let (tenant, label) = (cluster.api.as_user("tenant"), "pod-security.kubernetes.io/enforce");
    let created = tenant.create(&namespace("shop", json!({}))).ok();
    assert_eq!(created["metadata"]["labels"][label], "baseline");

    tenant.create(&posing_as_kube_system()).refused("which setting podSecurity requires");

    let privileged =
        json!({"containers": [{"name": "app", "image": "app:1", "securityContext": {"privileged": true}}]});
    tenant.dry_run(&pod("default", "root", privileged.clone())).ok();
    tenant.dry_run(&pod("shop", "root", privileged)).refused("violates PodSecurity \"baseline");
    tenant.patch(&path_of(&created), &json!({"metadata": {"labels": {label: "privileged"}}})).refused("may not weaken");

    let daemon_set = tenant.dry_run(&workload("DaemonSet", "shop", "agent", json!({})));
    let advice = if host == Host::Cel { "add nodeSelector a=b" } else { r#"nodeSelector: {\"a\":\"b\"}"# };
    assert_contains(&daemon_set.warnings.join("\n"), advice);
}

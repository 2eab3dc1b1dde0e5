//! What an audit foresees in real clusters: operators, agents, storage, autoscalers and what tenants leave behind.

use podfence_e2e::{
    assert_contains,
    cli::{Finished, piped},
    items,
    objects::*,
};
use serde_json::{Value, json};

fn audit(settings: &Value, objects: &[Value], flags: &[&str]) -> Finished {
    piped(&[&["audit", "-", "--settings-json", &settings.to_string()], flags].concat(), list_of(objects))
}

/// Each finding as `type workload nodes: message`, and then what could not be checked.
#[track_caller]
fn assert_audit(settings: &Value, objects: &[Value], expected: &[&str]) {
    let report = audit(settings, objects, &["-o", "json"]);
    let describe = |it: &Value| format!("{} {} {}: {}", it["type"], it["workload"], it["nodes"], it["message"]);
    let unchecked = |it: &Value| format!("unchecked {}: {}", it["workloads"], it["message"]);
    let json = report.json();
    let found = items(&json["findings"]).iter().map(describe).chain(items(&json["unchecked"]).iter().map(unchecked));
    let found = Vec::from_iter(found.map(|line| line.replace(['"', '\\'], "")));
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    found.iter().zip(expected).for_each(|(found, expected)| assert_contains(found, expected));
    report.exits(if json["unchecked"] != json!([]) { 2 } else { (!found.is_empty()).into() });
}

fn blue() -> Value {
    json!({"plugins": [], "pools": [exclusive_pool("blue")]})
}

fn excepting(exception: Value) -> Value {
    merged(blue(), json!({"exceptions": [merged(json!({"name": "x", "namespaces": ["infra"]}), exception)]}))
}

fn cluster(more: &[Value]) -> Vec<Value> {
    let own = node("blue-1", json!({"pool": "blue", ZONE: "east", HOSTNAME: "blue-1"}), taints("blue"));
    let all = [
        namespace("blue", json!({})),
        namespace("infra", json!({})),
        own,
        node("shared-1", json!({ZONE: "west", HOSTNAME: "shared-1"}), json!([])),
    ];
    [&all, more].concat()
}

fn owned(pod: Value, api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "agent", "controller": true});
    merged(pod, json!({"metadata": {"ownerReferences": [owner], "labels": {"app": "agent"}}}))
}

fn suggested(objects: &[Value]) -> Value {
    podfence_e2e::documents(&piped(&["settings", "suggest", "-"], list_of(objects)).exits(0).stdout).remove(0)
}

#[test]
fn an_operators_pod_is_refused_if_no_scheduler_placed_it() {
    let bare = owned(pod("infra", "a", json!({"nodeName": "shared-1"})), "storage.example/v1", "Manager");
    let scheduled =
        merged(bare.clone(), json!({"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}}));
    let written =
        |spec| merged(scheduled.clone(), json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": spec}}]}}));
    let refused = ["refused Manager/agent []: no scheduler placed it: the Pod sets nodeName shared-1"];
    let mut without_controller = bare.clone();
    without_controller["metadata"]["ownerReferences"][0]["controller"] = false.into();
    assert_audit(&blue(), &cluster(&[without_controller]), &["refused Pod/a []: no scheduler placed it"]);
    for pod in [bare, written(json!({"f:nodeName": {}}))] {
        let objects = cluster(&[pod]);
        assert_audit(&blue(), &objects, &refused);
        assert_audit(&excepting(json!({"rules": ["nodeName"]})), &objects, &[]);
        assert_audit(&json!({"plugins": []}), &objects, &[]);
        let settings = suggested(&objects);
        assert_eq!(settings["exceptions"][0]["rules"], json!(["nodeName"]));
    }
    assert_audit(&blue(), &cluster(&[written(json!({"f:containers": {}}))]), &[]);
    assert_audit(&blue(), &cluster(&[scheduled]), &["unchecked [Manager/agent]: its operator may set nodeName"]);
}

#[test]
fn another_controllers_daemon_set_is_told_the_exception_that_works() {
    let everywhere = json!({"tolerations": [{"operator": "Exists"}]});
    let manifest = merged(
        workload("DaemonSet", "infra", "agent", everywhere.clone()),
        json!({"apiVersion": "apps.kruise.io/v1alpha1"}),
    );
    let (by_name, by_label) = (
        excepting(json!({"daemonSets": ["agent"]})),
        excepting(json!({"podSelector": {"matchLabels": {"app": "agent"}}})),
    );
    let run = |settings: &Value| {
        piped(&["run", "--settings-json", &settings.to_string()], list_of(&cluster(std::slice::from_ref(&manifest))))
    };
    let advice =
        "with namespaces, podSelector and rules: [placement, tolerations]; daemonSets holds only for Kubernetes' own";
    run(&by_name).exits(1).prints("DaemonSet.apps.kruise.io infra/agent").prints(advice);
    run(&by_label).exits(0);

    let stored = |api_version| cluster(&[owned(pod("infra", "a", everywhere.clone()), api_version, "DaemonSet")]);
    let kruise = stored("apps.kruise.io/v1alpha1");
    assert_audit(&by_name, &kruise, &["orphaned null []: exception x matches no Pod", advice]);
    assert_audit(&by_label, &kruise, &[]);
    assert_audit(&by_name, &stored("apps/v1"), &[]);
    assert_audit(&suggested(&kruise), &kruise, &[]);
}

#[test]
fn a_finished_job_that_would_be_refused_is_reported_apart() {
    let job = |spec, metadata| {
        let status = json!({"conditions": [{"type": "Complete", "status": "True"}]});
        merged(
            workload("Job", "infra", "upgrade", spec),
            json!({"apiVersion": "batch/v1", "metadata": metadata, "status": status}),
        )
    };
    let everywhere = || json!({"tolerations": [{"operator": "Exists"}]});
    let objects = cluster(&[job(everywhere(), json!({}))]);
    assert_audit(&blue(), &objects, &["refused Job/upgrade []: toleration {operator: Exists} tolerates taint"]);
    audit(&blue(), &objects, &[])
        .prints("finished Jobs in namespace infra\n  Job/upgrade\n    refused at its next run");
    assert_eq!(audit(&blue(), &objects, &["-o", "json"]).json()["findings"][0]["finished"], true);

    assert_audit(&blue(), &cluster(&[job(json!({"nodeSelector": {HOSTNAME: "gone"}}), json!({}))]), &[]);
    let of_cron_job = json!({"ownerReferences": [{"kind": "CronJob", "name": "nightly", "controller": true}]});
    assert_audit(&blue(), &cluster(&[job(everywhere(), of_cron_job)]), &[]);
}

#[test]
fn an_agent_that_a_taint_pushes_off_is_told_how_to_stay() {
    let agent = |namespace: &str, spec: Value| {
        let stored =
            owned(pod(namespace, "a", merged(spec.clone(), json!({"nodeName": "blue-1"}))), "apps/v1", "DaemonSet");
        cluster(&[
            podfence_e2e::objects::namespace("kube-system", json!({})),
            workload("DaemonSet", namespace, "agent", spec),
            stored,
        ])
    };
    let toleration = "add the toleration {key: pool, operator: Equal, value: blue, effect: NoSchedule} to its template";
    let exception =
        ", and the exception {name: agent, namespaces: [infra], daemonSets: [agent], rules: [placement, tolerations]}";
    assert_audit(&blue(), &agent("infra", json!({})), &[&format!("{toleration}{exception}")]);
    let of_system =
        audit(&blue(), &agent("kube-system", json!({})), &[]).exits(1).prints("uncovered").prints(toleration);
    assert!(!of_system.stdout.contains("the exception"));

    let cured = agent("infra", json!({"tolerations": taints("blue")}));
    assert_audit(&excepting(json!({"daemonSets": ["agent"], "rules": ["placement", "tolerations"]})), &cured, &[]);
}

#[test]
fn a_claim_that_is_not_bound_needs_a_node_where_its_class_makes_volumes() {
    let claim = |class| claim_of_class("blue", "data", class);
    let mounting = deployment(
        "blue",
        "db",
        1,
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    let finding = |workload| {
        format!(
            "volume {workload} []: a replica would stay Pending: no Node that fits it can attach a new volume from StorageClass west"
        )
    };
    let classes = ["east", "west"].map(storage_class);
    let with = |more: &[Value]| cluster(&[&classes, more].concat());
    assert_audit(&blue(), &with(&[claim("west"), mounting.clone()]), &[&finding("Deployment/db")]);
    assert_audit(&blue(), &with(&[claim("east"), mounting.clone()]), &[]);
    assert_audit(
        &blue(),
        &with(&[claim("other"), mounting.clone()]),
        &["unchecked [Deployment/db]: StorageClass other is not in"],
    );

    let [mut spare, _] = bound_volume("blue", "spare", Some(term(ZONE, "In", &["east"])));
    spare = merged(spare, json!({"spec": {"claimRef": null, "storageClassName": "west"}}));
    assert_audit(&blue(), &with(&[claim("west"), mounting, spare]), &[]);

    let templates = json!({"spec": {"replicas": 0, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let set = merged(workload("StatefulSet", "blue", "db", json!({})), templates);
    let default = |name| {
        merged(
            storage_class(name),
            json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}),
        )
    };
    assert_audit(&blue(), &cluster(&[set.clone(), default("west")]), &[&finding("StatefulSet/db")]);
    assert_audit(&blue(), &cluster(&[set.clone(), default("east")]), &[]);
    // Of two that are equally old, the API server takes the first.
    assert_audit(&blue(), &cluster(&[set.clone(), default("west"), default("east")]), &[]);
    let by_beta = json!({"metadata": {"annotations": {"storageclass.beta.kubernetes.io/is-default-class": "true"}}});
    assert_audit(&blue(), &cluster(&[set, merged(storage_class("west"), by_beta)]), &[&finding("StatefulSet/db")]);

    let ephemeral = |class| {
        let volume =
            json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": class}}}});
        with(&[deployment("blue", "db", 1, json!({"volumes": [volume]}))])
    };
    assert_audit(&blue(), &ephemeral("west"), &[&finding("Deployment/db")]);
    assert_audit(&blue(), &ephemeral("east"), &[]);

    // Such a claim goes with its Pod, so where its volume is today does not matter.
    let [volume, claim] = bound_volume("blue", "a-data", Some(term(ZONE, "In", &["west"])));
    assert_audit(
        &blue(),
        &cluster(&[volume.clone(), claim.clone()]),
        &["volume null []: PersistentVolume blue-a-data"],
    );
    assert_audit(&blue(), &cluster(&[volume, owned(claim, "v1", "Pod")]), &[]);
    // Nor does its volume's name stand for a claim of that name.
    let idle = bound_volume("blue", "data", Some(term(ZONE, "In", &["west"])));
    assert_audit(&blue(), &[&ephemeral("east")[..], &idle].concat(), &["volume null []: PersistentVolume blue-data"]);
}

fn stateful_set(namespace: &str, replicas: usize, class: &str) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": {"storageClassName": class}});
    let spec = json!({"spec": {"replicas": replicas, "volumeClaimTemplates": [template]}});
    merged(workload("StatefulSet", namespace, "db", json!({})), spec)
}

/// A free local volume on each.
fn volumes_on(hosts: &[&str]) -> Vec<Value> {
    let free = |(index, host): (usize, &&str)| {
        let [volume, _] = bound_volume("free", &index.to_string(), Some(term(HOSTNAME, "In", &[host])));
        merged(volume, json!({"spec": {"claimRef": null, "storageClassName": "local"}}))
    };
    hosts.iter().enumerate().map(free).collect()
}

#[test]
fn a_class_that_does_not_wait_for_the_pod_may_pick_a_zone_where_it_cannot_run() {
    let with = |mode, zones: &[&str]| {
        let topologies = json!([{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]);
        let class = merged(storage_class("disk"), json!({"volumeBindingMode": mode, "allowedTopologies": topologies}));
        cluster(&[class, stateful_set("blue", 0, "disk")])
    };
    let finding = "is made before its Pod has a Node, perhaps with topology.kubernetes.io/zone in (west)";
    assert_audit(&blue(), &with("Immediate", &["east", "west"]), &[finding]);
    assert_audit(&blue(), &with("Immediate", &["east"]), &[]);
    assert_audit(&blue(), &with("WaitForFirstConsumer", &["east", "west"]), &[]);

    let changed = |from_end: usize, change| {
        let mut objects = with("Immediate", &["east", "west"]);
        json_patch::merge(objects.iter_mut().nth_back(from_end).unwrap(), &change);
        objects
    };
    assert_audit(&blue(), &changed(1, json!({"parameters": {"replication-type": "regional-pd"}})), &[]);
    let apart = json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let spec = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}});
    let mut spreading = changed(0, json!({"spec": {"replicas": 2, "template": {"spec": spec}}}));
    spreading.extend(volumes_on(&["gone"]));
    assert_audit(&blue(), &spreading, &[finding, "spread StatefulSet/db []: 1 of 2 replicas would stay Pending"]);
}

#[test]
fn each_new_claim_needs_a_free_local_volume_on_a_node_that_fits() {
    // Such volumes need no StorageClass of their own.
    let with =
        |workload: &Value, hosts| cluster(&[volumes_on(hosts), vec![storage_class("east"), workload.clone()]].concat());
    let (one, three) = (stateful_set("blue", 1, "local"), stateful_set("blue", 3, "local"));
    assert_audit(
        &blue(),
        &with(&one, &["shared-1"]),
        &["StorageClass local, which needs a free volume within its reach"],
    );
    assert_audit(&blue(), &with(&one, &["shared-1", "blue-1"]), &[]);
    assert_audit(
        &blue(),
        &cluster(&[volumes_on(&["blue-1"]), vec![one.clone()]].concat()),
        &["StorageClass local is not in"],
    );

    let ephemeral =
        json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "local"}}}});
    let scratching = deployment("blue", "db", 3, json!({"volumes": [ephemeral]}));
    let too_few = "3 claims need a free local volume of StorageClass local, and the Nodes that fit can give them 2";
    for workload in [&three, &scratching] {
        assert_audit(&blue(), &with(workload, &["blue-1", "blue-1", "shared-1"]), &[too_few]);
        assert_audit(&blue(), &with(workload, &["blue-1", "blue-1", "blue-1"]), &[]);
        // No other placement would find more.
        assert_audit(&blue(), &with(workload, &["blue-1"]), &[]);
        assert_audit(&blue(), &with(workload, &["gone"]), &[]);
    }

    // A Pod that is replaced gives back an ephemeral one, and no other.
    let [volume, claim] = bound_volume("blue", "held", Some(term(HOSTNAME, "In", &["blue-1"])));
    let claim = merged(claim, json!({"spec": {"storageClassName": "local"}}));
    let short = [with(&scratching, &["blue-1", "blue-1", "shared-1"]), vec![volume]].concat();
    assert_audit(&blue(), &[short.clone(), vec![claim.clone()]].concat(), &[too_few]);
    assert_audit(&blue(), &[short, vec![owned(claim, "v1", "Pod")]].concat(), &[]);

    let mut two_claims = one;
    let second = json!({"metadata": {"name": "log"}, "spec": {"storageClassName": "local"}});
    two_claims["spec"]["volumeClaimTemplates"].as_array_mut().unwrap().push(second);
    let other = node("blue-2", json!({"pool": "blue", HOSTNAME: "blue-2"}), taints("blue"));
    let on = |hosts| [with(&two_claims, hosts), vec![other.clone()]].concat();
    assert_audit(&blue(), &on(&["blue-1", "blue-2"]), &["2 claims need a free local volume"]);
    assert_audit(&blue(), &on(&["blue-2", "blue-2"]), &[]);
}

#[test]
fn a_tenants_report_tells_nothing_of_other_tenants() {
    let settings = json!({"plugins": [], "pools": [tenants_pool()]});
    let mut objects = vec![storage_class("west"), tenant("without-nodes"), tenant("stray")];
    for name in ["secret", "zinc", "stray", "local"] {
        let own = node(&format!("{name}-1"), json!({"pool": name, HOSTNAME: format!("{name}-1")}), taints(name));
        objects.extend([own].into_iter().chain((name != "stray").then(|| tenant(name))));
    }
    for name in ["secret", "zinc"] {
        let claim = format!("{name}-data");
        let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]});
        objects.extend([claim_of_class(name, &claim, "west"), deployment(name, "db", 1, spec)]);
    }
    let [by_label, _] = bound_volume("free", "by-label", Some(term("pool", "In", &["secret"])));
    objects.push(merged(by_label, json!({"spec": {"claimRef": null, "storageClassName": "local"}})));
    objects.extend(volumes_on(&["secret-1"]));
    objects.extend([stateful_set("local", 1, "local"), pod("stray", "a", json!({"nodeName": "n"}))]);
    objects.push(node("n", json!({"pool": "secret"}), taints("secret")));

    audit(&settings, &objects, &[]).prints("Nodes have pool = local, secret").prints("the Node has pool=secret");
    let reports = podfence_e2e::documents(&audit(&settings, &objects, &["-o", "policyreport"]).stdout);
    for (name, rule) in
        [("without-nodes", "unsatisfiable"), ("zinc", "volume"), ("local", "volume"), ("stray", "misplaced")]
    {
        let report = reports.iter().find(|it| it["metadata"]["namespace"] == name).unwrap();
        assert!(items(&report["results"]).iter().any(|it| it["rule"] == rule), "{report}");
        assert!(!report.to_string().contains("secret"), "{report}");
    }
}

#[test]
fn a_pod_for_another_system_than_its_nodes_is_stranded() {
    let settings = json!({"plugins": ["PodNodeSelector"], "podNodeSelector": {"clusterDefaultNodeSelector": "kubernetes.io/os=linux"}});
    let with = |os| {
        let [linux, windows] = ["linux", "windows"].map(|it| node(it, json!({"kubernetes.io/os": it}), json!([])));
        [namespace("web", json!({})), linux, windows, deployment("web", "app", 1, json!({"os": {"name": os}}))]
    };
    assert_audit(&settings, &with("windows"), &["stranded Deployment/app []: its next Pod has spec.os windows"]);
    assert_audit(&settings, &with("linux"), &[]);
    assert_audit(&json!({}), &with("windows"), &[]);

    let of_daemon_set = |os| {
        let spec = json!({"os": {"name": os}, "nodeSelector": {"kubernetes.io/os": "linux"}});
        [&with("linux")[..3], &[workload("DaemonSet", "web", "agent", spec)]].concat()
    };
    assert_audit(&settings, &of_daemon_set("windows"), &["linux does not run windows, which is the Pod's spec.os"]);
    assert_audit(&settings, &of_daemon_set("linux"), &[]);
}

#[test]
fn a_value_that_only_a_node_pool_might_offer_does_not_pass() {
    let pinned = |zone| json!({"plugins": [], "pools": [{"name": "db", "namespaces": ["infra"], "zones": [zone]}]});
    let with = |requirements| {
        let seen = node("tainted", json!({ZONE: "south"}), taints("other"));
        cluster(&[
            seen,
            node_pool("default", json!({}), json!({"requirements": requirements})),
            deployment("infra", "db", 1, json!({})),
        ])
    };
    let doubt = "unchecked [Deployment/db]: only a NodePool could start a Node with topology.kubernetes.io/zone=north";
    assert_audit(&pinned("north"), &with(json!([])), &[doubt]);
    assert_audit(&pinned("south"), &with(json!([])), &[]);
    assert_audit(&pinned("north"), &with(term(ZONE, "In", &["north", "west"])["matchExpressions"].take()), &[]);
    let mut idle = with(json!([]));
    idle.pop();
    assert_audit(&pinned("north"), &idle, &["unchecked []: only a NodePool"]);
}

#[test]
fn an_image_that_is_never_pulled_would_have_to_be() {
    let with = |policy| {
        cluster(&[deployment(
            "infra",
            "app",
            1,
            json!({"containers": [{"name": "a", "image": "local/a", "imagePullPolicy": policy}]}),
        )])
    };
    assert_audit(
        &json!({}),
        &with("Never"),
        &["unpullable Deployment/app []: image local/a has the pull policy Never"],
    );
    assert_audit(&json!({"alwaysPullImages": {"exceptImages": ["local/*"]}}), &with("Never"), &[]);
    assert_audit(&json!({}), &with("IfNotPresent"), &[]);
}

#[test]
fn faults_of_nodes_are_named_with_or_without_a_reserved_label() {
    let of = |name, label: &str, taint: &str| {
        node(
            name,
            if label.is_empty() { json!({}) } else { json!({"pool": label}) },
            if taint.is_empty() { json!([]) } else { taints(taint) },
        )
    };
    let sound =
        [tenant("oil"), tenant("gas"), of("shared", "", ""), of("oil-1", "oil", "oil"), of("gas-0", "gas", "gas")];
    let [left, _] = bound_volume("gone", "data", None);
    let faults = [
        (vec![of("gas-1", "gas", "")], "untainted null [gas-1]"),
        (
            vec![of("gas-2", "gas", "oil")],
            "mislabelled null [gas-2]: Nodes have the taint pool=oil:NoSchedule but pool=gas",
        ),
        (
            vec![of("oil-2", "", "oil")],
            "mislabelled null [oil-2]: Nodes have the taint pool=oil:NoSchedule but no pool",
        ),
        (vec![node_pool("oil", json!({}), json!({"taints": taints("oil")}))], "mislabelled null [NodePool/oil]"),
        (vec![of("gone-1", "gone", "gone")], "orphaned null [gone-1]: Nodes of pool tenants have the taint pool=gone"),
        (vec![left], "orphaned null []: Namespace gone is gone, and has left PersistentVolume gone-data"),
    ];
    for reserved in [Value::Null, "pool".into()] {
        let settings = json!({"plugins": [], "pools": [merged(tenants_pool(), json!({"reservedLabel": reserved}))]});
        assert_audit(&settings, &sound, &[]);
        faults
            .iter()
            .for_each(|(objects, finding)| assert_audit(&settings, &[&sound, &objects[..]].concat(), &[finding]));
    }
    let settings = json!({"plugins": [], "pools": [tenants_pool()]});
    let coal = [&sound[..], &[namespace("coal", json!({}))]].concat();
    assert_audit(&settings, &coal, &[]);
    assert_audit(
        &settings,
        &[coal, vec![pod("coal", "a", json!({}))]].concat(),
        &["orphaned null []: it has Pods, but no pool takes it"],
    );
}

#[test]
fn a_pool_or_an_exception_that_matches_nothing_is_orphaned() {
    let misspelt = json!({"plugins": [], "pools": [merged(exclusive_pool("blue"), json!({"namespaces": ["bleu"]}))]});
    assert_audit(&misspelt, &cluster(&[]), &["orphaned null []: pool blue matches no namespace"]);
    assert_audit(&excepting(json!({"namespaces": ["gone"]})), &cluster(&[]), &["exception x matches no namespace"]);
    assert_audit(&excepting(json!({"users": ["ci"]})), &cluster(&[]), &[]);
}

#[test]
fn untainted_nodes_are_in_the_way_of_enforcing_unless_a_wave_is_still_ahead() {
    let untainted = cluster(&[node("blue-2", json!({"pool": "blue"}), json!([]))]);
    audit(&blue(), &cluster(&[]), &[]).exits(0).prints("\nready to enforce\n");
    audit(&blue(), &untainted, &["--ignore", "untainted"]).exits(0).prints("not ready to enforce: 1 untainted");
    audit(&excepting(json!({"namespaces": ["blue"], "mode": "warn"})), &untainted, &[])
        .exits(1)
        .prints("\nready to enforce\n");
}

fn agent_on(nodes: &[&str]) -> Vec<Value> {
    let on = |name: &&str| owned(pod("infra", name, json!({"nodeName": name})), "apps/v1", "DaemonSet");
    nodes.iter().map(on).chain([workload("DaemonSet", "infra", "agent", json!({}))]).collect()
}

#[test]
fn the_verdict_on_some_namespaces_counts_the_agents_and_the_waves_of_the_others() {
    let objects = cluster(&[agent_on(&["blue-1"]), vec![namespace("web", json!({}))]].concat());
    audit(&blue(), &objects, &["-n", "blue"]).prints("not ready to enforce: 1 uncovered").prints("and the exception");
    audit(&blue(), &objects, &["-n", "web"]).exits(0).prints("\nready to enforce\n");

    let both = json!({"pools": [merged(exclusive_pool("blue"), json!({"namespaces": ["blue", "infra"]}))]});
    let untainted = cluster(&[node("blue-2", json!({"pool": "blue"}), json!([]))]);
    audit(&both, &untainted, &["-n", "blue"]).prints("not ready to enforce: 1 untainted");
    audit(&merged(excepting(json!({"mode": "warn"})), both), &untainted, &["-n", "blue"])
        .prints("\nready to enforce\n");
}

#[test]
fn one_tenants_wave_does_not_excuse_anothers_nodes() {
    let warning = |names: &[&str]| json!({"plugins": [], "pools": [tenants_pool()], "exceptions": [{"name": "wave", "namespaces": names, "mode": "warn"}]});
    let of = |name, label, taint| node(name, json!({"pool": label}), taints(taint));
    let sound = [
        tenant("gas"),
        tenant("oil"),
        namespace("infra", json!({})),
        of("gas-1", "gas", "gas"),
        of("oil-1", "oil", "oil"),
    ];
    for (fault, kind) in
        [(agent_on(&["gas-1", "oil-1"]), "uncovered"), (vec![of("oil-2", "oil", "gas")], "mislabelled")]
    {
        let objects = [&sound[..], &fault].concat();
        for name in ["gas", "oil"] {
            audit(&warning(&[name]), &objects, &[]).prints(&format!("not ready to enforce: 1 {kind}"));
            if kind == "mislabelled" {
                audit(&warning(&[name]), &objects, &["-n", name]).prints("not ready to enforce: 1 mislabelled");
            }
        }
        audit(&warning(&["gas", "oil"]), &objects, &[]).prints("\nready to enforce\n");
    }
}

#[test]
fn the_servers_own_workload_is_explained_without_the_rules() {
    let explain = |name: &str| {
        let objects =
            [namespace("podfence-system", json!({})), deployment("podfence-system", name, 1, placed_in("blue"))];
        let (target, settings) = (format!("deploy/{name}"), blue().to_string());
        piped(
            &["explain", &target, "-", "-n", "podfence-system", "--settings-json", &settings],
            list_of(&cluster(&objects)),
        )
    };
    explain("podfence").exits(0).prints("no rule applies: podfence's server runs in this namespace");
    explain("other").exits(1).prints("of exclusive pool \"blue\"");
}

#[test]
fn no_pool_is_suggested_for_a_taint_that_describes_the_machine() {
    let pools_for = |key| {
        let taint = json!([{"key": key, "value": "arm64", "effect": "NoSchedule"}]);
        let user = pod("web", "a", json!({"nodeName": "arm", "tolerations": taint}));
        items(&suggested(&[namespace("web", json!({})), node("arm", json!({}), taint), user])["pools"]).len()
    };
    assert_eq!(["kubernetes.io/arch", "kubernetes.azure.com/scalesetpriority", "team"].map(pools_for), [0, 0, 1]);
}

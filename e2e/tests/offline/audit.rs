//! `podfence audit` on a dump.

use podfence_e2e::{
    assert_contains,
    cli::{Finished, piped},
    items, module,
    objects::{DEFAULTS, SELECTOR, ZONE, exclusive_pool, merged, namespace, pod, taints, term, workload},
};
use podfence_preview::yaml;
use serde_json::{Value, json};

fn node(name: &str, labels: Value, taints: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}})
}

fn replica(namespace: &str, name: &str, spec: Value) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": "web-7d9", "controller": true});
    merged(
        pod(namespace, name, spec),
        json!({"metadata": {"ownerReferences": [owner], "labels": {"pod-template-hash": "7d9"}}}),
    )
}

fn dump(objects: &[Value]) -> Value {
    let nodes = [
        node("blue-1", json!({"pool": "blue", ZONE: "eu-a"}), taints("blue")),
        node("dev-1", json!({"env": "dev", ZONE: "eu-a"}), json!([])),
        node("prod-1", json!({"env": "prod", ZONE: "eu-b"}), json!([])),
    ];
    let shop = namespace("shop", json!({SELECTOR: "env=prod"}));
    json!({"apiVersion": "v1", "items": objects.iter().chain(&nodes).chain([&shop]).collect::<Vec<_>>(), "kind": "List"})
}

fn audit(dump: impl AsRef<[u8]>, pool: Value, flags: &[&str]) -> Finished {
    let pools: Vec<_> = [exclusive_pool("blue"), pool].into_iter().filter(Value::is_object).collect();
    let settings = json!({"plugins": ["PodNodeSelector"], "pools": pools, "exempt": {"namespaces": ["system"]}});
    piped(&[&["audit", "-", "--settings-json", &settings.to_string()], flags].concat(), dump)
}

/// Each as `type namespace workload pods nodes: message`.
fn findings(objects: &[Value], pool: Value) -> Vec<String> {
    let report = audit(dump(objects).to_string(), pool, &["-o", "json"]);
    let describe = |finding: &Value| {
        let head = ["type", "namespace", "workload", "pods", "nodes"].map(|key| finding[key].to_string()).join(" ");
        format!("{}: {}", head.replace('"', ""), finding["message"].as_str().unwrap())
    };
    let findings: Vec<_> = items(&report.json()["findings"]).iter().map(describe).collect();
    report.exits((!findings.is_empty()).into());
    findings
}

#[track_caller]
fn assert_findings(found: Vec<String>, expected: &[&str]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    found.iter().zip(expected).for_each(|(found, expected)| assert_contains(found, expected));
}

#[test]
fn a_cluster_in_order_has_no_findings() {
    let objects = [
        replica("shop", "placed", json!({"nodeName": "prod-1", "nodeSelector": {"env": "prod"}})),
        merged(pod("shop", "done", json!({"nodeName": "dev-1"})), json!({"status": {"phase": "Succeeded"}})),
        pod("system", "exempt", json!({"nodeName": "blue-1"})),
    ];
    assert_findings(findings(&objects, Value::Null), &[]);
}

#[test]
fn pods_on_a_wrong_node_are_grouped_by_workload() {
    let on_dev = json!({"nodeName": "dev-1"});
    let objects = [
        replica("shop", "a", on_dev.clone()),
        replica("shop", "b", on_dev),
        pod("guest", "c", json!({"nodeName": "blue-1"})),
    ];
    assert_findings(
        findings(&objects, Value::Null),
        &[
            "trespassing guest Pod/c [c] [blue-1]: the Node belongs to exclusive pool \"blue\"",
            "misplaced shop Deployment/web [a,b] [dev-1]: annotation",
            "changed shop Deployment/web [a,b] []: would get nodeSelector env=prod",
        ],
    );
}

#[test]
fn a_known_template_has_the_last_word_on_a_restart() {
    let stale = replica("shop", "a", json!({"nodeSelector": {"env": "dev"}}));
    let with_template = |spec| findings(&[stale.clone(), workload("ReplicaSet", "shop", "web-7d9", spec)], Value::Null);
    assert_findings(
        findings(std::slice::from_ref(&stale), Value::Null),
        &["refused shop Deployment/web [a] []: pod node label selector"],
    );
    assert_findings(findings(std::slice::from_ref(&stale), Value::Null), &["its template is unknown"]);
    assert_findings(
        with_template(json!({})),
        &["changed shop ReplicaSet/web-7d9 [a] []: would get nodeSelector env=prod"],
    );
    assert_findings(with_template(json!({"nodeSelector": {"env": "qa"}})), &["the Pod has env=qa"]);
}

#[test]
fn rules_that_no_node_meets_name_what_exists() {
    let objects = [namespace("typo", json!({SELECTOR: "env=prd"})), namespace("broken", json!({DEFAULTS: "["}))];
    assert_findings(
        findings(&objects, json!({"name": "db", "namespaces": ["db"], "zones": ["eu-a", "eu-x"]})),
        &[
            "pool \"db\" lists zone eu-x, where there is no Node; Nodes have topology.kubernetes.io/zone = eu-a, eu-b",
            "malformed broken null [] []: annotation scheduler.alpha.kubernetes.io/defaultTolerations",
            "node-selector of Namespace \"typo\"); Nodes have env = dev, prod",
        ],
    );
}

#[test]
fn an_exclusive_node_without_its_taint_is_reported() {
    let objects = [node("blue-2", json!({"pool": "blue"}), json!([]))];
    assert_findings(
        findings(&objects, Value::Null),
        &["untainted null null [] [blue-2]: Nodes of exclusive pool \"blue\" lack the taint"],
    );
}

#[test]
fn a_bound_volume_outside_the_pinned_zone_is_reported() {
    let volume = |zone: &str| {
        let required = json!({"nodeSelectorTerms": [term("topology.ebs.csi.aws.com/zone", "In", &[zone])]});
        let spec = json!({"claimRef": {"namespace": "db", "name": zone}, "nodeAffinity": {"required": required}});
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("pv-{zone}")}, "spec": spec})
    };
    let objects = [namespace("db", json!({})), volume("eu-a"), volume("eu-b")];
    let pinned = json!({"name": "db", "namespaces": ["db"], "zones": ["eu-a"]});
    assert_findings(
        findings(&objects, pinned),
        &["volume db null [] []: PersistentVolume pv-eu-b of claim eu-b is in zone eu-b"],
    );
}

#[test]
fn a_dump_may_be_saved_in_any_way_but_must_be_whole() {
    let dump = dump(&[replica("shop", "a", json!({"nodeName": "dev-1"}))]);
    let utf16: Vec<u8> = format!("\u{feff}{dump:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let stream: String = items(&dump["items"]).iter().map(|item| format!("{item}\n")).collect();
    for form in [utf16, yaml::to_string(&dump).into(), stream.into()] {
        audit(form, Value::Null, &["--module", &module()])
            .exits(1)
            .prints("requires env=prod, but the Node has env=dev");
    }
    audit(&dump.to_string()[..400], Value::Null, &[]).exits(2).complains("is not a whole dump");
    audit(replica("shop", "a", json!({"nodeName": "dev-1"})).to_string(), Value::Null, &[])
        .exits(2)
        .complains("placement is not checked");
    audit("", Value::Null, &[]).exits(2).complains("no Namespace or Pod to audit");
    audit(dump.to_string(), Value::Null, &["--evict"]).exits(2).complains("cannot be used with");
}

#[test]
fn excepted_pods_are_listed_and_those_under_warn_are_marked() {
    let trespasser = |namespace| pod(namespace, "a", json!({"nodeName": "blue-1"}));
    let report = |exception: Value| {
        let settings = json!({"plugins": [], "pools": [exclusive_pool("blue")], "exceptions": [exception]});
        let flags = ["audit", "-", "-o", "json", "--settings-json", &settings.to_string()];
        piped(&flags, dump(&[trespasser("shop")]).to_string()).json()
    };
    let by_place = report(json!({"name": "x", "namespaces": ["shop"]}));
    assert_eq!((&by_place["findings"], &by_place["excepted"][0]["unverified"]), (&json!([]), &json!(false)));
    let by_user = report(json!({"name": "x", "namespaces": ["shop"], "users": ["ci"]}));
    assert_eq!((&by_user["findings"], &by_user["excepted"][0]["unverified"]), (&json!([]), &json!(true)));
    let anywhere = report(json!({"name": "x", "users": ["ci"]}));
    assert_contains(anywhere["findings"][0]["message"].as_str().unwrap(), "exception \"x\" may cover it");
    let warned = report(json!({"name": "x", "namespaces": ["shop"], "mode": "warn"}))["findings"][0].take();
    assert_eq!([&warned["type"], &warned["mode"], &warned["exception"]], ["trespassing", "warn", "x"]);
}

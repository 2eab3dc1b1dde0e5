//! The largest settings of each shape that `manifest` accepts stay within the API server's budget.

use podfence_e2e::{
    Scratch, assert_contains, cel,
    cli::podfence,
    cluster::Cluster,
    documents,
    objects::{exclusive_pool, merged, namespace, pod, requiring, term},
};
use serde_json::{Value, json};

/// Gives the pools of a size, which all of them concern the namespace `shop`, and says why a larger one is refused.
type Shape = (fn(usize) -> Value, &'static str);

fn many(count: usize, pool: impl Fn(usize) -> Value) -> Value {
    (0..count).map(|index| merged(pool(index), json!({"name": format!("p{index}")}))).collect()
}

fn in_shop(rest: Value) -> Value {
    merged(json!({"namespaces": ["shop"]}), rest)
}

fn on_request(index: usize) -> Value {
    let asking =
        json!({"podSelector": {"matchLabels": {"p": index.to_string()}}, "resources": [format!("*/g{index}")]});
    merged(exclusive_pool(&format!("p{index}")), json!({"namespaces": ["*"], "onRequest": asking}))
}

fn terms(count: usize, key: impl Fn(usize) -> String) -> Value {
    (0..count).map(|index| term(&key(index), "In", &[&index.to_string()])).collect()
}

const SHAPES: [Shape; 7] = [
    (|count| many(count, on_request), "too large for the CEL policies"),
    (
        |count| {
            many(count, |index| {
                merged(on_request(index), json!({"onRequest": {"podSelector": null, "resources": null}}))
            })
        },
        "too large",
    ),
    (
        |count| {
            many(count, |index| {
                in_shop(json!({"nodeSelector": {format!("k{index}"): "v"}, "zones": (index == 0).then_some(["a"])}))
            })
        },
        "CEL can combine",
    ),
    (
        |count| {
            many(50, |pool| {
                in_shop(json!({"nodeSelector": Value::from_iter((0..count).map(|it| (format!("k{pool}-{it}"), "v")))}))
            })
        },
        "CEL can merge",
    ),
    (|count| many(1, |_| in_shop(requiring(terms(count, |_| "k".into())))), "CEL can compare"),
    (
        |count| {
            let all = Value::from_iter(
                terms(count, |index| format!("k{index}"))
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["matchExpressions"][0].clone()),
            );
            many(1, |_| in_shop(requiring(json!([{"matchExpressions": all}]))))
        },
        "CEL can compare",
    ),
    (
        |count| {
            many(count, |index| {
                let key = format!("k{index}");
                json!({"namespaces": [if index == 0 { "shop" } else { &key }], "nodeSelector": {&key: "v"}, "exclusive": true, "reservedLabel": key})
            })
        },
        "CEL can keep a Pod off",
    ),
];

#[test]
fn an_ordinary_pod_is_admitted_under_the_largest_settings_of_each_shape() {
    let (cluster, scratch) = (Cluster::start(cel::flags()), Scratch::default());
    cluster.store(&namespace("shop", json!({})));
    for (pools_of, reason) in SHAPES {
        let print = |size| {
            let file = scratch.write("settings.json", json!({"pools": pools_of(size)}).to_string());
            podfence(&["manifest", "--host=cel", "--kubernetes-version", podfence_e2e::cluster::version(), "-s", &file])
        };
        let sizes = Vec::from_iter(1..1024);
        let largest = sizes.partition_point(|size| print(*size).code == 0);
        assert_contains(&print(largest + 1).exits(2).stderr, reason);
        let objects = documents(&print(largest).exits(0).stdout);
        objects
            .iter()
            .filter(|it| it["kind"].as_str().unwrap().contains("Admission"))
            .for_each(|it| cluster.replace(it));
        cel::settle(&cluster);

        let asking = json!({"nodeSelector": {"pool": "p1"}});
        for spec in [json!({}), json!({"nodeSelector": {"disk": "ssd"}}), asking] {
            let answer = cluster.api.dry_run(&pod("shop", "app", spec.clone()));
            assert!(answer.is_ok(), "{largest} of {}: {spec}: {:.300}", pools_of(1), answer.message());
        }
    }
}

#[test]
fn a_namespace_whose_labels_put_it_in_too_many_pools_is_told_so() {
    let cluster = Cluster::start(cel::flags());
    let key = |index| format!("k{index}");
    let pools = many(
        200,
        |index| json!({"namespaceSelector": {"matchLabels": {key(index): "v"}}, "nodeSelector": {key(index): "v"}}),
    );
    for (name, count) in [("most", 64), ("more", 65)] {
        let labels = Value::from_iter((0..count).map(|index| (key(index), "v")));
        cluster.store(&merged(namespace(name, json!({})), json!({"metadata": {"labels": labels}})));
    }
    cel::install(&cluster, &json!({"pools": pools}), &[]);
    let placed = cluster.api.dry_run(&pod("most", "app", json!({}))).ok();
    assert_eq!(placed["spec"]["nodeSelector"].as_object().unwrap().len(), 64);
    cluster.api.dry_run(&pod("more", "app", json!({}))).refused("65 pools would place this Pod");
}

#[test]
fn so_is_one_whose_pools_multiply_to_too_many_requirements() {
    let cluster = Cluster::start(cel::flags());
    let pool = |key: &'static str, count| {
        let members = json!({"name": key, "namespaceSelector": {"matchLabels": {key: "v"}}});
        merged(members, requiring(terms(count, |_| key.into())))
    };
    cel::install(&cluster, &json!({"pools": [pool("a", 8), pool("b", 8), pool("c", 9), pool("d", 128)]}), &[]);
    let pod_in = |keys: &[&str]| {
        let labels = Value::from_iter(keys.iter().map(|key| (*key, "v")));
        cluster.store(&merged(namespace(&keys.concat(), json!({})), json!({"metadata": {"labels": labels}})));
        cluster.api.dry_run(&pod(&keys.concat(), "app", json!({"nodeSelector": {"disk": "ssd"}})))
    };
    for (keys, count) in [(&["a", "b"][..], 64), (&["d"], 128)] {
        let affinity = pod_in(keys).ok()["spec"]["affinity"]["nodeAffinity"].take();
        let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
        assert_eq!(terms.as_array().unwrap().len(), count);
    }
    for keys in [&["a", "c"][..], &["a", "b", "c", "d"]] {
        pod_in(keys).refused("multiply to over 128 node affinity requirements");
    }
}

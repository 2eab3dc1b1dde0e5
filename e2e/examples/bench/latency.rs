//! What each mechanism adds to a dry-run create. Each has its own namespace, and they take turns.

use podfence_e2e::{
    cel,
    cluster::Cluster,
    module,
    objects::{SELECTOR, annotated_namespace, exclusive_pool, merged, service_pod},
    process::{eventually, is_on_path, when},
    webhook::{PolicyServer, Server, configuration, manifests, pod_creation},
};
use serde_json::{Value, json};

use crate::{percentile_ms, table, timed};

const WARM_UP: usize = 100;
const ROUNDS: usize = 1000;

fn only(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

pub fn run() {
    let cluster = Cluster::start(&cel::FLAGS);
    let upstream = cluster.upstream("PodNodeSelector,PodTolerationRestriction,AlwaysPullImages", &json!([]));
    let (native, wasm) = (
        Server::start(&cluster, &json!({"exempt": {"namespaces": ["idle"]}}), &[]),
        Server::start(&cluster, &json!({}), &["--module", &module()]),
    );
    let policies = manifests(&["--module", &format!("file://{}", module())], "{}");
    let kubewarden = is_on_path("policy-server").then(|| PolicyServer::start(&cluster, &policies, &[]));

    let hook = |namespace: &str, mutating: bool, url: String| {
        let matching = json!({"rules": pod_creation()["rules"], "namespaceSelector": only(namespace)});
        cluster.store(&configuration(namespace, mutating, &url, &matching, &cluster));
    };
    hook("native", true, format!("{}/mutate", native.client.url));
    hook("idle", true, format!("{}/mutate", native.client.url));
    hook("wasm", true, format!("{}/mutate", wasm.client.url));
    hook("both", true, format!("{}/mutate", native.client.url));
    hook("both", false, format!("{}/validate", native.client.url));
    hook("both-placed", true, format!("{}/mutate", native.client.url));
    hook("both-placed", false, format!("{}/validate", native.client.url));
    for mut installed in native.configurations(&cluster) {
        let webhook = &mut installed["webhooks"][0];
        webhook["namespaceSelector"] = only("installed");
        webhook["matchConditions"].as_array_mut().expect("conditions").retain(|it| it["name"] != "bypass");
        cluster.store(&installed);
    }
    add_hand_written_policies(&cluster);
    let pool =
        |index| merged(exclusive_pool(&format!("team-{index}")), json!({"namespaces": [format!("team-{index}-*")]}));
    let pools = json!({"pools": (0..60).map(pool).collect::<Value>()});
    for (name, settings) in [("cel", json!({})), ("cel-placed", json!({})), ("team-59-cel", pools)] {
        for mut object in cel::policies(&settings, &["--name", name]) {
            if let Some(matching) = object["spec"].get_mut("matchConstraints") {
                matching["namespaceSelector"] = only(name);
            }
            cluster.store(&object);
        }
    }
    let mut rows = vec![
        ("no policy", "none", &cluster.api),
        ("built-in plugins", "built-in", &upstream.api),
        ("a webhook call that changes nothing", "idle", &cluster.api),
        ("`serve`", "native", &cluster.api),
        ("`serve --module`", "wasm", &cluster.api),
        ("`serve`, mutating and validating", "both", &cluster.api),
        ("the same, for a Pod that needs no change", "both-placed", &cluster.api),
        ("`serve`, with the match conditions and reinvocation that it is installed with", "installed", &cluster.api),
        ("`--host cel`", "cel", &cluster.api),
        ("the same, for a Pod that needs no change", "cel-placed", &cluster.api),
        ("`--host cel` with 60 exclusive pools", "team-59-cel", &cluster.api),
        ("hand-written CEL, JSONPatch", "cel-patch", &cluster.api),
        ("hand-written CEL, JSONPatch, reinvoked for sidecars", "cel-again", &cluster.api),
        ("the same, with a validating policy that only says `true`", "cel-floor", &cluster.api),
        ("hand-written CEL, ApplyConfiguration", "cel-apply", &cluster.api),
    ];
    if let Some(server) = &kubewarden {
        hook("kubewarden", true, format!("{}/validate/podfence", server.client.url));
        rows.push(("policy-server", "kubewarden", &cluster.api));
    }

    let mut pods: Vec<_> = rows.iter().map(|(_, namespace, _)| service_pod(namespace, 2, 12)).collect();
    for ((name, namespace, api), pod) in rows.iter().zip(&mut pods) {
        cluster.store(&annotated_namespace(namespace));
        let is_edited = |spec: &Value| {
            spec["nodeSelector"]["env"] == "prod"
                && spec["containers"][1]["imagePullPolicy"] == "Always"
                && spec["tolerations"][2]["value"] == "shop"
        };
        let admitted = eventually(name, || {
            when(api.dry_run(pod), |it| {
                it.is_ok() && is_edited(&it.ok()["spec"]) != matches!(*namespace, "none" | "idle")
            })
        });
        if namespace.ends_with("-placed") {
            let spec = admitted.ok()["spec"].take();
            (pod["spec"]["nodeSelector"], pod["spec"]["tolerations"]) =
                (spec["nodeSelector"].clone(), spec["tolerations"].clone());
            (0..2).for_each(|index| pod["spec"]["containers"][index]["imagePullPolicy"] = "Always".into());
        }
    }
    let mut samples = vec![Vec::new(); rows.len()];
    let (mut order, mut random) = (Vec::from_iter(0..rows.len()), fastrand::Rng::with_seed(1));
    for round in 0..WARM_UP + ROUNDS {
        random.shuffle(&mut order);
        for &index in &order {
            let (_, namespace, api) = rows[index];
            let (path, body) = (format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pods[index].to_string());
            let (response, took) = timed(|| api.send("POST", &path, &body));
            assert!(response.is_ok());
            samples[index].extend((round >= WARM_UP).then_some(took));
        }
    }

    table(&["Mechanism", "Median", "Added", "p99"]);
    let baseline = percentile_ms(&mut samples[0], 50);
    for ((name, ..), samples) in rows.iter().zip(&mut samples) {
        let median = percentile_ms(samples, 50);
        println!("| {name} | {median:.2} ms | {:.2} ms | {:.2} ms |", median - baseline, percentile_ms(samples, 99));
    }
}

/// The same three edits in both of CEL's styles. They parse no annotation but the selector's, and check nothing.
fn add_hand_written_policies(cluster: &Cluster) {
    let pair = format!("namespaceObject.metadata.annotations['{SELECTOR}'].split('=')");
    let placement = format!(
        "[JSONPatch{{op: 'add', path: '/spec/nodeSelector', value: {{{pair}[0]: {pair}[1]}}}}, \
         JSONPatch{{op: 'add', path: '/spec/tolerations/-', \
         value: {{'key': 'dedicated', 'operator': 'Equal', 'value': 'shop', 'effect': 'NoSchedule'}}}}]"
    );
    let patched = "object.spec.containers.transformList(i, c, \
        JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/imagePullPolicy', value: 'Always'})";
    let applied = "Object{spec: Object.spec{containers: \
        object.spec.containers.map(c, Object.spec.containers{name: c.name, imagePullPolicy: 'Always'})}}";
    let patch = |expression: &str| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    let by_patch = json!([patch(&format!("{placement} + {patched}"))]);
    // The selector and the tolerations are atomic, and an apply configuration may not touch those.
    let by_apply =
        json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": applied}}, patch(&placement)]);
    let matching = |name| json!({"resourceRules": pod_creation()["rules"], "namespaceSelector": only(name)});
    for (name, mutations, reinvocation) in [
        ("cel-patch", &by_patch, "Never"),
        ("cel-again", &by_patch, "IfNeeded"),
        ("cel-floor", &by_patch, "IfNeeded"),
        ("cel-apply", &by_apply, "Never"),
    ] {
        let policy =
            json!({"matchConstraints": matching(name), "reinvocationPolicy": reinvocation, "mutations": mutations});
        cel::store(cluster, cel::MUTATING, name, policy, json!({}));
    }
    let policy = json!({"matchConstraints": matching("cel-floor"), "validations": [{"expression": "true"}]});
    cel::store(cluster, cel::VALIDATING, "cel-floor", policy, json!({"validationActions": ["Deny"]}));
}

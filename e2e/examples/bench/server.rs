//! One admission in the module, and many through a server.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use podfence_e2e::{
    cluster::Cluster,
    http::Client,
    meter::Meter,
    module,
    objects::{annotated_namespace, exclusive_pool, merged, review_of, service_pod, tenant, tenants_pool},
    process::is_on_path,
    webhook::{PolicyServer, Server, manifests},
};
use serde_json::{Value, json};

use crate::{percentile_ms, table, timed};

const CONNECTIONS: usize = 4;
const REQUESTS: usize = 20_000;

pub fn run() {
    let cluster = Cluster::start(&[]);
    let shop = cluster.store(&merged(annotated_namespace("shop"), tenant("shop")));
    (1..1000).for_each(|index| drop(cluster.store(&tenant(&format!("tenant-{index}")))));
    let typical = cluster.request_for(&service_pod("shop", 2, 12));
    let large = cluster.request_for(&service_pod("shop", 12, 60));
    let pools = json!({
        "pools": (1..500).map(|index| format!("team-{index}")).chain(["shop".into()]).map(|name| exclusive_pool(&name)).collect::<Value>(),
    });

    println!("\nThe annotated module has {} KiB.", std::fs::metadata(module()).expect("the module").len() >> 10);
    table(&["Request", "Bytes", "Instructions", "Memory", "Time in wasmtime", "Time compiled in"]);
    let meter = Meter::default();
    for (name, request, settings) in [
        ("typical", &typical, &json!({})),
        ("large", &large, &json!({})),
        ("typical, one pool for all tenants", &typical, &json!({"pools": [tenants_pool()]})),
        ("typical, 500 pools", &typical, &pools),
    ] {
        let measured = meter.validate(request, settings, &shop);
        assert!(measured.reply["mutated_object"].is_object());
        let [wasm, native] = [&["--module", &module()][..], &[]]
            .map(|flags| mean_evaluation(&Server::start(&cluster, settings, flags), request));
        let (bytes, instructions, memory) = (request.to_string().len(), measured.instructions, measured.memory >> 10);
        println!("| {name} | {bytes} | {instructions} | {memory} KiB | {wasm:.2} ms | {native:.2} ms |");
    }

    table(&["Server", "Requests a second", "Median", "p99"]);
    load("`serve`", &Server::start(&cluster, &json!({}), &[]).client, "/mutate", &typical);
    load(
        "`serve --module`",
        &Server::start(&cluster, &json!({}), &["--module", &module()]).client,
        "/mutate",
        &typical,
    );
    beside_large_requests(&Server::start(&cluster, &json!({}), &[]).client, &typical);
    if is_on_path("policy-server") {
        let policies = manifests(&["--module", &format!("file://{}", module())], "{}");
        load("policy-server", &PolicyServer::start(&cluster, &policies, &[]).client, "/validate/podfence", &typical);
    }
}

/// In milliseconds, by the server's own histogram.
fn mean_evaluation(server: &Server, request: &Value) -> f64 {
    let review = review_of(request.clone());
    (0..1000).for_each(|_| drop(server.client.post("/mutate", &review).ok()));
    let metrics = server.metrics();
    let figure =
        |name| metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok()).expect("a metric");
    figure("podfence_evaluation_seconds_sum") / figure("podfence_evaluation_seconds_count") * 1000.0
}

/// Sixteen other connections keep sending the costliest requests that the server takes.
fn beside_large_requests(client: &Client, request: &Value) {
    let with_spec = |spec| review_of(merged(request.clone(), json!({"object": {"spec": spec}}))).to_string();
    let large = [
        with_spec(json!({"containers": vec![json!({}); 95_000]})),
        with_spec(json!({"containers": vec![json!({"name": "x".repeat(100)}); 4_000]})),
        with_spec(json!({"padding": vec!["x".repeat(50); 150_000]})),
        with_spec(json!({"padding": "x".repeat(8_000_000)})),
    ];
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for body in large.iter().flat_map(|body| [body; 4]) {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    assert_eq!(client.send("POST", "/mutate", body).status, 200);
                }
            });
        }
        load("`serve`, beside a stream of large requests", client, "/mutate", request);
        is_over.store(true, Ordering::Relaxed);
    });
}

fn load(name: &str, client: &Client, route: &str, request: &Value) {
    let body = review_of(request.clone()).to_string();
    let connection = || -> Vec<Duration> {
        let send = || assert!(client.send("POST", route, &body).text.contains("JSONPatch"));
        (0..REQUESTS / CONNECTIONS).map(|_| timed(send).1).collect()
    };
    let (mut samples, took) = timed(|| {
        thread::scope(|scope| {
            [(); CONNECTIONS].map(|()| scope.spawn(connection)).map(|thread| thread.join().expect("samples")).concat()
        })
    });
    let rate = REQUESTS as f64 / took.as_secs_f64();
    println!(
        "| {name} | {rate:.0} | {:.2} ms | {:.2} ms |",
        percentile_ms(&mut samples, 50),
        percentile_ms(&mut samples, 99)
    );
}

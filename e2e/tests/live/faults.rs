//! `podfence serve` when things go wrong. No Pod is admitted unchecked, and the server recovers by itself.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use podfence_e2e::{
    Scratch, assert_contains, cli,
    cluster::Cluster,
    http::{Client, Response},
    module,
    objects::{SELECTOR, creating, merged, module_that, namespace, pod, review_of},
    pki::Authority,
    process::{Process, eventually, free_port, memory_kib, when},
    relay::Relay,
    webhook::Server,
};
use serde_json::{Value, json};

fn review(selector: Value) -> Value {
    review_of(creating(&pod("default", "app", json!({"nodeSelector": selector}))))
}

fn verdict(client: &Client, selector: Value) -> Value {
    client.post("/mutate", &review(selector)).ok()["response"].take()
}

/// Without TLS, so that a test can write half a request. Returns the process and its address.
fn start_plain(cluster: &Cluster, flags: &[&str]) -> (Process, Client) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut process = Process::start(
        cli::command(&["serve", "--listen", &address, "--kubeconfig", &cluster.kubeconfig("admin")]).args(flags),
    );
    let client = Client::new(format!("http://{address}"), &cluster.authority, None);
    process.until(|| when(client.get("/readyz"), Response::is_ok));
    (process, client)
}

/// Sends all but the last byte of a request, and returns once the server is waiting for that.
fn begin_request(client: &Client) -> TcpStream {
    let body = review(json!({})).to_string();
    let mut stream = TcpStream::connect(client.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST /mutate HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len() + 1
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    stream.write_all(body.as_bytes()).unwrap();
    stream
}

fn rest_of(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn the_api_server_restarts() {
    let mut cluster = Cluster::start(&[]);
    let server = Server::start(&cluster, &json!({}), &["--module", &module()]).register(&cluster);
    let other = cluster.another_api_server(&[]);
    let watch_is = |state: &str| {
        eventually("the watch", || when(server.metrics(), |text| text.contains(&format!("watch_up {state}"))))
    };

    cluster.api_server().stop();
    watch_is("0");
    other.api.patch("/api/v1/namespaces/default", &namespace("default", json!({SELECTOR: "env=prod"}))).ok();
    let blind = verdict(&server.client, json!({"env": "dev"}));
    assert_eq!(blind["status"]["code"], 500, "the stale cache would have admitted this: {blind}");
    assert_contains(blind["status"]["message"].as_str().unwrap(), "cannot look up Namespace");

    cluster.api_server().resume();
    watch_is("1");
    cluster.api.dry_run(&pod("default", "app", json!({"nodeSelector": {"env": "dev"}}))).refused("the Pod has env=dev");
}

#[test]
fn the_certificate_is_rotated() {
    let cluster = Cluster::start(&[]);
    let server = Server::start(&cluster, &json!({}), &[]);
    let successor = Authority::default();
    let renewed = successor.issue();
    let trusting = |authority| Client::new(server.client.url.clone(), authority, None).get("/livez");

    server.scratch.write("tls.crt", &renewed.cert);
    eventually("a warning", || when(server.process.log(), |log| log.contains("keeping the previous certificate")));
    assert!(trusting(&cluster.authority).is_ok() && !trusting(&successor).is_ok());
    server.scratch.write("tls.key", &renewed.key);
    eventually("the new certificate", || when(trusting(&successor), Response::is_ok));
    assert_contains(&trusting(&cluster.authority).text, "certificate");
}

#[test]
fn sigterm_under_load_drops_no_accepted_request() {
    let cluster = Cluster::start(&[]);
    let (mut process, client) = start_plain(&cluster, &["--module", &module(), "--shutdown-delay", "2"]);
    let in_flight: Vec<_> = (0..8).map(|_| begin_request(&client)).collect();
    let answered = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let answers = (0..1_000_000).map(|_| client.post("/mutate", &review(json!({}))));
                for answer in answers.take_while(|answer| answer.status != 0) {
                    assert!(answer.ok()["response"]["patch"].is_string());
                    answered.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
        eventually("some load", || when(answered.load(Ordering::Relaxed), |count| *count > 200));
        process.terminate();
        eventually("readiness to fail", || when(client.get("/readyz").status, |status| *status == 503));
    });

    // The listener is closed by now, and the requests that it had begun are still answered.
    for mut stream in in_flight {
        stream.write_all(b" ").unwrap();
        assert_contains(&rest_of(stream), "\"patchType\":\"JSONPatch\"");
    }
    assert_eq!(process.wait(), Some(0));
}

#[test]
fn slow_oversized_and_broken_requests_harm_no_other() {
    let cluster = Cluster::start(&[]);
    let (_process, client) = start_plain(&cluster, &[]);
    let slow: Vec<_> = (0..40).map(|_| begin_request(&client)).collect();
    assert_eq!(verdict(&client, json!({}))["allowed"], true);

    let with_padding = |padding: &str| {
        let padded = merged(review(json!({})), json!({"request": {"object": {"padding": "PADDING"}}}));
        padded.to_string().replace("\"PADDING\"", padding)
    };
    let of_size = |bytes: usize| with_padding(&format!("\"{}\"", "x".repeat(bytes - with_padding("\"\"").len())));
    let nested = |depth: usize| with_padding(&format!("{}{}", "[".repeat(depth - 3), "]".repeat(depth - 3)));
    for body in [of_size(8 << 20), nested(128)] {
        assert_eq!(client.send("POST", "/mutate", &body).ok()["response"]["allowed"], true);
    }
    for (body, status, reason) in [
        (of_size((8 << 20) + 1), 413, "limit of 8 MiB"),
        (nested(129), 400, "limit of 128 levels"),
        ("{\"request\": \"hunter2\"}".into(), 400, "expected an AdmissionReview"),
        ("{\"request\": {}}".into(), 400, "no uid"),
    ] {
        let response = client.send("POST", "/mutate", &body);
        response.refused(reason);
        assert!(response.status == status && !response.text.contains("hunter2"), "{response:?}");
    }
    slow.into_iter().for_each(|stream| assert_contains(&rest_of(stream), "408 Request Timeout"));
}

#[test]
fn a_module_that_loops_admits_nothing() {
    let (cluster, scratch) = (Cluster::start(&[]), Scratch::default());
    let looping = scratch.write("loop.wasm", module_that("(loop $again (br $again))"));
    let server = Server::start(&cluster, &json!({}), &["--module", &looping]);
    cluster.store(&server.configurations(&cluster)[0]);
    let create = || cluster.api.dry_run(&pod("default", "app", json!({})));
    eventually("the webhook", || when(create(), |response| !response.is_ok()));
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| create().refused("time limit of 2 s")))));
    assert!(server.client.get("/readyz").is_ok());
}

#[test]
fn memory_stays_flat_over_100_000_requests() {
    let cluster = Cluster::start(&[]);
    let (process, client) = start_plain(&cluster, &["--module", &module()]);
    let resident_after = |requests: usize| {
        let send = |worker| {
            (0..requests / 4).for_each(|index| {
                assert_eq!(verdict(&client, json!({format!("k{worker}"): index.to_string()}))["allowed"], true)
            })
        };
        thread::scope(|scope| (0..4).for_each(|worker| drop(scope.spawn(move || send(worker)))));
        memory_kib(process.id(), "VmRSS").expect("Linux's /proc")
    };
    let (warm, after) = (resident_after(10_000), resident_after(100_000));
    eprintln!("resident: {warm} KiB after 10,000 requests, {after} KiB after 100,000 more");
    assert!(after < warm + 4096, "that is over 40 bytes a request");
}

#[test]
fn a_watch_that_goes_silent_is_noticed() {
    let (cluster, relay, through) = (Cluster::start(&[]), Relay::default(), format!("127.0.0.1:{}", free_port()));
    relay.backends.lock().unwrap().push(cluster.api.url.trim_start_matches("https://").parse().unwrap());
    relay.listen(&through);
    let (address, kubeconfig) =
        (format!("127.0.0.1:{}", free_port()), cluster.kubeconfig_for("relayed", &format!("https://{through}")));
    let mut process = Process::start(&mut cli::command(&["serve", "--listen", &address, "--kubeconfig", &kubeconfig]));
    let client = Client::new(format!("http://{address}"), &cluster.authority, None);
    process.until(|| when(client.get("/readyz"), Response::is_ok));
    let watch_is = |state| {
        eventually("the watch", || when(client.get("/metrics").text, |it| it.contains(&format!("watch_up {state}"))))
    };

    relay.is_silent.store(true, Ordering::Relaxed);
    let since = std::time::Instant::now();
    cluster.api.patch("/api/v1/namespaces/default", &namespace("default", json!({SELECTOR: "env=prod"}))).ok();
    watch_is(0);
    eprintln!("noticed after {:?}", since.elapsed());
    assert_contains(
        verdict(&client, json!({"env": "dev"}))["status"]["message"].as_str().unwrap(),
        "cannot look up Namespace",
    );
    relay.is_silent.store(false, Ordering::Relaxed);
    watch_is(1);
    assert_contains(
        verdict(&client, json!({"env": "dev"}))["status"]["message"].as_str().unwrap(),
        "requires env=prod",
    );
}

//! `podfence serve`, beside a list of Namespaces that stands in for the API server.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{Arc, Mutex, mpsc::channel},
    thread,
    time::Duration,
};

use podfence_e2e::{
    Scratch, assert_contains, cli,
    http::{Client, Response},
    module,
    objects::*,
    pki::Authority,
    process::{Process, eventually, free_port, memory_kib, when},
    proxy,
};
use serde_json::{Value, json};

struct Served {
    process: Process,
    client: Client,
    scratch: Scratch,
    /// What the next watch and any GET will say.
    shop: Arc<Mutex<Value>>,
}

fn serve(settings: &Value, flags: &[&str]) -> Served {
    serve_trusting(&Authority::default(), settings, flags)
}

fn serve_trusting(authority: &Authority, settings: &Value, flags: &[&str]) -> Served {
    let (scratch, shop) = (Scratch::default(), Arc::new(Mutex::new(namespace("shop", json!({})))));
    let stored = shop.clone();
    let url = proxy::serve(move |_, path, _| {
        thread::sleep(Duration::from_millis(if path.contains("watch=true") { 100 } else { 0 }));
        let shop = merged(stored.lock().unwrap().clone(), json!({"metadata": {"resourceVersion": "1"}}));
        let body = match path {
            _ if path.contains("watch=true") => json!({"type": "MODIFIED", "object": shop}),
            "/api/v1/namespaces/shop" => shop,
            _ => json!({"metadata": {"resourceVersion": "1"}, "items": [shop]}),
        };
        proxy::reply(200, format!("{body}\n"))
    });
    let (address, file) = (format!("127.0.0.1:{}", free_port()), scratch.write("settings.yaml", settings.to_string()));
    let kubeconfig = proxy::kubeconfig(&scratch, &url);
    let mut process = Process::start(
        cli::command(&["serve", "-s", &file, "--listen", &address, "--kubeconfig", &kubeconfig]).args(flags),
    );
    let scheme = if flags.contains(&"--cert-file") { "https" } else { "http" };
    let client = Client::new(format!("{scheme}://{address}"), authority, None);
    process.until(|| when(client.get("/readyz"), Response::is_ok));
    Served { process, client, scratch, shop }
}

impl Served {
    fn ask(&self, route: &str, spec: Value) -> Value {
        self.client.post(route, &review_of(creating(&pod("shop", "app", spec)))).ok()["response"].take()
    }

    /// Whether a route admits a Pod that selects this pool.
    fn admits(&self, route: &str, pool: &str) -> bool {
        self.ask(route, json!({"nodeSelector": {"pool": pool}}))["allowed"] == true
    }

    fn metrics(&self) -> String {
        self.client.get("/metrics").text
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(self.client.url.split_once("://").unwrap().1).unwrap()
    }
}

fn head_of_answer(stream: &mut TcpStream) -> String {
    stream.write_all(b"GET /livez HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
    let mut buffer = [0; 1024];
    let count = stream.read(&mut buffer).unwrap();
    String::from_utf8_lossy(&buffer[..count]).to_lowercase()
}

const EMPTY: [&str; 6] = ["", " \n", "# pools:\n", "---\n", "null\n", "{kind: ConfigMap, data: {settings.yaml: ''}}"];

fn in_pool(pool: &str) -> Value {
    json!({"plugins": [], "pools": [{"name": "all", "namespaces": ["*"], "nodeSelector": {"pool": pool}}]})
}

#[test]
fn it_patches_refuses_and_counts() {
    let served = serve(&in_pool("blue"), &[]);
    assert_eq!(served.ask("/mutate", json!({}))["patchType"], "JSONPatch");
    assert_contains(
        served.ask("/validate", json!({}))["status"]["message"].as_str().unwrap(),
        "lacks nodeSelector pool=blue",
    );
    assert!(served.admits("/validate", "blue"));
    assert_contains(&served.metrics(), "podfence_requests_total{phase=\"validate\",verdict=\"refused\"} 1");
}

#[test]
fn settings_that_become_empty_do_not_open_the_fence() {
    let served = serve(&in_pool("old"), &[]);
    let is_current = |state: u8| {
        let metric = format!("podfence_settings_current {state}");
        eventually(&metric, || when(served.metrics(), |it| it.contains(&metric)));
    };
    for empty in EMPTY {
        served.scratch.write("settings.yaml", empty);
        is_current(0);
        assert!(
            served.admits("/mutate", "old")
                && !served.admits("/mutate", "other")
                && !served.admits("/validate", "other"),
            "{empty:?}"
        );
        served.scratch.write("settings.yaml", in_pool("old").to_string());
        is_current(1);
    }
    assert_contains(&served.process.log(), "are empty; write {}");

    served.scratch.write("settings.yaml", "{}");
    eventually("the defaults", || when(served.admits("/mutate", "other"), |admits| *admits));
}

#[test]
fn it_does_not_start_on_empty_settings() {
    let scratch = Scratch::default();
    let kubeconfig = proxy::kubeconfig(&scratch, &proxy::serve(|_, _, _| proxy::reply(404, "{}")));
    for empty in EMPTY {
        let file = scratch.write("settings.yaml", empty);
        let flags = ["serve", "-s", &file, "--listen", "127.0.0.1:0", "--kubeconfig", &kubeconfig];
        cli::podfence(&flags).exits(2).complains("are empty; write {}");
    }
}

#[test]
fn new_settings_take_over_and_the_old_ones_count_for_a_while() {
    let served = serve(&in_pool("old"), &[]);
    let digest =
        || served.metrics().lines().find(|line| line.starts_with("podfence_settings_info{")).unwrap().to_owned();
    let first = digest();

    served.scratch.write("settings.yaml", "pool: []");
    eventually("the metric", || when(served.metrics(), |it| it.contains("podfence_settings_current 0")));
    assert_contains(&served.process.log(), "did you mean");
    assert!(served.admits("/mutate", "old") && !served.admits("/validate", "new") && digest() == first);

    served.scratch.write("settings.yaml", in_pool("new").to_string());
    eventually("the new settings", || when(served.admits("/mutate", "new"), |admits| *admits));
    assert!(
        !served.admits("/mutate", "old") && served.admits("/validate", "old") && !served.admits("/validate", "other")
    );
    assert!(digest() != first && served.metrics().contains("podfence_settings_current 1"));
    eventually("the old settings to end", || when(served.admits("/validate", "old"), |admits| !admits));
}

#[test]
fn an_old_namespace_counts_for_a_while_too() {
    let served = serve(&json!({"plugins": ["PodNodeSelector"]}), &[]);
    for pool in ["old", "new"] {
        *served.shop.lock().unwrap() = namespace("shop", json!({SELECTOR: format!("pool={pool}")}));
        assert!(served.admits("/validate", pool), "another replica may have seen it first");
        let refusal = || served.ask("/mutate", json!({"nodeSelector": {"pool": "x"}}))["status"].to_string();
        eventually("the watch", || when(refusal(), |it| it.contains(&format!("requires pool={pool}"))));
    }
    assert!(served.admits("/validate", "old") && !served.admits("/mutate", "old"));
    eventually("the old Namespace to end", || when(served.admits("/validate", "old"), |admits| !admits));
}

#[test]
fn while_stopping_it_still_answers_and_asks_clients_to_close_their_connections() {
    let served = serve(&json!({}), &["--shutdown-delay", "60"]);
    let mut stream = served.connect();
    let mut head = || head_of_answer(&mut stream);
    assert!(!head().contains("connection: close"));
    served.process.terminate();
    eventually("the header", || when(head(), |it| it.contains("connection: close")));
    assert!((0..200).all(|_| served.admits("/mutate", "any")));
}

#[test]
fn slow_clients_lose_their_connections_and_idle_ones_do_not() {
    let served = serve(&json!({}), &[]);
    let (mut idle, mut dripping, mut deaf) = (served.connect(), served.connect(), served.connect());
    assert_contains(&head_of_answer(&mut idle), "200 ok");
    thread::scope(|scope| {
        scope.spawn(|| while deaf.write_all(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n").is_ok() {});
        dripping.write_all(b"POST /mutate HTTP/1.1\r\nX-Slow: ").unwrap();
        eventually("the slow head to be cut off", || dripping.write_all(b"x").err().ok_or("still open"));
    });
    assert_contains(&head_of_answer(&mut idle), "200 ok");
}

#[test]
fn waiting_connections_make_room_for_new_ones() {
    let (authority, scratch) = (Authority::default(), Scratch::default());
    let (cert, key) = authority.issue().save(&scratch);
    let tls = ["--cert-file", &cert, "--key-file", &key];
    let announcing = "POST /mutate HTTP/1.1\r\nHost: x\r\nContent-Length: 500000\r\n\r\n{";
    for (flags, start) in [(&[][..], ""), (&[], announcing), (&tls, "")] {
        let served = serve_trusting(&authority, &json!({}), flags);
        let begin = |_| {
            let mut stream = served.connect();
            stream.write_all(start.as_bytes()).map(|()| stream).unwrap()
        };
        let _waiting = Vec::from_iter((0..700).map(begin));
        assert_eq!(served.ask("/mutate", json!({"padding": "x".repeat(100_000)}))["allowed"], true);
        let open_files = || std::fs::read_dir(format!("/proc/{}/fd", served.process.id())).unwrap().count();
        let count = eventually("the oldest to be closed", || when(open_files(), |count| *count < 550));
        assert!(count > 500, "the others are kept: {count}");
    }
}

#[test]
fn a_small_request_overtakes_large_ones() {
    let served = serve(&json!({}), &[]);
    let (answered, answers) = channel();
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| answered.send(served.ask("/mutate", json!({"containers": vec![json!({}); 60_000]}))));
        }
        answers.iter().take(2).for_each(drop);
        assert_eq!(served.ask("/mutate", json!({}))["allowed"], true);
        assert!(answers.try_iter().count() < 8, "it waited for those that were queued");
    });
}

#[test]
fn memory_stays_under_512_mib_whatever_arrives() {
    let terms: Value = (0..64).map(|index| term("rack", "In", &[&format!("r{index}")])).collect();
    let settings =
        json!({"pools": [{"name": "all", "namespaces": ["*"], "nodeAffinity": requiring(terms)["nodeAffinity"]}]});
    let wide = |values| json!({"affinity": requiring(json!([term("disk", "In", &vec!["a"; values])]))});
    let heavy = [
        (wide(4_000), "\"patch\""),
        (wide(30_000), "limit of 1 MiB"),
        (json!({"containers": vec![json!({}); 95_000]}), "\"uid\""),
        (json!({"tolerations": vec![json!({}); 95_000]}), "limit of 1024"),
        (json!({"tolerations": vec![json!({}); 2_000_000]}), "limit of 200000 JSON values"),
        (json!({"padding": "x".repeat(8_000_000)}), "\"patch\""),
    ];
    let heavy = heavy.map(|(spec, answer)| (review_of(creating(&pod("shop", "app", spec))).to_string(), answer));
    for engine in [&[][..], &["--module", &module()]] {
        let served = serve(&settings, engine);
        thread::scope(|scope| {
            for (body, answer) in heavy.iter().flat_map(|request| [request; 4]) {
                let client = &served.client;
                scope.spawn(move || {
                    // On a slow machine, a request may run out of time while it waits, or in the module.
                    let text = client.send("POST", "/mutate", body).text;
                    assert!(
                        text.contains(answer)
                            || text.contains("time")
                            || text.contains("took longer")
                            || text.starts_with("io:"),
                        "{text:.300}"
                    );
                });
            }
        });
        let peak = memory_kib(served.process.id(), "VmHWM").expect("Linux's /proc") >> 10;
        eprintln!("peak: {peak} MiB");
        assert!(peak < 512 && served.ask("/mutate", wide(4_000))["patch"].is_string(), "{peak} MiB");
    }
}

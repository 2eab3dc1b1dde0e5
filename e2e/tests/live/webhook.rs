//! `podfence serve` in ordinary service.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use base64::Engine;
use podfence_e2e::{
    assert_contains, cli,
    cluster::Cluster,
    http::Client,
    items, module,
    objects::{SELECTOR, creating, merged, namespace, pod, review_of},
    process::{eventually, free_port, when},
    root,
    webhook::{Server, configuration, pod_creation, printed},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

/// A webhook that adds a sidecar, as a service mesh does. Returns its URL.
fn start_injector(cluster: &Cluster) -> String {
    let identity = cluster.authority.issue();
    let cert = CertificateDer::from_pem_slice(identity.cert.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_no_client_auth().with_single_cert(vec![cert], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = BufReader::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                socket,
            ));
            let head: Vec<_> =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()) else {
                continue;
            };
            let review: Value = serde_json::from_reader(stream.by_ref().take(length)).unwrap();
            let patch =
                json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar", "image": "proxy:1"}}]);
            let patch = base64::prelude::BASE64_STANDARD.encode(patch.to_string());
            let response =
                json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
            let body = merged(review, json!({"request": null, "response": response})).to_string();
            let headers =
                format!("Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}", body.len());
            write!(stream.get_mut(), "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    url
}

#[test]
fn a_sidecar_that_is_injected_after_us_ends_up_always() {
    let cluster = Cluster::start(&[]);
    let _server = Server::start(&cluster, &json!({}), &["--module", &module()]).register(&cluster);
    // Configurations run in the order of their names.
    cluster.store(&configuration("zz-injector", true, &start_injector(&cluster), &pod_creation(), &cluster));
    let containers = eventually("the injector", || {
        when(cluster.api.dry_run(&pod("default", "app", json!({}))).ok()["spec"]["containers"].take(), |all| {
            items(all).len() == 2
        })
    });
    assert_eq!((&containers[1]["name"], &containers[1]["imagePullPolicy"]), (&json!("sidecar"), &json!("Always")));
}

#[test]
fn namespaces_are_followed_from_the_moment_they_exist() {
    let cluster = Cluster::start(&[]);
    let server = Server::start(&cluster, &json!({}), &[]).register(&cluster);
    let selector_in =
        |name: &str| cluster.api.dry_run(&pod(name, "app", json!({}))).ok()["spec"]["nodeSelector"]["team"].take();
    for name in (0..50).map(|index| format!("new-{index}")) {
        cluster.api.create(&namespace(&name, json!({SELECTOR: format!("team={name}")}))).ok();
        assert_eq!(selector_in(&name), name);
    }
    cluster.api.patch("/api/v1/namespaces/new-0", &namespace("new-0", json!({SELECTOR: "team=moved"}))).ok();
    eventually("the new annotation", || when(selector_in("new-0"), |team| team == "moved"));
    cluster.api.create(&namespace("typo", json!({SELECTOR: "team"}))).refused("is not a key=value pair");

    let hostile = "gone\n{\"level\":\"FORGED\"}";
    for (name, cause) in [("gone", "it was not found"), (hostile, "not a valid name")] {
        let answer = server.client.post("/mutate", &review_of(creating(&pod(name, "app", json!({}))))).ok();
        assert_eq!(
            (&answer["response"]["allowed"], &answer["response"]["status"]["code"]),
            (&json!(false), &json!(500))
        );
        assert_contains(answer["response"]["status"]["message"].as_str().unwrap(), cause);
    }
    assert_contains(&server.metrics(), "podfence_requests_total{phase=\"mutate\",verdict=\"error\"} 2");
    let log: Vec<Value> = server.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        log.iter().any(|entry| entry["namespace"] == hostile) && log.iter().all(|entry| entry["level"] != "FORGED")
    );
}

#[test]
fn a_client_ca_keeps_others_out() {
    let cluster = Cluster::start(&[]);
    let server = Server::start(&cluster, &json!({}), &["--client-ca-file", &cluster.scratch.path("ca.crt")]);
    let status_with =
        |identity| Client::new(server.client.url.clone(), &cluster.authority, identity).get("/livez").status;
    let (trusted, stranger) = (cluster.authority.issue(), podfence_e2e::pki::Authority::default().issue());
    assert_eq!([status_with(Some(&trusted)), status_with(Some(&stranger)), status_with(None)], [200, 0, 0]);
    cli::podfence(&["serve", "--listen", "0.0.0.0:0"]).exits(2).complains("to listen beyond loopback");
}

#[test]
fn the_manifests_pass_a_server_side_dry_run() {
    let cluster = Cluster::start(&[]);
    let mut objects = printed(&["--host", "webhook", "--image", "registry.example/podfence-server:1"], "{}");
    cluster.api.create(&objects.remove(0)).ok();
    assert_eq!(objects.len(), 14);
    for object in &objects {
        cluster.api.dry_run(object).ok();
    }
    cluster.store(objects.iter().find(|object| object["kind"] == "PriorityClass").unwrap());

    // The namespace enforces the restricted Pod Security level.
    let template = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let server = pod("podfence-system", "server", template.clone());
    eventually("the priority class", || when(cluster.api.dry_run(&server), |response| response.is_ok()));
    cluster.api.dry_run(&pod("podfence-system", "lax", json!({}))).refused("violates PodSecurity \"restricted");
}

#[test]
fn on_aks_only_those_who_may_edit_webhooks_can_set_its_labels() {
    let cluster = Cluster::start(&[]);
    cli::finish(cluster.kubectl(&["apply", "--filename", "artifacts/aks-guard.yaml"]).current_dir(root()), "").exits(0);
    let rule = json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]});
    cluster.store(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "maker"}, "rules": [rule]}));
    cluster.bind("nobody", "maker");
    let (maker, plain) = (cluster.api.as_user("nobody"), namespace("mine", json!({})));
    let escaping = merged(plain.clone(), json!({"metadata": {"labels": {"control-plane": "true"}}}));
    eventually("the policy", || {
        when(maker.dry_run(&escaping).message(), |it| it.contains("would exempt this Namespace"))
    });
    maker.dry_run(&plain).ok();
    cluster.api.dry_run(&escaping).ok();
}

#[test]
fn no_proxy_is_honoured() {
    let cluster = Cluster::start(&[]);
    let audit = |no_proxy: &str| {
        let mut command = cli::command(&["audit", "--settings-json={}", "--kubeconfig", &cluster.kubeconfig("admin")]);
        let closed = format!("http://127.0.0.1:{}", free_port());
        cli::finish(command.env("HTTPS_PROXY", closed).env("NO_PROXY", no_proxy), "")
    };
    audit("example.com").exits(2).complains("cannot list pods");
    audit("example.com,127.0.0.0/8").exits(0);
}

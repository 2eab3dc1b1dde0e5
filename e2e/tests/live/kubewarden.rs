//! The module under Kubewarden's own programs. `make e2e ONLY=--ignored` runs these.

use std::{cell::RefCell, process::Command};

use base64::Engine;
use podfence_e2e::{
    Scratch,
    cli::finish,
    cluster::Cluster,
    http::path_of,
    module,
    objects::{SELECTOR, exclusive_pool, merged, namespace, pod, review_of},
    process::{eventually, when},
    reference::{assumed_rights, with_real_rights},
    registry::Registry,
    root,
    suites::suites,
    webhook::{PolicyServer, configuration, manifests},
};
use podfence_input::suite::{Case, Suite};
use podfence_policy::{Authorizer, Namespaces, Policy, Reply, Right, kubernetes::User};
use serde_json::{Value, json};

/// Holds a host's AdmissionResponse against a case.
fn check(case: &Case, response: &Value) {
    let mutated = response["patch"].as_str().map(|patch| {
        let patch: json_patch::Patch =
            serde_json::from_slice(&base64::prelude::BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        let mut object = case.request["object"].clone();
        json_patch::patch(&mut object, &patch).unwrap();
        object
    });
    let reply = json!({
        "accepted": response["allowed"],
        "message": response["status"]["message"],
        "code": response["status"]["code"],
        "warnings": response["warnings"],
        "audit_annotations": response["auditAnnotations"],
        "mutated_object": mutated,
    });
    assert_eq!(case.failures(serde_json::from_str::<Reply>(&reply.to_string()).unwrap()), [""; 0], "{}", case.name);
}

/// Writes down what the policy asks for, as kwctl replays it.
struct Recorder<'a> {
    case: &'a Case,
    exchanges: RefCell<Vec<Value>>,
}

impl Authorizer for Recorder<'_> {
    fn allows(&self, user: &User, right: Right) -> Result<bool, String> {
        let allowed = self.case.rights.allows(user, right)?;
        let attributes = json!({"verb": right.verb, "resource": right.resource, "subresource": right.subresource});
        let review = json!({"user": user.username, "groups": user.groups, "resource_attributes": attributes});
        let request = format!("!KubernetesCanI {}", json!({"request": review, "disable_cache": false}));
        let response = json!({"type": "Success", "payload": json!({"allowed": allowed}).to_string()});
        self.exchanges.borrow_mut().push(json!({"type": "Exchange", "request": request, "response": response}));
        Ok(allowed)
    }
}

/// kwctl wants them in the order in which they are asked for. `lookup` is the one for the Namespace.
fn exchanges(case: &Case, namespaces: &dyn Namespaces, lookup: &Value) -> Value {
    let recorder = Recorder { case, exchanges: RefCell::default() };
    let look_up = |name: &str| {
        recorder.exchanges.borrow_mut().push(lookup.clone());
        namespaces.get(name)
    };
    Policy::new(&case.settings.to_string()).unwrap().review_with(&case.request.to_string(), &look_up, &recorder);
    recorder.exchanges.take().into()
}

#[test]
#[ignore = "needs kwctl on PATH"]
fn the_fixtures_pass_under_kwctl() {
    let (registry, scratch) = (Registry::start(None), Scratch::default());
    let kwctl = |args: &[&str]| {
        finish(Command::new("kwctl").args(args).env("XDG_CACHE_HOME", scratch.path("cache")), "").exits(0)
    };
    let (pinned, pulled) = (registry.push_module(), scratch.path("pulled.wasm"));
    let sources = scratch.write("sources.yaml", json!({"insecure_sources": [registry.address]}).to_string());
    kwctl(&["pull", "--sources-path", &sources, "-o", &pulled, &pinned]);
    kwctl(&["inspect", &pulled]).prints("podfence");
    let [metadata, form] =
        ["metadata.yml", "artifacts/questions-ui.yml"].map(|file| root().join(file).display().to_string());
    kwctl(&["scaffold", "artifacthub", "-m", &metadata, "-q", &form]).prints("registry.example/podfence:v0.1.0");
    // The same digest means the same artifact, byte for byte.
    let digest = pinned.split_once('@').unwrap().1;
    kwctl(&["push", "--sources-path", &sources, &module(), &format!("{}/by-kwctl:v1", registry.address)])
        .prints(digest);

    let mut count = 0;
    for Suite { namespaces, cases, .. } in suites() {
        for case in &cases {
            let name = case.request["namespace"].as_str().unwrap();
            let response = match namespaces.get(name) {
                Ok(payload) => json!({"type": "Success", "payload": payload}),
                Err(message) => json!({"type": "Error", "message": message}),
            };
            let request = format!(
                "!KubernetesGetResource {{api_version: v1, kind: Namespace, name: {name:?}, namespace: null, disable_cache: false}}"
            );
            let lookup = json!({"type": "Exchange", "request": request, "response": response});
            let replay = scratch.write("replay.yml", exchanges(case, &namespaces, &lookup).to_string());
            let request = scratch.write("request.json", case.request.to_string());
            let flags = ["--allow-context-aware", "--replay-host-capabilities-interactions", &replay];
            check(
                case,
                &kwctl(
                    &[&["run", &pulled, "-r", &request, "--settings-json", &case.settings.to_string()][..], &flags]
                        .concat(),
                )
                .json(),
            );
            count += 1;
        }
    }
    eprintln!("{count} cases passed under kwctl");
}

#[test]
#[ignore = "needs policy-server on PATH"]
fn the_fixtures_pass_under_policy_server() {
    let (registry, cluster) = (Registry::start(None), Cluster::start(&[]));
    assumed_rights().iter().for_each(|object| drop(cluster.store(object)));
    let template = manifests(&["--module", &registry.push_module()], "{}").remove(0);
    let mut count = 0;
    // Suites use the same names for different Namespaces, and the server caches them: each gets its own.
    for Suite { namespaces, cases, .. } in suites() {
        for case in &cases {
            let Ok(namespace) = namespaces.get(case.request["namespace"].as_str().unwrap()) else { continue };
            let namespace: Value = serde_json::from_str(&namespace).unwrap();
            cluster.api.create(&namespace);
            cluster.api.send("PUT", &path_of(&namespace), &namespace.to_string()).ok();
        }
        let policy = |(index, case): (usize, &Case)| {
            let mut policy = merged(template.clone(), json!({"metadata": {"name": format!("case-{index}")}}));
            policy["spec"]["settings"] = case.settings.clone();
            policy
        };
        let server = PolicyServer::start(
            &cluster,
            &cases.iter().enumerate().map(policy).collect::<Vec<_>>(),
            &[&registry.address],
        );
        for (index, case) in cases.iter().enumerate() {
            check(
                case,
                &server.client.post(&format!("/validate/case-{index}"), &review_of(with_real_rights(case))).ok()["response"],
            );
            count += 1;
        }
    }
    eprintln!("{count} cases passed under policy-server");
}

#[test]
#[ignore = "needs policy-server on PATH"]
fn the_generated_policies_enforce_through_a_real_api_server() {
    let (registry, cluster) = (Registry::start(None), Cluster::start(&[]));
    let policies =
        manifests(&["--module", &registry.push_module()], &json!({"pools": [exclusive_pool("blue")]}).to_string());
    let server = PolicyServer::start(&cluster, &policies, &[&registry.address]);
    // What Kubewarden's controller would do.
    for policy in &policies {
        let (name, spec) = (policy["metadata"]["name"].as_str().unwrap(), &policy["spec"]);
        cluster.store(&configuration(
            name,
            spec["mutating"] == true,
            &format!("{}/validate/{name}", server.client.url),
            spec,
            &cluster,
        ));
    }
    let intruder = pod("default", "app", json!({"tolerations": [{"operator": "Exists"}]}));
    eventually("the webhook", || when(cluster.api.dry_run(&intruder), |response| !response.is_ok()))
        .refused("exclusive pool \"blue\"");
    cluster.api.create(&namespace("blue", json!({SELECTOR: "env=prod"}))).ok();
    let stored = cluster.api.create(&pod("blue", "app", json!({}))).ok();
    assert_eq!(stored["spec"]["nodeSelector"], json!({"env": "prod", "pool": "blue"}));

    // As the audit scanner replays it: with no user, and bound by now.
    let bound = merged(stored, json!({"spec": {"nodeName": "blue-1"}}));
    let replay = |pod| review_of(podfence_model::create_request(pod, "blue", &podfence_model::User::AUDIT));
    let passes = |pod| server.client.post("/audit/podfence-validate", &replay(pod)).ok()["response"]["allowed"].take();
    assert_eq!([passes(bound.clone()), passes(merged(bound, json!({"spec": {"nodeSelector": null}})))], [true, false]);
}

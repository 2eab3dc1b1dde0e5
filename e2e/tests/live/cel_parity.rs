//! The same requests to the CEL policies and to the module, each in a real API server.

use std::collections::BTreeMap;

use podfence_e2e::{
    cel,
    generate::Generator,
    items,
    objects::{merged, namespace, requiring, term, with_defaults, workload},
    reference::{Pair, Request, difference, fixtures, is_admitted},
};
use podfence_policy::Policy;
use serde_json::{Value, json};

fn use_settings(pair: &mut Pair, settings: &Value) {
    pair.refer_to(settings);
    cel::install(&pair.tested, settings, &["--exclude-namespace", ""]);
}

#[test]
fn every_fixture_gets_the_modules_verdict() {
    // It gives a field twice. docs/cel.md lists that.
    let known = ["annotations are read as Go reads them"];
    let (mut pair, mut compared, mut invalid, mut differences) = (Pair::start(&cel::FLAGS), 0, Vec::new(), Vec::new());
    for group in fixtures().into_iter().filter(|group| group.settings["compatibility"] != "strict") {
        group.namespaces.iter().for_each(|namespace| pair.store(namespace));
        use_settings(&mut pair, &group.settings);
        for request in &group.requests {
            let Some(answers) = pair.ask(request) else {
                invalid.push(request.name.clone());
                continue;
            };
            compared += 1;
            differences.extend(difference(&answers).map(|how| (request.name.clone(), how)));
        }
    }
    eprintln!("{compared} compared; Kubernetes itself refuses {invalid:#?}");
    differences.iter().for_each(|(name, how)| eprintln!("{name}\n{how}"));
    assert_eq!(differences.iter().map(|(name, _)| name).collect::<Vec<_>>(), known);
    assert!(compared > 5 * invalid.len());
}

fn settings(random: &mut Generator, round: usize) -> Value {
    let plugins = ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"];
    let others = json!({
        "plugins": plugins.into_iter().filter(|_| !random.one_in(4)).collect::<Value>(),
        "podNodeSelector": {"whitelists": {format!("t-{round}-2"): random.selector_text(1)}},
        "podTolerationRestriction": {"whitelist": if random.one_in(4) { random.whitelist() } else { json!([]) }},
        "alwaysPullImages": {"exceptImages": random.one_in(3).then_some(["*:5000/app*"])},
        "exempt": {"groups": ["exempt"]},
        "mutateDaemonSets": random.one_in(2),
        "namespaceGuard": random.one_in(2).then(|| json!({"trustedUsers": ["admin"]})),
        "podSecurity": {"warn": random.one_in(2).then_some("baseline")},
    });
    merged(random.tenant_settings(), others)
}

fn request(random: &mut Generator, name: &str, namespaces: &[Value]) -> Request {
    let stored = random.pick(namespaces);
    let within = stored["metadata"]["name"].as_str().unwrap();
    let mut pod = random.labelled_pod(within, name);
    if random.one_in(2) {
        pod["spec"] = merged(pod["spec"].take(), json!({"nodeSelector": null, "tolerations": null}));
    }
    let (mut old, mut subresource) = (Value::Null, None);
    let object = match random.pick(&[
        "pod",
        "pod",
        "pod",
        "pod",
        "named",
        "update",
        "update",
        "debug",
        "workload",
        "workload",
        "namespace",
    ]) {
        "pod" => pod,
        "named" => merged(pod, json!({"spec": {"nodeName": "n1"}})),
        "update" => {
            old = with_defaults(&merged(pod, json!({"spec": {"schedulingGates": [{"name": "hold"}]}})));
            updated(old.clone(), random)
        }
        "debug" => {
            (old, subresource) = (pod.clone(), Some("ephemeralcontainers"));
            merged(pod, json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": random.image()}]}}))
        }
        "workload" => {
            let labels =
                json!({"spec": {"template": {"metadata": {"labels": {"run": pod["metadata"]["labels"]["run"]}}}}});
            merged(workload(random.pick(&["Deployment", "DaemonSet"]), within, name, pod["spec"].take()), labels)
        }
        _ => {
            let name = format!("t-{name}");
            old = if random.one_in(2) { random.tenant_namespace(&name) } else { Value::Null };
            if random.one_in(2) { random.tenant_namespace(&name) } else { namespace(&name, json!({})) }
        }
    };
    let groups = if random.one_in(20) { json!(["exempt"]) } else { json!([]) };
    let user = json!({"username": random.pick(&["tenant", "dev", "admin"]), "groups": groups});
    let body =
        json!({"namespace": within, "userInfo": user, "object": object, "oldObject": old, "subResource": subresource});
    Request { name: name.into(), body }
}

fn updated(mut pod: Value, random: &mut Generator) -> Value {
    let spec = &mut pod["spec"];
    match random.pick(&["image", "toleration", "toleration", "selector", "affinity"]) {
        "image" => spec["containers"][0]["image"] = random.image().into(),
        "toleration" => {
            spec["tolerations"] = items(&spec["tolerations"]).iter().cloned().chain([random.toleration()]).collect()
        }
        "affinity" if spec["affinity"].is_null() => spec["affinity"] = requiring(json!([term("env", "In", &["dev"])])),
        _ => {
            spec["nodeSelector"] =
                merged(random.labels(3), spec["nodeSelector"].as_object().cloned().unwrap_or_default().into())
        }
    }
    pod
}

#[test]
fn generated_requests_get_the_modules_answers() {
    let (mut pair, mut random, mut seen) =
        (Pair::start(&cel::FLAGS), Generator::new(1936), BTreeMap::<_, usize>::new());
    for round in 0..30 {
        let settings = std::iter::repeat_with(|| settings(&mut random, round))
            .find(|it| Policy::new(&it.to_string()).is_ok())
            .unwrap();
        let namespaces: Vec<_> = (0..8).map(|index| random.tenant_namespace(&format!("t-{round}-{index}"))).collect();
        namespaces.iter().for_each(|namespace| pair.store(namespace));
        use_settings(&mut pair, &settings);
        for index in 0..80 {
            let request = request(&mut random, &format!("r{round}-{index}"), &namespaces);
            let Some(answers) = pair.ask(&request) else { continue };
            if let Some(how) = difference(&answers) {
                let within = namespaces.iter().find(|it| it["metadata"]["name"] == request.body["namespace"]).unwrap();
                panic!("{how}\nrequest: {}\nsettings: {settings}\nnamespace: {within}", request.body);
            }
            let kind = request.body["object"]["kind"].as_str().unwrap().to_owned();
            *seen.entry((kind, request.body["oldObject"].is_object(), is_admitted(&answers[1]))).or_default() += 1;
        }
    }
    eprintln!("no difference in (kind, update, admitted): {seen:?}");
    assert!(
        seen.len() == 12 && seen.values().all(|count| *count > 10) && seen.values().sum::<usize>() >= 2000,
        "{seen:?}"
    );
}

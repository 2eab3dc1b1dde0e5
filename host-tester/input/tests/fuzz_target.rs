//! What must hold for any bytes. `make fuzz` explores this with libFuzzer; the test here tries
//! seeded mutations of the fixtures.

use std::sync::LazyLock;

use podfence_input::{Inputs, decode, documents, read_settings, suite::Suite, yaml};
use podfence_model::{User, nodes::Needs};
use podfence_policy::{Policy, Reply};
use serde_json::{Value, json};

const SETTINGS: &str = r#"{
    "plugins": ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"],
    "mutateDaemonSets": true, "namespaceGuard": {}, "podSecurity": {"enforce": "baseline"}, "allowedNodeLabels": ["e*"],
    "exceptions": [{"name": "wave", "namespaces": ["blue*"], "mode": "warn"}],
    "pools": [{"name": "all", "namespaces": ["*"], "zones": ["a"], "taints": [{"key": "a", "effect": "NoSchedule"}]},
        {"name": "own", "namespaces": ["*"], "nodeSelector": "pool=$(namespace.name)", "onRequest": {"replaces": ["all"]}}]}"#;
const POD: &str = r#"{"kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "shop", "userInfo": {"username": "dev"},
    "object": {"spec": {"tolerations": [{"key": "a"}], "nodeSelector": {"env": "prod"}}}}"#;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::new(SETTINGS).unwrap());

type Parser = (&'static str, fn(&str));

const PARSERS: [Parser; 7] = [
    ("annotations", annotations),
    ("exceptions", exceptions),
    ("variables", variables),
    ("requests", |text| drop(review(&POLICY, text, &json!({})))),
    ("settings", settings),
    ("manifests", manifests),
    ("suites", suites),
];

/// Feeds `bytes` to the parser of that name, or to all.
pub fn exercise(only: Option<&str>, bytes: &[u8]) {
    assert!(only.is_none_or(|only| PARSERS.iter().any(|(name, _)| *name == only)), "there is no such parser");
    let Ok(text) = decode(bytes) else { return };
    PARSERS.iter().filter(|(name, _)| only.is_none_or(|only| only == *name)).for_each(|(_, parse)| parse(&text));
}

fn review(policy: &Policy, request: &str, metadata: &Value) -> Reply {
    let namespace = |name: &str| {
        let mut metadata = metadata.clone();
        metadata["name"] = name.into();
        Ok(json!({"metadata": metadata}).to_string())
    };
    let reply = policy.review(request, &namespace);
    assert_ne!(reply.accepted, reply.message.as_ref().is_some_and(|message| !message.is_empty()));
    assert!(!reply.message.iter().chain(reply.warnings.iter().flatten()).any(|text| text.contains(char::is_control)));
    reply
}

fn annotations(text: &str) {
    for annotation in ["node-selector", "defaultTolerations", "tolerationsWhitelist"] {
        review(&POLICY, POD, &json!({"annotations": {format!("scheduler.alpha.kubernetes.io/{annotation}"): text}}));
    }
}

/// Its lines are an exception's name and patterns, and a Namespace's label.
fn exceptions(text: &str) {
    let [name, namespace, user, key, value] = fields(text);
    let selector = json!({"matchLabels": {key: value}});
    let exception = json!({"name": name, "namespaces": [namespace], "users": [user], "namespaceSelector": selector, "mode": "warn"});
    if let Ok(policy) = Policy::new(&json!({"denyNodeName": true, "exceptions": [exception]}).to_string()) {
        drop(policy.settings().warnings());
        review(&policy, POD, &json!({"labels": {key: value}}));
    }
}

/// Its lines are two values of a pool, and a Namespace's label.
fn variables(text: &str) {
    let [selected, tainted, key, value, _] = fields(text);
    let taints = json!([{"key": "a", "value": format!("{tainted}$(namespace.labels.{key})"), "effect": "NoSchedule"}]);
    let pool = json!({"name": "all", "namespaces": ["*"], "nodeSelector": {"pool": selected}, "taints": taints, "exclusive": true});
    if let Ok(policy) = Policy::new(&json!({"pools": [pool]}).to_string()) {
        drop(policy.settings().warnings());
        review(&policy, POD, &json!({"labels": {key: value}}));
    }
}

fn fields(text: &str) -> [&str; 5] {
    let mut lines = text.lines();
    std::array::from_fn(|_| lines.next().unwrap_or("a"))
}

fn settings(text: &str) {
    if let Ok((_, policy)) = read_settings(text) {
        drop(policy.settings().warnings());
        review(&policy, POD, &json!({}));
    }
}

fn manifests(text: &str) {
    let mut inputs = Inputs::new("shop", User::default());
    assert!(inputs.read("input", text).iter().all(|problem| problem.line <= text.lines().count() + 1));
    for subject in inputs.subjects {
        if let Ok(outcome) = subject.evaluate(|request| Ok(review(&POLICY, request, &json!({})))) {
            assert_eq!(outcome.is_changed(), !podfence_input::yaml::diff_of(&outcome).is_empty());
            drop(Needs::of(&outcome.object));
        }
    }
    let quoted = json!({text: [text]});
    assert_eq!(documents(&yaml::to_string(&quoted)).next().unwrap().unwrap().value, quoted);
}

fn suites(text: &str) {
    for document in documents(text).flatten() {
        // Some differences are only in how a number is spelt, so this compares a second trip with the first.
        let rewrite = |text: &str| documents(text).map(|it| yaml::to_string(&it.unwrap().value)).collect::<String>();
        let once = rewrite(&yaml::to_string(&json!({"value": document.value.get("spec").unwrap_or(&json!(text))})));
        assert_eq!(once, rewrite(&once));
        for case in Suite::read(&document, &|_| Err("no files".into())).map(|suite| suite.cases).unwrap_or_default() {
            let policy = Policy::new(&case.settings.to_string()).unwrap();
            case.failures(review(&policy, &case.request.to_string(), &json!({})));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    fn samples(folder: &Path, found: &mut Vec<Vec<u8>>) {
        let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
            .iter()
            .for_each(|path| if path.is_dir() { samples(path, found) } else { found.push(fs::read(path).unwrap()) });
    }

    #[test]
    fn seeded_mutations_of_the_fixtures() {
        let mut corpus = vec![
            SETTINGS.into(),
            POD.into(),
            b"a=b, c=d".to_vec(),
            br#"[{"Key": "a", "tolerationSeconds": 1}]"#.to_vec(),
        ];
        for folder in ["demo", "recipes"] {
            samples(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../e2e").join(folder), &mut corpus);
        }
        let tokens = [
            "null", "[]", "{}", "\"", "\n---\n", "&a ", "*a", "<<: ", "é", "\\ud800", "1e999", ": ", "- ", "\t", "\0",
            "\u{feff}", "!!int ",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut bytes = random.choice(&corpus).unwrap().clone();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..=bytes.len());
                let end = (start + random.usize(..12)).min(bytes.len());
                bytes.splice(start..end, random.choice(tokens).unwrap().bytes());
            }
            assert!(
                std::panic::catch_unwind(|| exercise(None, &bytes)).is_ok(),
                "{:?}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

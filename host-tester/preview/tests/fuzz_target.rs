//! What must hold for any bytes. `make fuzz` explores this with libFuzzer; the test here tries
//! seeded mutations of the fixtures.

use podfence_policy::Policy;
use podfence_preview::{Inputs, User, decode, documents, nodes::Needs, read_settings, suite::Suite, yaml};
use serde_json::json;

const SETTINGS: &str = r#"{
    "plugins": ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"],
    "mutateDaemonSets": true, "namespaceGuard": {}, "podSecurity": {"enforce": "baseline"},
    "pools": [{"name": "all", "namespaces": ["*"], "zones": ["a"], "taints": [{"key": "a", "effect": "NoSchedule"}]}]}"#;
const POD: &str = r#"{"kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "shop",
    "object": {"spec": {"tolerations": [{"key": "a"}], "nodeSelector": {"env": "prod"}}}}"#;

/// Feeds `bytes` to every parser in the project.
pub fn exercise(bytes: &[u8]) {
    let Ok(text) = decode(bytes) else { return };
    let policy = Policy::new(SETTINGS).unwrap();
    let review = |policy: &Policy, request: &str, annotation: &str| {
        let namespace =
            |name: &str| Ok(json!({"metadata": {"name": name, "annotations": {annotation: text}}}).to_string());
        let reply = policy.review(request, &namespace);
        assert_ne!(reply.accepted, reply.message.as_ref().is_some_and(|message| !message.is_empty()));
        assert!(!reply.message.as_ref().is_some_and(|message| message.contains(char::is_control)));
        reply
    };

    for annotation in ["node-selector", "defaultTolerations", "tolerationsWhitelist"] {
        review(&policy, POD, &format!("scheduler.alpha.kubernetes.io/{annotation}"));
    }
    review(&policy, &text, "none");
    if let Ok((_, own)) = read_settings(&text) {
        review(&own, POD, "none");
    }

    let mut inputs = Inputs::new("shop", User::default());
    assert!(inputs.read("input", &text).iter().all(|problem| problem.line <= text.lines().count() + 1));
    for subject in inputs.subjects {
        if let Ok(outcome) = subject.evaluate(|request| Ok(review(&policy, request, "none"))) {
            assert_eq!(outcome.is_changed(), !outcome.diff().is_empty());
            drop(Needs::of(&outcome.object));
        }
    }

    for document in documents(&text).flatten() {
        // Some differences are only in how a number is spelt, so this compares a second trip with the first.
        let rewrite = |text: &str| documents(text).map(|it| yaml::to_string(&it.unwrap().value)).collect::<String>();
        let once = rewrite(&yaml::to_string(&json!({"value": document.value.get("spec").unwrap_or(&json!(*text))})));
        assert_eq!(once, rewrite(&once));
        for case in Suite::read(&document, &|_| Err("no files".into())).map(|suite| suite.cases).unwrap_or_default() {
            case.failures(review(&Policy::new(&case.settings.to_string()).unwrap(), &case.request.to_string(), "none"));
        }
    }
    let quoted = json!({&*text: [text]});
    assert_eq!(documents(&yaml::to_string(&quoted)).next().unwrap().unwrap().value, quoted);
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
            assert!(std::panic::catch_unwind(|| exercise(&bytes)).is_ok(), "{:?}", String::from_utf8_lossy(&bytes));
        }
    }
}

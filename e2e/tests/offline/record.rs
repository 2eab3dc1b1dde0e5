//! The record in a manifest, and `manifest --check`.

use std::collections::BTreeSet;

use podfence_deploy::{Installation, record::DIGEST};
use podfence_e2e::{Scratch, assert_contains, cli::podfence, documents, objects::exclusive_pool, webhook::printed};
use serde_json::{Value, json};

const HOSTS: [&[&str]; 4] = [
    &["--host", "cel"],
    &["--host", "webhook", "--image", "registry.example/podfence-server:v1"],
    &["--host", "kubewarden", "--module", "registry.example/podfence:v1"],
    &["--host", "gatekeeper", "--ca-bundle", "e2e/example-ca.crt"],
];

fn digest_of(flags: &[&str], settings: &str) -> String {
    Installation::from_record(&printed(flags, settings)[1]).unwrap().digest()
}

#[test]
fn each_manifest_leads_with_the_record_whose_digest_its_objects_hold() {
    let settings = json!({"pools": [exclusive_pool("blue")]});
    for host in HOSTS {
        let objects = printed(&[host, &["--exclude-namespace", "gke-*", "--monitor"]].concat(), &settings.to_string());
        let recorded = Installation::from_record(&objects[1]).unwrap();
        assert_eq!((recorded.host.kind().name(), &*recorded.excluded), (host[1], &["gke-*".to_owned()][..]));
        let effective = json!({"pools": settings["pools"], "exempt": {"namespaces": ["gke-*"]}, "monitor": true});
        assert_eq!(recorded.settings.json, effective);

        let held = BTreeSet::from_iter(objects.iter().filter_map(|it| it["metadata"]["annotations"][DIGEST].as_str()));
        // The webhook's server adds the digest once it runs these settings.
        assert_eq!(Vec::from_iter(held), Vec::from_iter((host[1] != "webhook").then(|| recorded.digest())));
    }
}

#[test]
fn the_digest_tells_installations_apart_but_not_spellings() {
    let cel = HOSTS[0];
    let plain = digest_of(cel, "{exempt: {namespaces: [a, b]}}");
    assert_eq!(
        digest_of(&[cel, &["--exclude-namespace", "a"]].concat(), "{exempt: {namespaces: [b]}, pools: []}"),
        plain
    );

    let mut others = Vec::from(HOSTS.map(|host| digest_of(host, "{}")));
    for flags in [&["--monitor"][..], &["--name", "other"]] {
        others.push(digest_of(&[cel, flags].concat(), "{}"));
    }
    others.extend([plain, digest_of(&["--host", "webhook", "--image", "other"], "{}")]);
    assert_eq!(BTreeSet::from_iter(&others).len(), others.len());
}

#[test]
fn check_passes_only_what_these_settings_print() {
    let scratch = Scratch::default();
    let settings = |pool| json!({"pools": [exclusive_pool(pool)]}).to_string();
    for host in HOSTS {
        let manifest =
            |pool, more: &[&str]| podfence(&[&["manifest", "--settings-json", &settings(pool)], host, more].concat());
        let text = manifest("blue", &[]).exits(0).stdout;
        let check = |pool, text: &str| manifest(pool, &["--check", &scratch.write("podfence.yaml", text)]);

        for same in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(check("blue", &same).exits(0).stdout, "");
        }
        let changed = check("red", &text).exits(1).prints("- - name: blue").prints("+ - name: red");
        assert!(changed.stdout.starts_with("settings\n"), "{}", changed.stdout);
        let last = text.rfind("---\n").unwrap();
        check("blue", &text[..last]).exits(1).prints(" is missing");
        check("blue", &format!("{text}---\nkind: Secret\nmetadata: {{name: more}}\n"))
            .exits(1)
            .prints("Secret more is extra");
        check("blue", &text.replacen("restricted", "privileged", 1))
            .exits(1)
            .prints("Namespace podfence-system differs");
        check("blue", &format!("# No change.\n{text}")).exits(1).prints("layout or comments");
    }
    podfence(&["manifest", "--host", "cel", "--settings-json", "{}", "--check", "absent.yaml"])
        .exits(2)
        .complains("cannot read");
}

#[test]
fn a_change_leads_with_its_difference_as_a_comment() {
    let scratch = Scratch::default();
    let previous = scratch.write("previous.yaml", "{exempt: {users: [\"a\\nkind: Secret\"]}}");
    let text =
        podfence(&["manifest", "--host", "cel", "--settings-json", "{denyNodeName: true}", "--previous", &previous])
            .exits(0)
            .stdout;
    assert_contains(&text[..text.find("apiVersion").unwrap()], "# + denyNodeName: true\n");
    assert_eq!(documents(&text)[0]["kind"], "Namespace");
}

#[test]
fn settings_that_fit_can_be_changed_however_large_they_are() {
    let scratch = Scratch::default();
    let [old, new] = ["old", "new"].map(|prefix| {
        let pools = Value::from_iter((0..400).map(|index| exclusive_pool(&format!("{prefix}-{index}"))));
        scratch.write(prefix, json!({"pools": pools}).to_string())
    });
    podfence(&["manifest", "--host", "cel", "-s", &new, "--previous", &old]).exits(0).complains("needs --server-side");
}

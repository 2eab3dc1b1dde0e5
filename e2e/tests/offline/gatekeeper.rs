//! `podfence manifest --host gatekeeper`

use podfence_e2e::{
    Scratch,
    cli::{Finished, piped, podfence},
    documents,
    objects::{SELECTOR, exclusive_pool, merged, namespace, tenant, tenants_pool},
    pki::Authority,
};
use serde_json::{Value, json};

const EXPORT: [&str; 5] = ["manifest", "--host", "gatekeeper", "--ca-bundle", "e2e/example-ca.crt"];

fn export(settings: &str) -> Finished {
    podfence(&[&EXPORT[..], &["--settings-json", settings]].concat()).exits(0)
}

fn export_covering(namespaces: &str, settings: &str) -> Finished {
    piped(&[&EXPORT[..], &["--settings-json", settings, "-"]].concat(), namespaces).exits(0)
}

#[test]
fn the_cluster_default_stays_away_from_annotated_exempt_and_pooled_namespaces() {
    let settings = json!({
        "plugins": ["PodNodeSelector"],
        "podNodeSelector": {"clusterDefaultNodeSelector": "env=dev"},
        "exempt": {"namespaces": ["mon-*"]},
        "pools": [exclusive_pool("blue"), {
            "name": "red",
            "namespaceSelector": {"matchLabels": {"team": "red"}},
            "nodeSelector": {},
        }],
    });
    let namespaces =
        format!("{}{}", namespace("shop", json!({SELECTOR: "env=prod"})), namespace("free", json!({SELECTOR: ""})));
    let export = || export_covering(&namespaces, &settings.to_string()).stdout;
    assert_eq!(export(), export());

    let assigning = |value: &str| -> Value {
        documents(&export())
            .into_iter()
            .find(|object| object["spec"]["parameters"]["assign"]["value"] == value)
            .unwrap()["spec"]
            .take()
    };
    assert_eq!(assigning("prod")["match"]["namespaces"], json!(["shop"]));
    assert_eq!(
        assigning("prod")["parameters"]["pathTests"],
        json!([{"subPath": "spec.nodeSelector.\"env\"", "condition": "MustNotExist"}])
    );
    let expected = json!({
        "excludedNamespaces": ["blue", "free", "kube-system", "mon-*", "podfence-system", "shop"],
        "namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["red"]}]},
    });
    assert_eq!(assigning("dev")["match"], expected);
}

#[test]
fn what_mutators_cannot_express_is_listed() {
    let settings = "{exempt: {users: [ci]}, alwaysPullImages: {exceptImages: [a]}, mutateDaemonSets: true, \
        pools: [{name: z, namespaces: [a*b], zones: [x]}]}";
    let mut export = export(settings);
    for gap in [
        "exempt.users",
        "exceptImages",
        "mutateDaemonSets",
        "\"a*b\"",
        "cannot AND",
        "memory-pressure",
        "ephemeral",
        "Pod updates",
    ] {
        export = export.complains(gap);
    }
    // A mutator whose list of namespaces came out empty would match all of them.
    let mut mutators =
        documents(&export.stdout).into_iter().filter(|it| it["apiVersion"] == "mutations.gatekeeper.sh/v1").peekable();
    assert!(mutators.peek().is_some() && mutators.all(|it| !it.to_string().contains("nodeSelectorTerms")));
}

#[test]
fn an_export_that_cannot_enforce_is_an_error_unless_it_only_monitors() {
    let (scratch, authority) = (Scratch::default(), Authority::default());
    let export =
        |flags: &[&str]| podfence(&[&["manifest", "--host", "gatekeeper", "--settings-json", "{}"], flags].concat());
    assert_eq!(export(&[]).exits(2).complains("cannot enforce; pass --ca-bundle, or --monitor").stdout, "");
    export(&["--monitor"]).exits(0).prints("enforcementAction: warn").complains("without --ca-bundle");
    export(&["--ca-bundle", &scratch.write("ca.pem", &authority.pem)])
        .exits(0)
        .prints("enforcementAction: deny")
        .prints(&authority.bundle())
        .complains("while Gatekeeper is down")
        .complains("Pods are never judged in gatekeeper-system");
    let with_key = scratch.write("both.pem", authority.pem.clone() + &authority.issue().key);
    export(&["--ca-bundle", &with_key]).exits(2).complains("holds a private key");
}

#[test]
fn exceptions_are_left_out_of_mutators_or_listed() {
    let settings = json!({
        "plugins": [],
        "pools": [exclusive_pool("blue")],
        "exceptions": [
            {"name": "ci", "namespaces": ["blue-ci"]},
            {"name": "wave", "namespaceSelector": {"matchLabels": {"wave": "later"}}, "mode": "warn"},
            {"name": "agents", "namespaces": ["blue"], "daemonSets": ["agent"]},
        ],
    });
    let objects = documents(&export(&settings.to_string()).complains("to the Pods of exception \"agents\"").stdout);
    let expected = json!({
        "namespaces": ["blue"],
        "namespaceSelector": {"matchExpressions": [{"key": "wave", "operator": "NotIn", "values": ["later"]}]},
        "excludedNamespaces": ["blue-ci", "kube-system", "podfence-system"],
    });
    assert_eq!(objects.iter().find(|it| it["kind"] == "Assign").unwrap()["spec"]["match"], expected);
    let constraints = objects.iter().filter(|object| object["kind"] == "Podfence");
    let actions = constraints.map(|it| json!([it["spec"]["enforcementAction"], it["spec"]["parameters"]["ask"]]));
    assert_eq!(actions.collect::<Value>(), json!([["deny", null], ["warn", "warnings"]]));
}

#[test]
fn variables_cover_the_given_namespaces_and_requests_are_left_to_the_verdict() {
    let gpu = merged(exclusive_pool("gpu"), json!({"namespaces": ["*"], "onRequest": {}}));
    let settings = json!({"plugins": [], "pools": [tenants_pool(), gpu]}).to_string();
    let export = export_covering(&tenant("red").to_string(), &settings)
        .complains("variables of pool \"tenants\"")
        .complains("ask for pool \"gpu\"");
    let assigned = documents(&export.stdout).into_iter().filter(|object| object["kind"] == "Assign");
    let assigned =
        assigned.map(|it| json!([it["spec"]["match"]["namespaces"], it["spec"]["parameters"]["assign"]["value"]]));
    assert_eq!(assigned.collect::<Value>(), json!([[["red"], "red"]]));
}

#[test]
fn an_item_is_merged_in_the_form_in_which_a_pod_stores_it() {
    let settings = json!({"podTolerationRestriction": {"default": [{"key": "a", "operator": "Exists", "value": "", "effect": ""}]}});
    let list =
        documents(&export(&settings.to_string()).stdout).into_iter().find(|it| it["kind"] == "ModifySet").unwrap();
    assert_eq!(list["spec"]["parameters"]["values"]["fromList"], json!([{"key": "a", "operator": "Exists"}]));
}

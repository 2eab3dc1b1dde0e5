//! The module at its own boundary.

use podfence_e2e::{
    Scratch, assert_contains,
    cli::podfence,
    meter::{Meter, TYPICAL_BUDGET},
    module,
    objects::{
        annotated_namespace, creating, exclusive_pool, merged, namespace, pod, service_pod, tenant, tenants_pool,
        with_defaults,
    },
};
use serde_json::{Value, json};

#[test]
fn imports_nothing_but_wapc() {
    let meter = Meter::default();
    let sources: std::collections::BTreeSet<_> = meter.module.imports().map(|import| import.module()).collect();
    assert_eq!(Vec::from_iter(sources), ["wapc"]);
}

#[test]
fn stays_within_its_budget_of_size_and_instructions() {
    assert!(std::fs::metadata(module()).unwrap().len() <= 512 << 10);
    let meter = Meter::default();
    let cost = |pod: Value, settings: Value| {
        let measured = meter.validate(
            &creating(&with_defaults(&pod)),
            &settings,
            &merged(annotated_namespace("shop"), tenant("shop")),
        );
        assert!(measured.reply["mutated_object"].is_object());
        assert_eq!(measured.lookups, 1);
        measured.instructions
    };
    let (typical, large) = (cost(service_pod("shop", 3, 30), json!({})), cost(service_pod("shop", 24, 60), json!({})));
    assert!(typical < TYPICAL_BUDGET && large < 5_000_000, "{typical} and {large} instructions");

    let as_tenant =
        cost(service_pod("shop", 2, 12), json!({"pools": [merged(tenants_pool(), json!({"reservedLabel": "pool"}))]}));
    assert!(as_tenant < TYPICAL_BUDGET, "{as_tenant} instructions");

    let pools =
        |count| json!({"pools": (0..count).map(|index| exclusive_pool(&format!("team-{index}"))).collect::<Value>()});
    let (few, many) = (cost(pod("shop", "app", json!({})), pools(50)), cost(pod("shop", "app", json!({})), pools(500)));
    assert!(many < few * 12, "{few} instructions for 50 pools, and {many} for 500");
}

#[test]
fn answers_any_payload_with_a_reason_and_never_echoes_it() {
    let meter = Meter::default();
    let with_object = |object: &str| {
        format!(
            r#"{{"request":{{"kind":{{"kind":"Pod"}},"operation":"CREATE","namespace":"shop","object":{object}}}}}"#
        )
        .into_bytes()
    };
    for (payload, code, reason) in [
        (b"".to_vec(), 400, "not valid JSON"),
        (b"\xff".to_vec(), 400, "not valid UTF-8"),
        (br#"{"request": "hunter2" x"#.to_vec(), 400, "not valid JSON"),
        (br#""hunter2""#.to_vec(), 400, "expected an object, found a string"),
        (b"{}".to_vec(), 400, "request: is missing"),
        (br#"{"request":{},"settings":{"phase":7}}"#.to_vec(), 500, "settings are invalid: phase"),
        (with_object("null"), 400, "object: is missing"),
        (with_object(r#"{"spec":{"containers":"hunter2"}}"#), 400, "object.spec.containers: expected a list"),
        (with_object(r#"{"spec":{"hostNetwork":"hunter2"}}"#), 400, "expected a boolean, found a string"),
        (with_object(r#"{"spec":{"nodeSelector":{"a":true}}}"#), 400, "nodeSelector.a: expected a string"),
        (with_object(&format!(r#"{{"spec":{{"containers":{}}}}}"#, "[".repeat(100_000))), 400, "recursion limit"),
    ] {
        let reply = meter.call("validate", &payload, b"{}").reply;
        assert_eq!((&reply["accepted"], &reply["code"]), (&json!(false), &json!(code)), "{reply}");
        assert_contains(reply["message"].as_str().unwrap(), reason);
        assert!(!reply.to_string().contains("hunter2"), "{reply}");
    }
}

#[test]
fn does_not_take_a_wrong_answer_for_the_namespace() {
    let (meter, request) = (Meter::default(), creating(&pod("shop", "app", json!({}))));
    for answer in [json!(null), json!({}), json!({"kind": "Status", "metadata": {}}), namespace("other", json!({}))] {
        let reply = meter.validate(&request, &json!({}), &answer).reply;
        assert_eq!(reply["code"], 500, "{reply}");
        assert_contains(reply["message"].as_str().unwrap(), "cannot look up Namespace \"shop\"");
    }
}

#[test]
fn returns_an_object_only_when_something_changed() {
    let (meter, settings) = (Meter::default(), json!({"plugins": ["AlwaysPullImages"]}));
    let first = meter.validate(&creating(&pod("shop", "app", json!({"future": u64::MAX}))), &settings, &Value::Null);
    assert_eq!((&first.reply["mutated_object"]["spec"]["future"], first.lookups), (&json!(u64::MAX), 0));
    let second = meter.validate(&creating(&first.reply["mutated_object"]), &settings, &Value::Null);
    assert_eq!(second.reply, json!({"accepted": true}));
}

#[test]
fn annotating_again_replaces_the_metadata() {
    let scratch = Scratch::default();
    let inspect = |module: &str| podfence(&["inspect", module, "-o", "json"]).exits(0).json();
    let metadata = inspect(&module());
    assert_eq!(metadata["protocolVersion"], "v1");
    assert_eq!(metadata["annotations"]["io.kubewarden.policy.version"], env!("CARGO_PKG_VERSION"));

    let (other, output) = (scratch.write("metadata.yml", "rules: []\nmutating: false"), scratch.path("out.wasm"));
    podfence(&["annotate", &module(), "-m", &other, "-o", &output]).exits(0);
    assert_eq!(inspect(&output)["mutating"], false);
    podfence(&["annotate", &output, "-o", &output]).exits(0);
    assert_eq!(std::fs::read(output).unwrap(), std::fs::read(module()).unwrap());
}

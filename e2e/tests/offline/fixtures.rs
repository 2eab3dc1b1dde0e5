//! `podfence test`, on the project's own suites and on faulty ones.

use podfence_e2e::{Scratch, cli::podfence, items, meter::Meter, module, suites::suites};
use podfence_policy::{Namespaces, Policy};
use serde_json::{Value, json};

#[test]
fn every_case_passes_in_the_module_and_compiled_in() {
    let cases: usize = suites().iter().map(|suite| suite.cases.len()).sum();
    for engine in [&[][..], &["--module", &module()]] {
        let report = podfence(&[&["test", "e2e/suites", "e2e/recipes", "-o", "json"], engine].concat()).exits(0).json();
        assert_eq!(items(&report["results"]).len(), cases);
    }
}

/// An expectation checks only part of a reply.
#[test]
fn both_give_every_case_the_same_whole_reply() {
    let (meter, mut changed) = (Meter::default(), 0);
    let whole = |reply: &Value| {
        ["accepted", "message", "code", "warnings", "audit_annotations", "mutated_object"].map(|key| reply[key].clone())
    };
    for suite in suites() {
        for case in &suite.cases {
            let Ok(namespace) = suite.namespaces.get(case.request["namespace"].as_str().unwrap()) else { continue };
            let native = Policy::new(&case.settings.to_string()).unwrap().review_with(
                &case.request.to_string(),
                &suite.namespaces,
                &case.rights,
            );
            let namespace = serde_json::from_str(&namespace).unwrap();
            let wasm = meter.with_rights(case.rights).validate(&case.request, &case.settings, &namespace).reply;
            assert_eq!(whole(&wasm), whole(&json!(native)), "{}", case.name);
            changed += usize::from(wasm["mutated_object"].is_object());
        }
    }
    assert!(changed > 50, "only {changed} replies change anything");
}

fn run_case(case: &str, flags: &[&str]) -> podfence_e2e::cli::Finished {
    let scratch = Scratch::default();
    let suite = format!(
        "settings: {{podNodeSelector: {{clusterDefaultNodeSelector: env=prod}}}}\ncases:\n  - name: <case>\n    {case}\n"
    );
    podfence(&[&["test", &scratch.write("suite.yaml", suite)], flags].concat())
}

#[test]
fn every_kind_of_expectation_can_fail() {
    for (spec, expect, complaint) in [
        ("{}", "allowed: true, pod: {nodeSelector: {env: dev}}", "-     env: dev\n    +     env: prod"),
        ("{}", "allowed: true, pod: {nodeSelector: null}", "+   nodeSelector:"),
        ("{}", "allowed: true, pod: {tolerations: [{}]}", "+   - key: node.kubernetes.io/unreachable"),
        ("{}", "allowed: true, unchanged: true", "expected no change"),
        ("{}", "allowed: true, exempt: true", "expected it to be exempt"),
        ("{}", "allowed: true, exceptions: [agents]", "expected the exceptions [agents] to apply, but got []"),
        ("{}", "allowed: true, warnings: Pending", "expected the warnings to contain: Pending"),
        ("{}", "allowed: false, message: anything", "but it was admitted"),
        ("{nodeSelector: {env: dev}}", "allowed: true", "but it was refused"),
        (
            "{nodeSelector: {env: dev}}",
            "allowed: false, message: whitelist",
            "expected the message to contain: whitelist",
        ),
        ("{nodeSelector: {env: dev}}", "allowed: false, message: env, code: 500", "expected code 500, but got 403"),
    ] {
        run_case(&format!("pod: {spec}\n    expect: {{{expect}}}"), &[])
            .exits(1)
            .prints("FAIL <case>")
            .prints(complaint);
    }
}

#[test]
fn a_broken_suite_is_an_error_and_not_a_failure() {
    run_case("pod: {}\n    expect: {allowed: false}", &[])
        .exits(2)
        .complains("a refusal needs a message")
        .complains("suite.yaml:5");
    run_case("pod: {}\n    expct: {allowed: true}", &[])
        .exits(2)
        .complains("unknown field `expct`")
        .complains("suite.yaml:5");
    run_case("pod: {spec: {}}\n    expect: {allowed: true}", &[]).exits(2).complains("goes under object");
    run_case("expect: {allowed: true}", &[]).exits(2).complains("needs a pod or an object");
    run_case("object: gone.yaml\n    expect: {allowed: true}", &[])
        .exits(2)
        .complains("cannot read")
        .complains("gone.yaml");
    run_case("settings: {plugin: []}\n    pod: {}\n    expect: {allowed: true}", &[])
        .exits(2)
        .complains("did you mean \"plugins\"");
}

#[test]
fn no_cases_is_an_error() {
    podfence(&["test", &Scratch::default().path("")]).exits(2).complains("no cases found");
    podfence(&["test", "e2e/suites", "--filter", "no such case"]).exits(2).complains("that match --filter");
}

#[test]
fn junit_reports_failures_as_text() {
    let report = run_case("pod: {}\n    expect: {allowed: false, message: x}", &["-o", "junit"]);
    report.exits(1).prints("failures=\"1\"").prints("name=\"&lt;case&gt;\"");
}

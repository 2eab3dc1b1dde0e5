//! The policy behind wasm-bindgen. Text goes in and JSON comes out; `page/podfence.js` gives it types.
//!
//! This is a build of its own, so that the waPC module stays free of wasm-bindgen's imports.

use podfence_policy::Policy;
use podfence_preview::{
    Explained, Inputs, Outcome, Problem, User, decode,
    nodes::{Needs, Node},
    read_settings, slips_in,
};
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::wasm_bindgen;

#[derive(Default, Serialize)]
struct Evaluation {
    problems: Vec<Located>,
    notes: Vec<String>,
    results: Vec<Shown>,
}

#[derive(Serialize)]
struct Located {
    input: &'static str,
    #[serde(flatten)]
    problem: Problem,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    explained: Explained,
    diff: Vec<String>,
    nodes: Vec<Fit>,
}

/// Why the Pod could not land on a Node; `after` is null for a Pod that is refused.
#[derive(Serialize)]
struct Fit {
    name: String,
    before: Vec<String>,
    after: Option<Vec<String>>,
}

/// Returns `{valid, problem, warnings}`.
#[wasm_bindgen(js_name = checkSettings)]
pub fn check_settings(settings: &str) -> String {
    match decode(settings.as_bytes()).and_then(|text| read_settings(&text)) {
        Ok((_, policy)) => json!({"valid": true, "problem": null, "warnings": notes_on(settings, &policy)}),
        Err(problem) => json!({"valid": false, "problem": problem, "warnings": []}),
    }
    .to_string()
}

/// Returns `{problems, notes, results}`. A manifest that names no namespace is put in the Namespace
/// given, if there is just one.
#[wasm_bindgen]
pub fn evaluate(settings: &str, namespaces: &str, manifest: &str, nodes: &str) -> String {
    let mut evaluation = Evaluation::default();
    let mut inputs = Inputs::new("default", User::default());
    let policy = decode(settings.as_bytes()).and_then(|text| read_settings(&text));
    let policy = policy.map_err(|problem| evaluation.problems.push(Located { input: "settings", problem })).ok();
    for (input, text) in [("namespaces", namespaces), ("manifest", manifest), ("nodes", nodes)] {
        let problems = decode(text.as_bytes()).map_or_else(|problem| vec![problem], |text| inputs.read(input, &text));
        evaluation.problems.extend(problems.into_iter().map(|problem| Located { input, problem }));
        if let [only] = inputs.namespaces.names().collect::<Vec<_>>()[..] {
            inputs.default_namespace = only.into();
        }
    }

    // A verdict without the Namespace that was meant would be wrong, and look right.
    let lacks_context = evaluation.problems.iter().any(|located| located.input == "namespaces");
    if let Some((_, policy)) = policy.filter(|_| !lacks_context) {
        evaluation.notes = [notes_on(settings, &policy), inputs.notes(&policy)].concat();
        for subject in inputs.subjects {
            match subject.explain(|request| Ok(policy.review(request, &inputs.namespaces))) {
                Ok(explained) => {
                    let (diff, nodes) = (explained.outcome.diff(), fits(&explained.outcome, &inputs.nodes));
                    evaluation.results.push(Shown { explained, diff, nodes });
                }
                Err(cause) => evaluation.notes.push(cause),
            }
        }
    }
    json!(evaluation).to_string()
}

fn notes_on(settings: &str, policy: &Policy) -> Vec<String> {
    let slips = decode(settings.as_bytes()).map(|text| slips_in(&text)).unwrap_or_default();
    slips.iter().map(|slip| format!("settings, {slip}")).chain(policy.settings().warnings()).collect()
}

fn fits(outcome: &Outcome, nodes: &[Node]) -> Vec<Fit> {
    let Some(before) = Needs::of(&outcome.submitted).ok().filter(|_| outcome.submitted["kind"] == "Pod") else {
        return Vec::new();
    };
    let after = Needs::of(&outcome.object).ok().filter(|_| outcome.allowed);
    let fit = |node: &Node| Fit {
        name: node.name.clone(),
        before: before.obstacles(node),
        after: after.as_ref().map(|after| after.obstacles(node)),
    };
    nodes.iter().map(fit).collect()
}

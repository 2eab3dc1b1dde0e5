//! The policy behind wasm-bindgen. Text goes in and JSON comes out; `page/podfence.js` gives it types.
//!
//! This is a build of its own, so that the waPC module stays free of wasm-bindgen's imports.

mod fit;

use std::collections::BTreeMap;

use podfence_input::{
    Inputs, Problem, decode, documents, read_settings,
    yaml::{self, diff_of},
};
use podfence_model::{ApiServer, Explained, Fleet, User, reach::Question};
use podfence_policy::{Policy, kubernetes::Annotation};
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::wasm_bindgen;

use fit::{Fit, fits};

#[derive(Default, Serialize)]
struct Evaluation {
    problems: Vec<Located>,
    /// Mistakes that do not stop the evaluation.
    #[serde(rename = "slips")]
    warnings: Vec<Located>,
    notes: Vec<String>,
    /// How many objects of each kind were not judged.
    skipped: BTreeMap<String, usize>,
    results: Vec<Shown>,
    /// Whether there are Namespaces and Nodes, in any editor.
    #[serde(rename = "canReach")]
    can_reach: bool,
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

/// Returns `{valid, problem, warnings}`.
#[wasm_bindgen(js_name = checkSettings)]
pub fn check_settings(settings: &str) -> String {
    match settings_in(settings) {
        Ok((_, policy)) => json!({"valid": true, "problem": null, "warnings": policy.settings().warnings()}),
        Err(problem) => json!({"valid": false, "problem": problem, "warnings": []}),
    }
    .to_string()
}

/// Returns `{problems, slips, notes, skipped, results, canReach}`. A manifest that names no namespace is put in the Namespace
/// given, if there is just one.
#[wasm_bindgen]
pub fn evaluate(settings: &str, namespaces: &str, manifest: &str, nodes: &str) -> String {
    let mut evaluation = Evaluation::default();
    let mut inputs = Inputs::new("default", User::default());
    let policy = settings_in(settings);
    let policy = policy.map_err(|problem| evaluation.problems.push(Located { input: "settings", problem })).ok();
    for (input, text) in [("namespaces", namespaces), ("manifest", manifest), ("nodes", nodes)] {
        let problems = decode(text.as_bytes()).map_or_else(|problem| vec![problem], |text| inputs.read(input, &text));
        evaluation.problems.extend(problems.into_iter().map(|problem| Located { input, problem }));
        let warnings = decode(text.as_bytes()).map(|text| malformed_annotations(&text)).unwrap_or_default();
        evaluation.warnings.extend(warnings.into_iter().map(|problem| Located { input, problem }));
        if let [only] = inputs.namespaces.names().collect::<Vec<_>>()[..] {
            inputs.default_namespace = only.into();
        }
    }

    evaluation.skipped = inputs.skipped.clone();
    evaluation.skipped.remove("Node");
    let has_nodes = !inputs.nodes.is_empty() || !inputs.surroundings.node_pools().is_empty();
    evaluation.can_reach = has_nodes && inputs.namespaces.names().next().is_some();

    // A verdict without the Namespace that was meant would be wrong, and look right.
    let has_mistake = |input| evaluation.problems.iter().any(|located| located.input == input);
    let lacks_context = has_mistake("namespaces");
    // So would a place among only some of the Nodes.
    let lacks_nodes = has_mistake("nodes");
    if let Some((_, policy)) = policy.filter(|_| !lacks_context) {
        evaluation.notes = [policy.settings().warnings(), inputs.notes(&policy)].concat();
        let subjects = std::mem::take(&mut inputs.subjects);
        let api_server = ApiServer::new(&inputs.surroundings, policy.settings());
        let fleet = (!lacks_nodes).then(|| Fleet::new(&inputs.nodes, &inputs.surroundings));
        for subject in subjects {
            match subject.admit(api_server, &|request| Ok(policy.review(request, &inputs.namespaces))) {
                Ok(explained) => {
                    let fits = fleet.as_ref().map(|fleet| fits(&explained, &inputs, fleet));
                    let (diff, (nodes, notes)) = (diff_of(&explained.outcome), fits.unwrap_or_default());
                    let notes = explained.unknown.iter().map(ToString::to_string).chain(notes);
                    evaluation.notes.extend(notes.map(|note| format!("{}: {note}", explained.outcome.title())));
                    evaluation.results.push(Shown { explained, diff, nodes });
                }
                Err(cause) => evaluation.notes.push(cause),
            }
        }
    }
    json!(evaluation).to_string()
}

/// Returns `{report, error}`: what `podfence reach -o json` prints, or why there is no answer.
#[wasm_bindgen]
pub fn reach(settings: &str, namespaces: &str, manifest: &str, nodes: &str) -> String {
    let answer = || {
        let (user, mut inputs) = (User::default(), Inputs::new("default", User::default()));
        let read = settings_in(settings);
        let (settings, _) = read.map_err(|problem| format!("settings, {problem}"))?;
        // An answer without the Node that has a mistake would be wrong, and look right.
        for (input, text) in [("namespaces", namespaces), ("manifest", manifest), ("nodes", nodes)] {
            let problems =
                decode(text.as_bytes()).map_or_else(|problem| vec![problem], |text| inputs.read(input, &text));
            problems.first().map_or(Ok(()), |problem| Err(format!("{input}, {problem}")))?;
        }
        let Inputs { namespaces, nodes, surroundings, .. } = &inputs;
        let nodes = nodes.iter().collect();
        Question {
            settings: &settings,
            since: None,
            namespaces,
            only: None,
            nodes,
            surroundings,
            user: &user,
            accepted: &[],
        }
        .answer()
    };
    match answer() {
        Ok(report) => json!({"report": report, "error": null}),
        Err(error) => json!({"report": null, "error": error}),
    }
    .to_string()
}

/// An object, given as JSON, in the form in which `podfence reach` prints a witness.
#[wasm_bindgen(js_name = toYaml)]
pub fn to_yaml(object: &str) -> String {
    yaml::to_compact_documents(&[serde_json::from_str(object).unwrap_or_default()])
}

/// An empty editor means the defaults: nothing is deployed from here, and stored links may have one.
fn settings_in(editor: &str) -> Result<(serde_json::Value, Policy), Problem> {
    let text = decode(editor.as_bytes())?;
    read_settings(if documents(&text).next().is_none() { "{}" } else { &text })
}

fn malformed_annotations(text: &str) -> Vec<Problem> {
    let mut found = Vec::new();
    for document in documents(text).flatten() {
        let items = document.value["items"].as_array().into_iter().flatten().enumerate();
        let objects =
            items.map(|(index, item)| (item, format!("items[{index}]."))).chain([(&document.value, String::new())]);
        for (namespace, path) in objects.filter(|(object, _)| object["kind"] == "Namespace") {
            found.extend(Annotation::ALL.into_iter().filter_map(|annotation| {
                let cause = annotation.check(namespace["metadata"]["annotations"][annotation.key()].as_str()?).err()?;
                let message = format!("{cause}; write it as {}", annotation.form());
                Some(document.problem(&format!("{path}metadata.annotations.{}", annotation.key()), message))
            }));
        }
    }
    found
}

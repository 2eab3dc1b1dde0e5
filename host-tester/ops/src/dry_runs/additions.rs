//! What admission has added to a Pod, and who says so.
//!
//! No host explains an edit. But each names the rule when it refuses a Pod that contradicts it, so that is sent too.

use anyhow::{Error, Result};
use k8s_openapi::api::core::v1::PreferredSchedulingTerm;
use podfence_client as cluster;
use podfence_deploy::attestation::PROBE_NAME;
use podfence_model::{items, nodes::Needs};
use podfence_policy::{
    Demand,
    constraints::{Addition, Source},
    kubernetes::{Annotation, memory_pressure, tolerations::is_covered},
    settings::{Plugin, Rule},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::DryRuns;
use crate::reader::objects::text;

const UNNAMED: &str = "a rule that the cluster does not name";
const LISTS: [&str; 2] = ["initContainers", "containers"];

/// `sent`, with the fields of `stored` that the rules may change.
pub fn with_placement_of(sent: &Value, stored: &Value) -> Value {
    let (mut pod, spec) = (sent.clone(), &stored["spec"]);
    for key in
        ["nodeSelector", "affinity", "tolerations", "runtimeClassName"].into_iter().filter(|key| !spec[key].is_null())
    {
        pod["spec"][key] = spec[key].clone();
    }
    for list in LISTS {
        for container in pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(admitted) = items(&spec[list]).iter().find(|it| it["name"] == container["name"]) {
                container["imagePullPolicy"] = admitted["imagePullPolicy"].clone();
            }
        }
    }
    pod
}

/// The `changes` and the `findings` of a reply.
pub fn between(cluster: &DryRuns, sent: &Value, stored: &Value) -> Result<Value> {
    let (before, after) = (Needs::of(sent).map_err(Error::msg)?, Needs::of(stored).map_err(Error::msg)?);
    let asking = |field: &str, conflict: Value| {
        let mut pod = sent.clone();
        json_patch::merge(&mut pod["spec"], &json!({field: conflict}));
        anyhow::Ok(cluster.create(&pod)?.outcome.err().and_then(|refusal| source_in(refusal.reason())))
    };
    let mut edits = Vec::new();
    let mut add = |rule: Rule, words: Vec<String>, source: Option<String>| {
        edits.extend(words.into_iter().map(|what| (rule, what, source.clone().unwrap_or(UNNAMED.into()))));
    };

    let mut selected = Vec::new();
    for (key, value) in after.demand().selector.iter().filter(|(key, _)| !before.demand().selector.contains_key(*key)) {
        let words = Addition::Labels(&[(key.clone(), value.clone())].into()).describe();
        let source = asking("nodeSelector", json!({key: PROBE_NAME}))?;
        selected.extend(source.clone().map(|source| (key, value, source)));
        add(Rule::Placement, words, source);
    }
    for terms in after.demand().terms.iter().filter(|terms| !before.demand().terms.contains(terms)) {
        let demand = Demand { terms: vec![terms.clone()], ..Demand::default() };
        let conflict = Value::from_iter(demand.keys().map(|key| (key, PROBE_NAME)));
        add(Rule::Placement, Addition::RequiredTerms(terms).describe(), asking("nodeSelector", conflict)?);
    }
    let mut preferred = preferences_of(stored);
    preferred.retain(|term| !preferences_of(sent).contains(term));
    add(Rule::Placement, Addition::PreferredTerms(&preferred).describe(), None);

    let defaults = defaults_of(cluster, &text(&sent["metadata"]["namespace"]));
    for toleration in after.tolerations().iter().filter(|it| !is_covered(it, before.tolerations())) {
        let is_listed = |(written, _): &&(String, Source)| {
            toleration.key.iter().any(|key| written.contains(&json!(key).to_string()))
        };
        let source = match *toleration == memory_pressure() {
            true => Some(Source::Plugin(Plugin::PodTolerationRestriction)),
            false => defaults.iter().find(is_listed).map(|(_, source)| source.clone()),
        };
        // No Pod can contradict a pool's toleration, but its taint usually repeats its label.
        let repeats = |key, value| toleration.key.as_ref() == Some(key) && toleration.value.as_ref() == Some(value);
        let alike = selected.iter().find(|(key, value, source)| repeats(*key, *value) && source.starts_with("pool "));
        let source = source.map(|it| it.to_string()).or(alike.map(|(.., pool)| format!("probably {pool}")));
        add(Rule::Placement, Addition::Tolerations(vec![toleration.clone()].into()).describe(), source);
    }
    if let Some(class) =
        stored["spec"]["runtimeClassName"].as_str().filter(|_| sent["spec"]["runtimeClassName"].is_null())
    {
        add(Rule::Placement, vec![format!("runtimeClassName {class}")], None);
    }
    let changed = with_placement_of(sent, stored);
    for list in LISTS {
        let pairs = items(&sent["spec"][list]).iter().zip(items(&changed["spec"][list]));
        let pulling = pairs.filter(|(own, admitted)| own != admitted && admitted["imagePullPolicy"] == "Always");
        let words = pulling.map(|(own, _)| format!("imagePullPolicy: Always on container {}", own["name"])).collect();
        add(Rule::ImagePull, words, Some(Source::Plugin(Plugin::AlwaysPullImages).to_string()));
    }

    let finding = |(rule, what, source): &(Rule, _, _)| json!({"rule": rule.name(), "type": "edit", "source": source, "message": what});
    let changes = Value::from_iter(edits.iter().map(|(_, what, source)| json!({"what": what, "cause": source})));
    Ok(json!({"changes": changes, "findings": Value::from_iter(edits.iter().map(finding))}))
}

fn preferences_of(pod: &Value) -> Vec<PreferredSchedulingTerm> {
    let terms = &pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
    Vec::deserialize(terms).unwrap_or_default()
}

/// The annotation with the default tolerations, if the user may read the Namespace.
fn defaults_of(cluster: &DryRuns, namespace: &str) -> Option<(String, Source)> {
    let object =
        cluster.runtime.block_on(cluster::get(&cluster.client, &format!("/api/v1/namespaces/{namespace}"))).ok()?;
    let written = object["metadata"]["annotations"][Annotation::DefaultTolerations.key()].as_str()?;
    Some((written.into(), Source::Annotation(Annotation::DefaultTolerations, namespace.into())))
}

/// The pool, annotation or setting that the first reason of a refusal is about.
fn source_in(refusal: &str) -> Option<String> {
    let (before, _) = refusal.split_once(" requires ")?;
    let start = ["pool \"", "annotation ", "setting "].iter().filter_map(|word| before.find(word)).min()?;
    Some(before[start..].into())
}

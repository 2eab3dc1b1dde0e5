//! The Provider, the Constraint and the mutators, and those of Gatekeeper's own webhooks that they depend on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use podfence_client::Client;
use podfence_export::{
    Settings,
    gatekeeper::{Provider, SERVER_ANNOTATION, export},
};
use podfence_preview::{NamespaceSet, SETTINGS_ANNOTATION, items};
use serde_json::{Value, json};

use super::{Host, Installed, list, name_of, named, webhook::configurations};

const OF_VERDICTS: [(&str, &str); 2] = [
    ("Provider", "/apis/externaldata.gatekeeper.sh/v1beta1/providers"),
    ("Podfence", "/apis/constraints.gatekeeper.sh/v1beta1/podfence"),
];
const TEMPLATES: &str = "/apis/templates.gatekeeper.sh/v1/constrainttemplates";
const MUTATORS: [&str; 3] = ["Assign", "AssignMetadata", "ModifySet"];

/// By kind.
type Stored = BTreeMap<&'static str, Vec<Value>>;

pub async fn inspect(client: &Client, settings: &Settings, namespaces: &NamespaceSet) -> Result<Vec<Installed>> {
    let mut stored = Stored::new();
    for (kind, path) in OF_VERDICTS {
        stored.insert(kind, list(client, path).await?);
    }
    let names: BTreeSet<_> = stored.values().flatten().filter_map(installation_of).map(String::from).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    stored.insert("ConstraintTemplate", list(client, TEMPLATES).await?);
    for kind in MUTATORS {
        stored.insert(kind, list(client, &format!("/apis/mutations.gatekeeper.sh/v1/{}", kind.to_lowercase())).await?);
    }
    let (configurations, policies) = (configurations(client).await?, podfence_install::Stored::read(client).await?);
    let mut all = Vec::new();
    for name in names {
        let (mut installed, beside) = inspect_one(&name, &stored, settings, namespaces);
        installed.compare_policies(&beside, &policies, settings);
        let has_mutators = mutators_of(&name, &stored).next().is_some();
        let fences_pods = beside.iter().any(|it| name_of(it).ends_with("-pods") && it["spec"]["variables"].is_array());
        inspect_webhooks(&mut installed, &configurations, has_mutators, fences_pods);
        installed.inspect_server(client, settings).await;
        all.push(installed);
    }
    Ok(all)
}

/// Of a Provider or a Constraint.
fn installation_of(object: &Value) -> Option<&str> {
    let is_marked =
        [SETTINGS_ANNOTATION, SERVER_ANNOTATION].iter().any(|key| object["metadata"]["annotations"][key].is_string());
    object["spec"]["parameters"]["provider"].as_str().or(is_marked.then(|| name_of(object)))
}

fn mutators_of<'a>(name: &str, stored: &'a Stored) -> impl Iterator<Item = &'a Value> {
    let all = MUTATORS.iter().flat_map(|kind| &stored[kind]);
    all.filter(move |mutator| mutator["metadata"]["labels"]["app.kubernetes.io/managed-by"] == name)
}

/// Also returns the admission policies that should be beside it.
fn inspect_one(name: &str, stored: &Stored, settings: &Settings, namespaces: &NamespaceSet) -> (Installed, Vec<Value>) {
    let mut installed = Installed::new(Host::Gatekeeper, name);
    // Gatekeeper puts a Constraint's name before its message.
    installed.signatures.push(format!("[{name}] "));
    let found = named(&stored["Provider"], name).unwrap_or(&Value::Null);
    let url = found["spec"]["url"].as_str().unwrap_or_default();
    installed.own_namespace = found["metadata"]["annotations"][SERVER_ANNOTATION].as_str().map(Into::into);

    let provider = Provider { url: url.into(), ca_bundle: Some(Vec::new()) };
    let (objects, _) = installed.exported(export(&installed.intended(settings), namespaces, &provider));
    let is_a_policy =
        |object: &Value| object["kind"].as_str().is_some_and(|kind| kind.starts_with("ValidatingAdmission"));
    let (beside, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_a_policy);
    for expected in &objects {
        let kind = expected["kind"].as_str().unwrap_or_default();
        let Some(found) = installed.counterpart(expected, &stored[kind]) else { continue };
        match kind {
            // Whether it leads to the server is shown by the probes.
            "Provider" => {
                let carried = found["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str();
                carried.into_iter().for_each(|carried| _ = installed.compare_settings(expected, settings, carried));
            }
            "ConstraintTemplate" if rego_of(expected) == rego_of(found) => {}
            "ConstraintTemplate" => installed.flaw(expected, "has other Rego than this release prints"),
            _ => installed.compare(expected, "spec", &expected["spec"], &found["spec"]),
        }
    }
    for extra in mutators_of(name, stored).filter(|mutator| named(&objects, name_of(mutator)).is_none()) {
        installed.flaw(extra, "is left over from other settings");
    }
    (installed, beside)
}

fn rego_of(template: &Value) -> &Value {
    &template["spec"]["targets"][0]["rego"]
}

/// Gatekeeper may fail open if a policy beside it `fences_pods`.
fn inspect_webhooks(
    installed: &mut Installed,
    [mutating, validating]: &[Vec<Value>; 2],
    has_mutators: bool,
    fences_pods: bool,
) {
    let mut find = |configurations: &[Value], name: &str| {
        let title = json!({"kind": "Gatekeeper's webhook", "metadata": {"name": name}});
        let found = configurations.iter().flat_map(|it| items(&it["webhooks"])).find(|it| it["name"] == name).cloned();
        found.is_none().then(|| installed.flaw(&title, "is missing"));
        found.map(|webhook| (title, webhook))
    };
    if has_mutators {
        find(mutating, "mutation.gatekeeper.sh");
    }
    if let Some((title, webhook)) = find(validating, "validation.gatekeeper.sh").filter(|_| !fences_pods) {
        installed.compare(&title, "failurePolicy", &"Fail".into(), &webhook["failurePolicy"]);
    }
}

//! The Provider, the Constraint and the mutators, and those of Gatekeeper's own webhooks that they depend on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use podfence_client::Client;
use podfence_export::{
    EXCLUDED_ANNOTATION, Settings,
    gatekeeper::{Provider, export},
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
    let (configurations, mut all) = (configurations(client).await?, Vec::new());
    for name in names {
        let mut installed = inspect_one(&name, &stored, settings, namespaces);
        inspect_webhooks(&mut installed, &configurations, mutators_of(&name, &stored).next().is_some());
        installed.inspect_server(client, settings).await;
        all.push(installed);
    }
    Ok(all)
}

/// Of a Provider or a Constraint.
fn installation_of(object: &Value) -> Option<&str> {
    let is_marked =
        [SETTINGS_ANNOTATION, EXCLUDED_ANNOTATION].iter().any(|key| object["metadata"]["annotations"][key].is_string());
    object["spec"]["parameters"]["provider"].as_str().or(is_marked.then(|| name_of(object)))
}

fn mutators_of<'a>(name: &str, stored: &'a Stored) -> impl Iterator<Item = &'a Value> {
    let all = MUTATORS.iter().flat_map(|kind| &stored[kind]);
    all.filter(move |mutator| mutator["metadata"]["labels"]["app.kubernetes.io/managed-by"] == name)
}

fn inspect_one(name: &str, stored: &Stored, settings: &Settings, namespaces: &NamespaceSet) -> Installed {
    let own = OF_VERDICTS.iter().filter_map(|(kind, _)| named(&stored[kind], name));
    let mut installed = Installed::new(Host::Gatekeeper, name, own, |constraint| {
        items(&constraint["spec"]["match"]["excludedNamespaces"]).iter().filter_map(Value::as_str).collect()
    });
    // Gatekeeper puts a Constraint's name before its message.
    installed.signatures.push(format!("[{name}] "));
    let url =
        named(&stored["Provider"], name).and_then(|provider| provider["spec"]["url"].as_str()).unwrap_or_default();
    let namespace = url.strip_prefix(&format!("https://{name}.")).and_then(|rest| rest.split_once(".svc"));
    installed.own_namespace = namespace.map(|(namespace, _)| namespace.into());

    let provider = Provider { url: url.into(), ca_bundle: Some(Vec::new()) };
    let (objects, _) = installed.exported(export(&installed.intended(settings), namespaces, &provider));
    for expected in &objects {
        let kind = expected["kind"].as_str().unwrap_or_default();
        let Some(found) = installed.counterpart(expected, &stored[kind]) else { continue };
        match kind {
            // Whether it leads to the server is shown by the probes.
            "Provider" => {
                let carried = found["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str();
                carried.into_iter().for_each(|carried| _ = installed.compare_settings(expected, settings, carried));
            }
            "ConstraintTemplate" => compare_rego(&mut installed, expected, found),
            _ => installed.compare(expected, "spec", &expected["spec"], &found["spec"]),
        }
    }
    for extra in mutators_of(name, stored).filter(|mutator| named(&objects, name_of(mutator)).is_none()) {
        installed.flaw(extra, "is left over from other settings");
    }
    installed
}

fn compare_rego(installed: &mut Installed, expected: &Value, found: &Value) {
    if expected["spec"]["targets"][0]["rego"] == found["spec"]["targets"][0]["rego"] {
        return;
    }
    if installed.is_recorded {
        installed.flaw(expected, "has other Rego than this release prints");
    } else {
        installed.limits.push(format!("{} is from an earlier release, so its Rego was only probed", installed.title()));
    }
}

fn inspect_webhooks(installed: &mut Installed, [mutating, validating]: &[Vec<Value>; 2], has_mutators: bool) {
    let mut find = |configurations: &[Value], name: &str| {
        let title = json!({"kind": "Gatekeeper's webhook", "metadata": {"name": name}});
        let found = configurations.iter().flat_map(|it| items(&it["webhooks"])).find(|it| it["name"] == name).cloned();
        found.is_none().then(|| installed.flaw(&title, "is missing"));
        found.map(|webhook| (title, webhook))
    };
    if has_mutators {
        find(mutating, "mutation.gatekeeper.sh");
    }
    if let Some((title, webhook)) = find(validating, "validation.gatekeeper.sh") {
        installed.compare(&title, "failurePolicy", &"Fail".into(), &webhook["failurePolicy"]);
    }
}

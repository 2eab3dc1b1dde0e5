//! Fixture suites: named admission requests, each with the answer that it should get.

mod expectation;
mod format;

use std::{collections::HashMap, sync::Arc};

use podfence_model::{
    Explained, NamespaceSet, Subject, User, answered, create_request,
    manifest::{text, type_of},
    pod_of,
};
use podfence_policy::{AssumedRights, Namespaces, Policy, Reply};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Document, Inputs, Problem, documents, read_settings,
    string_fields::{self, Misfit},
};

pub use expectation::Expectation;

/// Reads a file that a suite names, relative to the suite.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Result<String, String>;

/// One suite.
#[derive(Debug)]
pub struct Suite {
    /// What it is about, if it says.
    pub name: Option<String>,
    /// The Namespaces that exist for its cases.
    pub namespaces: SuiteNamespaces,
    /// In the order written.
    pub cases: Vec<Case>,
}

/// As in a cluster, looking up a Namespace that does not exist fails.
#[derive(Debug)]
pub struct SuiteNamespaces(NamespaceSet);

impl Namespaces for SuiteNamespaces {
    fn get(&self, name: &str) -> Result<String, String> {
        if self.0.contains(name) { self.0.get(name) } else { Err("it is not among the suite's namespaces".into()) }
    }
}

/// One request and its expected answer.
#[derive(Debug)]
pub struct Case {
    /// What it shows.
    pub name: String,
    /// The suite's settings with the case's own on top. They are valid.
    pub settings: Value,
    /// The AdmissionRequest.
    pub request: Value,
    /// What its user may do, since there is no authorizer to ask.
    pub rights: AssumedRights,
    /// The answer that it should get.
    pub expect: Expectation,
}

impl Case {
    /// How `reply` falls short of the expectation. Empty if the case passes.
    pub fn failures(&self, reply: Reply) -> Vec<String> {
        let exceptions = reply.audit_annotations.as_ref().and_then(|it| it.get("exceptions")).cloned();
        let subject = Subject::of_request(String::new(), &self.request);
        match answered(&self.request.to_string(), reply).map(|admission| Explained::new(subject, admission)) {
            Ok(explained) => self.expect.failures(&explained.outcome, &exceptions.unwrap_or_default()),
            Err(problem) => vec![problem],
        }
    }
}

impl Suite {
    /// Whether a document is meant as a suite, and is not a file that a suite refers to.
    pub fn is_one(document: &Document) -> bool {
        let value = &document.value;
        value.get("kind").is_none() && ["cases", "namespaces", "settings"].iter().any(|key| value.get(key).is_some())
    }

    /// Reads a suite, and checks its settings and objects.
    pub fn read(document: &Document, read_file: ReadFile) -> Result<Self, Problem> {
        let (mut suite, settings) = Self::read_apart(document, read_file)?;
        suite.cases.iter_mut().zip(settings).for_each(|(case, shared)| case.settings = Value::clone(&shared));
        Ok(suite)
    }

    /// Leaves each case's settings null, and gives them beside the suite. Equal ones are one value.
    pub fn read_apart(document: &Document, read_file: ReadFile) -> Result<(Self, Vec<Arc<Value>>), Problem> {
        let at = |path: &str, message: String| document.problem(path, format!("{path}: {message}"));
        if let Some(repeated) = document.repeated_keys().iter().find(|key| key.is_in_settings) {
            return Err(repeated.problem());
        }
        let written = format::Suite::deserialize(&document.value);
        let written =
            written.map_err(|error| document.problem(&blamed_key(&error), format!("not a suite: {error}")))?;
        let settings = settings_of(&written.settings, read_file).map_err(|message| at("settings", message))?;
        check_settings(&settings, "settings", document)?;

        let mut namespaces = namespaces_of(&written.namespaces, read_file)
            .map_err(|misfit| misfit.under("namespaces"))
            .map_err(|Misfit { path, problem }| at(&path, problem))?;
        if !namespaces.contains("default") {
            namespaces.insert(&json!({"metadata": {"name": "default"}}));
        }

        let mut merged = HashMap::new();
        let case = |(index, case): (usize, &Value)| {
            let path = format!("cases[{index}]");
            let case = format::Case::deserialize(case).map_err(|error| {
                document.problem(&format!("{path}.{}", blamed_key(&error)), format!("{path}: {error}"))
            })?;
            let own = settings_of(&case.settings, read_file).map_err(|message| at(&path, message))?;
            if !merged.contains_key(&own) {
                let mut settings = settings.clone();
                json_patch::merge(&mut settings, &own);
                check_settings(&settings, &format!("{path}.settings"), document)?;
                merged.insert(own.clone(), Arc::new(settings));
            }
            case.expect.check().map_err(|message| at(&format!("{path}.expect"), message))?;
            let request = request_of(&case, &written, read_file).map_err(|message| at(&path, message))?;
            let rights = case.user.as_ref().map(format::User::rights).unwrap_or_default();
            Ok::<_, Problem>((
                Case { name: case.name, settings: Value::Null, request, rights, expect: case.expect },
                merged[&own].clone(),
            ))
        };
        let (cases, settings) = written.cases.iter().enumerate().map(case).collect::<Result<_, _>>()?;
        Ok((Self { name: written.name, namespaces: SuiteNamespaces(namespaces), cases }, settings))
    }
}

fn blamed_key(error: &serde_json::Error) -> String {
    error.to_string().split('`').nth(1).unwrap_or_default().to_owned()
}

fn namespaces_of(written: &Value, read_file: ReadFile) -> Result<NamespaceSet, Misfit> {
    let mut inputs = Inputs::new("default", User::default());
    match written {
        Value::Null => {}
        Value::String(path) => {
            let text = read_file(path).map_err(|problem| Misfit::new("", problem))?;
            if let Some(problem) = inputs.read(path, &text).first() {
                return Err(Misfit::new("", format!("{path}, {problem}")));
            }
        }
        Value::Object(by_name) => {
            for (name, metadata) in by_name {
                let metadata = Option::<format::Namespace>::deserialize(metadata);
                let format::Namespace { labels, annotations } =
                    metadata.map_err(|error| Misfit::new(name, error.to_string()))?.unwrap_or_default();
                let mut namespace = json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}});
                string_fields::check_manifest(&mut namespace)
                    .map_err(|it| Misfit::new(it.path.replacen("metadata", name, 1), it.problem))?;
                inputs.namespaces.insert(&namespace);
            }
        }
        _ => return Err(Misfit::new("", "expected a map from names to labels and annotations, or the path of a file")),
    }
    Ok(inputs.namespaces)
}

fn settings_of(written: &Value, read_file: ReadFile) -> Result<Value, String> {
    match written {
        Value::Null => Ok(json!({})),
        Value::String(path) => Ok(read_settings(&read_file(path)?).map_err(|problem| format!("{path}, {problem}"))?.0),
        inline => Ok(inline.clone()),
    }
}

fn check_settings(settings: &Value, path: &str, document: &Document) -> Result<(), Problem> {
    let checked = Policy::new(&settings.to_string()).map(drop);
    checked.map_err(|error| document.problem(&format!("{path}.{}", error.path), format!("invalid settings: {error}")))
}

fn request_of(case: &format::Case, suite: &format::Suite, read_file: ReadFile) -> Result<Value, String> {
    let new = object_of(&case.pod, &case.object, read_file)?.ok_or("needs a pod or an object")?;
    let old = object_of(&case.old_pod, &case.old_object, read_file)?;
    let own = Some(text(&new, "/metadata/namespace")).filter(|own| !own.is_empty());
    let namespace = case.namespace.as_deref().or(own).or(suite.namespace.as_deref()).unwrap_or("default").to_owned();
    let user = case.user.as_ref().map(format::User::in_request).unwrap_or_default();
    let request_for = |object: Value| {
        let defaulted = case.defaults.or(suite.defaults).unwrap_or(true) && matches!(type_of(&object), ("", _, "Pod"));
        let object = if defaulted { pod_of(&object, &namespace)? } else { object };
        Ok::<_, String>(create_request(object, &namespace, &user))
    };

    let mut request = request_for(new)?;
    if let Some(old) = old {
        request["oldObject"] = request_for(old)?["object"].take();
        request["operation"] = "UPDATE".into();
    }
    for (key, value) in [("operation", &case.operation), ("subResource", &case.sub_resource)] {
        if let Some(value) = value {
            request[key] = value.as_str().into();
        }
    }
    Ok(request)
}

fn object_of(
    spec: &Option<format::PodSpec>,
    object: &Option<Value>,
    read_file: ReadFile,
) -> Result<Option<Value>, String> {
    let mut object = match (spec, object) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err("give a pod or an object, not both".into()),
        (Some(spec), None) if ["spec", "metadata", "kind"].iter().any(|key| spec.contains_key(*key)) => {
            return Err("pod holds the fields of a Pod's spec; a whole manifest goes under object".into());
        }
        (Some(spec), None) => {
            let mut spec = spec.clone();
            spec.entry("containers").or_insert_with(|| json!([{"name": "app", "image": "app:1"}]));
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec})
        }
        (None, Some(Value::String(path))) => match documents(&read_file(path)?).collect::<Vec<_>>().as_mut_slice() {
            [Ok(only)] => only.value.take(),
            [Err(problem)] => return Err(format!("{path}, {problem}")),
            _ => return Err(format!("{path} must hold exactly one object")),
        },
        (None, Some(inline)) => inline.clone(),
    };
    if matches!(type_of(&object), (_, "", _) | (_, _, "")) {
        return Err("an object needs apiVersion and kind".into());
    }
    string_fields::check_manifest(&mut object).map_err(|misfit| format!("{}: {}", misfit.path, misfit.problem))?;
    Ok(Some(object))
}

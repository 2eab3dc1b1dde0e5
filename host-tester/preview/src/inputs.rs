//! Sorts documents into things to evaluate, Namespaces, Nodes and the rest.

use std::collections::{BTreeMap, BTreeSet};

use podfence_policy::{Namespaces, Policy, Workload, internal::about_namespace};
use serde_json::{Value, json};

use crate::{
    Problem, Subject, User, documents,
    manifest::{self, text, type_of, workload_of},
    nodes::Node,
    string_fields::{self, Misfit},
};

/// Namespaces by name. One that is missing counts as having no annotations.
#[derive(Debug, Default)]
pub struct NamespaceSet(BTreeMap<String, String>);

impl NamespaceSet {
    /// A later Namespace replaces an earlier one of the same name.
    pub fn insert(&mut self, namespace: &Value) {
        let name = text(namespace, "/metadata/name");
        let (labels, annotations) = (&namespace["metadata"]["labels"], &namespace["metadata"]["annotations"]);
        self.0.insert(name.into(), namespace_json(name, labels, annotations));
    }

    /// Whether it was given.
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// In alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

fn namespace_json(name: &str, labels: &Value, annotations: &Value) -> String {
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string()
}

impl Namespaces for NamespaceSet {
    fn get(&self, name: &str) -> Result<String, String> {
        Ok(self.0.get(name).cloned().unwrap_or_else(|| namespace_json(name, &Value::Null, &Value::Null)))
    }
}

/// Everything read so far.
#[derive(Debug)]
pub struct Inputs {
    /// For manifests that name no namespace.
    pub default_namespace: String,
    user: User,
    /// Pods, workloads and admission requests, in input order.
    pub subjects: Vec<Subject>,
    /// The context for them.
    pub namespaces: NamespaceSet,
    /// Where they might run.
    pub nodes: Vec<Node>,
    /// How many objects there were of each other kind.
    pub skipped: BTreeMap<String, usize>,
    replaced: BTreeSet<String>,
}

impl Inputs {
    /// `user` is taken to apply the manifests.
    pub fn new(default_namespace: &str, user: User) -> Self {
        Self {
            default_namespace: default_namespace.into(),
            user,
            subjects: Vec::new(),
            namespaces: NamespaceSet::default(),
            nodes: Vec::new(),
            skipped: BTreeMap::new(),
            replaced: BTreeSet::new(),
        }
    }

    /// Whether there was no object at all, of any kind.
    pub fn is_empty(&self) -> bool {
        self.subjects.is_empty() && self.namespaces.0.is_empty() && self.skipped.is_empty()
    }

    /// What the user should know about the context that the subjects are judged in.
    pub fn notes(&self, policy: &Policy) -> Vec<String> {
        let used: BTreeSet<_> =
            self.subjects.iter().filter(|it| it.kind != "Namespace").map(|it| &it.namespace).collect();
        let missing = used.into_iter().filter(|name| !name.is_empty() && !self.namespaces.contains(name));
        let missing = missing.map(|name| {
            format!("Namespace {name:?} is not among the inputs, so it counts as having no annotations or labels")
        });
        let replaced = self
            .replaced
            .iter()
            .map(|name| format!("Namespace {name:?} is given twice, and differently; the last one counts"));
        let problems =
            self.namespaces.names().flat_map(|name| about_namespace(&policy.rules_of(name, &self.namespaces)));
        missing.chain(replaced).chain(problems.flatten()).collect()
    }

    /// Takes in every sound object of a file, and returns what is wrong with the others.
    pub fn read(&mut self, file: &str, text: &str) -> Vec<Problem> {
        // Each position costs a pass over the document, and a List can hold thousands of objects.
        const LOCATED: usize = 20;
        let mut problems = Vec::new();
        for document in documents(text) {
            let Ok(mut document) = document.map_err(|problem| problems.push(problem)) else { continue };
            let mut misfits = Vec::new();
            self.add(&format!("{file}:{}", document.line()), document.value.take(), "", &mut misfits);
            problems.extend(misfits.into_iter().enumerate().map(|(index, Misfit { path, problem })| {
                let message = if path.is_empty() { problem } else { format!("{path}: {problem}") };
                if index < LOCATED {
                    document.problem(&path, message)
                } else {
                    Problem::at(document.line(), 1, message)
                }
            }));
        }
        problems
    }

    fn add(&mut self, source: &str, mut object: Value, path: &str, misfits: &mut Vec<Misfit>) {
        let item_kind = text(&object, "/kind").strip_suffix("List").map(str::to_owned);
        let items = item_kind.as_ref().and_then(|_| object.get_mut("items")).map(Value::take);
        let (Some(item_kind), Some(Value::Array(items))) = (item_kind, items) else {
            return misfits.extend(self.add_object(source, object).err().map(|misfit| misfit.under(path)));
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The API server leaves the type out of the items of a PodList.
            if let Some(item) = item.as_object_mut().filter(|item| !item.contains_key("kind") && !item_kind.is_empty())
            {
                item.shift_insert(0, "kind".into(), item_kind.as_str().into());
                item.shift_insert(0, "apiVersion".into(), object["apiVersion"].clone());
            }
            self.add(source, item, &Misfit::new(format!("items[{index}]"), "").under(path).path, misfits);
        }
    }

    fn add_object(&mut self, source: &str, mut object: Value) -> Result<(), Misfit> {
        if !object.is_object() {
            return Err(Misfit::new("", "expected a Kubernetes object, with apiVersion and kind"));
        }
        if object["kind"].is_object() {
            return self.add_request(source, &object);
        }
        match type_of(&object) {
            (_, _, "AdmissionReview") => {
                self.add_request(source, &object["request"]).map_err(|misfit| misfit.under("request"))?;
            }
            (_, _, "") => return Err(Misfit::new("kind", "is missing, so this is not a Kubernetes object")),
            (_, "", _) => return Err(Misfit::new("apiVersion", "is missing")),
            ("", _, "Namespace") => {
                manifest::check(&mut object)?;
                let name = text(&object, "/metadata/name");
                if name.is_empty() {
                    return Err(Misfit::new("metadata.name", "is missing"));
                }
                let earlier = self.namespaces.0.remove(name);
                self.namespaces.insert(&object);
                if earlier.is_some_and(|earlier| self.namespaces.0[name] != earlier) {
                    self.replaced.insert(name.into());
                }
            }
            ("", _, "Node") => {
                string_fields::check(&mut object, string_fields::METADATA)?;
                string_fields::check(&mut object, &["spec.taints.[].key|value|effect"])?;
                self.nodes.push(Node::read(&object).map_err(|problem| Misfit::new("spec", problem))?);
                *self.skipped.entry("Node".into()).or_default() += 1;
            }
            (group, _, kind) if (group, kind) == ("", "Pod") || workload_of(&object).is_some() => {
                manifest::check(&mut object)?;
                let subject = Subject::of_manifest(source.into(), object, &self.default_namespace, &self.user);
                self.subjects.push(subject.map_err(|problem| Misfit::new("", problem))?);
            }
            (group, _, kind) => {
                check_not_mistyped(group, kind)?;
                *self.skipped.entry(kind.into()).or_default() += 1;
            }
        }
        Ok(())
    }

    fn add_request(&mut self, source: &str, request: &Value) -> Result<(), Misfit> {
        for (path, pointer) in [("kind.kind", "/kind/kind"), ("operation", "/operation")] {
            if text(request, pointer).is_empty() {
                return Err(Misfit::new(path, "is missing from the admission request"));
            }
        }
        self.subjects.push(Subject::of_request(source.into(), request));
        Ok(())
    }
}

/// To skip `kind: pod`, or a Deployment in `v1`, would pass it off as harmless.
fn check_not_mistyped(group: &str, kind: &str) -> Result<(), Misfit> {
    let mut judged = [("", "Pod"), ("", "Namespace")].into_iter().chain(Workload::ALL.map(Workload::group_and_kind));
    let is_custom = group.contains('.');
    let Some((group, meant)) = judged.find(|(_, name)| name.eq_ignore_ascii_case(kind) && !is_custom) else {
        return Ok(());
    };
    let api_version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    Err(Misfit::new("kind", format!("no cluster serves this type; write apiVersion: {api_version} and kind: {meant}")))
}

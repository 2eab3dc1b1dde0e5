//! Sorts documents into things to evaluate, Namespaces, Nodes and the rest.

use std::collections::{BTreeMap, BTreeSet};

use podfence_model::{
    NamespaceSet, Subject, Surroundings, User,
    manifest::{self, text, type_of, workload_of},
    nodes::Node,
    spelling,
};
use podfence_policy::{Policy, Workload, did_you_mean, kubernetes::Annotation};
use serde_json::Value;

use crate::{
    MisspeltType, Problem, custom, documents, misplaced_fields,
    string_fields::{self, Misfit},
};

const OPENSHIFT_SELECTOR: &str = "openshift.io/node-selector";

/// Everything read so far.
#[derive(Debug)]
pub struct Inputs {
    /// Whether a real API server is to judge the subjects that are read from now on.
    pub is_for_dry_runs: bool,
    /// For manifests that name no namespace.
    pub default_namespace: String,
    user: User,
    /// Pods, workloads and admission requests, in input order.
    pub subjects: Vec<Subject>,
    /// The context for them.
    pub namespaces: NamespaceSet,
    /// Where they might run.
    pub nodes: Vec<Node>,
    /// RuntimeClasses, volumes and NodePools.
    pub surroundings: Surroundings,
    /// How many objects there were of each other kind.
    pub skipped: BTreeMap<String, usize>,
    replaced: BTreeSet<String>,
    /// The Namespace manifests, each with its file and line.
    written_namespaces: BTreeMap<String, (String, Value)>,
    unjudged: Vec<Unjudged>,
    /// Notes on placement fields that Kubernetes would not read.
    misplaced_fields: Vec<String>,
    capacities: BTreeMap<String, Value>,
}

/// An object that was skipped, though it leads to Pods.
#[derive(Debug)]
struct Unjudged {
    kind: String,
    note: String,
    /// The kind, namespace and name of a workload that is judged in its place, if that is among the inputs.
    stand_in: Option<[String; 3]>,
}

impl Inputs {
    /// `user` is taken to apply the manifests.
    pub fn new(default_namespace: &str, user: User) -> Self {
        Self {
            default_namespace: default_namespace.into(),
            user,
            is_for_dry_runs: false,
            subjects: Vec::new(),
            namespaces: NamespaceSet::default(),
            nodes: Vec::new(),
            surroundings: Surroundings::default(),
            skipped: BTreeMap::new(),
            replaced: BTreeSet::new(),
            written_namespaces: BTreeMap::new(),
            unjudged: Vec::new(),
            misplaced_fields: Vec::new(),
            capacities: BTreeMap::new(),
        }
    }

    /// Whether there was no object at all, of any kind.
    pub fn is_empty(&self) -> bool {
        self.subjects.is_empty() && self.namespaces.names().next().is_none() && self.skipped.is_empty()
    }

    /// What the user should know about the context that the subjects are judged in.
    pub fn notes(&self, policy: &Policy) -> Vec<String> {
        let missing = self.missing_namespaces().into_iter().map(|name| {
            format!("Namespace {name:?} is not among the inputs, so it counts as having no annotations or labels")
        });
        let replaced = self
            .replaced
            .iter()
            .map(|name| format!("Namespace {name:?} is given twice, and differently; the last one counts"));
        let problems = self.namespaces.names().flat_map(|name| policy.rules_of(name, &self.namespaces).problems());
        let for_openshift = self.written_namespaces.iter().filter(|(_, (_, it))| {
            let annotations = &it["metadata"]["annotations"];
            annotations[OPENSHIFT_SELECTOR].is_string() && annotations[Annotation::NodeSelector.key()].is_null()
        });
        let for_openshift = for_openshift.map(|(name, _)| {
            let ours = Annotation::NodeSelector.key();
            format!("only OpenShift reads annotation {OPENSHIFT_SELECTOR} of Namespace {name:?}; podfence reads {ours}")
        });
        let unjudged = self.unjudged().into_iter().map(|(_, note)| note.to_owned());
        let of_namespaces =
            missing.chain(replaced).chain(problems.flatten()).chain(for_openshift).chain(self.misspelt_annotations());
        of_namespaces.chain(unjudged).chain(self.misplaced_fields.iter().cloned()).collect()
    }

    /// Any key is valid, so these are only notes.
    fn misspelt_annotations(&self) -> Vec<String> {
        let (known, mut notes) = (Annotation::ALL.map(Annotation::key), Vec::new());
        for (name, (_, namespace)) in &self.written_namespaces {
            for key in namespace["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys()) {
                let nearest = did_you_mean(key, &mut known.into_iter(), |_| 3).filter(|nearest| nearest != key);
                notes.extend(
                    nearest
                        .map(|it| format!("nothing reads annotation {key} of Namespace {name:?}; did you mean {it}?")),
                );
            }
        }
        notes
    }

    /// Those that a subject is in, and that were not given.
    pub fn missing_namespaces(&self) -> BTreeSet<&str> {
        let used = self.subjects.iter().filter(|it| it.kind != "Namespace").map(|it| it.namespace.as_str());
        used.filter(|name| !name.is_empty() && !self.namespaces.contains(name)).collect()
    }

    /// The kind of each object that leads to Pods and was not judged, with a note that says so.
    pub fn unjudged(&self) -> Vec<(&str, &str)> {
        let judged: BTreeSet<_> = self.subjects.iter().map(|it| [&it.kind, &it.namespace, &it.name]).collect();
        let open =
            self.unjudged.iter().filter(|it| it.stand_in.as_ref().is_none_or(|key| !judged.contains(&key.each_ref())));
        open.map(|it| (it.kind.as_str(), it.note.as_str())).collect()
    }

    /// Records something that leads to Pods, and cannot be read as it is.
    pub fn pass_over(&mut self, kind: &str, note: String) {
        *self.skipped.entry(kind.into()).or_default() += 1;
        self.unjudged.push(Unjudged { kind: kind.into(), note, stand_in: None });
    }

    /// Each Namespace manifest, with its file and line.
    pub fn written_namespaces(&self) -> impl Iterator<Item = &(String, Value)> {
        self.written_namespaces.values()
    }

    /// What a Node says that it has room for, or null.
    pub fn capacity_of(&self, node: &Node) -> &Value {
        self.capacities.get(&node.name).unwrap_or(&Value::Null)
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
            (_, _, "") if object.get("Pulled").is_some() => {
                let cause = "Helm printed these Pulled: and Digest: lines as it fetched the chart; remove them, or run helm pull first";
                return Err(Misfit::new("", cause));
            }
            (_, _, "") => return Err(Misfit::new("kind", "is missing, so this is not a Kubernetes object")),
            (_, "", _) => return Err(Misfit::new("apiVersion", "is missing")),
            ("", _, "Namespace") => {
                spelling::check(&object).map_err(|it| Misfit::new(it.path, it.message))?;
                string_fields::check_manifest(&mut object)?;
                let name = text(&object, "/metadata/name");
                if name.is_empty() {
                    return Err(Misfit::new("metadata.name", "is missing"));
                }
                if self.namespaces.replace(&object) {
                    self.replaced.insert(name.into());
                }
                self.written_namespaces.insert(name.into(), (source.into(), object));
            }
            ("", _, "Binding") => {
                string_fields::check_manifest(&mut object)?;
                let namespace = manifest::namespace_of(&object, &self.default_namespace);
                self.subjects.push(Subject::of_request(
                    source.into(),
                    &podfence_model::create_request(object, &namespace, &self.user),
                ));
            }
            ("", _, "Node") => {
                spelling::check(&object).map_err(|it| Misfit::new(it.path, it.message))?;
                string_fields::check(&mut object, string_fields::METADATA)?;
                string_fields::check(&mut object, &["spec.taints.[].key|value|effect"])?;
                let node = Node::read(&object).map_err(|problem| Misfit::new("", problem))?;
                self.surroundings.add_node(&node);
                self.nodes.push(node);
                self.capacities.insert(text(&object, "/metadata/name").into(), object["status"]["allocatable"].clone());
                *self.skipped.entry("Node".into()).or_default() += 1;
            }
            (group, _, kind) if (group, kind) == ("", "Pod") || workload_of(&object).is_some() => {
                string_fields::check_manifest(&mut object)?;
                let notes = misplaced_fields::notes(&object, workload_of(&object).map_or(&[], Workload::template_path));
                self.misplaced_fields.extend(notes.into_iter().map(|note| format!("{source}: {note}")));
                let subject_of = if self.is_for_dry_runs { Subject::of_dry_run } else { Subject::of_manifest };
                let subject = subject_of(source.into(), object, &self.default_namespace, &self.user);
                self.subjects.push(subject.map_err(|problem| Misfit::new("", problem))?);
            }
            _ => self.add_custom(source, object)?,
        }
        Ok(())
    }

    fn add_custom(&mut self, source: &str, mut object: Value) -> Result<(), Misfit> {
        let (group, _, kind) = type_of(&object);
        let (misspelt, kind, name) =
            (MisspeltType::of(&object), kind.to_owned(), text(&object, "/metadata/name").to_owned());
        // There is no doubt about `kind: pod`, or a Deployment in `v1`. And no verdict would be missing to show a Node.
        if let Some(misspelt) =
            misspelt.filter(|misspelt| misspelt.kind.eq_ignore_ascii_case(&kind) || misspelt.kind == "Node")
        {
            return Err(Misfit::new("kind", misspelt.advice()));
        }
        // A Knative Service must not pass for a core one.
        let title = if group.contains('.') { format!("{kind}.{group}") } else { kind.clone() };
        let namespace = manifest::namespace_of(&object, &self.default_namespace);
        if self.surroundings.add(&object, &self.default_namespace).map_err(|problem| Misfit::new("", problem))? {
            *self.skipped.entry(title).or_default() += 1;
            return Ok(());
        }
        let api_version = text(&object, "/apiVersion").to_owned();
        let templates = if misspelt.is_some() { Vec::new() } else { custom::templates(&object) };
        for (path, pointer) in &templates {
            let Some(template) = object.pointer_mut(pointer) else { continue };
            string_fields::check_pod(template).map_err(|misfit| misfit.under(path))?;
            let shown = if templates.len() > 1 { format!("{name} ({path})") } else { name.clone() };
            let subject = Subject::of_template(source.into(), [&api_version, &kind, &namespace, &name], template);
            let mut subject = subject.map_err(|problem| Misfit::new(path, problem))?;
            subject.name = shown;
            self.subjects.push(subject);
        }
        if !templates.is_empty() {
            return Ok(());
        }

        let reference = custom::workload_ref(&object);
        let cause = match (misspelt, reference) {
            (Some(misspelt), _) => {
                Some(format!("is of a kind that no cluster serves, probably a misspelt {}", misspelt.kind))
            }
            (_, Some((kind, name))) => {
                Some(format!("takes its template from {kind} {name:?}, which is not in the input"))
            }
            _ => custom::hidden_pods(&object),
        };
        let stand_in = reference.map(|(kind, name)| [kind.into(), namespace, name.into()]);
        let note = cause.map(|cause| format!("{source}: {title} {name:?} was not judged: it {cause}"));
        self.unjudged.extend(note.map(|note| Unjudged { kind, note, stand_in }));
        *self.skipped.entry(title).or_default() += 1;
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

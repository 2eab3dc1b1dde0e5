//! One manifest or admission request, from the input to its outcome.

use podfence_policy::{FindingType, Reply, Workload};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    Admission, ApiServer, Explained, Outcome, Scale, Surroundings, User, create_request, json,
    manifest::{self, name_of, next_pod_of, owned_pod_of, pod_of, text, workload_of},
};

/// One thing to evaluate.
#[derive(Debug)]
pub struct Subject {
    /// The file and line that it came from.
    pub source: String,
    /// The kind of the manifest, which for a workload is not that of the request.
    pub kind: String,
    /// The name of the manifest.
    pub name: String,
    /// The namespace that it is judged in.
    pub namespace: String,
    input: Input,
}

/// Objects are kept as text. Thousands may wait their turn, and a tree takes far more memory.
#[derive(Debug)]
enum Input {
    /// An AdmissionRequest. The API server has done its part already.
    Request(String),
    Pod {
        pod: String,
        creator: User,
        scale: Scale,
        /// The request for the workload itself, where podfence can answer that otherwise than its Pod's.
        workload: Option<String>,
    },
}

/// Answers an AdmissionRequest, given as JSON.
type Review<'a> = &'a dyn Fn(&str) -> Result<Reply, String>;

impl Subject {
    /// An AdmissionRequest, to be evaluated as it is.
    pub fn of_request(source: String, request: &Value) -> Self {
        let name = Some(text(request, "/name")).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| name_of(&request["object"])).into();
        let (kind, namespace) = (text(request, "/kind/kind").into(), text(request, "/namespace").into());
        Self { source, kind, name, namespace, input: Input::Request(request.to_string()) }
    }

    /// A Pod or a workload that `user` applies.
    pub fn of_manifest(source: String, object: Value, default_namespace: &str, user: &User) -> Result<Self, String> {
        Self::new(source, object, default_namespace, user, false)
    }

    /// The same, for a real API server. That gets the Pod from the user, who may have exceptions that its controller
    /// lacks, so the workload is always sent too.
    pub fn of_dry_run(source: String, object: Value, default_namespace: &str, user: &User) -> Result<Self, String> {
        Self::new(source, object, default_namespace, user, true)
    }

    fn new(
        source: String,
        object: Value,
        default_namespace: &str,
        user: &User,
        is_dry_run: bool,
    ) -> Result<Self, String> {
        let namespace = manifest::namespace_of(&object, default_namespace);
        let kind = workload_of(&object);
        // The output of `kubectl get`: its nodeName is the scheduler's doing.
        let is_stored = !text(&object, "/metadata/uid").is_empty() && !text(&object, "/status/phase").is_empty();
        let creator = match kind {
            Some(kind) => User::controller_of(kind),
            None if is_stored => User::AUDIT,
            None => user.clone(),
        };
        let (pod, scale) = (owned_pod_of(&object, &namespace)?, Scale::of(&object));
        // A DaemonSet alone is warned of Pending Pods. And a template is judged without what its RuntimeClass adds.
        let may_differ =
            |kind| is_dry_run || kind == Workload::DaemonSet || pod["spec"]["runtimeClassName"].is_string();
        Ok(Self {
            source,
            kind: text(&object, "/kind").into(),
            name: name_of(&object).into(),
            input: Input::Pod {
                workload: kind.is_some_and(may_differ).then(|| create_request(object, &namespace, user).to_string()),
                pod: pod.to_string(),
                creator,
                scale,
            },
            namespace,
        })
    }

    /// The controller of a custom kind is unknown, so it counts as having no special standing.
    pub fn of_template(
        source: String,
        [api_version, kind, namespace, name]: [&str; 4],
        template: &Value,
    ) -> Result<Self, String> {
        let mut pod = pod_of(&manifest::instance_of(template, name), namespace)?;
        if kind == "DaemonSet" {
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}]);
        }
        let input =
            Input::Pod { pod: pod.to_string(), creator: User::default(), scale: Scale::default(), workload: None };
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Ok(Self {
            source,
            kind: manifest::unmistakable(group, kind),
            name: name.into(),
            namespace: namespace.into(),
            input,
        })
    }

    /// Has `review` answer its request, which is given as JSON. The API server's plugins are left out.
    pub fn evaluate(self, review: impl Fn(&str) -> Result<Reply, String>) -> Result<Outcome, String> {
        self.admit(ApiServer::without_devices(&Surroundings::default()), &review).map(|explained| explained.outcome)
    }

    /// Sends it through `api_server`, for which `review` answers as podfence.
    pub fn admit(self, api_server: ApiServer, review: Review) -> Result<Explained, String> {
        let (pod, creator, scale, workload) = match &self.input {
            Input::Request(request) => {
                let admission = answered(request, review(request)?)?;
                return Ok(Explained::new(self, admission));
            }
            Input::Pod { pod, creator, scale, workload } => (parse(pod)?, creator, scale.clone(), workload),
        };
        let (mut admission, mut chosen_by) = (api_server.admit(pod, &self.namespace, creator, review)?, None);
        if let Some(request) = workload.as_ref().filter(|_| admission.reply.accepted) {
            let Admission { stored, reply, .. } = answered(request, review(request)?)?;
            match stored {
                None => (admission.stored, admission.reply) = (None, reply),
                Some(stored) => {
                    chosen_by = next_pod_of(&stored, &self.namespace)?.1;
                    let warnings = reply.findings.into_iter().filter(|finding| finding.kind == FindingType::Warning);
                    warnings.for_each(|warning| admission.reply.add_warning(warning));
                }
            }
        }
        // The owner that a DaemonSet's Pod was given has no uid, so no cluster would take a Pod with it.
        for pod in admission.stored.iter_mut().chain([&mut admission.sent]).filter(|_| self.kind != "Pod") {
            pod.get_mut("metadata").and_then(Value::as_object_mut).map(|it| it.shift_remove("ownerReferences"));
        }
        Ok(Explained { scale, chosen_by, ..Explained::new(self, admission) })
    }
}

fn parse(text: &str) -> Result<Value, String> {
    json::parse(text).map_err(|problem| problem.message)
}

/// What `reply` makes of the object in `request`, which is JSON.
pub fn answered(request: &str, reply: Reply) -> Result<Admission, String> {
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        object: Option<&'a RawValue>,
    }
    let request: Request = serde_json::from_str(request).map_err(|error| error.to_string())?;
    let sent = parse(request.object.map_or("null", RawValue::get))?;
    let stored = match &reply.mutated_object {
        _ if !reply.accepted => None,
        Some(_) if sent.is_null() => return Err("the module returned an object for a request without one".into()),
        Some(mutated) => Some(parse(mutated.get())?),
        None => Some(sent.clone()),
    };
    Ok(Admission { sent, stored, reply: reply.with_findings(), unknown: None })
}

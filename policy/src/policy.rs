//! The one path that every request takes.

use crate::{
    Namespaces, Placement, Reply, Workload,
    findings::{Failure, Findings},
    json::{Json, Shape, Unreadable},
    kubernetes::workload,
    limits,
    request::{self, Objects, Operation, Request},
    rules::{self, pods::EPHEMERAL_CONTAINERS},
    settings::{Phase, Settings, SettingsError},
    tenant::Tenant,
};

/// The policy with one set of valid settings.
#[derive(Clone, Debug)]
pub struct Policy {
    settings: Settings,
}

enum Subject {
    Pod,
    Workload(Workload),
    Namespace,
}

impl Policy {
    /// Reads and checks settings, given as JSON.
    pub fn new(settings: &str) -> Result<Self, SettingsError> {
        Ok(Self { settings: Settings::read(&Json::parse(settings, Shape::Everything)?)? })
    }

    /// The settings that it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Answers an AdmissionRequest, given as JSON. Any input gets a reply.
    pub fn review(&self, request: &str, namespaces: &dyn Namespaces) -> Reply {
        oversized(request.len()).unwrap_or_else(|| match Json::parse(request, request::SHAPE) {
            Ok(request) => self.review_parsed(request, namespaces),
            Err(error) => Failure::from(error).into(),
        })
    }

    /// Where the Pods of the Namespace `name` are put, or why that is unknown. Exemptions are not applied.
    pub fn placement(&self, name: &str, namespaces: &dyn Namespaces) -> Result<Placement<'_>, String> {
        let placement = Placement::of(&Tenant::new(&self.settings, name, namespaces));
        placement.map_err(|failure| Reply::from(failure).message.unwrap_or_default())
    }

    pub(crate) fn review_parsed(&self, request: Json, namespaces: &dyn Namespaces) -> Reply {
        self.judge(request, namespaces).unwrap_or_else(Reply::from)
    }

    fn judge(&self, mut json: Json, namespaces: &dyn Namespaces) -> Result<Reply, Failure> {
        let request: Request = json.read()?;
        let Some(subject) = self.subject_of(&request) else { return Ok(Reply::accept()) };
        let (settings, user) = (&self.settings, &request.user_info);
        let tenant = Tenant::new(settings, &request.namespace, namespaces);
        let mut objects = Objects::take(&mut json, request.operation)?;
        let mut findings = Findings::default();

        match (subject, rules::exemption(&settings.exempt, tenant.name, user)) {
            (Subject::Namespace, _) => rules::namespaces::review(&mut objects, user, settings, &mut findings)?,
            _ if tenant.name.is_empty() => return Err(Unreadable::missing().under("namespace").into()),
            (_, Some(reason)) => findings.exemption = Some(reason),
            (Subject::Pod, None) => {
                rules::pods::review(&mut objects, &request.sub_resource, user, &tenant, &mut findings)?
            }
            (Subject::Workload(kind), None) => rules::workloads::review(&mut objects, kind, &tenant, &mut findings)?,
        }
        if settings.phase == Phase::Validate {
            findings.refuse_instead_of_editing();
        }
        Reply::conclude(findings, &objects.new)
    }

    /// Goes by kind, because an audit's `resource` is not the real one.
    fn subject_of(&self, request: &Request) -> Option<Subject> {
        let (group, kind) = (request.kind.group.as_str(), request.kind.kind.as_str());
        match (request.operation, group, kind, request.sub_resource.as_str()) {
            (Operation::Delete | Operation::Connect, ..) => None,
            (_, "", "Pod", "") => Some(Subject::Pod),
            (Operation::Update, "", "Pod", EPHEMERAL_CONTAINERS) if self.settings.is_safe() => Some(Subject::Pod),
            (_, "", "Namespace", "") => Some(Subject::Namespace),
            // The API server stores labels and annotations that come by way of these, too.
            (_, "", "Namespace", "status" | "finalize") if self.settings.namespace_guard.is_some() => {
                Some(Subject::Namespace)
            }
            // A Deployment keeps old ReplicaSets, and must stay free to scale and roll back.
            (.., "") => Workload::of(group, kind)
                .filter(|kind| !matches!(kind, Workload::ReplicaSet | Workload::ReplicationController))
                .map(Subject::Workload),
            _ => None,
        }
    }
}

pub(crate) fn oversized(bytes: usize) -> Option<Reply> {
    let message = || format!("the request has {bytes} bytes, over the limit of 8 MiB");
    (bytes > limits::REQUEST_BYTES).then(|| Reply::refuse(413, message()))
}

/// Adds to a Pod manifest, or to the template of `workload`, what its controller and the API server
/// add before admission, as far as any rule reads it. Takes and returns JSON.
pub fn complete_pod(pod: &str, workload: Option<Workload>) -> Result<String, String> {
    let complete = || {
        let mut json = Json::parse(pod, Shape::TOP)?;
        workload::complete(&mut json, workload)?;
        Ok(Box::<str>::from(json.to_raw()?).into())
    };
    complete().map_err(|error: Unreadable| error.to_string())
}

//! What became of one object.

use podfence_policy::{Change, FindingType, Namespaces, ReportedFinding, Verdict};
use serde::Serialize;
use serde_json::Value;

use crate::{Admission, Replicas, Scale, Subject, Surroundings, Unknown, nodes::Needs};

/// One entry of `podfence run -o json`.
#[derive(Debug, Serialize)]
pub struct Outcome {
    /// The file and line of the input.
    pub source: String,
    /// The input's kind.
    pub kind: String,
    /// The namespace that it was judged in.
    pub namespace: String,
    /// The input's name.
    pub name: String,
    /// Whether it would be admitted.
    pub allowed: bool,
    /// Why not.
    pub message: Option<String>,
    /// The HTTP status of a refusal.
    pub code: Option<u16>,
    /// What kubectl would print.
    pub warnings: Vec<String>,
    /// Why it was not judged at all.
    pub exempt: Option<String>,
    /// Each change with its cause.
    pub changes: Vec<Change>,
    /// From the submitted object to the admitted one.
    pub patch: json_patch::Patch,
    /// The admitted object; null when refused.
    pub object: Value,
    /// The object as the policy received it.
    #[serde(skip)]
    pub submitted: Value,
}

/// An outcome with the findings behind it.
#[derive(Debug, Serialize)]
pub struct Explained {
    /// What became of the object.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Each edit, violation and warning.
    pub findings: Vec<ReportedFinding>,
    /// The names of those that applied.
    pub exceptions: Vec<String>,
    /// In one word.
    #[serde(skip)]
    pub verdict: Verdict,
    /// What the verdict depends on, and the input lacks.
    #[serde(skip)]
    pub unknown: Option<Unknown>,
    #[serde(skip)]
    pub(crate) scale: Scale,
    #[serde(skip)]
    pub(crate) chosen_by: Option<Needs>,
}

impl Explained {
    /// What `admission` made of `subject`.
    pub fn new(subject: Subject, Admission { sent, stored, reply, unknown }: Admission) -> Self {
        let verdict = reply.verdict();
        let outcome = Outcome {
            namespace: subject.namespace,
            source: subject.source,
            kind: subject.kind,
            name: subject.name,
            allowed: reply.accepted,
            message: reply.message,
            code: reply.code,
            warnings: reply.warnings.unwrap_or_default(),
            exempt: reply.audit_annotations.and_then(|mut annotations| annotations.remove("exempt")),
            changes: reply.changes,
            patch: stored.as_ref().map(|stored| json_patch::diff(&sent, stored)).unwrap_or_default(),
            object: stored.unwrap_or_default(),
            submitted: sent,
        };
        let (findings, exceptions) = (reply.findings, reply.exceptions);
        Self { outcome, findings, exceptions, verdict, unknown, scale: Scale::default(), chosen_by: None }
    }

    /// Its Pods as the scheduler would get them: without podfence, and with it unless they are refused. There are none
    /// for a request about anything but a Pod.
    pub fn replicas<'a>(
        &self,
        namespaces: &dyn Namespaces,
        surroundings: &'a Surroundings,
    ) -> [Option<Replicas<'a>>; 2] {
        let [before, mut after] = [&self.outcome.submitted, &self.outcome.object]
            .map(|pod| Replicas::new(pod, &self.scale, namespaces, surroundings).ok().filter(|_| pod["kind"] == "Pod"));
        after.iter_mut().for_each(|replicas| replicas.chosen_by = self.chosen_by.clone());
        [before, after]
    }

    /// The message of each reason for which a `warn` exception or `monitor` would refuse it.
    pub fn would_be_violations(&self) -> impl Iterator<Item = &str> {
        let foretold = self.findings.iter().filter(|finding| finding.would_be == Some(FindingType::Violation));
        foretold.map(|finding| finding.message.as_str())
    }

    /// The message of each reason for a refusal.
    pub fn violations(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(|finding| finding.kind == FindingType::Violation).map(|it| it.message.as_str())
    }
}

impl Outcome {
    /// Such as `Deployment shop/web`.
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    /// Whether it would be admitted in another form than it was submitted in.
    pub fn is_changed(&self) -> bool {
        !self.patch.is_empty()
    }
}

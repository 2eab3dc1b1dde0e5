//! What became of one object.

use podfence_policy::{Change, FindingType, Reply, ReportedFinding, Verdict};
use serde::Serialize;
use serde_json::Value;

use crate::{Subject, json, yaml};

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
}

impl Explained {
    pub(crate) fn new(subject: Subject, reply: Reply) -> Result<Self, String> {
        let mut reply = reply.with_findings();
        let (findings, verdict) = (std::mem::take(&mut reply.findings), reply.verdict());
        let exceptions = std::mem::take(&mut reply.exceptions);
        Ok(Self { outcome: Outcome::new(subject, reply)?, findings, exceptions, verdict })
    }

    /// The message of each reason for a refusal.
    pub fn violations(&self) -> impl Iterator<Item = &str> {
        self.findings.iter().filter(|finding| finding.kind == FindingType::Violation).map(|it| it.message.as_str())
    }
}

impl Outcome {
    pub(crate) fn new(subject: Subject, reply: Reply) -> Result<Self, String> {
        let mut submitted = subject.object()?;
        let mut object = match &reply.mutated_object {
            _ if !reply.accepted => Value::Null,
            Some(_) if submitted.is_null() => {
                return Err("the module returned an object for a request without one".into());
            }
            Some(mutated) => json::parse(mutated.get()).map_err(|problem| problem.message)?,
            None => submitted.clone(),
        };
        subject.hide_stand_in_owner(&mut submitted);
        subject.hide_stand_in_owner(&mut object);
        Ok(Self {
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
            patch: if reply.accepted { json_patch::diff(&submitted, &object) } else { json_patch::Patch::default() },
            object,
            submitted,
        })
    }

    /// Whether it would be admitted in another form than it was submitted in.
    pub fn is_changed(&self) -> bool {
        !self.patch.is_empty()
    }

    /// The patch as a diff of YAML.
    pub fn diff(&self) -> Vec<String> {
        if self.is_changed() { diff(&self.submitted, &self.object) } else { Vec::new() }
    }
}

/// A diff of two values as YAML. Each line starts with `+`, `-` or a space, or is `...` for a gap.
pub fn diff(before: &Value, after: &Value) -> Vec<String> {
    let (before, after) = (yaml::to_string(before), yaml::to_string(after));
    let diff = similar::TextDiff::from_lines(&before, &after);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(3) {
        lines.extend((!lines.is_empty()).then(|| "...".to_owned()));
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        lines.extend(changes.map(|change| format!("{} {}", change.tag(), change.value().trim_end())));
    }
    lines
}

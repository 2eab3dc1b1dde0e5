//! The policy's answer, in Kubewarden's wire format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    findings::{Failure, Findings},
    json::Json,
    limits,
};

/// The answer to one admission request.
#[derive(Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Reply {
    /// Whether the request may go on.
    pub accepted: bool,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// On a refusal: 403 for a broken rule, 400 for a broken request, 413 for an oversized one, and
    /// 500 where the Namespace or the settings could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<u16>,
    /// The whole object, only if something in it changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutated_object: Option<Box<RawValue>>,
    /// For the user's terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings: Option<Vec<String>>,
    /// For the cluster's audit log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_annotations: Option<BTreeMap<String, String>>,
    /// What changed and why. The module gives these only when its payload has `"explain": true`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

/// One change to an object.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    /// What the object has now, such as `nodeSelector env=prod`.
    pub what: String,
    /// The annotation, setting, pool or plugin behind it.
    pub cause: String,
}

impl Reply {
    /// A refusal.
    pub fn refuse(code: u16, message: String) -> Self {
        Self { message: Some(message), code: Some(code), ..Self::default() }
    }

    pub(crate) fn accept() -> Self {
        Self { accepted: true, ..Self::default() }
    }

    pub(crate) fn conclude(findings: Findings, object: &Json) -> Result<Self, Failure> {
        let Findings { mut violations, warnings, edits, exemption } = findings;
        if violations.len() > limits::LISTED_VIOLATIONS {
            let more = violations.split_off(limits::LISTED_VIOLATIONS).len();
            violations.push(format!("and {more} more violations"));
        }
        if !violations.is_empty() {
            return Ok(Self::refuse(403, violations.join(". ")));
        }
        Ok(Self {
            mutated_object: (!edits.is_empty()).then(|| object.to_raw()).transpose()?,
            warnings: (!warnings.is_empty()).then_some(warnings),
            audit_annotations: exemption.map(|reason| {
                let mut annotations = BTreeMap::new();
                annotations.insert("exempt".to_owned(), reason);
                annotations
            }),
            changes: edits.into_iter().map(|edit| edit.change).collect(),
            ..Self::accept()
        })
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unreadable(error) => Self::refuse(400, format!("cannot read the admission request: {error}")),
            Failure::Lookup(message) => Self::refuse(500, message),
            Failure::Limit(message) => Self::refuse(403, message),
        }
    }
}

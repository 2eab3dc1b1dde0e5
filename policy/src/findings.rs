//! What the rules have to say about one request.

use std::fmt;

use crate::{Change, json::Unreadable, namespace::Annotation, wording::Quoted};

/// Where a rule came from.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Annotation(Annotation, &'a str),
    Setting(&'static str),
    Pool(&'a str),
    Plugin(&'static str),
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Annotation(annotation, namespace) => {
                write!(f, "annotation {} of Namespace {}", annotation.key(), Quoted(namespace))
            }
            Self::Setting(path) => write!(f, "setting {path}"),
            Self::Pool(name) => write!(f, "pool {}", Quoted(name)),
            Self::Plugin(name) => write!(f, "plugin {name}"),
        }
    }
}

/// Both phases run the same rules. `mutate` keeps the edits; `validate` drops them, and refuses an
/// object that needed a required one.
#[derive(Default)]
pub struct Findings {
    pub violations: Vec<String>,
    pub warnings: Vec<String>,
    pub edits: Vec<Edit>,
    pub exemption: Option<String>,
}

pub struct Edit {
    pub change: Change,
    pub need: Need,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Default,
}

impl Findings {
    pub fn refuse(&mut self, violation: String) {
        self.violations.push(violation);
    }

    pub fn edited(&mut self, need: Need, what: String, source: Source) {
        self.edits.push(Edit { change: Change { what, cause: source.to_string() }, need });
    }

    pub fn refuse_instead_of_editing(&mut self) {
        let required = self.edits.drain(..).filter(|edit| edit.need == Need::Required).map(|edit| edit.change);
        self.violations
            .extend(required.map(|Change { what, cause }| format!("the Pod lacks {what}, which {cause} requires")));
    }
}

/// Why a request could not be judged to the end. Each refuses it.
pub enum Failure {
    Unreadable(Unreadable),
    Lookup(String),
    Limit(String),
}

impl From<Unreadable> for Failure {
    fn from(error: Unreadable) -> Self {
        Self::Unreadable(error)
    }
}

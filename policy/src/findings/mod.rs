//! What an evaluation has to say about a request. Nothing here is English, and nothing is edited yet.

mod edit;
mod violation;

use crate::{
    constraints::{AuthorizerError, LookupError, Source},
    json::Unreadable,
    kubernetes::labels::Labels,
    settings::Rule,
};

pub use edit::{Edit, Image, ImageList, Need, apply};
pub use violation::{Contradiction, GuardedAction, ListedToleration, Violation};

pub struct Finding<'c> {
    pub topic: Topic,
    /// That of the constraint behind it.
    pub source: Source,
    pub kind: Kind<'c>,
}

/// The rule that a finding belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// One of those that an exception can lift.
    Pod(Rule),
    /// The setting `namespaceGuard`.
    NamespaceGuard,
    /// The setting `podSecurity`.
    PodSecurity,
    /// The request as a whole, which could not be judged.
    Request,
}

impl Topic {
    /// As it is written in settings and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod(rule) => rule.name(),
            Self::NamespaceGuard => "namespaceGuard",
            Self::PodSecurity => "podSecurity",
            Self::Request => "request",
        }
    }
}

pub enum Kind<'c> {
    Edit(Edit<'c>, Need),
    Violation(Violation<'c>),
    Warning(Warning<'c>),
}

/// Something that is admitted, but will not do what its author wants.
pub enum Warning<'c> {
    /// The Pod will stay Pending.
    Contradiction(Box<Contradiction>),
    /// What the Pod will break once the cluster has added the toleration for a resource that it requests.
    AfterExtendedResourceToleration(Violation<'c>),
    /// An update asks for a pool that replaces this one, whose selector the Pod cannot lose.
    KeepsReplacedSelector(&'c Labels),
    /// `lifting` are the rules behind it. `fields` are those that the template should have, with their values as JSON.
    UnplacedDaemonSet { leaves_pods_pending: bool, lifting: Vec<Rule>, fields: Vec<(&'static str, Box<str>)> },
}

impl<'c> Finding<'c> {
    pub fn new(rule: Rule, source: &Source, kind: Kind<'c>) -> Self {
        Self { topic: Topic::Pod(rule), source: source.clone(), kind }
    }

    pub fn edit(&self) -> Option<&Edit<'c>> {
        if let Kind::Edit(edit, _) = &self.kind { Some(edit) } else { None }
    }

    pub fn violation(&self) -> Option<&Violation<'c>> {
        if let Kind::Violation(violation) = &self.kind { Some(violation) } else { None }
    }
}

/// For where nothing may be edited: a required edit becomes a violation, and a default is dropped.
pub fn refuse_instead_of_editing(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut kept, mut lacking) = (Vec::new(), Vec::new());
    for finding in findings {
        match finding.kind {
            Kind::Edit(edit, Need::Required) => {
                lacking.push(Finding { kind: Kind::Violation(Violation::Lacks(edit)), ..finding });
            }
            Kind::Edit(_, Need::Default) => {}
            Kind::Violation(_) | Kind::Warning(_) => kept.push(finding),
        }
    }
    kept.append(&mut lacking);
    kept
}

/// Why a request could not be judged to the end. Each refuses it.
pub enum Error {
    Unreadable(Unreadable),
    Lookup(LookupError),
    Authorizer(AuthorizerError),
    RequestTooLarge { bytes: usize },
    TooManyTolerations { count: usize },
    TooManyTerms { count: usize, source: Source },
    TermsTooLarge { source: Source },
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::Unreadable(error)
    }
}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        Self::Lookup(error)
    }
}

impl From<AuthorizerError> for Error {
    fn from(error: AuthorizerError) -> Self {
        Self::Authorizer(error)
    }
}

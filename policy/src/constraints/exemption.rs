//! Requests that no rule touches.

use std::fmt;

use crate::{
    kubernetes::{user::User, workload::Workload},
    settings::Exempt,
    text::Quoted,
};

/// Why a request is accepted unchanged.
#[derive(Clone, Copy)]
pub enum Exemption<'a> {
    /// Its namespace is exempt.
    Namespace(&'a str),
    /// Its user is.
    User(&'a str),
    /// A group of that user is.
    Group(&'a str),
}

impl<'a> Exemption<'a> {
    pub(crate) fn of(exempt: &Exempt, namespace: &'a str, user: &'a User) -> Option<Self> {
        Self::of_namespace(exempt, namespace).or_else(|| Self::of_user(exempt, user))
    }

    /// Why all requests in this namespace are.
    pub fn of_namespace(exempt: &Exempt, namespace: &'a str) -> Option<Self> {
        exempt.has_namespace(namespace).then_some(Self::Namespace(namespace))
    }

    /// Whether the Pods of every workload of this kind are exempt, by the user who creates them.
    pub fn covers_controller(exempt: &Exempt, kind: Workload) -> bool {
        Exemption::of_user(exempt, &User::controller_of(kind)).is_some()
    }

    /// Why this user is exempt in every namespace, if they are.
    pub fn of_user(exempt: &Exempt, user: &'a User) -> Option<Self> {
        let by_name = exempt.users.names(user).then_some(Self::User(&user.username));
        by_name.or_else(|| exempt.groups.group_of(user).map(Self::Group))
    }
}

impl fmt::Display for Exemption<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (noun, name) = match self {
            Self::Namespace(Exempt::KUBE_SYSTEM) => {
                return f
                    .write_str("namespace \"kube-system\" is in exempt.namespaces, unless exempt.kubeSystem is false");
            }
            Self::Namespace(name) => ("namespace", name),
            Self::User(name) => ("user", name),
            Self::Group(name) => ("group", name),
        };
        write!(f, "{noun} {} is in exempt.{noun}s", Quoted(name))
    }
}

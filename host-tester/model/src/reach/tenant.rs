//! What a tenant can do beside sending Pods: act as its ServiceAccounts, bind Pods, and write Namespaces.
//!
//! Whether it gets through is never assumed here. Each such request is put to the policy.

use podfence_policy::{
    Policy, Reply, Right,
    constraints::Trust,
    kubernetes::Annotation,
    settings::{
        Patterns, Settings,
        names::{self, Alphabet},
    },
};
use serde_json::{Value, json};

use super::Question;
use crate::{User, create_request};

/// A request that the policy has admitted, and why it may have.
#[derive(Clone, PartialEq)]
pub struct Permit {
    /// One of the tenant's ServiceAccounts, if it takes one.
    pub account: Option<String>,
    pub exceptions: Vec<String>,
}

pub struct Tenant<'a> {
    question: &'a Question<'a>,
    policy: &'a Policy,
    namespace: &'a str,
    /// One ServiceAccount for each way in which the settings or RBAC could tell it from the tenant.
    pub accounts: Vec<User>,
}

impl<'a> Tenant<'a> {
    pub fn of(question: &'a Question<'a>, policy: &'a Policy, namespace: &'a str) -> Result<Self, String> {
        let (mut users, mut groups) = named_in(policy.settings());
        let guarded = [Right::BIND_PODS, Right::CREATE_BINDINGS, Right::UPDATE_NAMESPACES];
        for subject in question.surroundings.rbac.holders_of(&guarded) {
            match subject.username() {
                Some(username) => users.0.push(username),
                None => groups.0.push(subject.name.clone()),
            }
        }

        let prefix = format!("system:serviceaccount:{namespace}:");
        let own_groups = groups_of_accounts(namespace);
        let mut names = names::matching(users.0.iter().map(String::as_str), &prefix, Alphabet::Dns("-."))?;
        if own_groups.iter().any(|group| groups.matches(group)) {
            names.insert(0, "default".into());
        }
        let accounts = names
            .into_iter()
            .map(|name| User { username: format!("{prefix}{name}"), groups: own_groups.clone().into() });
        Ok(Self { question, policy, namespace, accounts: accounts.collect() })
    }

    /// `None` if the guard holds.
    pub fn may_bind(&self, namespaces: &dyn podfence_policy::Namespaces) -> Option<Permit> {
        self.permit(namespaces, |user| create_request(binding("witness", self.namespace, "any"), self.namespace, user))
    }

    /// Whether it may make `namespace` of the stored one of that name, or create it if there is none.
    pub fn may_write(&self, namespace: &Value) -> Option<Permit> {
        let (name, stored) = (namespace["metadata"]["name"].as_str().unwrap_or_default(), self.question.namespaces);
        let old = stored.contains(name).then(|| stored.object(name));
        self.permit(stored, |user| write_request(old.as_ref(), namespace, user))
    }

    /// The guard protects all that the rules read of a Namespace alike, so one write shows whether it holds.
    pub fn passes_namespace_guard(&self) -> bool {
        self.may_write(&with_another_selector(self.question.namespaces.object(self.namespace))).is_some()
    }

    fn permit(&self, namespaces: &dyn podfence_policy::Namespaces, request: impl Fn(&User) -> Value) -> Option<Permit> {
        let accounts = self.accounts.iter().map(|account| (account, Some(&account.username)));
        [(self.question.user, None)].into_iter().chain(accounts).find_map(|(user, account)| {
            let Reply { accepted, exceptions, .. } =
                self.policy.review_with(&request(user).to_string(), namespaces, &self.question.surroundings.rbac);
            accepted.then(|| Permit { account: account.cloned(), exceptions })
        })
    }
}

/// The patterns of all users, and of all groups, that the settings treat differently.
pub fn named_in(settings: &Settings) -> (Patterns, Patterns) {
    let (mut users, mut groups) = (settings.exempt.users.clone(), settings.exempt.groups.clone());
    for exception in &settings.exceptions {
        users.0.extend(exception.users.iter().flat_map(|patterns| patterns.0.clone()));
        groups.0.extend(exception.groups.iter().flat_map(|patterns| patterns.0.clone()));
    }
    for trust in [Trust::of_namespace_guard(settings), Trust::of_binding_guard(settings)].into_iter().flatten() {
        users.0.extend(trust.users.0);
        groups.0.extend(trust.groups.0);
    }
    (users, groups)
}

pub fn groups_of_accounts(namespace: &str) -> [String; 3] {
    ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]
}

/// Without an `old` one, the Namespace is created.
pub fn write_request(old: Option<&Value>, namespace: &Value, user: &User) -> Value {
    let mut request =
        create_request(namespace.clone(), namespace["metadata"]["name"].as_str().unwrap_or_default(), user);
    if let Some(old) = old {
        (request["operation"], request["oldObject"]) = ("UPDATE".into(), old.clone());
    }
    request
}

pub fn with_another_selector(mut namespace: Value) -> Value {
    let annotation = &mut namespace["metadata"]["annotations"][Annotation::NodeSelector.key()];
    *annotation = if *annotation == "a=a" { "b=b" } else { "a=a" }.into();
    namespace
}

pub fn binding(pod: &str, namespace: &str, node: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod, "namespace": namespace}, "target": {"name": node}})
}

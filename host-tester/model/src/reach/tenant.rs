//! What a tenant can do beside sending Pods: act as its ServiceAccounts, bind Pods, and write Namespaces.
//!
//! Whether it gets through is never assumed here. Each such request is put to the policy.

use std::collections::{BTreeMap, BTreeSet};

use podfence_policy::{
    Labels, Policy, Reply, Right,
    constraints::Trust,
    kubernetes::{Annotation, is_namespace_name},
    settings::{Patterns, Settings, variables::is_variable},
};
use serde_json::{Value, json};

use super::{Question, names, plans::labellings};
use crate::{User, create_request, json};

/// The label that the API server gives each Namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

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
        let settings = policy.settings();
        let (mut users, mut groups) = (settings.exempt.users.clone(), settings.exempt.groups.clone());
        for exception in &settings.exceptions {
            users.0.extend(exception.users.iter().flat_map(|patterns| patterns.0.clone()));
            groups.0.extend(exception.groups.iter().flat_map(|patterns| patterns.0.clone()));
        }
        for trust in [Trust::of_namespace_guard(settings), Trust::of_binding_guard(settings)].into_iter().flatten() {
            users.0.extend(trust.users.0);
            groups.0.extend(trust.groups.0);
        }
        let guarded = [Right::BIND_PODS, Right::CREATE_BINDINGS, Right::UPDATE_NAMESPACES];
        for subject in question.surroundings.rbac.holders_of(&guarded) {
            match subject.username() {
                Some(username) => users.0.push(username),
                None => groups.0.push(subject.name.clone()),
            }
        }

        let prefix = format!("system:serviceaccount:{namespace}:");
        let own_groups = [
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ];
        let patterns = Vec::from_iter(BTreeSet::from_iter(users.0.iter().map(String::as_str)));
        let mut names = names::matching(&patterns, &prefix, b"-.")?;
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
        let old = stored.contains(name).then(|| stored_namespace(self.question, name));
        self.permit(stored, |user| {
            let mut request = create_request(namespace.clone(), name, user);
            if let Some(old) = &old {
                (request["operation"], request["oldObject"]) = ("UPDATE".into(), old.clone());
            }
            request
        })
    }

    /// The guard protects all that the rules read of a Namespace alike, so one write shows whether it holds.
    pub fn passes_namespace_guard(&self) -> bool {
        let mut namespace = stored_namespace(self.question, self.namespace);
        let annotation = &mut namespace["metadata"]["annotations"][Annotation::NodeSelector.key()];
        *annotation = if *annotation == "a=a" { "b=b" } else { "a=a" }.into();
        self.may_write(&namespace).is_some()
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

fn stored_namespace(question: &Question, name: &str) -> Value {
    let text = podfence_policy::Namespaces::get(question.namespaces, name).unwrap_or_default();
    json::parse(&text).unwrap_or_default()
}

pub fn binding(pod: &str, namespace: &str, node: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod, "namespace": namespace}, "target": {"name": node}})
}

/// What a tenant that passes the guard could make of a Namespace.
pub struct Rewrites {
    labellings: Vec<Labels>,
    /// Those that would give a new Namespace a pool, an exception or an exemption.
    pub new_names: Vec<String>,
    has_annotations: bool,
}

impl Rewrites {
    pub fn new(question: &Question, settings: &Settings) -> Result<Self, String> {
        let of_pools = settings.pools.iter().flat_map(|pool| &pool.namespace_selector);
        let selectors =
            Vec::from_iter(settings.exceptions.iter().flat_map(|it| &it.namespace_selector).chain(of_pools));
        let mut labellings = labellings(&selectors, &variable_values(question, settings))?;
        labellings.iter_mut().for_each(|labels| _ = labels.remove(NAME_LABEL));

        let exempt = settings.exempt.all_namespaces();
        let of_exceptions = settings.exceptions.iter().flat_map(|exception| &exception.namespaces);
        let lists = Vec::<&Patterns>::from_iter(
            settings.pools.iter().map(|pool| &pool.namespaces).chain(of_exceptions).chain([&exempt]),
        );
        let patterns = Vec::from_iter(BTreeSet::from_iter(lists.iter().flat_map(|list| &list.0).map(String::as_str)));
        let mut new_names = Vec::new();
        for least in names::matching(&patterns, "", b"-")? {
            // That name may be taken, and a longer one that matches the same patterns free.
            let matched = |name: &str| Vec::from_iter(lists.iter().map(|list| list.matches(name)));
            let mut candidates = [least.clone(), format!("{least}-new"), format!("new-{least}")].into_iter();
            new_names.extend(candidates.find(|name| {
                is_namespace_name(name) && !question.namespaces.contains(name) && matched(name) == matched(&least)
            }));
        }
        let has_annotations = !settings.pod_node_selector.cluster_default_node_selector.0.is_empty()
            || !settings.pod_toleration_restriction.whitelist.is_empty();
        Ok(Self { labellings, new_names, has_annotations })
    }

    /// Each has no labels but those that it needs, and annotations that switch the cluster's defaults off.
    pub fn of(&self, name: &str) -> impl Iterator<Item = Value> {
        self.labellings.iter().map(move |labels| {
            let mut metadata = json!({"name": name});
            let annotations = json!({Annotation::NodeSelector.key(): "", Annotation::TolerationsWhitelist.key(): "[]"});
            let more = json!({"labels": (!labels.is_empty()).then_some(labels), "annotations": self.has_annotations.then_some(annotations)});
            json_patch::merge(&mut metadata, &more);
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        })
    }
}

/// For each label that a pool's variable reads, the values that lead to any Node, and one that leads to none.
fn variable_values(question: &Question, settings: &Settings) -> BTreeMap<String, BTreeSet<String>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for pool in &settings.pools {
        let selected = pool.node_selector.iter().flat_map(|selector| &selector.0);
        let keys = BTreeSet::from_iter(
            selected
                .chain(pool.taints.iter().map(|it| (&it.key, &it.value)))
                .filter(|(_, it)| is_variable(it))
                .map(|(key, _)| key),
        );
        for label in pool.variable_labels() {
            let values = all.entry(label.to_owned()).or_default();
            values.insert("witness".into());
            for node in &question.nodes {
                let pairs = node.labels.iter().chain(node.taints.iter().map(|taint| (&taint.key, &taint.value)));
                values.extend(pairs.filter(|(key, _)| keys.contains(key)).map(|(_, value)| value.clone()));
            }
            for name in question.namespaces.names() {
                values.extend(stored_namespace(question, name)["metadata"]["labels"][label].as_str().map(String::from));
            }
        }
    }
    all
}

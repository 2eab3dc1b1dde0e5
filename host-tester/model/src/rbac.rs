//! Who has the cluster-wide rights that the guards ask about, as far as ClusterRoles and their bindings show it.

use std::collections::BTreeMap;

use podfence_policy::{Authorizer, Right, kubernetes::User};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::{field, text};

/// The ClusterRoles and ClusterRoleBindings of the input.
#[derive(Debug, Default)]
pub struct Rbac {
    /// Of each role, those of `Right::ALL` that it grants.
    roles: BTreeMap<String, Vec<Right>>,
    /// Each with the name of its role.
    bindings: Vec<(String, Vec<RbacSubject>)>,
}

/// A user, a group or a ServiceAccount.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct RbacSubject {
    /// `User`, `Group` or `ServiceAccount`.
    pub kind: String,
    /// That of a ServiceAccount.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl Rule {
    fn grants(&self, Right { verb, resource, subresource }: Right) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|it| it == "*" || it == wanted);
        let has_resource = match subresource {
            Some(subresource) => [resource, "*"].iter().any(|it| has(&self.resources, &format!("{it}/{subresource}"))),
            None => has(&self.resources, resource),
        };
        has_resource && has(&self.api_groups, "") && has(&self.verbs, verb) && self.resource_names.is_empty()
    }
}

impl RbacSubject {
    /// The name that it has in a request. A group has none.
    pub(crate) fn username(&self) -> Option<String> {
        match self.kind.as_str() {
            "ServiceAccount" => Some(format!("system:serviceaccount:{}:{}", self.namespace, self.name)),
            "User" => Some(self.name.clone()),
            _ => None,
        }
    }
}

impl Rbac {
    pub(crate) fn add_role(&mut self, role: &Value) -> Result<(), String> {
        let rules: Vec<Rule> = field(role, "/rules")?;
        let granted = Right::ALL.into_iter().filter(|right| rules.iter().any(|rule| rule.grants(*right)));
        self.roles.insert(text(role, "/metadata/name").into(), granted.collect());
        Ok(())
    }

    pub(crate) fn add_binding(&mut self, binding: &Value) -> Result<(), String> {
        self.bindings.push((text(binding, "/roleRef/name").into(), field(binding, "/subjects")?));
        Ok(())
    }

    /// Whether the input has both kinds.
    pub fn is_known(&self) -> bool {
        !self.roles.is_empty() && !self.bindings.is_empty()
    }

    /// Those who have any of `rights`. One may come more than once.
    pub fn holders_of<'a>(&'a self, rights: &'a [Right]) -> impl Iterator<Item = &'a RbacSubject> {
        let grants =
            |role: &String| self.roles.get(role).is_some_and(|granted| rights.iter().any(|it| granted.contains(it)));
        self.bindings.iter().filter(move |(role, _)| grants(role)).flat_map(|(_, subjects)| subjects)
    }
}

/// Self-service tenants may create Namespaces, so everyone is taken to.
impl Authorizer for Rbac {
    fn allows(&self, user: &User, right: Right) -> Result<bool, String> {
        let is_the_user = |subject: &RbacSubject| match subject.username() {
            Some(username) => username == user.username,
            None => user.groups.contains(&subject.name),
        };
        Ok(right == Right::CREATE_NAMESPACES || self.holders_of(&[right]).any(is_the_user))
    }
}

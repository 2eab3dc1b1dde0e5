//! One user for each way in which two settings could tell users apart.

use podfence_policy::{
    AssumedRights, Authorizer, Policy,
    constraints::Exemption,
    settings::{
        Patterns, Settings,
        names::{self, Alphabet},
    },
};

use crate::{
    User,
    reach::{
        Question,
        search::{exceptions_in, in_words},
        tenant::{groups_of_accounts, named_in},
    },
};

pub struct Someone<'a> {
    pub user: User,
    /// `None` is the tenant.
    pub description: Option<String>,
    pub rights: &'a dyn Authorizer,
}

/// The tenant comes first. Each of the others has one name or one group that counts, since more only add to each other.
pub fn all_possible<'a>(question: &'a Question, sides: &[&Settings]) -> Result<Vec<Someone<'a>>, String> {
    let (rights, ordinary) = (&question.surroundings.rbac, User::default());
    let mut all = vec![
        Someone { user: question.user.clone(), description: None, rights },
        Someone { user: ordinary.clone(), description: Some("any user".into()), rights },
        Someone {
            user: ordinary.clone(),
            description: Some("a user with cluster-wide rights".into()),
            rights: &AssumedRights::ClusterWide,
        },
    ];
    let (users, groups): (Vec<_>, Vec<_>) = sides.iter().map(|settings| named_in(settings)).unzip();
    let least =
        |lists: &[Patterns]| names::matching(lists.iter().flat_map(|it| &it.0).map(String::as_str), "", Alphabet::Text);
    for username in least(&users)? {
        let account = username.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        let groups = account.map_or(ordinary.groups.clone(), |(namespace, _)| groups_of_accounts(namespace).into());
        all.push(Someone { description: Some(format!("user {username:?}")), user: User { username, groups }, rights });
    }
    for group in least(&groups)? {
        let (description, mut user) = (Some(format!("a member of group {group:?}")), ordinary.clone());
        user.groups.push(group);
        all.push(Someone { user, description, rights });
    }
    Ok(all)
}

impl Someone<'_> {
    /// All that the rules for Pods read of them in one Namespace: the exceptions that name them, or `None` if they are
    /// exempt.
    pub fn exceptions<'p>(
        &self,
        policy: &'p Policy,
        name: &str,
        namespaces: &crate::NamespaceSet,
    ) -> Result<Option<Vec<&'p str>>, String> {
        let (rules, user) = (policy.rules_of(name, namespaces), self.user.as_read());
        if rules.is_exempt() || Exemption::of_user(&policy.settings().exempt, &user).is_some() {
            return Ok(None);
        }
        let exceptions = exceptions_in(policy, &rules).map_err(in_words)?.into_iter();
        Ok(Some(exceptions.filter(|it| it.names(&user)).map(|it| it.name.as_str()).collect()))
    }
}

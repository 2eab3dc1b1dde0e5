//! Which exceptions a Pod falls under, and so which rules it is held to.

use super::{LookupError, Members, NamespaceRules};
use crate::{
    kubernetes::{
        labels::{self, Labels},
        pod::Pod,
        user::User,
    },
    settings::{Exception, Mode, Patterns, Rule},
};

/// Some of the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules(u8);

impl Rules {
    pub const ALL: Self = Self(u8::MAX);

    pub fn of(rules: &[Rule]) -> Self {
        Self(rules.iter().fold(0, |bits, rule| bits | 1 << *rule as u8))
    }

    pub fn contains(self, rule: Rule) -> bool {
        self.0 & 1 << rule as u8 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// What an exception can know a Pod by, beside its namespace.
#[derive(Clone, Copy)]
pub struct Claimant<'a> {
    pub user: &'a User,
    /// `None` for a Binding, which shows no Pod.
    pub labels: Option<&'a Labels>,
    /// Only where the user proves it: anyone can write an ownerReference.
    pub daemon_set: Option<&'a str>,
    /// Only the advice in a refusal depends on it.
    pub has_custom_daemon_set: bool,
}

impl<'a> Claimant<'a> {
    pub fn of_pod(pod: &'a Pod, user: &'a User) -> Self {
        let daemon_set = pod.claimed_daemon_set().filter(|_| user.vouches_for_daemon(pod));
        let has_custom_daemon_set = pod.claims_custom_daemon_set();
        Self { user, labels: Some(&pod.metadata.labels), daemon_set, has_custom_daemon_set }
    }

    /// Whether it is the kind of Pod that `exception` is for, whoever sends it and wherever.
    pub fn is_subject_of(&self, exception: &Exception) -> bool {
        let is_listed = |patterns: &Patterns| self.daemon_set.is_some_and(|name| patterns.matches(name));
        exception.daemon_sets.as_ref().is_none_or(is_listed)
            && exception
                .pod_selector
                .as_ref()
                .is_none_or(|selector| self.labels.is_some_and(|labels| labels::selects(selector, labels)))
    }
}

impl<'a> Members<'a> {
    /// `None` where it holds in every namespace.
    pub fn of_exception(exception: &'a Exception) -> Option<Self> {
        static NO_NAMES: Patterns = Patterns(Vec::new());
        let names = exception.namespaces.as_ref().unwrap_or(&NO_NAMES);
        exception.has_where().then_some(Self { names, selector: exception.namespace_selector.as_ref() })
    }
}

impl<'c> NamespaceRules<'c> {
    /// Those that its name does not rule out, in the order of the settings.
    pub(crate) fn possible_exceptions(&self) -> impl Iterator<Item = &'c Exception> {
        let places = self.rules.exceptions.candidates(self.name);
        places.into_iter().filter_map(|place| self.settings.exceptions.get(place))
    }
}

/// The exceptions that one Pod falls under.
#[derive(Default)]
pub struct Exceptions<'c> {
    pub applied: Vec<&'c Exception>,
    /// Why one more may apply, but nobody can say.
    pub undecided: Option<LookupError>,
}

impl<'c> Exceptions<'c> {
    pub fn of(claimant: Claimant, namespace: &NamespaceRules<'c>) -> Self {
        let mut found = Self::default();
        for exception in namespace.possible_exceptions() {
            // An audit does not know who sent a stored Pod. It gives the benefit of the doubt, but only in
            // namespaces that the exception names.
            let is_for_user = !exception.has_who()
                || exception.names(claimant.user)
                || (claimant.user.is_audit() && exception.has_where());
            if !is_for_user || !claimant.is_subject_of(exception) || !namespace.rules.is_touched_by(exception) {
                continue;
            }
            match Members::of_exception(exception).map_or(Ok(true), |members| namespace.is_among(members)) {
                Ok(applies) => found.applied.extend(applies.then_some(exception)),
                Err(error) => found.undecided = Some(error),
            }
        }
        found
    }

    pub fn enforced(&self) -> Rules {
        self.not_skipped().without(self.lifted(Mode::Warn))
    }

    /// Where both modes lift a rule, `skip` wins.
    pub fn warned(&self) -> Rules {
        self.lifted(Mode::Warn).without(self.lifted(Mode::Skip))
    }

    pub fn not_skipped(&self) -> Rules {
        Rules::ALL.without(self.lifted(Mode::Skip))
    }

    fn lifted(&self, mode: Mode) -> Rules {
        let in_mode = self.applied.iter().filter(|exception| exception.mode == mode);
        in_mode.fold(Rules::default(), |rules, exception| rules.with(Rules::of(exception.lifted_rules())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Workload, testing::Review};

    const REFUSAL: &str = "the Pod sets nodeName";

    /// A Pod that breaks `nodeName`, and lacks what `placement` adds.
    fn under(exceptions: Value) -> Review {
        let settings = json!({
            "denyNodeName": true,
            "podNodeSelector": {"clusterDefaultNodeSelector": "env=dev"},
            "exceptions": exceptions,
        });
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": true});
        let metadata = json!({"labels": {"app": "agent"}, "ownerReferences": [owner]});
        Review::of(settings, "", "Pod", json!({"metadata": metadata, "spec": {"nodeName": "n1"}}))
    }

    fn sent_by(user: &str, mut review: Review) -> Review {
        review.request["userInfo"] = json!({"username": user});
        review
    }

    #[test]
    fn every_condition_that_is_given_must_hold() {
        let all = json!({"name": "x", "namespaces": ["sh*"], "users": ["dev"], "podSelector": {"matchLabels": {"app": "agent"}}});
        assert_eq!(under(json!([all])).reply().audit_annotations.unwrap()["exceptions"], "x");
        for (key, other) in [
            ("namespaces", json!(["web"])),
            ("users", json!(["ops"])),
            ("podSelector", json!({"matchLabels": {"app": "web"}})),
        ] {
            let mut narrower = all.clone();
            narrower[key] = other;
            under(json!([narrower])).refused(REFUSAL);
        }
    }

    #[test]
    fn an_owner_counts_only_from_the_daemon_set_controller() {
        let agents = |name| under(json!([{"name": "x", "namespaces": ["shop"], "daemonSets": [name]}]));
        sent_by(Workload::DaemonSet.controller(), agents("agent")).admitted();
        sent_by(Workload::DaemonSet.controller(), agents("other")).refused(REFUSAL);
        sent_by(Workload::ReplicaSet.controller(), agents("agent")).refused(REFUSAL);
        agents("agent").refused(REFUSAL);
    }

    #[test]
    fn the_rules_that_it_does_not_list_still_apply() {
        let lifting = |rules| under(json!([{"name": "x", "namespaces": ["shop"], "rules": rules}]));
        assert_eq!(lifting(json!(["nodeName"])).admitted()["spec"]["nodeSelector"], json!({"env": "dev"}));
        lifting(json!(["placement"])).refused(REFUSAL);
    }

    #[test]
    fn skip_wins_over_warn() {
        let warn = json!({"name": "wave", "namespaces": ["shop"], "mode": "warn"});
        let warnings = |exceptions| under(exceptions).reply().warnings.unwrap();
        assert!(warnings(json!([warn]))[0].starts_with("podfence would refuse this: the Pod sets nodeName"));
        assert_eq!(
            warnings(json!([warn, {"name": "x", "namespaces": ["shop"], "rules": ["nodeName"]}])),
            ["podfence would change this: nodeSelector env=dev (setting podNodeSelector.clusterDefaultNodeSelector)"]
        );
    }

    #[test]
    fn a_failed_lookup_refuses_only_where_the_answer_could_matter() {
        let by_label = json!({"name": "wave", "namespaceSelector": {"matchLabels": {"wave": "later"}}});
        under(json!([by_label])).without_namespace().refused("cannot look up");
        under(json!([by_label, {"name": "x", "namespaces": ["shop"]}])).without_namespace().admitted();
        let warned = under(json!([{"name": "x", "namespaces": ["shop"], "mode": "warn"}])).without_namespace().reply();
        assert!(
            warned.accepted && warned.warnings.unwrap()[0].starts_with("podfence would refuse this: cannot look up")
        );
    }
}

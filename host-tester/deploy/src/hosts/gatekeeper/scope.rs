//! Which namespaces a mutator applies to. Its criteria are ANDed, and can say less than ours.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use podfence_policy::{
    constraints::{Members, NamespaceRules},
    settings::Patterns,
};
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Scope {
    namespaces: Vec<String>,
    excluded: BTreeSet<String>,
    selector: Option<LabelSelector>,
}

impl Scope {
    pub fn of_namespace(name: &str) -> Self {
        Self { namespaces: vec![name.into()], ..Self::default() }
    }

    pub fn without(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.excluded.extend(names);
        self
    }

    /// The names of the criteria that choose namespaces, as opposed to leaving some out.
    pub fn criteria(&self) -> Vec<&'static str> {
        let by_name = (!self.namespaces.is_empty()).then_some("namespaces");
        by_name.into_iter().chain(self.selector.as_ref().map(|_| "namespaceSelector")).collect()
    }

    pub fn to_json(&self) -> Value {
        let mut criteria = json!({});
        if !self.namespaces.is_empty() {
            criteria["namespaces"] = json!(self.namespaces);
        }
        if let Some(selector) = &self.selector {
            criteria["namespaceSelector"] = json!(selector);
        }
        criteria["excludedNamespaces"] = json!(self.excluded);
        criteria
    }
}

/// Builds scopes. Where they cannot say what is meant, it falls back on the given Namespaces, and says so.
pub struct Scopes<'a> {
    pub given: &'a [NamespaceRules<'a>],
    pub notes: Vec<String>,
}

impl Scopes<'_> {
    /// One by name and one by labels, since either is enough.
    pub fn of(&mut self, members: Members) -> Vec<Scope> {
        let namespaces = self.wildcards(members.names);
        let by_name = (!namespaces.is_empty()).then(|| Scope { namespaces, ..Scope::default() });
        let by_labels = members.selector.map(|selector| Scope { selector: Some(selector.clone()), ..Scope::default() });
        by_name.into_iter().chain(by_labels).collect()
    }

    /// `owner` is what has these members, such as `pool "blue"`.
    pub fn leave_out(&mut self, scope: &mut Scope, members: Members, owner: &str) {
        scope.excluded.extend(self.wildcards(members.names));
        let Some(selector) = members.selector else { return };
        if let Some(opposite) = negated(selector) {
            return scope.selector.get_or_insert_default().match_expressions.get_or_insert_default().push(opposite);
        }
        let is_member = |given: &&NamespaceRules| given.is_among(members).unwrap_or(false);
        scope.excluded.extend(self.given.iter().filter(is_member).map(|given| given.name.to_owned()));
        self.notes.push(format!(
            "a mutator cannot negate the namespaceSelector of {owner}, so it leaves out only the matching Namespaces \
             that were given"
        ));
    }

    /// Patterns that Gatekeeper cannot match become the given names that do.
    pub fn wildcards(&mut self, patterns: &Patterns) -> Vec<String> {
        let mut wildcards = Vec::new();
        for pattern in &patterns.0 {
            if can_match(pattern) {
                wildcards.push(pattern.clone());
                continue;
            }
            let alone = Patterns(vec![pattern.clone()]);
            wildcards.extend(self.given.iter().filter(|given| alone.matches(given.name)).map(|it| it.name.to_owned()));
            self.notes.push(format!(
                "mutators cannot match the pattern {pattern:?}, so it covers only the Namespaces that were given"
            ));
        }
        wildcards
    }
}

/// Gatekeeper takes `*` only at the ends of a name.
pub fn can_match(pattern: &str) -> bool {
    let inner = pattern.strip_prefix('*').unwrap_or(pattern);
    let inner = inner.strip_suffix('*').unwrap_or(inner);
    inner.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The opposite of a selector is a selector only if it has exactly one requirement.
fn negated(selector: &LabelSelector) -> Option<LabelSelectorRequirement> {
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| LabelSelectorRequirement {
        key: key.clone(),
        operator: "In".into(),
        values: Some(vec![value.clone()]),
    });
    let requirements: Vec<_> = labels.chain(selector.match_expressions.iter().flatten().cloned()).collect();
    let [only] = <[_; 1]>::try_from(requirements).ok()?;
    let opposites = [("In", "NotIn"), ("NotIn", "In"), ("Exists", "DoesNotExist"), ("DoesNotExist", "Exists")];
    let (_, opposite) = opposites.into_iter().find(|(original, _)| *original == only.operator)?;
    Some(LabelSelectorRequirement { operator: opposite.into(), ..only })
}

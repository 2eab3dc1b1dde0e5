//! Writes to Namespaces: their annotations must be readable, and they get Pod Security's defaults.

use super::guard;
use crate::{
    constraints::{Exemption, Requester, RuleSet, Source, Unresolved},
    findings::{Edit, Error, Finding, Kind, Need, Topic, Violation},
    json::{Json, Unreadable},
    kubernetes::{annotations::Annotation, namespace::Namespace, request::Objects, user::User},
    settings::{Phase, PodSecurity, Rule, Settings},
};

pub struct NamespaceWrite {
    pub new: Namespace,
    /// A new Namespace is compared with one that has no name or labels, so anyone may create one that
    /// falls only into the pools that take everybody.
    pub old: Namespace,
    pub is_update: bool,
}

impl NamespaceWrite {
    pub fn read(objects: &Objects) -> Result<Self, Unreadable> {
        let read = |json: &Json, key| Namespace::read(json).map_err(|error| error.under(key));
        let new = read(&objects.new, "object")?;
        let old = objects.old.as_ref().map(|old| read(old, "oldObject")).transpose()?;
        Ok(Self { new, is_update: old.is_some(), old: old.unwrap_or_default() })
    }

    pub fn evaluate<'c>(
        &self,
        requester: Requester,
        settings: &'c Settings,
        rules: &RuleSet,
    ) -> Result<Vec<Finding<'c>>, Error> {
        let mut findings = guard::check(self, requester, settings, rules)?;
        let user = requester.user;
        if Exemption::of(&settings.exempt, &self.new.name, user).is_none() {
            findings.extend(Annotation::ALL.into_iter().filter_map(|annotation| self.check(annotation)));
            findings.extend(self.pod_security_labels(user, settings));
        }
        Ok(findings)
    }

    fn check(&self, annotation: Annotation) -> Option<Finding<'static>> {
        let changed = self.new.annotation(annotation).filter(|text| self.old.annotation(annotation) != Some(text))?;
        let malformed = Unresolved::malformed(annotation, &self.new.name, &annotation.check(changed).err()?);
        let rule = if annotation == Annotation::TolerationsWhitelist { Rule::Tolerations } else { Rule::Placement };
        Some(Finding::new(rule, &malformed.source.clone(), Kind::Violation(Violation::Unresolved(malformed))))
    }

    fn pod_security_labels(&self, user: &User, settings: &Settings) -> Vec<Finding<'static>> {
        let may_have_skipped_mutation =
            settings.phase == Phase::Validate && !self.is_update && self.new.has_generated_name() && !user.is_audit();
        let mut findings = Vec::new();
        for (mode, level) in settings.pod_security.modes() {
            let key = PodSecurity::label(mode);
            if self.new.labels.contains_key(&key) {
                continue;
            }
            let label = Edit::PodSecurity { key, level, is_update: self.is_update };
            let kind = match may_have_skipped_mutation {
                true => Kind::Violation(Violation::UnlabelledNamespace { namespace: self.new.name.clone(), label }),
                false => Kind::Edit(label, Need::Default),
            };
            findings.push(Finding { topic: Topic::PodSecurity, source: Source::setting("podSecurity"), kind });
        }
        findings
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::Review;

    fn with_selector(text: &str) -> Value {
        json!({"metadata": {"name": "shop", "annotations": {"scheduler.alpha.kubernetes.io/node-selector": text}}})
    }

    #[test]
    fn only_the_write_that_brings_a_malformed_annotation_is_refused() {
        let write = || Review::of(json!({}), "", "Namespace", with_selector("env"));
        write().updating(with_selector("env=prod")).refused("is malformed: \"env\" is not a key=value pair");
        write().updating(with_selector("env")).admitted();
    }
}

//! Saying what enforcement would do, without doing it: `mode: warn` and `monitor`.

use super::{Agent, FindingType, Reply, ReportedFinding, report, report_violations};
use crate::{
    constraints::Rules,
    findings::{Error, Finding, Topic},
    limits,
    settings::Phase,
};

impl Reply {
    /// Begins the warning about a rule that would refuse, if it were enforced.
    pub const WOULD_REFUSE: &str = "podfence would refuse this: ";

    /// Turns the reply that enforcement gave into that of `monitor`.
    pub fn monitored(self, phase: Phase) -> Self {
        let mut reply =
            Self { audit_annotations: self.audit_annotations, exceptions: self.exceptions, ..Self::accept() };
        // The second phase would see the object without the edits of the first, and cry wolf.
        if phase == Phase::Mutate {
            reply.foretell(self.findings);
        }
        reply
    }

    /// `enforced` is what the request gives once the `warned` rules are enforced too.
    pub(crate) fn add_forecast(&mut self, enforced: Result<Vec<Finding>, Error>, warned: Rules, agent: Option<Agent>) {
        let findings = match enforced {
            Ok(findings) => findings,
            Err(error) => return self.foretell(Self::from(error).findings),
        };
        // The request passed without the warned rules, so they are behind any violation, if only by an edit.
        let mut reported = report_violations(&findings, agent);
        if reported.is_empty() {
            let is_warned = |finding: &&Finding| matches!(finding.topic, Topic::Pod(rule) if warned.contains(rule));
            reported.extend(findings.iter().filter(is_warned).take(limits::LISTED_VIOLATIONS).map(report));
        }
        self.foretell(reported);
    }

    fn foretell(&mut self, findings: Vec<ReportedFinding>) {
        // One more than the limit, for the last violation, which counts the rest.
        for finding in findings.into_iter().take(limits::LISTED_VIOLATIONS + 1) {
            let ReportedFinding { kind, source, message, would_be, .. } = &finding;
            let message = match kind {
                _ if would_be.is_some() => message.clone(),
                FindingType::Edit => format!("podfence would change this: {message} ({source})"),
                FindingType::Violation => format!("{}{message}", Self::WOULD_REFUSE),
                FindingType::Warning => format!("once podfence is enforced, {message}"),
            };
            let would_be = would_be.or(Some(*kind));
            self.add_warning(ReportedFinding { kind: FindingType::Warning, message, would_be, ..finding });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{Review, toleration};

    fn warnings(mut settings: Value, phase: &str, spec: Value) -> Vec<String> {
        settings["phase"] = phase.into();
        settings["podNodeSelector"] = json!({"clusterDefaultNodeSelector": "env=dev"});
        let reply = Review::of_pod(settings, spec).reply();
        assert!(reply.accepted && reply.mutated_object.is_none());
        reply.warnings.unwrap_or_default().iter().map(|warning| format!("{warning:.47}")).collect()
    }

    #[test]
    fn monitor_and_warn_say_each_thing_once_and_only_when_mutating() {
        let wave = json!({"exceptions": [{"name": "wave", "namespaces": ["shop"], "mode": "warn"}]});
        for settings in [json!({"monitor": true}), wave] {
            let conflicting = json!({"nodeSelector": {"env": "prod"}});
            assert_eq!(
                warnings(settings.clone(), "mutate", json!({})),
                ["podfence would change this: nodeSelector env=de"]
            );
            assert_eq!(
                warnings(settings.clone(), "mutate", conflicting.clone()),
                ["podfence would refuse this: pod node label sele"]
            );
            assert_eq!(warnings(settings.clone(), "validate", json!({})), [""; 0]);
            assert_eq!(warnings(settings, "validate", conflicting), [""; 0]);
        }
    }

    #[test]
    fn an_enforced_rule_would_refuse_what_a_warned_one_would_add() {
        let settings = json!({
            "podTolerationRestriction": {"default": [toleration("a")], "whitelist": [toleration("b")]},
            "exceptions": [{"name": "wave", "namespaces": ["shop"], "rules": ["placement"], "mode": "warn"}],
        });
        assert_eq!(warnings(settings, "mutate", json!({})), ["podfence would refuse this: pod tolerations (po"]);
    }
}

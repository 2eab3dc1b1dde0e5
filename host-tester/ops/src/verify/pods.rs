//! Probes the rules of one namespace.

use anyhow::{Error, Result};
use podfence_client::{ApiError, Method};
use podfence_deploy::HostKind;
use podfence_model::{Scale, User, pod_of};
use podfence_policy::{FindingType, ReportedFinding};
use serde_json::{Value, json};

use super::{
    prober::{Answer, Checked, Outcome, Prober},
    probes::{self, Expected, Probe},
    shapes,
};
use crate::audit::replay::Replay;

struct Site<'s, 'a> {
    prober: &'s Prober<'a>,
    namespace: &'s str,
}

/// What all probes of a namespace start from, and what the cluster made of that.
struct Base {
    shape: Value,
    answer: Answer,
}

pub async fn check(prober: &Prober<'_>, namespace: &str) -> Result<Vec<Checked>> {
    let site = Site { prober, namespace };
    let probes = site.probes()?;
    if probes.is_empty() {
        return Ok(Vec::new());
    }
    let base = site.base(&probes).await?;
    if base.answer.as_ref().is_err_and(ApiError::is_namespace_terminating) {
        return Ok(Vec::new());
    }
    let mut checks = Vec::new();
    for probe in probes {
        if probe.is_shared && !prober.settled.borrow_mut().insert(probe.rule.clone()) {
            continue;
        }
        let outcome = site.run(&probe, &base).await?;
        if probe.is_shared && matches!(outcome, Outcome::Unverified(_)) {
            prober.settled.borrow_mut().remove(&probe.rule);
        }
        checks.push(Checked { rule: probe.rule, outcome, is_shared: probe.is_shared });
    }
    Ok(checks)
}

impl Site<'_, '_> {
    /// Those that mean something here: an exception may lift a rule, and a whitelist may allow everything.
    fn probes(&self) -> Result<Vec<Probe>> {
        let (neutral, stranger) = (shapes::neutral(), User::default());
        let plain = self.predict(&neutral, &stranger)?;
        if let Some(cause) = plain.findings.first().filter(|_| plain.is_refused()) {
            return Ok(vec![Probe::new("the refusal of every Pod", &cause.source, Expected::Refusal(""), json!({}))]);
        }
        let is_settled = |rule: &str| self.prober.settled.borrow().contains(rule);
        let mut probes = Vec::new();
        for probe in probes::for_namespace(&self.prober.audit.namespaces[self.namespace].rules, &is_settled)? {
            let is_beyond_host = probe.is_conditional && self.prober.host == Some(HostKind::Gatekeeper);
            let is_done = probe.is_shared && is_settled(&probe.rule);
            if !is_beyond_host && !is_done && self.foreseen(&probe, &neutral, &stranger)?.is_some() {
                probes.push(probe);
            }
        }
        Ok(probes)
    }

    /// Of the shapes that the cluster admits, the first that no rule spares, or else the one that the fewest do.
    async fn base(&self, probes: &[Probe]) -> Result<Base> {
        let neutral = shapes::neutral();
        let mut best = Base { answer: self.send(&neutral).await?, shape: neutral };
        let is_final = |it: &ApiError| it.is_missing_right() || it.is_namespace_terminating() || it.code >= 500;
        if best.answer.as_ref().err().is_none_or(|error| is_final(error) || self.prober.is_from_podfence(error)) {
            return Ok(best);
        }
        let mut fewest_spared = usize::MAX;
        for mut shape in shapes::alternatives(self.prober.client, self.namespace).await {
            let Ok(admitted) = self.send(&shape).await? else { continue };
            shapes::take_resources(&mut shape, &admitted);
            let is_spared = |probe: &&Probe| !matches!(self.foreseen(probe, &shape, &self.prober.user), Ok(Some(_)));
            let spared = probes.iter().filter(is_spared).count();
            if spared < fewest_spared {
                (fewest_spared, best) = (spared, Base { shape, answer: Ok(admitted) });
            }
            if spared == 0 {
                break;
            }
        }
        Ok(best)
    }

    async fn run(&self, probe: &Probe, base: &Base) -> Result<Outcome> {
        let Some(expected) = self.foreseen(probe, &base.shape, &self.prober.user)? else {
            return Ok(self.prober.spared());
        };
        let answer = match probe.is_plain() || base.answer.as_ref().is_err_and(ApiError::is_missing_right) {
            true => base.answer.clone(),
            false => self.send(&shapes::pod_for(probe, &base.shape)).await?,
        };
        match (probe.expected, answer) {
            (Expected::Refusal(words), answer) => Ok(self.prober.judge_refusal(&answer, &expected, words)),
            (Expected::Edit, Err(error)) => Ok(self.prober.judge_error(&error, "Pod")),
            (Expected::Edit, Ok(admitted)) => self.judge_edits(probe, admitted),
        }
    }

    /// A Pod has all that a source gives if that finds nothing more to add.
    fn judge_edits(&self, probe: &Probe, admitted: Value) -> Result<Outcome> {
        let again = self.prober.replayer.replay(admitted, self.namespace, &self.prober.user, &Scale::default())?;
        if again.is_refused() {
            return Ok(Outcome::Differs(format!("the cluster places a new Pod by other rules: {}", again.reasons())));
        }
        // What remains may be the dropping of a redundant toleration, which the CEL policies leave in.
        if !again.is_changed && !again.gains_a_toleration {
            return Ok(Outcome::Verified);
        }
        let own = again.findings.iter().filter(|edit| edit.source == probe.source);
        let lacking: Vec<_> = own.map(|edit| format!("{} ({})", edit.message, edit.source)).collect();
        Ok(if lacking.is_empty() { Outcome::Verified } else { Outcome::Lacks(lacking) })
    }

    /// The finding with which the settings answer a probe, if it is the one that the probe is for.
    fn foreseen(&self, probe: &Probe, shape: &Value, user: &User) -> Result<Option<ReportedFinding>> {
        let is_expected = |finding: &ReportedFinding| match probe.expected {
            Expected::Edit => finding.kind == FindingType::Edit,
            Expected::Refusal(words) => finding.kind == FindingType::Violation && finding.message.contains(words),
        };
        let findings = self.predict(&shapes::pod_for(probe, shape), user)?.findings;
        Ok(findings.into_iter().find(|finding| finding.source == probe.source && is_expected(finding)))
    }

    fn predict(&self, pod: &Value, user: &User) -> Result<Replay<'_>> {
        let pod = pod_of(pod, self.namespace).map_err(Error::msg)?;
        self.prober.replayer.replay(pod, self.namespace, user, &Scale::default())
    }

    async fn send(&self, pod: &Value) -> Result<Answer> {
        self.prober.try_out(Method::POST, &format!("/api/v1/namespaces/{}/pods", self.namespace), pod).await
    }
}

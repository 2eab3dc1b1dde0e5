//! `--verify`: whether the cluster does to a dry run what these settings would.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use podfence_client::{self as cluster, Client, dry_run, exceeds_quota};
use podfence_preview::{Engine, User, model::Scale, pod_of, text::some_of};
use serde_json::{Value, json};

use super::{Audit, Finding, Kind, replay::Replayer};

const AT_ONCE: usize = 8;

/// It meets the strictest Pod Security level, and takes next to nothing of a quota.
fn probe(namespace: &str, placement: &Value) -> Value {
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    let container = json!({
        "name": "probe",
        "image": "registry.example/probe:1",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut spec = json!({"containers": [container], "securityContext": security});
    json_patch::merge(&mut spec, placement);
    let metadata = json!({"generateName": "podfence-dry-run-", "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

enum Verdict {
    Enforced,
    Unenforced(String),
    Unknown(String),
}

/// `engine` has the settings as they are deployed. Returns the findings, and a note on what stayed open.
pub async fn run(audit: &Audit<'_>, engine: &dyn Engine, client: &Client) -> Result<(Vec<Finding>, Option<String>)> {
    let (replayer, user) =
        (Replayer::new(audit.snapshot, audit.policy.settings(), engine), cluster::who_am_i(client).await?);
    let checks = audit
        .namespaces
        .keys()
        .filter(|name| !crate::SYSTEM_NAMESPACES.contains(name))
        .map(async |name| anyhow::Ok((*name, check(name, &replayer, &user, client).await?)));
    let verdicts: Vec<_> = stream::iter(checks).buffered(AT_ONCE).try_collect().await?;
    let (mut findings, mut open, mut cause) = (Vec::new(), Vec::new(), None);
    for (name, verdict) in verdicts {
        match verdict {
            Verdict::Enforced => {}
            Verdict::Unenforced(message) => findings.push(Finding::new(Kind::Unenforced, Some(name), message)),
            Verdict::Unknown(why) => {
                open.push(name);
                cause.get_or_insert(why);
            }
        }
    }
    Ok((findings, cause.map(|cause| format!("cannot verify {}; in the first, {cause}", some_of(open)))))
}

async fn check(namespace: &str, replayer: &Replayer<'_>, user: &User, client: &Client) -> Result<Verdict> {
    let predict = |pod: &Value, user| {
        replayer.replay(pod_of(pod, namespace).map_err(anyhow::Error::msg)?, namespace, user, &Scale::default())
    };
    let plain = probe(namespace, &json!({}));
    let (expected, stranger) = (predict(&plain, user)?, User::default());
    if expected.findings != predict(&plain, &stranger)?.findings {
        return Ok(Verdict::Unknown(format!(
            "the settings spare you, {}, so your dry run shows nothing",
            user.username
        )));
    }
    let forbidden = [
        json!({"tolerations": [{"operator": "Exists"}]}),
        json!({"nodeName": "podfence-dry-run"}),
        json!({"nodeSelector": {"podfence-dry-run": "1"}}),
    ];
    for pod in [plain.clone()].into_iter().chain(forbidden.iter().map(|placement| probe(namespace, placement))) {
        let predicted = predict(&pod, user)?;
        if predicted.is_refused()
            && dry_run(client, namespace, &pod).await?.err().is_none_or(|status| exceeds_quota(&status))
        {
            return Ok(Verdict::Unenforced(format!(
                "the cluster admits a Pod that these settings refuse: {}",
                predicted.reasons()
            )));
        }
    }
    if expected.is_refused() || expected.findings.is_empty() {
        return Ok(Verdict::Enforced);
    }
    Ok(
        match dry_run(client, namespace, &plain)
            .await?
            .map(|admitted| replayer.replay(admitted, namespace, user, &Scale::default()))
        {
            Err(status) => Verdict::Unknown(format!("a dry run failed: {}", status.message)),
            Ok(again) => match again? {
                again if again.is_refused() => {
                    Verdict::Unenforced(format!("the cluster places a new Pod by other rules: {}", again.reasons()))
                }
                again if !again.is_changed => Verdict::Enforced,
                again => Verdict::Unenforced(format!("a new Pod does not get {}", again.edits())),
            },
        },
    )
}

//! Moving Pods off the wrong Nodes, without taking down what cannot come back.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use kube::{Client, api::PostParams, core::Request};
use podfence_policy::settings::Patterns;
use podfence_preview::nodes::{Needs, Node};
use serde::Serialize;
use serde_json::json;

use super::{Audit, Stray, pods::Verdict};

#[derive(Serialize)]
pub struct Eviction {
    pub namespace: String,
    pub pod: String,
    pub node: String,
    pub status: Status,
    /// Why it stayed.
    pub reason: Option<String>,
    #[serde(skip)]
    uid: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Planned,
    Evicted,
    Stayed,
    Failed,
}

/// A stray's successor: why it would be refused, or else what it needs and the Nodes that offer it.
type Successor<'a> = Result<(Needs, Vec<&'a Node>), String>;

pub fn plan(audit: &Audit, strays: &[Stray], excluded: &Patterns, most: usize) -> Result<Vec<Eviction>> {
    let mut successors = HashMap::new();
    let mut planned = 0;
    let mut plan = Vec::new();
    for stray @ Stray { pod, node } in strays {
        let mut reason = match pod.immovable {
            _ if excluded.matches(&pod.namespace) => {
                Some("its namespace is excluded by --exclude-namespace".to_owned())
            }
            Some(reason) => Some(reason.into()),
            None => {
                let key = (audit.snapshot.template_of(pod).unwrap_or(&pod.json), &pod.namespace);
                if !successors.contains_key(&key) {
                    successors.insert(key, successor(audit, key.0, key.1)?);
                }
                why_it_cannot_move(audit, stray, &successors[&key])
            }
        };
        if reason.is_none() && planned == most {
            reason = Some(format!("--max-evictions is {most}"));
        }
        planned += usize::from(reason.is_none());
        plan.push(Eviction {
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            node: node.name.clone(),
            status: if reason.is_none() { Status::Planned } else { Status::Stayed },
            reason,
            uid: pod.uid.clone(),
        });
    }
    Ok(plan)
}

fn successor<'a>(audit: &Audit<'a>, json: &str, namespace: &str) -> Result<Successor<'a>> {
    let (verdict, admitted) = audit.judge(json, namespace)?;
    if let Verdict::Refused(reason) = verdict {
        return Ok(Err(format!("its replacement would be refused: {reason}")));
    }
    let needs = Needs::of(&admitted).map_err(|cause| anyhow!(cause))?;
    let is_foreign =
        |node: &Node| audit.placements.get(namespace).is_some_and(|own| audit.foreign_owner(own, node).is_some());
    let nodes = audit.snapshot.nodes.values().filter(|node| needs.fit(node) && !is_foreign(node)).collect();
    Ok(Ok((needs, nodes)))
}

fn why_it_cannot_move(audit: &Audit, Stray { pod, node }: &Stray, successor: &Successor) -> Option<String> {
    let (needs, nodes) = match successor {
        Ok(successor) => successor,
        Err(reason) => return Some(reason.clone()),
    };
    let claims = pod.claims.iter().map(|claim| (pod.namespace.clone(), claim.clone()));
    let volumes: Vec<_> = claims.filter_map(|claim| audit.snapshot.volumes.get(&claim)).collect();
    let reason = if nodes.is_empty() {
        "no Node matches its replacement"
    } else if !nodes.iter().any(|node| volumes.iter().all(|volume| node.meets(&volume.reach))) {
        "no Node that matches its replacement can attach its volumes"
    } else if needs.fit(node) {
        "its replacement could land on the same Node; taint that first"
    } else {
        return None;
    };
    Some(reason.into())
}

/// The Eviction API, unlike a delete, honours disruption budgets.
pub async fn carry_out(client: &Client, plan: &mut [Eviction]) -> Result<()> {
    for eviction in plan.iter_mut().filter(|eviction| eviction.status == Status::Planned) {
        let body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": eviction.pod, "namespace": eviction.namespace},
            // A StatefulSet may since have put another Pod under this name.
            "deleteOptions": {"preconditions": {"uid": eviction.uid}},
        });
        let pods = Request::new(format!("/api/v1/namespaces/{}/pods", eviction.namespace));
        let request =
            pods.create_subresource("eviction", &eviction.pod, &PostParams::default(), body.to_string().into())?;
        (eviction.status, eviction.reason) = match client.request_text(request).await {
            Ok(_) => (Status::Evicted, None),
            Err(kube::Error::Api(status)) => match status.code {
                429 => (Status::Stayed, Some(status.message)),
                404 | 409 => (Status::Stayed, Some("it was replaced or deleted in the meantime".into())),
                _ => (Status::Failed, Some(status.message)),
            },
            Err(error) => (Status::Failed, Some(error.to_string())),
        };
    }
    Ok(())
}

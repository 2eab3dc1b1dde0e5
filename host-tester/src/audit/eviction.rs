//! Moving Pods off the wrong Nodes, without taking down what cannot come back.

use anyhow::Result;
use kube::{Client, api::PostParams, core::Request};
use podfence_policy::settings::Patterns;
use serde::Serialize;
use serde_json::json;

use super::{Audit, MisplacedPod, replacement};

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

pub async fn plan(
    audit: &Audit<'_>,
    client: &Client,
    misplaced: &[MisplacedPod<'_>],
    excluded: &Patterns,
    most: usize,
) -> Result<Vec<Eviction>> {
    let mut planned = 0;
    let mut plan = Vec::new();
    for misplaced @ MisplacedPod { pod, node, warning_only } in misplaced {
        let reason = match pod.immovable {
            _ if excluded.matches(&pod.namespace) => {
                Some("its namespace is excluded by --exclude-namespace".to_owned())
            }
            _ if warning_only.is_some() => {
                warning_only.map(|exception| format!("exception {:?} only warns about its placement", exception.name))
            }
            Some(reason) => Some(reason.into()),
            None if planned == most => Some(format!("--max-evictions is {most}")),
            None => replacement::obstacle(audit, client, misplaced).await?,
        };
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

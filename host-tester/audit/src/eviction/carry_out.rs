//! Evicts the Pods of a plan, one of each workload at a time.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use podfence_client::{self as cluster, Client, is_disruption_budget, status_of};
use podfence_preview::text::one_line;
use serde_json::{Value, json};

use super::{Eviction, Status};
use crate::{
    snapshot::{condition, controller_of},
    source::list_whole,
};

const POLL: Duration = Duration::from_millis(500);

/// What an evicted Pod has left to be filled.
struct Vacancy {
    pod: String,
    controller: Option<String>,
    was_ready: bool,
    /// Every Pod that the namespace had.
    known: HashSet<String>,
}

impl Vacancy {
    fn is_filled_by(&self, pod: &Value) -> bool {
        controller_of(pod) == self.controller
            && !self.known.contains(uid(pod))
            && pod["metadata"]["deletionTimestamp"].is_null()
            && pod["spec"]["nodeName"].is_string()
            && (!self.was_ready || condition(pod, "Ready", "True").is_some())
    }
}

fn uid(pod: &Value) -> &str {
    pod["metadata"]["uid"].as_str().unwrap_or_default()
}

/// A workload loses its next Pod only once the last one's replacement has come, within `patience`.
pub async fn carry_out(client: &Client, plan: &mut [Eviction], patience: Duration) {
    let mut workloads = HashMap::new();
    for eviction in plan.iter_mut().filter(|eviction| eviction.status == Status::Planned) {
        let state = workloads.entry((eviction.namespace.clone(), eviction.workload.clone())).or_insert(Ok(None));
        (eviction.status, eviction.reason) = match take_turn(client, eviction, state, patience).await {
            Ok(None) => (Status::Evicted, None),
            Ok(reason) => (Status::Stayed, reason),
            Err(error) => match status_of(&error) {
                Some(status) if is_disruption_budget(status) => (Status::Stayed, Some(status.message.clone())),
                Some(status) if matches!(status.code, 404 | 409) => (Status::Stayed, Some(GONE.into())),
                Some(status) if status.code == 429 => {
                    (Status::Failed, Some("the API server stayed too busy to take the request".into()))
                }
                _ => (Status::Failed, Some(one_line(&error))),
            },
        };
    }
}

const GONE: &str = "it was replaced or deleted in the meantime";

/// `workload` is the vacancy that it has, or why it is left alone. Returns why the Pod stayed.
async fn take_turn(
    client: &Client,
    eviction: &Eviction,
    workload: &mut Result<Option<Vacancy>, String>,
    patience: Duration,
) -> Result<Option<String>> {
    let (path, deadline) = (format!("/api/v1/namespaces/{}/pods", eviction.namespace), Instant::now() + patience);
    let pods = loop {
        let vacancy = match workload {
            Ok(vacancy) => vacancy,
            Err(reason) => return Ok(Some(reason.clone())),
        };
        let pods = list_whole(client, &path).await?;
        match vacancy.as_ref().filter(|vacancy| !pods.iter().any(|pod| vacancy.is_filled_by(pod))) {
            None => break pods,
            Some(_) if Instant::now() < deadline => tokio::time::sleep(POLL).await,
            Some(Vacancy { pod, was_ready, .. }) => {
                let goal = if *was_ready { "Ready" } else { "scheduled" };
                *workload = Err(format!("the replacement of {pod} was not {goal} within {} s", patience.as_secs()));
            }
        }
    };
    let Some(pod) = pods.iter().find(|pod| uid(pod) == eviction.uid) else { return Ok(Some(GONE.into())) };

    // The Eviction API, unlike a delete, honours disruption budgets.
    let request = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": eviction.pod, "namespace": eviction.namespace},
        // A StatefulSet may since have put another Pod under this name.
        "deleteOptions": {"preconditions": {"uid": eviction.uid}},
    });
    cluster::post(client, &format!("{path}/{}/eviction", eviction.pod), &request).await?;
    *workload = Ok(Some(Vacancy {
        pod: eviction.pod.clone(),
        controller: controller_of(pod),
        was_ready: condition(pod, "Ready", "True").is_some(),
        known: pods.iter().map(|pod| uid(pod).into()).collect(),
    }));
    Ok(None)
}

//! Why a controller makes no Pod, in its own words. A quota or Pod Security may be the cause, and the model has neither.

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_model::items;
use serde_json::Value;

use super::explain::Explanation;
use crate::reader::{Snapshot, objects::text};

impl Explanation {
    /// Adds the last such event of its workload, if it is refused or short of Pods.
    pub async fn ask_its_controller(&mut self, client: &Client, snapshot: &Snapshot) -> Result<()> {
        let Some((workload, wanted)) = &self.workload else { return Ok(()) };
        if self.allowed && self.pods.len() >= *wanted {
            return Ok(());
        }
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=reason%3DFailedCreate", self.namespace);
        let events = cluster::get(client, &path).await.context("cannot list events")?;
        let is_own = |event: &&Value| {
            let title =
                format!("{}/{}", text(&event["involvedObject"]["kind"]), text(&event["involvedObject"]["name"]));
            snapshot
                .controller_named(&self.namespace, title)
                .is_some_and(|it| it.workload() == workload && !it.is_retired)
        };
        let last = items(&events["items"]).iter().filter(is_own).max_by_key(|event| event["lastTimestamp"].as_str());
        self.controller_says = last.map(|event| text(&event["message"]));
        Ok(())
    }
}

//! A dry run of a Pod's replacement, which shows what the cluster itself will make of it.

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client, dry_run, exceeds_quota, status_of};
use podfence_preview::{User, items, model::Scale, nodes::Needs};
use serde_json::{Value, json};

use super::{Forecast, quota};
use crate::{
    Audit,
    replay::{Replay, pod_in},
    snapshot::{Controller, Pod},
};

const UNENFORCED: &str = "the cluster does not place its replacement by these settings, or spares you its rules";

pub struct Rehearsal<'r, 'a> {
    pub audit: &'r Audit<'a>,
    pub client: &'r Client,
}

impl Rehearsal<'_, '_> {
    pub async fn of(&self, pod: &Pod, controller: &Controller, next: &Replay<'_>) -> Result<Forecast> {
        let namespace = &pod.namespace;
        let stored = match cluster::get(self.client, &format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name)).await
        {
            Err(error) if status_of(&error).is_some_and(|status| status.code == 404) => {
                return Ok(Err("its workload has changed in the meantime".into()));
            }
            other => other.context("cannot get a Pod to try out its replacement")?,
        };
        let copy = unplaced_copy(&stored, &pod_in(&controller.json, namespace)?.0);
        let user = User::controller_of(controller.kind);
        match dry_run(self.client, namespace, &copy).await? {
            Ok(admitted) => {
                let again = self.audit.replayer.replay(admitted, namespace, &user, &Scale::default())?;
                Ok(match (again.is_refused(), !again.is_changed) {
                    (false, true) => Ok(again.own),
                    (false, false) => Err(format!("{UNENFORCED}: a dry run did not get {}", again.edits())),
                    (true, _) => Err(format!("{UNENFORCED}: {}", again.reasons())),
                })
            }
            Err(status) if exceeds_quota(&status) => {
                if let Some(reason) = quota::obstacle(self.client, namespace, &stored, &copy, &status.message).await? {
                    return Ok(Err(reason));
                }
                let needs = &next.admitted.as_ref().context("only an admitted Pod is rehearsed")?.needs;
                Ok(if self.refuses_every_conflict(&copy, namespace, &user, next, needs).await? {
                    Ok(needs.clone())
                } else {
                    Err(format!("{UNENFORCED}, as far as a dry run in a full quota can show"))
                })
            }
            Err(status) => Ok(Err(format!("a dry run of its replacement failed: {}", status.message))),
        }
    }

    /// In a full quota, a dry run returns no Pod. But the policy speaks before the quota does, and its
    /// refusal of a conflicting Pod says what it requires.
    async fn refuses_every_conflict(
        &self,
        copy: &Value,
        namespace: &str,
        user: &User,
        next: &Replay<'_>,
        needs: &Needs,
    ) -> Result<bool> {
        let standing = self.audit.standing_of(namespace, &copy.to_string(), None)?;
        let mut is_shown = next.own.demand().to_string() == needs.demand().to_string()
            && next.own.tolerations() == needs.tolerations();
        for demand in &standing.demands {
            for key in demand.keys() {
                let mut conflicting = copy.clone();
                conflicting["spec"]["nodeSelector"][key] = "podfence-dry-run".into();
                if !self.audit.replayer.replay(conflicting.clone(), namespace, user, &Scale::default())?.is_refused() {
                    continue;
                }
                let required = match demand.selector.get(key) {
                    Some(value) => format!("requires {key}={value};"),
                    None => format!("requires {demand},"),
                };
                if !dry_run(self.client, namespace, &conflicting).await?.is_err_and(|it| it.message.contains(&required))
                {
                    return Ok(false);
                }
                is_shown = true;
            }
        }
        Ok(is_shown)
    }
}

/// The stored Pod, with its template's placement and resources, which is how admission will see its
/// replacement. The template alone would not do: a StatefulSet's lacks its volumes.
fn unplaced_copy(stored: &Value, template: &Value) -> Value {
    let (labels, annotations) = (&stored["metadata"]["labels"], &stored["metadata"]["annotations"]);
    let metadata = json!({"generateName": "podfence-dry-run-", "labels": labels, "annotations": annotations});
    let mut spec = stored["spec"].clone();
    for key in ["nodeName", "ephemeralContainers", "priority", "overhead", "nodeSelector", "affinity", "tolerations"] {
        spec[key] = template["spec"][key].clone();
    }
    for container in spec["containers"].as_array_mut().into_iter().flatten() {
        if let Some(planned) = items(&template["spec"]["containers"]).iter().find(|it| it["name"] == container["name"])
        {
            container["resources"] = planned["resources"].clone();
        }
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

//! The cluster itself as the policy's engine, for someone who may read neither the settings nor the Nodes.

mod additions;
mod explain;

use anyhow::{Context, Result, bail};
use podfence_client::{self as cluster, Answer, ApiError, Client, Method};
use podfence_deploy::{
    attestation::{Attestation, PROBE_NAME},
    object::collection_of,
};
use podfence_model::{Engine, SharedAuthorizer, SharedNamespaces, items, json, text::one_line};
use podfence_policy::{FindingType, Reply, Workload};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::reader::objects::text;

/// What a report says in place of whose settings were used.
pub const ORIGIN: &str = "those in force, which you may not read; the cluster is asked by dry runs";

/// It blocks, so it is not for the runtime's own threads.
pub struct DryRuns {
    pub client: Client,
    pub runtime: Handle,
}

impl DryRuns {
    /// Whether the user may not list one of `resources`, each after its group, in the whole cluster.
    pub fn are_needed(&self, resources: &[(&str, &str)]) -> Result<bool> {
        for (group, resource) in resources {
            let attributes = json!({"verb": "list", "group": group, "resource": resource});
            let answer = self.runtime.block_on(cluster::is_allowed(&self.client, None, attributes));
            if !answer.context("cannot ask the cluster what you may do")? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn create(&self, object: &Value) -> Result<Answer> {
        let answer =
            self.runtime.block_on(cluster::try_out(&self.client, Method::POST, &collection_of(object), object))?;
        match answer.outcome {
            Err(error) if error.is_missing_right() || matches!(error.code, 401 | 404 | 500..) => {
                Err(error).context("cannot make a dry run")
            }
            _ => Ok(answer),
        }
    }

    fn answer(&self, request: &Value) -> Result<Value> {
        let (object, kind) = (&request["object"], text(&request["kind"]["kind"]));
        let is_workload = Workload::of(&text(&request["kind"]["group"]), &kind).is_some();
        if request["operation"] != "CREATE" || !(is_workload || kind == "Pod") {
            bail!("only new Pods and workloads can be tried by a dry run");
        }
        if is_workload {
            let Answer { outcome, warnings } = self.create(object)?;
            // Admission has passed it by the time that its name is found to be taken, or a quota to be used up.
            let refusal = outcome.err().filter(|error| error.code != 409 && !error.is_from_quota());
            return Ok(refusal.map_or_else(|| admitted(&warnings), refused));
        }
        let probe = self_contained(object);
        let Answer { outcome, mut warnings } = self.create(&probe)?;
        match outcome {
            Ok(stored) => {
                let (mut reply, mut added) = (admitted(&warnings), additions::between(self, &probe, &stored)?);
                reply["findings"] = [items(&added["findings"]), items(&reply["findings"])].concat().into();
                reply["changes"] = added["changes"].take();
                let changed = additions::with_placement_of(object, &stored);
                reply["mutated_object"] = json!((changed != *object).then_some(changed));
                Ok(reply)
            }
            // The dry run of the DaemonSet itself decides.
            Err(_) if request["userInfo"]["username"] == Workload::DaemonSet.controller() => {
                warnings.push("what its Pods get cannot be seen, since only their controller can send them".into());
                Ok(admitted(&warnings))
            }
            // Quotas come last, so the rules have admitted it.
            Err(error) if error.exceeds_quota() => {
                warnings.push(format!("what it gets cannot be seen, since a quota has no room for it now: {error}"));
                Ok(admitted(&warnings))
            }
            Err(error) => Ok(refused(error)),
        }
    }
}

impl Engine for DryRuns {
    fn review_with(&self, request: &str, _: &SharedNamespaces, _: &SharedAuthorizer) -> Result<Reply, String> {
        let reply = || anyhow::Ok(serde_json::from_str(&self.answer(&json::parse(request)?)?.to_string())?);
        reply().map_err(|error| one_line(&error))
    }
}

fn admitted(headers: &[String]) -> Value {
    let warnings =
        Vec::from_iter(headers.iter().filter(|it| Attestation::find_in(it).is_none()).map(|it| unframed(it)));
    let finding = |message: &String| {
        let would_be = message.starts_with(Reply::WOULD_REFUSE).then_some(FindingType::Violation);
        json!({"rule": "request", "type": FindingType::Warning, "source": "", "message": message, "wouldBe": would_be})
    };
    json!({"accepted": true, "findings": Value::from_iter(warnings.iter().map(finding)), "warnings": warnings})
}

/// A warning without its header's quotes, and without the API server's words on which policy gives it.
fn unframed(header: &str) -> String {
    let quoted = header.strip_prefix("299 - ").and_then(|quoted| serde_json::from_str::<String>(quoted).ok());
    let text = quoted.as_deref().unwrap_or(header);
    let of_policy = text.strip_prefix("Validation failed for ").and_then(|rest| rest.split_once("': podfence "));
    of_policy.map_or_else(|| text.into(), |(_, rest)| format!("podfence {rest}"))
}

fn refused(error: ApiError) -> Value {
    json!({"accepted": false, "code": 403, "message": error.reason()})
}

/// A Pod that needs nothing else of its chart, such as a ServiceAccount or a StatefulSet's claims. No rule reads those.
fn self_contained(pod: &Value) -> Value {
    let (metadata, mut spec) = (&pod["metadata"], pod["spec"].clone());
    json_patch::merge(&mut spec, &json!({"serviceAccountName": null, "serviceAccount": null}));
    for list in ["containers", "initContainers"] {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            json_patch::merge(container, &json!({"volumeMounts": null, "volumeDevices": null}));
        }
    }
    let metadata = json!({
        "generateName": format!("{PROBE_NAME}-"),
        "namespace": metadata["namespace"],
        "labels": metadata["labels"],
        "annotations": metadata["annotations"],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

//! Whether a Pod would come back, and on a right Node, if it were evicted.

use anyhow::{Context, Result, anyhow};
use kube::{
    Client,
    api::{GetParams, PostParams},
    core::Request,
};
use podfence_preview::nodes::{Needs, Node};
use serde_json::{Value, json};

use super::{
    Audit, MisplacedPod,
    pods::{Verdict, reasons},
    snapshot::Pod,
};

/// Why it would not.
pub async fn obstacle(
    audit: &Audit<'_>,
    client: &Client,
    misplaced @ MisplacedPod { pod, .. }: &MisplacedPod<'_>,
) -> Result<Option<String>> {
    let controller = audit.snapshot.controller(pod);
    let json = controller.map_or(&pod.json, |controller| &controller.json);
    let (verdict, admitted) = audit.judge(json, &pod.namespace, controller.map(|controller| controller.kind))?;
    if let Verdict::Refused(violations) = verdict {
        return Ok(Some(format!("its replacement would be refused: {}", reasons(&violations))));
    }
    if let Some(reason) = without_a_node(audit, misplaced, &admitted)? {
        return Ok(Some(reason));
    }
    // Pod Security, RuntimeClasses and other webhooks have a say too, which only the API server knows.
    match rehearse(client, pod, &admitted).await {
        Ok(rehearsed) => without_a_node(audit, misplaced, &rehearsed),
        Err(error) => match error.downcast_ref() {
            // The Pod holds the very quota that its replacement will use.
            Some(kube::Error::Api(status)) if status.message.contains("exceeded quota") => Ok(None),
            Some(kube::Error::Api(status)) => {
                Ok(Some(format!("a dry run of its replacement failed: {}", status.message)))
            }
            _ => Err(error).context("cannot try out a replacement"),
        },
    }
}

fn without_a_node(
    audit: &Audit,
    MisplacedPod { pod, node, .. }: &MisplacedPod,
    replacement: &Value,
) -> Result<Option<String>> {
    let needs = Needs::of(replacement).map_err(|cause| anyhow!(cause))?;
    let namespace = audit.namespaces.get(pod.namespace.as_str());
    let is_foreign = |node: &Node| namespace.is_some_and(|own| audit.foreign_owner(&own.rules, node).is_some());
    let mut nodes = audit.snapshot.nodes.values().filter(|node| needs.fit(node) && !is_foreign(node)).peekable();
    let claims = pod.claims.iter().map(|claim| (pod.namespace.clone(), claim.clone()));
    let volumes: Vec<_> = claims.filter_map(|claim| audit.snapshot.volumes.get(&claim)).collect();
    let reason = if nodes.peek().is_none() {
        "no Node matches its replacement"
    } else if !nodes.any(|node| volumes.iter().all(|volume| node.meets(&volume.reach))) {
        "no Node that matches its replacement can attach its volumes"
    } else if needs.fit(node) {
        "its replacement could land on the same Node; taint that first"
    } else {
        return Ok(None);
    };
    Ok(Some(reason.into()))
}

/// Creates, as a dry run, a copy of the stored Pod with its replacement's placement. A template would
/// not do: a StatefulSet's lacks its volumes.
async fn rehearse(client: &Client, pod: &Pod, admitted: &Value) -> Result<Value> {
    let pods = Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace));
    let stored: Value = client.request(pods.get(&pod.name, &GetParams::default())?).await?;
    let (labels, annotations) = (&stored["metadata"]["labels"], &stored["metadata"]["annotations"]);
    let metadata = json!({"generateName": "podfence-dry-run-", "labels": labels, "annotations": annotations});
    let mut copy = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": stored["spec"]});
    for key in ["nodeName", "ephemeralContainers", "priority", "overhead", "nodeSelector", "affinity", "tolerations"] {
        copy["spec"][key] = admitted["spec"][key].clone();
    }
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    Ok(client.request(pods.create(&dry_run, copy.to_string().into())?).await?)
}

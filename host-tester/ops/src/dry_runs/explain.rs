//! Why a Pod is refused or Pending, as far as its own namespace shows.

use std::sync::Arc;

use anyhow::{Error, Result};
use podfence_client::{self as cluster, status_of};
use podfence_model::{
    ApiServer, Engine, Explained, NamespaceSet, SharedNamespaces, Subject, Surroundings, User, text::one_line,
};
use podfence_policy::{FindingType, Workload};
use serde_json::{Value, json};

use super::DryRuns;
use crate::{
    audit::explain::{Explanation, Given, PodState, find, workload_of},
    reader::{self, Collection, Extent, Snapshot},
};

const NODES: &str = "which Nodes there are, and which of them fit";

impl DryRuns {
    /// `kind` is a workload's, or `None` for a Pod.
    pub fn explain(&self, kind: Option<Workload>, name: &str, namespace: &str) -> Result<Explanation> {
        let (snapshot, mut unseen) = self.read(namespace, kind)?;
        let kind_name = kind.map_or("Pod", |kind| kind.group_and_kind().1);
        let (pods, controller) = find(&snapshot, kind, &format!("{kind_name}/{name}"), namespace)?;
        let state = |pod: &&reader::objects::Pod| PodState::new(pod, Vec::from_iter(pod.unschedulable.clone()));
        let mut explanation = Explanation {
            kind: kind_name.into(),
            namespace: namespace.into(),
            name: name.into(),
            pods: pods.iter().map(state).collect(),
            workload: workload_of(kind, controller),
            ..Explanation::default()
        };
        let (group, own_kind) = controller.map_or(("", "Pod"), |it| it.kind.group_and_kind());
        let own_name = controller.and_then(|it| it.name.split_once('/')).map_or(name, |(_, name)| name);
        let path = format!("{}/{own_name}", Collection::new(group, own_kind, Some(namespace)).path());
        let judged = self
            .runtime
            .block_on(cluster::get(&self.client, &path))
            .and_then(|object| self.judge(object, &mut explanation));
        if let Err(error) = judged {
            explanation.allowed = true;
            explanation.unknown.push(format!("cannot tell whether a new Pod would be admitted: {}", one_line(&error)));
        }

        if self.runtime.block_on(explanation.ask_its_controller(&self.client, &snapshot)).is_err() {
            unseen.push("the events of this namespace".into());
        }
        unseen.push(NODES.into());
        if pods.is_empty() && explanation.allowed && explanation.controller_says.is_none() {
            explanation.unknown.push("it has no Pod just now, so the scheduler has not said whether one fits".into());
        }
        if let Some(pod) = explanation.pods.iter().find(|pod| pod.node.is_none() && pod.problems.is_empty()) {
            explanation
                .unknown
                .push(format!("no scheduler has answered for {} yet; check its schedulerName", pod.name));
        }
        Ok(Explanation { unseen, ..explanation })
    }

    /// The Pods and workloads of one namespace, and the kinds that the user may not list. `asked` must be among them.
    fn read(&self, namespace: &str, asked: Option<Workload>) -> Result<(Snapshot, Vec<String>)> {
        let (mut snapshot, mut refused) = (Snapshot::default(), Vec::new());
        for (collection, _) in Extent::Workloads(Some(namespace)).lists() {
            if collection.namespace.is_none() || collection.kind == "PersistentVolumeClaim" {
                continue;
            }
            let is_asked = collection.kind == asked.map_or("Pod", |kind| kind.group_and_kind().1);
            match self.runtime.block_on(reader::list_whole(&self.client, &collection.path())) {
                Ok(objects) => objects.into_iter().try_for_each(|object| snapshot.add(object))?,
                Err(error) if !is_asked && status_of(&error).is_some_and(|it| it.is_missing_right()) => {
                    refused.push(collection.resource());
                }
                Err(error) => return Err(error),
            }
        }
        Ok((
            snapshot,
            Vec::from_iter((!refused.is_empty()).then(|| format!("the {} of this namespace", refused.join(", ")))),
        ))
    }

    fn judge(&self, stored: Value, explanation: &mut Explanation) -> Result<()> {
        let metadata = json!({"name": stored["metadata"]["name"], "labels": stored["metadata"]["labels"]});
        let mut object = json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "metadata": metadata, "spec": stored["spec"]});
        if object["kind"] == "Job" {
            // Its selector has the uid of the stored one.
            object["spec"]["manualSelector"] = true.into();
        }
        if object["kind"] == "Pod" {
            // The scheduler and the API server set these, and would not take them back.
            let set_later = json!({"nodeName": null, "priority": null, "overhead": null, "ephemeralContainers": null});
            json_patch::merge(&mut object["spec"], &set_later);
            // A Pod keeps no record of what was added, but one that chooses nothing shows what the rules give.
            let mut plain = object.clone();
            json_patch::merge(
                &mut plain["spec"],
                &json!({"nodeSelector": null, "affinity": null, "tolerations": null}),
            );
            let edits = self
                .admit(plain, &explanation.namespace)?
                .findings
                .into_iter()
                .filter(|it| it.kind == FindingType::Edit);
            explanation.given =
                edits.map(|it| Given { rule: it.rule.name(), source: it.source, message: it.message }).collect();
        }
        let Explained { outcome, mut findings, .. } = self.admit(object, &explanation.namespace)?;
        findings.retain(|finding| finding.kind != FindingType::Warning);
        explanation.outdated = outcome.kind == "Pod" && outcome.is_changed();
        (explanation.allowed, explanation.findings, explanation.warnings) =
            (outcome.allowed, findings, outcome.warnings);
        Ok(())
    }

    fn admit(&self, object: Value, namespace: &str) -> Result<Explained> {
        let (none, surroundings) = (Arc::new(NamespaceSet::default()) as SharedNamespaces, Surroundings::default());
        let subject = Subject::of_dry_run(String::new(), object, namespace, &User::default()).map_err(Error::msg)?;
        subject.admit(ApiServer::real(&surroundings), &|request| self.review(request, &none)).map_err(Error::msg)
    }
}

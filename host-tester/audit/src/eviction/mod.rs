//! Moving Pods off the wrong Nodes, without losing a replica.

mod carry_out;
mod quota;
mod rehearsal;

use std::{collections::HashMap, rc::Rc};

use anyhow::Result;
use podfence_policy::{Demand, settings::Patterns};
use podfence_preview::nodes::Needs;
use serde::Serialize;

use super::{
    Audit, MisplacedPod,
    replay::Replay,
    snapshot::{Controller, Pod},
};

pub use carry_out::carry_out;
pub use rehearsal::Rehearsal;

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
    #[serde(skip)]
    workload: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Planned,
    Evicted,
    Stayed,
    Failed,
}

/// What a Pod's replacement will need of a Node, or why there will be no such replacement.
pub type Forecast = Result<Needs, String>;

pub struct Limits {
    pub excluded: Patterns,
    pub most: usize,
}

/// `rehearse` asks the cluster about a Pod that the policy would admit as in the replay. It is called
/// once for each template.
pub async fn plan(
    audit: &Audit<'_>,
    misplaced: &[MisplacedPod<'_>],
    limits: &Limits,
    rehearse: impl AsyncFn(&Pod, &Controller, &Replay) -> Result<Forecast>,
) -> Result<Vec<Eviction>> {
    let (mut plan, mut planned) = (Vec::new(), 0);
    let (mut forecasts, mut room) = (HashMap::new(), Room { audit, known: HashMap::new() });
    for MisplacedPod { pod, node, warning_only, .. } in misplaced {
        let reason = match (pod.immovable, audit.snapshot.controller(pod), warning_only) {
            _ if limits.excluded.matches(&pod.namespace) => {
                Some("its namespace is excluded by --exclude-namespace".into())
            }
            (.., Some(exception)) => Some(format!("exception {:?} only warns about its placement", exception.name)),
            (Some(reason), ..) => Some(reason.into()),
            (_, None, _) => Some("its controller is gone, so nothing would replace it".into()),
            _ if planned == limits.most => Some(format!("--max-evictions is {}", limits.most)),
            (_, Some(controller), _) => {
                let template = (&pod.namespace, &controller.name);
                let forecast = match forecasts.get(&template) {
                    Some(known) => Rc::clone(known),
                    None => Rc::new(forecast(pod, controller, &mut room, &rehearse).await?),
                };
                match &**forecasts.entry(template).or_insert(forecast) {
                    Err(reason) => Some(reason.clone()),
                    Ok(needs) if needs.fit(node) => {
                        Some("its replacement could land on the same Node; taint that first".into())
                    }
                    Ok(needs) => (!room.exists(pod, needs, true))
                        .then(|| "no Node that matches its replacement can attach its volumes".into()),
                }
            }
        };
        planned += usize::from(reason.is_none());
        plan.push(Eviction {
            namespace: pod.namespace.clone(),
            pod: pod.name.clone(),
            node: node.name.clone(),
            status: if reason.is_none() { Status::Planned } else { Status::Stayed },
            reason,
            uid: pod.uid.clone(),
            workload: audit.snapshot.workload_of(pod),
        });
    }
    Ok(plan)
}

async fn forecast(
    pod: &Pod,
    controller: &Controller,
    room: &mut Room<'_, '_>,
    rehearse: impl AsyncFn(&Pod, &Controller, &Replay) -> Result<Forecast>,
) -> Result<Forecast> {
    const NOWHERE: &str = "no Node matches its replacement";
    let next = room.audit.replayer.replay(&controller.json, &pod.namespace, Some(controller.kind))?;
    Ok(match &next.admitted {
        None => Err(format!("its replacement would be refused: {}", next.reasons())),
        Some(needs) if !room.exists(pod, needs, false) => Err(NOWHERE.into()),
        // Pod Security, quotas and other webhooks have a say too, and the policy may not even be installed.
        Some(_) => rehearse(pod, controller, &next)
            .await?
            .and_then(|needs| if room.exists(pod, &needs, false) { Ok(needs) } else { Err(NOWHERE.into()) }),
    })
}

/// Remembers where there is a right Node: thousands of Pods need the same.
struct Room<'r, 'a> {
    audit: &'r Audit<'a>,
    known: HashMap<String, bool>,
}

impl Room<'_, '_> {
    fn exists(&mut self, pod: &Pod, needs: &Needs, with_volumes: bool) -> bool {
        let Audit { snapshot, fleet, owners, .. } = self.audit;
        let claims = pod.claims.iter().filter(|_| with_volumes).map(|claim| (pod.namespace.clone(), claim.clone()));
        let reach: Vec<&Demand> = claims.filter_map(|claim| Some(&snapshot.volumes.get(&claim)?.reach)).collect();
        let demands = [&reach[..], &[needs.demand()]].concat();
        let mut search = |namespace: Option<&str>| {
            let is_open = |node| namespace.is_none_or(|name| owners.foreign_owner(name, node).is_none());
            let find = || match reach.is_empty() {
                true => fleet.taking(needs, |_| false).any(|place| is_open(place.node())),
                false => fleet.meeting(&demands).any(|place| place.takes(needs, |_| false) && is_open(place.node())),
            };
            *self.known.entry(format!("{namespace:?}{needs:?}{reach:?}")).or_insert_with(find)
        };
        // The first answer is the same for every namespace, and a "no" from it took the longest.
        search(None) && search(Some(&pod.namespace))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use podfence_client::block_on;
    use podfence_policy::Policy;
    use serde_json::{Value, json};

    use super::*;
    use crate::{replay::needs_of, snapshot::Snapshot};

    /// Plans for three replicas on the Node `old`, and counts the rehearsals.
    fn reasons(template: Value, rehearsed: Result<Value, &str>, most: usize) -> (Vec<Option<String>>, usize) {
        let policy = Policy::new(r#"{"podNodeSelector": {"clusterDefaultNodeSelector": "env=new"}}"#).unwrap();
        let object = |kind, name: &str, rest: Value| {
            let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
            json_patch::merge(&mut object, &rest);
            object
        };
        let mut snapshot = Snapshot::default();
        let owner = json!([{"kind": "ReplicaSet", "name": "web", "controller": true}]);
        let pods = ["a", "b", "c"]
            .map(|it| object("Pod", it, json!({"metadata": {"ownerReferences": owner}, "spec": {"nodeName": "old"}})));
        let nodes = ["old", "new"].map(|it| object("Node", it, json!({"metadata": {"labels": {"env": it}}})));
        let set =
            object("ReplicaSet", "web", json!({"apiVersion": "apps/v1", "spec": {"template": {"spec": template}}}));
        pods.into_iter().chain(nodes).chain([set]).for_each(|object| snapshot.add(object).unwrap());

        let rehearsals = Cell::new(0);
        let audit = Audit::new(&snapshot, &policy, &policy, None).unwrap();
        let rehearse = async |_: &Pod, _: &Controller, _: &Replay| {
            rehearsals.set(rehearsals.get() + 1);
            Ok(rehearsed.as_ref().map(|spec| needs_of(&json!({"spec": spec})).unwrap()).map_err(|it| it.to_string()))
        };
        let (misplaced, limits) = (audit.run().unwrap().misplaced, Limits { excluded: Patterns::default(), most });
        let plan = block_on(plan(&audit, &misplaced, &limits, rehearse)).unwrap().unwrap();
        (plan.into_iter().map(|eviction| eviction.reason).collect(), rehearsals.get())
    }

    #[test]
    fn a_template_is_rehearsed_once_and_the_limit_holds() {
        let placed = json!({"nodeSelector": {"env": "new"}});
        assert_eq!(reasons(json!({}), Ok(placed), 2), (vec![None, None, Some("--max-evictions is 2".into())], 1));
    }

    #[test]
    fn a_pod_stays_unless_both_the_policy_and_the_cluster_find_it_a_right_node() {
        let selecting = |key: &str, value: &str| json!({"nodeSelector": {key: value}});
        for (template, rehearsed, reason, rehearsals) in [
            (selecting("env", "old"), Err(""), "its replacement would be refused", 0),
            (selecting("disk", "ssd"), Err(""), "no Node matches", 0),
            (json!({}), Err("the cluster objects"), "the cluster objects", 1),
            (json!({}), Ok(selecting("disk", "ssd")), "no Node matches", 1),
            (json!({}), Ok(json!({})), "its replacement could land on the same Node", 1),
        ] {
            let (found, count) = reasons(template, rehearsed, 10);
            assert!(found.iter().all(|it| it.as_ref().unwrap().starts_with(reason)), "{found:?}");
            assert_eq!((found.len(), count), (3, rehearsals));
        }
    }
}

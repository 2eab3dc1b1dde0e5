//! All that a tenant can do to change which rules meet its Pod: who sends it, its labels, and how it asks for pools.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use podfence_policy::{
    Labels, Workload,
    constraints::Exemption,
    kubernetes::selects,
    settings::{
        Exception, Pool, Settings,
        names::{self, Alphabet},
    },
};
use serde_json::{Value, json};

use super::wish::Wish;
use crate::{
    User,
    asking::{self, Way},
};

const NAME: &str = "witness";
/// Combinations of Pod labels that selectors tell apart, or would have to be tried for that.
const MOST_LABELLINGS: usize = 4096;

/// A Pod that has yet to get the tolerations for one Node.
#[derive(Clone)]
pub struct Plan {
    /// The workload that sends it, with its name, unless the tenant does.
    pub sender: Option<(Workload, String)>,
    /// The ServiceAccount that sends it, unless the tenant or a workload does.
    pub account: Option<User>,
    pub labels: Labels,
    /// The ways in which it asks, each with the name of the pool.
    pub asks: BTreeSet<(String, Way)>,
    /// Only its spec counts.
    pod: Value,
}

impl Plan {
    /// One for each sender and each labelling that the pools and the exceptions tell apart.
    pub fn starting(
        settings: &Settings,
        pools: &[&Pool],
        exceptions: &[&Exception],
        accounts: &[User],
        wish: &Wish,
    ) -> Result<Vec<Self>, String> {
        let of_pools = pools.iter().filter_map(|pool| pool.on_request.as_ref()?.pod_selector.as_ref());
        let selectors: Vec<_> = exceptions.iter().filter_map(|it| it.pod_selector.as_ref()).chain(of_pools).collect();
        let labellings = labellings(&selectors, &BTreeMap::new())?;
        let mut pod = json!({"spec": {"containers": [{"name": "app", "image": "app"}]}});
        wish.add_to(&mut pod);
        let as_accounts = accounts.iter().map(|account| (None, Some(account.clone())));
        let senders = senders(settings, exceptions)?.into_iter().map(|sender| (sender, None)).chain(as_accounts);
        let plans = senders.flat_map(|(sender, account)| {
            let plan = |labels: &Labels| Self {
                sender: sender.clone(),
                account: account.clone(),
                labels: labels.clone(),
                asks: BTreeSet::new(),
                pod: pod.clone(),
            };
            labellings.iter().map(plan).collect::<Vec<_>>()
        });
        Ok(plans.collect())
    }

    /// `pool` has its variables filled in.
    pub fn asking(&self, written: &Pool, pool: &Pool, way: Way) -> Self {
        let mut plan = self.clone();
        plan.asks.insert((written.name.clone(), way));
        way.apply(written, pool, &mut plan.pod);
        plan
    }

    pub fn tolerating(&self, more: impl IntoIterator<Item = Value>) -> Self {
        let mut plan = self.clone();
        asking::tolerate(&mut plan.pod, more);
        plan
    }

    pub fn naming(&self, node: &str) -> Self {
        let mut plan = self.clone();
        plan.pod["spec"]["nodeName"] = node.into();
        plan
    }

    /// So that no scheduler binds it first.
    pub fn unscheduled(&self) -> Self {
        let mut plan = self.clone();
        plan.pod["spec"]["schedulerName"] = "none".into();
        plan
    }

    /// So that the scheduler cannot choose another Node that fits.
    pub fn pinned_to(&self, node: &str) -> Self {
        let mut plan = self.clone();
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        asking::require(&mut plan.pod, &Vec::from_iter(serde_json::from_value(by_name).ok()));
        plan
    }

    pub fn manifest(&self, namespace: &str) -> Value {
        let (mut metadata, mut labels) = (json!({"name": NAME, "namespace": namespace}), self.labels.clone());
        let Some((kind, name)) = &self.sender else {
            json_patch::merge(&mut metadata, &json!({"labels": (!labels.is_empty()).then_some(labels)}));
            return json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.pod["spec"]});
        };
        labels.insert(format!("podfence-{NAME}"), "yes".into());
        metadata["name"] = name.as_str().into();
        let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": self.pod["spec"]}});
        let (group, kind) = kind.group_and_kind();
        match group {
            "batch" => spec["template"]["spec"]["restartPolicy"] = "Never".into(),
            "apps" => spec["selector"] = json!({"matchLabels": labels}),
            _ => {}
        }
        json!({"apiVersion": format!("{group}/v1").trim_start_matches('/'), "kind": kind, "metadata": metadata, "spec": spec})
    }
}

/// The tenant; each controller that the settings name; and a DaemonSet for each name that they do.
fn senders(settings: &Settings, exceptions: &[&Exception]) -> Result<Vec<Option<(Workload, String)>>, String> {
    let is_named = |kind: &Workload| {
        let controller = User::controller_of(*kind).as_read();
        Exemption::covers_controller(&settings.exempt, *kind) || exceptions.iter().any(|it| it.names(&controller))
    };
    let controllers =
        Workload::ALL.into_iter().filter(|kind| !matches!(kind, Workload::CronJob | Workload::ReplicaSet));
    let patterns = exceptions.iter().flat_map(|it| &it.daemon_sets).flat_map(|it| &it.0);
    let names = names::matching(patterns.map(String::as_str), "", Alphabet::Dns("-."))?;
    let named = controllers.filter(is_named).map(|kind| (kind, NAME.to_owned()));
    let daemon_sets = names.into_iter().map(|name| (Workload::DaemonSet, name));
    Ok([None].into_iter().chain(named.chain(daemon_sets).map(Some)).collect())
}

/// One labelling for each set of `selectors` that can hold together, and for each of the `distinct` values, which count
/// in themselves. Those with fewer labels come first.
pub fn labellings(
    selectors: &[&LabelSelector],
    distinct: &BTreeMap<String, BTreeSet<String>>,
) -> Result<Vec<Labels>, String> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::from_iter(
        distinct.iter().map(|(key, it)| (key, it.iter().map(String::as_str).collect())),
    );
    for selector in selectors {
        selector
            .match_labels
            .iter()
            .flatten()
            .for_each(|(key, value)| _ = values.entry(key).or_default().insert(value.as_str()));
        for it in selector.match_expressions.iter().flatten() {
            values.entry(&it.key).or_default().extend(it.values.iter().flatten().map(String::as_str).chain([NAME]));
        }
    }
    let mut all = vec![Labels::new()];
    for (key, values) in values {
        if all.len() * (values.len() + 1) > MOST_LABELLINGS {
            return Err(format!(
                "the selectors of its pools and exceptions allow over {MOST_LABELLINGS} combinations of labels"
            ));
        }
        let with =
            |labels: &Labels, value: &str| labels.clone().into_iter().chain([(key.clone(), value.into())]).collect();
        let more: Vec<Labels> = all.iter().flat_map(|labels| values.iter().map(|value| with(labels, value))).collect();
        all.extend(more);
    }
    all.sort_by_key(Labels::len);
    let mut seen = BTreeSet::new();
    all.retain(|labels| {
        let selected = Vec::from_iter(selectors.iter().map(|selector| selects(selector, labels)));
        seen.insert((selected, Vec::from_iter(distinct.keys().map(|key| labels.get(key).cloned()))))
    });
    Ok(all)
}

//! What has to be watched. When that changes, all watches start anew.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_deploy::LISTED;

use super::picture::Standing;
use crate::{
    audit::report::ReportApi,
    installed::Installed,
    reader::{Collection, Extent, reducer::label_keys},
};

/// What a change to an object bears on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// The audit alone.
    Workloads,
    /// `reach` too.
    Places,
    /// `status`, and with it the settings and the scope.
    Installation,
    /// Only what has to be written.
    Reports,
}

#[derive(PartialEq)]
pub struct Scope {
    pub collections: Vec<(Collection, Concern)>,
    /// The labels of Pods that the settings read. The others are not kept.
    pub label_keys: BTreeSet<String>,
    /// `None` if the cluster has neither.
    pub report_api: Option<ReportApi>,
    /// That of the installation, so that the watchers of two leave each other's reports alone.
    pub report_name: String,
    /// Whether its reports go when it stops.
    pub is_preview: bool,
}

impl Scope {
    pub async fn of(client: &Client, installed: &Installed, standing: &Standing, is_preview: bool) -> Result<Self> {
        let is_served = async |api_version: &str| {
            let found = cluster::find(client, &format!("/apis/{api_version}")).await;
            anyhow::Ok(found.context("cannot list the cluster's APIs")?.is_some())
        };
        let mut audited = BTreeMap::new();
        for (extent, concern) in [(Extent::Workloads(None), Concern::Workloads), (Extent::Nodes, Concern::Places)] {
            audited.extend(extent.lists().into_iter().map(|(collection, _)| (collection, concern)));
        }
        if !is_served("karpenter.sh/v1").await? {
            audited.retain(|collection, _| collection.kind != "NodePool");
        }

        let mut of_installation = vec![Collection::new("apiextensions.k8s.io", "CustomResourceDefinition", None)];
        for listed in &LISTED {
            let served = installed.stored.served.get(listed.kind).map(|version| format!("{}/{version}", listed.group));
            of_installation.extend(served.map(|api_version| Collection {
                api_version,
                kind: listed.kind,
                namespace: None,
            }));
        }
        for namespace in installed.found().own_namespaces() {
            let kinds = [("", "ConfigMap"), ("", "Service"), ("apps", "Deployment")];
            of_installation.extend(kinds.map(|(group, kind)| Collection::new(group, kind, Some(namespace))));
        }
        let mut collections = Vec::from_iter(audited);
        collections.extend(of_installation.into_iter().map(|collection| (collection, Concern::Installation)));

        let mut report_api = None;
        for api in ReportApi::ALL {
            // Under the other one, it deletes the reports from before the first was served.
            if is_served(api.api_version).await? {
                let collection = |kind| Collection { api_version: api.api_version.into(), kind, namespace: None };
                collections.extend(api.kinds.map(|kind| (collection(kind), Concern::Reports)));
                report_api = report_api.or(Some(api));
            }
        }
        let report_name = format!("{}{}", installed.found().name, if is_preview { "-preview" } else { "" });
        let settings = Vec::from_iter(standing.settings.iter().map(|it| it.policy.settings()));
        Ok(Self { collections, label_keys: label_keys(&settings), report_api, report_name, is_preview })
    }
}

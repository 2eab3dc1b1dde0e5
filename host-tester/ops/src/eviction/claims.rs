//! Keeps two runs from each taking a Pod of the same workload.
//!
//! A namespace has one Lease. Before a run takes a Ready Pod, it writes that Pod into the Lease as its workload's
//! claim. The write fails if the Lease has changed since before the run counted the Pods. While the claimed Pod runs,
//! any run may evict it, and none may take another.
//!
//! Nobody withdraws a claim, since a request for its Pod may still be on its way. It ends with the Pod, or with time.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use podfence_client::{self as cluster, Client, Method, json_request, status_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NAME: &str = "podfence-eviction";
const ANNOTATION: &str = "podfence/claims";
/// Well over the time for which a request can be on its way.
const LIFETIME: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize, Serialize)]
struct Claim {
    uid: String,
    /// In seconds since 1970.
    until: i64,
}

pub struct Claims {
    path: String,
    /// Null while there is no Lease.
    resource_version: Value,
    by_workload: BTreeMap<String, Claim>,
}

impl Claims {
    pub async fn read(client: &Client, namespace: &str) -> Result<Self> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{NAME}");
        let lease = cluster::find(client, &path).await.with_context(|| format!("cannot get Lease {NAME}"))?;
        let lease = lease.unwrap_or_default();
        let written = lease["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or_default();
        let mut by_workload: BTreeMap<_, Claim> = serde_json::from_str(written).unwrap_or_default();
        by_workload.retain(|_, claim| claim.until > Timestamp::now().as_second());
        Ok(Self { path, resource_version: lease["metadata"]["resourceVersion"].clone(), by_workload })
    }

    /// The uid of the Pod that some run has set out to evict.
    pub fn of(&self, workload: &str) -> Option<&str> {
        self.by_workload.get(workload).map(|claim| claim.uid.as_str())
    }

    /// False if another run has written since these were read.
    pub async fn claim(mut self, client: &Client, workload: &str, uid: &str) -> Result<bool> {
        let claim = Claim { uid: uid.into(), until: (Timestamp::now() + LIFETIME).as_second() };
        self.by_workload.insert(workload.into(), claim);
        let metadata = json!({
            "name": NAME,
            "resourceVersion": self.resource_version,
            "labels": {"app.kubernetes.io/managed-by": "podfence"},
            "annotations": {ANNOTATION: serde_json::to_string(&self.by_workload)?},
        });
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
        // PUT also creates a Lease, and unlike POST it lets a Role name the one that is allowed.
        match cluster::send_once(client, json_request(Method::PUT, &self.path, &lease)?).await {
            // Without a resourceVersion, a Lease that exists by now makes the request invalid.
            Err(error) if status_of(&error).is_some_and(|status| matches!(status.code, 409 | 422)) => Ok(false),
            other => other.map(|_| true).with_context(|| format!("cannot write Lease {NAME}")),
        }
    }
}

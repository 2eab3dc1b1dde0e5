//! Lets one `install` or `uninstall` run at a time.
//!
//! The holder renews a Lease. Another run watches it for its whole duration, so no clock has to agree with another, and
//! takes it over only if nothing renewed it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use podfence_client::{self as cluster, Client, Method, json_request, status_of};
use podfence_deploy::{
    Action, Change,
    object::{collection_of, path_of},
    record::{HOME, namespace_object},
};
use serde_json::{Value, json};

use super::write::{self, Mode};

const DURATION: Duration = Duration::from_secs(10);
const RENEW_AFTER: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(250);
const HELD: &str = "another podfence install or uninstall is running; wait until it ends";

pub struct Lock<'a> {
    client: &'a Client,
    /// As it was last written.
    lease: Value,
    renewed: Instant,
}

pub(super) fn lease() -> Value {
    let metadata =
        json!({"name": "podfence-install", "namespace": HOME, "labels": {"app.kubernetes.io/managed-by": "podfence"}});
    let spec = json!({"holderIdentity": super::stamp(), "leaseDurationSeconds": DURATION.as_secs()});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
}

impl<'a> Lock<'a> {
    pub async fn acquire(client: &'a Client) -> Result<Self> {
        let home = namespace_object(HOME);
        if cluster::find(client, &path_of(&home)).await?.is_none() {
            write::make(client, &Change { action: Action::Create, object: home }, Mode::Real).await?;
        }
        let mut lock = Self { client, lease: lease(), renewed: Instant::now() };
        let first = lock.stored_version().await?;
        let (mut latest, watched) = (first.clone(), Instant::now());
        while !latest.is_null() && watched.elapsed() < DURATION {
            tokio::time::sleep(POLL).await;
            latest = lock.stored_version().await?;
            if !latest.is_null() && latest != first {
                bail!(HELD);
            }
        }
        lock.lease["metadata"]["resourceVersion"] = latest;
        lock.write().await.map_err(|error| if is_a_conflict(&error) { anyhow::anyhow!(HELD) } else { error })?;
        Ok(lock)
    }

    /// To be called before each write, and while waiting. Fails if another run has taken over.
    pub async fn keep(&mut self) -> Result<()> {
        if self.renewed.elapsed() < RENEW_AFTER {
            return Ok(());
        }
        self.write().await.context("cannot renew the lock, which another run may have taken over")
    }

    /// If this fails, the Lease runs out.
    pub async fn release(self) {
        let options = json!({"preconditions": {"resourceVersion": self.lease["metadata"]["resourceVersion"]}});
        if let Ok(request) = json_request(Method::DELETE, &path_of(&self.lease), &options) {
            let _ = cluster::send(self.client, request).await;
        }
    }

    /// Null if nobody holds it.
    async fn stored_version(&self) -> Result<Value> {
        let stored = cluster::find(self.client, &path_of(&self.lease)).await.context("cannot read the lock")?;
        Ok(stored.unwrap_or_default()["metadata"]["resourceVersion"].take())
    }

    /// With the stored Lease's uid, a renewal cannot create one that has been deleted since.
    async fn write(&mut self) -> Result<()> {
        let started = Instant::now();
        self.lease["spec"]["renewTime"] = json!(MicroTime(Timestamp::now()));
        let request = if self.lease["metadata"]["resourceVersion"].is_null() {
            json_request(Method::POST, &collection_of(&self.lease), &self.lease)
        } else {
            json_request(Method::PUT, &path_of(&self.lease), &self.lease)
        };
        self.lease = serde_json::from_str(&cluster::send(self.client, request?).await?)?;
        self.renewed = started;
        Ok(())
    }
}

fn is_a_conflict(error: &anyhow::Error) -> bool {
    status_of(error).is_some_and(|status| status.code == 409)
}

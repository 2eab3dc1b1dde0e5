//! Whether podfence is being uninstalled.
//!
//! An API server may stop calling the mutating webhook a moment before it stops calling the validating one. The Pods
//! of that moment lack their edits, and must not be refused for it.

use std::{
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
use tokio::time::{sleep, timeout};

use super::versions::GRACE;

const PATIENCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);

pub struct Removal {
    mutating: Arc<Configuration>,
    validating: Arc<Configuration>,
}

impl Removal {
    pub fn watch(client: &Client, name: &str) -> Self {
        let watch = |kind| Configuration::watch(Api::all_with(client.clone(), &kind), name);
        Self {
            mutating: watch(ApiResource::erase::<MutatingWebhookConfiguration>(&())),
            validating: watch(ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
        }
    }

    /// Whether the mutating configuration is deleted, and the validating one is or is about to be.
    pub async fn is_under_way(&self) -> bool {
        let both_are_deleted = async {
            loop {
                match self.mutating.is_deleted().await {
                    Some(false) => return false,
                    Some(true) if self.validating.is_deleted().await == Some(true) => return true,
                    _ => sleep(Duration::from_millis(50)).await,
                }
            }
        };
        timeout(PATIENCE, both_are_deleted).await.unwrap_or(false)
    }
}

struct Configuration {
    api: Api<DynamicObject>,
    name: String,
    /// An uninstallation takes the server's rights too, but an open watch outlives them.
    seen_deleted: Mutex<Option<Instant>>,
}

impl Configuration {
    fn watch(api: Api<DynamicObject>, name: &str) -> Arc<Self> {
        let configuration = Arc::new(Self { api, name: name.into(), seen_deleted: Mutex::default() });
        tokio::spawn(configuration.clone().follow());
        configuration
    }

    async fn follow(self: Arc<Self>) {
        let by_name = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut events = pin!(watcher::watcher(self.api.clone(), by_name));
        while let Some(event) = events.next().await {
            let seen = match event {
                Ok(Event::Delete(_)) => Some(Instant::now()),
                Ok(Event::Apply(_) | Event::InitApply(_)) => None,
                Ok(Event::Init | Event::InitDone) => continue,
                Err(error) => {
                    tracing::debug!(%error, "cannot watch a webhook configuration");
                    sleep(RETRY).await;
                    continue;
                }
            };
            *self.seen_deleted.lock().unwrap_or_else(PoisonError::into_inner) = seen;
        }
    }

    /// `None` if that is not known. A request that fails, for lack of a right or otherwise, says nothing.
    async fn is_deleted(&self) -> Option<bool> {
        match self.api.get_opt(&self.name).await {
            Ok(found) => Some(found.is_none()),
            Err(_) => {
                let seen = *self.seen_deleted.lock().unwrap_or_else(PoisonError::into_inner);
                seen.filter(|seen| seen.elapsed() < GRACE).map(|_| true)
            }
        }
    }
}

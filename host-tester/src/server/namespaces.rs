//! Namespaces from a watch, with a live GET for whatever the watch cannot vouch for.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    runtime::watcher::{self, Event},
};
use podfence_policy::{Namespaces, internal::is_namespace_name};
use serde_json::json;
use tokio::runtime::Handle;

/// Within the module's time limit, so that a refusal gives this as its cause.
const GET_TIMEOUT: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_secs(2);

pub struct Cache {
    api: Api<Namespace>,
    runtime: Handle,
    /// `None` while the watch is broken: stale rules would admit what today's refuse.
    by_name: RwLock<Option<HashMap<String, String>>>,
    has_synced: AtomicBool,
}

impl Cache {
    pub fn watch(client: Client) -> Arc<Self> {
        let cache = Arc::new(Self {
            api: Api::all(client),
            runtime: Handle::current(),
            by_name: None.into(),
            has_synced: false.into(),
        });
        let watched = cache.clone();
        tokio::spawn(async move {
            loop {
                let error = watched.follow().await.err().map(|error| error.to_string());
                watched.update(|by_name| *by_name = None);
                tracing::warn!(error, "the watch of Namespaces broke; looking each one up until it is back");
                tokio::time::sleep(RETRY).await;
            }
        });
        cache
    }

    /// Stays true when the watch breaks: every replica would leave the Service at the same moment.
    pub fn has_synced(&self) -> bool {
        self.has_synced.load(Ordering::Relaxed)
    }

    pub fn is_current(&self) -> bool {
        self.by_name.read().is_ok_and(|by_name| by_name.is_some())
    }

    async fn follow(&self) -> Result<(), watcher::Error> {
        let mut events = pin!(watcher::watcher(self.api.clone(), watcher::Config::default()));
        let mut listed = HashMap::new();
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Init => self.update(|by_name| *by_name = None),
                Event::InitApply(namespace) => _ = listed.insert(namespace.name_any(), to_json(&namespace)),
                Event::InitDone => {
                    tracing::info!(count = listed.len(), "watching Namespaces");
                    self.update(|by_name| *by_name = Some(std::mem::take(&mut listed)));
                    self.has_synced.store(true, Ordering::Relaxed);
                }
                Event::Apply(namespace) => self.update(|by_name| {
                    by_name.iter_mut().for_each(|all| _ = all.insert(namespace.name_any(), to_json(&namespace)));
                }),
                Event::Delete(namespace) => {
                    self.update(|by_name| by_name.iter_mut().for_each(|all| _ = all.remove(&namespace.name_any())));
                }
            }
        }
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Option<HashMap<String, String>>)) {
        change(&mut self.by_name.write().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Namespaces for Cache {
    fn get(&self, name: &str) -> Result<String, String> {
        if let Some(cached) = self.by_name.read().ok().and_then(|by_name| by_name.as_ref()?.get(name).cloned()) {
            return Ok(cached);
        }
        // The name becomes part of a URL, and anyone who reaches this port can choose it.
        if !is_namespace_name(name) {
            return Err("that is not a valid name".into());
        }
        match self.runtime.block_on(async { tokio::time::timeout(GET_TIMEOUT, self.api.get_opt(name)).await }) {
            Ok(Ok(Some(namespace))) => Ok(to_json(&namespace)),
            Ok(Ok(None)) => Err("it was not found".into()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("the API server did not answer in time".into()),
        }
    }
}

fn to_json(namespace: &Namespace) -> String {
    let metadata =
        json!({"name": namespace.name_any(), "labels": namespace.labels(), "annotations": namespace.annotations()});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string()
}

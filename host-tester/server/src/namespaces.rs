//! Namespaces from a watch, with a live GET for whatever the watch cannot vouch for.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    runtime::watcher::{self, Event},
};
use podfence_policy::{Namespaces, kubernetes::is_namespace_name};
use serde_json::json;
use tokio::runtime::Handle;

use super::versions::GRACE;

/// Within the module's time limit, so that a refusal gives this as its cause.
pub const LOOKUP_TIMEOUT: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_secs(2);
/// The API server ends each watch after this many seconds, so a longer silence means that packets are lost.
const WATCH_SECONDS: u32 = 8;
pub const LONGEST_SILENCE: Duration = Duration::from_secs(12);
const MOST_EARLIER_STATES: usize = 8;

pub struct Cache {
    api: Api<Namespace>,
    runtime: Handle,
    by_name: RwLock<HashMap<String, States>>,
    /// False while the watch is broken: stale rules would admit what today's refuse.
    is_current: AtomicBool,
    has_synced: AtomicBool,
}

struct States {
    latest: String,
    /// Each with the moment at which it was replaced.
    earlier: Vec<(Instant, String)>,
}

impl Cache {
    /// `watching` must give up after `LONGEST_SILENCE`.
    pub fn watch(client: Client, watching: Client) -> Arc<Self> {
        let (by_name, is_current, has_synced) = Default::default();
        let cache =
            Arc::new(Self { api: Api::all(client), runtime: Handle::current(), by_name, is_current, has_synced });
        let watched = cache.clone();
        tokio::spawn(async move {
            loop {
                let error = watched.follow(Api::all(watching.clone())).await.err().map(|error| error.to_string());
                watched.is_current.store(false, Ordering::Relaxed);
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
        self.is_current.load(Ordering::Relaxed)
    }

    /// Those by which another replica may have mutated a Pod: recent ones, and one that the watch has yet to deliver.
    pub fn counted_states(&self, name: &str) -> Vec<String> {
        let mut counted = Vec::from_iter(self.fetch(name));
        if let Some(States { latest, earlier }) = self.by_name.read().unwrap_or_else(PoisonError::into_inner).get(name)
        {
            counted.extend(self.is_current().then(|| latest.clone()));
            counted.extend(earlier.iter().filter(|(replaced, _)| replaced.elapsed() < GRACE).map(|(_, it)| it.clone()));
        }
        counted.dedup();
        counted
    }

    async fn follow(&self, api: Api<Namespace>) -> Result<(), watcher::Error> {
        let mut events = pin!(watcher::watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)));
        let mut listed = HashSet::new();
        while let Some(event) = events.try_next().await? {
            let mut by_name = self.by_name.write().unwrap_or_else(PoisonError::into_inner);
            match event {
                Event::Init => self.is_current.store(false, Ordering::Relaxed),
                Event::InitApply(namespace) => {
                    listed.insert(namespace.name_any());
                    store(&mut by_name, &namespace);
                }
                Event::InitDone => {
                    tracing::info!(count = listed.len(), "watching Namespaces");
                    by_name.retain(|name, _| listed.remove(name));
                    self.is_current.store(true, Ordering::Relaxed);
                    self.has_synced.store(true, Ordering::Relaxed);
                }
                Event::Apply(namespace) => store(&mut by_name, &namespace),
                Event::Delete(namespace) => _ = by_name.remove(&namespace.name_any()),
            }
        }
        Ok(())
    }

    fn fetch(&self, name: &str) -> Result<String, String> {
        // The name becomes part of a URL, and anyone who reaches this port can choose it.
        if !is_namespace_name(name) {
            return Err("that is not a valid name".into());
        }
        match self.runtime.block_on(async { tokio::time::timeout(LOOKUP_TIMEOUT, self.api.get_opt(name)).await }) {
            Ok(Ok(Some(namespace))) => Ok(to_json(&namespace)),
            Ok(Ok(None)) => Err("it was not found".into()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("the API server did not answer in time".into()),
        }
    }
}

impl Namespaces for Cache {
    fn get(&self, name: &str) -> Result<String, String> {
        let cached = self.by_name.read().ok().and_then(|by_name| Some(by_name.get(name)?.latest.clone()));
        cached.filter(|_| self.is_current()).map_or_else(|| self.fetch(name), Ok)
    }
}

fn store(by_name: &mut HashMap<String, States>, namespace: &Namespace) {
    let new = to_json(namespace);
    let first = || States { latest: new.clone(), earlier: Vec::new() };
    let States { latest, earlier } = by_name.entry(namespace.name_any()).or_insert_with(first);
    if *latest != new {
        earlier.insert(0, (Instant::now(), std::mem::replace(latest, new)));
        earlier.retain(|(replaced, _)| replaced.elapsed() < GRACE);
        earlier.truncate(MOST_EARLIER_STATES);
    }
}

fn to_json(namespace: &Namespace) -> String {
    let metadata =
        json!({"name": namespace.name_any(), "labels": namespace.labels(), "annotations": namespace.annotations()});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string()
}

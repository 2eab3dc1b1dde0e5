//! The cluster's objects, kept current by one watch for each kind.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use podfence_client::{self as cluster, ApiError, Client, status_of};
use podfence_deploy::object::path_of;
use podfence_model::{json, text::one_line};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::scope::{Concern, Scope};
use crate::reader::{
    Collection, Snapshot,
    objects::text,
    reducer::{Reduced, Reducer},
    slim,
};

const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// The API server ends each watch after this many seconds, so a longer silence means that the connection has died.
const WATCH_SECONDS: u32 = 20;
/// The watcher's client must give up after this. Five seconds past the end of a watch, kube would reconnect in silence.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

/// By namespace and name.
type Objects = BTreeMap<(Box<str>, Box<str>), Reduced>;

pub struct Mirror {
    pub scope: Scope,
    state: Arc<Mutex<State>>,
    /// They end with it.
    _watches: JoinSet<()>,
}

struct State {
    reducer: Reducer,
    /// For each collection of the scope: its objects, or why they are not known just now.
    collections: Vec<Result<Objects, String>>,
    changed: BTreeSet<Concern>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mirror {
    pub fn start(client: &Client, scope: Scope) -> Self {
        let collections = scope.collections.iter().map(|_| Err("it is still listing the cluster".into())).collect();
        let reducer = Reducer::keeping(scope.label_keys.clone());
        let state = Arc::new(Mutex::new(State { reducer, collections, changed: BTreeSet::new() }));
        let mut watches = JoinSet::new();
        for (position, (collection, concern)) in scope.collections.iter().cloned().enumerate() {
            let watch = Watch { client: client.clone(), collection, concern, position, state: state.clone() };
            let config = watcher::Config::default().timeout(WATCH_SECONDS);
            match concern {
                Concern::Reports => watches
                    .spawn(watch.keep::<DynamicObject>(config.fields(&format!("metadata.name={}", scope.report_name)))),
                _ => watches.spawn(watch.keep::<Slim>(config)),
            };
        }
        Self { scope, state, _watches: watches }
    }

    /// What has changed since the last call, apart from reports.
    pub fn take_changes(&self) -> BTreeSet<Concern> {
        lock(&self.state).changed.extract_if(.., |concern| *concern != Concern::Reports).collect()
    }

    /// Whether one of the watcher's own has changed since the last call.
    pub fn take_changes_to_reports(&self) -> bool {
        lock(&self.state).changed.remove(&Concern::Reports)
    }

    /// Fails while a watch that a picture depends on is not current.
    pub fn check_sight(&self) -> Result<()> {
        self.each(|concern| concern != Concern::Reports, |_| ())
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let (mut objects, mut snapshot) = (Vec::new(), Snapshot::default());
        self.each(|concern| concern <= Concern::Places, |all| objects.extend(all.values().cloned()))?;
        lock(&self.state).reducer.forget_unused();
        objects.iter().try_for_each(|object| snapshot.insert(object))?;
        Ok(snapshot)
    }

    /// The watcher's own, by their paths.
    pub fn reports(&self) -> Result<BTreeMap<String, Value>> {
        let mut held = Vec::new();
        self.each(|concern| concern == Concern::Reports, |all| held.extend(all.values().cloned()))?;
        let parsed = held.iter().filter_map(|report| match report {
            Reduced::Other(text) => json::parse(text).ok(),
            _ => None,
        });
        Ok(parsed.map(|report| (path_of(&report), report)).collect())
    }

    /// All at one moment.
    fn each(&self, is_wanted: impl Fn(Concern) -> bool, mut visit: impl FnMut(&Objects)) -> Result<()> {
        for ((_, concern), objects) in self.scope.collections.iter().zip(&lock(&self.state).collections) {
            match objects {
                _ if !is_wanted(*concern) => {}
                Ok(objects) => visit(objects),
                Err(cause) => bail!("{cause}"),
            }
        }
        Ok(())
    }
}

struct Watch {
    client: Client,
    collection: Collection,
    concern: Concern,
    position: usize,
    state: Arc<Mutex<State>>,
}

impl Watch {
    /// kube's watcher does not say when it has recovered from an error. A new one does, once it has listed.
    async fn keep<K: Watched>(self, config: watcher::Config) {
        let mut pause = RETRY;
        loop {
            let Err(error) = self.follow::<K>(config.clone()).await else { continue };
            let cause = format!("cannot watch {}: {}", self.collection.resource(), one_line(&error));
            let was_current = self.replace(Err(cause)).is_ok();
            // A user who may list and not watch would otherwise list the cluster every few seconds.
            let is_refused = status_of(&error).is_some_and(ApiError::is_missing_right);
            pause = if was_current && !is_refused { RETRY } else { LONGEST_RETRY.min(pause * 3 / 2) };
            tokio::time::sleep(pause).await;
        }
    }

    async fn follow<K: Watched>(&self, config: watcher::Config) -> Result<()> {
        let Collection { api_version, kind, namespace } = &self.collection;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, kind),
            &self.collection.resource(),
        );
        let api = match namespace {
            Some(namespace) => Api::<K>::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let (mut events, mut listed) = (pin!(watcher::watcher(api, config)), Objects::new());
        while let Some(event) = events.try_next().await.map_err(explained)? {
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => _ = listed.insert(key_of(&object), self.reduce(object)?),
                Event::InitDone => _ = self.replace(Ok(std::mem::take(&mut listed))),
                Event::Apply(object) => self.set(key_of(&object), Some(self.reduce(object)?)),
                Event::Delete(object) => self.set(key_of(&object), None),
            }
        }
        Ok(())
    }

    fn reduce(&self, object: impl Watched) -> Result<Reduced> {
        if self.concern == Concern::Installation {
            return Ok(Reduced::Other(object.resource_version().unwrap_or_default().into()));
        }
        let mut object = object.into_json();
        // The items of a list do not say what they are.
        (object["apiVersion"], object["kind"]) =
            (self.collection.api_version.as_str().into(), self.collection.kind.into());
        lock(&self.state).reducer.reduce(object)
    }

    fn replace(&self, objects: Result<Objects, String>) -> Result<Objects, String> {
        let mut state = lock(&self.state);
        state.changed.extend(objects.is_ok().then_some(self.concern));
        std::mem::replace(&mut state.collections[self.position], objects)
    }

    /// Most updates, such as a Node's heartbeat, change nothing that is kept.
    fn set(&self, key: (Box<str>, Box<str>), new: Option<Reduced>) {
        let state = &mut *lock(&self.state);
        let Ok(objects) = &mut state.collections[self.position] else { return };
        let old = match &new {
            Some(new) => objects.insert(key, new.clone()),
            None => objects.remove(&key),
        };
        state.changed.extend((old != new).then_some(self.concern));
    }
}

fn explained(error: watcher::Error) -> anyhow::Error {
    use watcher::Error::{InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => cluster::explained(error),
        WatchError(status) => cluster::explained(kube::Error::Api(status)),
        NoResourceVersion => error.into(),
    }
}

fn key_of(object: &impl Watched) -> (Box<str>, Box<str>) {
    (object.namespace().unwrap_or_default().into(), object.name_any().into())
}

trait Watched:
    Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn into_json(self) -> Value;
}

impl Watched for DynamicObject {
    fn into_json(self) -> Value {
        json!(self)
    }
}

/// An object that loses what no audit reads while it is being parsed.
#[derive(Clone, Debug)]
struct Slim {
    metadata: ObjectMeta,
    json: Value,
}

impl Watched for Slim {
    fn into_json(self) -> Value {
        self.json
    }
}

impl<'de> Deserialize<'de> for Slim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = slim::read_object(deserializer)?;
        let [name, namespace, resource_version] =
            ["name", "namespace", "resourceVersion"].map(|key| Some(text(&json["metadata"][key])));
        Ok(Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl Resource for Slim {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

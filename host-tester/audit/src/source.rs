//! Where an audit's objects come from: an API server, or a dump.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read},
};

use anyhow::{Context, Result, ensure};
use kube::{api::ListParams, core::Request};
use podfence_client::{self as cluster, Client, status_of};
use podfence_policy::Workload;
use podfence_preview::{Text, documents, resource_of, text::count};
use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::{
    slim::{Objects, Sink},
    snapshot::Snapshot,
};

pub const RUNTIME_CLASSES: &str = "/apis/node.k8s.io/v1/runtimeclasses";
const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const PAGE: u32 = 500;
/// Times to start over when a list's continue token has expired.
const ATTEMPTS: usize = 3;

/// Is told a resource's name, and how many of it have been read.
pub type Progress<'a> = &'a dyn Fn(&str, usize);

/// All that could be read.
pub struct Loaded {
    /// The objects.
    pub snapshot: Snapshot,
    /// Whether the user may not list workloads or volumes.
    pub lacks_rights: bool,
    refused_lists: Vec<String>,
}

impl From<Snapshot> for Loaded {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshot, lacks_rights: false, refused_lists: Vec::new() }
    }
}

impl Loaded {
    /// What the user should know about what is missing. Fails if there is nothing to work on.
    pub fn notes(&self) -> Result<Vec<String>> {
        let (Snapshot { namespaces, nodes, pods, .. }, mut notes) = (&self.snapshot, self.refused_lists.clone());
        ensure!(
            !pods.is_empty() || namespaces.names().next().is_some(),
            "there is no Namespace or Pod to audit; make a dump with kubectl get ns,nodes,pods -A -o json"
        );
        let missing: BTreeSet<_> = self.snapshot.used_namespaces().filter(|name| !namespaces.contains(name)).collect();
        for name in missing {
            notes.push(format!("Namespace {name:?} is missing, so it counts as having no annotations or labels"));
        }
        let unplaced = pods.iter().filter(|pod| !pod.node.is_empty() && !nodes.contains_key(&pod.node)).count();
        if unplaced > 0 {
            let pods = count(unplaced, "Pod");
            notes.push(format!("the Nodes of {pods} are missing, so their placement is not checked"));
        }
        Ok(notes)
    }
}

/// The pages before an expired continue token are of another moment than those after it.
async fn starting_over<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match read().await {
            Err(error) if status_of(&error).is_some_and(|status| status.code == 410) => {}
            other => return other,
        }
    }
    read().await
}

/// Lists the Pods and workloads of `namespace` only, if that is given.
pub async fn read_cluster(
    client: &Client,
    empty: impl Fn() -> Snapshot,
    namespace: Option<&str>,
    progress: Progress<'_>,
) -> Result<Loaded> {
    starting_over(async || list_all(client, empty(), namespace, progress).await).await
}

/// Only the Namespaces and the Nodes, and what else the user may read that bears on where Pods can go.
pub async fn read_nodes(client: &Client, mut snapshot: Snapshot) -> Result<Snapshot> {
    for path in ["/api/v1/namespaces", "/api/v1/nodes", RUNTIME_CLASSES, NODE_POOLS] {
        let is_optional =
            |error: &_| path.starts_with("/apis/") && status_of(error).is_some_and(|it| matches!(it.code, 403 | 404));
        let objects = list_whole(client, path)
            .await
            .or_else(|error| if is_optional(&error) { Ok(Vec::new()) } else { Err(error) });
        objects?.into_iter().try_for_each(|object| snapshot.add(object))?;
    }
    Ok(snapshot)
}

/// Where the objects of a built-in kind are listed.
pub(crate) fn path_of(group: &str, kind: &str, namespace: Option<&str>) -> String {
    let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
    let scope = namespace.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    format!("{root}/v1/{scope}{}", resource_of(kind))
}

async fn list_all(
    client: &Client,
    mut snapshot: Snapshot,
    namespace: Option<&str>,
    progress: Progress<'_>,
) -> Result<Loaded> {
    let path_of = |(group, kind)| path_of(group, kind, namespace);
    let sink = &mut |object| snapshot.add(object);
    // Pods come before Namespaces and Nodes, so that none refers to one that is too new to be listed.
    for path in [&path_of(("", "Pod")), "/api/v1/namespaces", "/api/v1/nodes"] {
        list(client, path, sink, progress).await?;
    }

    let (mut refused_lists, mut lacks_rights) = (Vec::new(), false);
    let for_eviction =
        Workload::ALL.map(|it| (path_of(it.group_and_kind()), !matches!(it, Workload::Deployment | Workload::CronJob)));
    let others = [
        ("/api/v1/persistentvolumes".into(), true),
        (path_of(("", "PersistentVolumeClaim")), false),
        (RUNTIME_CLASSES.into(), false),
        (NODE_POOLS.into(), false),
    ];
    for (path, is_for_eviction) in for_eviction.into_iter().chain(others) {
        let Err(error) = list(client, &path, sink, progress).await else { continue };
        match status_of(&error).map(|status| status.code) {
            Some(403) => refused_lists.push(format!("{error}, so the audit goes without them")),
            // Karpenter is not installed.
            Some(404) => continue,
            _ => return Err(error),
        }
        lacks_rights |= is_for_eviction;
    }
    Ok(Loaded { snapshot, lacks_rights, refused_lists })
}

/// With only the fields that an audit needs.
pub async fn list_whole(client: &Client, path: &str) -> Result<Vec<Value>> {
    starting_over(async || {
        let mut objects = Vec::new();
        let mut keep = |object| {
            objects.push(object);
            Ok(())
        };
        list(client, path, &mut keep, &|_, _| ()).await.map(|()| objects)
    })
    .await
}

async fn list(client: &Client, path: &str, sink: &mut Sink<'_>, progress: Progress<'_>) -> Result<()> {
    let resource = path.rsplit('/').next().unwrap_or(path);
    let (mut page, mut read) = (ListParams::default().limit(PAGE), 0);
    loop {
        let body = cluster::send(client, Request::new(path).list(&page)?).await;
        let body = body.with_context(|| format!("cannot list {resource}"))?;
        let mut counted = |object| {
            read += 1;
            sink(object)
        };
        page.continue_token = Objects(&mut counted).deserialize(&mut serde_json::Deserializer::from_str(&body))?;
        progress(resource, read);
        if page.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// JSON in UTF-8 is streamed; anything else is read whole.
pub fn read_dump(name: &str, dump: Box<dyn Read>, snapshot: &mut Snapshot) -> Result<()> {
    let (mut reader, sink) = (BufReader::with_capacity(1 << 20, dump), &mut |object| snapshot.add(object));
    let start = reader.fill_buf().with_context(|| format!("cannot read {name}"))?;
    let broken = || format!("{name} is not a whole dump from kubectl get");
    if matches!(start.trim_ascii_start(), [b'{', 1..=255, ..]) {
        let mut parser = serde_json::Deserializer::from_reader(reader);
        loop {
            Objects(sink).deserialize(&mut parser).with_context(broken)?;
            if parser.end().is_ok() {
                return Ok(());
            }
        }
    }
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    let text = Text::decode(name.into(), &bytes)?;
    documents(&text.content).try_for_each(|document| {
        Objects(sink).deserialize(document.map_err(|problem| text.error(problem))?.value).map(drop).with_context(broken)
    })
}

//! Where an audit's objects come from: an API server, or a dump.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use kube::{Client, api::ListParams, core::Request};
use podfence_policy::Workload;
use podfence_preview::{documents, resource_of};
use serde::de::DeserializeSeed;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::{
    slim::{Objects, Sink},
    snapshot::Snapshot,
};
use crate::{
    cluster::{self, ClusterArgs, Connection, status_of},
    diagnostic::count,
    files::{self, Text},
    folders,
};

const PAGE: u32 = 500;
/// Times to start over when a list's continue token has expired.
const ATTEMPTS: usize = 3;

/// Where a command gets a cluster's objects from.
#[derive(clap::Args)]
pub struct Source {
    /// Dumps from `kubectl get ns,nodes,pods,pv,deploy,rs,sts,ds,cj,jobs,rc,runtimeclass -A -o json`, or `-`;
    /// without any, the live cluster
    #[arg(value_name = "DUMP", conflicts_with_all = ["kubeconfig", "context"])]
    pub dumps: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub struct Loaded {
    pub snapshot: Snapshot,
    pub connection: Option<Connection>,
    /// Whether the user may not list workloads or volumes.
    pub lacks_rights: bool,
    /// What the user should know about what is missing.
    pub notes: Vec<String>,
}

impl Source {
    /// Of a live cluster, lists the Pods and workloads of `namespace` only, if that is given.
    pub fn load(&self, empty: impl Fn() -> Snapshot, namespace: Option<&str>, threads: &Runtime) -> Result<Loaded> {
        let mut loaded = Loaded { snapshot: empty(), connection: None, lacks_rights: false, notes: Vec::new() };
        if self.dumps.is_empty() {
            let connection = threads.block_on(self.cluster.connect())?;
            loaded = threads.block_on(starting_over(async || read_cluster(&connection, empty(), namespace).await))?;
            loaded.connection = Some(connection);
        }
        for dump in self.dumps.iter().flat_map(|path| folders::expand(path)) {
            read_dump(&dump?, &mut |object| loaded.snapshot.add(object))?;
        }

        let Snapshot { namespaces, nodes, pods, .. } = &loaded.snapshot;
        ensure!(
            !pods.is_empty() || namespaces.names().next().is_some(),
            "there is no Namespace or Pod to audit; make a dump with kubectl get ns,nodes,pods -A -o json"
        );
        let missing: BTreeSet<_> =
            loaded.snapshot.used_namespaces().filter(|name| !namespaces.contains(name)).collect();
        for name in missing {
            loaded
                .notes
                .push(format!("Namespace {name:?} is missing, so it counts as having no annotations or labels"));
        }
        let unplaced = pods.iter().filter(|pod| !pod.node.is_empty() && !nodes.contains_key(&pod.node)).count();
        if unplaced > 0 {
            let pods = count(unplaced, "Pod");
            loaded.notes.push(format!("the Nodes of {pods} are missing, so their placement is not checked"));
        }
        Ok(loaded)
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

async fn read_cluster(
    Connection { client, .. }: &Connection,
    mut snapshot: Snapshot,
    namespace: Option<&str>,
) -> Result<Loaded> {
    let scope = namespace.map(|name| format!("namespaces/{name}/")).unwrap_or_default();
    let path_of = |workload: Workload| match workload.group_and_kind() {
        ("", kind) => format!("/api/v1/{scope}{}", resource_of(kind)),
        (group, kind) => format!("/apis/{group}/v1/{scope}{}", resource_of(kind)),
    };
    let sink = &mut |object| snapshot.add(object);
    // Pods come before Namespaces and Nodes, so that none refers to one that is too new to be listed.
    for path in [&format!("/api/v1/{scope}pods"), "/api/v1/namespaces", "/api/v1/nodes"] {
        list(client, path, sink).await?;
    }

    let (mut notes, mut lacks_rights) = (Vec::new(), false);
    let for_eviction = Workload::ALL.map(|it| (path_of(it), !matches!(it, Workload::Deployment | Workload::CronJob)));
    let others = [
        ("/api/v1/persistentvolumes".into(), true),
        ("/apis/node.k8s.io/v1/runtimeclasses".into(), false),
        ("/apis/karpenter.sh/v1/nodepools".into(), false),
    ];
    for (path, is_for_eviction) in for_eviction.into_iter().chain(others) {
        let Err(error) = list(client, &path, sink).await else { continue };
        match status_of(&error).map(|status| status.code) {
            Some(403) => notes.push(format!("{error}, so the audit goes without them")),
            // Karpenter is not installed.
            Some(404) => continue,
            _ => return Err(error),
        }
        lacks_rights |= is_for_eviction;
    }
    Ok(Loaded { snapshot, connection: None, lacks_rights, notes })
}

pub fn namespaces_of(cluster: &ClusterArgs) -> Result<Vec<Value>> {
    cluster::block_on(async { list_whole(&cluster.connect().await?.client, "/api/v1/namespaces").await })?
}

/// With only the fields that an audit needs.
pub async fn list_whole(client: &Client, path: &str) -> Result<Vec<Value>> {
    starting_over(async || {
        let mut objects = Vec::new();
        let mut keep = |object| {
            objects.push(object);
            Ok(())
        };
        list(client, path, &mut keep).await.map(|()| objects)
    })
    .await
}

async fn list(client: &Client, path: &str, sink: &mut Sink<'_>) -> Result<()> {
    let resource = path.rsplit('/').next().unwrap_or(path);
    // indicatif draws only on a terminal.
    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}: {human_pos}")?);
    progress.set_message(format!("listing {resource}"));
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let body = cluster::send(client, Request::new(path).list(&page)?).await;
        let body = body.with_context(|| format!("cannot list {resource}"))?;
        let mut counted = |object| {
            progress.inc(1);
            sink(object)
        };
        page.continue_token = Objects(&mut counted).deserialize(&mut serde_json::Deserializer::from_str(&body))?;
        if page.continue_token.is_none() {
            progress.finish_and_clear();
            return Ok(());
        }
    }
}

/// JSON in UTF-8 is streamed; anything else is read whole.
fn read_dump(path: &Path, sink: &mut Sink) -> Result<()> {
    let name = files::name(path);
    let mut reader = BufReader::with_capacity(1 << 20, files::open(path)?);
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
    let text = Text::decode(name.clone(), &bytes)?;
    documents(&text.content).try_for_each(|document| {
        Objects(sink).deserialize(document.map_err(|problem| text.error(problem))?.value).map(drop).with_context(broken)
    })
}

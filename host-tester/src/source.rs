//! Where a command gets a cluster's objects from: an API server, or dumps.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use podfence_audit::{Loaded, Snapshot, source};
use podfence_client::{ClusterRights, Connection, status_of};
use podfence_preview::{SharedAuthorizer, User, model::Surroundings};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{files, folders, options::ClusterArgs, terminal};

#[derive(clap::Args)]
pub struct Source {
    /// Dumps from `kubectl get ns,nodes,pods,pv,pvc,deploy,rs,sts,ds,cj,jobs,rc,runtimeclass -A -o json`, or `-`;
    /// without any, the live cluster
    #[arg(value_name = "DUMP", conflicts_with_all = ["kubeconfig", "context"])]
    dumps: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Source {
    /// Of a live cluster, lists the Pods and workloads of `namespace` only, if that is given.
    pub fn load(
        &self,
        empty: impl Fn() -> Snapshot,
        namespace: Option<&str>,
        threads: &Runtime,
    ) -> Result<(Loaded, Option<Connection>)> {
        let (mut loaded, mut connection) = (Loaded::from(empty()), None);
        if self.dumps.is_empty() {
            let Connection { client, .. } = connection.insert(threads.block_on(self.cluster.target().connect())?);
            // indicatif draws only on a terminal.
            let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}")?);
            let progress = |resource: &str, count| bar.set_message(format!("listing {resource}: {count}"));
            loaded = threads.block_on(source::read_cluster(client, empty, namespace, &progress))?;
            bar.finish_and_clear();
        }
        self.read_dumps(&mut loaded.snapshot)?;
        loaded.notes()?.iter().for_each(|note| terminal::note(note));
        Ok((loaded, connection))
    }

    /// Of a live cluster, lists no Pods or workloads.
    pub fn load_nodes(&self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        if self.dumps.is_empty() {
            let job = async { source::read_nodes(&self.cluster.target().connect().await?.client, snapshot).await };
            return podfence_client::block_on(job)?;
        }
        self.read_dumps(&mut snapshot).map(|()| snapshot)
    }

    fn read_dumps(&self, snapshot: &mut Snapshot) -> Result<()> {
        for dump in self.dumps.iter().flat_map(|path| folders::expand(path)) {
            let dump = dump?;
            source::read_dump(&files::name(&dump), files::open(&dump)?, snapshot)?;
        }
        Ok(())
    }
}

pub fn namespaces_of(cluster: &ClusterArgs) -> Result<Vec<Value>> {
    list(cluster, "/api/v1/namespaces")
}

/// Those of `user`, or else of whoever the kubeconfig logs in as. They can be asked for as long as `threads` last.
pub fn rights_in(cluster: &ClusterArgs, user: Option<&User>, threads: &Runtime) -> Result<SharedAuthorizer> {
    const PATIENCE: Duration = Duration::from_secs(30);
    let client = threads.block_on(cluster.target().connect())?.client;
    let user = user.map(|user| json!(user));
    Ok(Arc::new(ClusterRights { client, runtime: threads.handle().clone(), user, patience: PATIENCE }))
}

/// Those that `surroundings` lacks. Without the right to list them, a Pod that names one gets a note.
pub fn add_runtime_classes(cluster: &ClusterArgs, surroundings: &mut Surroundings) -> Result<()> {
    let classes = match list(cluster, source::RUNTIME_CLASSES) {
        Err(error) if status_of(&error).is_some_and(|status| status.code == 403) => Vec::new(),
        other => other?,
    };
    for class in classes {
        if !surroundings.has_runtime_class(class["metadata"]["name"].as_str().unwrap_or_default()) {
            surroundings.add(&class, "").map_err(Error::msg)?;
        }
    }
    Ok(())
}

fn list(cluster: &ClusterArgs, path: &str) -> Result<Vec<Value>> {
    podfence_client::block_on(async { source::list_whole(&cluster.target().connect().await?.client, path).await })?
}

//! Where a command gets a cluster's objects from: an API server, or dumps.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use podfence_audit::{Loaded, Snapshot, source};
use podfence_client::Connection;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::{files, folders, options::ClusterArgs, terminal};

#[derive(clap::Args)]
pub struct Source {
    /// Dumps from `kubectl get ns,nodes,pods,pv,deploy,rs,sts,ds,cj,jobs,rc,runtimeclass -A -o json`, or `-`;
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
        for dump in self.dumps.iter().flat_map(|path| folders::expand(path)) {
            let dump = dump?;
            source::read_dump(&files::name(&dump), files::open(&dump)?, &mut loaded.snapshot)?;
        }
        loaded.notes()?.iter().for_each(|note| terminal::note(note));
        Ok((loaded, connection))
    }
}

pub fn namespaces_of(cluster: &ClusterArgs) -> Result<Vec<Value>> {
    let list = async { source::list_whole(&cluster.target().connect().await?.client, "/api/v1/namespaces").await };
    podfence_client::block_on(list)?
}

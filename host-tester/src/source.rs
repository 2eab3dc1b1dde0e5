//! Where a command gets a cluster's objects from: an API server, or dumps.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use podfence_client::{Client, ClusterRights, Connection};
use podfence_model::{SharedAuthorizer, User};
use podfence_ops::{
    dry_runs::DryRuns,
    installed::Installed,
    reader::{self, Collector, Dumps, Extent, Loaded, Snapshot},
};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    files, folders,
    options::{ClusterArgs, SettingsArgs},
    terminal,
};

/// A live cluster, for commands that are otherwise sequential.
pub struct Cluster {
    pub client: Client,
    /// The API server's address.
    pub url: String,
    threads: Runtime,
}

impl Cluster {
    pub fn connect(args: &ClusterArgs) -> Result<Self> {
        Self::connect_with_patience(args, podfence_client::USUAL_PATIENCE)
    }

    pub fn connect_with_patience(args: &ClusterArgs, silence: Duration) -> Result<Self> {
        let threads = podfence_client::runtime()?;
        let Connection { client, url } = threads.block_on(args.target().connect_with_patience(silence))?;
        Ok(Self { client, url, threads })
    }

    pub fn block_on<F: Future>(&self, job: F) -> F::Output {
        self.threads.block_on(job)
    }

    pub fn read<C: Collector>(&self, extent: Extent, empty: impl Fn() -> C) -> Result<Loaded<C>> {
        // indicatif draws only on a terminal.
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}")?);
        let progress = |resource: &str, count| bar.set_message(format!("listing {resource}: {count}"));
        let loaded = self.block_on(reader::read_cluster(&self.client, extent, empty, &progress));
        bar.finish_and_clear();
        loaded
    }

    pub fn installed(&self, name: Option<&str>) -> Result<Installed> {
        self.block_on(Installed::read(&self.client, name))
    }

    /// For a user who may not read the Namespaces, `more`, or else the settings that would be needed. It can be used for
    /// as long as `self` lasts.
    pub fn dry_runs_in_place_of(&self, settings: &SettingsArgs, more: &[(&str, &str)]) -> Result<Option<DryRuns>> {
        let dry_runs = DryRuns { client: self.client.clone(), runtime: self.threads.handle().clone() };
        let mut needed = [&[("", "namespaces")], more].concat();
        needed
            .extend((!settings.is_given()).then_some(("admissionregistration.k8s.io", "validatingadmissionpolicies")));
        let dry_runs = dry_runs.are_needed(&needed)?.then_some(dry_runs);
        if dry_runs.is_some() && settings.is_given() {
            terminal::note(
                "with your rights the cluster can only be asked about the settings in force, so yours are not used",
            );
        }
        Ok(dry_runs)
    }

    /// Those of `user`, or else of whoever the kubeconfig logs in as. They can be asked for as long as `self` lasts.
    pub fn rights_of(&self, user: Option<&User>) -> SharedAuthorizer {
        const PATIENCE: Duration = Duration::from_secs(30);
        let (client, runtime) = (self.client.clone(), self.threads.handle().clone());
        Arc::new(ClusterRights { client, runtime, user: user.map(|user| json!(user)), patience: PATIENCE })
    }
}

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Dumps from `kubectl get ns,nodes,pods,pv,pvc,sc,deploy,rs,sts,ds,cj,jobs,rc,runtimeclass -A -o json
    /// --show-managed-fields`, or `-`; without any, the live cluster
    #[arg(value_name = "DUMP", conflicts_with_all = ["kubeconfig", "context"])]
    dumps: Vec<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

pub struct Source<'a> {
    dumps: &'a [PathBuf],
    /// `None` if there are dumps.
    pub cluster: Option<Cluster>,
}

impl SourceArgs {
    pub fn open(&self) -> Result<Source<'_>> {
        let cluster = self.dumps.is_empty().then(|| Cluster::connect(&self.cluster)).transpose()?;
        Ok(Source { dumps: &self.dumps, cluster })
    }
}

impl Source<'_> {
    /// Dumps are read whole, whatever the `extent`.
    pub fn read(&self, extent: Extent, empty: impl Fn() -> Snapshot) -> Result<Loaded> {
        let loaded = match &self.cluster {
            Some(cluster) => cluster.read(extent, empty)?,
            None => self.read_dumps(empty())?.into(),
        };
        if matches!(extent, Extent::Workloads(_)) {
            loaded.notes()?.iter().for_each(|note| terminal::note(note));
        }
        Ok(loaded)
    }

    fn read_dumps(&self, snapshot: Snapshot) -> Result<Snapshot> {
        let mut dumps = Dumps::new(snapshot);
        for file in self.dumps.iter().flat_map(|path| folders::expand(path)) {
            let file = file?;
            // It need not say its kind.
            if !folders::is_kustomization(&file) {
                dumps.read(&files::name(&file), files::open(&file)?)?;
            }
        }
        dumps.finish()
    }
}

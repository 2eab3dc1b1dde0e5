//! `podfence audit`

mod text;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use kube::Client;
use podfence_policy::settings::Patterns;
use serde::Serialize;
use tokio::runtime::Runtime;

use crate::{
    Exit,
    audit::{
        Audit, Excepted, Finding, Results,
        eviction::{self, Eviction, Status},
        snapshot::{SYSTEM_NAMESPACES, Snapshot},
        source,
    },
    cluster::{self, ClusterArgs},
    files,
    options::{ModuleArgs, SettingsArgs},
    terminal::{self, FAINT, PLAIN, Page, STRONG, count},
};

#[derive(clap::Args)]
pub struct Args {
    /// Dumps from `kubectl get ns,nodes,pods,pv,rs,sts,ds,jobs,rc -A -o json`, or `-`; without any, the live cluster
    #[arg(value_name = "DUMP", conflicts_with_all = ["kubeconfig", "context", "evict"])]
    dumps: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// `json` lists every Pod and Node by name
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    module: ModuleArgs,

    /// Evict the Pods that are on a wrong Node and can come back on a right one
    #[arg(long, help_heading = "Eviction")]
    evict: bool,
    /// Do not ask for a confirmation
    #[arg(short, long, requires = "evict", help_heading = "Eviction")]
    yes: bool,
    /// Evict no more Pods than this
    #[arg(long, value_name = "N", default_value = "10", help_heading = "Eviction")]
    max_evictions: usize,
    /// Evict nothing in these namespaces (`*` is a wildcard); their Pods are still reported
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Eviction")]
    exclude_namespace: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Report {
    findings: Vec<Finding>,
    excepted: Vec<Excepted>,
    evictions: Vec<Eviction>,
    summary: Summary,
}

#[derive(Serialize)]
struct Summary {
    namespaces: usize,
    nodes: usize,
    pods: usize,
    findings: usize,
    misplaced: usize,
    evicted: usize,
    engine: String,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let settings = self.settings.load()?;
        let runtime = self.module.load()?;
        let engine = runtime.with_settings(&settings.without_warning_exceptions())?;
        let threads = cluster::runtime()?;
        let (snapshot, client) = self.read(Snapshot::new(settings.policy.settings()), &threads)?;

        let audit = Audit::new(&snapshot, &settings.policy, &engine)?;
        let Results { findings, excepted, misplaced } = audit.run()?;
        if self.output == Format::Text {
            text::findings(&findings).print()?;
            text::excepted(&excepted).print()?;
        }
        for name in
            SYSTEM_NAMESPACES.into_iter().filter(|name| findings.iter().any(|it| it.namespace.as_deref() == Some(name)))
        {
            terminal::note(&format!(
                "if your manifests leave {name} out, as they do by default, list it in exempt.namespaces too"
            ));
        }
        let mut evictions = Vec::new();
        if let Some(client) = client.filter(|_| self.evict) {
            evictions = threads.block_on(eviction::plan(
                &audit,
                &client,
                &misplaced,
                &self.excluded(&snapshot),
                self.max_evictions,
            ))?;
            self.evict(&client, &threads, &mut evictions)?;
        }

        let with = |status| evictions.iter().filter(|eviction| eviction.status == status).count();
        // A Node may have been deleted a moment ago; a dump without any would pass for a clean cluster.
        let lacks_nodes = snapshot.nodes.is_empty() && snapshot.pods.iter().any(|pod| !pod.node.is_empty());
        let exit =
            Exit::from_counts(findings.len(), with(Status::Failed) + with(Status::Planned) + usize::from(lacks_nodes));
        let summary = Summary {
            namespaces: snapshot.namespaces.names().count(),
            nodes: snapshot.nodes.len(),
            pods: snapshot.pods.len(),
            findings: findings.len(),
            misplaced: misplaced.len(),
            evicted: with(Status::Evicted),
            engine: runtime.name(),
        };
        match self.output {
            Format::Text => self.summary_line(&summary).print(),
            Format::Json => terminal::print_json(&Report { findings, excepted, evictions, summary }),
        }?;
        Ok(exit)
    }

    fn read(&self, mut snapshot: Snapshot, threads: &Runtime) -> Result<(Snapshot, Option<Client>)> {
        let mut add = |object| snapshot.add(object);
        let client = self.dumps.is_empty().then(|| threads.block_on(self.cluster.connect())).transpose()?;
        if let Some(client) = &client {
            let forbidden = threads.block_on(source::read_cluster(client, &mut add))?;
            forbidden.iter().for_each(|error| terminal::note(&format!("{error}, so the audit goes without them")));
            ensure!(
                forbidden.is_empty() || !self.evict,
                "--evict needs to list workloads and volumes, to know that a Pod can come back"
            );
        }
        for dump in self.dumps.iter().flat_map(|path| files::expand(path)) {
            source::read_dump(&dump?, &mut add)?;
        }

        let is_empty = snapshot.pods.is_empty() && snapshot.namespaces.names().next().is_none();
        ensure!(
            !is_empty,
            "there is no Namespace or Pod to audit; make a dump with kubectl get ns,nodes,pods -A -o json"
        );
        let used: BTreeSet<_> = snapshot.pods.iter().map(|pod| &pod.namespace).collect();
        for name in used.into_iter().filter(|name| !snapshot.namespaces.contains(name)) {
            terminal::note(&format!("Namespace {name:?} is missing, so it counts as having no annotations or labels"));
        }
        let unplaced =
            snapshot.pods.iter().filter(|pod| !pod.node.is_empty() && !snapshot.nodes.contains_key(&pod.node)).count();
        if unplaced > 0 {
            terminal::note(&format!(
                "the Nodes of {} are missing, so their placement is not checked",
                count(unplaced, "Pod")
            ));
        }
        Ok((snapshot, client))
    }

    /// A typo here would evict what was meant to be protected, so it is pointed out.
    fn excluded(&self, snapshot: &Snapshot) -> Patterns {
        let patterns: Vec<_> = self.exclude_namespace.iter().map(|pattern| pattern.trim().to_owned()).collect();
        for pattern in &patterns {
            let alone = Patterns(vec![pattern.clone()]);
            if !snapshot.namespaces.names().any(|name| alone.matches(name)) {
                terminal::note(&format!("--exclude-namespace {pattern:?} matches no namespace"));
            }
        }
        Patterns(patterns)
    }

    fn evict(&self, client: &Client, threads: &Runtime, plan: &mut [Eviction]) -> Result<()> {
        let show = |page: Page| match self.output {
            Format::Text => page.print(),
            Format::Json => {
                page.print_to_stderr();
                Ok(())
            }
        };
        show(text::evictions("plan", plan.iter()))?;
        let planned: Vec<_> = (0..plan.len()).filter(|index| plan[*index].status == Status::Planned).collect();
        if planned.is_empty() {
            return Ok(());
        }
        match if self.yes { Some(true) } else { confirm(&format!("Evict {}? [y/N]", count(planned.len(), "Pod"))) } {
            Some(true) => threads.block_on(eviction::carry_out(client, plan))?,
            Some(false) => planned.iter().for_each(|index| {
                (plan[*index].status, plan[*index].reason) =
                    (Status::Stayed, Some("the plan was not confirmed".into()));
            }),
            None => {
                terminal::error(&anyhow::anyhow!("nothing was evicted: confirm the plan, or pass --yes"));
                return Ok(());
            }
        }
        show(text::evictions("result", planned.iter().map(|index| &plan[*index])))
    }

    fn summary_line(&self, summary: &Summary) -> Page {
        let Summary { namespaces, nodes, pods, findings, misplaced, evicted, engine } = summary;
        let seen = format!("{}, {}, {}: ", count(*pods, "Pod"), count(*nodes, "Node"), count(*namespaces, "namespace"));
        let evicted = if self.evict { format!(", {evicted} evicted") } else { String::new() };
        let found = format!("{}, {} on a wrong Node{evicted}", count(*findings, "finding"), count(*misplaced, "Pod"));
        let mut page = Page::default();
        page.line(&[(PLAIN, &seen), (STRONG, &found), (FAINT, &format!("  ({engine})"))]);
        page
    }
}

/// `None` if there is nobody to answer.
fn confirm(question: &str) -> Option<bool> {
    eprint!("{question} ");
    let answer = std::io::stdin().lines().next().and_then(Result::ok);
    if answer.is_none() {
        eprintln!();
    }
    answer.map(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

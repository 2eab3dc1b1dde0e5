//! `podfence audit`

mod evict;
pub mod text;
mod watch;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use k8s_openapi::jiff::Timestamp;
use podfence_input::yaml;
use podfence_ops::{
    audit::{
        Audit, Excepted, Finding, Kind, Results, Unchecked,
        report::{self, ReportApi},
    },
    eviction::{Eviction, Status},
    reader::{Extent, Need, SERVER_NAMESPACES, Snapshot},
    verify::{self, Verification},
};
use podfence_policy::settings::Patterns;
use serde::Serialize;

use self::evict::Evictions;
use crate::{
    Exit,
    options::{ModuleArgs, SettingsArgs},
    source::SourceArgs,
    terminal::{self, Page},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Audit only these namespaces (`*` is a wildcard)
    #[arg(short, long, value_name = "PATTERNS", value_delimiter = ',')]
    namespace: Option<Vec<String>>,
    /// Leave out findings of these types
    #[arg(long, value_name = "TYPES", value_parser = finding_type(), value_delimiter = ',')]
    ignore: Vec<Kind>,
    /// Check that the cluster enforces these settings: compare what is installed, and probe each rule by a dry run
    #[arg(long, conflicts_with = "dumps")]
    verify: bool,
    /// `json` lists every Pod and Node by name; `policyreport` prints wgpolicyk8s.io reports to apply
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    module: ModuleArgs,
    #[command(flatten, next_help_heading = "Eviction")]
    eviction: evict::Args,
    #[command(flatten, next_help_heading = "Watching")]
    watch: watch::Args,
}

fn finding_type() -> impl TypedValueParser<Value = Kind> {
    let names = Kind::ALL.iter().map(|kind| PossibleValue::new(kind.name()).help(kind.meaning()));
    PossibleValuesParser::new(names)
        .try_map(|name| Kind::ALL.iter().copied().find(|kind| kind.name() == name).ok_or("unknown"))
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Policyreport,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    time: String,
    /// The API server's address. A dump has none.
    cluster: Option<String>,
    /// Whose settings they are.
    settings_origin: String,
    settings_digest: String,
    /// Sorted by namespace and workload.
    findings: Vec<Finding>,
    excepted: Vec<Excepted>,
    unchecked: Vec<Unchecked>,
    evictions: Vec<Eviction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verification: Option<Verification>,
    summary: Summary,
}

#[derive(Serialize)]
struct Summary {
    namespaces: usize,
    nodes: usize,
    pods: usize,
    findings: usize,
    unchecked: usize,
    misplaced: usize,
    evicted: usize,
    /// To enforce.
    ready: bool,
    engine: String,
}

impl Report {
    /// Every namespace gets one, so that applying them also clears the findings that are gone.
    fn policy_reports(&self, namespaces: &[&str], time: Timestamp) -> Vec<serde_json::Value> {
        let unverified = self.verification.as_ref().map_or(&[][..], |it| &it.unverified);
        let entries = report::entries(&self.findings, &self.excepted, &self.unchecked, unverified);
        let mut grouped = report::by_namespace(&entries);
        namespaces.iter().copied().map(Some).chain([None]).for_each(|name| _ = grouped.entry(name).or_default());
        grouped
            .iter()
            .map(|(name, entries)| ReportApi::WORKING_GROUP.report("podfence", *name, entries, time))
            .collect()
    }
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        if self.watch.watch {
            ensure!(self.output != Format::Policyreport, "--watch writes the reports itself; use -o text or -o json");
            let settings = self.settings.is_given().then(|| self.settings.load()).transpose()?;
            return self.watch.run(&self.source.cluster, settings, self.ignore, self.output == Format::Json);
        }
        let source = self.source.open()?;
        let (cluster, runtime) = (source.cluster.as_ref(), self.module.load()?);
        let (settings, settings_origin) = self.settings.load_or_installed(cluster)?;
        let engine = runtime.with_settings(&settings.without_warning_exceptions())?;
        let now = Timestamp::from_second(Timestamp::now().as_second())?;
        let loaded = source.read(Extent::Workloads(None), || Snapshot::new(&[settings.policy.settings()]))?;
        ensure!(
            loaded.missing_right(Need::ForEviction).is_none() || !self.eviction.evict,
            "--evict needs to list workloads and volumes, to know that a Pod can come back"
        );
        let snapshot = loaded.objects;
        let only = self.namespace.as_deref().map(|patterns| patterns_of("--namespace", patterns, &snapshot));
        let is_chosen = |name: &&str| only.as_ref().is_none_or(|only| only.matches(name));
        let chosen: Vec<_> = snapshot.namespaces.names().filter(is_chosen).collect();
        ensure!(only.is_none() || !chosen.is_empty(), "there is no namespace to audit");

        let audit = Audit::new(&snapshot, &settings.policy, &engine, only.as_ref())?;
        let Results { mut findings, excepted, unchecked, mut misplaced } = audit.run()?;
        text::notes_on(&unchecked).iter().for_each(|note| terminal::note(note));
        let mut verification = None;
        if let Some(cluster) = cluster.filter(|_| self.verify) {
            let deployed = runtime.with_settings(&settings.in_phase("mutate"))?;
            let (unenforced, extent) = cluster.block_on(verify::run(&audit, &settings, &deployed, &cluster.client))?;
            findings.extend(unenforced);
            text::notes_on_verification(&extent).iter().for_each(|note| terminal::note(note));
            verification = Some(extent);
        }
        let is_unverified = verification.as_ref().is_some_and(|it| !it.unverified.is_empty());
        // A Node may have been deleted a moment ago; a dump without any would pass for a clean cluster.
        let lacks_nodes = snapshot.nodes.is_empty() && snapshot.pods().any(|pod| !pod.node.is_empty());
        let not_ready = text::reasons_not_to_enforce(&findings, unchecked.len() + usize::from(lacks_nodes));
        findings.retain(|finding| !self.ignore.contains(&finding.kind));
        misplaced.retain(|pod| pod.kinds.iter().any(|kind| !self.ignore.contains(kind)));
        findings.sort_by(|a, b| (&a.namespace, &a.workload, a.kind).cmp(&(&b.namespace, &b.workload, b.kind)));
        if self.output == Format::Text {
            terminal::print_origin_of_settings(&settings_origin)?;
            [text::overview(&findings, &excepted), text::findings(&findings), text::excepted(&excepted)]
                .into_iter()
                .try_for_each(Page::print)?;
        }
        for name in SERVER_NAMESPACES {
            if findings.iter().any(|finding| finding.namespace.as_deref() == Some(name)) {
                terminal::note(&format!(
                    "if the server that runs podfence is in {name}, list that in exempt.namespaces"
                ));
            }
        }

        let mut evictions = Evictions::default();
        if let Some(cluster) = cluster.filter(|_| self.eviction.evict) {
            let excluded = patterns_of("--exclude-namespace", &self.eviction.exclude_namespace, &snapshot);
            let job = self.eviction.run(&audit, &misplaced, excluded, &cluster.client, self.output == Format::Text);
            evictions = cluster.block_on(job)?;
        }

        let Evictions { all: evictions, is_cut_short } = evictions;
        let with = |status| evictions.iter().filter(|eviction| eviction.status == status).count();
        let broken = with(Status::Failed) + unchecked.len() + usize::from(is_cut_short || lacks_nodes || is_unverified);
        let summary = Summary {
            namespaces: chosen.len(),
            nodes: snapshot.nodes.len(),
            pods: snapshot.pods().map(|pod| pod.namespace.as_str()).filter(is_chosen).count(),
            findings: findings.len(),
            unchecked: unchecked.len(),
            misplaced: misplaced.len(),
            evicted: with(Status::Evicted),
            ready: not_ready.is_empty(),
            engine: runtime.name(),
        };
        let (cluster, settings_digest) = (cluster.map(|it| it.url.clone()), settings.digest());
        let report = Report {
            time: now.to_string(),
            cluster,
            settings_origin,
            settings_digest,
            findings,
            excepted,
            unchecked,
            evictions,
            verification,
            summary,
        };
        match self.output {
            Format::Text => {
                let verified = report.verification.iter().map(text::verification);
                verified
                    .chain([text::readiness(&not_ready), text::last_line(&report.summary, self.eviction.evict)])
                    .try_for_each(Page::print)
            }
            Format::Json => terminal::print_json(&report),
            Format::Policyreport => terminal::print(&yaml::to_documents(&report.policy_reports(&chosen, now))),
        }?;
        Ok(Exit::from_counts(report.findings.len(), broken))
    }
}

/// A typo would hide findings, or evict what was meant to be protected, so it is pointed out.
fn patterns_of(flag: &str, patterns: &[String], snapshot: &Snapshot) -> Patterns {
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.trim().to_owned()).collect();
    for pattern in &patterns {
        let alone = Patterns(vec![pattern.clone()]);
        if !snapshot.namespaces.names().any(|name| alone.matches(name)) {
            terminal::note(&format!("{flag} {pattern:?} matches no namespace"));
        }
    }
    Patterns(patterns)
}

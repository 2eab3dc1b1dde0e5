//! `podfence explain`

use anyhow::{Context, Result};
use podfence_model::text::{count, one_line, some_of};
use podfence_ops::{
    audit::{
        Audit,
        explain::{AppliedException, Explanation, NodeGroup, PodState},
    },
    dry_runs,
    reader::{Extent, Snapshot},
};
use podfence_policy::{Workload, constraints};

use crate::{
    Exit,
    options::{ModuleArgs, SettingsArgs, namespace_name},
    source::{Source, SourceArgs},
    terminal::{self, BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG},
};

#[derive(clap::Args)]
pub struct Args {
    /// A Pod or a workload, such as pod/web-0 or deploy/web
    #[arg(value_name = "KIND/NAME", value_parser = target)]
    target: Target,
    #[command(flatten)]
    source: SourceArgs,
    /// Its namespace; by default that of your context, or `default`
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// `json` lists every Node by name
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"])]
    output: String,
    #[command(flatten)]
    module: ModuleArgs,
}

#[derive(Clone)]
struct Target {
    /// `None` for a Pod.
    kind: Option<Workload>,
    name: String,
}

/// Takes the names that kubectl does.
fn target(text: &str) -> Result<Target> {
    let (written, name) = text.split_once('/').context("write the kind too, as in pod/web-0 or deploy/web")?;
    let written = written.split('.').next().unwrap_or_default().to_lowercase();
    let short = |kind: Option<Workload>| match kind {
        None => "po",
        Some(Workload::Deployment) => "deploy",
        Some(Workload::StatefulSet) => "sts",
        Some(Workload::DaemonSet) => "ds",
        Some(Workload::Job) => "job",
        Some(Workload::CronJob) => "cj",
        Some(Workload::ReplicaSet) => "rs",
        Some(Workload::ReplicationController) => "rc",
    };
    let is_named = |kind: &Option<Workload>| {
        let long = kind.map_or("Pod", |kind| kind.group_and_kind().1);
        written == short(*kind) || written.trim_end_matches('s').eq_ignore_ascii_case(long)
    };
    let kind = Workload::ALL.map(Some).into_iter().chain([None]).find(is_named);
    Ok(Target {
        kind: kind.context("this is no built-in kind of workload; name one of its Pods instead")?,
        name: name.into(),
    })
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let source = self.source.open()?;
        let (cluster, Target { kind, name }) = (source.cluster.as_ref(), &self.target);
        let dry_runs =
            cluster.map(|it| it.dry_runs_in_place_of(&self.settings, &[("", "nodes")])).transpose()?.flatten();
        let (explanation, origin) = match dry_runs {
            Some(dry_runs) => {
                let namespace = self.namespace.as_deref().unwrap_or(dry_runs.client.default_namespace());
                (dry_runs.explain(*kind, name, namespace)?, dry_runs::ORIGIN.into())
            }
            None => self.by_the_model(&source)?,
        };
        explanation.unknown.iter().for_each(|note| terminal::note(note));
        match self.output.as_str() {
            "json" => terminal::print_json(&explanation),
            _ => terminal::print_origin_of_settings(&origin).and_then(|()| text(&explanation).print()),
        }?;
        let fits_nowhere = explanation.nodes.first().is_some_and(|best| !best.reasons.is_empty());
        let is_turned_away = explanation.controller_says.is_some()
            || explanation.pods.iter().any(|pod| pod.node.is_none() && !pod.problems.is_empty());
        let has_failed = !explanation.allowed || fits_nowhere || is_turned_away || !explanation.pending.is_empty();
        Ok(Exit::from_counts(has_failed.into(), explanation.unknown.len()))
    }

    /// Also says whose settings were used.
    fn by_the_model(&self, source: &Source) -> Result<(Explanation, String)> {
        let of_context = source.cluster.as_ref().map(|cluster| cluster.client.default_namespace());
        let namespace = self.namespace.as_deref().or(of_context).unwrap_or("default");
        let (settings, origin) = self.settings.load_or_installed(source.cluster.as_ref())?;
        let engine = self.module.load()?.with_settings(&settings.in_phase("mutate"))?;
        let empty = || Snapshot::new(&[settings.policy.settings()]);
        let snapshot = source.read(Extent::Workloads(Some(namespace)), empty)?.objects;
        let audit = Audit::new(&snapshot, &settings.policy, &engine, None)?;
        let mut explanation = audit.explain(self.target.kind, &self.target.name, namespace)?;
        if let Some(cluster) = &source.cluster
            && let Err(error) = cluster.block_on(explanation.ask_its_controller(&cluster.client, &snapshot))
        {
            terminal::note(&one_line(&error));
        }
        Ok((explanation, origin))
    }
}

fn text(explanation: &Explanation) -> Page {
    const SHOWN_PODS: usize = 10;
    let Explanation { kind, namespace, name, pods, exempt, exceptions, nodes, .. } = explanation;
    let mut page = Page::default();
    page.line(&[(STRONG, &format!("{kind} {namespace}/{name}"))]);
    for PodState { name, node, problems } in pods.iter().take(SHOWN_PODS) {
        let (place, label) = match node {
            Some(node) => (format!("is on Node {node}"), "it would not be scheduled there today"),
            None => ("has no Node yet".into(), "the scheduler says"),
        };
        page.line(&[(PLAIN, &format!("  {name} {place}"))]);
        problems.iter().for_each(|problem| page.line(&[(NOTABLE, &format!("    {label}: ")), (PLAIN, problem)]));
    }
    if pods.len() > SHOWN_PODS {
        page.line(&[(FAINT, &format!("  and {} more", pods.len() - SHOWN_PODS))]);
    }
    let failure = explanation.controller_says.iter();
    failure.for_each(|it| page.line(&[(NOTABLE, "  its controller last said: "), (PLAIN, it)]));
    exempt.iter().for_each(|reason| page.line(&[(PLAIN, &format!("  no rule applies: {reason}"))]));
    for AppliedException { name, mode, rules } in exceptions {
        let verb = if *mode == "warn" { "only warns about" } else { "lifts" };
        page.line(&[(PLAIN, &format!("  exception {name:?} {verb} {}", rules.join(", ")))]);
    }
    rules(explanation, &mut page);

    if !nodes.is_empty() {
        page.line(&[]);
        page.line(&[(STRONG, "Nodes"), (FAINT, "  by labels, taints and volumes; free capacity is not considered")]);
    }
    if nodes.first().is_some_and(|best| !best.reasons.is_empty()) {
        page.line(&[(BAD, "  no Node fits")]);
    }
    explanation.pending.iter().for_each(|message| page.line(&[(BAD, &format!("  {message}"))]));
    for NodeGroup { reasons, names } in nodes {
        let (style, verdict) = if reasons.is_empty() { (GOOD, "fits".into()) } else { (PLAIN, reasons.join(", and ")) };
        page.line(&[(style, &format!("  {verdict}")), (FAINT, &format!("  ({})", count(names.len(), "Node")))]);
        page.line(&[(FAINT, &format!("    {}", some_of(names)))]);
    }
    if !explanation.unseen.is_empty() {
        page.line(&[]);
        page.line(&[(STRONG, "You may not see"), (FAINT, "  your platform team can, with the same command")]);
        explanation.unseen.iter().for_each(|what| page.line(&[(PLAIN, &format!("  {what}"))]));
    }
    page
}

fn rules(Explanation { allowed, findings, given, outdated, unknown, warnings, .. }: &Explanation, page: &mut Page) {
    let mut section = |heading: &str, entries: Vec<(&str, &str, &constraints::Source)>| {
        if !entries.is_empty() {
            page.line(&[]);
            page.line(&[(STRONG, heading)]);
        }
        for (message, rule, source) in entries {
            let cause = if source.to_string().is_empty() { String::new() } else { format!("  <- {source} ({rule})") };
            page.line(&[(PLAIN, &format!("  {message}")), (FAINT, &cause)]);
        }
    };
    section("The rules give such a Pod", given.iter().map(|it| (&*it.message, it.rule, &it.source)).collect());
    let heading = match (allowed, outdated) {
        (false, _) => "A new Pod would be refused",
        (true, true) => "Added to a new Pod, but not all of it to this older one",
        (true, false) => "Added",
    };
    section(heading, findings.iter().map(|it| (&*it.message, it.rule.name(), &it.source)).collect());
    warnings.iter().for_each(|warning| page.line(&[(NOTABLE, "  warning: "), (PLAIN, warning)]));
    if findings.is_empty() && given.is_empty() && unknown.is_empty() && warnings.is_empty() {
        page.line(&[(PLAIN, "  nothing is added to it")]);
    }
}

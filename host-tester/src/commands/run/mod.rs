//! `podfence run`

mod formats;
mod namespaces;

use std::{
    collections::{BTreeSet, HashSet},
    io::IsTerminal,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::ArgAction;
use globset::{Glob, GlobSet};
use podfence_input::Inputs;
use podfence_model::{ApiServer, Engine, Explained, SharedAuthorizer, SharedNamespaces, Subject, User};
use podfence_ops::{
    dry_runs::{self, DryRuns},
    reader::Extent,
};
use podfence_policy::{AssumedRights, Policy, Verdict};
use rayon::prelude::*;

use crate::{
    Exit, files, folders,
    options::{ClusterArgs, ModuleArgs, SettingsArgs, namespace_name},
    source::Cluster,
    terminal,
};
use formats::{Format, Summary};

const NOTHING_EVALUATED: &str = "the input holds no Pod, workload or admission request, so nothing was evaluated";

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of manifests and AdmissionReviews; `-`, or nothing, reads standard input
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// For manifests that name no namespace [default: default]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
    /// The user who applies the manifests
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// Exit with 2 if anything leaves the verdict open: a missing Namespace or RuntimeClass, or Pods that were not
    /// judged. With `--strict=false`, those are notes
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    strict: bool,
    /// Exit with 1 if a `warn` exception or `monitor` lets through what enforcement would refuse
    #[arg(long)]
    fail_on_warn: bool,
    /// Kinds that may go unjudged, such as HelmRelease
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    skip_kind: Vec<String>,
    /// Leave matching files and folders out of a folder; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = |text: &str| Glob::new(text.trim_end_matches('/')))]
    exclude: Vec<Glob>,
    /// Take Namespaces and RuntimeClasses from the cluster, and judge the Namespaces in the input as writes to it.
    /// Without the rights for that, ask the cluster by dry runs
    #[arg(long)]
    from_cluster: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// `yaml` prints the admitted objects
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    #[command(flatten)]
    module: ModuleArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Text,
    Json,
    Yaml,
    Junit,
}

/// What answers the requests.
struct Judge<'a> {
    engine: &'a dyn Engine,
    rights: SharedAuthorizer,
    /// `None` where the cluster itself answers.
    policy: Option<&'a Policy>,
    name: String,
}

/// Something that leaves the verdict open.
struct OpenQuestion {
    what: String,
    fix: String,
}

impl Args {
    pub fn run(mut self) -> Result<Exit> {
        if self.paths.is_empty() {
            ensure!(!std::io::stdin().is_terminal(), "name a file or a folder, or pipe manifests in");
            self.paths.push("-".into());
        }
        let mut named = self.paths.iter().chain(&self.settings.settings).filter(|path| files::is_stdin(path));
        ensure!(named.nth(1).is_none(), "standard input can be read only once");
        ensure!(self.from_cluster || !self.cluster.is_named(), "--context and --kubeconfig go with --from-cluster");
        let cluster = self.from_cluster.then(|| Cluster::connect(&self.cluster)).transpose()?;
        if let Some(dry_runs) =
            cluster.as_ref().map(|it| it.dry_runs_in_place_of(&self.settings, &[])).transpose()?.flatten()
        {
            return self.by_dry_runs(&dry_runs);
        }
        let (settings, origin) = self.settings.load_or_installed(cluster.as_ref())?;
        let runtime = self.module.load()?;
        let engine = runtime.with_settings(&settings.json)?;

        let is_user_named = self.user.is_some() || !self.groups.is_empty();
        let mut user = User::default();
        user.username = self.user.take().unwrap_or(user.username);
        user.groups.append(&mut self.groups);
        let (mut inputs, errors) =
            self.read(Inputs::new(self.namespace.as_deref().unwrap_or("default"), user.clone()))?;
        let mut rights = Arc::new(AssumedRights::Tenant) as SharedAuthorizer;
        if let Some(cluster) = &cluster {
            rights = cluster.rights_of(is_user_named.then_some(&user));
            // Without the right to list RuntimeClasses, a Pod that names one leaves the verdict open.
            let objects = cluster.read(Extent::Admission, Vec::new)?.objects;
            let (stored, classes): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| it["kind"] == "Namespace");
            namespaces::write_to(stored, &mut inputs, &user, &engine, &rights)?;
            for class in classes {
                if !inputs.surroundings.has_runtime_class(class["metadata"]["name"].as_str().unwrap_or_default()) {
                    inputs.surroundings.add(&class, "").map_err(Error::msg)?;
                }
            }
        }
        let judge = Judge { engine: &engine, rights, policy: Some(&settings.policy), name: runtime.name() };
        self.report(inputs, errors, &judge, &origin)
    }

    fn by_dry_runs(&self, dry_runs: &DryRuns) -> Result<Exit> {
        ensure!(
            self.user.is_none() && self.groups.is_empty(),
            "with your rights, the cluster can only be asked as you"
        );
        let namespace = self.namespace.as_deref().unwrap_or(dry_runs.client.default_namespace());
        let mut inputs = Inputs::new(namespace, User::default());
        inputs.is_for_dry_runs = true;
        let (mut inputs, errors) = self.read(inputs)?;
        let sources = Vec::from_iter(inputs.written_namespaces().map(|(source, _)| source.clone()));
        for source in sources {
            inputs.pass_over(
                "Namespace",
                format!("{source}: a Namespace was not judged, since only Pods and workloads are tried"),
            );
        }
        let judge =
            Judge { engine: dry_runs, rights: Arc::new(AssumedRights::Tenant), policy: None, name: "dry runs".into() };
        self.report(inputs, errors, &judge, dry_runs::ORIGIN)
    }

    fn read(&self, mut inputs: Inputs) -> Result<(Inputs, Vec<Error>)> {
        let errors = folders::read_manifests(&self.paths, &GlobSet::new(&self.exclude)?, &mut inputs);
        // A `helm template` that failed leaves an empty pipe, which must not pass for a success.
        ensure!(!inputs.is_empty() || !errors.is_empty(), "the input holds no Kubernetes objects");
        Ok((inputs, errors))
    }

    fn report(&self, inputs: Inputs, mut errors: Vec<Error>, judge: &Judge, origin: &str) -> Result<Exit> {
        let open = if self.strict { self.open_questions(&inputs, judge.policy) } else { Vec::new() };
        let of_kinds = || inputs.unjudged().into_iter().map(|(_, note)| note.into()).collect();
        let mut notes = judge.policy.map_or_else(of_kinds, |policy| inputs.notes(policy));
        notes.extend(inputs.subjects.is_empty().then(|| NOTHING_EVALUATED.into()));
        let said: HashSet<_> = open.iter().map(|question| &question.what).collect();
        notes.iter().filter(|note| !said.contains(note)).for_each(|note| terminal::note(note));
        errors.extend(open.iter().map(|OpenQuestion { what, fix }| anyhow!("{what}; {fix}")));

        if self.from_cluster && matches!(self.output, Output::Text) {
            terminal::print_origin_of_settings(origin)?;
        }
        let evaluate = match self.output {
            Output::Text => Self::evaluate::<formats::Text>,
            Output::Json => Self::evaluate::<formats::Json>,
            Output::Yaml => Self::evaluate::<formats::Yaml>,
            Output::Junit => Self::evaluate::<formats::Junit>,
        };
        evaluate(self, inputs, errors, judge)
    }

    fn open_questions(&self, inputs: &Inputs, policy: Option<&Policy>) -> Vec<OpenQuestion> {
        let mut open = Vec::new();
        for (kind, note) in inputs.unjudged() {
            if !self.skip_kind.iter().any(|skipped| skipped.trim().eq_ignore_ascii_case(kind)) {
                let first = if kind == "Namespace" { "" } else { "once what it runs is in the input, " };
                let fix = format!("{first}pass --skip-kind {kind}");
                open.push(OpenQuestion { what: note.into(), fix });
            }
        }
        for name in inputs
            .missing_namespaces()
            .into_iter()
            .filter(|name| policy.is_some_and(|it| namespaces::is_needed(name, it)))
        {
            let what = format!("the rules depend on Namespace {name:?}");
            open.push(OpenQuestion { what, fix: "add it to the input, or pass --from-cluster".into() });
        }
        if inputs.subjects.is_empty() {
            open.push(OpenQuestion { what: NOTHING_EVALUATED.into(), fix: "add them, or pass --strict=false".into() });
        }
        open
    }

    fn evaluate<F: Format>(
        &self,
        inputs: Inputs,
        mut errors: Vec<Error>,
        Judge { engine, rights, policy, name }: &Judge,
    ) -> Result<Exit> {
        let namespaces: SharedNamespaces = Arc::new(inputs.namespaces);
        let surroundings = &inputs.surroundings;
        let api_server = policy.map_or(ApiServer::real(surroundings), |it| ApiServer::new(surroundings, it.settings()));
        let judge = |subject: Subject| {
            let source = subject.source.clone();
            let explained = subject.admit(api_server, &|request| engine.review_with(request, &namespaces, rights));
            let explained = explained.map_err(Error::msg).context(source)?;
            let foretold = Some(Vec::from_iter(explained.would_be_violations()).join("\n")).filter(|it| !it.is_empty());
            let would_refuse = foretold.is_some();
            let failure = explained.outcome.message.clone().or(foretold.filter(|_| self.fail_on_warn));
            let entry = F::entry(&explained, failure)?;
            let Explained { outcome, verdict, unknown, .. } = explained;
            Ok((entry, [outcome.allowed, outcome.is_changed(), would_refuse], verdict, unknown))
        };

        let skipped = inputs.skipped.values().sum();
        let mut summary =
            Summary { skipped, skipped_kinds: inputs.skipped, engine: name.clone(), ..Summary::default() };
        let (mut entries, mut unjudged, mut missing) = (Vec::new(), 0, BTreeSet::new());
        for result in inputs.subjects.into_par_iter().map(judge).collect::<Vec<Result<_>>>() {
            let Ok((entry, [allowed, changed, would_refuse], verdict, unknown)) =
                result.map_err(|error| errors.push(error))
            else {
                continue;
            };
            entries.push(entry);
            summary.allowed += usize::from(allowed);
            summary.refused += usize::from(!allowed);
            summary.changed += usize::from(changed);
            summary.would_refuse += usize::from(would_refuse);
            unjudged += usize::from(verdict == Verdict::Error);
            missing.extend(unknown);
        }
        for unknown in missing {
            if self.strict { errors.push(anyhow!("{unknown}")) } else { terminal::note(&unknown.to_string()) }
        }
        (summary.evaluated, summary.errors) = (entries.len(), errors.len());

        errors.iter().for_each(terminal::error);
        F::print(entries, &errors, &summary)?;
        let failed = summary.refused + if self.fail_on_warn { summary.would_refuse } else { 0 };
        Ok(Exit::from_counts(failed, summary.errors + unjudged))
    }
}

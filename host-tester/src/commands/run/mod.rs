//! `podfence run`

mod formats;

use std::{io::IsTerminal, path::PathBuf, sync::Arc};

use anyhow::{Context, Error, Result, ensure};
use podfence_policy::internal::Verdict;
use podfence_preview::{Inputs, Subject, User};
use rayon::prelude::*;

use crate::{
    Exit, diagnostic,
    engine::{Engine, Explain, SharedNamespaces},
    files,
    options::{ModuleArgs, SettingsArgs, namespace_name},
    terminal,
};

use formats::{Format, Summary};

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of manifests and AdmissionReviews; `-`, or nothing, reads standard input
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    /// For manifests that name no namespace
    #[arg(short, long, default_value = "default", value_parser = namespace_name)]
    namespace: String,
    /// The user who applies the manifests
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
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

impl Args {
    pub fn run(mut self) -> Result<Exit> {
        if self.paths.is_empty() {
            ensure!(!std::io::stdin().is_terminal(), "name a file or a folder, or pipe manifests in");
            self.paths.push("-".into());
        }
        let mut named = self.paths.iter().chain(&self.settings.settings).filter(|path| files::is_stdin(path));
        ensure!(named.nth(1).is_none(), "standard input can be read only once");
        let settings = self.settings.load()?;
        let runtime = self.module.load()?;
        let engine = runtime.with_settings(&settings.json)?;

        let mut user = User::default();
        user.username = self.user.unwrap_or(user.username);
        user.groups.extend(self.groups);
        let mut inputs = Inputs::new(&self.namespace, user);
        let errors = files::read_manifests(&self.paths, &mut inputs);
        // A `helm template` that failed leaves an empty pipe, which must not pass for a success.
        ensure!(!inputs.is_empty() || !errors.is_empty(), "the input holds no Kubernetes objects");
        inputs.notes(&settings.policy).iter().for_each(|note| terminal::note(note));

        if inputs.subjects.is_empty() {
            terminal::note("the input holds no Pod, workload or admission request, so nothing was evaluated");
        }

        let evaluate = match self.output {
            Output::Text => evaluate::<formats::Text>,
            Output::Json => evaluate::<formats::Json>,
            Output::Yaml => evaluate::<formats::Yaml>,
            Output::Junit => evaluate::<formats::Junit>,
        };
        evaluate(inputs, errors, &engine, runtime.name())
    }
}

fn evaluate<F: Format>(inputs: Inputs, mut errors: Vec<Error>, engine: &Engine, engine_name: String) -> Result<Exit> {
    let namespaces: SharedNamespaces = Arc::new(inputs.namespaces);
    let review =
        |request: &str| engine.review(request, &namespaces, Explain::Yes).map_err(|e| diagnostic::one_line(&e));
    let judge = |subject: Subject| {
        let source = subject.source.clone();
        let explained = subject.explain(review).map_err(Error::msg).context(source)?;
        Ok((F::entry(&explained)?, explained.outcome.allowed, explained.outcome.is_changed(), explained.verdict))
    };

    let skipped = inputs.skipped.values().sum();
    let mut summary = Summary { skipped, skipped_kinds: inputs.skipped, engine: engine_name, ..Summary::default() };
    let (mut entries, mut unjudged) = (Vec::new(), 0);
    for result in inputs.subjects.into_par_iter().map(judge).collect::<Vec<Result<_>>>() {
        let Ok((entry, allowed, changed, verdict)) = result.map_err(|error| errors.push(error)) else { continue };
        entries.push(entry);
        summary.allowed += usize::from(allowed);
        summary.refused += usize::from(!allowed);
        summary.changed += usize::from(changed);
        unjudged += usize::from(verdict == Verdict::Error);
    }
    (summary.evaluated, summary.errors) = (entries.len(), errors.len());

    errors.iter().for_each(terminal::error);
    F::print(entries, &errors, &summary)?;
    Ok(Exit::from_counts(summary.refused, summary.errors + unjudged))
}

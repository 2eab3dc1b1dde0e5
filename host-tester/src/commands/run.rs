//! `podfence run`

use std::{collections::BTreeMap, io::IsTerminal, path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use podfence_preview::{Inputs, Outcome, User, yaml};
use rayon::{iter::Either, prelude::*};
use serde::Serialize;

use crate::{
    Exit,
    engine::{Explain, SharedNamespaces},
    files, junit,
    options::{ModuleArgs, SettingsArgs, namespace_name},
    terminal::{self, BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG},
};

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
    output: Format,
    #[command(flatten)]
    module: ModuleArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Junit,
}

#[derive(Serialize)]
struct Summary {
    evaluated: usize,
    allowed: usize,
    changed: usize,
    refused: usize,
    skipped: usize,
    #[serde(skip)]
    skipped_kinds: BTreeMap<String, usize>,
    errors: usize,
    engine: String,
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
        let mut errors = files::read_manifests(&self.paths, &mut inputs);
        // A `helm template` that failed leaves an empty pipe, which must not pass for a success.
        ensure!(!inputs.is_empty() || !errors.is_empty(), "the input holds no Kubernetes objects");
        inputs.notes(&settings.policy).iter().for_each(|note| terminal::note(note));

        if inputs.subjects.is_empty() {
            terminal::note("the input holds no Pod, workload or admission request, so nothing was evaluated");
        }

        let namespaces: SharedNamespaces = Arc::new(inputs.namespaces);
        let review =
            |request: &str| engine.review(request, &namespaces, Explain::Yes).map_err(|e| terminal::one_line(&e));
        let (results, failures): (Vec<_>, Vec<_>) = inputs.subjects.into_par_iter().partition_map(|subject| {
            let source = subject.source.clone();
            subject.evaluate(review).map_or_else(|cause| Either::Right(anyhow!("{source}: {cause}")), Either::Left)
        });
        errors.extend(failures);

        errors.iter().for_each(terminal::error);
        let count = |holds: fn(&Outcome) -> bool| results.iter().filter(|outcome| holds(outcome)).count();
        let summary = Summary {
            evaluated: results.len(),
            allowed: count(|outcome| outcome.allowed),
            changed: count(Outcome::is_changed),
            refused: count(|outcome| !outcome.allowed),
            skipped: inputs.skipped.values().sum(),
            skipped_kinds: inputs.skipped,
            errors: errors.len(),
            engine: runtime.name(),
        };
        print(self.output, &results, &errors, &summary)?;
        Ok(Exit::from_counts(
            summary.refused,
            summary.errors + count(|outcome| matches!(outcome.code, Some(400 | 500))),
        ))
    }
}

fn print(format: Format, results: &[Outcome], errors: &[anyhow::Error], summary: &Summary) -> Result<()> {
    match format {
        Format::Text => text(results.iter(), summary).print(),
        Format::Json => {
            #[derive(Serialize)]
            struct Report<'a> {
                results: &'a [Outcome],
                errors: Vec<String>,
                summary: &'a Summary,
            }
            terminal::print_json(&Report { results, errors: errors.iter().map(terminal::one_line).collect(), summary })
        }
        Format::Yaml => {
            text(results.iter().filter(|outcome| !outcome.allowed), summary).print_to_stderr();
            terminal::print(&yaml::to_documents(
                results.iter().map(|outcome| &outcome.object).filter(|object| !object.is_null()),
            ))
        }
        Format::Junit => {
            let judged = results.iter().map(|outcome| junit::Entry {
                suite: outcome.source.rsplit_once(':').map_or("", |(file, _)| file).into(),
                name: title(outcome),
                status: match outcome.allowed {
                    true => junit::Status::Passed,
                    false => junit::Status::Failed(outcome.message.clone().unwrap_or_default()),
                },
            });
            junit::print(&judged.chain(errors.iter().map(junit::Entry::unreadable)).collect::<Vec<_>>())
        }
    }
}

fn title(outcome: &Outcome) -> String {
    format!("{} {}/{}", outcome.kind, outcome.namespace, outcome.name)
}

fn text<'a>(results: impl Iterator<Item = &'a Outcome>, summary: &Summary) -> Page {
    let mut page = Page::default();
    let results: Vec<_> = results.collect();
    let diffs: Vec<_> = results.par_iter().map(|outcome| outcome.diff()).collect();
    for (outcome, diff) in results.into_iter().zip(diffs) {
        let verdict = match outcome {
            Outcome { allowed: false, .. } => (BAD.bold(), "refused  "),
            Outcome { exempt: Some(_), .. } => (GOOD.bold(), "exempt   "),
            _ if outcome.is_changed() => (NOTABLE.bold(), "changed  "),
            _ => (GOOD.bold(), "admitted "),
        };
        page.line(&[verdict, (STRONG, &title(outcome)), (FAINT, &format!("  ({})", outcome.source))]);
        page.details(outcome.message.iter().flat_map(|message| message.split_inclusive(". ")).map(str::trim_end));
        page.details(outcome.exempt.as_deref());
        page.details(diff.iter().map(String::as_str));
        for change in &outcome.changes {
            page.line(&[(PLAIN, "  * "), (PLAIN, &change.what), (FAINT, &format!("  <- {}", change.cause))]);
        }
        for warning in &outcome.warnings {
            page.line(&[(NOTABLE, "  warning: "), (PLAIN, warning)]);
        }
        page.line(&[]);
    }
    if !summary.skipped_kinds.is_empty() {
        let kinds: Vec<_> = summary.skipped_kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        page.line(&[(FAINT, &format!("skipped  {}", kinds.join(", ")))]);
    }
    let Summary { allowed, changed, refused, skipped, errors, engine, .. } = summary;
    let errors = terminal::count(*errors, "error");
    let counts = format!("{allowed} admitted ({changed} changed), {refused} refused, {skipped} skipped, {errors}");
    page.line(&[(STRONG, &counts), (FAINT, &format!("  ({engine})"))]);
    page
}

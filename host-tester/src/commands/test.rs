//! `podfence test`

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use podfence_input::{
    documents,
    suite::{Case, Suite},
};
use podfence_model::{
    SharedAuthorizer, SharedNamespaces,
    text::{count, one_line},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    Exit,
    engine::{Explain, Runtime},
    files::read_text,
    folders, junit,
    options::ModuleArgs,
    terminal::{self, BAD, FAINT, GOOD, PLAIN, Page, STRONG},
};

#[derive(clap::Args)]
pub struct Args {
    /// Suite files, or folders that hold them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Run only the cases whose name contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// `junit` suits CI
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    module: ModuleArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

#[derive(Serialize)]
struct CaseResult {
    suite: String,
    name: String,
    passed: bool,
    failures: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let runtime = self.module.load()?;
        let (mut results, mut errors) = (Vec::new(), Vec::new());
        for path in &self.paths {
            for file in folders::expand(path) {
                let ran = file.and_then(|file| self.run_file(&file, path.is_dir(), &runtime, &mut results));
                errors.extend(ran.err());
            }
        }
        if results.is_empty() && errors.is_empty() {
            errors.push(anyhow!("no cases found{}", if self.filter.is_some() { " that match --filter" } else { "" }));
        }

        errors.iter().for_each(terminal::error);
        let failed = results.iter().filter(|result| !result.passed).count();
        let (passed, engine) = (results.len() - failed, runtime.name());
        match self.output {
            Format::Text => {
                let mut page = text(&results);
                let counts = format!("{passed} passed, {failed} failed, {}", count(errors.len(), "error"));
                page.line(&[(STRONG, &counts), (FAINT, &format!("  ({engine})"))]);
                page.print()
            }
            Format::Json => terminal::print_json(&json!({
                "results": results,
                "errors": errors.iter().map(one_line).collect::<Vec<_>>(),
                "summary": {"passed": passed, "failed": failed, "errors": errors.len(), "engine": engine},
            })),
            Format::Junit => {
                let ran = results.into_iter().map(|CaseResult { suite, name, passed, failures }| junit::Entry {
                    suite,
                    name,
                    status: if passed { junit::Status::Passed } else { junit::Status::Failed(failures.join("\n")) },
                });
                junit::print(&ran.chain(errors.iter().map(junit::Entry::unreadable)).collect::<Vec<_>>())
            }
        }?;
        Ok(Exit::from_counts(failed, errors.len()))
    }

    /// A folder may also hold the settings and manifests that its suites refer to.
    fn run_file(&self, file: &Path, in_folder: bool, runtime: &Runtime, results: &mut Vec<CaseResult>) -> Result<()> {
        let text = read_text(file)?;
        // Held back, because a repeated key in settings is an error instead.
        let notes = RefCell::new(Vec::new());
        let read_beside = |name: &str| {
            let read = read_text(&file.parent().unwrap_or(file).join(name)).map_err(|error| one_line(&error))?;
            notes.borrow_mut().extend(read.notes_on_repeated_keys());
            Ok(read.content)
        };
        if !in_folder || documents(&text.content).flatten().any(|document| Suite::is_one(&document)) {
            notes.borrow_mut().extend(text.notes_on_repeated_keys());
        }
        for document in documents(&text.content) {
            let document = document.map_err(|problem| text.error(problem))?;
            if in_folder && !Suite::is_one(&document) {
                continue;
            }
            let (suite, settings) =
                Suite::read_apart(&document, &read_beside).map_err(|problem| text.error(problem))?;
            notes.take().iter().for_each(|note| terminal::note(note));
            let namespaces: SharedNamespaces = Arc::new(suite.namespaces);
            let is_chosen = |case: &Case| self.filter.as_ref().is_none_or(|filter| case.name.contains(filter));
            let mut engines = HashMap::new();
            for (case, settings) in suite.cases.into_iter().zip(&settings).filter(|(case, _)| is_chosen(case)) {
                let engine = match engines.entry(Arc::as_ptr(settings)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(unknown) => unknown.insert(runtime.with_settings(settings)?),
                };
                let rights: SharedAuthorizer = Arc::new(case.rights);
                let failures =
                    case.failures(engine.answer(&case.request.to_string(), &namespaces, &rights, Explain::No)?);
                results.push(CaseResult {
                    suite: text.name.clone(),
                    name: case.name,
                    passed: failures.is_empty(),
                    failures,
                });
            }
        }
        Ok(())
    }
}

fn text(results: &[CaseResult]) -> Page {
    let mut page = Page::default();
    for suite in results.chunk_by(|a, b| a.suite == b.suite) {
        page.line(&[(STRONG, &suite[0].suite)]);
        for result in suite {
            page.line(&[
                if result.passed { (GOOD, "  ok   ") } else { (BAD.bold(), "  FAIL ") },
                (PLAIN, &result.name),
            ]);
            page.details(result.failures.iter().flat_map(|failure| failure.lines()));
        }
    }
    page
}

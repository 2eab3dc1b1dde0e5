//! What `podfence run` prints.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use podfence_input::yaml;
use podfence_model::{
    Explained, Outcome,
    text::{count, one_line},
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    junit,
    terminal::{self, BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG},
};

/// Each outcome is rendered as soon as it is known: its objects take far more memory than their text.
pub trait Format {
    type Entry: Send;
    /// `failure` is why it counts against the exit status.
    fn entry(explained: &Explained, failure: Option<String>) -> Result<Self::Entry>;
    fn print(entries: Vec<Self::Entry>, errors: &[Error], summary: &Summary) -> Result<()>;
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub evaluated: usize,
    pub allowed: usize,
    pub changed: usize,
    pub refused: usize,
    /// Admitted only because an exception in `warn`, or `monitor`, holds a refusal back.
    #[serde(rename = "wouldRefuse")]
    pub would_refuse: usize,
    pub skipped: usize,
    #[serde(skip)]
    pub skipped_kinds: BTreeMap<String, usize>,
    pub errors: usize,
    pub engine: String,
}

pub struct Text;

impl Format for Text {
    type Entry = Page;

    fn entry(explained @ Explained { outcome, .. }: &Explained, _: Option<String>) -> Result<Page> {
        let verdict = match outcome {
            Outcome { allowed: false, .. } => (BAD.bold(), "refused  "),
            Outcome { exempt: Some(_), .. } => (GOOD.bold(), "exempt   "),
            _ if outcome.is_changed() => (NOTABLE.bold(), "changed  "),
            _ => (GOOD.bold(), "admitted "),
        };
        let mut page = Page::default();
        page.line(&[verdict, (STRONG, &outcome.title()), (FAINT, &format!("  ({})", outcome.source))]);
        page.details(explained.violations());
        page.details(outcome.exempt.as_deref());
        for exception in &explained.exceptions {
            page.details([format!("under exception {exception:?}").as_str()]);
        }
        page.details(yaml::diff_of(outcome).iter().map(String::as_str));
        for change in &outcome.changes {
            page.line(&[(PLAIN, "  * "), (PLAIN, &change.what), (FAINT, &format!("  <- {}", change.cause))]);
        }
        for warning in &outcome.warnings {
            page.line(&[(NOTABLE, "  warning: "), (PLAIN, warning)]);
        }
        page.line(&[]);
        Ok(page)
    }

    fn print(entries: Vec<Page>, _: &[Error], summary: &Summary) -> Result<()> {
        with_summary(entries, summary).print()
    }
}

fn with_summary(entries: impl IntoIterator<Item = Page>, summary: &Summary) -> Page {
    let mut page: Page = entries.into_iter().collect();
    if !summary.skipped_kinds.is_empty() {
        let kinds: Vec<_> = summary.skipped_kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        page.line(&[(FAINT, &format!("skipped  {}", kinds.join(", ")))]);
    }
    let Summary { allowed, changed, refused, would_refuse, skipped, errors, engine, .. } = summary;
    let foretold =
        if *would_refuse > 0 { format!(", {would_refuse} that enforcement would refuse") } else { String::new() };
    let errors = count(*errors, "error");
    let counts =
        format!("{allowed} admitted ({changed} changed{foretold}), {refused} refused, {skipped} skipped, {errors}");
    page.line(&[(STRONG, &counts), (FAINT, &format!("  ({engine})"))]);
    page
}

pub struct Json;

impl Format for Json {
    type Entry = Box<RawValue>;

    fn entry(explained: &Explained, _: Option<String>) -> Result<Box<RawValue>> {
        // Indented for its place in the report. No JSON string holds a raw line break.
        Ok(RawValue::from_string(serde_json::to_string_pretty(explained)?.replace('\n', "\n    "))?)
    }

    fn print(results: Vec<Box<RawValue>>, errors: &[Error], summary: &Summary) -> Result<()> {
        #[derive(Serialize)]
        struct Report<'a> {
            results: Vec<Box<RawValue>>,
            errors: Vec<String>,
            summary: &'a Summary,
        }
        terminal::print_json(&Report { results, errors: errors.iter().map(one_line).collect(), summary })
    }
}

/// The admitted objects, with refusals on standard error.
pub enum Yaml {
    Admitted(Option<String>),
    Refused(Page),
}

impl Format for Yaml {
    type Entry = Self;

    fn entry(explained @ Explained { outcome, .. }: &Explained, _: Option<String>) -> Result<Self> {
        Ok(match outcome.allowed {
            true => Self::Admitted((!outcome.object.is_null()).then(|| yaml::to_string(&outcome.object))),
            false => Self::Refused(Text::entry(explained, None)?),
        })
    }

    fn print(entries: Vec<Self>, _: &[Error], summary: &Summary) -> Result<()> {
        let (mut documents, mut refusals) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Self::Admitted(document) => documents.extend(document),
                Self::Refused(page) => refusals.push(page),
            }
        }
        with_summary(refusals, summary).print_to_stderr();
        terminal::print(&documents.join(yaml::SEPARATOR))
    }
}

pub struct Junit;

impl Format for Junit {
    type Entry = junit::Entry;

    fn entry(Explained { outcome, .. }: &Explained, failure: Option<String>) -> Result<junit::Entry> {
        Ok(junit::Entry {
            suite: outcome.source.rsplit_once(':').map_or("", |(file, _)| file).into(),
            name: outcome.title(),
            status: failure.map_or(junit::Status::Passed, junit::Status::Failed),
        })
    }

    fn print(mut entries: Vec<junit::Entry>, errors: &[Error], _: &Summary) -> Result<()> {
        entries.extend(errors.iter().map(junit::Entry::unreadable));
        junit::print(&entries)
    }
}

//! Output. Colour is dropped unless it goes to a terminal, and users' text cannot steer one.

use std::{
    fmt::{self, Display, Write as _},
    io::{ErrorKind, Write as _},
};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use podfence_input::{Diagnostic, Problem};
use podfence_model::text::{inert_json, is_hazard, one_line};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const FAINT: Style = Style::new().dimmed();
pub const STRONG: Style = Style::new().bold();
pub const PLAIN: Style = Style::new();

/// One line of text, with control characters and direction overrides spelt out.
pub struct Inert<'a>(pub &'a str);

impl Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            _ if is_hazard(c) => c.escape_default().fmt(f),
            _ => f.write_char(c),
        })
    }
}

/// A report for people, built line by line.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts {
            let _ = write!(self.0, "{style}{}{style:#}", Inert(text));
        }
        self.0.push('\n');
    }

    /// Indented lines, coloured as a diff where they are one.
    pub fn details<'a>(&mut self, lines: impl IntoIterator<Item = &'a str>) {
        for line in lines {
            let style = match line.split_at_checked(2) {
                Some(("+ ", _)) => GOOD,
                Some(("- ", _)) => BAD,
                _ => PLAIN,
            };
            self.line(&[(PLAIN, "    "), (style, line)]);
        }
    }

    pub fn print(self) -> Result<()> {
        forgive_closed_pipe(anstream::stdout().write_all(self.0.as_bytes()))
    }

    pub fn print_to_stderr(self) {
        let _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

impl FromIterator<Self> for Page {
    fn from_iter<I: IntoIterator<Item = Self>>(pages: I) -> Self {
        Self(pages.into_iter().map(|page| page.0).collect())
    }
}

/// Prints a result for programs, exactly as it is.
pub fn print(text: &str) -> Result<()> {
    forgive_closed_pipe(std::io::stdout().write_all(text.as_bytes()))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(inert_json(&serde_json::to_string_pretty(value)?) + "\n"))
}

/// `podfence … | head` is no error.
fn forgive_closed_pipe(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// The first line of a report, which says whose settings it is about.
pub fn print_origin_of_settings(origin: &str) -> Result<()> {
    let mut page = Page::default();
    page.line(&[(FAINT, &format!("settings: {origin}"))]);
    page.print()
}

pub fn note(text: &str) {
    let mut page = Page::default();
    page.line(&[(NOTABLE, "note: "), (PLAIN, text)]);
    page.print_to_stderr();
}

pub fn error(error: &anyhow::Error) {
    let mut page = Page::default();
    match error.downcast_ref::<Diagnostic>() {
        Some(diagnostic) => page.0 = render(diagnostic),
        None => page.line(&[(BAD.bold(), "error: "), (PLAIN, &one_line(error))]),
    }
    page.print_to_stderr();
}

fn render(diagnostic: &Diagnostic) -> String {
    let Problem { line, column, message } = &diagnostic.problem;
    let (file, message) = (Inert(&diagnostic.file).to_string(), Inert(message).to_string());
    let Some((start, first)) = diagnostic.source_line.char_indices().take(*column).last() else {
        return format!("{BAD}error{BAD:#}: {file}:{line}: {message}\n");
    };
    let marker = AnnotationKind::Primary.span(start..start + first.len_utf8());
    let snippet = Snippet::source(&diagnostic.source_line).path(&file).line_start(*line).annotation(marker);
    Renderer::styled().render(&[Level::ERROR.primary_title(&message).element(snippet)]) + "\n"
}

/// Standard error, for lines of JSON that may hold a tenant's text.
struct InertLog;

impl std::io::Write for InertLog {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(inert_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn log_as_json(level: tracing::Level) {
    // At debug level, libraries would log whole objects.
    let ours = Targets::new().with_target("podfence_server", level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(|| InertLog);
    tracing_subscriber::registry().with(json).with(ours).init();
}

//! `podfence reach`

mod markdown;
mod outline;
mod text;

use std::path::PathBuf;

use anyhow::{Error, Result};
use podfence_policy::settings::Patterns;
use podfence_preview::{User, reach::Question};

use crate::{Exit, options::SettingsArgs, source::Source, terminal};
use outline::Outline;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    settings: SettingsArgs,
    /// Only these namespaces (`*` is a wildcard)
    #[arg(short, long, value_name = "PATTERNS", value_delimiter = ',')]
    namespace: Option<Vec<String>>,
    /// List the holes that only these exceptions open, but do not fail for them
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    accept: Vec<String>,
    /// Compare with these earlier settings, and fail only if something is gained or weaker
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// The tenant's user name
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of the tenant; repeat it for more
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,
    /// `markdown` suits a pull request; `json` has every witness
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let (settings, since) = (self.settings.load()?, self.since.map(SettingsArgs::load_file).transpose()?);
        let (snapshot, mut user) = (self.source.load_nodes()?, User::default());
        user.username = self.user.unwrap_or(user.username);
        user.groups.extend(self.groups);
        let only = self.namespace.map(|patterns| Patterns(patterns.iter().map(|it| it.trim().into()).collect()));
        let question = Question {
            settings: &settings.json,
            since: since.as_ref().map(|it| &it.json),
            namespaces: &snapshot.namespaces,
            only: only.as_ref(),
            nodes: snapshot.nodes.values().collect(),
            surroundings: &snapshot.surroundings,
            user: &user,
            accepted: &self.accept,
        };
        let report = question.answer().map_err(Error::msg)?;
        match self.output {
            Format::Json => terminal::print_json(&report),
            Format::Text => text::page(&Outline::of(&report, since.is_some())).print(),
            Format::Markdown => terminal::print(&markdown::page(&Outline::of(&report, since.is_some()))),
        }?;
        Ok(if report.summary.fails { Exit::Failed } else { Exit::Passed })
    }
}

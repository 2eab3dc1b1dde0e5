//! `podfence install` and `podfence uninstall`

use std::path::PathBuf;

use anyhow::{Context, Result};
use podfence_client::{Client, block_on};
use podfence_export::{Installation, Settings};
use podfence_install::{Action, Plan, Stored};
use podfence_preview::diff;

use crate::{
    Exit,
    options::{ClusterArgs, InstallationArgs, SettingsArgs, object_name},
    terminal::{BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG},
};

#[derive(clap::Args)]
pub struct Install {
    #[command(flatten)]
    installation: InstallationArgs,
    /// The settings in force, if they were too large for the cluster to keep a copy
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// The name that it was installed with
    #[arg(long, default_value = "podfence", value_parser = object_name)]
    name: String,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(clap::Args)]
struct RunArgs {
    /// Show the steps, and check that the cluster would take them, but change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Install {
    pub fn run(self) -> Result<Exit> {
        let wanted = self.installation.load()?;
        let previous = self.previous.map(SettingsArgs::load_file).transpose()?;
        block_on(async {
            let (client, stored) = self.run.connect().await?;
            let plan = Plan::to_install(&stored, &wanted, previous)?;
            difference(plan.installed.as_ref(), &wanted).print()?;
            let state = if wanted.monitor { "is installed, and only warns" } else { "is installed and enforcing" };
            self.run.follow(&plan, &client, &format!("{} {state}", wanted.name)).await
        })?
    }
}

impl Uninstall {
    pub fn run(self) -> Result<Exit> {
        block_on(async {
            let (client, stored) = self.run.connect().await?;
            let others: Vec<_> = stored.installations().into_iter().filter(|name| *name != self.name).collect();
            let others =
                if others.is_empty() { String::new() } else { format!("; --name chooses {}", others.join(" or ")) };
            let plan = Plan::to_remove(&stored, &self.name);
            self.run.follow(&plan, &client, &format!("{} is not installed{others}", self.name)).await
        })?
    }
}

impl RunArgs {
    async fn connect(&self) -> Result<(Client, Stored)> {
        let connection = self.cluster.target().connect().await?;
        line(&[(STRONG, "cluster "), (PLAIN, &connection.url)])?;
        let stored = Stored::read(&connection.client).await?;
        Ok((connection.client, stored))
    }

    /// `outcome` is what holds afterwards.
    async fn follow(&self, plan: &Plan, client: &Client, outcome: &str) -> Result<Exit> {
        if plan.steps.is_empty() && !plan.is_resumed {
            return line(&[(PLAIN, "nothing to change: "), (STRONG, outcome)]).map(|()| Exit::Passed);
        }
        steps(plan).print()?;
        plan.rehearse(client).await.context("nothing was changed")?;
        if self.dry_run {
            return line(&[(STRONG, "dry run: nothing was changed")]).map(|()| Exit::Passed);
        }
        // A report that cannot be written is no reason to stop half way.
        let job = plan.carry_out(client, |step| drop(line(&[(GOOD, "done  "), (PLAIN, step.purpose)])));
        job.await.context("stopped half way, which is safe; run the same command again")?;
        line(&[(STRONG, outcome)]).map(|()| Exit::Passed)
    }
}

fn line(parts: &[(anstyle::Style, &str)]) -> Result<()> {
    let mut page = Page::default();
    page.line(parts);
    page.print()
}

fn difference(installed: Option<&Settings>, wanted: &Installation) -> Page {
    let mut page = Page::default();
    if let Some(installed) = installed.filter(|installed| installed.digest() != wanted.settings.digest()) {
        page.line(&[(STRONG, "settings")]);
        for text in diff(&installed.json, &wanted.settings.json) {
            let style = [('+', GOOD), ('-', BAD)].into_iter().find(|(sign, _)| text.starts_with(*sign));
            page.line(&[(PLAIN, "  "), (style.map_or(FAINT, |(_, style)| style), &text)]);
        }
    }
    page
}

fn steps(plan: &Plan) -> Page {
    let mut page = Page::default();
    for (number, step) in (1..).zip(&plan.steps) {
        page.line(&[(STRONG, &format!("step {number}: {}", step.purpose))]);
        for change in &step.changes {
            let verb = match change.action {
                Action::Create => (GOOD, "  create  "),
                Action::Update => (NOTABLE, "  update  "),
                Action::Delete => (BAD, "  delete  "),
            };
            page.line(&[verb, (PLAIN, &change.title)]);
        }
    }
    page
}

//! Keeps the audit, `reach` and `status` current.
//!
//! ```text
//! watches ─▶ Mirror ─▶ Snapshot ─▶ Picture ─▶ metrics, events, reports
//! ```
//!
//! Only the reading differs from a single run. A picture is always drawn whole, and by the same code.

mod events;
mod metrics;
mod mirror;
mod picture;
mod reports;
mod scope;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use podfence_client::Client;
use podfence_deploy::{Settings, Watch};
use podfence_model::text::one_line;
use tokio::time::{Instant, sleep};

pub use self::{metrics::Metrics, mirror::LONGEST_SILENCE, picture::Picture};
use self::{
    mirror::Mirror,
    picture::Standing,
    reports::Reports,
    scope::{Concern, Scope},
};
use crate::{
    audit::{Kind, report::Entry},
    installed::Installed,
};

/// Changes that come within this time are taken together.
const ROUND: Duration = Duration::from_secs(1);
/// While it is blind it reads the installation this often, in case it watches something that is no longer served.
const WHILE_BLIND: Duration = Duration::from_secs(5);

pub struct Options {
    /// That of the installation, if the cluster has several.
    pub name: Option<String>,
    /// In place of the installed ones.
    pub settings: Option<Settings>,
    /// The names of exceptions whose holes are known.
    pub accepted: Vec<String>,
    pub ignored: Vec<Kind>,
}

impl Options {
    /// Whether it judges otherwise than the installation's own watcher, whose reports it must then leave alone.
    fn is_preview_of(&self, installed: &Installed) -> bool {
        let own = installed.current().ok().flatten().and_then(|current| current.watch);
        let accepts_others = |own: &Watch| BTreeSet::from_iter(&own.accept) != BTreeSet::from_iter(&self.accepted);
        self.settings.is_some() || own.is_some_and(|own| accepts_others(&own) || !self.ignored.is_empty())
    }
}

pub enum News<'a> {
    /// Something has changed, or the watcher has gone blind.
    Picture { picture: &'a Picture, appeared: &'a [&'a Entry], gone: &'a [&'a Entry] },
    /// Something cannot be published.
    Note(&'a str),
}

pub struct Watcher<'a> {
    client: Client,
    options: Options,
    metrics: Arc<Metrics>,
    tell: &'a dyn Fn(News),
    /// With the installation as it was last read.
    watches: Option<(Mirror, Standing)>,
    /// What has changed since the last picture.
    stale: BTreeSet<Concern>,
    /// When it last tried to read the installation.
    read_at: Option<Instant>,
    picture: Arc<Picture>,
    /// Those of the last whole picture.
    entries: BTreeSet<Entry>,
    reports: Reports,
    said: BTreeSet<String>,
}

impl<'a> Watcher<'a> {
    pub fn new(client: Client, options: Options, metrics: Arc<Metrics>, tell: &'a dyn Fn(News)) -> Self {
        let (watches, stale, read_at, picture, entries, reports, said) = Default::default();
        Self { client, options, metrics, tell, watches, stale, read_at, picture, entries, reports, said }
    }

    pub async fn run_until(mut self, stop: impl Future<Output = ()>) {
        let rounds = async {
            loop {
                let started = Instant::now();
                self.round().await;
                let pause = if self.stale.contains(&Concern::Installation) { WHILE_BLIND } else { ROUND };
                // In a large and busy cluster it would otherwise never rest.
                sleep(pause.max(started.elapsed() / 2)).await;
            }
        };
        tokio::select! { () = stop => {}, () = rounds => {} }
        if let Some((mirror, _)) = self.watches.as_ref().filter(|(mirror, _)| mirror.scope.is_preview) {
            let outcome = reports::delete_all(&self.client, mirror).await;
            self.note(outcome);
        }
    }

    async fn round(&mut self) {
        match self.look().await {
            Ok(None) => {}
            Ok(Some(picture)) => self.publish(picture).await,
            Err(error) => {
                self.stale.insert(Concern::Places);
                self.publish(Picture::blind(one_line(&error))).await;
            }
        }
        if self.picture.is_whole() {
            self.metrics.note_picture_is_current();
            if let Some((mirror, _)) = &self.watches {
                let outcome = self.reports.reconcile(&self.client, mirror, &self.entries).await;
                self.note(outcome);
            }
        }
    }

    /// `None` if the last picture still holds.
    async fn look(&mut self) -> Result<Option<Picture>> {
        if let Some((mirror, _)) = &self.watches {
            self.stale.append(&mut mirror.take_changes());
        }
        if self.picture.status.is_none() && self.read_at.is_none_or(|time| time.elapsed() >= WHILE_BLIND) {
            self.stale.insert(Concern::Installation);
        }
        if self.stale.contains(&Concern::Installation) {
            self.read_at = Some(Instant::now());
            self.read_installation().await?;
            self.stale.remove(&Concern::Installation);
            self.stale.insert(Concern::Places);
        }
        let Some((mirror, standing)) = &self.watches else { return Ok(None) };
        mirror.check_sight()?;
        if self.stale.is_empty() {
            return Ok(None);
        }
        let only_workloads = std::mem::take(&mut self.stale) == [Concern::Workloads].into();
        let earlier = only_workloads.then_some(&*self.picture);
        let draw = || Ok(Some(Picture::draw(&mirror.snapshot()?, standing, &self.options, earlier)));
        tokio::task::block_in_place(draw)
    }

    /// As `status` does. It is small and seldom changes, so its watches only say when to read it again.
    async fn read_installation(&mut self) -> Result<()> {
        let installed = Installed::read(&self.client, self.options.name.as_deref()).await?;
        installed.check_all_was_read()?;
        let standing = Standing::of(&installed, self.options.settings.as_ref());
        let scope = Scope::of(&self.client, &installed, &standing, self.options.is_preview_of(&installed)).await?;
        let kept = self.watches.take().map(|(mirror, _)| mirror).filter(|mirror| mirror.scope == scope);
        self.watches = Some((kept.unwrap_or_else(|| Mirror::start(&self.client, scope)), standing));
        Ok(())
    }

    async fn publish(&mut self, picture: Picture) {
        if picture.says_the_same_as(&self.picture) {
            return;
        }
        self.picture = picture.into();
        self.metrics.show(self.picture.clone());
        // What cannot be seen has not gone.
        let entries = self.picture.entries().unwrap_or_else(|| self.entries.clone());
        let before = std::mem::replace(&mut self.entries, entries);
        let [appeared, gone] = [(&self.entries, &before), (&before, &self.entries)]
            .map(|(these, those)| Vec::from_iter(these.difference(those).filter(|entry| entry.result != "skip")));
        (self.tell)(News::Picture { picture: &self.picture, appeared: &appeared, gone: &gone });
        if let Some((mirror, _)) = &self.watches {
            let outcome = events::write(&self.client, &mirror.scope.report_name, &appeared, &gone).await;
            self.note(outcome);
        }
    }

    /// Each once.
    fn note(&mut self, outcome: Result<()>) {
        if let Some(note) = outcome.err().map(|error| error.to_string()).filter(|it| self.said.insert(it.clone())) {
            (self.tell)(News::Note(&note));
        }
    }
}

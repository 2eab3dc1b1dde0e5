//! Settings that change while the server runs.
//!
//! Replicas notice a change at different moments, and one may validate what another mutated. So new settings count
//! for validation at once, mutate only after `LEAD`, and the old ones count for validation until `GRACE` is over.

use std::{
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use podfence_deploy::{Settings, excluded_namespaces};
use podfence_model::{Engine, text::one_line};
use podfence_policy::limits::AFFINITY_TERMS;
use serde_json::Value;
use tokio::time::sleep;

use crate::origin::{Origin, Written};

const POLL: Duration = Duration::from_secs(1);
pub const LEAD: Duration = Duration::from_secs(3);
/// How long after a change another replica may still mutate by the old settings: a poll, a slow read, and `LEAD`.
const CATCH_UP: Duration = POLL.saturating_mul(2).saturating_add(LEAD);
/// Also for a Namespace. It is longer than a silent watch goes unnoticed.
pub const GRACE: Duration = Duration::from_secs(30);
/// Polls between two attempts to keep the last good settings.
const KEEP_RETRY: u32 = 30;

pub struct Version {
    pub mutate: Box<dyn Engine>,
    pub validate: Box<dyn Engine>,
    pub settings: Settings,
    /// That of the whole installation, if the settings came from a record.
    pub digest_of_record: Option<String>,
    pub digest: String,
    /// The most copies that the pools can make of a Pod's affinity term.
    pub most_copies: usize,
    seen: Instant,
}

/// What runs the policy.
pub trait Runtime: Send + Sync {
    /// For the log.
    fn name(&self) -> String;
    /// Fails if it does not accept the settings.
    fn engine_for(&self, settings: &Value) -> Result<Box<dyn Engine>>;
}

/// What stays the same for every version.
pub struct Loader {
    /// Where to read them.
    pub origin: Origin,
    /// What to run them in.
    pub runtime: Box<dyn Runtime>,
    /// Only report, whatever they say.
    pub monitor: bool,
}

impl Loader {
    fn compile(&self, written: &Written) -> Result<Version> {
        let settings = Settings::read(&written.text, |note| tracing::warn!(note, "about the settings"))?;
        let settings = settings.exempting(&excluded_namespaces(written.excluded.split(','))?)?;
        let monitor = self.monitor || settings.is_monitoring();
        let settings = settings.with_monitor(monitor)?;
        let lists = settings.policy.settings().pools.iter().flat_map(|pool| pool.required_terms());
        Ok(Version {
            mutate: self.runtime.engine_for(&settings.in_phase("mutate"))?,
            validate: self.runtime.engine_for(&settings.in_phase("validate"))?,
            digest: settings.digest(),
            most_copies: lists.fold(1, |copies, terms| AFFINITY_TERMS.min(copies * terms.len())),
            digest_of_record: written.digest_of_record(),
            settings,
            seen: Instant::now(),
        })
    }

    /// The newest settings, with what was read; or else the last good ones, without.
    async fn first_version(&self) -> Result<(Version, Option<Written>)> {
        let newest = self.origin.read().await.and_then(|written| Ok((self.compile(&written)?, Some(written))));
        let Err(error) = newest else { return newest };
        let Some(Ok(version)) = self.origin.last_good().await.map(|kept| self.compile(&kept)) else {
            return Err(error);
        };
        tracing::error!(error = one_line(&error), "starting with the last good settings");
        Ok((version, None))
    }
}

pub struct Versions {
    /// The oldest first, and never empty.
    all: RwLock<Vec<Arc<Version>>>,
    is_up_to_date: AtomicBool,
    /// Other replicas may still mutate by settings from before this moment.
    ready_at: Instant,
}

impl Versions {
    /// Fails only if there have never been valid settings. Invalid ones leave the last good ones in force.
    pub async fn follow(loader: Loader) -> Result<Arc<Self>> {
        let (first, written) = loader.first_version().await?;
        tracing::info!(
            engine = loader.runtime.name(),
            monitor = first.settings.is_monitoring(),
            digest = first.digest,
            "starting"
        );
        let is_fixed = matches!(loader.origin, Origin::Fixed(_));
        let ready_at = Instant::now() + if is_fixed { Duration::ZERO } else { CATCH_UP };
        let is_up_to_date = written.is_some().into();
        let versions = Arc::new(Self { all: vec![first.into()].into(), is_up_to_date, ready_at });
        if !is_fixed {
            tokio::spawn(versions.clone().poll(loader, written));
        }
        Ok(versions)
    }

    /// `last_read` is `None` while any settings that can be read count as news.
    async fn poll(self: Arc<Self>, loader: Loader, mut last_read: Option<Written>) {
        let mut outcome = Ok(());
        // Counts down to the next attempt to keep `last_read`, if that is valid and not kept yet.
        let mut keep_in = last_read.as_ref().map(|_| 0);
        loop {
            keep_in = match (keep_in, &last_read) {
                (Some(0), Some(written)) => loader.origin.keep(written).await.err().map(|error| {
                    tracing::warn!(error = one_line(&error), "a replica that restarts will not have these settings");
                    KEEP_RETRY
                }),
                (Some(polls), Some(_)) => Some(polls - 1),
                _ => None,
            };
            sleep(POLL).await;
            let next = match loader.origin.read().await {
                Ok(next) if last_read.as_ref() == Some(&next) => continue,
                Ok(next) => self.reload(&loader, last_read.insert(next)),
                Err(error) => {
                    last_read = None;
                    Err(error)
                }
            };
            let next = next.map_err(|error| one_line(&error));
            if let Some(error) = next.as_ref().err().filter(|_| next != outcome) {
                tracing::error!(error, "keeping the last good settings");
            }
            outcome = next;
            keep_in = outcome.is_ok().then_some(0);
            self.is_up_to_date.store(outcome.is_ok(), Ordering::Relaxed);
        }
    }

    fn reload(&self, loader: &Loader, written: &Written) -> Result<()> {
        let version = loader.compile(written)?;
        tracing::info!(digest = version.digest, monitor = version.settings.is_monitoring(), "loaded the settings");
        let mut all = self.counted();
        all.push(version.into());
        *self.all.write().unwrap_or_else(PoisonError::into_inner) = all;
        Ok(())
    }

    /// Those by which another replica may have mutated a Pod, the oldest first.
    pub fn counted(&self) -> Vec<Arc<Version>> {
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        all[all.iter().rposition(|version| version.seen.elapsed() > GRACE).unwrap_or(0)..].to_vec()
    }

    pub fn in_force(&self) -> Arc<Version> {
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().rfind(|version| version.seen.elapsed() > LEAD).unwrap_or(&all[0]).clone()
    }

    pub fn is_up_to_date(&self) -> bool {
        self.is_up_to_date.load(Ordering::Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        Instant::now() >= self.ready_at
    }
}

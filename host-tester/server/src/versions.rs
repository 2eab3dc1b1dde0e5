//! Settings that change while the server runs.
//!
//! Replicas notice a change at different moments, and one may validate what another mutated. So new settings count
//! for validation at once, mutate only after `LEAD`, and the old ones count for validation until `GRACE` is over.

use std::{
    path::PathBuf,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client};
use podfence_export::{Installation, Settings, excluded_namespaces};
use podfence_policy::limits::AFFINITY_TERMS;
use podfence_preview::{Engine, SETTINGS_FILE, Text, are_settings_blank, text::one_line};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::files;

const POLL: Duration = Duration::from_secs(1);
pub const LEAD: Duration = Duration::from_secs(3);
/// How long after a change another replica may still mutate by the old settings: a poll, a slow read, and `LEAD`.
const CATCH_UP: Duration = POLL.saturating_mul(2).saturating_add(LEAD);
/// Also for a Namespace. It is longer than a silent watch goes unnoticed.
pub const GRACE: Duration = Duration::from_secs(30);
/// The ConfigMap's key for the namespaces that the webhooks leave out, separated by commas.
const EXCLUDED_KEY: &str = "exclude-namespaces";

/// Where the settings come from.
pub enum Origin {
    /// They never change.
    Fixed(Text),
    /// Polled for changes.
    File(PathBuf),
    /// Polled too. It also names the namespaces to leave out.
    ConfigMap {
        /// For its cluster.
        client: Client,
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
}

/// The settings, and the namespaces to leave out.
type Written = (Text, String);

impl Origin {
    async fn read(&self) -> Result<Written> {
        match self {
            Self::Fixed(text) => Ok((text.clone(), String::new())),
            Self::File(path) => loop {
                // A file that is being written may be valid, and lack its last pools.
                let first = files::read_text(path)?;
                sleep(Duration::from_millis(100)).await;
                if files::read_text(path)? == first {
                    return Ok((first, String::new()));
                }
            },
            Self::ConfigMap { client, namespace, name } => {
                let (path, name) = (
                    format!("/api/v1/namespaces/{namespace}/configmaps/{name}"),
                    format!("ConfigMap {namespace}/{name}"),
                );
                let found = async { timeout(LEAD, cluster::get(client, &path)).await? }.await;
                let data = &found.with_context(|| format!("cannot read {name}"))?["data"];
                let content =
                    data[SETTINGS_FILE].as_str().with_context(|| format!("{name} has no key {SETTINGS_FILE}"))?;
                Ok((Text { name, content: content.into() }, data[EXCLUDED_KEY].as_str().unwrap_or_default().into()))
            }
        }
    }
}

pub struct Version {
    pub mutate: Box<dyn Engine>,
    pub validate: Box<dyn Engine>,
    pub installation: Installation,
    pub digest: String,
    /// The most copies that the pools can make of a Pod's affinity term.
    pub most_copies: usize,
    is_blank: bool,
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
    /// The server's own, if it registers its webhooks: its Pods cannot wait for it.
    pub own_namespace: Option<String>,
}

impl Loader {
    fn compile(&self, (text, excluded): &Written) -> Result<Version> {
        let settings = Settings::read(text, |note| tracing::warn!(note, "about the settings"))?;
        let lists = settings.policy.settings().pools.iter().flat_map(|pool| pool.required_terms());
        Ok(Version {
            mutate: self.runtime.engine_for(&settings.in_phase("mutate"))?,
            validate: self.runtime.engine_for(&settings.in_phase("validate"))?,
            digest: settings.digest(),
            most_copies: lists.fold(1, |copies, terms| AFFINITY_TERMS.min(copies * terms.len())),
            installation: Installation {
                name: String::new(),
                excluded_namespaces: excluded_namespaces(excluded.split(',').chain(self.own_namespace.as_deref()))?,
                monitor: self.monitor || settings.policy.settings().monitor,
                settings,
            },
            is_blank: are_settings_blank(&text.content),
            seen: Instant::now(),
        })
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
    /// Fails if the first settings are invalid. Later ones that are invalid leave the last good ones in force.
    pub async fn follow(loader: Loader) -> Result<Arc<Self>> {
        let mut written = loader.origin.read().await?;
        // The chart never writes empty settings, so a restart must not turn lost ones into the defaults.
        if loader.own_namespace.is_some() && matches!(loader.origin, Origin::ConfigMap { .. }) {
            Settings::refuse_blank(&written.0)?;
        }
        let first = loader.compile(&written)?;
        tracing::info!(
            engine = loader.runtime.name(),
            monitor = first.installation.monitor,
            digest = first.digest,
            "starting"
        );
        let is_fixed = matches!(loader.origin, Origin::Fixed(_));
        let ready_at = Instant::now() + if is_fixed { Duration::ZERO } else { CATCH_UP };
        let versions = Arc::new(Self { all: vec![first.into()].into(), is_up_to_date: true.into(), ready_at });
        if is_fixed {
            return Ok(versions);
        }
        let followed = versions.clone();
        tokio::spawn(async move {
            let mut outcome = Ok(());
            loop {
                sleep(POLL).await;
                let next = match loader.origin.read().await {
                    Ok(next) if next == written => continue,
                    Ok(next) => {
                        written = next;
                        followed.reload(&loader, &written)
                    }
                    Err(error) => {
                        // So that the same settings count as news once they can be read again.
                        written.0.name.clear();
                        Err(error)
                    }
                };
                let next = next.map_err(|error| one_line(&error));
                if let Some(error) = next.as_ref().err().filter(|_| next != outcome) {
                    tracing::error!(error, "keeping the last good settings");
                }
                outcome = next;
                followed.is_up_to_date.store(outcome.is_ok(), Ordering::Relaxed);
            }
        });
        Ok(versions)
    }

    fn reload(&self, loader: &Loader, written: &Written) -> Result<()> {
        let mut all = self.counted();
        if all.last().is_some_and(|last| !last.is_blank) {
            Settings::refuse_blank(&written.0)?;
        }
        let version = loader.compile(written)?;
        tracing::info!(digest = version.digest, monitor = version.installation.monitor, "loaded the settings");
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

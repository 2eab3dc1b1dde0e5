//! `podfence status`

use anyhow::Result;
use podfence_deploy::{Found, Installation, Revision};
use podfence_model::text::{count, some_of};
use podfence_policy::{constraints::Trust, settings::Guard};
use serde::Serialize;

use crate::{
    Exit,
    options::{ClusterArgs, object_name},
    source::Cluster,
    terminal::{self, BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG},
};

#[derive(clap::Args)]
pub struct Args {
    /// The name that it was installed with, if the cluster has several
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
    /// Also list the revisions that are kept
    #[arg(long)]
    history: bool,
    /// `json` is for programs
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"])]
    output: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// docs/install.md describes its fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    name: String,
    host: Option<&'static str>,
    revision: Option<u32>,
    enforcing: bool,
    differences: Vec<String>,
    digest: Option<String>,
    #[serde(flatten)]
    summary: Option<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<Entry>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    version: Option<String>,
    mode: &'static str,
    pools: usize,
    namespace_guard: &'static str,
    binding_guard: &'static str,
    exempt_namespaces: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    revision: u32,
    time: String,
    /// All three are absent if its record cannot be trusted.
    host: Option<&'static str>,
    digest: Option<String>,
    #[serde(flatten)]
    summary: Option<Summary>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let cluster = Cluster::connect(&self.cluster)?;
        let installed = cluster.installed(self.name.as_deref())?;
        installed.check_all_was_read()?;
        let found = installed.found();
        let status = Status::of(&found, self.history);
        match self.output.as_str() {
            "json" => terminal::print_json(&status),
            _ => status.page(&cluster.url, found.owner().map(|(tool, _)| tool)).print(),
        }?;
        Ok(if status.enforcing { Exit::Passed } else { Exit::Failed })
    }
}

impl Summary {
    fn of(installation: &Installation, found: &Found) -> Self {
        let settings = installation.settings.policy.settings();
        let mut exempt = settings.exempt.all_namespaces();
        for namespace in installation.host.own_namespaces(found) {
            if !exempt.matches(namespace) {
                exempt.0.push(namespace.into());
            }
        }
        let guard = |written: &Option<Guard>, trust: Option<Trust>| match (trust, written) {
            (None, _) => "off",
            (Some(_), Some(Guard::Listed(_))) => "on, with a list",
            (Some(_), _) => "on",
        };
        let mode = match (settings.monitor, installation.enforces()) {
            (true, _) => "monitor",
            (false, false) => "enforce, but the validating policy only logs",
            (false, true) => "enforce",
        };
        Self {
            version: installation.version.clone(),
            mode,
            pools: settings.pools.len(),
            namespace_guard: guard(&settings.namespace_guard, Trust::of_namespace_guard(settings)),
            binding_guard: guard(&settings.binding_guard, Trust::of_binding_guard(settings)),
            exempt_namespaces: exempt.0,
        }
    }
}

impl Status {
    fn of(found: &Found, with_history: bool) -> Self {
        let (current, differences) = (found.current().ok(), found.differences());
        let digest = current.as_ref().map(Installation::digest);
        let entry = |Revision { number, installation, time }: Revision| Entry {
            revision: number,
            time: time.into(),
            host: installation.map(|it| it.host.kind().name()),
            digest: installation.map(Installation::digest),
            summary: installation.map(|it| Summary::of(it, found)),
        };
        Self {
            name: found.name.into(),
            host: current.as_ref().map(|it| it.host.kind()).or(found.hosts().next()).map(|host| host.name()),
            revision: digest.as_deref().and_then(|digest| found.revision_of(digest)),
            enforcing: differences.is_empty() && current.as_ref().is_some_and(Installation::enforces),
            differences,
            digest,
            summary: current.as_ref().map(|it| Summary::of(it, found)),
            history: with_history.then(|| found.history().into_iter().map(entry).collect()),
        }
    }

    fn page(&self, url: &str, owner: Option<&str>) -> Page {
        let (style, verdict) = match self.host {
            None => (BAD, "is not installed"),
            Some(_) if !self.differences.is_empty() => (BAD, "is not whole"),
            Some(_) if self.enforcing => (GOOD, "is whole and enforcing"),
            Some(_) => (NOTABLE, "is whole, but is not enforcing"),
        };
        let mut page = Page::default();
        page.line(&[(STRONG, &self.name), (style, &format!(" {verdict}"))]);
        page.details(self.differences.iter().map(String::as_str));

        let mut rows = vec![("cluster", url.to_owned())];
        rows.extend(self.host.map(|host| ("host", host.into())));
        rows.extend(owner.map(|tool| ("managed by", tool.into())));
        if let Some(summary) = &self.summary {
            let exempt =
                if summary.exempt_namespaces.is_empty() { "none".into() } else { some_of(&summary.exempt_namespaces) };
            rows.extend([
                ("version", summary.version.clone().unwrap_or("an earlier release".into())),
                (
                    "revision",
                    self.revision.map_or("none; only podfence install counts them".into(), |it| it.to_string()),
                ),
                ("mode", summary.mode.into()),
                ("pools", summary.pools.to_string()),
                ("namespaceGuard", summary.namespace_guard.into()),
                ("bindingGuard", summary.binding_guard.into()),
                ("exempt namespaces", exempt),
            ]);
        }
        rows.iter().for_each(|(title, value)| page.line(&[(FAINT, &format!("{title:19}")), (PLAIN, value)]));

        if self.history.is_some() {
            page.line(&[]);
            page.line(&[(STRONG, "revision  time                  installation")]);
        }
        for Entry { revision, time, host, summary, .. } in self.history.iter().flatten() {
            let described = host
                .zip(summary.as_ref())
                .map(|(host, it)| format!("{host}, {}, {}", it.mode, count(it.pools, "pool")));
            let described = described.unwrap_or("its record is missing or has been edited".into());
            let mark = if self.revision == Some(*revision) { "  (installed)" } else { "" };
            page.line(&[(PLAIN, &format!("{revision:<8}  {time:20}  {described}")), (GOOD, mark)]);
        }
        page
    }
}

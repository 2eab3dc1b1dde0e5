//! `podfence audit --watch`

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use podfence_deploy::Settings;
use podfence_model::text::inert_json;
use podfence_ops::{
    audit::{Kind, report::Entry},
    watch::{LONGEST_SILENCE, Metrics, News, Options, Watcher},
};

use crate::{
    Exit,
    options::{ClusterArgs, address, object_name},
    source::Cluster,
    terminal::{self, BAD, FAINT, GOOD, PLAIN, Page, STRONG},
};

#[derive(clap::Args)]
#[group(id = "watching")]
pub struct Args {
    /// Keep the audit, `reach` and `status` current, and publish them as metrics, events and PolicyReports
    #[arg(long, conflicts_with_all = ["dumps", "namespace", "verify", "evict", "module"])]
    pub watch: bool,
    /// Where to serve /metrics
    #[arg(long, value_name = "ADDRESS", value_parser = address, default_value = "127.0.0.1:8080", requires = "watch")]
    listen: SocketAddr,
    /// Do not count the holes that only these exceptions open
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "watch")]
    accept: Vec<String>,
    /// The name that it was installed with, if the cluster has several
    #[arg(long, value_parser = object_name, requires = "watch")]
    name: Option<String>,
}

impl Args {
    pub fn run(
        self,
        cluster: &ClusterArgs,
        settings: Option<Settings>,
        ignored: Vec<Kind>,
        as_json: bool,
    ) -> Result<Exit> {
        let cluster = Cluster::connect_with_patience(cluster, LONGEST_SILENCE)?;
        let options = Options { name: self.name, settings, accepted: self.accept, ignored };
        let metrics = Arc::new(Metrics::default());
        // A closed terminal is no reason to stop publishing.
        let tell = |news: News| drop(print(news, as_json));
        cluster.block_on(async {
            let (stop, shown) = (podfence_client::stop_signal()?, metrics.clone());
            let address = podfence_server::serve_metrics(self.listen, move || shown.encode())?;
            terminal::note(&format!("watching {}; metrics are at http://{address}/metrics", cluster.url));
            Watcher::new(cluster.client.clone(), options, metrics, &tell).run_until(stop).await;
            Ok(Exit::Passed)
        })
    }
}

fn print(news: News, as_json: bool) -> Result<()> {
    let (time, mut page) = (format!("{:.0} ", Timestamp::now()), Page::default());
    match news {
        News::Note(note) => terminal::note(note),
        News::Picture { picture, .. } if as_json => {
            terminal::print(&(inert_json(&serde_json::to_string(picture)?) + "\n"))?
        }
        News::Picture { picture, appeared, gone } => {
            let marked =
                gone.iter().map(|it| ((GOOD, "gone "), it)).chain(appeared.iter().map(|it| ((BAD, "new  "), it)));
            for (mark, Entry { namespace, workload, rule, message, .. }) in marked {
                let subject: String = namespace.iter().chain(workload).map(|name| format!(" {name}")).collect();
                page.line(&[(FAINT, &time), mark, (STRONG, &format!("{rule}{subject}: ")), (PLAIN, message)]);
            }
            page.line(&[(FAINT, &time), (STRONG, &picture.headline())]);
        }
    }
    page.print()
}

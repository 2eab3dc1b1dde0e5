//! Where an audit's objects come from: an API server, or a dump.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use kube::{Client, api::ListParams, core::Request};
use podfence_policy::Workload;
use podfence_preview::{documents, resource_of};
use serde::de::DeserializeSeed;

use super::slim::{Objects, Sink};
use crate::files::{self, Text};

const PAGE: u32 = 500;

/// Pods come before Namespaces and Nodes, so that none refers to one that is too new to be listed.
const REQUIRED: [&str; 3] = ["/api/v1/pods", "/api/v1/namespaces", "/api/v1/nodes"];

/// Returns an error for each optional resource that the user may not list.
pub async fn read_cluster(client: &Client, sink: &mut Sink<'_>) -> Result<Vec<anyhow::Error>> {
    for path in REQUIRED {
        list(client, path, sink).await?;
    }
    let controllers =
        Workload::ALL.into_iter().filter(|kind| !matches!(kind, Workload::Deployment | Workload::CronJob));
    let mut forbidden = Vec::new();
    for path in ["/api/v1/persistentvolumes".into()].into_iter().chain(controllers.map(path_of)) {
        match list(client, &path, sink).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403) => {
                forbidden.push(error);
            }
            listed => listed?,
        }
    }
    Ok(forbidden)
}

fn path_of(workload: Workload) -> String {
    match workload.group_and_kind() {
        ("", kind) => format!("/api/v1/{}", resource_of(kind)),
        (group, kind) => format!("/apis/{group}/v1/{}", resource_of(kind)),
    }
}

pub async fn list(client: &Client, path: &str, sink: &mut Sink<'_>) -> Result<()> {
    let resource = path.rsplit('/').next().unwrap_or(path);
    // indicatif draws only on a terminal.
    let progress = ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}: {human_pos}")?);
    progress.set_message(format!("listing {resource}"));
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let body = client
            .request_text(Request::new(path).list(&page)?)
            .await
            .with_context(|| format!("cannot list {resource}"))?;
        let mut counted = |object| {
            progress.inc(1);
            sink(object)
        };
        page.continue_token = Objects(&mut counted).deserialize(&mut serde_json::Deserializer::from_str(&body))?;
        if page.continue_token.is_none() {
            progress.finish_and_clear();
            return Ok(());
        }
    }
}

/// JSON in UTF-8 is streamed; anything else is read whole.
pub fn read_dump(path: &Path, sink: &mut Sink) -> Result<()> {
    let name = files::name(path);
    let mut reader = BufReader::with_capacity(1 << 20, files::open(path)?);
    let start = reader.fill_buf().with_context(|| format!("cannot read {name}"))?;
    let broken = || format!("{name} is not a whole dump from kubectl get -o json");
    if matches!(start.trim_ascii_start(), [b'{', 1..=255, ..]) {
        let mut parser = serde_json::Deserializer::from_reader(reader);
        loop {
            Objects(sink).deserialize(&mut parser).with_context(broken)?;
            if parser.end().is_ok() {
                return Ok(());
            }
        }
    }
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    let text = Text::decode(name.clone(), &bytes)?;
    documents(&text.content).try_for_each(|document| {
        Objects(sink).deserialize(document.map_err(|problem| text.error(problem))?.value).map(drop).with_context(broken)
    })
}

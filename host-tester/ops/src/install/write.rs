//! Makes one change, or tries it out.

use anyhow::{Context, Result};
use podfence_client::{self as cluster, Client, Method, status_of};
use podfence_deploy::{
    Action, Change,
    object::{collection_of, path_of, title_of},
};
use serde_json::{Value, json};

/// Others write to these objects too, if only their status.
const ATTEMPTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Real,
    DryRun,
}

pub async fn make(client: &Client, change: &Change, mode: Mode) -> Result<()> {
    let mut outcome = Ok(());
    for _ in 0..ATTEMPTS {
        outcome = attempt(client, change, mode).await;
        if !outcome.as_ref().is_err_and(|error| status_of(error).is_some_and(|status| status.code == 409)) {
            break;
        }
    }
    outcome.with_context(|| format!("cannot write {}", title_of(&change.object)))
}

/// Goes by what is there at this moment, since an earlier step may have made it.
async fn attempt(client: &Client, change: &Change, mode: Mode) -> Result<()> {
    let path = path_of(&change.object);
    let (method, path, body) = match (cluster::find(client, &path).await?, change.action) {
        (None, Action::Delete) => return Ok(()),
        (Some(_), Action::Delete) => (Method::DELETE, path, json!({})),
        (None, _) => (Method::POST, collection_of(&change.object), change.written_over(&Value::Null)),
        (Some(stored), _) => (Method::PUT, path, change.written_over(&stored)),
    };
    match mode {
        Mode::Real => cluster::send(client, cluster::json_request(method, &path, &body)?).await.map(drop),
        Mode::DryRun => Ok(cluster::try_out(client, method, &path, &body).await?.outcome.map(drop)?),
    }
}

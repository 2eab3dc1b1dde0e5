//! Puts the CEL policies into a cluster, changes them and takes them out, so that no Pod is refused on the way.
//!
//! A [`Plan`] rests only on what the cluster holds, so a run that was interrupted is finished by making a new one.

mod in_force;
mod plan;
mod sentinel;
mod stored;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use podfence_client::{self as cluster, Client, Method};
use podfence_export::cel::Half;
use serde_json::{Value, json};

pub use plan::{Plan, Step};
use sentinel::Sentinel;
pub use stored::{ADMISSION, Stored};

const FINALIZER_SECONDS: u32 = 10;

/// Something that is done to one policy or binding.
pub struct Change {
    /// Its kind and name.
    pub title: String,
    /// What is done.
    pub action: Action,
    /// Its collection.
    path: String,
    /// As it should be; or, for a deletion, as it is.
    object: Value,
}

/// What is done to an object.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "Kubernetes' own verbs")]
pub enum Action {
    Create,
    Update,
    Delete,
}

impl Change {
    fn new(action: Action, object: Value) -> Self {
        let title = format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"]));
        Self { title, action, path: stored::collection_of(&object), object }
    }

    fn own_path(&self) -> String {
        format!("{}/{}", self.path, text(&self.object["metadata"]["name"]))
    }

    /// Goes by what is there at this moment: a policy's status changes by itself, and an earlier step may have made it.
    async fn make(&self, client: &Client, is_dry_run: bool) -> Result<()> {
        for attempts_left in (0..5).rev() {
            let (method, path, body) = match (cluster::find(client, &self.own_path()).await?, self.action) {
                (None, Action::Delete) => break,
                (Some(_), Action::Delete) => (Method::DELETE, self.own_path(), json!({})),
                (None, _) => (Method::POST, self.path.clone(), self.over(&Value::Null)),
                (Some(stored), _) => (Method::PUT, self.own_path(), self.over(&stored)),
            };
            let outcome = if is_dry_run {
                cluster::try_out(client, method, &path, &body).await?.outcome.map(drop).map_err(Into::into)
            } else {
                cluster::send(client, cluster::json_request(method, &path, &body)?).await.map(drop)
            };
            match outcome {
                Err(error) if attempts_left > 0 && cluster::status_of(&error).is_some_and(|it| it.code == 409) => {}
                outcome => return outcome.with_context(|| format!("cannot write {}", self.title)),
            }
        }
        Ok(())
    }

    /// The API server goes on acting on an object that a finalizer holds back.
    async fn wait_until_gone(&self, client: &Client) -> Result<()> {
        for _ in 0..FINALIZER_SECONDS {
            if cluster::find(client, &self.own_path()).await?.is_none() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        bail!("{} is held back by a finalizer; have its controller finish, or remove the finalizer", self.title)
    }

    /// It keeps what others have put into the metadata, and leaves what a later `kubectl apply` needs to remove fields.
    fn over(&self, stored: &Value) -> Value {
        let (mut object, mut metadata) = (self.object.clone(), json!({}));
        for key in ["labels", "annotations", "finalizers", "ownerReferences", "resourceVersion"] {
            json_patch::merge(&mut metadata, &json!({key: stored["metadata"][key]}));
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !plan::is_own_annotation(key));
        }
        json_patch::merge(&mut metadata, &object["metadata"]);
        metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = self.object.to_string().into();
        object["metadata"] = metadata;
        object
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Plan {
    /// Finds out, without changing anything, whether the user may carry it out and the cluster would take it.
    pub async fn rehearse(&self, client: &Client) -> Result<()> {
        let verbs = ["get", "create", "update", "delete"];
        let of_policies =
            stored::KINDS.iter().flat_map(|(_, resource)| verbs.map(|verb| (verb, stored::GROUP, *resource)));
        for (verb, group, resource) in of_policies {
            let attributes = json!({"verb": verb, "group": group, "resource": resource});
            ensure!(
                cluster::is_allowed(client, None, attributes).await?,
                "you may not {verb} {resource}; have an administrator grant that right"
            );
        }
        sentinel::rehearse(client).await?;
        for change in self.steps.iter().flat_map(|step| &step.changes) {
            change.make(client, true).await?;
        }
        Ok(())
    }

    /// Calls `is_done` for each step, once the API server acts on it.
    pub async fn carry_out(&self, client: &Client, is_done: impl Fn(&Step)) -> Result<()> {
        let sentinel = Sentinel { client, installation: &self.name, version: self.version };
        // What an earlier run wrote may not be in force yet.
        let caught_up = sentinel.wait().await;
        if caught_up.is_err() && !self.is_resumed {
            return caught_up.and(sentinel.remove().await);
        }
        caught_up?;
        // From here on, a failure leaves the sentinel behind, which tells the next run that this one did not finish.
        for step in &self.steps {
            for change in &step.changes {
                change.make(client, false).await?;
            }
            for change in step.changes.iter().filter(|change| change.action == Action::Delete) {
                change.wait_until_gone(client).await?;
            }
            sentinel.wait().await?;
            is_done(step);
        }
        sentinel.remove().await
    }
}

fn is_in(half: Half) -> impl Fn(&&Value) -> bool {
    move |object| Half::of(object) == Some(half)
}

//! Carries out a plan: under a lock, one step at a time, and each only when the one before is in force.

mod lock;
mod objections;
mod write;

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use podfence_client::{self as cluster, Answer, Client, Method, status_of};
use podfence_deploy::{
    Action, Change, Plan, Step, Until,
    object::{path_of, resource_of, title_of},
    sentinel::Probe,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::write::Mode;
pub use self::{
    lock::Lock,
    objections::{Objections, objections_to},
};
use crate::installed::{self, Installed};

const PROBE_POLL: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(500);
/// A cluster's other API servers cannot be asked. Each loads its policies once a second, at its own moment.
const AGREEMENT: Duration = Duration::from_secs(2);
const PATIENCE_WITH_API_SERVER: Duration = Duration::from_secs(60);
/// Long enough to pull an image, and to replace a server's Pods.
const PATIENCE_WITH_SERVERS: Duration = Duration::from_secs(300);
const PATIENCE_WITH_FINALIZERS: Duration = Duration::from_secs(10);
/// `podfence serve` judges by new settings about 4 seconds after its ConfigMap changes.
const RELOAD: Duration = Duration::from_secs(6);

pub enum Event<'a> {
    /// For another program, with what it has yet to do.
    Waiting(&'a str),
    Done(&'a Step),
}

fn stamp() -> String {
    format!("s{:08x}", RandomState::new().hash_one(()) as u32)
}

async fn send_probe(client: &Client, probe: &Probe) -> Result<Answer> {
    cluster::try_out(client, Method::POST, "/api/v1/namespaces/default/configmaps", &probe.object).await
}

/// Finds out, without changing anything, whether the user may carry out `plan` and the cluster would take it.
pub async fn rehearse(client: &Client, plan: &Plan) -> Result<()> {
    // A dry run cannot update or delete what is not there yet.
    for object in plan.sentinel.objects("none").iter().chain([&lock::lease()]) {
        let [api_version, kind] = ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
        let (group, resource) = (api_version.split('/').next(), resource_of(api_version, kind));
        for verb in ["get", "create", "update", "delete"] {
            let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": object["metadata"]["namespace"]});
            let is_allowed = cluster::is_allowed(client, None, attributes).await?;
            ensure!(is_allowed, "you may not {verb} {resource}; have an administrator grant that right");
        }
    }
    // Another policy may refuse a probe, since its warning still arrives.
    if let Some(error) =
        send_probe(client, &plan.sentinel.probes("none")[0]).await?.outcome.err().filter(|it| it.is_missing_right())
    {
        return Err(error).context("cannot make the dry runs that show when a step is in force");
    }

    let mut deleted = HashSet::new();
    for change in plan.steps.iter().flat_map(|step| &step.changes) {
        let path = path_of(&change.object);
        if deleted.contains(&path) {
            continue;
        }
        match write::make(client, change, Mode::DryRun).await {
            // An earlier step makes its namespace, or its kind.
            Err(error) if status_of(&error).is_some_and(|status| status.code == 404) => {}
            outcome => outcome?,
        }
        if change.action == Action::Delete {
            deleted.insert(path);
        }
    }
    Ok(())
}

/// One plan being carried out.
pub struct Run<'a, 'c> {
    pub client: &'c Client,
    pub lock: &'a mut Lock<'c>,
    /// That of the installation.
    pub name: &'a str,
    pub plan: &'a Plan,
    pub report: &'a dyn Fn(Event),
}

impl Run<'_, '_> {
    /// `is_resumed` says that an earlier run has left its marker.
    pub async fn carry_out(mut self, is_resumed: bool) -> Result<()> {
        // What an earlier run wrote may not be in force yet.
        if let Err(error) = self.wait_until_loaded().await {
            if !is_resumed {
                self.remove_sentinels().await?;
            }
            return Err(error);
        }
        // From here on, a failure leaves the marker behind, which tells the next run that this one did not finish.
        for step in &self.plan.steps {
            for change in &step.changes {
                self.make(change).await?;
            }
            for change in step.changes.iter().filter(|change| change.action == Action::Delete) {
                self.wait_until_gone(&change.object).await?;
            }
            self.wait(&step.until).await?;
            (self.report)(Event::Done(step));
        }
        self.remove_sentinels().await
    }

    async fn make(&mut self, change: &Change) -> Result<()> {
        self.lock.keep().await?;
        write::make(self.client, change, Mode::Real).await
    }

    async fn pause(&mut self, time: Duration) -> Result<()> {
        sleep(time).await;
        self.lock.keep().await
    }

    async fn wait(&mut self, until: &Until) -> Result<()> {
        match until {
            Until::Written => return Ok(()),
            Until::Loaded => {}
            Until::ServerReloads => {
                let started = Instant::now();
                while started.elapsed() < RELOAD {
                    self.pause(POLL).await?;
                }
            }
            Until::KubewardenRuns(policy) => {
                let object = self.plan.sentinel.for_kubewarden(&stamp(), policy);
                self.make(&Change { action: Action::Create, object: object.clone() }).await?;
                self.wait_for_others(&Until::KubewardenRuns(object)).await?;
                self.wait_for_others(until).await?;
            }
            Until::ServerRuns(_) | Until::GatekeeperActs(_) => self.wait_for_others(until).await?,
        }
        self.wait_until_loaded().await
    }

    async fn wait_for_others(&mut self, until: &Until) -> Result<()> {
        let (started, mut reported) = (Instant::now(), String::new());
        loop {
            self.pause(POLL).await?;
            let installed = Installed::read(self.client, Some(self.name)).await?;
            let Some(pending) = until.pending_in(&installed.stored) else { return Ok(()) };
            ensure!(started.elapsed() < PATIENCE_WITH_SERVERS, "gave up waiting: {pending}");
            if pending != reported && started.elapsed() > AGREEMENT {
                (self.report)(Event::Waiting(&pending));
                reported = pending;
            }
        }
    }

    /// Until the API server acts on all that has been written.
    async fn wait_until_loaded(&mut self) -> Result<()> {
        let stamp = stamp();
        for object in self.plan.sentinel.objects(&stamp) {
            self.make(&Change { action: Action::Update, object }).await?;
        }
        let (started, mut last_miss, mut open) = (Instant::now(), Instant::now(), self.plan.sentinel.probes(&stamp));
        while last_miss.elapsed() < AGREEMENT {
            self.pause(PROBE_POLL).await?;
            let Some(probe) = open.last() else { break };
            let Answer { outcome, warnings } = send_probe(self.client, probe).await?;
            let is_in_force = match &probe.warning {
                Some(expected) => warnings.iter().any(|warning| warning.contains(expected)),
                None => outcome.is_err(),
            };
            if is_in_force && probe.warning.is_some() {
                continue;
            }
            // A refusal shows in the API server's metrics, so one of each is enough.
            if is_in_force {
                open.pop();
            }
            last_miss = Instant::now();
            if started.elapsed() > PATIENCE_WITH_API_SERVER {
                let cause = outcome.err().map_or("check that its admission plugins are on".into(), |it| it.to_string());
                bail!("the API server does not act on new admission policies or webhooks: {cause}");
            }
        }
        Ok(())
    }

    /// The API server goes on acting on an object that a finalizer holds back.
    async fn wait_until_gone(&mut self, object: &Value) -> Result<()> {
        let started = Instant::now();
        while cluster::find(self.client, &path_of(object)).await?.is_some() {
            ensure!(
                started.elapsed() < PATIENCE_WITH_FINALIZERS,
                "{} is held back by a finalizer; have its controller finish, or remove the finalizer",
                title_of(object)
            );
            self.pause(POLL).await?;
        }
        Ok(())
    }

    async fn remove_sentinels(&mut self) -> Result<()> {
        let stored = installed::read_cluster_scoped(self.client).await?;
        for object in self.plan.sentinel.left_in(&stored) {
            self.make(&Change { action: Action::Delete, object: object.clone() }).await?;
            self.wait_until_gone(object).await?;
        }
        Ok(())
    }
}

//! `podfence serve`: what it needs in its namespace, and what it says about itself.

use anyhow::{Context, Result};
use podfence_client::{self as cluster, ApiError, Client, status_of};
use podfence_export::Settings;
use podfence_policy::settings::Phase;
use podfence_preview::{SETTINGS_FILE, items, text::one_line};
use serde_json::{Value, json};

use super::{Host, Installed};
use crate::verify::prober::Heard;

impl Installed {
    /// A running server outlives its ConfigMap and its rights, so no probe shows that they are gone.
    pub(super) async fn inspect_server(&mut self, client: &Client, settings: &Settings) {
        let Some(namespace) = self.own_namespace.clone() else { return };
        match self.inspect_objects(client, settings, &namespace).await {
            Err(error) if status_of(&error).is_some_and(ApiError::is_missing_right) => {
                self.limits
                    .push(format!("whether the server would survive a restart is not checked: {}", one_line(&error)));
            }
            Err(error) => self.gaps.push(one_line(&error)),
            Ok(()) => {}
        }
    }

    async fn inspect_objects(&mut self, client: &Client, settings: &Settings, namespace: &str) -> Result<()> {
        let name = self.name.clone();
        let find = async |root: &str, resource: &str| {
            let found = cluster::find(client, &format!("{root}/namespaces/{namespace}/{resource}/{name}")).await;
            found.with_context(|| format!("cannot get {resource}"))
        };
        let title = |kind| json!({"kind": kind, "metadata": {"name": format!("{namespace}/{name}")}});
        let config_map = find("/api/v1", "configmaps").await?;
        if let Some(config_map) = &config_map {
            match config_map["data"][SETTINGS_FILE].as_str() {
                Some(carried) => _ = self.compare_settings(&title("ConfigMap"), settings, carried),
                None => self.flaw(&title("ConfigMap"), &format!("lacks the key {SETTINGS_FILE}")),
            }
        }
        // A server may run elsewhere. If none does, the probes fail.
        let Some(deployment) = find("/apis/apps/v1", "deployments").await? else { return Ok(()) };
        let pod = &deployment["spec"]["template"]["spec"];
        if config_map.is_none() {
            self.flaw(&title("ConfigMap"), "is missing");
        }
        if items(&pod["containers"][0]["args"]).contains(&json!("--monitor")) {
            self.flaw(&title("Deployment"), "runs the server with --monitor");
        }
        let account = pod["serviceAccountName"].as_str().unwrap_or("default");
        let of_namespaces = ["get", "list", "watch"].map(|verb| json!({"verb": verb, "resource": "namespaces"}));
        let of_settings = json!({"verb": "get", "resource": "configmaps", "namespace": namespace, "name": name});
        let of_guards = json!({"verb": "create", "group": "authorization.k8s.io", "resource": "subjectaccessreviews"});
        for right in of_namespaces.iter().chain([&of_settings, &of_guards]) {
            if !is_allowed(client, namespace, account, right).await? {
                let [verb, resource] = ["verb", "resource"].map(|key| right[key].as_str().unwrap_or_default());
                self.flaws.push(format!("ServiceAccount {namespace}/{account} lacks the right to {verb} {resource}"));
                break;
            }
        }
        Ok(())
    }

    /// After the probes, in whose answers a server attests to its settings.
    pub fn hold_server_to(&mut self, settings: &Settings, heard: &Heard) {
        let halves: &[_] = match self.host {
            Host::Webhook => &[Phase::Mutate, Phase::Validate],
            Host::Gatekeeper => &[Phase::Validate],
            Host::Cel | Host::Kubewarden => return,
        };
        let (server, digest) = (format!("the server of {}", self.title()), settings.digest());
        if let Some(other) = heard.attestations.iter().find(|it| it.digest.as_ref() != Some(&digest)) {
            self.flaws.push(match &other.digest {
                Some(other) => format!("{server} runs other settings: their digest is {other}, not {digest}"),
                None => format!("{server} only monitors"),
            });
        }
        if heard.attestations.is_empty() {
            let silence = format!("{server} did not say which settings it runs, as those of earlier releases do not");
            match self.shows_settings {
                true => {
                    self.limits.push(format!("{silence}; those that it is given were compared, and its rules probed"))
                }
                false => self.gaps.push(format!("{silence}, and no object shows them; upgrade the server")),
            }
            return;
        }
        let is_silent = |phase: &&Phase| heard.attestations.iter().all(|it| it.phase != **phase);
        for phase in halves.iter().filter(is_silent).filter(|_| heard.has_admitted_a_pod) {
            self.flaws.push(format!("the cluster admitted a Pod without asking {server} to {} it", phase.name()));
        }
    }
}

async fn is_allowed(client: &Client, namespace: &str, account: &str, attributes: &Value) -> Result<bool> {
    let groups =
        ["system:authenticated".into(), "system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let answer =
        cluster::is_allowed(client, Some(&json!({"username": user, "groups": groups})), attributes.clone()).await;
    answer.context("cannot ask for the server's rights")
}

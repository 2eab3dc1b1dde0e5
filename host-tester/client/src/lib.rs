//! Reaching an API server.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use hyper_util::client::proxy::matcher::Matcher;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use podfence_preview::User;
use serde_json::{Value, json};

pub use kube::Client;

/// Which cluster to talk to.
pub struct Target {
    /// By default $KUBECONFIG, then ~/.kube/config, then the Pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// By default, its current one.
    pub context: Option<String>,
}

/// A cluster, ready for requests.
pub struct Connection {
    /// Sends them.
    pub client: Client,
    /// The API server's address.
    pub url: String,
}

impl Target {
    /// Reads the kubeconfig. No request is sent yet.
    pub async fn connect(&self) -> Result<Connection> {
        self.connect_with_patience(Duration::from_secs(120)).await
    }

    /// A connection that says nothing for this long counts as broken.
    pub async fn connect_with_patience(&self, silence: Duration) -> Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        let mut config = config.await.context("cannot find a cluster; check KUBECONFIG, --kubeconfig and --context")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(silence);
        // kube reads HTTPS_PROXY, but not NO_PROXY.
        let from_environment = ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        if from_environment.contains(&config.proxy_url) && Matcher::from_env().intercept(&config.cluster_url).is_none()
        {
            config.proxy_url = None;
        }
        // A disruption budget answers 429, which is a verdict and no reason to try again.
        config.default_retry = false;
        let url = config.cluster_url.to_string();
        Ok(Connection { client: Client::try_from(config).context("cannot use the kubeconfig")?, url })
    }
}

/// The API server's own answer, if that is what went wrong.
pub fn status_of(error: &anyhow::Error) -> Option<&Status> {
    if let Some(kube::Error::Api(status)) = error.downcast_ref() { Some(status) } else { None }
}

/// Priority and Fairness answers 429 too, but only a budget gives itself as the cause.
pub fn is_disruption_budget(status: &Status) -> bool {
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "DisruptionBudget")
}

/// Tries again while the API server says that it is too busy.
pub async fn send(client: &Client, request: http::Request<Vec<u8>>) -> Result<String> {
    for seconds in [1, 2, 4, 8] {
        match client.request_text(request.clone()).await {
            Err(kube::Error::Api(status)) if status.code == 429 && !is_disruption_budget(&status) => {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
            }
            other => return Ok(other?),
        }
    }
    Ok(client.request_text(request).await?)
}

/// One object, or one page of a list.
pub async fn get(client: &Client, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&send(client, http::Request::get(path).body(Vec::new())?).await?)?)
}

/// Creates an object, and returns the answer.
pub async fn post(client: &Client, path: &str, object: &Value) -> Result<Value> {
    let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
    Ok(serde_json::from_str(&send(client, request.body(object.to_string().into())?).await?)?)
}

/// A merge patch. With a `resourceVersion` in it, it fails if someone else was faster.
pub async fn patch(client: &Client, path: &str, patch: &Value) -> Result<Value> {
    let request = http::Request::patch(path).header(http::header::CONTENT_TYPE, "application/merge-patch+json");
    Ok(serde_json::from_str(&send(client, request.body(patch.to_string().into())?).await?)?)
}

/// The Pod as the cluster would store it, or why the cluster would not.
pub async fn dry_run(client: &Client, namespace: &str, pod: &Value) -> Result<Result<Value, Box<Status>>> {
    match post(client, &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
        .await
        .map_err(|it| it.downcast())
    {
        Ok(admitted) => Ok(Ok(admitted)),
        Err(Ok(kube::Error::Api(status))) => Ok(Err(status)),
        Err(Ok(other)) => Err(other).context("cannot make a dry run"),
        Err(Err(other)) => Err(other),
    }
}

/// Quotas are checked last, so such a Pod has passed every webhook and policy.
pub fn exceeds_quota(status: &Status) -> bool {
    status.message.contains("exceeded quota")
}

/// The user whom the cluster takes us for.
pub async fn who_am_i(client: &Client) -> Result<User> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = post(client, "/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await;
    let user = &answer.context("cannot ask the cluster who you are")?["status"]["userInfo"];
    Ok(serde_json::from_value(
        json!({"username": user["username"], "groups": user["groups"].as_array().unwrap_or(&Vec::new())}),
    )?)
}

/// Threads for several asynchronous jobs.
pub fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new().context("cannot start threads")
}

/// Runs one asynchronous job from a command that is otherwise sequential.
pub fn block_on<F: Future>(job: F) -> Result<F::Output> {
    Ok(runtime()?.block_on(job))
}

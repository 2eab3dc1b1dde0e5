//! `podfence serve` as the cluster's admission webhook.
//!
//! The server does the ordering itself: it reloads its record, lets validation accept the old settings for a while,
//! fills in the webhooks, and then puts the record's digest on their configurations.

mod objects;
mod service;

use anyhow::{Context, Result};
use podfence_input::SETTINGS_FILE;
use podfence_model::items;
use podfence_policy::settings::Phase;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::objects::{Certificate, Server};
pub use self::service::Service;
use super::{Host, HostKind, Rendered};
use crate::{
    Found, Installation, Stored, Until,
    comparison::Comparison,
    matching,
    object::{annotation, instance_of, kind_of, only, reference, text, title_of},
    plan::Planner,
    record::{self, DIGEST, INSTALLATION_FILE},
    released,
};

/// What the webhook needs beside the settings.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Options {
    /// Where the server runs.
    pub namespace: String,
    /// Its image.
    pub image: String,
    /// A module to run instead of the compiled-in policy.
    pub module: Option<String>,
}

impl Options {
    fn server<'a>(&'a self, name: &'a str, certificate: Certificate) -> Server<'a> {
        Server { name, namespace: &self.namespace, image: &self.image, module: self.module.as_deref(), certificate }
    }

    fn service(&self, name: &str) -> Service {
        Service { namespace: self.namespace.clone(), name: name.into(), port: 443 }
    }

    pub(super) fn webhook_names(&self, name: &str) -> [String; 2] {
        [Phase::Mutate, Phase::Validate].map(|phase| format!("{}.{}", phase.name(), self.service(name).host()))
    }
}

/// The ConfigMap in which the server keeps the last settings that were valid.
pub fn last_good_name(name: &str) -> String {
    format!("{name}-last-good")
}

pub(super) fn render(installation: &Installation, options: &Options) -> Result<Rendered> {
    matching::needed(&installation.settings.policy)?;
    let server = options.server(&installation.name, Certificate::Own);
    Ok(Rendered { objects: server.objects().into_iter().chain(server.configurations()).collect(), notes: Vec::new() })
}

/// A server for Gatekeeper to call. It enforces nothing by itself, so it has no record.
pub fn render_server_only(installation: &Installation, options: &Options) -> Vec<Value> {
    let mut settings = installation.record();
    settings["data"] = only(&settings["data"], &[SETTINGS_FILE]);
    let server = options.server(&installation.name, Certificate::FromCertManager);
    installation.own_namespace_object().into_iter().chain([settings]).chain(server.objects()).collect()
}

pub(crate) fn is_configuration(object: &Value) -> bool {
    kind_of(object).ends_with("WebhookConfiguration")
}

pub(super) fn claim(object: &Value) -> Option<&str> {
    instance_of(object).filter(|_| is_configuration(object))
}

/// A reference to the ConfigMap that the server reads.
pub fn settings_of_server(name: &str, namespace: &str) -> Value {
    reference("v1", "ConfigMap", namespace, name)
}

/// A reference to its Deployment.
pub fn deployment_of(name: &str, namespace: &str) -> Value {
    reference("apps/v1", "Deployment", namespace, name)
}

/// Those that a comparison looks at.
pub(crate) fn watched_objects(name: &str, namespace: &str) -> [Value; 4] {
    [
        settings_of_server(name, namespace),
        reference("v1", "ConfigMap", namespace, &last_good_name(name)),
        reference("v1", "Service", namespace, name),
        deployment_of(name, namespace),
    ]
}

/// All that a server may have, but for its settings and the webhook configurations.
pub(crate) fn server_objects(name: &str, namespace: &str) -> Vec<Value> {
    Server { name, namespace, image: "", module: None, certificate: Certificate::Own }.objects()
}

fn container_of(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

fn arguments_of(deployment: &Value) -> impl Iterator<Item = &str> {
    items(&container_of(deployment)["args"]).iter().filter_map(Value::as_str)
}

pub(super) fn options_of(found: &Found) -> Options {
    let namespace = found.server_namespaces().first().copied().unwrap_or(record::HOME);
    let deployment = found.stored.counterpart(&deployment_of(found.name, namespace)).unwrap_or(&Value::Null);
    let joined = arguments_of(deployment).find_map(|argument| argument.strip_prefix("--module="));
    let module = joined.or(arguments_of(deployment).skip_while(|argument| *argument != "--module").nth(1));
    Options {
        namespace: namespace.into(),
        image: text(&container_of(deployment)["image"]).into(),
        module: module.map(Into::into),
    }
}

/// Until a server has put a digest on the configurations, all that is known is what it would read.
pub(super) fn piece_together(found: &Found) -> Result<Installation> {
    let options = options_of(found);
    let expected = settings_of_server(found.name, &options.namespace);
    let config_map =
        found.stored.counterpart(&expected).with_context(|| format!("{} is missing", title_of(&expected)))?;
    if config_map["data"][INSTALLATION_FILE].is_string() {
        return Installation::from_record(config_map);
    }
    let (settings, excluded) = record::settings_in(config_map)?;
    let deployment = found.stored.counterpart(&deployment_of(found.name, &options.namespace));
    let monitors =
        settings.is_monitoring() || deployment.into_iter().flat_map(arguments_of).any(|it| it == "--monitor");
    let (settings, objects) = (settings.with_monitor(monitors)?, found.objects_of(HostKind::Webhook));
    let mut installation = released::installation(found.name, Host::Webhook(options), settings, objects)?;
    installation.excluded.extend(excluded);
    Ok(installation)
}

pub(super) fn compare(expected: &Installation, options: &Options, comparison: &mut Comparison) {
    let (service, coverage) = (options.service(&expected.name), expected.coverage());
    let configurations = options.server(&expected.name, Certificate::Own).configurations();
    for (configuration, phase) in configurations.iter().zip([Phase::Mutate, Phase::Validate]) {
        let wanted = comparison.rendered(service.webhook_for(phase, coverage));
        let Some(stored) = comparison.counterpart(configuration) else { continue };
        let Some(webhook) = items(&stored["webhooks"]).iter().find(|it| it["name"] == wanted["name"]) else {
            comparison.differs(configuration, "lacks podfence's webhook");
            continue;
        };
        comparison.compare_matching(configuration, "webhook", [&wanted, webhook], &coverage.left_out());
        let [ours, theirs] = [&wanted, webhook].map(|it| only(it, &["reinvocationPolicy"]));
        comparison.compare(configuration, "webhook", &ours, &theirs);
        // Where a URL leads is shown by the server's answer to a probe.
        if !webhook["clientConfig"]["service"].is_null() {
            let [ours, theirs] =
                [&wanted, webhook].map(|it| only(&it["clientConfig"]["service"], &["name", "namespace", "path"]));
            comparison.compare(configuration, "webhook.clientConfig.service", &ours, &theirs);
        }
    }
    compare_server(expected, &options.namespace, comparison);
}

/// A running server outlives its ConfigMap, so no probe shows that it is gone. The server may also run elsewhere.
pub(super) fn compare_server(expected: &Installation, namespace: &str, comparison: &mut Comparison) {
    let (stored, settings) = (comparison.stored, settings_of_server(&expected.name, namespace));
    if let Some(config_map) = stored.counterpart(&settings) {
        let carried = record::settings_in(config_map).map(|(settings, _)| settings);
        let only_monitors = carried.as_ref().is_ok_and(|it| it.is_monitoring()) && !expected.settings.is_monitoring();
        if comparison.compare_settings(&settings, &expected.settings, carried) && only_monitors {
            comparison.differs(&settings, "has the server only warn");
        }
    }
    if let Some(deployment) = stored.counterpart(&deployment_of(&expected.name, namespace)) {
        comparison.counterpart(&settings);
        comparison.counterpart(&reference("v1", "Service", namespace, &expected.name));
        if !expected.settings.is_monitoring() && arguments_of(deployment).any(|argument| argument == "--monitor") {
            comparison.differs(deployment, "runs the server with --monitor");
        }
    }
}

/// Why no replica of the server answers.
pub(super) fn unavailability(name: &str, namespace: &str, stored: &Stored) -> Option<String> {
    let expected = deployment_of(name, namespace);
    let problem = match stored.counterpart(&expected) {
        None if !stored.unreadable.contains_key("Deployment") => "is missing",
        Some(deployment) if deployment["status"]["availableReplicas"].as_u64().unwrap_or(0) == 0 => {
            "has no replica that is ready"
        }
        _ => return None,
    };
    Some(format!("{} {problem}", title_of(&expected)))
}

/// Why the server in the cluster does not run `installation`.
pub(super) fn unreadiness(installation: &Installation, stored: &Stored) -> Option<String> {
    let Host::Webhook(options) = &installation.host else { return None };
    if let Some(problem) = unavailability(&installation.name, &options.namespace, stored) {
        return Some(problem);
    }
    let deployment = stored.counterpart(&deployment_of(&installation.name, &options.namespace))?;
    let title = title_of(deployment);
    let (image, status) = (text(&container_of(deployment)["image"]), &deployment["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    if image != options.image {
        return Some(format!("{title} has the image {image} in place of {}", options.image));
    }
    if status["observedGeneration"] != deployment["metadata"]["generation"]
        || count("replicas") > count("updatedReplicas")
    {
        return Some(format!("{title} has not finished its roll-out"));
    }
    let configurations = options.server(&installation.name, Certificate::Own).configurations();
    let digest = installation.digest();
    let mut held = configurations.iter().filter_map(|configuration| stored.counterpart(configuration));
    let is_confirmed = installation.version.is_none() || held.all(|it| annotation(it, DIGEST) == Some(&digest));
    (!is_confirmed).then(|| {
        "the server has not registered its webhooks for this installation yet; if that lasts, see its log".into()
    })
}

pub(crate) fn pending(installation: &Installation, stored: &Stored) -> Option<String> {
    let Host::Webhook(options) = &installation.host else { return None };
    let mut comparison = Comparison::new(stored);
    compare(installation, options, &mut comparison);
    unreadiness(installation, stored).or(comparison.differences.into_iter().next())
}

pub(super) fn order_installation(wanted: &Installation, options: &Options, planner: &mut Planner) -> Result<()> {
    let server = options.server(&wanted.name, Certificate::Own);
    planner.write(&server.configurations());
    planner.write([&wanted.record()]);
    for object in server.objects() {
        match kind_of(&object) {
            "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => planner.write([&object]),
            "Deployment" => planner.write([&keeping_what_was_tuned(object.clone(), planner.held(&object), options)]),
            _ => planner.create_if_missing(&object),
        }
    }
    planner.end_step("have the server run the settings", Until::ServerRuns(wanted.clone().into()));
    Ok(())
}

/// Replicas, tolerations and ports may have been changed for this cluster, so only what the installation says is set.
fn keeping_what_was_tuned(mut deployment: Value, stored: Option<&Value>, options: &Options) -> Value {
    let Some(stored) = stored else { return deployment };
    let registers = arguments_of(stored).any(|argument| argument.starts_with("--register="));
    let mut arguments = Vec::from_iter(arguments_of(if registers { stored } else { &deployment }).map(String::from));
    arguments.retain(|argument| argument != "--monitor" && !argument.starts_with("--module="));
    arguments.extend(options.module.iter().map(|module| format!("--module={module}")));

    deployment["spec"] = stored["spec"].clone();
    let pod = &mut deployment["spec"]["template"]["spec"];
    json_patch::merge(&mut pod["containers"][0], &json!({"image": options.image, "args": arguments}));
    // An earlier release's server mounted a certificate from cert-manager.
    if !registers {
        json_patch::merge(pod, &json!({"volumes": null}));
        json_patch::merge(&mut pod["containers"][0], &json!({"volumeMounts": null}));
    }
    deployment
}

pub(super) fn order_removal(planner: &mut Planner) {
    let (found, name) = (planner.found, planner.found.name);
    for (purpose, half) in
        [("remove the validating webhook", "Validating"), ("remove the mutating webhook", "Mutating")]
    {
        planner.delete(found.objects_of(HostKind::Webhook).iter().copied().filter(|it| kind_of(it).starts_with(half)));
        planner.end_step(purpose, Until::Loaded);
    }
    for namespace in found.server_namespaces() {
        let mut objects = vec![settings_of_server(name, namespace)];
        objects.extend(server_objects(name, namespace));
        objects.retain(|object| planner.held(object).is_some_and(|held| instance_of(held) == Some(name)));
        planner.delete(objects.iter().rev());
    }
    planner.end_step("remove the server", Until::Written);
}

//! The four hosts. Each module renders an installation, recognises it in a cluster, compares the two, and orders a change.

pub mod cel;
pub mod gatekeeper;
pub mod kubewarden;
pub mod webhook;

use std::fmt;

use anyhow::{Result, ensure};
use podfence_model::NamespaceSet;
use podfence_policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Found, Installation, LISTED, Settings, Stored,
    comparison::Comparison,
    object::annotate,
    plan::Planner,
    record::{self, DIGEST, HOME, SERVER_NAMESPACE},
};

/// What runs the policy, with the options that it needs.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(tag = "host", rename_all = "lowercase")]
#[expect(missing_docs, reason = "each has a module")]
pub enum Host {
    Cel,
    Webhook(webhook::Options),
    Kubewarden(kubewarden::Options),
    Gatekeeper(gatekeeper::Options),
}

/// The same without the options.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each has a module")]
pub enum HostKind {
    Cel,
    Webhook,
    Kubewarden,
    Gatekeeper,
}

impl HostKind {
    /// Every host.
    pub const ALL: [Self; 4] = [Self::Cel, Self::Webhook, Self::Kubewarden, Self::Gatekeeper];

    /// As `--host` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cel => "cel",
            Self::Webhook => "webhook",
            Self::Kubewarden => "kubewarden",
            Self::Gatekeeper => "gatekeeper",
        }
    }

    /// Whether its objects cannot be compared without those of a cluster-scoped `kind`.
    pub fn depends_on(self, kind: &str) -> bool {
        let is_a_webhook = kind.ends_with("WebhookConfiguration");
        let is_gatekeepers = LISTED.iter().any(|it| it.kind == kind && it.group.ends_with("gatekeeper.sh"));
        match self {
            Self::Cel => kind.starts_with("MutatingAdmission") || kind.starts_with("ValidatingAdmission"),
            Self::Webhook => is_a_webhook,
            Self::Kubewarden => is_a_webhook || kind == "ClusterAdmissionPolicy",
            Self::Gatekeeper => is_a_webhook || is_gatekeepers || kind.starts_with("ValidatingAdmission"),
        }
    }
}

impl fmt::Display for HostKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Host {
    /// Which one it is.
    pub fn kind(&self) -> HostKind {
        match self {
            Self::Cel => HostKind::Cel,
            Self::Webhook(_) => HostKind::Webhook,
            Self::Kubewarden(_) => HostKind::Kubewarden,
            Self::Gatekeeper(_) => HostKind::Gatekeeper,
        }
    }

    /// Where `podfence serve` runs.
    pub fn server_namespace(&self) -> Option<&str> {
        match self {
            Self::Cel | Self::Kubewarden(_) => None,
            Self::Webhook(options) => Some(&options.namespace),
            Self::Gatekeeper(options) => Some(&options.namespace),
        }
    }

    /// Those in which its programs run, and which it therefore never judges.
    pub fn own_namespaces<'a>(&'a self, found: &Found<'a>) -> Vec<&'a str> {
        match self {
            Self::Cel => Vec::new(),
            Self::Webhook(options) => vec![&options.namespace],
            Self::Kubewarden(_) => vec![kubewarden::own_namespace(found).unwrap_or("kubewarden")],
            Self::Gatekeeper(options) => vec![&options.namespace, gatekeeper::NAMESPACE],
        }
    }

    /// The words with which the API server attributes a refusal to the installation `name`.
    pub fn signatures(&self, name: &str) -> Vec<String> {
        let of_webhook = |webhook: String| format!("admission webhook \"{webhook}\" denied the request");
        let of_policies = format!("ValidatingAdmissionPolicy '{name}-");
        match self {
            Self::Cel => vec![of_policies],
            Self::Webhook(options) => options.webhook_names(name).map(of_webhook).into(),
            Self::Kubewarden(_) => kubewarden::webhook_names(name).map(of_webhook).into(),
            // Gatekeeper puts a Constraint's name before its message.
            Self::Gatekeeper(_) => vec![of_policies, format!("[{name}] ")],
        }
    }
}

/// What the objects depend on, beside the installation.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The version of MutatingAdmissionPolicy.
    pub mutating_api: &'a str,
    /// The validating policies also admit what any of these admits.
    pub previous: &'a [&'a Policy],
    /// Those whose annotations and labels Gatekeeper's mutators cover.
    pub namespaces: &'a NamespaceSet,
}

impl<'a> Context<'a> {
    pub(crate) fn of(stored: &'a Stored) -> Self {
        Self { mutating_api: stored.mutating_api().unwrap_or("v1"), previous: &[], namespaces: &stored.namespaces }
    }
}

/// What to apply to a cluster.
#[derive(Default)]
pub struct Rendered {
    /// In the order in which to apply them.
    pub objects: Vec<Value>,
    /// One on each thing that they do not do.
    pub notes: Vec<String>,
}

impl Installation {
    /// The record comes before the host's objects, so that a reviewer meets the settings first.
    pub fn render(&self, context: &Context) -> Result<Rendered> {
        let Rendered { objects: of_host, notes } = match &self.host {
            Host::Cel => cel::render(self, context)?,
            Host::Webhook(options) => webhook::render(self, options)?,
            Host::Kubewarden(options) => kubewarden::render(self, options)?,
            Host::Gatekeeper(options) => gatekeeper::objects::render(self, options, context)?,
        };
        let of_watcher = self.watchers_objects(false)?;
        let objects =
            self.own_namespace_object().into_iter().chain([self.record()]).chain(of_host).chain(of_watcher).collect();
        Ok(Rendered { objects, notes })
    }

    /// A namespace that the user has named may hold Pods that are not restricted.
    fn own_namespace_object(&self) -> Option<Value> {
        let namespace = self.host.server_namespace().unwrap_or(HOME);
        let is_own = self.host.server_namespace().is_none() || namespace == format!("{}-system", self.name);
        is_own.then(|| record::namespace_object(namespace))
    }

    /// Ties cluster-scoped objects to the record.
    pub(crate) fn stamp(&self, objects: &mut [Value]) {
        let digest = self.digest();
        for object in objects {
            annotate(object, DIGEST, &digest);
            if let Some(namespace) = self.host.server_namespace() {
                annotate(object, SERVER_NAMESPACE, namespace);
            }
        }
    }
}

/// The host and the installation that a cluster-scoped object belongs to.
pub(crate) fn claim(object: &Value) -> Option<(HostKind, &str)> {
    HostKind::ALL.into_iter().find_map(|host| {
        let name = match host {
            HostKind::Cel => cel::claim(object),
            HostKind::Webhook => webhook::claim(object),
            HostKind::Kubewarden => kubewarden::claim(object),
            HostKind::Gatekeeper => gatekeeper::claim(object),
        };
        Some((host, name?))
    })
}

/// As far as the objects show them.
pub(crate) fn options_of(host: HostKind, found: &Found) -> Host {
    match host {
        HostKind::Cel => Host::Cel,
        HostKind::Webhook => Host::Webhook(webhook::options_of(found)),
        HostKind::Kubewarden => Host::Kubewarden(kubewarden::options_of(found)),
        HostKind::Gatekeeper => Host::Gatekeeper(gatekeeper::options_of(found)),
    }
}

/// For objects that hold no digest. `given` stands in for settings that they keep no copy of.
pub(crate) fn piece_together(host: HostKind, found: &Found, given: Option<&Settings>) -> Result<Installation> {
    let settings = match host {
        HostKind::Cel => cel::settings_of(found, given)?,
        HostKind::Webhook => return webhook::piece_together(found),
        HostKind::Kubewarden => kubewarden::settings_of(found)?,
        HostKind::Gatekeeper => gatekeeper::settings_of(found)?,
    };
    crate::released::installation(found.name, options_of(host, found), settings, found.objects_of(host))
}

/// The current installation, also where only `given` has its settings.
pub(crate) fn in_force(found: &Found, given: Option<&Settings>) -> Option<Installation> {
    let pieced_together =
        || piece_together(found.hosts().next()?, found, given).ok().filter(|_| found.digests().is_empty());
    found.current().ok().or_else(pieced_together)
}

pub(crate) fn compare(expected: &Installation, found: &Found, comparison: &mut Comparison) {
    match &expected.host {
        Host::Cel => cel::compare(expected, comparison),
        Host::Webhook(options) => webhook::compare(expected, options, comparison),
        Host::Kubewarden(options) => kubewarden::compare(expected, options, found, comparison),
        Host::Gatekeeper(options) => gatekeeper::compare(expected, options, found, comparison),
    }
}

/// Why a server does not run objects that are as they should be.
pub(crate) fn unreadiness(current: &Installation, found: &Found) -> Option<String> {
    let objects = found.objects_of(current.host.kind());
    match &current.host {
        Host::Cel => None,
        Host::Webhook(_) => webhook::unreadiness(current, found.stored),
        Host::Kubewarden(_) => objects.iter().find_map(|policy| kubewarden::inactivity(policy)),
        Host::Gatekeeper(options) => gatekeeper::unavailability(&current.name, options, found.stored)
            .or_else(|| objects.iter().find_map(|object| gatekeeper::pending(object, found.stored))),
    }
}

pub(crate) fn check_cluster_can_run(host: HostKind, stored: &Stored) -> Result<()> {
    let (kind, need) = match host {
        HostKind::Cel => (
            "MutatingAdmissionPolicy",
            "Kubernetes 1.36, or on 1.34 and 1.35 its feature gate and the API admissionregistration.k8s.io/v1beta1",
        ),
        HostKind::Webhook => ("ValidatingAdmissionPolicy", "Kubernetes 1.30"),
        HostKind::Kubewarden => ("ClusterAdmissionPolicy", "Kubewarden"),
        HostKind::Gatekeeper => ("Provider", "Gatekeeper"),
    };
    ensure!(
        stored.served.contains_key(kind),
        "this cluster has no {kind}, which needs {need}; the hosts are --host cel, --host webhook --image IMAGE, \
         --host kubewarden --module REF and --host gatekeeper --ca-bundle FILE"
    );
    Ok(())
}

/// Whether a second server would judge Pods for a while. Fails if the two could not exist side by side.
pub(crate) fn is_a_move(wanted: &Installation, found: &Found) -> Result<bool> {
    let advice = "install under another --name, and then uninstall this one";
    let has_server = |host: &HostKind| matches!(host, HostKind::Webhook | HostKind::Gatekeeper);
    let others = Vec::from_iter(found.hosts().filter(|host| *host != wanted.host.kind()));
    if let Some(namespace) = wanted.host.server_namespace() {
        ensure!(
            !found.hosts_to_remove().any(|host| host != wanted.host.kind() && has_server(&host)),
            "the webhook and Gatekeeper start the server in different ways; {advice}"
        );
        let elsewhere = found.server_namespaces().into_iter().find(|other| *other != namespace);
        ensure!(
            elsewhere.is_none() || !found.hosts().any(|host| has_server(&host)),
            "the server cannot change its namespace; {advice}"
        );
    }
    let changes_server = matches!(&wanted.host, Host::Kubewarden(options) if kubewarden::is_elsewhere(options, found));
    Ok(!others.is_empty() || changes_server)
}

pub(crate) fn order_installation(wanted: &Installation, planner: &mut Planner) -> Result<()> {
    match &wanted.host {
        Host::Cel => cel::order_installation(wanted, planner),
        Host::Webhook(options) => webhook::order_installation(wanted, options, planner),
        Host::Kubewarden(options) => kubewarden::order_installation(wanted, options, planner),
        Host::Gatekeeper(options) => gatekeeper::order_installation(wanted, options, planner),
    }
}

/// What refuses goes first, since it would refuse a Pod that nothing has placed.
pub(crate) fn order_removal(host: HostKind, planner: &mut Planner) {
    match host {
        HostKind::Cel => cel::order_removal(planner),
        HostKind::Webhook => webhook::order_removal(planner),
        HostKind::Kubewarden => kubewarden::order_removal(planner),
        HostKind::Gatekeeper => gatekeeper::order_removal(planner),
    }
}

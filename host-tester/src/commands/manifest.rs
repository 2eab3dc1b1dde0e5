//! `podfence manifest`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use globset::GlobSet;
use podfence_export::{Installation, cel, gatekeeper, kubewarden, webhook};
use podfence_preview::{Inputs, NamespaceSet, User, yaml};
use podfence_server::read_certificates;
use serde_json::Value;

use crate::{
    Exit, files, folders,
    options::{ClusterArgs, InstallationArgs, SettingsArgs, namespace_name},
    registry::parse_reference,
    source, terminal,
};

#[derive(clap::Args)]
pub struct Args {
    /// What will run the policy
    #[arg(long, value_enum, default_value = "kubewarden")]
    host: Host,
    #[command(flatten)]
    installation: InstallationArgs,
    /// The module's reference, as `push` prints it; Kubewarden needs one
    #[arg(long, value_name = "REF")]
    module: Option<String>,

    /// With `--enforce=false`, the second, validating policy only logs [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(conflicts_with = "monitor", help_heading = "Kubewarden")]
    enforce: Option<bool>,
    /// The PolicyServer to run on [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Kubewarden")]
    policy_server: Option<String>,

    /// The cluster's version, which decides that of the mutating policies [default: 1.36]
    #[arg(long, value_name = "VERSION", value_parser = mutating_api_version, help_heading = "CEL")]
    kubernetes_version: Option<&'static str>,
    /// While changing settings: also admit what these, the ones in force, admit
    #[arg(long, value_name = "FILE", conflicts_with = "monitor", help_heading = "CEL")]
    previous: Option<PathBuf>,

    /// An existing namespace for `podfence serve`; by default, <NAME>-system is created
    #[arg(short, long, value_parser = namespace_name, help_heading = "Webhook")]
    namespace: Option<String>,
    /// The server's image, as it was pushed
    #[arg(long, help_heading = "Webhook")]
    image: Option<String>,
    /// Leave out the webhook configurations: for Gatekeeper, or to start the server first
    #[arg(long, help_heading = "Webhook")]
    server_only: bool,

    /// Files or folders with Namespaces whose annotations the mutators should cover
    #[arg(help_heading = "Gatekeeper")]
    paths: Vec<PathBuf>,
    /// Take those Namespaces from the cluster
    #[arg(long, conflicts_with = "paths", help_heading = "Gatekeeper")]
    from_cluster: bool,
    /// The CA of the server's certificate, as PEM; required unless --monitor is given
    #[arg(long, value_name = "FILE", help_heading = "Gatekeeper")]
    ca_bundle: Option<PathBuf>,
    /// Where Gatekeeper finds the server, if not at its Service
    #[arg(long, value_name = "URL", help_heading = "Gatekeeper")]
    provider_url: Option<String>,
    #[command(flatten, next_help_heading = "Gatekeeper")]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Host {
    Kubewarden,
    Webhook,
    Gatekeeper,
    Cel,
}

/// Takes a version as kubectl prints it too, such as `v1.35.2-eks-1`.
fn mutating_api_version(version: &str) -> Result<&'static str> {
    let minor = version.trim_start_matches('v').strip_prefix("1.").and_then(|rest| rest.split(['.', '+', '-']).next());
    match minor.and_then(|minor| minor.parse::<u32>().ok()).context("write it as 1.36")? {
        36.. => Ok("v1"),
        34.. => Ok("v1beta1"),
        _ => bail!("the CEL host needs Kubernetes 1.34 or later; use --host kubewarden, webhook or gatekeeper"),
    }
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        self.check_flags_suit_the_host()?;
        let mut installation = self.installation.load()?;
        let own_namespace = self.namespace.clone().unwrap_or_else(|| format!("{}-system", installation.name));
        let has_server = matches!(self.host, Host::Webhook | Host::Gatekeeper);
        installation.own_namespace = has_server.then(|| own_namespace.clone());
        let module = self.module.as_deref().map(module_url).transpose()?;

        let objects = match self.host {
            Host::Kubewarden => {
                let module = module.context("Kubewarden needs --module: the reference that podfence push printed")?;
                let enforce = self.enforce.unwrap_or(true);
                if !enforce {
                    terminal::note(
                        "with --enforce=false, a later webhook can undo a Pod's placement, and a Namespace created with \
                         generateName can evade namespaceGuard and podSecurity",
                    );
                }
                kubewarden::policies(
                    &installation,
                    &module,
                    self.policy_server.as_deref().unwrap_or("default"),
                    enforce,
                )?
            }
            Host::Webhook => self.webhook(&installation, &own_namespace, module.as_deref())?,
            Host::Gatekeeper => self.gatekeeper(&installation, &own_namespace)?,
            Host::Cel => self.cel(&installation)?,
        };
        let text =
            if self.host == Host::Cel { yaml::to_compact_documents(&objects) } else { yaml::to_documents(&objects) };
        terminal::print(&text).map(|()| Exit::Passed)
    }

    fn check_flags_suit_the_host(&self) -> Result<()> {
        ensure!(self.from_cluster || !self.cluster.is_named(), "--context and --kubeconfig go with --from-cluster");
        let for_gatekeeper =
            !self.paths.is_empty() || self.from_cluster || self.ca_bundle.is_some() || self.provider_url.is_some();
        ensure!(
            self.host == Host::Gatekeeper || !for_gatekeeper,
            "Namespaces, --ca-bundle and --provider-url go with --host gatekeeper; settings go after -s"
        );
        ensure!(
            self.host == Host::Kubewarden || self.policy_server.is_none(),
            "--policy-server goes with --host kubewarden"
        );
        ensure!(
            self.host == Host::Kubewarden || self.enforce != Some(false),
            "--enforce=false goes with --host kubewarden; to only report, pass --monitor"
        );
        ensure!(
            self.host != Host::Kubewarden || self.namespace.is_none(),
            "a ClusterAdmissionPolicy has no --namespace"
        );
        let for_cel = self.kubernetes_version.is_some() || self.previous.is_some();
        ensure!(self.host == Host::Cel || !for_cel, "--kubernetes-version and --previous go with --host cel");
        let has_server = self.module.is_some() || self.namespace.is_some();
        ensure!(self.host != Host::Cel || !has_server, "the CEL host has no --module and no --namespace");
        let for_webhook = self.image.is_some() || self.server_only;
        ensure!(self.host == Host::Webhook || !for_webhook, "--image and --server-only go with --host webhook");
        Ok(())
    }

    fn cel(&self, installation: &Installation) -> Result<Vec<Value>> {
        let previous = self.previous.clone().map(SettingsArgs::load_file).transpose()?;
        let (version, previous) = (self.kubernetes_version.unwrap_or("v1"), previous.as_ref().map(|it| &it.policy));
        cel::Export { installation, version, previous }.objects()
    }

    fn webhook(&self, installation: &Installation, namespace: &str, module: Option<&str>) -> Result<Vec<Value>> {
        let image = self.image.as_deref().unwrap_or_else(|| {
            terminal::note("without --image, the Deployment names an image that exists only where you built it");
            concat!("localhost/podfence:", env!("CARGO_PKG_VERSION"))
        });
        let server = webhook::Server { installation, namespace, image, module };
        let mut objects = server.objects();
        if !self.server_only {
            objects.extend(server.configurations()?);
        }
        Ok(objects)
    }

    fn gatekeeper(&self, installation: &Installation, namespace: &str) -> Result<Vec<Value>> {
        let url = self
            .provider_url
            .clone()
            .unwrap_or_else(|| format!("https://{}.{namespace}.svc/gatekeeper", installation.name));
        ensure!(url.starts_with("https://"), "Gatekeeper calls only https:// providers");
        let ca_bundle =
            self.ca_bundle.as_deref().map(|path| read_certificates(path).and_then(|_| files::read_bytes(path)));
        let ca_bundle = ca_bundle.transpose()?;
        let holds_a_key = ca_bundle.as_ref().is_some_and(|pem| String::from_utf8_lossy(pem).contains("PRIVATE KEY"));
        ensure!(!holds_a_key, "--ca-bundle holds a private key, which would be published; pass the certificate alone");
        let (objects, notes) =
            gatekeeper::export(installation, &self.namespaces()?, &gatekeeper::Provider { url, ca_bundle })?;
        notes.iter().for_each(|note| terminal::note(note));
        Ok(objects)
    }

    fn namespaces(&self) -> Result<NamespaceSet> {
        let mut inputs = Inputs::new("default", User::default());
        if self.from_cluster {
            source::namespaces_of(&self.cluster)?.iter().for_each(|namespace| inputs.namespaces.insert(namespace));
        }
        folders::read_manifests(&self.paths, &GlobSet::empty(), &mut inputs)
            .into_iter()
            .next()
            .map_or(Ok(inputs.namespaces), Err)
    }
}

/// A module that policy-server cannot load stops it, with every other policy on it.
fn module_url(reference: &str) -> Result<String> {
    if ["https://", "http://", "file://"].iter().any(|scheme| reference.starts_with(scheme)) {
        return Ok(reference.into());
    }
    ensure!(
        !reference.ends_with(".wasm"),
        "a cluster cannot read {reference}; push it, and pass the reference that push prints"
    );
    parse_reference(reference)?;
    Ok(format!("registry://{}", reference.strip_prefix("registry://").unwrap_or(reference)))
}

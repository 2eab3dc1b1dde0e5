//! Modules in OCI registries, in the layout that kwctl and policy-server use.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError as Unavailable, DockerCredential};
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol, Config, ImageLayer},
    errors::{OciDistributionError as Error, OciErrorCode},
    manifest::{OciImageManifest, WASM_CONFIG_MEDIA_TYPE, WASM_LAYER_MEDIA_TYPE},
    secrets::RegistryAuth,
};
use podfence_client::block_on;
use podfence_model::text::one_line;
use podfence_server::read_certificates;

#[derive(clap::Args)]
pub struct Registry {
    /// Talk to the registry without TLS, as a local one needs
    #[arg(long)]
    plain_http: bool,
    /// Also trust these PEM certificates for the registry
    #[arg(long, value_name = "FILE", conflicts_with = "plain_http")]
    ca_file: Option<PathBuf>,
}

pub fn parse_reference(text: &str) -> Result<Reference> {
    let bare = text.strip_prefix("registry://").unwrap_or(text);
    bare.parse().with_context(|| format!("{text:?} is not a reference such as registry.example/team/podfence:v1"))
}

impl Registry {
    /// Returns the reference pinned to the digest.
    pub fn push(&self, reference: &str, module: Vec<u8>, annotations: BTreeMap<String, String>) -> Result<String> {
        let reference = parse_reference(reference)?;
        ensure!(reference.digest().is_none(), "push to a tag; the digest follows from what is pushed");
        let (client, auth) = (self.client()?, credentials(&reference)?);
        let layers = [ImageLayer::new(module, WASM_LAYER_MEDIA_TYPE.into(), None)];
        let config = Config::new(&b"{}"[..], WASM_CONFIG_MEDIA_TYPE.into(), None);
        let manifest = OciImageManifest::build(&layers, &config, Some(annotations));
        let push = async {
            let url = client.push(&reference, &layers, config, &auth, Some(manifest)).await?.manifest_url;
            match url.rsplit_once("/manifests/") {
                Some((_, digest)) if digest.starts_with("sha256:") && digest.len() == 71 => Ok(digest.to_owned()),
                _ => client.fetch_manifest_digest(&reference, &auth).await,
            }
        };
        let digest = block_on(push)?.map_err(|error| self.explain(error, &reference, &auth))?;
        Ok(format!("registry://{}/{}@{digest}", reference.registry(), reference.repository()))
    }

    /// The client checks the manifest and the layer against their digests.
    pub fn pull(&self, reference: &str) -> Result<Vec<u8>> {
        let reference = parse_reference(reference)?;
        let (client, auth) = (self.client()?, credentials(&reference)?);
        let pulled = block_on(client.pull(&reference, &auth, vec![WASM_LAYER_MEDIA_TYPE]))?;
        let layer = pulled.map_err(|error| self.explain(error, &reference, &auth))?.layers.into_iter().next();
        let module = layer.map(|layer| layer.data.to_vec()).filter(|module| module.starts_with(b"\0asm"));
        module.with_context(|| format!("{reference} does not hold a WebAssembly module"))
    }

    fn client(&self) -> Result<Client> {
        let certificates = self.ca_file.as_deref().map(read_certificates).transpose()?.unwrap_or_default();
        let der = certificates.iter().map(|der| Certificate { encoding: CertificateEncoding::Der, data: der.to_vec() });
        let config = ClientConfig {
            protocol: if self.plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: der.collect(),
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(Duration::from_secs(30)),
            // Google's Artifact Registry takes no chunks.
            use_monolithic_push: true,
            ..ClientConfig::default()
        };
        Client::try_from(config).context("cannot set up the registry client")
    }

    fn explain(&self, error: Error, reference: &Reference, auth: &RegistryAuth) -> anyhow::Error {
        let host = reference.registry();
        let has_code = |wanted: &[OciErrorCode]| match &error {
            Error::RegistryError { envelope, .. } => envelope.errors.iter().any(|it| wanted.contains(&it.code)),
            _ => false,
        };
        let denied = has_code(&[OciErrorCode::Unauthorized, OciErrorCode::Denied]);
        let missing = has_code(&[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown, OciErrorCode::NotFound]);
        let access = match auth {
            RegistryAuth::Anonymous => {
                anyhow!("{host} needs credentials, and Docker's config.json has none for it; run docker login {host}")
            }
            _ => anyhow!(
                "{host} refused the credentials from Docker's config.json; run docker login {host} again, \
                 and check their access to {}",
                reference.repository()
            ),
        };
        match error {
            Error::UnauthorizedError { .. }
            | Error::AuthenticationFailure(_)
            | Error::ServerError { code: 401 | 403, .. } => access,
            _ if denied => access,
            _ if missing || matches!(error, Error::ImageManifestNotFoundError(_)) => {
                anyhow!("{reference} was not found in the registry; check the repository and the tag")
            }
            Error::DigestError(cause) => anyhow!("{reference} does not match its digest, so it is damaged: {cause}"),
            Error::IncompatibleLayerMediaTypeError(found) => {
                anyhow!("{reference} is not a policy: it has a layer of type {found}")
            }
            Error::RequestError(cause) => {
                let cause = anyhow!(cause.without_url());
                let detail = one_line(&cause);
                let hint = match () {
                    () if detail.contains("certificate") => "pass its CA certificate with --ca-file",
                    () if detail.contains("corrupt message") && !self.plain_http => {
                        "it does not speak TLS, so pass --plain-http"
                    }
                    () => "check the address and the network",
                };
                anyhow!("cannot reach registry {host} ({}); {hint}", cause.root_cause())
            }
            other => anyhow!(other).context(format!("registry {host} failed")),
        }
    }
}

fn credentials(reference: &Reference) -> Result<RegistryAuth> {
    let host = reference.registry();
    // Docker files Docker Hub's login under its first API's address.
    let key = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    let folder = std::env::var_os("DOCKER_CONFIG").map(PathBuf::from);
    let config =
        folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))).map(|folder| folder.join("config.json"));
    let Some(config) = config.filter(|config| config.exists()) else { return Ok(RegistryAuth::Anonymous) };
    match docker_credential::get_credential(key) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        // `az acr login` stores one, which the registry takes as this user's password.
        Ok(DockerCredential::IdentityToken(token)) if host.contains(".azurecr.") => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!(
                "the login for {host} is an identity token, which Kubewarden cannot use either; \
                 log in with a user name and a password or access token"
            )
        }
        Err(Unavailable::NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        Err(Unavailable::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(Unavailable::HelperFailure { helper, stdout, stderr }) => {
            bail!("credential helper {helper} failed for {host}: {}", format!("{stdout} {stderr}").trim())
        }
        Err(error) => bail!("cannot get credentials for {host} by way of {}: {error}", config.display()),
    }
}

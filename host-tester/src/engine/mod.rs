//! The policy as the commands see it: compiled in, or a module in wasmtime.

mod wasm;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use podfence_model::{SharedAuthorizer, SharedNamespaces, text::one_line};
use podfence_policy::{Policy, Reply};
use serde::Deserialize;
use serde_json::Value;

use wasm::Cluster;

pub use wasm::Module;

/// Whether to ask a module for its findings, which Kubewarden never does.
#[derive(Clone, Copy)]
pub enum Explain {
    Yes,
    No,
}

pub enum Runtime {
    CompiledIn,
    Wasm(Arc<Module>),
}

/// A runtime with settings that it has accepted.
pub enum Engine {
    CompiledIn(Box<Policy>),
    Wasm { module: Arc<Module>, settings: String },
}

impl Runtime {
    /// For summaries, which say what ran.
    pub fn name(&self) -> String {
        match self {
            Self::CompiledIn => "compiled-in policy".into(),
            Self::Wasm(module) => format!("module {} in wasmtime", module.name),
        }
    }

    /// Like policy-server, this validates the settings before anything else.
    pub fn with_settings(&self, settings: &Value) -> Result<Engine> {
        #[derive(Deserialize)]
        struct Verdict {
            valid: bool,
            message: Option<String>,
        }
        let settings = settings.to_string();
        let Self::Wasm(module) = self else { return Ok(Engine::CompiledIn(Policy::new(&settings)?.into())) };
        let verdict: Verdict = decode(module, &module.call("validate_settings", settings.as_bytes(), None)?)?;
        if !verdict.valid {
            bail!("module {} refuses these settings: {}", module.name, verdict.message.unwrap_or_default());
        }
        Ok(Engine::Wasm { module: module.clone(), settings })
    }
}

impl Engine {
    /// Fails only if the module itself does.
    pub fn answer(
        &self,
        request: &str,
        namespaces: &SharedNamespaces,
        authorizer: &SharedAuthorizer,
        explain: Explain,
    ) -> Result<Reply> {
        match self {
            Self::CompiledIn(policy) => Ok(policy.review_with(request, &**namespaces, &**authorizer)),
            Self::Wasm { module, settings } => {
                let explain = if let Explain::Yes = explain { r#","explain":true"# } else { "" };
                let payload = format!(r#"{{"request":{request},"settings":{settings}{explain}}}"#);
                let cluster = Cluster { namespaces: namespaces.clone(), authorizer: authorizer.clone() };
                let reply = module.call("validate", payload.as_bytes(), Some(cluster))?;
                decode(module, &reply).map(Reply::with_findings)
            }
        }
    }
}

impl podfence_model::Engine for Engine {
    fn review_with(
        &self,
        request: &str,
        namespaces: &SharedNamespaces,
        authorizer: &SharedAuthorizer,
    ) -> Result<Reply, String> {
        self.answer(request, namespaces, authorizer, Explain::Yes).map_err(|error| one_line(&error))
    }
}

impl podfence_server::Runtime for Runtime {
    fn name(&self) -> String {
        self.name()
    }

    fn engine_for(&self, settings: &Value) -> Result<Box<dyn podfence_model::Engine>> {
        Ok(Box::new(self.with_settings(settings)?))
    }
}

fn decode<'a, T: Deserialize<'a>>(module: &Module, reply: &'a [u8]) -> Result<T> {
    serde_json::from_slice(reply)
        .with_context(|| format!("module {} does not answer like a Kubewarden policy", module.name))
}

//! `podfence annotate`, `inspect`, `push` and `pull`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use podfence_input::{Text, yaml};

use crate::{Exit, engine::Module, files, metadata::Metadata, options::read_module, registry::Registry, terminal};

#[derive(clap::Args)]
pub struct Annotate {
    /// The module as the compiler left it
    module: PathBuf,
    /// Kubewarden's metadata.yml; by default podfence's own
    #[arg(short, long, value_name = "FILE")]
    metadata: Option<PathBuf>,
    /// Text to embed as the policy's usage
    #[arg(short, long, value_name = "FILE")]
    usage: Option<PathBuf>,
    /// Where to write the annotated module
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Annotate {
    pub fn run(self) -> Result<Exit> {
        let text = match &self.metadata {
            Some(path) => files::read_text(path)?,
            None => Text { name: "metadata.yml".into(), content: include_str!("../../../metadata.yml").into() },
        };
        let invalid = || format!("{} is not valid metadata", text.name);
        let mut metadata: Metadata = serde_json::from_value(files::single_object(&text)?).with_context(invalid)?;
        if let Some(usage) = &self.usage {
            metadata.annotations.insert("io.kubewarden.policy.usage".into(), files::read_text(usage)?.content);
        }

        let (name, module) = (files::name(&self.module), files::read_bytes(&self.module)?);
        let protocol = Module::load(&name, &module)?.call("protocol_version", &[], None)?;
        ensure!(protocol == br#""v1""#, "{name} does not speak version v1 of Kubewarden's protocol");
        metadata.protocol_version = Some("v1".into());
        files::write_whole(&self.output, &metadata.embed(&module).with_context(invalid)?).map(|()| Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Inspect {
    /// An annotated module
    #[arg(value_name = "FILE|registry://REF")]
    module: String,
    /// `text` is YAML too
    #[arg(short, long, default_value = "yaml", value_parser = ["text", "yaml", "json"])]
    output: String,
    #[command(flatten)]
    registry: Registry,
}

impl Inspect {
    pub fn run(self) -> Result<Exit> {
        let metadata = Metadata::of(&self.module, &read_module(&self.module, &self.registry)?)?;
        match self.output.as_str() {
            "json" => terminal::print_json(&metadata),
            _ => terminal::print(&yaml::to_string(&serde_json::to_value(metadata)?)),
        }?;
        Ok(Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Push {
    /// An annotated module
    module: PathBuf,
    /// Such as registry.example/team/podfence:v1
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    registry: Registry,
}

impl Push {
    pub fn run(self) -> Result<Exit> {
        let module = files::read_bytes(&self.module)?;
        let annotations = Metadata::of(&files::name(&self.module), &module)?.oci_annotations();
        let pinned = self.registry.push(&self.reference, module, annotations)?;
        terminal::print(&format!("{}\n", terminal::Inert(&pinned))).map(|()| Exit::Passed)
    }
}

#[derive(clap::Args)]
pub struct Pull {
    /// By tag or by digest
    #[arg(value_name = "REF")]
    reference: String,
    /// Where to write the module
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    registry: Registry,
}

impl Pull {
    pub fn run(self) -> Result<Exit> {
        files::write_whole(&self.output, &self.registry.pull(&self.reference)?).map(|()| Exit::Passed)
    }
}

//! `podfence settings`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use podfence_input::{Diagnostic, yaml};
use podfence_model::text::count;
use podfence_ops::reader::{Extent, Snapshot};
use podfence_policy::settings::Settings;
use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use super::import;
use crate::{
    Exit,
    options::{ClusterArgs, ModuleArgs, SettingsArgs, object_name},
    source::{Cluster, SourceArgs},
    terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether settings are valid; exits with 1 if they are not
    Check {
        /// The same as --settings
        #[arg(conflicts_with_all = ["settings", "settings_json"])]
        file: Option<PathBuf>,
        #[command(flatten)]
        settings: SettingsArgs,
        #[command(flatten)]
        module: ModuleArgs,
    },
    /// Print the settings in force in a cluster
    Get {
        /// Those of this revision, as `status --history` lists it
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
        /// The name that it was installed with, if the cluster has several
        #[arg(long, value_parser = object_name)]
        name: Option<String>,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Print settings that describe a cluster as it runs
    Suggest(SourceArgs),
    /// Print the settings' JSON Schema
    Schema,
    /// Turn an API server's AdmissionConfiguration into settings
    Import(import::Args),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Check { file, settings, module } => {
                check(SettingsArgs { settings: file.or(settings.settings), ..settings }, &module)
            }
            Self::Get { revision, name, cluster } => get(revision, name.as_deref(), &cluster),
            Self::Suggest(source) => suggest(&source),
            Self::Schema => terminal::print_json(&schema()).map(|()| Exit::Passed),
            Self::Import(args) => args.run(),
        }
    }
}

fn check(settings: SettingsArgs, module: &ModuleArgs) -> Result<Exit> {
    ensure!(settings.is_given(), "name the settings file to check");
    let settings = match settings.load() {
        Err(error) if error.is::<Diagnostic>() => {
            terminal::error(&error);
            return Ok(Exit::Failed);
        }
        loaded => loaded?,
    };
    module.load()?.with_settings(&settings.json)?;
    terminal::print("the settings are valid\n").map(|()| Exit::Passed)
}

fn get(revision: Option<u32>, name: Option<&str>, cluster: &ClusterArgs) -> Result<Exit> {
    let installed = Cluster::connect(cluster)?.installed(name)?;
    let installation = match revision {
        Some(number) => installed.check_all_was_read().and_then(|()| installed.found().revision(number).cloned())?,
        None => installed.current()?.with_context(|| format!("{} is not installed", installed.name))?,
    };
    terminal::print(&yaml::to_string(&installation.settings.json)).map(|()| Exit::Passed)
}

fn suggest(source: &SourceArgs) -> Result<Exit> {
    let snapshot = source.open()?.read(Extent::Workloads(None), Snapshot::with_app_labels)?.objects;
    ensure!(snapshot.has_places(), "there are no Nodes to make pools of; add them to the dump");
    let suggestion = podfence_ops::suggest::suggest(&snapshot)?;
    if let Some(first) = suggestion.remaining.iter().min_by_key(|finding| !finding.is_in_the_way()) {
        let findings = count(suggestion.remaining.len(), "finding");
        terminal::note(&format!(
            "an audit will still have {findings} that no setting mends, such as: {}",
            first.message
        ));
    }
    terminal::print(&suggestion.text).map(|()| Exit::Passed)
}

fn schema() -> Value {
    // The policy refuses unknown keys at every depth, in Kubernetes' types too.
    let close = |schema: &mut Schema| {
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
        schema.remove("default");
    };
    let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(close)).into_generator();
    let mut schema = generator.into_root_schema_for::<Settings>().to_value();
    schema["title"] = "podfence settings".into();
    // Kubernetes documents its own types, at length.
    let definitions = schema["definitions"].as_object_mut().into_iter().flatten();
    for (_, definition) in definitions.filter(|(name, _)| name.starts_with("io.k8s.")) {
        drop_descriptions(definition);
    }
    schema
}

fn drop_descriptions(schema: &mut Value) {
    if let Some(members) = schema.as_object_mut() {
        members.shift_remove("description");
        members.values_mut().for_each(drop_descriptions);
    }
}

//! Finding the manifests in folders that also hold charts, patches and values.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use globset::GlobSet;
use podfence_input::{Diagnostic, Inputs, documents};
use serde_json::Value;
use walkdir::WalkDir;

use crate::files::read_text;

/// A named file whatever it is called; in a folder, every YAML or JSON file that is not hidden, sorted.
pub fn expand(path: &Path) -> Vec<Result<PathBuf>> {
    walk(path, |_| true)
}

/// Passes over each file and folder that is not `wanted`.
fn walk(path: &Path, mut wanted: impl FnMut(&Path) -> bool) -> Vec<Result<PathBuf>> {
    if !path.is_dir() {
        return Vec::from_iter(wanted(path).then(|| Ok(path.into())));
    }
    let is_manifest = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) || is_kustomization(path)
    };
    WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| {
            (entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")) && wanted(entry.path())
        })
        .filter_map(|entry| match entry {
            Ok(entry) => (!entry.file_type().is_dir() && is_manifest(entry.path())).then(|| Ok(entry.into_path())),
            Err(error) => Some(Err(anyhow!("cannot read a folder: {error}"))),
        })
        .collect()
}

pub fn is_kustomization(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().any(|it| name == *it))
}

/// Reads every sound object under `paths`, and returns what was wrong with the rest.
pub fn read_manifests(paths: &[PathBuf], excluded: &GlobSet, inputs: &mut Inputs) -> Vec<anyhow::Error> {
    let (mut files, mut errors) = (Vec::new(), Vec::new());
    for root in paths {
        let wanted = |path: &Path| {
            let spellings = [Some(path), path.strip_prefix(root).ok(), path.file_name().map(Path::new)];
            if path != root && spellings.into_iter().flatten().any(|spelling| excluded.is_match(spelling)) {
                return false;
            }
            let (is_chart, folder) = (path.join("Chart.yaml").is_file(), path.display());
            if is_chart {
                let fix = format!("helm template {folder} | podfence run -");
                inputs.pass_over("Chart", format!("{folder} is a Helm chart, and was not judged; render it: {fix}"));
            }
            !is_chart
        };
        files.extend(walk(root, wanted).into_iter().filter_map(|file| file.map_err(|error| errors.push(error)).ok()));
    }

    let (kustomizations, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_kustomization(file));
    let mut fragments = HashSet::new();
    for file in kustomizations {
        let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fragments.extend(fragments_of(&file, folder));
        let fix = format!("kustomize build {} | podfence run -", folder.display());
        let note = format!(
            "{} was not applied, so its namespace and patches are not judged; render it: {fix}",
            file.display()
        );
        inputs.pass_over("Kustomization", note);
    }

    let is_fragment =
        |file: &&PathBuf| !paths.contains(file) && file.canonicalize().is_ok_and(|it| fragments.contains(&it));
    for file in files.iter().filter(|file| fragments.is_empty() || !is_fragment(file)) {
        let Ok(text) = read_text(file).map_err(|error| errors.push(error)) else { continue };
        let problems = inputs.read(&text.name, &text.content);
        let lines: Vec<_> = if problems.is_empty() { Vec::new() } else { text.content.lines().collect() };
        for problem in problems {
            errors.push(Diagnostic::on_line(&text.name, lines.get(problem.line - 1).copied(), problem).into());
        }
    }
    errors
}

/// The files that a kustomization uses as anything but resources: patches, values, generators' sources.
fn fragments_of(kustomization: &Path, folder: &Path) -> Vec<PathBuf> {
    fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            // A generator may name a file as `key=path`.
            Value::String(text) => found.extend(text.rsplit('=').next()),
            Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
            Value::Object(members) => {
                let others = members.iter().filter(|(key, _)| !["resources", "bases"].contains(&key.as_str()));
                others.for_each(|(_, member)| strings(member, found));
            }
            _ => {}
        }
    }
    let content = read_text(kustomization).map(|text| text.content).unwrap_or_default();
    let (parsed, mut names) = (documents(&content).flatten().collect::<Vec<_>>(), Vec::new());
    parsed.iter().for_each(|document| strings(&document.value, &mut names));
    names.into_iter().filter_map(|name| folder.join(name).canonicalize().ok()).collect()
}

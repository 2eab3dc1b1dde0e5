//! Reading and writing users' files.

use std::{
    fs,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, anyhow};
use podfence_input::{Text, documents};
use serde_json::Value;

/// `-` is standard input.
pub fn read_text(path: &Path) -> Result<Text> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", name(path)))?;
    Ok(Text::decode(name(path), &bytes)?)
}

pub fn single_object(text: &Text) -> Result<Value> {
    let mut documents = documents(&text.content);
    match (documents.next().transpose().map_err(|problem| text.error(problem))?, documents.next()) {
        (Some(document), None) if document.value.is_object() => Ok(document.value),
        _ => Err(anyhow!("{} must hold exactly one YAML or JSON object", text.name)),
    }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn name(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".into() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if is_stdin(path) {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(fs::File::open(path).with_context(|| format!("cannot read {}", name(path)))?))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The file is either complete or as it was before.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        // Renaming over a device or a pipe would replace it.
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return Ok(fs::write(path, bytes)?);
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Unlike a temporary file's default, this gives the permissions of any new file.
        let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

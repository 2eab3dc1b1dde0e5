//! The files that the server follows: settings and certificates.

use std::path::Path;

use anyhow::{Context, Result};
use podfence_input::Text;

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_text(path: &Path) -> Result<Text> {
    Ok(Text::decode(path.display().to_string(), &read_bytes(path)?)?)
}

//! Assembles the static site. `make web` runs it as: site WASM RECIPES OUTPUT

mod manual;

use std::{env, fs, path::Path};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<()> {
    let [_, wasm, recipes, output] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: site WASM RECIPES OUTPUT")
    };
    let output = Path::new(output);
    Bindgen::new()
        .input_path(wasm)
        .out_name("bindings")
        .web(true)?
        .typescript(true)
        .remove_name_section(true)
        .generate(output)?;
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("page"))? {
        let file = file?;
        fs::copy(file.path(), output.join(file.file_name()))?;
    }
    manual::render(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), &output.join("manual"))?;
    // For Node, which otherwise takes these files for CommonJS.
    fs::write(output.join("package.json"), json!({"type": "module", "main": "podfence.js"}).to_string())?;

    let mut folders = fs::read_dir(recipes)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    folders.sort();
    let recipes = folders.iter().map(|folder| recipe(folder)).collect::<Result<Value>>()?;
    Ok(fs::write(output.join("recipes.json"), recipes.to_string())?)
}

fn recipe(folder: &Path) -> Result<Value> {
    let read =
        |name: &str| fs::read_to_string(folder.join(name)).with_context(|| format!("{}: {name}", folder.display()));
    let suite = read("suite.yaml")?;
    let summary: Vec<_> = suite.lines().map_while(|line| line.strip_prefix("# ")).collect();
    let intruder = read("intruder.yaml").map(|text| format!("---\n{text}")).unwrap_or_default();
    let suite = podfence_input::documents(&suite).next().context("an empty suite")??.value;
    let inputs = json!({
        "settings": read("settings.yaml")?,
        "namespaces": read("namespaces.yaml")?,
        "manifest": read("app.yaml")? + &intruder,
        "nodes": read("nodes.yaml")?,
    });
    let id = folder.file_name().and_then(|name| name.to_str());
    Ok(json!({"id": id, "name": suite["name"], "summary": summary.join(" "), "inputs": inputs}))
}

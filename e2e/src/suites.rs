//! The project's own fixture suites.

use std::{fs, path::PathBuf};

use podfence_input::suite::Suite;

use crate::root;

pub fn suites() -> Vec<Suite> {
    let listed =
        |folder: &str| fs::read_dir(root().join(folder)).expect("a folder").map(|entry| entry.expect("a file").path());
    let mut paths: Vec<_> =
        listed("e2e/suites").chain(listed("e2e/recipes").map(|recipe| recipe.join("suite.yaml"))).collect();
    paths.sort();
    let read = |path: &PathBuf| {
        let text = fs::read_to_string(path).expect("a file");
        let beside = |name: &str| fs::read_to_string(path.with_file_name(name)).map_err(|error| error.to_string());
        let suites =
            podfence_input::documents(&text).map(|it| Suite::read(&it.expect("YAML"), &beside).expect("a suite"));
        suites.collect::<Vec<_>>()
    };
    paths.iter().flat_map(read).collect()
}

//! Keys that are given twice in one map. The last one wins, so the earlier value is lost.

use std::collections::HashMap;

use granit_parser::Event;

use crate::Problem;

/// The second of two equal keys.
pub struct RepeatedKey {
    key: String,
    earlier_line: usize,
    line: usize,
    column: usize,
    /// Whether it is `settings`, or lies within that key's value.
    pub(crate) is_in_settings: bool,
}

impl RepeatedKey {
    /// With both lines, and the fix.
    pub fn problem(&self) -> Problem {
        let Self { key, earlier_line, line, column, .. } = self;
        let message = format!(
            "{key:?} is given twice, on line {earlier_line} and on line {line}, so its first value would be lost; merge \
             the two, or add a missing dash"
        );
        Problem::at(*line, *column, message)
    }
}

#[derive(Default)]
struct OpenMap {
    /// Its keys so far, each with its line.
    lines: HashMap<String, usize>,
    /// The key whose value is being read.
    current: String,
    expects_value: bool,
}

/// `first_line` is that on which `text` starts in its file.
pub fn repeated_keys(text: &str, first_line: usize) -> Vec<RepeatedKey> {
    // A list is `None`.
    let mut open: Vec<Option<OpenMap>> = Vec::new();
    let mut found = Vec::new();
    for (event, span) in super::read::events(text).map_while(Result::ok) {
        let (line, column) = (span.start.line() + first_line - 1, span.start.col() + 1);
        if let Some(Some(map)) = open.last_mut().filter(|_| event.is_node()) {
            let is_key = !map.expects_value;
            map.expects_value = is_key;
            if let Some((key, _)) = event.scalar().filter(|(key, _)| is_key && *key != "<<") {
                map.current = key.into();
                if let Some(earlier_line) = map.lines.insert(key.into(), line) {
                    let is_in_settings = open.iter().flatten().any(|outer| outer.current == "settings");
                    found.push(RepeatedKey { key: key.into(), earlier_line, line, column, is_in_settings });
                }
            }
        }
        match event {
            Event::MappingStart { .. } => open.push(Some(OpenMap::default())),
            Event::SequenceStart { .. } => open.push(None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => _ = open.pop(),
            _ => {}
        }
    }
    found
}

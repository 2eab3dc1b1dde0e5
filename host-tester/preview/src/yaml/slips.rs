//! Mistakes that YAML reads without complaint, or blames on another line.

use std::collections::HashSet;

use granit_parser::Event;

use crate::Problem;

pub const NO_BREAK_SPACE: char = '\u{a0}';
pub const NOT_A_SPACE: &str = "this is a no-break space (U+00A0), which YAML does not take for a space; retype it";

/// The first one that stands where a space was meant: in the indentation, or after a dash or a colon.
pub fn no_break_space(text: &str) -> Option<Problem> {
    text.lines().enumerate().find_map(|(index, line)| {
        let (before, _) = line.split_once(NO_BREAK_SPACE)?;
        let is_syntax =
            before.trim().is_empty() || (before.ends_with([':', '-']) && !before.contains(['#', '"', '\'']));
        is_syntax.then(|| Problem::at(index + 1, before.chars().count() + 1, NOT_A_SPACE))
    })
}

/// The last of such keys wins, so an earlier value is lost.
pub fn repeated_keys(text: &str) -> Vec<Problem> {
    // For each open map, its keys and whether a key comes next. A list has neither.
    let mut open: Vec<Option<(HashSet<String>, bool)>> = Vec::new();
    let mut found = Vec::new();
    for (event, span) in super::read::events(text).map_while(Result::ok) {
        if let Some(Some((keys, is_key))) = open.last_mut().filter(|_| event.is_node()) {
            let key = event.scalar().map(|(key, _)| key).filter(|key| *is_key && *key != "<<");
            if let Some(key) = key.filter(|key| !keys.insert(key.to_string())) {
                let message = format!(
                    "{key:?} is given twice, so its first value is dropped; merge the two, or add a missing dash"
                );
                found.push(Problem::at(span.start.line(), span.start.col() + 1, message));
            }
            *is_key = !*is_key;
        }
        match event {
            Event::MappingStart { .. } => open.push(Some((HashSet::new(), true))),
            Event::SequenceStart { .. } => open.push(None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => _ = open.pop(),
            _ => {}
        }
    }
    found
}

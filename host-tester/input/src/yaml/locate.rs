//! Finds a path in a document's text. Only errors need this, so parsing keeps no positions.

use granit_parser::Event;

enum Open {
    List { path: String, next: usize },
    Map { path: String, key: Option<String> },
}

/// The line and column of the key or item at `target`, or of the longest part of it that exists.
pub fn locate(text: &str, target: &str) -> (usize, usize) {
    let mut open: Vec<Open> = Vec::new();
    let mut best: Option<(usize, (usize, usize))> = None;
    for (event, span) in super::read::events(text).map_while(Result::ok) {
        if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            open.pop();
        }
        if !event.is_node() {
            continue;
        }
        let (path, starts_here) = match open.last_mut() {
            None => (String::new(), true),
            Some(Open::List { path, next }) => {
                *next += 1;
                (format!("{path}[{}]", *next - 1), true)
            }
            Some(Open::Map { path, key }) => match key.take() {
                Some(member) => (member, false),
                None => {
                    let name = event.scalar().map_or("", |(name, _)| name);
                    let dot = if path.is_empty() { "" } else { "." };
                    (key.insert(format!("{path}{dot}{name}")).clone(), true)
                }
            },
        };
        let leads_there = target
            .strip_prefix(&path)
            .is_some_and(|rest| path.is_empty() || rest.is_empty() || rest.starts_with(['.', '[']));
        if starts_here && leads_there && best.is_none_or(|(length, _)| path.len() >= length) {
            best = Some((path.len(), (span.start.line(), span.start.col() + 1)));
        }
        match event {
            Event::SequenceStart { .. } => open.push(Open::List { path, next: 0 }),
            Event::MappingStart { .. } => open.push(Open::Map { path, key: None }),
            _ => {}
        }
    }
    best.map_or((1, 1), |(_, position)| position)
}

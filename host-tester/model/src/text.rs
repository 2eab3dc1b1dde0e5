//! Wording that all reports share, and text that is safe to show.

use std::error::Error;

/// An error with its causes. Many libraries repeat a cause in their own message.
pub fn one_line(error: &impl AsRef<dyn Error>) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error.as_ref()), |error| (*error).source()) {
        let cause = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        if !line.contains(&cause) {
            line += if line.is_empty() { "" } else { ": " };
            line += &cause;
        }
    }
    line
}

/// Such as `1 Pod` or `2 Pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and a count of the rest.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(8).map(|name| name.as_ref().to_owned()).collect();
    match names.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether a character can steer a terminal, or reorder the text around it.
pub fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// JSON that says the same, and is safe to show. JSON itself escapes only the hazards in ASCII.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        if !c.is_ascii() && is_hazard(c) || c == '\x7f' {
            inert += &format!("\\u{:04x}", c as u32)
        } else {
            inert.push(c)
        }
    }
    inert
}

//! Errors as text, for any part of the program. Only `terminal` knows how to show them.

use std::fmt::{self, Display};

use podfence_preview::Problem;

/// An error with its causes. Many libraries repeat a cause in their own message.
pub fn one_line(error: &anyhow::Error) -> String {
    let mut line = String::new();
    for cause in error.chain().map(|cause| cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")) {
        if !line.contains(&cause) {
            line += if line.is_empty() { "" } else { ": " };
            line += &cause;
        }
    }
    line
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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

/// A problem in a file, with the line to show.
#[derive(Debug)]
pub struct Diagnostic {
    pub file: String,
    pub problem: Problem,
    pub source_line: String,
}

impl Diagnostic {
    pub fn new(file: &str, text: &str, problem: Problem) -> Self {
        Self::on_line(file, text.lines().nth(problem.line - 1), problem)
    }

    pub fn on_line(file: &str, line: Option<&str>, problem: Problem) -> Self {
        // Minified JSON is one line of any length.
        const SHOWN: usize = 4096;
        let printable = |c: char| if is_hazard(c) { ' ' } else { c };
        let source_line = line.unwrap_or_default().chars().take(SHOWN).map(printable).collect();
        Self { file: file.into(), problem, source_line }
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.problem.line, self.problem.message)
    }
}

impl std::error::Error for Diagnostic {}

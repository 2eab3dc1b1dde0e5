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
        let printable = |c: char| if c.is_control() { ' ' } else { c };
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

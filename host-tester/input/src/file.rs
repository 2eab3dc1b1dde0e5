//! A user's file once it is read, and what is wrong in it.

use std::fmt::{self, Display};

use podfence_model::text::is_hazard;

use crate::{Problem, decode, documents};

/// Decoded text, with the name to report it under.
#[derive(Clone, PartialEq)]
pub struct Text {
    /// A path, or wherever else it came from.
    pub name: String,
    /// Every line ends in LF.
    pub content: String,
}

impl Text {
    /// Decodes a file's bytes.
    pub fn decode(name: String, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let content = decode(bytes).map_err(|problem| Diagnostic::on_line(&name, None, problem))?.into_owned();
        Ok(Self { name, content })
    }

    /// A note on each repeated key.
    pub fn notes_on_repeated_keys(&self) -> Vec<String> {
        let repeated = documents(&self.content).flatten().flat_map(|document| document.repeated_keys());
        repeated.map(|key| key.problem()).map(|it| format!("{}:{}: {}", self.name, it.line, it.message)).collect()
    }

    /// Places a problem in this file.
    pub fn error(&self, problem: Problem) -> Diagnostic {
        Diagnostic::on_line(&self.name, self.content.lines().nth(problem.line - 1), problem)
    }
}

/// A problem in a file, with the line to show.
#[derive(Debug)]
pub struct Diagnostic {
    /// The file's name.
    pub file: String,
    /// What is wrong, and where.
    pub problem: Problem,
    /// The start of that line, without control characters.
    pub source_line: String,
}

impl Diagnostic {
    /// For a caller that has found the line already.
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

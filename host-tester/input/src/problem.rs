//! Something wrong in a user's file.

use std::fmt;

use podfence_model::json::InvalidJson;
use serde::Serialize;

/// What is wrong, and where.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The cause and, where known, the fix.
    pub message: String,
}

impl Problem {
    pub(crate) fn at(line: usize, column: usize, message: impl Into<String>) -> Self {
        Self { line: line.max(1), column: column.max(1), message: message.into() }
    }

    /// Moves a position inside a document to the file, where that document starts on `first_line`.
    pub(crate) fn counted_from(self, first_line: usize) -> Self {
        Self { line: self.line + first_line - 1, ..self }
    }
}

impl From<InvalidJson> for Problem {
    fn from(InvalidJson { line, column, message }: InvalidJson) -> Self {
        Self::at(line, column, message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Problem {}

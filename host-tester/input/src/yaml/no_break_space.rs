//! A no-break space, which YAML reads without complaint, or blames on another line.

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

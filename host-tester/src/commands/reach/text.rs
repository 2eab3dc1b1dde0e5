//! For a terminal.

use podfence_model::reach::Cell;

use super::outline::{Entry, Outline, word};
use crate::terminal::{BAD, FAINT, GOOD, NOTABLE, PLAIN, Page, STRONG};

pub fn page(outline: &Outline) -> Page {
    let mut page = Page::default();
    let first = outline.rows.iter().map(|(names, _)| names.len()).max().unwrap_or(0).max("namespace".len());
    let padded = |text: &str, column: &String| format!("  {text:<0$}", column.len().max(word(Cell::Accepted).len()));
    let head: String = outline.columns.iter().map(|column| padded(column, column)).collect();
    page.line(&[(STRONG, format!("{:<first$}{head}", "namespace").trim_end())]);
    for (names, cells) in &outline.rows {
        let style = |cell| match cell {
            Cell::Closed => FAINT,
            Cell::Reached => GOOD,
            Cell::Accepted => NOTABLE,
            Cell::Hole => BAD,
        };
        let mut parts = vec![(PLAIN, format!("{names:<first$}"))];
        parts.extend(
            cells.iter().zip(&outline.columns).map(|(cell, column)| (style(*cell), padded(word(*cell), column))),
        );
        parts.last_mut().into_iter().for_each(|(_, last)| last.truncate(last.trim_end().len()));
        page.line(&Vec::from_iter(parts.iter().map(|(style, text)| (*style, text.as_str()))));
    }
    outline.legend.iter().for_each(|line| page.line(&[(FAINT, "  "), (FAINT, line)]));
    for Entry { label, fails, headline, details, witness } in &outline.entries {
        page.line(&[]);
        page.line(&[(if *fails { BAD } else { NOTABLE }, &format!("{label}: ")), (PLAIN, headline)]);
        details.iter().for_each(|line| page.line(&[(PLAIN, "  "), (PLAIN, line)]));
        witness.iter().flat_map(|it| it.lines()).for_each(|line| page.line(&[(FAINT, "    "), (FAINT, line)]));
    }
    page.line(&[]);
    page.line(&[(STRONG, &outline.verdict)]);
    page.line(&[(PLAIN, "This takes on trust:")]);
    outline.assumptions.iter().for_each(|line| page.line(&[(PLAIN, "  - "), (PLAIN, line)]));
    page
}

//! Puts users' text into messages: on one line, and at a bounded length.

use std::fmt::{self, Display, Write};

/// The longest valid label key.
const LONGEST: usize = 317;

/// Text with its control characters escaped and its excess cut.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.len() <= LONGEST && self.0.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return f.write_str(self.0);
        }
        let mut rest = self.0.chars();
        for c in rest.by_ref().take(LONGEST) {
            if c.is_control() { c.escape_default().fmt(f) } else { f.write_char(c) }?;
        }
        rest.next().map_or(Ok(()), |_| f.write_str("..."))
    }
}

pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", Plain(self.0))
    }
}

/// The first few items and a count of the rest.
pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    shown.join(separator)
}

/// The candidate that `written` is the fewest edits away from, whatever the case, if that is within its `most_edits`.
pub fn did_you_mean<'a>(
    written: &str,
    candidates: &mut dyn Iterator<Item = &'a str>,
    most_edits: fn(&str) -> usize,
) -> Option<&'a str> {
    let (written, mut nearest) = (written.to_ascii_lowercase(), None);
    for candidate in candidates.filter(|it| it.len().abs_diff(written.len()) <= most_edits(it)) {
        let lower = candidate.to_ascii_lowercase();
        let edits = strsim::osa_distance(&written, &lower);
        // `Nod` is as near to Pod as to Node.
        let rank = (edits, written.bytes().next() != lower.bytes().next());
        if edits <= most_edits(candidate) && nearest.is_none_or(|(best, _)| rank < best) {
            nearest = Some((rank, candidate));
        }
    }
    nearest.map(|(_, candidate)| candidate)
}

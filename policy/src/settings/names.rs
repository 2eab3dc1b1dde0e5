//! The least name for each way in which some patterns can match together.
//!
//! `ab*c` and `a*dc` both match `abdc`, which neither spells out. So the patterns are run side by side, one character at
//! a time, over the characters that they mention and one that they do not.

use std::collections::{BTreeSet, VecDeque};

const MOST_STATES: usize = 50_000;

/// For each pattern that can still match: its position among them, and what is left of it.
type State<'p> = BTreeSet<(usize, &'p str)>;

/// What a name is made of.
#[derive(Clone, Copy)]
pub enum Alphabet {
    /// Lower-case letters and digits, with these characters between them.
    Dns(&'static str),
    /// Anything, as in the name of a user.
    Text,
}

impl Alphabet {
    fn allows_at_an_end(self, c: char) -> bool {
        matches!(self, Self::Text) || c.is_ascii_lowercase() || c.is_ascii_digit()
    }

    fn allows_inside(self, c: char) -> bool {
        self.allows_at_an_end(c) || matches!(self, Self::Dns(punctuation) if punctuation.contains(c))
    }
}

/// One name for each set of `patterns` that can match `prefix` followed by a name, unless that set is empty.
pub fn matching<'p>(
    patterns: impl IntoIterator<Item = &'p str>,
    prefix: &str,
    alphabet: Alphabet,
) -> Result<Vec<String>, String> {
    Ok(overlaps(patterns, prefix, alphabet)?.into_iter().map(|(name, _)| name).collect())
}

/// The same names, each with the patterns that it matches.
pub fn overlaps<'p>(
    patterns: impl IntoIterator<Item = &'p str>,
    prefix: &str,
    alphabet: Alphabet,
) -> Result<Vec<(String, Vec<&'p str>)>, String> {
    let written = Vec::from_iter(BTreeSet::from_iter(patterns));
    let start = with_stars_skipped(written.iter().copied().enumerate());
    let start = prefix.chars().fold(start, |state, c| advance(&state, c));

    let (mut names, mut matched, mut seen) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut open = VecDeque::from([(String::new(), start)]);
    while let Some((name, state)) = open.pop_front() {
        let may_follow =
            |c: char| if name.is_empty() { alphabet.allows_at_an_end(c) } else { alphabet.allows_inside(c) };
        let expected = state.iter().filter_map(|(_, rest)| rest.chars().next());
        let mut next = BTreeSet::from_iter(expected.filter(|c| *c != '*' && may_follow(*c)));
        next.extend(('a'..='z').chain('0'..='9').find(|c| !next.contains(c)));
        for c in next {
            let (name, state) = (format!("{name}{c}"), advance(&state, c));
            let can_end = alphabet.allows_at_an_end(c);
            if state.is_empty() || !seen.insert((state.clone(), can_end)) {
                continue;
            }
            let complete =
                Vec::from_iter(state.iter().filter(|(_, rest)| rest.is_empty()).map(|(pattern, _)| *pattern));
            if can_end && !complete.is_empty() && matched.insert(complete.clone()) {
                names.push((
                    name.clone(),
                    complete.iter().filter_map(|pattern| written.get(*pattern).copied()).collect(),
                ));
            }
            open.push_back((name, state));
        }
        if seen.len() > MOST_STATES {
            return Err("the search is too large: the patterns of names overlap in too many ways".into());
        }
    }
    Ok(names)
}

fn advance<'p>(state: &State<'p>, c: char) -> State<'p> {
    let after = |rest: &'p str| if rest.starts_with('*') { Some(rest) } else { rest.strip_prefix(c) };
    with_stars_skipped(state.iter().filter_map(|&(pattern, rest)| Some((pattern, after(rest)?))))
}

/// A star may also match nothing.
fn with_stars_skipped<'p>(positions: impl Iterator<Item = (usize, &'p str)>) -> State<'p> {
    let skipping = |(pattern, rest)| {
        std::iter::successors(Some(rest), |rest: &&'p str| rest.strip_prefix('*')).map(move |rest| (pattern, rest))
    };
    positions.flat_map(skipping).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Patterns;

    #[test]
    fn it_finds_each_set_that_any_name_matches() {
        let all = ["ab*c", "a*dc", "*-*", "b", "a*", "*c", "d-", "*b*b*", "A*"];
        let set_of = |patterns: &[&str], name: &str| {
            Vec::from_iter(patterns.iter().map(|it| Patterns(vec![(*it).into()]).matches(name)))
        };
        let mut every_name = vec![String::new()];
        for length in 0..6 {
            let longer = every_name
                .iter()
                .filter(|name| name.len() == length)
                .flat_map(|name| "abcdx-".chars().map(move |c| format!("{name}{c}")));
            every_name.extend(Vec::from_iter(longer));
        }
        every_name.retain(|name| !name.is_empty() && !name.starts_with('-') && !name.ends_with('-'));

        for patterns in all.windows(4) {
            let names = matching(patterns.iter().copied(), "", Alphabet::Dns("-")).unwrap();
            let found = BTreeSet::from_iter(names.iter().map(|name| set_of(patterns, name)));
            let possible = BTreeSet::from_iter(
                every_name.iter().map(|name| set_of(patterns, name)).filter(|set| set.contains(&true)),
            );
            assert_eq!((names.len(), &found), (possible.len(), &possible), "{patterns:?}: {names:?}");
        }
    }

    #[test]
    fn a_prefix_rules_patterns_out() {
        let patterns = ["system:serviceaccount:web:run*", "system:serviceaccount:shop:*", "*:ci"];
        assert_eq!(matching(patterns, "system:serviceaccount:web:", Alphabet::Dns("-.")).unwrap(), ["ci", "run"]);
    }
}

//! The least name for each way in which some patterns can match together.
//!
//! `ab*c` and `a*dc` both match `abdc`, which neither spells out. So the patterns are run side by side, one character at
//! a time, over the characters that they mention and one that they do not.

use std::collections::{BTreeSet, HashSet, VecDeque};

const MOST_STATES: usize = 50_000;

/// For each pattern that can still match: its position among them, and how much of it is used up.
type State = BTreeSet<(usize, usize)>;

/// Names of lower-case letters, digits and inner characters of `punctuation`. There is one for each set of `patterns`
/// that can match `prefix` followed by such a name, unless that set is empty.
pub fn matching(patterns: &[&str], prefix: &str, punctuation: &[u8]) -> Result<Vec<String>, String> {
    let start = with_stars_skipped(patterns, (0..patterns.len()).map(|pattern| (pattern, 0)));
    let start = prefix.bytes().fold(start, |state, byte| advance(patterns, &state, byte));
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();

    let (mut names, mut matched, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    let mut open = VecDeque::from([(String::new(), start)]);
    while let Some((name, state)) = open.pop_front() {
        let expected = state.iter().filter_map(|&(pattern, used)| patterns[pattern].as_bytes().get(used).copied());
        let mut bytes = BTreeSet::from_iter(
            expected.filter(|byte| is_plain(byte) || !name.is_empty() && punctuation.contains(byte)),
        );
        bytes.extend((b'a'..=b'z').chain(b'0'..=b'9').find(|byte| !bytes.contains(byte)));
        for byte in bytes {
            let (name, state) = (format!("{name}{}", char::from(byte)), advance(patterns, &state, byte));
            if state.is_empty() || !seen.insert((state.clone(), is_plain(&byte))) {
                continue;
            }
            let complete =
                Vec::from_iter(state.iter().filter(|(pattern, used)| patterns[*pattern].len() == *used).copied());
            if is_plain(&byte) && !complete.is_empty() && matched.insert(complete) {
                names.push(name.clone());
            }
            open.push_back((name, state));
        }
        if seen.len() > MOST_STATES {
            return Err("the search is too large: the patterns of names overlap in too many ways".into());
        }
    }
    Ok(names)
}

fn advance(patterns: &[&str], state: &State, byte: u8) -> State {
    let next = state.iter().filter_map(|&(pattern, used)| match patterns[pattern].as_bytes().get(used) {
        Some(b'*') => Some((pattern, used)),
        expected => (expected == Some(&byte)).then_some((pattern, used + 1)),
    });
    with_stars_skipped(patterns, next)
}

/// A star may also match nothing.
fn with_stars_skipped(patterns: &[&str], positions: impl Iterator<Item = (usize, usize)>) -> State {
    let mut state = State::new();
    for (pattern, used) in positions {
        let stars = patterns[pattern].bytes().skip(used).take_while(|byte| *byte == b'*').count();
        state.extend((0..=stars).map(|skipped| (pattern, used + skipped)));
    }
    state
}

#[cfg(test)]
mod tests {
    use podfence_policy::settings::Patterns;

    use super::*;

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
            let names = matching(patterns, "", b"-").unwrap();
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
        assert_eq!(matching(&patterns, "system:serviceaccount:web:", b"-.").unwrap(), ["ci", "run"]);
    }
}

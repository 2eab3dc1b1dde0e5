//! `$(namespace.name)` and `$(namespace.labels.KEY)` in a pool's values.

use std::fmt;

use crate::{
    kubernetes::{
        labels::{self, Labels},
        namespace::NAME_LABEL,
    },
    text::{Plain, Quoted},
};

const OPENING: &str = "$(";

/// A piece of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part<'a> {
    /// Stands for itself.
    Text(&'a str),
    /// The Namespace's label with this key. Its name is one too.
    Label(&'a str),
}

/// Whether a value has a variable anywhere in it.
pub fn is_variable(value: &str) -> bool {
    // The module asks this often, and `contains` takes longer to set up its search than this takes in all.
    value.as_bytes().windows(OPENING.len()).any(|window| window == OPENING.as_bytes())
}

/// Splits a value of checked settings.
pub fn parts(value: &str) -> Vec<Part<'_>> {
    parse(value).unwrap_or_else(|_| vec![Part::Text(value)])
}

fn parse(value: &str) -> Result<Vec<Part<'_>>, String> {
    let mut pieces = value.split(OPENING);
    let mut parts = Vec::from_iter(pieces.next().map(Part::Text));
    for piece in pieces {
        let (name, text) = piece.split_once(')').ok_or_else(|| format!("{} lacks a closing )", Quoted(value)))?;
        let key = if name == "namespace.name" { Some(NAME_LABEL) } else { name.strip_prefix("namespace.labels.") };
        let key = key.ok_or_else(|| {
            format!("$({}) is no variable; write $(namespace.name) or $(namespace.labels.KEY)", Plain(name))
        })?;
        labels::check_key(key)?;
        parts.extend([Part::Label(key), Part::Text(text)]);
    }
    parts.retain(|part| *part != Part::Text(""));
    Ok(parts)
}

/// A value that a variable can give, and that suits every place where one may stand.
pub(crate) fn example(value: &str) -> Result<String, String> {
    Ok(parse(value)?.into_iter().map(|part| if let Part::Text(text) = part { text } else { "1" }).collect())
}

pub(crate) fn check_key(key: &str) -> Result<(), String> {
    match is_variable(key) {
        true => Err(format!("{} is a key, and a variable may stand only in a value", Quoted(key))),
        false => labels::check_key(key),
    }
}

pub(crate) fn check_value(value: &str) -> Result<(), String> {
    if !is_variable(value) {
        return labels::check_value(value);
    }
    labels::check_value(&example(value)?).map_err(|problem| format!("{} gives no value: {problem}", Quoted(value)))
}

/// Why a Namespace gives a variable no value.
#[derive(Debug)]
pub(crate) enum Unusable<'a> {
    Missing { label: &'a str },
    Invalid { written: &'a str, value: String },
}

/// In one pass, so that a label's value stays a value, whatever it contains.
pub(crate) fn expand<'a>(written: &'a str, labels: &Labels) -> Result<String, Unusable<'a>> {
    let mut value = String::new();
    for part in parts(written) {
        value += match part {
            Part::Text(text) => text,
            Part::Label(label) => labels.get(label).ok_or(Unusable::Missing { label })?,
        };
    }
    match is_variable(written) && (value.is_empty() || labels::check_value(&value).is_err()) {
        true => Err(Unusable::Invalid { written, value }),
        false => Ok(value),
    }
}

impl fmt::Display for Unusable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing { label } => write!(f, "it lacks the label {label}"),
            Self::Invalid { written, value } => {
                write!(f, "{written} gives {}, which is empty or no valid label value", Quoted(value))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_stands_for_all_or_part_of_a_value() {
        let labels = Labels::from(
            [(NAME_LABEL, "shop"), ("a.io/team", "red"), ("empty", ""), ("odd", "$(namespace.name)")]
                .map(|(key, value)| (key.to_owned(), value.to_owned())),
        );
        let expand = |value| expand(value, &labels).map_err(|problem| problem.to_string());
        assert_eq!(expand("x-$(namespace.labels.a.io/team).$(namespace.name)").unwrap(), "x-red.shop");
        assert_eq!(expand("").unwrap(), "");
        assert_eq!(expand("$(namespace.labels.tenant)").unwrap_err(), "it lacks the label tenant");
        for unusable in ["$(namespace.labels.empty)", "x-$(namespace.labels.empty)", "$(namespace.labels.odd)"] {
            assert!(expand(unusable).unwrap_err().contains("empty or no valid label value"), "{unusable}");
        }
    }

    #[test]
    fn refuses_what_could_never_give_a_value() {
        assert_eq!(check_value("a-$(namespace.name)"), Ok(()));
        for (value, reason) in [
            ("$(namespace.annotations.a)", "is no variable"),
            ("$(namespace.name", "lacks a closing )"),
            ("$(namespace.labels.)", "is not a valid label key"),
            ("$(namespace.name)-", "gives no value"),
        ] {
            assert!(check_value(value).unwrap_err().contains(reason), "{value}");
        }
    }
}

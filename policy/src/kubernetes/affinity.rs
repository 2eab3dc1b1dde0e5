//! Node affinity. Terms are ORed, and the requirements inside a term are ANDed.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement as Requirement, NodeSelectorTerm as Term};

use super::labels::{self, Labels};
use crate::{
    json::{Json, Unreadable},
    wording::{Plain, joined},
};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const REQUIRED_TERMS: &[&str] = &["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
pub const PREFERRED_TERMS: &[&str] = &["spec", "affinity", "nodeAffinity", PREFERRED];

fn values(requirement: &Requirement) -> &[String] {
    requirement.values.as_deref().unwrap_or_default()
}

/// A term's two lists, under their names in JSON.
fn lists(term: &Term) -> [(&'static str, &[Requirement]); 2] {
    [
        ("matchExpressions", term.match_expressions.as_deref().unwrap_or_default()),
        ("matchFields", term.match_fields.as_deref().unwrap_or_default()),
    ]
}

pub fn one_of(key: &str, values: &[String]) -> Requirement {
    Requirement { key: key.into(), operator: "In".into(), values: Some(values.to_vec()) }
}

/// An empty term matches no node, although it demands nothing.
pub fn is_empty(term: &Term) -> bool {
    lists(term).iter().all(|(_, list)| list.is_empty())
}

/// Whether the node with this name and these labels meets one of the terms.
pub fn node_matches(terms: &[Term], name: &str, labels: &Labels) -> bool {
    let meets = |actual: Option<&str>, wanted: &Requirement| labels::meets(actual, &wanted.operator, values(wanted));
    terms.iter().any(|term| {
        let [(_, expressions), (_, fields)] = lists(term);
        !is_empty(term)
            && expressions.iter().all(|wanted| meets(labels.get(&wanted.key).map(String::as_str), wanted))
            && fields.iter().all(|wanted| meets(Some(name), wanted))
    })
}

fn same(a: &Requirement, b: &Requirement) -> bool {
    a.key == b.key && a.operator == b.operator && values(a) == values(b)
}

/// The requirements of `wanted` that `term` does not spell out.
pub fn lacking(term: &Term, wanted: &Term) -> Term {
    let subtract = |wanted: &Option<Vec<Requirement>>, present: &Option<Vec<Requirement>>| {
        let absent = |requirement: &&Requirement| !present.iter().flatten().any(|other| same(requirement, other));
        Some(wanted.iter().flatten().filter(absent).cloned().collect())
    };
    Term {
        match_expressions: subtract(&wanted.match_expressions, &term.match_expressions),
        match_fields: subtract(&wanted.match_fields, &term.match_fields),
    }
}

/// Both terms ANDed.
pub fn both(term: &Term, extra: &Term) -> Term {
    let [(_, expressions), (_, fields)] = lists(term);
    let [(_, more_expressions), (_, more_fields)] = lists(extra);
    Term {
        match_expressions: Some([expressions, more_expressions].concat()),
        match_fields: Some([fields, more_fields].concat()),
    }
}

/// ANDs the requirements of `extra` into a term's JSON.
pub fn narrow(term: &mut Json, extra: &Term) -> Result<(), Unreadable> {
    for (name, list) in lists(extra).into_iter().filter(|(_, list)| !list.is_empty()) {
        term.at(&[name])?.items()?.extend(list.iter().map(|requirement| {
            let text = |text: &String| Json::text(text.clone());
            let values = Some(values(requirement)).filter(|values| !values.is_empty());
            let values = values.map(|values| ("values", Json::Array(values.iter().map(text).collect())));
            let head = [("key", text(&requirement.key)), ("operator", text(&requirement.operator))];
            Json::object(head.into_iter().chain(values))
        }));
    }
    Ok(())
}

/// Writes terms in the syntax of label selectors, such as `zone in (a,b)`.
pub fn describe(terms: &[Term]) -> String {
    let requirement = |requirement: &Requirement| {
        let (key, values) = (Plain(&requirement.key), joined(values(requirement).iter().map(|v| Plain(v)), ","));
        match requirement.operator.as_str() {
            "Exists" => key.to_string(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({values})", Plain(&operator.to_ascii_lowercase())),
        }
    };
    let term = |term| joined(lists(term).into_iter().flat_map(|(_, list)| list).map(requirement), " and ");
    joined(terms.iter().map(term), ", or ")
}

/// What a node selector and some terms, all ANDed, leave possible for each label and for the name.
#[derive(Default)]
pub struct Possibilities<'a>(BTreeMap<(&'static str, &'a str), Domain<'a>>);

impl<'a> Possibilities<'a> {
    pub fn with_term(mut self, term: &'a Term) -> Self {
        for (list, requirement) in requirements(term) {
            let domain = self.0.entry((list, &requirement.key)).or_default();
            domain.restrict(&requirement.operator, values(requirement));
        }
        self
    }

    /// Adds only the labels of `selector` that are constrained already; no other can contradict.
    pub fn under(mut self, selector: &'a Labels) -> Self {
        for ((list, key), domain) in &mut self.0 {
            if let Some(value) = selector.get(*key).filter(|_| *list == "matchExpressions") {
                domain.restrict("In", std::slice::from_ref(value));
            }
        }
        self
    }

    /// False only where no node, however labelled, could match.
    pub fn any(&self) -> bool {
        self.0.values().all(Domain::is_possible)
    }
}

pub fn requirements(term: &Term) -> impl Iterator<Item = (&'static str, &Requirement)> {
    lists(term).into_iter().flat_map(|(name, list)| list.iter().map(move |requirement| (name, requirement)))
}

/// Whether some node could meet `selector` and one of `terms`.
pub fn can_match(selector: &Labels, terms: &[Term]) -> bool {
    terms.iter().any(|term| !is_empty(term) && Possibilities::default().with_term(term).under(selector).any())
}

/// Whether every node that meets `selector` and `term` plainly meets `wanted` too.
pub fn implies(selector: &Labels, term: &Term, wanted: &Term) -> bool {
    requirements(&lacking(term, wanted)).all(|(list, requirement)| {
        let opposite = match requirement.operator.as_str() {
            "In" => "NotIn",
            "NotIn" => "In",
            "Exists" => "DoesNotExist",
            "DoesNotExist" => "Exists",
            _ => return false,
        };
        let mut counterexample = Possibilities::default().with_term(term);
        counterexample.0.entry((list, &requirement.key)).or_default().restrict(opposite, values(requirement));
        !counterexample.under(selector).any()
    })
}

/// The values that one label may still have.
#[derive(Default)]
struct Domain<'a> {
    only: Option<BTreeSet<&'a str>>,
    never: BTreeSet<&'a str>,
    present: bool,
    absent: bool,
    above: Option<i64>,
    below: Option<i64>,
}

impl<'a> Domain<'a> {
    fn restrict(&mut self, operator: &str, values: &'a [String]) {
        let bound = values.first().and_then(|value| value.parse::<i64>().ok());
        let values = values.iter().map(String::as_str);
        self.present |= matches!(operator, "In" | "Exists" | "Gt" | "Lt");
        match operator {
            "In" => {
                let mut left = BTreeSet::new();
                left.extend(values.filter(|value| self.only.as_ref().is_none_or(|only| only.contains(value))));
                self.only = Some(left);
            }
            "NotIn" => self.never.extend(values),
            "DoesNotExist" => self.absent = true,
            "Gt" => self.above = self.above.max(bound),
            "Lt" => self.below = self.below.into_iter().chain(bound).min(),
            _ => {}
        }
    }

    fn is_possible(&self) -> bool {
        let in_range = |value: &str| {
            let number = value.parse::<i64>().ok();
            self.above.is_none_or(|above| number.is_some_and(|number| number > above))
                && self.below.is_none_or(|below| number.is_some_and(|number| number < below))
        };
        !(self.present && self.absent)
            && match &self.only {
                Some(only) => only.iter().any(|value| !self.never.contains(value) && in_range(value)),
                None => self.above.zip(self.below).is_none_or(|(above, below)| above.saturating_add(1) < below),
            }
    }
}

//! Node affinity. Terms are ORed, and the requirements inside a term are ANDed.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{NodeSelectorRequirement as Requirement, NodeSelectorTerm as Term};

use super::labels::{self, Labels};
use crate::{
    json::{Json, Unreadable},
    text::{Plain, joined},
};

pub const EXPRESSIONS: &str = "matchExpressions";
pub const FIELDS: &str = "matchFields";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const REQUIRED_TERMS: &[&str] = &["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
pub const PREFERRED_TERMS: &[&str] = &["spec", "affinity", "nodeAffinity", PREFERRED];

pub fn values(requirement: &Requirement) -> &[String] {
    requirement.values.as_deref().unwrap_or_default()
}

/// A term's two lists, under their names in JSON.
fn lists(term: &Term) -> [(&'static str, &[Requirement]); 2] {
    [
        (EXPRESSIONS, term.match_expressions.as_deref().unwrap_or_default()),
        (FIELDS, term.match_fields.as_deref().unwrap_or_default()),
    ]
}

/// The term that a node meets by having one of `values` for the label `key`.
pub fn one_of(key: &str, values: &[String]) -> Term {
    let requirement = Requirement { key: key.into(), operator: "In".into(), values: Some(values.to_vec()) };
    Term { match_expressions: Some(vec![requirement]), match_fields: None }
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

/// The value that a requirement insists on, as a selector's label would.
pub fn single_value(requirement: &Requirement) -> Option<&str> {
    let (first, rest) = values(requirement).split_first()?;
    (requirement.operator == "In" && rest.iter().all(|other| other == first)).then_some(first)
}

/// Whether each term that can match at all spells out that the node has this label.
pub fn insist_on(terms: &[Term], key: &str, value: &str) -> bool {
    let insists = |it: &Requirement| it.key == key && single_value(it) == Some(value);
    let mut terms = terms.iter().filter(|term| !is_empty(term)).peekable();
    terms.peek().is_some() && terms.all(|term| term.match_expressions.iter().flatten().any(insists))
}

pub fn same(a: &Requirement, b: &Requirement) -> bool {
    a.key == b.key && a.operator == b.operator && values(a) == values(b)
}

/// Terms that a node must all meet. Combining two copies no requirement, however long a tenant makes it.
#[derive(Clone, Default)]
pub struct Conjunction<'a>(Vec<&'a Term>);

impl<'a> Conjunction<'a> {
    pub fn of(term: &'a Term) -> Self {
        Self(vec![term])
    }

    pub fn and(&self, term: &'a Term) -> Self {
        Self(self.0.iter().copied().chain([term]).collect())
    }

    /// Whether it is a term as a Pod wrote it, and an empty one.
    pub fn is_empty_term(&self) -> bool {
        matches!(self.0.as_slice(), [only] if is_empty(only))
    }

    /// The requirements of `wanted` that it does not spell out.
    pub fn lacking(&self, wanted: &Term) -> Term {
        let [expressions, fields] = lists(wanted).map(|(list, wanted)| {
            let is_absent = |requirement: &&Requirement| {
                let mut present = self.0.iter().flat_map(|term| requirements(term));
                !present.any(|(other_list, other)| other_list == list && same(requirement, other))
            };
            Some(wanted.iter().filter(is_absent).cloned().collect())
        });
        Term { match_expressions: expressions, match_fields: fields }
    }

    pub fn spells_out(&self, wanted: &Term) -> bool {
        is_empty(&self.lacking(wanted))
    }

    /// False only where no node with the labels of `selector`, and any others, could match.
    pub fn can_match(&self, selector: &Labels) -> bool {
        !self.is_empty_term() && self.possibilities().under(selector).any()
    }

    /// Whether every node that meets it and `selector` plainly meets `wanted` too.
    pub fn implies(&self, selector: &Labels, wanted: &Term) -> bool {
        requirements(&self.lacking(wanted)).all(|(list, requirement)| {
            let opposite = match requirement.operator.as_str() {
                "In" => "NotIn",
                "NotIn" => "In",
                "Exists" => "DoesNotExist",
                "DoesNotExist" => "Exists",
                _ => return false,
            };
            let mut counterexample = self.possibilities();
            counterexample.0.entry((list, &requirement.key)).or_default().restrict(opposite, values(requirement));
            !counterexample.under(selector).any()
        })
    }

    fn possibilities(&self) -> Possibilities<'a> {
        let mut possibilities = Possibilities::default();
        for (list, requirement) in self.0.iter().flat_map(|term| requirements(term)) {
            let domain = possibilities.0.entry((list, &requirement.key)).or_default();
            domain.restrict(&requirement.operator, values(requirement));
        }
        possibilities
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
struct Possibilities<'a>(BTreeMap<(&'static str, &'a str), Domain<'a>>);

impl<'a> Possibilities<'a> {
    /// Adds only the labels of `selector` that are constrained already; no other can contradict.
    fn under(mut self, selector: &'a Labels) -> Self {
        for ((list, key), domain) in &mut self.0 {
            if let Some(value) = selector.get(*key).filter(|_| *list == EXPRESSIONS) {
                domain.restrict("In", std::slice::from_ref(value));
            }
        }
        self
    }

    fn any(&self) -> bool {
        self.0.values().all(Domain::is_possible)
    }
}

pub fn requirements(term: &Term) -> impl Iterator<Item = (&'static str, &Requirement)> {
    lists(term).into_iter().flat_map(|(name, list)| list.iter().map(move |requirement| (name, requirement)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{labels, term};

    #[test]
    fn a_node_needs_all_of_one_term() {
        let terms = [term("disk In ssd; cores Gt 4"), term("metadata.name In n1")];
        assert!(node_matches(&terms, "n2", &labels("disk=ssd,cores=8")));
        assert!(node_matches(&terms, "n1", &labels("")));
        assert!(!node_matches(&terms, "n2", &labels("disk=ssd,cores=4")));
        assert!(!node_matches(&[Term::default()], "n1", &labels("")));
    }

    #[test]
    fn finds_only_the_contradictions_that_no_node_could_escape() {
        for (text, selector, expected) in [
            ("zone In a,b; zone NotIn a", "", true),
            ("zone In a,b; zone NotIn a", "zone=a", false),
            ("zone Exists; zone DoesNotExist", "", false),
            ("cores Gt 4; cores Lt 6", "", true),
            ("cores Gt 4; cores Lt 5", "", false),
            ("cores Gt 4", "cores=many", false),
            ("metadata.name In n1", "metadata.name=n2", true),
        ] {
            assert_eq!(Conjunction::of(&term(text)).can_match(&labels(selector)), expected, "{text} with {selector}");
        }
    }

    #[test]
    fn a_narrower_term_or_a_selector_implies_a_wider_term() {
        let (narrow, wide) = (term("zone In a"), term("zone In a,b"));
        assert!(Conjunction::of(&narrow).implies(&labels(""), &wide));
        assert!(!Conjunction::of(&wide).implies(&labels(""), &narrow));
        assert!(Conjunction::of(&wide).and(&term("zone NotIn b")).implies(&labels(""), &narrow));
        assert!(Conjunction::default().implies(&labels("zone=a"), &wide));
    }

    #[test]
    fn lacks_only_what_no_part_spells_out() {
        let (first, second) = (term("a In 1"), term("b Exists"));
        let lacking = Conjunction::of(&first).and(&second).lacking(&term("b Exists; a In 1,2"));
        assert_eq!(describe(&[lacking]), "a in (1,2)");
    }
}

//! One YAML document to JSON.

use std::collections::HashMap;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, Span, StrInput, Tag};
use podfence_model::json;
use podfence_policy::limits::{NESTING, REQUEST_BYTES};
use serde_json::{Map, Value};

use super::{
    no_break_space::{NO_BREAK_SPACE, NOT_A_SPACE},
    scalar,
};
use crate::Problem;

/// How much anchors and aliases may still copy. A few lines of them can otherwise fill any memory.
pub struct AliasBudget(usize);

impl AliasBudget {
    pub fn for_file(text: &str) -> Self {
        Self(text.len().saturating_mul(10).saturating_add(REQUEST_BYTES))
    }
}

pub fn events(text: &str) -> Parser<'_, StrInput<'_>> {
    let mut like_libyaml = Options::default();
    like_libyaml.block_scalar_indent_at_least_one = true;
    Parser::new_from_str_with_options(text, like_libyaml)
}

pub fn parse(text: &str, budget: &mut AliasBudget) -> Result<Value, Problem> {
    let mut reader = Reader { events: events(text), text, open: Vec::new(), anchors: HashMap::new(), budget };
    let mut document = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(document.unwrap_or_default()),
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (_, span) if document.is_some() => {
                return Err(problem(span, "another document starts here; put --- on a line of its own before it"));
            }
            first => document = Some(reader.node(first, 0)?),
        }
    }
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    /// Where each list and map began that has not ended.
    open: Vec<Span>,
    anchors: HashMap<usize, Value>,
    budget: &'a mut AliasBudget,
}

fn problem(span: Span, message: impl Into<String>) -> Problem {
    Problem::at(span.start.line(), span.start.col() + 1, message)
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Problem> {
        let event = self.events.next().ok_or_else(|| Problem::at(1, 1, "not valid YAML: it ends too early"))?;
        match &event {
            Ok((Event::SequenceStart { .. } | Event::MappingStart { .. }, span)) => self.open.push(*span),
            Ok((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _)) => _ = self.open.pop(),
            _ => {}
        }
        event.map_err(|error| {
            let message = match error.kind() {
                ErrorKind::UnknownAnchor => "not valid YAML: unknown anchor; quote a pattern that starts with *".into(),
                ErrorKind::RecursionLimitExceeded => json::too_deep(),
                _ => format!("not valid YAML: {}", error.info()),
            };
            let here = Problem::at(error.marker().line(), error.marker().col() + 1, message);
            // The parser notices a bracket that is never closed only on some later line.
            let is_bracket = |open: &&Span| {
                let line = self.text.lines().nth(open.start.line() - 1).unwrap_or_default();
                open.start.line() < here.line && matches!(line.chars().nth(open.start.col()), Some('[' | '{'))
            };
            match self.open.last().filter(is_bracket) {
                Some(open) => problem(*open, format!("{}; is this bracket closed?", here.message)),
                None => here,
            }
        })
    }

    fn node(&mut self, (event, span): (Event<'a>, Span), depth: usize) -> Result<Value, Problem> {
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                (tagged_scalar(&value, style, tag.as_deref()).map_err(|cause| problem(span, cause))?, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let anchored =
                    self.anchors.get(&anchor_id).ok_or_else(|| problem(span, "an alias inside its own anchor"))?;
                return copy(anchored, depth, self.budget).map_err(|cause| problem(span, cause));
            }
            _ if depth == NESTING => return Err(problem(span, json::too_deep())),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?, anchor_id),
            _ => return Err(problem(span, "not valid YAML: expected a value")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, depth, self.budget).map_err(|cause| problem(span, cause))?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items.into()),
                item => items.push(self.node(item, depth)?),
            }
        }
    }

    /// Whatever comes later wins, be it a duplicate key or a merge.
    fn mapping(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut members = Map::new();
        loop {
            let (key, span) = self.next()?;
            if let Event::MappingEnd { .. } = key {
                return Ok(members.into());
            }
            let is_merge = matches!(key.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            // It would make an indented key into an unknown one further out, which Kubernetes drops.
            if matches!(key.scalar(), Some((text, ScalarStyle::Plain { .. })) if text.starts_with(NO_BREAK_SPACE)) {
                return Err(problem(span, NOT_A_SPACE));
            }
            let key = self.node((key, span), depth)?;
            let value = self.next().and_then(|value| self.node(value, depth))?;
            match key {
                _ if is_merge => {
                    merge(&mut members, value).ok_or_else(|| problem(span, "<< needs a map, or a list of maps"))?
                }
                Value::String(key) => _ = members.insert(key, value),
                Value::Bool(_) | Value::Number(_) => _ = members.insert(key.to_string(), value),
                _ => return Err(problem(span, "a key must be a string; if this is a template, render it first")),
            }
        }
    }
}

fn merge(members: &mut Map<String, Value>, merged: Value) -> Option<()> {
    let maps = if let Value::Array(maps) = merged { maps } else { vec![merged] };
    // Within one list, the earlier map wins.
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return None };
        members.extend(map);
    }
    Some(())
}

fn copy(value: &Value, depth: usize, budget: &mut AliasBudget) -> Result<Value, String> {
    charge(value, depth, budget).map(|()| value.clone())
}

fn charge(value: &Value, depth: usize, budget: &mut AliasBudget) -> Result<(), String> {
    const PER_VALUE: usize = 16;
    let keys = value.as_object().map_or(0, |members| members.keys().map(String::len).sum());
    let cost = PER_VALUE + keys + value.as_str().map_or(0, str::len);
    let left = budget.0.checked_sub(cost);
    budget.0 = left.unwrap_or_default();
    left.ok_or("aliases expand past the limit of 8 MiB plus ten times the file's size")?;
    match value {
        Value::Array(_) | Value::Object(_) if depth == NESTING => Err(json::too_deep()),
        Value::Array(items) => items.iter().try_for_each(|item| charge(item, depth + 1, budget)),
        Value::Object(members) => members.values().try_for_each(|member| charge(member, depth + 1, budget)),
        _ => Ok(()),
    }
}

fn tagged_scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { scalar::resolve(text) } else { Ok(text.into()) };
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some(kind @ ("int" | "float" | "bool" | "null")) => match (kind, scalar::resolve(text)?) {
            ("int" | "float", value @ Value::Number(_))
            | ("bool", value @ Value::Bool(_))
            | ("null", value @ Value::Null) => Ok(value),
            _ => Err(format!("this is not a valid !!{kind}")),
        },
        Some("binary") => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace('\n', ""));
            bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()).map_err(|_| "this is not valid base64".into())
        }
        _ => Ok(text.into()),
    }
}

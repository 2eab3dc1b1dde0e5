//! A tree as CEL that Kubernetes compiles and a person can read.

use std::fmt;

use super::{
    Expr, Kind,
    layout::Piece::{self, Break, Group, Reluctant},
    parse::OPERATORS,
};

const CONDITIONAL: usize = 0;
const UNARY: usize = OPERATORS.len() + 1;
const MEMBER: usize = UNARY + 1;
/// Longer prose is printed as a sum of parts.
const LONGEST_TEXT: usize = 112;

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.within(usize::MAX))
    }
}

fn text(text: impl Into<String>) -> Piece {
    Piece::Text(text.into())
}

fn mark(is_optional: bool) -> &'static str {
    if is_optional { "?" } else { "" }
}

fn quoted(text: &str) -> String {
    let is_plain = |c: char| matches!(c, ' '..='~') && c != '\'';
    if text.contains('\\') && !text.ends_with('\\') && text.chars().all(is_plain) {
        return format!("r'{text}'");
    }
    let escape = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        '\n' => "\\n".into(),
        ' '..='~' => c.into(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

fn enclosed(open: String, items: impl IntoIterator<Item = Piece>, close: &str) -> Piece {
    let mut pieces = vec![text(open)];
    for (position, item) in items.into_iter().enumerate() {
        pieces.extend((position > 0).then(|| [text(","), Reluctant(" ")]).into_iter().flatten().chain([item]));
    }
    pieces.push(text(close));
    Group(pieces)
}

impl Expr {
    pub(crate) fn within(&self, width: usize) -> String {
        self.piece(CONDITIONAL).within(width)
    }

    pub(super) fn is_text(&self) -> bool {
        self.certain_type().is_some_and(|name| name == "string")
    }

    /// The type that the API server's checker gives it, where that is beyond doubt.
    fn certain_type(&self) -> Option<String> {
        let common = |items: Vec<&Self>| Self::common_type(&items).or_else(|| (items.len() > 1).then(|| "dyn".into()));
        match (&self.kind, &self.operands[..]) {
            (Kind::Text(_), _) => Some("string".into()),
            (Kind::Int(_), _) => Some("int".into()),
            (Kind::Function(name), _) if name == "dyn" => Some("dyn".into()),
            (Kind::Function(name), _) if name == "string" || name == "strings.quote" => Some("string".into()),
            (Kind::Method(name), _) if name == "format" || name == "join" => Some("string".into()),
            (Kind::Chain("+"), operands) if operands.iter().any(Self::is_text) => Some("string".into()),
            (Kind::If, [_, then, otherwise]) => Self::common_type(&[then, otherwise]),
            (Kind::List, items) => Some(format!("list({})", common(items.iter().collect())?)),
            (Kind::Map, entries) if self.is_constant() => {
                Some(format!("map({})", common(entries.iter().map(|it| &it.operands[1]).collect())?))
            }
            _ => None,
        }
    }

    fn common_type(items: &[&Self]) -> Option<String> {
        let (first, rest) = items.split_first()?;
        first.certain_type().filter(|first| rest.iter().all(|item| item.certain_type().as_ref() == Some(first)))
    }

    /// Kubernetes refuses a list or a map whose items may differ in type, unless all are `dyn`.
    fn as_items(items: Vec<&Self>) -> impl Iterator<Item = Piece> {
        let is_mixed = items.len() > 1 && Self::common_type(&items).is_none();
        items.into_iter().map(move |item| match is_mixed {
            true => enclosed("dyn(".into(), [item.untyped().piece(CONDITIONAL)], ")"),
            false => item.piece(CONDITIONAL),
        })
    }

    fn level(&self) -> usize {
        match self.kind {
            Kind::If => CONDITIONAL,
            Kind::Chain(operator) | Kind::Binary(operator) => OPERATORS
                .iter()
                .position(|level| level.iter().any(|it| it.trim_end() == operator))
                .map_or(0, |it| it + 1),
            Kind::Not | Kind::Int(..0) => UNARY,
            _ => MEMBER,
        }
    }

    /// In parentheses if it binds less tightly than `level`.
    fn piece(&self, level: usize) -> Piece {
        if let Some(parts) = self.in_parts() {
            return parts.piece(level);
        }
        let piece = self.bare();
        if self.level() < level { Group(vec![text("("), piece, text(")")]) } else { piece }
    }

    /// A regular expression stays whole, since the API server compiles only a constant one beforehand.
    fn in_parts(&self) -> Option<Self> {
        let Kind::Text(whole) = &self.kind else { return None };
        if whole.len() <= LONGEST_TEXT || whole.contains('\\') {
            return None;
        }
        let mut parts = Vec::<String>::new();
        for word in whole.split_inclusive(' ') {
            match parts.last_mut().filter(|last| last.len() + word.len() <= LONGEST_TEXT) {
                Some(last) => *last += word,
                None => parts.push(word.into()),
            }
        }
        (parts.len() > 1).then(|| Kind::Chain("+").of(parts.iter().map(|part| part.as_str().into())))
    }

    fn bare(&self) -> Piece {
        let operands = &self.operands;
        let all = |operands: &[Self]| operands.iter().map(|it| it.piece(CONDITIONAL)).collect::<Vec<_>>();
        let after_target = |rest: Vec<Piece>| Group([operands[0].piece(MEMBER)].into_iter().chain(rest).collect());
        match &self.kind {
            Kind::Null => text("null"),
            Kind::Bool(value) => text(value.to_string()),
            Kind::Int(value) => text(value.to_string()),
            Kind::Text(value) => text(quoted(value)),
            Kind::Name(name) => text(name),
            Kind::Variable(name) => text(format!("variables.{name}")),
            Kind::List => enclosed("[".into(), Self::as_items(operands.iter().collect()), "]"),
            Kind::Map | Kind::Entry { .. } => enclosed("{".into(), self.entries(), "}"),
            Kind::Field { name, is_optional } => {
                let may_break = (!operands[0].is_trivial()).then_some(Reluctant(""));
                after_target(may_break.into_iter().chain([text(format!(".{}{name}", mark(*is_optional)))]).collect())
            }
            Kind::Index { is_optional } => {
                after_target(vec![enclosed(format!("[{}", mark(*is_optional)), all(&operands[1..]), "]")])
            }
            Kind::Has(name) => Group(vec![text("has("), operands[0].piece(MEMBER), text(format!(".{name})"))]),
            Kind::Function(name) | Kind::Macro(name) => enclosed(format!("{name}("), all(operands), ")"),
            // Its arguments may differ in type.
            Kind::Method(name) if name == "format" => {
                after_target(vec![Reluctant(""), enclosed(".format([".into(), all(&operands[1].operands), "])")])
            }
            Kind::Method(name) => {
                after_target(vec![Reluctant(""), enclosed(format!(".{name}("), all(&operands[1..]), ")")])
            }
            Kind::Loop(name, names) => {
                let body = all(&operands[1..]).into_iter().flat_map(|part| [text(","), Reluctant(" "), part]);
                let call = [text(format!(".{name}({}", names.join(", ")))].into_iter().chain(body).chain([text(")")]);
                let may_break = (!operands[0].is_trivial()).then_some(Reluctant(""));
                after_target(may_break.into_iter().chain([Group(call.collect())]).collect())
            }
            Kind::Not => Group(vec![text("!"), operands[0].piece(MEMBER)]),
            Kind::Chain(operator) | Kind::Binary(operator) => {
                let each = |it: &Self| it.piece(self.level() + usize::from(*operator != "+" || !it.is_text()));
                let gap = || if matches!(*operator, "&&" | "||") { Break(" ") } else { Reluctant(" ") };
                let rest = operands[1..].iter().flat_map(|it| [gap(), text(format!("{operator} ")), each(it)]);
                Group([each(&operands[0])].into_iter().chain(rest).collect())
            }
            Kind::If => Group(self.branches()),
        }
    }

    fn entries(&self) -> impl Iterator<Item = Piece> {
        let values = Self::as_items(self.operands.iter().map(|entry| &entry.operands[1]).collect());
        self.operands.iter().zip(values).map(|(entry, value)| {
            let is_optional = entry.kind == Kind::Entry { is_optional: true };
            // The checker looks into an optional, and cannot into a `dyn`.
            let value = if is_optional { entry.operands[1].piece(CONDITIONAL) } else { value };
            Group(vec![text(mark(is_optional)), entry.operands[0].piece(CONDITIONAL + 1), text(": "), value])
        })
    }

    /// A chain of conditions is printed as one list of cases.
    fn branches(&self) -> Vec<Piece> {
        let (mut pieces, mut rest) = (Vec::new(), self);
        while let (Kind::If, [condition, then, otherwise]) = (&rest.kind, &rest.operands[..]) {
            let case = vec![condition.piece(CONDITIONAL + 1), Reluctant(" "), text("? "), then.piece(CONDITIONAL + 1)];
            pieces.extend([Group(case), Break(" "), text(": ")]);
            rest = otherwise;
        }
        pieces.push(rest.piece(CONDITIONAL));
        pieces
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::cel, *};

    #[test]
    fn text_stays_one_string() {
        assert_eq!(Expr::from("a'\\\n@é😀").to_string(), r"'a\'\\\n@\u00e9\U0001f600'");
        assert_eq!([r"a\.b", r"a\"].map(|it| Expr::from(it).to_string()), [r"r'a\.b'", r"'a\\'"]);
    }

    #[test]
    fn only_items_that_may_differ_in_type_become_dyn() {
        assert_eq!(Expr::from(&json!({"a": "b", "c": "d"})).to_string(), "{'a': 'b', 'c': 'd'}");
        assert_eq!(Expr::from(&json!({"a": "b", "c": 1})).to_string(), "{'a': dyn('b'), 'c': dyn(1)}");
        assert_eq!(cel("['a' + x, y]", []).to_string(), "[dyn('a' + x), dyn(y)]");
    }

    #[test]
    fn it_reads_back_as_the_same_tree_at_any_width() {
        let source = "(a ? b : c) ? (d ? e : f) : !(g || h) && (i + j).all(k, k - (l - m) * 2 in n[?o].?p.orValue([]))";
        assert_eq!(cel(source, []).to_string(), source);
        for width in [0, 20, 60] {
            assert_eq!(cel(&cel(source, []).within(width), []), cel(source, []));
        }
        assert!(cel(source, []).within(40).lines().all(|line| line.len() <= 40));
    }
}

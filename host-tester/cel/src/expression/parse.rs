//! Reads the project's fragments: the part of CEL that they use, with `@variables`, `@macros()` and `$parameters`.
//!
//! A mistake in one is a bug, which any test that prints it meets, so this panics.

use super::{Expr, Kind};

/// From the loosest to the tightest. Within a level, a longer operator comes before its prefix.
pub const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">", "in "], &["+", "-"], &["*", "/", "%"]];
const LIBRARIES: [&str; 4] = ["optional", "strings", "sets", "format"];

pub fn expression(source: &str) -> Expr {
    let mut parser = Parser(source);
    let expression = parser.conditional();
    assert!(parser.0.trim().is_empty(), "CEL: unexpected {:?}", parser.0);
    expression
}

/// Holds what is left to read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn takes(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) {
        assert!(self.takes(token), "CEL: expected {token:?} at {:?}", self.0);
    }

    fn word(&mut self) -> &'a str {
        let end = self.0.find(|c: char| !c.is_ascii_alphanumeric() && c != '$').unwrap_or(self.0.len());
        let word;
        (word, self.0) = self.0.split_at(end);
        assert!(!word.is_empty(), "CEL: expected a name at {:?}", self.0);
        word
    }

    fn separated(&mut self, end: &str, item: fn(&mut Self) -> Expr) -> Vec<Expr> {
        let mut items = Vec::new();
        while !self.takes(end) {
            if !items.is_empty() {
                self.expect(",");
            }
            items.push(item(self));
        }
        items
    }

    fn conditional(&mut self) -> Expr {
        let condition = self.binary(0);
        if !self.takes("?") {
            return condition;
        }
        let then = self.binary(0);
        self.expect(":");
        Kind::If.of([condition, then, self.conditional()])
    }

    fn binary(&mut self, level: usize) -> Expr {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1);
        while let Some(operator) = operators.iter().find(|operator| self.takes(operator)) {
            let is_chain = matches!(*operator, "||" | "&&" | "+");
            let kind = if is_chain { Kind::Chain(operator) } else { Kind::Binary(operator.trim_end()) };
            left = kind.of([left, self.binary(level + 1)]);
        }
        left
    }

    fn unary(&mut self) -> Expr {
        if self.takes("!") {
            return Kind::Not.of([self.unary()]);
        }
        let mut target = self.primary();
        loop {
            target = if self.takes("[") {
                let (is_optional, key) = (self.takes("?"), self.conditional());
                self.expect("]");
                Kind::Index { is_optional }.of([target, key])
            } else if self.takes(".") {
                self.member(target)
            } else {
                return target;
            };
        }
    }

    fn member(&mut self, target: Expr) -> Expr {
        let (is_optional, name) = (self.takes("?"), self.word().to_owned());
        if !self.takes("(") {
            return Kind::Field { name, is_optional }.of([target]);
        }
        let mut arguments = self.separated(")", Self::conditional);
        let bound = match (&target.kind, name.as_str()) {
            (Kind::Name(library), _) if LIBRARIES.contains(&library.as_str()) => {
                return Kind::Function(format!("{library}.{name}")).of(arguments);
            }
            (_, "map" | "filter" | "optMap") => 1,
            (_, "transformList" | "transformMap" | "transformMapEntry") => 2,
            (_, "all" | "exists") => arguments.len() - 1,
            _ => return Kind::Method(name).of([target].into_iter().chain(arguments)),
        };
        let names = arguments.drain(..bound).map(|name| name.to_string()).collect();
        Kind::Loop(name, names).of([target].into_iter().chain(arguments))
    }

    fn primary(&mut self) -> Expr {
        if self.takes("(") {
            let inner = self.conditional();
            self.expect(")");
            inner
        } else if self.takes("[") {
            Kind::List.of(self.separated("]", Self::conditional))
        } else if self.takes("{") {
            Kind::Map.of(self.separated("}", Self::entry))
        } else if self.takes("r'") {
            self.text(false)
        } else if self.takes("'") {
            self.text(true)
        } else if self.takes("@") {
            let name = format!("{}{}", if self.takes("old.") { "old." } else { "" }, self.word());
            if self.takes("(") {
                Kind::Macro(name).of(self.separated(")", Self::conditional))
            } else {
                Kind::Variable(name).of([])
            }
        } else {
            self.named()
        }
    }

    fn named(&mut self) -> Expr {
        match self.word() {
            "null" => Kind::Null.of([]),
            word @ ("true" | "false") => (word == "true").into(),
            word if !self.takes("(") => word.parse().map_or_else(|_| Kind::Name(word.into()), Kind::Int).of([]),
            word => match (word, &mut self.separated(")", Self::conditional)[..]) {
                ("has", [Expr { kind: Kind::Field { name, .. }, operands }]) => {
                    Kind::Has(name.clone()).of(operands.clone())
                }
                (_, arguments) => Kind::Function(word.into()).of(arguments.to_vec()),
            },
        }
    }

    fn entry(&mut self) -> Expr {
        let (is_optional, key) = (self.takes("?"), self.binary(0));
        self.expect(":");
        Kind::Entry { is_optional }.of([key, self.conditional()])
    }

    fn text(&mut self, has_escapes: bool) -> Expr {
        let (mut text, mut chars) = (String::new(), self.0.chars());
        while let Some(c) = chars.next().filter(|c| *c != '\'') {
            text.extend(match c {
                '\\' if has_escapes => chars.next().map(|c| match c {
                    'n' => '\n',
                    'f' => '\x0c',
                    other => other,
                }),
                _ => Some(c),
            });
        }
        self.0 = chars.as_str();
        Kind::Text(text).of([])
    }
}

//! CEL as a tree. Users' text enters it only as a constant, and never passes through the parser.

mod fold;
mod layout;
mod parse;
mod print;

use serde_json::Value;

pub use fold::Folder;

/// An expression. It prints as CEL.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub(crate) kind: Kind,
    pub(crate) operands: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Null,
    Bool(bool),
    Int(i64),
    Text(String),
    List,
    /// Of entries.
    Map,
    /// A key and a value.
    Entry {
        is_optional: bool,
    },
    /// One that the API server provides, that a loop binds, or a macro's `$parameter`.
    Name(String),
    /// `@name`
    Variable(String),
    /// `@name(...)`
    Macro(String),
    Field {
        name: String,
        is_optional: bool,
    },
    Index {
        is_optional: bool,
    },
    /// `has(operand.name)`
    Has(String),
    Function(String),
    /// Of its first operand.
    Method(String),
    /// A method such as `map`, with the names that it binds in all operands but the first.
    Loop(String, Vec<String>),
    Not,
    /// `&&`, `||` or `+`, between any number of operands.
    Chain(&'static str),
    Binary(&'static str),
    If,
}

impl Kind {
    pub(crate) fn of(self, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr { kind: self, operands: operands.into_iter().collect() }
    }
}

/// Parses the project's own `source`, and puts `values` in the place of `$0`, `$1` and so on.
pub fn cel<const N: usize>(source: &str, values: [Expr; N]) -> Expr {
    let names: [_; N] = std::array::from_fn(|position| format!("${position}"));
    parse::expression(source).substituted(&Vec::from_iter(names.iter().map(String::as_str).zip(&values)))
}

impl From<bool> for Expr {
    fn from(value: bool) -> Self {
        Kind::Bool(value).of([])
    }
}

impl From<&str> for Expr {
    fn from(text: &str) -> Self {
        Kind::Text(text.into()).of([])
    }
}

impl From<&Value> for Expr {
    fn from(value: &Value) -> Self {
        Self::of_json(value, &|text| text.into())
    }
}

impl Expr {
    /// `text` gives the expression for each string that is not a key.
    pub(crate) fn of_json(value: &Value, text: &dyn Fn(&str) -> Self) -> Self {
        match value {
            Value::Null => Kind::Null.of([]),
            Value::Bool(value) => (*value).into(),
            Value::Number(number) => Kind::Int(number.as_i64().unwrap_or(i64::MAX)).of([]),
            Value::String(value) => text(value),
            Value::Array(items) => Kind::List.of(items.iter().map(|item| Self::of_json(item, text))),
            Value::Object(members) => {
                Kind::Map.of(members.iter().map(|(key, it)| Self::entry(key.as_str().into(), Self::of_json(it, text))))
            }
        }
    }

    fn entry(key: Self, value: Self) -> Self {
        Kind::Entry { is_optional: false }.of([key, value])
    }

    pub(crate) fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        Folder::ALONE.fold(Kind::Chain("&&").of(conditions))
    }

    /// Whether any of `conditions` holds.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        Folder::ALONE.fold(Kind::Chain("||").of(conditions))
    }

    pub(crate) fn map_operands(self, change: impl FnMut(Self) -> Self) -> Self {
        self.kind.of(self.operands.into_iter().map(change))
    }

    /// The same, with each part for which `replacement` has one replaced.
    pub(crate) fn replacing(self, replacement: &impl Fn(&Self) -> Option<Self>) -> Self {
        replacement(&self).unwrap_or_else(|| self.map_operands(|operand| operand.replacing(replacement)))
    }

    /// Calls `visit` for every part, and says whether that is evaluated again and again in a loop.
    pub(crate) fn walk<'a>(&'a self, is_repeated: bool, visit: &mut impl FnMut(&'a Self, bool)) {
        visit(self, is_repeated);
        for (position, operand) in self.operands.iter().enumerate() {
            let is_in_body = position > 0 && matches!(self.kind, Kind::Loop(..));
            let runs_once = || self.operands[0].kind == Kind::List && self.operands[0].operands.len() == 1;
            operand.walk(is_repeated || is_in_body && !runs_once(), visit);
        }
    }

    /// How often a leaf is evaluated: 0, 1, or more.
    pub(crate) fn uses(&self, leaf: &Kind) -> usize {
        let mut uses = 0;
        self.walk(false, &mut |part, is_repeated| uses += usize::from(part.kind == *leaf) << usize::from(is_repeated));
        uses
    }

    /// The same, with names replaced. A loop that would capture a name in one of the values gets another.
    pub(crate) fn substituted(self, values: &[(&str, &Self)]) -> Self {
        match self.kind {
            Kind::Name(ref name) => values.iter().find(|it| it.0 == name).map_or(self.clone(), |it| it.1.clone()),
            Kind::Loop(method, names) => {
                let (mut operands, is_in) =
                    (self.operands, |it: &Self, name: &str| it.uses(&Kind::Name(name.into())) > 0);
                let body = Kind::List.of(operands.split_off(1));
                let is_used = |(name, _): &(&str, &Self)| !names.iter().any(|own| own == name) && is_in(&body, name);
                let mut inner: Vec<_> = values.iter().copied().filter(is_used).collect();
                let is_captured = |name: &str| inner.iter().any(|(_, value)| is_in(value, name));
                let fresh = |name: &String| {
                    let mut others = (2..).map(|number| format!("{name}{number}"));
                    let other = is_captured(name).then(|| others.find(|it| !is_captured(it) && !is_in(&body, it)));
                    other.flatten().unwrap_or_else(|| name.clone())
                };
                let renamed: Vec<_> = names.iter().map(fresh).collect();
                let references: Vec<_> = renamed.iter().map(|name| Kind::Name(name.clone()).of([])).collect();
                inner.extend(names.iter().map(String::as_str).zip(&references));
                let range = operands.into_iter().map(|range| range.substituted(values));
                Kind::Loop(method, renamed).of(range.chain(body.substituted(&inner).operands))
            }
            _ => self.map_operands(|operand| operand.substituted(values)),
        }
    }

    /// Without `dyn()`, which only speaks to the type checker.
    fn untyped(&self) -> &Self {
        match (&self.kind, &self.operands[..]) {
            (Kind::Function(name), [inner]) if name == "dyn" => inner.untyped(),
            _ => self,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        let Self { kind, operands } = self.untyped();
        let is_literal = match kind {
            Kind::Null | Kind::Bool(_) | Kind::Int(_) | Kind::Text(_) | Kind::List | Kind::Map => true,
            Kind::Entry { is_optional } => !is_optional,
            Kind::Function(name) => name == "optional.of" || name == "optional.none",
            _ => false,
        };
        is_literal && operands.iter().all(Self::is_constant)
    }

    /// Whether it costs no more to repeat than to name: a leaf, or fields of one.
    pub(crate) fn is_trivial(&self) -> bool {
        match (&self.untyped().kind, &self.untyped().operands[..]) {
            (Kind::Field { is_optional: false, .. }, [of]) => of.is_trivial(),
            (_, operands) => operands.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_never_captures_a_name_that_is_put_into_it() {
        let filled = cel("l.exists(t, t == $0) && $0.all(t, t)", [cel("t.key", [])]);
        assert_eq!(filled.to_string(), "l.exists(t2, t2 == t.key) && t.key.all(t, t)");
    }
}

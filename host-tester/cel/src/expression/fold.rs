//! Computes beforehand all that the settings decide.
//!
//! A folded expression gives the same value wherever the original gives one. It may spare an error, since what cannot
//! change the result is no longer evaluated.

use super::{Expr, Kind, cel};

pub struct Folder<'a> {
    /// A variable's value, already folded.
    pub definition: &'a dyn Fn(&str) -> Option<&'a Expr>,
}

impl Folder<'static> {
    /// For an expression whose variables are not known yet.
    pub const ALONE: Self = Self { definition: &|_| None };
}

fn int(value: usize) -> Expr {
    Kind::Int(value as i64).of([])
}

fn function(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Kind::Function(name.into()).of(arguments)
}

impl Expr {
    fn as_bool(&self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind { Some(value) } else { None }
    }

    fn is_collection(&self) -> bool {
        matches!(self.kind, Kind::List | Kind::Map)
            && self.operands.iter().all(|it| it.kind != Kind::Entry { is_optional: true })
    }

    fn is_empty(&self) -> bool {
        self.is_collection() && self.operands.is_empty()
    }

    /// What `optional.of()` or `optional.none()` holds.
    fn as_optional(&self) -> Option<Option<&Self>> {
        matches!(&self.kind, Kind::Function(name) if name == "optional.of" || name == "optional.none")
            .then(|| self.operands.first())
    }

    /// Of two constants. A map's entries may come in any order.
    fn equals(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.untyped(), other.untyped());
        let is_there = |(position, part): (usize, &Self)| match ours.kind {
            Kind::Map => theirs.operands.iter().any(|candidate| part.equals(candidate)),
            _ => part.equals(&theirs.operands[position]),
        };
        ours.kind == theirs.kind
            && ours.operands.len() == theirs.operands.len()
            && ours.operands.iter().enumerate().all(is_there)
    }

    /// For a part of a table, which must stay `dyn` as the table was: rules may ask it for a field that it lacks.
    fn as_part(&self) -> Self {
        let mut has_map = false;
        self.walk(false, &mut |part, _| has_map |= part.kind == Kind::Map && !part.is_empty());
        if self.is_collection() && has_map { function("dyn", [self.clone()]) } else { self.clone() }
    }
}

impl<'a> Folder<'a> {
    pub(crate) fn fold(&self, expression: Expr) -> Expr {
        let node = expression.map_operands(|operand| self.fold(operand));
        self.simplified(&node).or_else(|| self.by_cases(&node)).unwrap_or(node)
    }

    /// What is known of its value: through `dyn()`, and through a variable that holds a literal.
    fn view<'e>(&self, expression: &'e Expr) -> &'e Expr
    where
        'a: 'e,
    {
        let expression = expression.untyped();
        let Kind::Variable(name) = &expression.kind else { return expression };
        (self.definition)(name)
            .map(Expr::untyped)
            .filter(|it| it.is_collection() || it.operands.is_empty())
            .unwrap_or(expression)
    }

    fn simplified(&self, node: &Expr) -> Option<Expr> {
        let refolded = |source, values: [&Expr; 2]| Some(self.fold(cel(source, values.map(Clone::clone))));
        match (&node.kind, &node.operands[..]) {
            (Kind::Not, [operand]) => negation(operand),
            (Kind::Chain("+"), operands) => Some(sum(operands)),
            (Kind::Chain(operator), operands) => Some(junction(operator, operands)),
            (Kind::Binary(operator), [left, right]) => self.binary(operator, left, right),
            (Kind::If, [condition, then, otherwise]) => match [condition, then, otherwise].map(Expr::as_bool) {
                [Some(holds), ..] => Some(if holds { then } else { otherwise }.clone()),
                _ if then == otherwise => Some(then.clone()),
                [_, Some(value), _] => refolded(if value { "$0 || $1" } else { "!$0 && $1" }, [condition, otherwise]),
                [.., Some(value)] => refolded(if value { "!$0 || $1" } else { "$0 && $1" }, [condition, then]),
                _ => self.knowing(condition, then, otherwise).or_else(|| self.merged(condition, then, otherwise)),
            },
            (Kind::Field { name, is_optional }, [of]) => self.part(of, &name.as_str().into(), *is_optional),
            (Kind::Index { is_optional }, [of, key]) => self.part(of, key, *is_optional),
            (Kind::Has(name), [of]) => {
                Some(self.part(of, &name.as_str().into(), true)?.as_optional()?.is_some().into())
            }
            (Kind::Function(name), [argument]) => self.function(name, argument),
            (Kind::Method(name), [target, arguments @ ..]) => match (name.as_str(), target.as_optional()?, arguments) {
                ("orValue", value, [default]) => Some(value.unwrap_or(default).clone()),
                ("hasValue", value, []) => Some(value.is_some().into()),
                _ => None,
            },
            (Kind::Loop(method, names), [range, body @ ..]) if method != "optMap" => {
                self.each(method, names, range, body)
            }
            _ => None,
        }
    }

    /// Within a branch, what chose it is known.
    fn knowing(&self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Option<Expr> {
        let [sure_then, sure_otherwise] = [(then, true), (otherwise, false)].map(|(branch, holds)| {
            let facts = facts(condition, holds);
            branch
                .clone()
                .replacing(&|part| facts.iter().find(|(fact, _)| fact == part).map(|(_, holds)| (*holds).into()))
        });
        let has_learnt = sure_then != *then || sure_otherwise != *otherwise;
        has_learnt.then(|| self.fold(Kind::If.of([condition.clone(), sure_then, sure_otherwise])))
    }

    /// Two conditions on the way to one result become one.
    fn merged(&self, condition: &Expr, then: &Expr, otherwise: &Expr) -> Option<Expr> {
        let (source, inner, shared) =
            match [then, otherwise].map(|branch| (branch.kind == Kind::If).then(|| &branch.operands[2])) {
                [Some(last), _] if last == otherwise => ("$0 && $1 ? $2 : $3", then, otherwise),
                [_, Some(last)] if last == then => ("!$0 && $1 ? $2 : $3", otherwise, then),
                _ => return None,
            };
        Some(self.fold(cel(source, [condition, &inner.operands[0], &inner.operands[1], shared].map(Clone::clone))))
    }

    /// Moves an operation into the branches of its operand, if one of them then becomes a constant.
    fn by_cases(&self, node: &Expr) -> Option<Expr> {
        let strict = match node.kind {
            Kind::Loop(..) | Kind::Method(_) => 1,
            Kind::Binary(_) | Kind::Field { .. } | Kind::Index { .. } | Kind::Function(_) => node.operands.len(),
            _ => 0,
        };
        node.operands[..strict].iter().enumerate().find_map(|(position, operand)| {
            let is_cheap = |it: &&Expr| {
                it.kind == Kind::If
                    && negation(&it.operands[0]).as_ref().unwrap_or(&it.operands[0]).is_trivial()
                    && it.operands[1..].iter().all(Expr::is_constant)
            };
            let choice = match &operand.kind {
                Kind::Variable(name) => (self.definition)(name).filter(is_cheap)?,
                _ => {
                    Some(operand).filter(|it| it.kind == Kind::If && it.operands[1..].iter().any(Expr::is_constant))?
                }
            };
            let [then, otherwise] = [1, 2].map(|branch| {
                let mut case = node.clone();
                case.operands[position] = choice.operands[branch].clone();
                self.simplified(&case).or_else(|| self.by_cases(&case)).unwrap_or(case)
            });
            (then.is_constant() || otherwise.is_constant())
                .then(|| self.fold(Kind::If.of([choice.operands[0].clone(), then, otherwise])))
        })
    }

    fn binary(&self, operator: &str, left: &Expr, right: &Expr) -> Option<Expr> {
        let (known_left, known_right) = (self.view(left), self.view(right));
        match (operator, &known_left.kind, &known_right.kind) {
            ("==" | "!=", ..) if known_left.is_constant() && known_right.is_constant() => {
                Some((known_left.equals(known_right) == (operator == "==")).into())
            }
            ("==" | "!=", ..) => match (left.as_optional()?, right.as_optional()?) {
                (Some(left), Some(right)) => {
                    Some(self.fold(cel(&format!("$0 {operator} $1"), [left.clone(), right.clone()])))
                }
                _ => Some((operator == "!=").into()),
            },
            ("*", _, Kind::Int(0)) => Some(int(0)),
            ("in", _, Kind::Map) => Some(self.part(right, left, true)?.as_optional()?.is_some().into()),
            ("in", _, Kind::List) => match &known_right.operands[..] {
                [] => Some(false.into()),
                [only] if only.operands.is_empty() => Some(self.fold(cel("$0 == $1", [left.clone(), only.clone()]))),
                items if known_left.is_constant() && known_right.is_constant() => {
                    Some(items.iter().any(|item| item.equals(known_left)).into())
                }
                _ => None,
            },
            (_, Kind::Int(left), Kind::Int(right)) => Some(match operator {
                "<" => (left < right).into(),
                "<=" => (left <= right).into(),
                ">" => (left > right).into(),
                ">=" => (left >= right).into(),
                "-" => Kind::Int(left.checked_sub(*right)?).of([]),
                "*" => Kind::Int(left.checked_mul(*right)?).of([]),
                _ => return None,
            }),
            _ => None,
        }
    }

    /// A field, an entry or an item.
    fn part(&self, of: &Expr, key: &Expr, is_optional: bool) -> Option<Expr> {
        let (of, key) = (self.view(of), self.view(key));
        let found = match (&of.kind, &key.kind) {
            _ if is_optional && of.as_optional().is_some() => match of.operands.first() {
                Some(inner) => return Some(self.fold(cel("$0[?$1]", [inner.clone(), key.clone()]))),
                None => None,
            },
            _ if of.is_empty() => None,
            (Kind::List, Kind::Int(position)) => of.operands.get(usize::try_from(*position).ok()?),
            (Kind::Map, Kind::Text(_))
                if of.is_collection() && of.operands.iter().all(|it| it.operands[0].is_constant()) =>
            {
                of.operands.iter().find(|entry| entry.operands[0] == *key).map(|entry| &entry.operands[1])
            }
            _ => return None,
        };
        match found.map(Expr::as_part) {
            found if !is_optional => found,
            found => Some(function(if found.is_some() { "optional.of" } else { "optional.none" }, found)),
        }
    }

    fn function(&self, name: &str, argument: &Expr) -> Option<Expr> {
        let known = self.view(argument);
        match (name, &known.kind) {
            ("size", _) if known.is_collection() => Some(int(known.operands.len())),
            ("dyn", _) if argument.is_empty() || argument.untyped() != argument => Some(argument.clone()),
            ("string", _) if argument.is_text() => Some(argument.clone()),
            // The API server would convert it beforehand, and reject the policy for a branch that is never taken.
            ("int", Kind::Text(text)) => Some(Kind::Int(text.parse().unwrap_or_default()).of([])),
            ("string", Kind::Int(number)) => Some(number.to_string().as_str().into()),
            ("strings.quote", Kind::Text(text))
                if text.bytes().all(|it| matches!(it, b' '..=b'~') && !br#""\"#.contains(&it)) =>
            {
                Some(format!("\"{text}\"").as_str().into())
            }
            ("flatten", Kind::List) if known.operands.len() <= 1 => {
                Some(known.operands.first().map_or(Kind::List.of([]), Expr::as_part))
            }
            ("flatten", Kind::Loop(..)) => known.operands.last().filter(|item| item.is_empty()).cloned(),
            _ => None,
        }
    }

    /// A loop that gives nothing, that keeps everything, or that runs once.
    fn each(&self, method: &str, names: &[String], range: &Expr, body: &[Expr]) -> Option<Expr> {
        let (nothing, once) = match method {
            "all" => ("true", "$1"),
            "exists" => ("false", "$1"),
            "filter" => ("[]", "$1 ? [$2] : []"),
            "transformMap" => ("{}", "$0 ? {$2: $1} : {}"),
            "transformMapEntry" => ("{}", "$0 ? $1 : {}"),
            _ => ("[]", "$0 ? [$1] : []"),
        };
        let (known, always) = (self.view(range), &true.into());
        let (condition, result) = (if body.len() > 1 { &body[0] } else { always }, body.last()?);
        match (method, condition.as_bool(), result.as_bool()) {
            _ if known.is_empty() => return Some(cel(nothing, [])),
            (_, Some(false), _) | ("all", _, Some(true)) | ("exists" | "filter", _, Some(false)) => {
                return Some(cel(nothing, []));
            }
            // The fragments filter only lists.
            ("filter", _, Some(true)) => return Some(range.clone()),
            (_, Some(true), _) if body.len() > 1 => {
                return Some(self.fold(Kind::Loop(method.into(), names.into()).of([range.clone(), result.clone()])));
            }
            _ => {}
        }
        let values = match (&known.kind, &known.operands[..], names.len()) {
            (Kind::List, [item], 1) => vec![item.as_part()],
            (Kind::List, [item], _) => vec![int(0), item.as_part()],
            (Kind::Map, [entry], bound) if known.is_collection() => {
                entry.operands[..bound].iter().map(Expr::as_part).collect()
            }
            _ => return None,
        };
        let first = Kind::Name(names[0].clone()).of([]);
        let turn = cel(once, [condition.clone(), result.clone(), first]);
        let values: Vec<_> = names.iter().map(String::as_str).zip(&values).collect();
        let is_cheap = |(name, value): &(&str, &Expr)| {
            value.is_trivial() || value.is_constant() || turn.uses(&Kind::Name((*name).into())) <= 1
        };
        values.iter().all(is_cheap).then(|| self.fold(turn.substituted(&values)))
    }
}

/// What follows from a condition's value. Nothing is said of a name, which may mean something else in a loop.
fn facts(condition: &Expr, holds: bool) -> Vec<(Expr, bool)> {
    let mut has_name = false;
    condition.walk(false, &mut |part, _| has_name |= matches!(part.kind, Kind::Name(_)));
    match (&condition.kind, holds) {
        (Kind::Not, _) => facts(&condition.operands[0], !holds),
        (Kind::Chain("&&"), true) | (Kind::Chain("||"), false) => {
            condition.operands.iter().flat_map(|it| facts(it, holds)).collect()
        }
        _ if has_name => Vec::new(),
        _ => [(condition.clone(), holds)].into_iter().chain(negation(condition).map(|it| (it, !holds))).collect(),
    }
}

fn negation(operand: &Expr) -> Option<Expr> {
    match operand.kind {
        Kind::Bool(value) => Some((!value).into()),
        Kind::Not => Some(operand.operands[0].clone()),
        Kind::Binary("==") => Some(Kind::Binary("!=").of(operand.operands.clone())),
        Kind::Binary("!=") => Some(Kind::Binary("==").of(operand.operands.clone())),
        _ => None,
    }
}

fn flattened<'e>(operator: &'static str, operands: &'e [Expr]) -> impl Iterator<Item = &'e Expr> {
    operands
        .iter()
        .flat_map(move |it| if it.kind == Kind::Chain(operator) { &it.operands } else { std::slice::from_ref(it) })
}

fn chain(operator: &'static str, mut operands: Vec<Expr>, neutral: Expr) -> Expr {
    if operands.len() > 1 { Kind::Chain(operator).of(operands) } else { operands.pop().unwrap_or(neutral) }
}

fn junction(operator: &'static str, operands: &[Expr]) -> Expr {
    let (decisive, mut open) = (operator == "||", Vec::new());
    for operand in flattened(operator, operands) {
        match operand.as_bool() {
            Some(value) if value == decisive => return value.into(),
            None if open.last() != Some(operand) => open.push(operand.clone()),
            _ => {}
        }
    }
    chain(operator, open, (!decisive).into())
}

fn sum(operands: &[Expr]) -> Expr {
    let mut parts = Vec::<Expr>::new();
    for operand in flattened("+", operands).filter(|operand| !operand.is_empty()) {
        match (parts.last_mut().map(|last| (&mut last.kind, &mut last.operands)), &operand.kind) {
            (Some((Kind::Text(text), _)), Kind::Text(more)) => *text += more,
            (Some((Kind::Int(number), _)), Kind::Int(more)) => *number += more,
            (Some((Kind::List, items)), Kind::List) => items.extend(operand.operands.clone()),
            _ => parts.push(operand.clone()),
        }
    }
    let is_neutral = |part: &Expr| part.kind == Kind::Int(0) || *part == "".into();
    if !parts.iter().all(is_neutral) {
        parts.retain(|part| !is_neutral(part));
    }
    chain("+", parts, Kind::List.of([]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_known_is_computed_and_the_rest_is_kept() {
        let definitions = [("table", cel("dyn({'a': {'k': 'v'}})", [])), ("own", cel("@isIn ? ['a'] : []", []))];
        let folder = Folder { definition: &|name| definitions.iter().find(|it| it.0 == name).map(|it| &it.1) };
        for (source, folded) in [
            ("[] + x + [1] + [2]", "x + [1, 2]"),
            ("x && !(1 < 2) || y", "y"),
            ("size([]) > 0 ? x : 'a' + 'b' + y", "'ab' + y"),
            ("{}[?x][?y].orValue(z)", "z"),
            ("{'a': 1, 'b': 2} == {'b': 2, 'a': 1}", "true"),
            ("x.filter(p, p in {})", "[]"),
            ("has(@table.b) || has(x.b)", "has(x.b)"),
            ("@own.all(p, @table[p].all(k, v, x[k] == v))", "!variables.isIn || x['k'] == 'v'"),
            ("[f(x)].map(y, y + 1)[0]", "f(x) + 1"),
            ("!@a || @b == 1 ? [] : @a && @b != 1 ? x : y", "!variables.a || variables.b == 1 ? [] : x"),
            ("a ? (b ? x : []) : []", "a && b ? x : []"),
            ("a ? l.map(a, a ? x : y) : z", "a ? l.map(a, a ? x : y) : z"),
            // It would be computed twice, or once for each item.
            ("[f(x)].map(y, y + y)[0]", "[f(x)].map(y, y + y)[0]"),
            ("[f(x)].all(y, l.all(z, z == y))", "[f(x)].all(y, l.all(z, z == y))"),
            // The copy is the point.
            ("x.map(v, v)", "x.map(v, v)"),
        ] {
            assert_eq!(folder.fold(cel(source, [])).to_string(), folded, "{source}");
        }
    }
}

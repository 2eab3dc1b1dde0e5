//! Turns a program into the variables of a policy: folded, without those that nothing reads, and with the trivial ones
//! written in place.

use std::collections::HashMap;

use crate::{
    expression::{Expr, Folder, Kind, cel},
    program::{Definition, Program},
};

/// The variable from which all that differs between the object and the stored one derives.
const SUBJECT: &str = "subject";
const SUBJECTS: &str = "subjects";
/// The stored object is judged under those that the request has.
const EXCEPTIONS: &str = "exceptions";
/// With the indentation that YAML adds, a line has 140 characters.
const WIDTH: usize = 134;
/// In characters: up to here a value is written wherever it is read, and up to there if it is read once.
const TRIVIAL: usize = 32;
const SHORT: usize = 480;

/// `roots` and the variables that they need, each after those that it reads. `suffix` ends every name.
pub fn link(program: &Program, roots: &[&str], suffix: &str) -> Vec<(String, String)> {
    let mut linker = Linker { program, suffix, linked: Vec::new(), known: HashMap::new(), twins: Vec::new() };
    let mut kept = Vec::new();
    for root in roots {
        let (name, value) = (format!("{root}{suffix}"), linker.resolve(root, false));
        if value.kind != Kind::Variable(name.clone()) {
            linker.linked.push((name.clone(), Definition { comment: String::new(), value }));
        }
        kept.push(name);
    }
    let variables = inline_single_uses(reachable(linker.with_twins_merged(&kept), &kept), &kept);
    let print =
        |(name, Definition { comment, value })| (name, comment + &with_flatten_spelt_out(program, value).within(WIDTH));
    variables.into_iter().map(print).collect()
}

type Variables = Vec<(String, Definition)>;

struct Linker<'a> {
    program: &'a Program,
    suffix: &'a str,
    linked: Variables,
    /// What to write for a variable, by its name and whether it is for the stored object.
    known: HashMap<(String, bool), Expr>,
    /// The printed names of variables that differ for the stored object: their own, and that of the twin.
    twins: Vec<[String; 2]>,
}

impl Linker<'_> {
    fn resolve(&mut self, name: &str, is_old: bool) -> Expr {
        let is_old = is_old && name != EXCEPTIONS;
        if let Some(known) = self.known.get(&(name.into(), is_old)) {
            return known.clone();
        }
        let value = self.value_of(name, is_old);
        let resolved = if is_old && value == self.value_of(name, false) {
            self.resolve(name, false)
        } else if value.is_trivial() && (matches!(value.kind, Kind::Variable(_)) || value.to_string().len() <= TRIVIAL)
        {
            value
        } else {
            let (printed, comment) = match is_old {
                true => (format!("old{}{}{}", name[..1].to_uppercase(), &name[1..], self.suffix), String::new()),
                false => (format!("{name}{}", self.suffix), self.program.definition(name).comment.clone()),
            };
            if is_old && let Kind::Variable(own) = self.resolve(name, false).kind {
                self.twins.push([own, printed.clone()]);
            }
            self.linked.push((printed.clone(), Definition { comment, value }));
            Kind::Variable(printed).of([])
        };
        self.known.insert((name.into(), is_old), resolved.clone());
        resolved
    }

    /// Where the program has `subjects`, a variable and its twin are printed once, as a list over those.
    fn with_twins_merged(mut self, roots: &[String]) -> Variables {
        let needed = reachable(self.linked.clone(), roots);
        let mut twins = std::mem::take(&mut self.twins);
        twins.retain(|[_, twin]| needed.iter().any(|(name, _)| name == twin));
        if twins.is_empty() || !self.program.has(SUBJECTS) {
            return self.linked;
        }
        // It reads only the request, so it can stand first.
        let rest = std::mem::take(&mut self.linked);
        self.known.clear();
        let subjects = self.resolve(SUBJECTS, false);
        let mut merged = std::mem::take(&mut self.linked);
        for (name, Definition { comment, value }) in rest {
            let is_merged = twins.iter().any(|[own, _]| *own == name);
            let value = value.replacing(&|part| match &part.kind {
                Kind::Variable(read) => twins.iter().find_map(|pair| {
                    let position = pair.iter().position(|name| name == read)?;
                    let source = if is_merged { "$0[of]" } else { ["$0[0]", "$0[1]"][position] };
                    Some(cel(source, [Kind::Variable(pair[0].clone()).of([])]))
                }),
                _ => (is_merged && *part == cel("dyn(object)", [])).then(|| cel(SUBJECT, [])),
            });
            let each = Kind::Loop("transformList".into(), vec!["of".into(), SUBJECT.into()]);
            let value = if is_merged { each.of([subjects.clone(), value]) } else { value };
            if merged.iter().all(|(known, _)| *known != name) {
                merged.push((name, Definition { comment, value }));
            }
        }
        merged
    }

    fn value_of(&mut self, name: &str, is_old: bool) -> Expr {
        if is_old && name == SUBJECT {
            return cel("dyn(oldObject)", []);
        }
        let expanded = self.program.expand_macros(self.program.definition(name).value.clone());
        let resolved = self.with_variables_resolved(expanded, is_old);
        let definition = |name: &str| self.linked.iter().find(|(own, _)| own == name).map(|(_, it)| &it.value);
        Folder { definition: &definition }.fold(resolved)
    }

    fn with_variables_resolved(&mut self, expression: Expr, is_old: bool) -> Expr {
        match &expression.kind {
            Kind::Variable(name) => self.resolve(name.trim_start_matches("old."), is_old || name.starts_with("old.")),
            _ => expression.map_operands(|operand| self.with_variables_resolved(operand, is_old)),
        }
    }
}

fn reachable(all: Variables, roots: &[String]) -> Variables {
    let mut needed = Variables::new();
    for (name, definition) in all.into_iter().rev() {
        let reference = Kind::Variable(name.clone());
        if roots.contains(&name) || needed.iter().any(|(_, reader)| reader.value.uses(&reference) > 0) {
            needed.push((name, definition));
        }
    }
    needed.reverse();
    needed
}

/// A variable with a comment keeps its name, and one that a loop reads is computed only once.
fn inline_single_uses(mut rest: Variables, roots: &[String]) -> Variables {
    let mut kept = Variables::new();
    while !rest.is_empty() {
        let (name, Definition { comment, value }) = rest.remove(0);
        let reference = Kind::Variable(name.clone());
        let is_read_once = rest.iter().map(|(_, reader)| reader.value.uses(&reference)).sum::<usize>() == 1;
        if roots.contains(&name) || !comment.is_empty() || !is_read_once || value.to_string().len() > SHORT {
            kept.push((name, Definition { comment, value }));
            continue;
        }
        for (_, reader) in rest.iter_mut().filter(|(_, reader)| reader.value.uses(&reference) > 0) {
            let inlined = reader.value.clone().replacing(&|part| (part.kind == reference).then(|| value.clone()));
            reader.value = Folder::ALONE.fold(inlined);
        }
    }
    reachable(kept, roots)
}

/// It stays a function until here, so that it can be folded.
fn with_flatten_spelt_out(program: &Program, expression: Expr) -> Expr {
    let expression = expression.map_operands(|operand| with_flatten_spelt_out(program, operand));
    if expression.kind != Kind::Function("flatten".into()) {
        return expression;
    }
    Folder::ALONE.fold(program.expand_macros(Kind::Macro("flattened".into()).of(expression.operands)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_is_printed_and_only_what_differs_is_printed_twice() {
        let mut program = Program::default();
        program.include(
            "subject = dyn(object)\n\nunused = f(1)\n\nlimit = 1 + 1\n\nuser = f(request)\n\n\
             @over($n, $name) = $n > @limit ? $name : @user\n\n\
             // Why.\nbig = @over(size(@subject), 'a')\n\nall = []\n\nall += @big\n\nall += @old.big",
        );
        let linked: Vec<_> =
            link(&program, &["all"], "").iter().map(|(name, text)| format!("{name}: {text}")).collect();
        let expected = [
            "user: f(request)",
            "big: // Why.\nsize(dyn(object)) > 2 ? 'a' : variables.user",
            "all: variables.big + (size(dyn(oldObject)) > 2 ? 'a' : variables.user)",
        ];
        assert_eq!(linked, expected);
    }
}

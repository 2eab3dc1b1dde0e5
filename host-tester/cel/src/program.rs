//! The rules of one policy, as fragments of CEL define them.
//!
//! A fragment is a list of definitions, separated by blank lines:
//!
//! ```text
//! name = expression              a variable; a later definition replaces an earlier one
//! name += expression             adds to a list
//! @name($a, $b) = expression     a macro, since CEL has no functions of one's own
//! ```
//!
//! `@name` reads a variable, `@name(x, y)` expands a macro, and `@old.name` is what the variable would be for
//! the stored object. Comments above a variable are printed with it. The printer adds `dyn()` within literals.

use std::collections::{HashMap, HashSet};

use crate::expression::{Expr, Kind, cel};

macro_rules! fragment {
    ($name:literal) => {
        include_str!(concat!("fragments/", $name, ".cel"))
    };
}
pub(crate) use fragment;

/// Variables and macros, by name. [`crate::link`] prints those that a policy needs.
#[derive(Clone, Default)]
pub struct Program {
    variables: HashMap<String, Definition>,
    macros: HashMap<String, Macro>,
    included: HashSet<&'static str>,
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub comment: String,
    pub value: Expr,
}

#[derive(Clone)]
struct Macro {
    parameters: Vec<String>,
    body: Expr,
}

impl Program {
    /// Does nothing the second time.
    pub(crate) fn include(&mut self, fragment: &'static str) {
        if !self.included.insert(fragment) {
            return;
        }
        for block in fragment.split("\n\n") {
            let (comment, code): (Vec<_>, Vec<_>) = block.lines().partition(|line| line.starts_with("//"));
            let code = code.join("\n");
            let Some((head, body)) = code.split_once('=') else { continue };
            let (head, value) = (head.trim(), cel(body, []));
            if let Some((name, parameters)) = head.strip_prefix('@').and_then(|head| head.split_once('(')) {
                self.define_macro(
                    name,
                    &Vec::from_iter(parameters.trim_end_matches(')').split_terminator(", ")),
                    value,
                );
            } else if let Some(name) = head.strip_suffix(" +") {
                let list = &mut self.variables.get_mut(name).expect("a list to add to").value;
                *list = Kind::Chain("+").of([list.clone(), value]);
            } else {
                let comment = comment.iter().map(|line| format!("{line}\n")).collect();
                self.variables.insert(head.into(), Definition { comment, value });
            }
        }
    }

    /// Replaces any earlier definition.
    pub fn define(&mut self, name: &str, value: impl Into<Expr>) {
        self.variables.insert(name.into(), Definition { comment: String::new(), value: value.into() });
    }

    pub(crate) fn define_macro(&mut self, name: &str, parameters: &[&str], body: Expr) {
        self.macros
            .insert(name.into(), Macro { parameters: parameters.iter().copied().map(String::from).collect(), body });
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    pub(crate) fn definition(&self, name: &str) -> &Definition {
        &self.variables[name]
    }

    /// All on which the variable `root` depends, by any path.
    pub(crate) fn variables_read_by(&self, root: &str) -> HashSet<&str> {
        let (mut variables, mut macros) = (HashSet::new(), HashSet::new());
        let mut open = vec![&self.definition(root).value];
        while let Some(expression) = open.pop() {
            open.extend(&expression.operands);
            match &expression.kind {
                Kind::Variable(name) if variables.insert(name.as_str()) => {
                    open.extend(self.variables.get(name).map(|definition| &definition.value));
                }
                Kind::Macro(name) if macros.insert(name) => open.extend(self.macros.get(name).map(|it| &it.body)),
                _ => {}
            }
        }
        variables
    }

    pub(crate) fn expand_macros(&self, expression: Expr) -> Expr {
        let expression = expression.map_operands(|operand| self.expand_macros(operand));
        let Kind::Macro(name) = &expression.kind else { return expression };
        let Macro { parameters, body } = &self.macros[name];
        let arguments: Vec<_> = parameters.iter().map(String::as_str).zip(&expression.operands).collect();
        self.expand_macros(body.clone()).substituted(&arguments)
    }
}

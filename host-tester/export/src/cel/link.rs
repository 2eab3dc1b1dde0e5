//! Puts fragments of CEL together into the variables of one policy.
//!
//! A fragment is a list of definitions, separated by blank lines:
//!
//! ```text
//! name = expression          a variable; a later definition replaces an earlier one
//! name += expression         adds to a list
//! @name($a, $b) = text       a macro, since CEL has no functions of one's own
//! ```
//!
//! `@name` reads a variable, `@name(x, y)` expands a macro, and `@old.name` is what the variable would be for
//! the stored object. Comments above a variable are printed with it.

use std::collections::{HashMap, HashSet};

/// The variable from which all that differs between the object and the stored one derives.
const SUBJECT: &str = "subject";

#[derive(Clone, Default)]
pub struct Program {
    variables: HashMap<String, Definition>,
    macros: HashMap<String, Macro>,
    included: HashSet<&'static str>,
}

#[derive(Clone, Default)]
struct Definition {
    comment: String,
    expression: String,
}

#[derive(Clone)]
struct Macro {
    parameters: Vec<String>,
    text: String,
}

impl Program {
    /// Does nothing the second time.
    pub fn include(&mut self, fragment: &'static str) {
        if !self.included.insert(fragment) {
            return;
        }
        for block in fragment.split("\n\n") {
            let (comment, code): (Vec<_>, Vec<_>) = block.lines().partition(|line| line.starts_with("//"));
            let code = code.iter().map(|line| line.strip_prefix("  ").unwrap_or(line)).collect::<Vec<_>>().join("\n");
            let Some((head, body)) = code.split_once('=') else { continue };
            let (head, body) = (head.trim(), body.trim());
            if let Some((name, parameters)) = head.strip_prefix('@').and_then(|head| head.split_once('(')) {
                let parameters = parameters.trim_end_matches(')').split_terminator(", ").map(String::from).collect();
                self.macros.insert(name.into(), Macro { parameters, text: body.into() });
            } else if let Some(name) = head.strip_suffix(" +") {
                let list = &mut self.variables.entry(name.into()).or_default().expression;
                *list = if matches!(list.as_str(), "" | "[]") { body.into() } else { format!("{list}\n+ {body}") };
            } else {
                let comment = comment.iter().map(|line| format!("{line}\n")).collect();
                self.variables.insert(head.into(), Definition { comment, expression: body.into() });
            }
        }
    }

    pub fn define(&mut self, name: &str, expression: impl Into<String>) {
        self.variables.insert(name.into(), Definition { comment: String::new(), expression: expression.into() });
    }

    /// A macro without parameters.
    pub fn define_macro(&mut self, name: &str, text: String) {
        self.macros.insert(name.into(), Macro { parameters: Vec::new(), text });
    }

    /// `roots` and the variables that they need, each after those that it reads. `suffix` ends every name.
    pub fn link(&self, roots: &[&str], suffix: &str) -> Vec<(String, String)> {
        let mut linker = Linker { program: self, suffix, linked: Vec::new(), known: HashMap::new() };
        roots.iter().for_each(|root| drop(linker.variable(root, false)));
        linker.linked
    }

    fn expand_macros(&self, text: &str) -> String {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('@') {
            expanded += before;
            let (name, after) = split_name(after);
            let Some(inside) = after.strip_prefix('(') else {
                expanded += &format!("@{name}");
                rest = after;
                continue;
            };
            let (Macro { parameters, text }, (arguments, after)) = (&self.macros[name], split_arguments(inside));
            let filled =
                parameters.iter().zip(arguments).fold(text.clone(), |text, (it, value)| fill(&text, it, value));
            let line = expanded.rsplit('\n').next().unwrap_or_default();
            let indentation = format!("\n{}", &line[..line.len() - line.trim_start().len()]);
            expanded += &self.expand_macros(&filled).replace('\n', &indentation);
            rest = after;
        }
        expanded + rest
    }
}

struct Linker<'a> {
    program: &'a Program,
    suffix: &'a str,
    linked: Vec<(String, String)>,
    /// By a variable and whether it is for the stored object: its printed name, and whether it reads that object.
    known: HashMap<(String, bool), (String, bool)>,
}

impl Linker<'_> {
    fn variable(&mut self, name: &str, is_old: bool) -> (String, bool) {
        if let Some(known) = self.known.get(&(name.into(), is_old)) {
            return known.clone();
        }
        let Definition { comment, expression } = &self.program.variables[name];
        let mut reads_old = is_old && name == SUBJECT;
        let source = if reads_old { "dyn(oldObject)".into() } else { self.program.expand_macros(expression) };
        let mut pieces = source.split('@');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (read, rest) = split_name(piece.strip_prefix("old.").unwrap_or(piece));
            let (printed, is_of_old) = self.variable(read, is_old || piece.starts_with("old."));
            reads_old |= is_old && is_of_old;
            text += &format!("variables.{printed}{rest}");
        }
        let linked = match (is_old, reads_old) {
            (true, false) => self.variable(name, false),
            (true, true) => self.print(&format!("old{}{}", name[..1].to_uppercase(), &name[1..]), text, true),
            (false, _) => self.print(name, format!("{comment}{text}"), false),
        };
        self.known.insert((name.into(), is_old), linked.clone());
        linked
    }

    fn print(&mut self, name: &str, text: String, reads_old: bool) -> (String, bool) {
        let name = format!("{name}{}", self.suffix);
        // With a final line break, YAML can show it as a block.
        self.linked.push((name.clone(), if text.contains(['\n', '\'']) { text + "\n" } else { text }));
        (name, reads_old)
    }
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len()))
}

fn fill(text: &str, parameter: &str, value: &str) -> String {
    let mut pieces = text.split(parameter);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |filled, piece| filled + if split_name(piece).0.is_empty() { value } else { parameter } + piece)
}

/// Takes what follows an opening parenthesis, and returns the arguments and what follows the closing one.
fn split_arguments(text: &str) -> (Vec<&str>, &str) {
    let (mut arguments, mut start, mut depth, mut in_string) = (Vec::new(), 0, 0, false);
    for (at, c) in text.char_indices() {
        match c {
            '\'' if !text[..at].ends_with('\\') => in_string = !in_string,
            _ if in_string => {}
            ',' | ')' if depth == 0 => {
                arguments.push(text[start..at].trim());
                start = at + 1;
                if c == ')' {
                    break;
                }
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    (arguments, &text[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_read_is_printed_and_only_what_differs_is_printed_twice() {
        let mut program = Program::default();
        program.include(
            "subject = dyn(object)\n\nunused = 1\n\nlimit = 2\n\n@over($n, $name) = $n > @limit ? $name : ''\n\n\
             // Why.\nbig = @over(size(@subject), 'a, b')\n\nall = []\n\nall += [@big]\n\nall += [@old.big]",
        );
        let linked: Vec<_> = program.link(&["all"], "").iter().map(|(name, text)| format!("{name}: {text}")).collect();
        let expected = [
            "subject: dyn(object)",
            "limit: 2",
            "big: // Why.\nsize(variables.subject) > variables.limit ? 'a, b' : ''\n",
            "oldSubject: dyn(oldObject)",
            "oldBig: size(variables.oldSubject) > variables.limit ? 'a, b' : ''\n",
            "all: [variables.big]\n+ [variables.oldBig]\n",
        ];
        assert_eq!(linked, expected);
    }
}

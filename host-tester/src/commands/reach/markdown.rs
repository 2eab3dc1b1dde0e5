//! For a pull request.

use podfence_model::text::is_hazard;

use super::outline::{Entry, Outline, word};

/// A name from the cluster must make no link, mention, table cell or HTML.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        _ if is_hazard(c) => "?".into(),
        '@' => "@&#8203;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '#' | '~' | '$' | '!' | ':' => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn page(outline: &Outline, origin_of_settings: &str) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let list = |lines: &[String]| lines.iter().map(|line| format!("- {}\n", escaped(line))).collect::<String>();
    let mut page = format!(
        "### podfence reach: {}\n\nSettings: {}\n\n{}\n\n",
        if outline.fails { "failed" } else { "passed" },
        escaped(origin_of_settings),
        escaped(&outline.verdict)
    );
    for Entry { label, headline, details, witness, .. } in &outline.entries {
        page += &format!("**{label}:** {}\n\n", escaped(headline));
        page += &if details.is_empty() { String::new() } else { list(details) + "\n" };
        // Text in the witness may hold a fence of its own, but no line of it begins with one.
        page.extend(witness.iter().map(|witness| format!("```yaml\n{witness}```\n\n")));
    }
    page += &row(["Namespace".into()].into_iter().chain(outline.columns.iter().map(|it| escaped(it))).collect());
    page += &row(vec!["---".into(); outline.columns.len() + 1]);
    for (names, cells) in &outline.rows {
        page += &row([escaped(names)].into_iter().chain(cells.iter().map(|cell| word(*cell).into())).collect());
    }
    let legend = if outline.legend.is_empty() { String::new() } else { list(&outline.legend) + "\n" };
    format!("{page}\n{legend}This takes on trust:\n\n{}", list(&outline.assumptions))
}

//! Two values, compared as YAML.

use podfence_model::Outcome;
use serde_json::Value;

use super::to_string;

/// What admission changed.
pub fn diff_of(outcome: &Outcome) -> Vec<String> {
    if outcome.is_changed() { diff(&outcome.submitted, &outcome.object) } else { Vec::new() }
}

/// Each line starts with `+`, `-` or a space, or is `...` for a gap.
pub fn diff(before: &Value, after: &Value) -> Vec<String> {
    let (before, after) = (to_string(before), to_string(after));
    let diff = similar::TextDiff::from_lines(&before, &after);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(3) {
        lines.extend((!lines.is_empty()).then(|| "...".to_owned()));
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        lines.extend(changes.map(|change| format!("{} {}", change.tag(), change.value().trim_end())));
    }
    lines
}

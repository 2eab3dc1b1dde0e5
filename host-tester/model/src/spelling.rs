//! A Node or a Namespace that has lost its labels, annotations or taints to a typo would give verdicts that are wrong, and
//! look right.

use podfence_policy::did_you_mean;
use serde_json::Value;

use crate::manifest::items;

/// Those that decide who may use a Node, or where a Namespace's Pods go, each after its parent.
const FIELDS: [(&str, &str); 6] = [
    ("", "metadata"),
    ("", "spec"),
    ("metadata.", "labels"),
    ("metadata.", "annotations"),
    ("spec.", "taints"),
    ("spec.taints[].", "value"),
];

/// A key that Kubernetes would not read.
pub struct Misspelt {
    /// Where it stands, as in `spec.taints[0].vlaue`.
    pub path: String,
    /// That, and what was probably meant.
    pub message: String,
}

fn nearest_field(key: &str) -> Option<&'static str> {
    did_you_mean(key, &mut FIELDS.iter().map(|(_, field)| *field), |_| 1)
}

/// Whether [`check`] would refuse this key in the wrong place, or as a typo.
pub fn is_nearly_a_field(key: &str) -> bool {
    let could_be_near = |(_, field): &(&str, &str)| field.len().abs_diff(key.len()) <= 1;
    FIELDS.iter().any(could_be_near) && nearest_field(key).is_some()
}

/// `object` is a Node or a Namespace.
pub fn check(object: &Value) -> Result<(), Misspelt> {
    let of_taints = items(&object["spec"]["taints"]).iter().map(|taint| ("spec.taints[].", taint)).enumerate();
    let others = [("", object), ("metadata.", &object["metadata"]), ("spec.", &object["spec"])].map(|it| (0, it));
    for (index, (parent, holder)) in others.into_iter().chain(of_taints) {
        for key in holder.as_object().into_iter().flat_map(|members| members.keys()) {
            let nearest = nearest_field(key);
            let intended = FIELDS.iter().find(|(_, field)| Some(*field) == nearest);
            if let Some((right_parent, field)) = intended.filter(|intended| **intended != (parent, key)) {
                let message = format!("Kubernetes does not read {parent}{key}; did you mean {right_parent}{field}?");
                return Err(Misspelt { path: parent.replace("[]", &format!("[{index}]")) + key, message });
            }
        }
    }
    Ok(())
}

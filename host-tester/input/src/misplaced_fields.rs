//! Placement fields that are misspelt, or stand where Kubernetes does not read them. A client that does not validate
//! drops them without a word, and the Pod goes anywhere.

use podfence_model::manifest::items;
use podfence_policy::did_you_mean;
use serde_json::Value;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Each field, after the path from a Pod's spec to where it belongs.
const FIELDS: [(&[&str], &str); 12] = [
    (&[], "nodeSelector"),
    (&[], "nodeName"),
    (&[], "tolerations"),
    (&[], "affinity"),
    (&[], "topologySpreadConstraints"),
    (&[], "runtimeClassName"),
    (&["affinity"], "nodeAffinity"),
    (&["affinity"], "podAffinity"),
    (&["affinity"], "podAntiAffinity"),
    (&["affinity", "nodeAffinity"], REQUIRED),
    (&["affinity", "nodeAffinity"], PREFERRED),
    (&["affinity", "nodeAffinity", REQUIRED], "nodeSelectorTerms"),
];

/// A note on each. `template` leads from `object`, a Pod or a built-in workload, to its Pod.
pub fn notes(object: &Value, template: &[&str]) -> Vec<String> {
    let spec = [template, &["spec"]].concat();
    let at = |path: &[&str]| (path.join("."), path.iter().fold(object, |value, key| &value[key]));
    let mut holders: Vec<_> = (0..=spec.len()).map(|depth| at(&spec[..depth])).collect();
    holders.push(at(&[template, &["metadata"]].concat()));
    holders.extend((1..=3).map(|depth| at(&[&spec, &["affinity", "nodeAffinity", REQUIRED][..depth]].concat())));
    for list in ["initContainers", "containers"] {
        let (path, containers) = at(&[&spec[..], &[list]].concat());
        holders.extend(items(containers).iter().enumerate().map(|(index, it)| (format!("{path}[{index}]"), it)));
    }

    let mut notes = Vec::new();
    for (path, holder) in holders {
        for key in holder.as_object().into_iter().flat_map(|members| members.keys()) {
            let Some((parents, field)) = nearest(key) else { continue };
            let written = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let intended = [&spec[..], parents, &[field]].concat().join(".");
            notes.extend(
                (written != intended).then(|| format!("Kubernetes does not read {written}; did you mean {intended}?")),
            );
        }
    }
    notes
}

fn nearest(key: &str) -> Option<(&'static [&'static str], &'static str)> {
    let mut names = FIELDS.into_iter().map(|(_, field)| field);
    let name = did_you_mean(&key.replace(['_', '-'], ""), &mut names, |field| (field.len() / 5).min(2))?;
    FIELDS.into_iter().find(|(_, field)| *field == name)
}

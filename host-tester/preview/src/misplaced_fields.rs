//! Placement fields that are misspelt, or stand where Kubernetes does not read them. A client that does not validate
//! drops them without a word, and the Pod goes anywhere.

use serde_json::Value;

use crate::manifest::items;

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
            let meant = [&spec[..], parents, &[field]].concat().join(".");
            notes.extend(
                (written != meant).then(|| format!("Kubernetes does not read {written}; did you mean {meant}?")),
            );
        }
    }
    notes
}

fn nearest(key: &str) -> Option<(&'static [&'static str], &'static str)> {
    let plain = key.replace(['_', '-'], "").to_lowercase();
    let similar = FIELDS.into_iter().filter(|(_, field)| field.len().abs_diff(plain.len()) <= 2);
    let distances = similar.map(|it| (strsim::osa_distance(&plain, &it.1.to_lowercase()), it));
    distances.min().filter(|(distance, (_, field))| *distance <= (field.len() / 5).min(2)).map(|(_, it)| it)
}

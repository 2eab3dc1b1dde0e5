//! ExtendedResourceToleration: a Pod that requests a device tolerates the taint named after it.

use std::collections::BTreeSet;

use super::toleration_list::TolerationList;
use crate::{
    findings::Source,
    kubernetes::{
        labels,
        pod::Spec,
        tolerations::{self, NO_SCHEDULE},
    },
    settings::{Plugin, Settings},
};

pub fn append(list: &mut TolerationList, spec: &Spec, settings: &Settings) {
    if !settings.runs(Plugin::ExtendedResourceToleration) {
        return;
    }
    let mut names = BTreeSet::new();
    let requested = spec.container_resources().flat_map(|resources| resources.requests.keys());
    names.extend(requested.map(String::as_str).filter(|name| is_extended(name)));

    let wanted: Vec<_> = names.into_iter().map(|name| tolerations::exists(name, NO_SCHEDULE, None)).collect();
    let present: Vec<_> = list.tolerations().cloned().collect();
    let is_absent = tolerations::new_since(&present, wanted.iter());
    for (toleration, _) in wanted.into_iter().zip(is_absent).filter(|(_, is_absent)| *is_absent) {
        list.append(toleration, Source::Plugin("ExtendedResourceToleration"));
    }
}

/// Upstream also demands that the name be usable in a ResourceQuota, behind `requests.`.
fn is_extended(name: &str) -> bool {
    name.contains('/')
        && !name.contains("kubernetes.io/")
        && !name.starts_with("requests.")
        && labels::is_key(&format!("requests.{name}"))
}

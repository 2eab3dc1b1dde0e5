//! The DaemonSet controller picks nodes by the template, before admission sees any Pod. Where the
//! template lacks the namespace's placement, Pods are made for nodes that they can never run on.

use super::{pods, toleration_list::TolerationList};
use crate::{
    findings::{Failure, Findings, Need},
    json::Json,
    kubernetes::pod::Spec,
    settings::Phase,
    tenant::Tenant,
    wording::joined,
};

pub fn place(spec: &Spec, template: &mut Json, tenant: &Tenant, findings: &mut Findings) -> Result<(), Failure> {
    let mut placed = template.clone();
    let mut planned = Findings::default();
    let selector = tenant.selector(&mut planned)?;
    pods::place(spec, &mut placed, selector.as_ref(), tenant, &mut planned)?;
    let strays = planned.edits.iter().any(|edit| edit.need == Need::Required);

    // Without these, the controller would pass over the namespace's own tainted nodes.
    let mut wanted: Vec<_> = tenant.pools()?.granted_tolerations().collect();
    let mutates = tenant.settings.mutate_daemon_sets && tenant.settings.phase == Phase::Mutate;
    // A default toleration alone does not say that any node is tainted, so it is worth no warning.
    if (strays || mutates)
        && let Some(defaults) = tenant.default_tolerations(&mut planned)?
    {
        wanted.extend(defaults.value.iter().map(|toleration| (toleration.clone(), defaults.source)));
    }
    let mut list = TolerationList::new(&spec.tolerations)?;
    list.append_uncovered(&wanted)?;
    list.write(&mut placed, &mut planned)?;
    if !strays && list.entries.len() == spec.tolerations.len() {
        return Ok(());
    }

    if mutates {
        *template = placed;
        findings.edits = planned.edits;
        return Ok(());
    }
    // The API server drops a warning that has a line break, so the lines are in flow style.
    let mut lines = Vec::new();
    for path in [&["spec", "nodeSelector"][..], &["spec", "affinity", "nodeAffinity"], &["spec", "tolerations"]] {
        let Some(after) = placed.get(path)? else { continue };
        if !template.get(path)?.map_or(Ok(false), |before| before.same_as(after))? {
            lines.push(format!("{}: {}", joined(path.iter().skip(1), "."), after.canonical()?));
        }
    }
    let effect = match strays {
        true => "its Pods will stay Pending on every other node",
        false => "it will get no Pods on the namespace's tainted nodes",
    };
    findings.warnings.push(format!(
        "this DaemonSet's template lacks its namespace's placement, so {effect}; in spec.template.spec set {}",
        lines.join(" and ")
    ));
    Ok(())
}

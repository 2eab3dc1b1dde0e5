//! Workloads are refused at once when their Pods would be. They are not mutated: GitOps tools would
//! see drift, and controllers would loop.

use super::{daemon_sets, pods, user_exemption};
use crate::{
    findings::{Failure, Findings},
    json::Unreadable,
    kubernetes::{
        pod::Pod,
        workload::{self, Workload},
    },
    request::{Objects, User},
    tenant::Tenant,
};

pub fn review(objects: &mut Objects, kind: Workload, tenant: &Tenant, findings: &mut Findings) -> Result<(), Failure> {
    let path = kind.template_path();
    let Some(template) = objects.new.get(path)? else { return Ok(()) };
    if let Some(old) = &mut objects.old
        && let Some(old_template) = old.get(path)?
        && template.same_as(old_template)?
    {
        return Ok(());
    }
    let controller = User::controller_of(kind);
    if user_exemption(&tenant.settings.exempt, &controller).is_some() {
        return Ok(());
    }

    let in_template =
        |error| path.iter().rev().chain(&["object"]).fold(error, |error: Unreadable, key| error.under(key));
    let spec = template.read::<Pod>().map_err(in_template)?.spec;
    let mut pod = template.clone();
    workload::complete(&mut pod, Some(kind)).map_err(in_template)?;
    pods::review_planned(&mut pod, &controller, tenant, findings)?;
    findings.edits.clear();

    if kind == Workload::DaemonSet && findings.violations.is_empty() {
        daemon_sets::place(&spec, template, tenant, findings)?;
    }
    Ok(())
}

//! Which rules a Pod request meets, in upstream's order.

use std::collections::BTreeSet;

use super::{
    always_pull_images as images, extended_resource_toleration,
    pod_node_selector::MergedSelector,
    pod_toleration_restriction as restriction, pools,
    toleration_list::{Held, TolerationList},
};
use crate::{
    findings::{Failure, Findings},
    json::{Json, Unreadable},
    kubernetes::{
        labels::Labels,
        pod::{Pod, Spec},
        tolerations,
    },
    request::{Objects, User},
    tenant::{Rule, Tenant},
};

pub const EPHEMERAL_CONTAINERS: &str = "ephemeralcontainers";

pub fn review(
    objects: &mut Objects,
    sub_resource: &str,
    user: &User,
    tenant: &Tenant,
    findings: &mut Findings,
) -> Result<(), Failure> {
    let read = |json: &Json, key| json.read::<Pod>().map_err(|error: Unreadable| error.under(key));
    let pod = read(&objects.new, "object")?;
    let safe = tenant.settings.is_safe();
    // The kubelet runs a static Pod whatever we say; a refusal would only hide it.
    if safe && user.vouches_for_mirror(&pod) {
        return Ok(());
    }
    let mut review = PodReview { pod: &pod, json: &mut objects.new, user, tenant, findings };
    let Some(old_json) = &mut objects.old else { return review.create() };
    let old = read(old_json, "oldObject")?.spec;
    match (sub_resource, safe) {
        (EPHEMERAL_CONTAINERS, _) => review.set_always(images::added_ephemeral(&pod.spec, &old)),
        (_, true) => review.safe_update(&old, old_json),
        (_, false) => review.strict_update(&old),
    }
}

/// Judges a Pod that a controller would create.
pub fn review_planned(json: &mut Json, user: &User, tenant: &Tenant, findings: &mut Findings) -> Result<(), Failure> {
    PodReview { pod: &json.read()?, json, user, tenant, findings }.create()
}

struct PodReview<'r, 'j, 's, 'n> {
    pod: &'r Pod,
    json: &'r mut Json<'j>,
    user: &'r User,
    tenant: &'r Tenant<'s, 'n>,
    findings: &'r mut Findings,
}

impl PodReview<'_, '_, '_, '_> {
    fn create(&mut self) -> Result<(), Failure> {
        let (spec, tenant) = (&self.pod.spec, self.tenant);
        let mut list = TolerationList::new(&spec.tolerations)?;
        self.set_always(images::all(spec))?;

        let selector = tenant.selector(self.findings)?;
        place(spec, self.json, selector.as_ref(), tenant, self.findings)?;
        pools::prefer(&tenant.pools()?.own, spec, self.json, self.findings)?;

        restriction::merge(&mut list, tenant.default_tolerations(self.findings)?, spec, tenant, self.findings);
        extended_resource_toleration::append(&mut list, spec, tenant.settings);
        list.append_uncovered(&tenant.pools()?.granted_tolerations().collect::<Vec<_>>())?;
        list.write(self.json, self.findings)?;
        let all: Vec<_> = list.entries.iter().collect();
        self.judge_tolerations(&all, &all)?;

        // A stored Pod has a nodeName because it was scheduled, and a mirror Pod always has one.
        if !self.user.is_audit() && !self.user.vouches_for_mirror(self.pod) {
            pools::check_node_name(spec, tenant.settings, self.findings);
        }
        Ok(())
    }

    /// As upstream: mutates again, and holds every toleration against today's whitelist.
    fn strict_update(&mut self, old: &Spec) -> Result<(), Failure> {
        let (spec, tenant) = (&self.pod.spec, self.tenant);
        let mut list = TolerationList::new(&spec.tolerations)?;
        self.set_always(images::all_if_any_image_is_new(spec, old))?;
        restriction::merge(&mut list, None, spec, tenant, self.findings);
        extended_resource_toleration::append(&mut list, spec, tenant.settings);
        list.write(self.json, self.findings)?;
        self.judge_tolerations(&list.entries.iter().collect::<Vec<_>>(), &list.added_since(&old.tolerations))
    }

    /// Judges what the update changes, all of it and nothing else, and edits nothing.
    fn safe_update(&mut self, old: &Spec, old_json: &mut Json) -> Result<(), Failure> {
        let (spec, tenant) = (&self.pod.spec, self.tenant);
        images::refuse_unless_always(images::changed(spec, old), tenant.settings, self.findings);

        // Both can change while a Pod has scheduling gates.
        if spec.node_selector != old.node_selector || spec.required_terms() != old.required_terms() {
            let selector = tenant.selector(self.findings)?;
            let violations = |spec, json: &mut Json| {
                let mut findings = Findings::default();
                place(spec, json, selector.as_ref(), tenant, &mut findings)?;
                findings.refuse_instead_of_editing();
                Ok::<_, Failure>(findings.violations)
            };
            let before = violations(old, old_json)?;
            let mut known = BTreeSet::new();
            known.extend(before.iter().map(String::as_str));
            let after = violations(spec, self.json)?.into_iter();
            self.findings.violations.extend(after.filter(|violation| !known.contains(violation.as_str())));
        }

        if tolerations::new_since(&old.tolerations, spec.tolerations.iter()).contains(&true) {
            let list = TolerationList::new(&spec.tolerations)?;
            let added = list.added_since(&old.tolerations);
            self.judge_tolerations(&added, &added)?;
        }
        Ok(())
    }

    fn set_always(&mut self, pulls: Vec<images::Pull>) -> Result<(), Failure> {
        Ok(images::set_always(pulls, self.json, self.tenant.settings, self.findings)?)
    }

    fn judge_tolerations(&mut self, for_whitelist: &[&Held], for_pools: &[&Held]) -> Result<(), Failure> {
        restriction::check_whitelist(for_whitelist, self.pod, self.user, self.tenant, self.findings)?;
        pools::check_exclusive(for_pools, self.tenant, self.findings)
    }
}

/// Gives a Pod, or a template, the selector and required affinity of its namespace.
pub fn place(
    spec: &Spec,
    json: &mut Json,
    selector: Option<&Rule<Labels>>,
    tenant: &Tenant,
    findings: &mut Findings,
) -> Result<(), Failure> {
    let mut merged = MergedSelector::new(&spec.node_selector);
    if let Some(rule) = selector {
        merged.merge(&rule.value, rule.source, json, findings)?;
    }
    let own_pools = &tenant.pools()?.own;
    pools::confine(own_pools, spec, &mut merged, json, findings)?;
    if let Some(whitelist) = tenant.selector_whitelist() {
        merged.check_whitelist(whitelist, tenant.name, own_pools, findings);
    }
    Ok(())
}

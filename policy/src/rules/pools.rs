//! Pools: members are kept on the pool's nodes, and others off an exclusive pool's.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::NodeSelectorTerm as Term;

use super::{pod_node_selector::MergedSelector, toleration_list::Held};
use crate::{
    Demand,
    findings::{Failure, Findings, Need, Source},
    json::{Json, Unreadable},
    kubernetes::{affinity, labels::Labels, pod::Spec},
    limits,
    settings::{Pool, Settings},
    tenant::Tenant,
    wording::{Quoted, joined},
};

/// Adds every pool's selector and required affinity.
pub fn confine<'a>(
    pools: &[&'a Pool],
    spec: &Spec,
    selector: &mut MergedSelector<'a>,
    pod: &mut Json,
    findings: &mut Findings,
) -> Result<(), Failure> {
    if pools.is_empty() {
        return Ok(());
    }
    let mut terms = spec.required_terms().map(<[Term]>::to_vec);
    let can_match = |selector: &Labels, terms: &Option<Vec<Term>>| {
        terms.as_ref().is_none_or(|terms| affinity::can_match(selector, terms))
    };
    // A pool is blamed only for a Pod that could run without it, so its labels count from its turn on,
    // even where the Pod has them already.
    let mut so_far = selector.labels.clone();
    let from_pools = pools.iter().filter_map(|pool| pool.node_selector.as_ref()).flat_map(|required| &required.0);
    for (key, _) in from_pools.filter(|(key, value)| selector.labels.get(*key) == Some(value)) {
        so_far.remove(key);
    }
    let mut could_run = can_match(&so_far, &terms);
    for (index, pool) in pools.iter().enumerate() {
        let source = Source::Pool(&pool.name);
        if let Some(required) = &pool.node_selector {
            selector.merge(&required.0, source, pod, findings)?;
            for (key, value) in &required.0 {
                so_far.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        for wanted in pool.required_terms() {
            terms = Some(intersect(terms, &wanted, &selector.labels, source, pod, findings)?);
        }
        if could_run && !can_match(&so_far, &terms) {
            could_run = false;
            findings.refuse(contradiction(pool, pools.iter().take(index), spec, selector));
        }
    }
    Ok(())
}

/// ANDs two lists of ORed terms, which takes their cross product. Appending the pool's terms
/// instead would widen what the Pod may run on.
fn intersect(
    own: Option<Vec<Term>>,
    wanted: &[Term],
    selector: &Labels,
    source: Source,
    pod: &mut Json,
    findings: &mut Findings,
) -> Result<Vec<Term>, Failure> {
    let unconstrained = own.is_none();
    let own = own.unwrap_or_else(|| vec![Term::default()]);
    // A term stays as it is if it has been through here before, or if it is empty: an empty term
    // matches no node, and filling it in would make it match some.
    let is_settled = |term: &Term| {
        (affinity::is_empty(term) && !unconstrained)
            || wanted.iter().any(|wanted| affinity::is_empty(&affinity::lacking(term, wanted)))
    };
    check_term_limit(own.len(), source)?;
    let settled: Vec<bool> = own.iter().map(is_settled).collect();
    if !settled.contains(&false) {
        return Ok(own);
    }
    check_term_limit(settled.iter().map(|settled| if *settled { 1 } else { wanted.len() }).sum(), source)?;

    let list = pod.at(affinity::REQUIRED_TERMS)?;
    if wanted.len() > 1 && list.to_raw()?.get().len().saturating_mul(wanted.len()) > limits::REQUEST_BYTES {
        return Err(Failure::Limit(format!(
            "the Pod's node affinity would pass the limit of 8 MiB once combined with {source}"
        )));
    }
    let items = list.items()?;
    let mut own_json = std::mem::take(items).into_iter();
    let mut product = Vec::new();
    let mut need = Need::Default;
    for (term, settled) in own.into_iter().zip(settled) {
        let json = own_json.next().unwrap_or_default();
        if settled {
            items.push(json);
            product.push(term);
            continue;
        }
        if !wanted.iter().any(|wanted| affinity::implies(selector, &term, wanted)) {
            need = Need::Required;
        }
        for extra in wanted.iter().map(|wanted| affinity::lacking(&term, wanted)) {
            let mut narrowed = json.clone();
            affinity::narrow(&mut narrowed, &extra)?;
            items.push(narrowed);
            product.push(affinity::both(&term, &extra));
        }
    }
    findings.edited(need, format!("required node affinity {}", affinity::describe(wanted)), source);
    Ok(product)
}

fn check_term_limit(count: usize, source: Source) -> Result<(), Failure> {
    if count <= limits::AFFINITY_TERMS {
        return Ok(());
    }
    Err(Failure::Limit(format!(
        "the Pod would have {count} required node affinity terms once combined with {source}, over the limit of {}; \
         merge terms by listing several values in one",
        limits::AFFINITY_TERMS
    )))
}

fn contradiction<'a>(
    pool: &Pool,
    earlier: impl Iterator<Item = &'a &'a Pool>,
    spec: &Spec,
    merged: &MergedSelector,
) -> String {
    let demand = Demand::of_pool(pool);
    let mut asked =
        Demand { terms: spec.required_terms().map(<[Term]>::to_vec).into_iter().collect(), ..Demand::default() };
    let mut added = Vec::new();
    let mut keys = BTreeSet::new();
    keys.extend(demand.keys().map(String::as_str));
    let disputed = keys.into_iter().filter_map(|key| merged.labels.get_key_value(key));
    for (key, value) in disputed.filter(|(key, value)| demand.selector.get(*key) != Some(value)) {
        match merged.added_by(key) {
            None => _ = asked.selector.insert(key.clone(), value.clone()),
            Some(Source::Pool(_)) => {}
            Some(source) => added.push(format!("{source} ({key}={value})")),
        }
    }

    let own = (!asked.is_empty()).then(|| format!("the Pod's nodeSelector or node affinity ({asked})"));
    let others = earlier.map(|pool| Demand::of_pool(pool)).filter(|other| !other.is_empty());
    let others = others.map(|other| format!("{} ({other})", other.source));
    format!(
        "{} requires {demand}, which contradicts {}, so no node could run the Pod; remove or widen what conflicts",
        demand.source,
        joined(own.into_iter().chain(added).chain(others), " together with ")
    )
}

/// Appends each preferred term that the Pod does not have yet.
pub fn prefer(pools: &[&Pool], spec: &Spec, pod: &mut Json, findings: &mut Findings) -> Result<(), Unreadable> {
    let mut present: Vec<_> = spec.preferred_terms().iter().collect();
    for pool in pools {
        for preferred in pool.preferred_terms() {
            let term = &preferred.preference;
            let within = |a, b| affinity::is_empty(&affinity::lacking(a, b));
            if present.iter().any(|other| {
                other.weight == preferred.weight && within(&other.preference, term) && within(term, &other.preference)
            }) {
                continue;
            }
            let mut json = Json::object([("weight", Json::Number(preferred.weight.into()))]);
            affinity::narrow(json.at(&["preference"])?, term)?;
            pod.at(affinity::PREFERRED_TERMS)?.items()?.push(json);
            present.push(preferred);
            let what = format!("preferred node affinity {}", affinity::describe(std::slice::from_ref(term)));
            findings.edited(Need::Default, what, Source::Pool(&pool.name));
        }
    }
    Ok(())
}

pub fn check_exclusive(judged: &[&Held], tenant: &Tenant, findings: &mut Findings) -> Result<(), Failure> {
    if judged.is_empty() || !tenant.settings.pools.iter().any(|pool| pool.exclusive) {
        return Ok(());
    }
    let forbidden = &tenant.pools()?.forbidden;
    for held in judged {
        let mut entered = forbidden.iter().filter_map(|pool| {
            let taint = pool.taints.iter().find(|taint| taint.is_tolerated_by(&held.toleration))?;
            Some((pool, taint))
        });
        let Some((pool, taint)) = entered.next() else { continue };
        let others: Vec<_> = entered.map(|(pool, _)| Quoted(&pool.name)).collect();
        let also = if others.is_empty() { String::new() } else { format!(" (also of {})", joined(others, ", ")) };
        findings.refuse(format!(
            "{} tolerates taint {taint} of exclusive pool {}{also}, and namespace {} is not a member; \
             remove the toleration, or narrow its key and value",
            held.describe(),
            Quoted(&pool.name),
            Quoted(tenant.name),
        ));
    }
    Ok(())
}

/// A Pod that names its node skips the scheduler, which is what honours NoSchedule taints.
pub fn check_node_name(spec: &Spec, settings: &Settings, findings: &mut Findings) {
    if spec.node_name.is_empty() || !settings.denies_node_name() {
        return;
    }
    let rule = match settings.pools.iter().find(|pool| pool.exclusive) {
        Some(pool) if !settings.deny_node_name => format!("exclusive pool {} implies denyNodeName", Quoted(&pool.name)),
        _ => "setting denyNodeName forbids it".to_owned(),
    };
    findings.refuse(format!(
        "the Pod sets nodeName {}, which skips the scheduler, and {rule}; \
         remove nodeName, and select the node by its kubernetes.io/hostname label",
        Quoted(&spec.node_name)
    ));
}

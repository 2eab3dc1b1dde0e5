//! What keeps an ordinary Pod within the API server's budget for CEL. A live test holds each limit against a real one.
//!
//! These are checked before anything is compiled, since some of what they bound grows with its square.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Toleration;
use podfence_policy::{
    Policy,
    constraints::{Requirement, Source},
    settings::Pool,
};

/// Pairs of tolerations that one expression can compare.
pub const MOST_COMPARISONS: usize = 12_000;
/// Those that place one Pod.
pub const MOST_POOLS: usize = 64;
/// In the selectors of as many pools.
const MOST_LABELS: usize = 1_000;
/// In the required affinity that one Pod is given, once its lists of terms are multiplied out.
pub const MOST_REQUIREMENTS: usize = 128;
/// Different ones, each of which is a requirement for every other Pod.
const MOST_RESERVED_LABELS: usize = 64;

const ADVICE: &str = "replace similar pools by one with $(namespace.labels.KEY), or choose another host";

pub fn check(policy: &Policy) -> Result<()> {
    let pools = &policy.settings().pools;
    let mut labels = Vec::from_iter(pools.iter().map(|pool| pool.node_selector.as_ref().map_or(0, |it| it.0.len())));
    labels.sort_unstable();
    let labels: usize = labels.iter().rev().take(MOST_POOLS).sum();
    ensure!(
        labels <= MOST_LABELS,
        "the largest pools select {labels} labels, and CEL can merge {MOST_LABELS}; {ADVICE}"
    );

    for (name, together) in overlaps(pools) {
        let count = together.len();
        ensure!(count <= MOST_POOLS, "{name:?} is in {count} pools, and CEL can combine {MOST_POOLS}; {ADVICE}");
        let count = requirements_of(&together);
        ensure!(
            count <= MOST_REQUIREMENTS,
            "the Pods of {name:?} would get {count} node affinity requirements, and CEL can compare {MOST_REQUIREMENTS}; \
             merge terms by listing several values in one, or choose another host"
        );
    }

    let reserved = policy.rules().conditional_constraints().find_map(|(_, it)| match &it.requirement {
        Requirement::AvoidLabels(labels) => Some(labels),
        _ => None,
    });
    let count = reserved.map_or(0, Vec::len);
    ensure!(
        count <= MOST_RESERVED_LABELS,
        "{count} different labels are reserved, and CEL can keep a Pod off {MOST_RESERVED_LABELS}; reserve several values \
         of one label, or choose another host"
    );
    Ok(())
}

/// Each pool by itself, and the pools that are certain to place the Pods of each name or pattern.
fn overlaps(pools: &[Pool]) -> impl Iterator<Item = (&str, Vec<&Pool>)> {
    let standing = || pools.iter().filter(|pool| pool.on_request.is_none());
    let mut by_name = std::collections::BTreeMap::<_, Vec<_>>::new();
    standing().for_each(|pool| {
        pool.namespaces.0.iter().for_each(|name| by_name.entry(name.as_str()).or_default().push(pool))
    });
    let wild = Vec::from_iter(standing().filter(|pool| pool.namespaces.0.iter().any(|name| name.contains('*'))));
    let named = by_name.into_iter().map(move |(name, mut own)| {
        own.extend(wild.iter().filter(|pool| pool.namespaces.matches(name)));
        own.sort_by_key(|pool| &pool.name);
        own.dedup_by_key(|pool| &pool.name);
        (name, own)
    });
    pools.iter().map(|pool| (pool.name.as_str(), vec![pool])).chain(named)
}

pub fn requirements_of(pools: &[&Pool]) -> usize {
    let (mut terms, mut in_each) = (1_usize, 0);
    for list in pools.iter().flat_map(|pool| pool.required_terms()) {
        let sizes =
            list.iter().map(|it| [&it.match_expressions, &it.match_fields].into_iter().flatten().flatten().count());
        (terms, in_each) = (terms.saturating_mul(list.len()), in_each + sizes.max().unwrap_or(0));
    }
    terms.saturating_mul(in_each)
}

/// `added` of them become the Pod's, beside the few that it has anyway.
pub fn check_comparable(list: &[Toleration], added: usize, source: &Source) -> Result<()> {
    const USUAL: usize = 16;
    const EXACT_IN_JSON: u64 = 1 << 53;
    ensure!(
        list.len() * (added + USUAL) <= MOST_COMPARISONS,
        "{source} has {} tolerations, too many for the API server's limit on the cost of CEL; replace some by one with \
         operator Exists, or choose another host",
        list.len()
    );
    ensure!(
        list.iter().filter_map(|it| it.toleration_seconds).all(|seconds| seconds.unsigned_abs() < EXACT_IN_JSON),
        "{source} has a tolerationSeconds too large for CEL to write; leave it out to mean for ever"
    );
    Ok(())
}

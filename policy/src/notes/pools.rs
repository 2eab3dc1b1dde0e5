//! Pools that do nothing, contradict each other, or trust a label that anyone can write.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    constraints::Trust,
    settings::{
        Pool, Settings,
        names::{self, Alphabet},
        variables::is_variable,
    },
    text::Quoted,
};

pub fn about(settings: &Settings) -> Vec<String> {
    let mut notes = Vec::new();
    for pool in &settings.pools {
        let name = Quoted(&pool.name);
        let has_terms = !pool.required_terms().is_empty() || !pool.preferred_terms().is_empty();
        let has_classes = pool.runtime_class_name.is_some() || pool.allowed_priority_classes.is_some();
        if pool.node_selector.is_none() && pool.taints.is_empty() && !has_terms && !has_classes {
            notes.push(format!("pool {name} has no selector, affinity, zones or taints"));
        } else if pool
            .on_request
            .as_ref()
            .is_some_and(|it| it.resources.is_empty() && !it.resource_claims && it.pod_selector.is_none())
            && pool.taints.is_empty()
            && labels_of(pool).next().is_none()
        {
            notes.push(format!("no Pod can ask for pool {name}; give its onRequest resources or a podSelector"));
        }
        if let Some(label) = pool.variable_labels().first().filter(|_| Trust::of_namespace_guard(settings).is_none()) {
            notes.push(format!(
                "pool {name} goes by the Namespace label {label}, so whoever may label a Namespace can pose as \
                 another tenant; remove namespaceGuard: false"
            ));
        }
    }
    let open = settings.pools.iter().find(|pool| pool.exclusive && pool.reserved_label.is_none());
    notes.extend(open.filter(|_| Trust::of_binding_guard(settings).is_none()).map(|pool| {
        format!(
            "whoever may create a Binding can put a Pod past the taints of exclusive pool {}; remove bindingGuard: \
             false, or set the pool's reservedLabel",
            Quoted(&pool.name)
        )
    }));
    notes.extend(disagreements(&settings.pools));
    notes.extend(chains(&settings.pools));
    notes
}

/// A pool that is replaced still replaces others, if the Pod asked for it.
fn chains(pools: &[Pool]) -> Vec<String> {
    let mut replaces = BTreeMap::new();
    replaces.extend(pools.iter().filter_map(|pool| Some((&pool.name, &pool.on_request.as_ref()?.replaces))));
    let mut notes = Vec::new();
    for (first, replaced) in &replaces {
        let is_dropped = |last: &&String| !replaced.contains(last);
        let chain = replaced.iter().find_map(|middle| Some((middle, replaces.get(middle)?.iter().find(is_dropped)?)));
        notes.extend(chain.map(|(middle, last)| {
            let [first, middle, last] = [*first, middle, last].map(|name| Quoted(name).to_string());
            format!(
                "pool {first} replaces {middle}, which replaces {last}, so a Pod that asks for the first two keeps the \
                 selector of neither {middle} nor {last}; break the chain, or list {last} in the first pool's replaces"
            )
        }));
    }
    notes
}

fn labels_of(pool: &Pool) -> impl Iterator<Item = (&String, &String)> {
    pool.node_selector.iter().flat_map(|selector| &selector.0)
}

/// Between pools that can share a member by its name.
fn disagreements(pools: &[Pool]) -> Vec<String> {
    let mut by_pattern = BTreeMap::<_, Vec<_>>::new();
    for (position, pool) in pools.iter().enumerate() {
        pool.namespaces.0.iter().for_each(|pattern| by_pattern.entry(pattern.as_str()).or_default().push(position));
    }
    let (mut noted, mut notes) = (BTreeSet::new(), Vec::new());
    for (member, patterns) in names::overlaps(by_pattern.keys().copied(), "", Alphabet::Dns("-")).unwrap_or_default() {
        let positions = BTreeSet::from_iter(patterns.iter().filter_map(|pattern| by_pattern.get(pattern)).flatten());
        let (always, on_request): (Vec<_>, Vec<_>) =
            positions.into_iter().filter_map(|it| pools.get(*it)).partition(|it| it.on_request.is_none());
        let mut selected = BTreeMap::new();
        for pool in always.into_iter().chain(on_request) {
            for (key, value) in labels_of(pool).filter(|(_, value)| !is_variable(value)) {
                if pool.on_request.is_none() {
                    selected.entry(key).or_insert((&pool.name, value));
                }
                let Some(&(first, _)) = selected.get(key).filter(|(_, other)| *other != value) else { continue };
                let consequence = match &pool.on_request {
                    None => format!("every Pod of a member of both, such as {}, will be refused", Quoted(&member)),
                    Some(request) if request.replaces.contains(first) => continue,
                    Some(_) => "a Pod that asks for the second will be refused; list the first in its replaces".into(),
                };
                if noted.insert((first, &pool.name, key)) {
                    notes.push(format!(
                        "pools {} and {} disagree on {key}, so {consequence}",
                        Quoted(first),
                        Quoted(&pool.name)
                    ));
                }
            }
        }
    }
    notes
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::Policy;

    fn notes(mut second: Value) -> String {
        (second["name"], second["namespaces"]) = ("b".into(), json!(["x"]));
        let settings = json!({"pools": [{"name": "a", "namespaces": ["x"], "nodeSelector": "k=a"}, second], "namespaceGuard": false});
        Policy::new(&settings.to_string()).unwrap().settings().warnings().join("\n")
    }

    #[test]
    fn a_pool_that_will_not_do_what_it_seems_to_is_pointed_out() {
        assert!(notes(json!({"nodeSelector": "k=b", "onRequest": {}})).ends_with("list the first in its replaces"));
        assert_eq!(notes(json!({"nodeSelector": "k=b", "onRequest": {"replaces": ["a"]}})), "");
        assert!(notes(json!({"zones": ["z"], "onRequest": {}})).starts_with("no Pod can ask"));
        assert!(notes(json!({"zones": ["$(namespace.labels.zone)"]})).ends_with("remove namespaceGuard: false"));
        assert_eq!(notes(json!({"zones": ["$(namespace.name)"]})), "");
    }

    #[test]
    fn pools_disagree_on_a_member_that_neither_spells_out() {
        let notes = |second: &str| {
            let pool =
                |name: &str, members: &str| json!({"name": name, "namespaces": [members], "nodeSelector": {"k": name}});
            let settings = json!({"pools": [pool("a", "ab*c"), pool("b", second)]});
            Policy::new(&settings.to_string()).unwrap().settings().warnings().join("\n")
        };
        assert!(notes("a*dc").contains("disagree on k, so every Pod of a member of both, such as \"abdc\""));
        assert_eq!(notes("a*d"), "");
    }
}

//! What holds for every Pod, shown on seeded random ones.

use k8s_openapi::api::core::v1::Toleration;
use podfence_e2e::{
    generate::Generator,
    items,
    meter::Meter,
    objects::{ZONE, creating, merged, with_defaults},
};
use podfence_model::nodes::{Needs, Node};
use podfence_policy::{Effect, Policy, Taint};
use serde_json::{Value, json};

struct World {
    seed: u64,
    random: Generator,
    settings: Value,
    namespace: Value,
    pod: Value,
}

fn worlds(count: u64) -> impl Iterator<Item = World> {
    (0..count).filter_map(|seed| {
        let mut random = Generator::new(seed);
        let pools = ["blue", "red", "green"].map(|name| (name, random.pick(&["shop", "other", "other"])));
        let settings = json!({
            "plugins": ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages", "ExtendedResourceToleration"],
            "compatibility": random.pick(&["safe", "strict"]),
            "podNodeSelector": {"clusterDefaultNodeSelector": random.labels(6)},
            "podTolerationRestriction": {"default": random.tolerations(2)},
            "pools": pools.map(|(name, members)| random.pool(name, members)),
        });
        let unknown = json!({"future": [u64::MAX, 1.5, "é", null]});
        let mut pod = merged(with_defaults(&random.pod("shop", "app")), json!({"metadata": unknown, "spec": unknown}));
        pod["spec"]["containers"][0]["future"] = unknown;
        let namespace = random.namespace("shop");
        Policy::new(&settings.to_string()).is_ok().then_some(World { seed, random, settings, namespace, pod })
    })
}

/// With variables, pools on request, allowed labels and exceptions.
fn tenant_worlds(count: u64) -> impl Iterator<Item = World> {
    (0..count).filter_map(|seed| {
        let mut random = Generator::new(seed);
        let (settings, name) = (random.tenant_settings(), random.pick(&["t-1", "t-2", "guest-1"]));
        let (namespace, pod) = (random.tenant_namespace(name), with_defaults(&random.labelled_pod(name, "app")));
        Policy::new(&settings.to_string()).is_ok().then_some(World { seed, random, settings, namespace, pod })
    })
}

impl World {
    fn admit(&self, pod: &Value, phase: &str) -> Result<Value, String> {
        let policy = Policy::new(&merged(self.settings.clone(), json!({"phase": phase})).to_string()).unwrap();
        let reply = policy.review(&creating(pod).to_string(), &|_: &str| Ok(self.namespace.to_string()));
        reply.message.map_or(Ok(()), Err)?;
        Ok(reply.mutated_object.map_or_else(|| pod.clone(), |object| serde_json::from_str(object.get()).unwrap()))
    }
}

/// Each world whose Pod is admitted, with that Pod as admitted.
fn admitted() -> Vec<(World, Value)> {
    [admitted_of(worlds(6000)), admitted_of(tenant_worlds(12_000))].into_iter().flatten().collect()
}

fn admitted_of(worlds: impl Iterator<Item = World>) -> Vec<(World, Value)> {
    let all: Vec<_> =
        worlds.filter_map(|world| world.admit(&world.pod, "mutate").ok().map(|pod| (world, pod))).collect();
    assert!(all.len() > 1500, "only {} Pods were admitted", all.len());
    all
}

/// For each of many taints, the longest that the Pod tolerates it.
fn tolerated(pod: &Value) -> Vec<Option<i64>> {
    let tolerations: Vec<Toleration> = serde_json::from_value(pod["spec"]["tolerations"].clone()).unwrap();
    let keys = [
        "team",
        "spot",
        "other",
        "nvidia.com/gpu",
        "example.com/fpga",
        "node.kubernetes.io/memory-pressure",
        "node.kubernetes.io/not-ready",
    ];
    let mut longest = Vec::new();
    for (key, value) in keys.into_iter().flat_map(|key| ["", "blue", "red", "green"].map(|value| (key, value))) {
        for effect in [Effect::NoSchedule, Effect::PreferNoSchedule, Effect::NoExecute] {
            let taint = Taint { key: key.into(), value: value.into(), effect };
            let matching = tolerations.iter().filter(|toleration| taint.is_tolerated_by(toleration));
            longest.push(matching.map(|toleration| toleration.toleration_seconds.unwrap_or(i64::MAX)).max());
        }
    }
    longest
}

#[test]
fn a_second_pass_changes_nothing_that_the_pod_tolerates_or_selects() {
    for (world, once) in admitted() {
        let twice = world.admit(&once, "mutate").unwrap_or_else(|reason| panic!("seed {}: {reason}", world.seed));
        assert_eq!(tolerated(&once), tolerated(&twice), "seed {}", world.seed);
        let rest = |pod| merged(pod, json!({"spec": {"tolerations": null}}));
        assert_eq!(rest(once), rest(twice), "seed {}", world.seed);
    }
}

#[test]
fn validate_accepts_what_mutate_produced() {
    for (world, pod) in admitted() {
        assert_eq!(world.admit(&pod, "validate"), Ok(pod), "seed {}", world.seed);
    }
}

#[test]
fn validate_refuses_what_mutate_refuses_for_the_same_reasons() {
    let refused: Vec<_> = worlds(2000)
        .filter_map(|world| world.admit(&world.pod, "mutate").err().map(|reason| (world, reason)))
        .collect();
    assert!(refused.len() > 300);
    for (world, reason) in refused {
        assert!(world.admit(&world.pod, "validate").is_err_and(|own| own.starts_with(&reason)), "seed {}", world.seed);
    }
}

#[test]
fn nothing_outside_the_edited_fields_changes() {
    for (world, pod) in admitted() {
        for operation in items(&json!(json_patch::diff(&world.pod, &pod))) {
            let path: Vec<_> = operation["path"].as_str().unwrap().split('/').skip(1).collect();
            let is_ours = match path[..] {
                ["spec", "nodeSelector" | "runtimeClassName", ..] => operation["op"] == "add",
                ["spec", "tolerations" | "affinity", ..] => true,
                ["spec", "containers" | "initContainers", _, "imagePullPolicy"]
                | ["spec", "volumes", _, "image", "pullPolicy"] => true,
                _ => false,
            };
            assert!(is_ours, "seed {}: {operation}", world.seed);
        }
        let (before, after) = (tolerated(&world.pod), tolerated(&pod));
        assert!(
            before.iter().zip(&after).all(|(before, after)| before <= after),
            "seed {} lost a toleration",
            world.seed
        );
    }
}

#[test]
fn the_mutated_pod_fits_a_node_exactly_when_the_original_and_its_pools_do() {
    let (mut fitting, mut not_fitting, mut refused) = (0, 0, 0);
    for mut world in worlds(4000) {
        world.settings["plugins"] = json!([]);
        world.pod["spec"]["tolerations"] = json!([]);
        let pools = items(&world.settings["pools"]).iter().filter(|pool| pool["namespaces"][0] == "shop");
        let as_pod = |pool: &Value| {
            json!({
                "spec": {"nodeSelector": pool["nodeSelector"], "affinity": {"nodeAffinity": pool["nodeAffinity"]}},
            })
        };
        let pools: Vec<_> = pools.map(|pool| (Needs::of(&as_pod(pool)).unwrap(), pool["zones"].clone())).collect();
        let mutated = world.admit(&world.pod, "mutate").map(|pod| Needs::of(&pod).unwrap());
        let original = Needs::of(&world.pod).unwrap();
        refused += usize::from(mutated.is_err());

        for _ in 0..40 {
            let node = Node::read(&world.random.node()).unwrap();
            let in_zones = |zones: &Value| zones.is_null() || items(zones).contains(&json!(node.labels.get(ZONE)));
            let expected =
                original.fit(&node) && pools.iter().all(|(needs, zones)| needs.fit(&node) && in_zones(zones));
            // A refused Pod fits nowhere, so this also shows that no refusal was wrong.
            assert_eq!(mutated.as_ref().is_ok_and(|needs| needs.fit(&node)), expected, "seed {}, {node:?}", world.seed);
            *(if expected { &mut fitting } else { &mut not_fitting }) += 1;
        }
    }
    assert!(fitting > 10_000 && not_fitting > 10_000 && refused > 100, "{fitting}, {not_fitting}, {refused}");
}

#[test]
fn the_module_and_the_compiled_in_policy_agree() {
    let meter = Meter::default();
    for world in worlds(1000).chain(tenant_worlds(1000)) {
        let measured = meter.validate(&creating(&world.pod), &world.settings, &world.namespace);
        let from_module = match &measured.reply {
            reply if reply["accepted"] == true => Ok(reply.get("mutated_object").unwrap_or(&world.pod).clone()),
            reply => Err(reply["message"].as_str().unwrap().to_owned()),
        };
        assert_eq!(from_module, world.admit(&world.pod, "mutate"), "seed {}", world.seed);
        assert!(measured.lookups <= 1);
    }
}

#[test]
fn no_admitted_pod_fits_a_node_of_another_tenants_exclusive_pool() {
    let without_exceptions = tenant_worlds(12_000).map(|mut world| {
        world.settings["exceptions"] = json!([]);
        world
    });
    let mut at_home = 0;
    for (mut world, pod) in admitted_of(without_exceptions) {
        let (needs, metadata) = (Needs::of(&pod).unwrap(), world.namespace["metadata"].clone());
        for tenant in ["blue", "red", "unborn"] {
            let taint = merged(world.settings["pools"][0]["taints"][0].clone(), json!({"value": tenant}));
            let own_parts = json!({"metadata": {"labels": {"team": tenant}}, "spec": {"taints": [taint]}});
            let fits =
                (0..10).any(|_| needs.fit(&Node::read(&merged(world.random.node(), own_parts.clone())).unwrap()));
            let is_own = metadata["name"] != "guest-1" && metadata["labels"]["tenant"] == tenant;
            assert!(is_own || !fits, "seed {}: {tenant}", world.seed);
            at_home += usize::from(fits);
        }
    }
    assert!(at_home > 500, "only {at_home} Pods fit their own Nodes");
}

#[test]
fn a_warning_foretells_exactly_what_enforcement_does() {
    let mut seen = [0; 2];
    for mut world in tenant_worlds(4000) {
        world.settings["exceptions"] = json!([]);
        let is_refused = world.admit(&world.pod, "mutate").is_err();
        let settings =
            merged(world.settings, json!({"exceptions": [{"name": "w", "namespaces": ["*"], "mode": "warn"}]}));
        let policy = Policy::new(&settings.to_string()).unwrap();
        let reply = policy.review(&creating(&world.pod).to_string(), &|_: &str| Ok(world.namespace.to_string()));
        assert!(reply.accepted && reply.mutated_object.is_none(), "seed {}", world.seed);
        let is_foretold = reply.warnings.iter().flatten().any(|it| it.starts_with("podfence would refuse this"));
        assert_eq!(is_foretold, is_refused, "seed {}", world.seed);
        seen[usize::from(is_refused)] += 1;
    }
    assert!(seen.iter().all(|count| *count > 300), "{seen:?}");
}

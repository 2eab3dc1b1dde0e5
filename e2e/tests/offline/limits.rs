//! Each limit, just under and just over, in the module under the host's caps on time and memory.

use podfence_e2e::{
    Scratch, assert_contains,
    cli::{Finished, piped},
    meter::Meter,
    module,
    objects::{DEFAULTS, WHITELIST, creating, exclusive_pool, namespace, pod, requiring, term},
};
use serde_json::{Value, json};

fn run(inputs: &[&Value], settings: &Value) -> Finished {
    let (scratch, inputs) = (Scratch::default(), inputs.iter().map(|input| format!("{input}\n")));
    let settings = scratch.write("settings.json", settings.to_string());
    piped(&["run", "--strict=false", "--module", &module(), "-s", &settings, "-o", "junit"], inputs.collect::<String>())
}

/// With keys that differ only at the end, which is the slowest to compare.
fn tolerations(count: usize) -> Value {
    (0..count)
        .map(|index| json!({"key": format!("{}/key-{index:04}", "a".repeat(250)), "operator": "Exists"}))
        .collect()
}

#[test]
fn tolerations_in_a_pod() {
    let with = |count| creating(&pod("shop", "app", json!({"tolerations": tolerations(count)})));
    let all = tolerations(1024).to_string();
    let shop = namespace("shop", json!({DEFAULTS: all, WHITELIST: all}));
    run(&[&shop, &with(1024)], &json!({})).exits(0);
    run(&[&shop, &with(1025)], &json!({})).exits(1).prints("1025 tolerations, over the limit of 1024");
}

#[test]
fn tolerations_in_a_list() {
    let request = creating(&pod("shop", "app", json!({})));
    let shop = namespace("shop", json!({DEFAULTS: tolerations(1025).to_string()}));
    run(&[&shop, &request], &json!({})).exits(1).prints("1025 tolerations, over the limit of 1024");
    let settings = |count| json!({"podTolerationRestriction": {"whitelist": tolerations(count)}});
    run(&[&request], &settings(1024)).exits(0);
    run(&[&request], &settings(1025)).exits(2).complains("whitelist: has 1025 entries, over the limit of 1024");
}

#[test]
fn terms_after_the_cross_product() {
    let terms =
        |key: &str, count| requiring((0..count).map(|index| term(key, "In", &[&format!("v{index}")])).collect());
    let with = |own, pools| {
        let pool = json!({"name": "wide", "namespaces": ["shop"], "nodeAffinity": terms("a", pools)["nodeAffinity"]});
        run(&[&pod("shop", "app", json!({"affinity": terms("b", own)}))], &json!({"pools": [pool]}))
    };
    with(16, 16).exits(0);
    with(257, 1).exits(1).prints("257 required node affinity terms").prints("over the limit of 256");
    with(129, 2).exits(1).prints("258 required node affinity terms");
    with(1, 257).exits(2).complains("over the limit of 256");
}

#[test]
fn bytes_in_a_request() {
    let of_size = |bytes: usize| {
        let mut request = creating(&pod("shop", "app", json!({"padding": ""})));
        request["object"]["spec"]["padding"] = "x".repeat(bytes - request.to_string().len()).into();
        request
    };
    run(&[&of_size(8 << 20)], &json!({})).exits(0);
    run(&[&of_size((8 << 20) + 1)], &json!({})).exits(1).prints("8388609 bytes, over the limit of 8 MiB");
    piped(&["run", "--strict=false", "-o", "junit"], of_size(8 << 20).to_string()).exits(0);
    piped(&["run", "--strict=false", "-o", "junit"], of_size((8 << 20) + 1).to_string())
        .exits(1)
        .prints("over the limit of 8 MiB");
}

#[test]
fn nesting_in_json_and_yaml() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth - 2), "]".repeat(depth - 2));
    let json = |depth| {
        pod("shop", "app", json!({"deep": 0})).to_string().replace("\"deep\":0", &format!("\"deep\":{}", nested(depth)))
    };
    let yaml =
        |depth| format!("apiVersion: v1\nkind: Pod\nspec:\n  containers: [{{name: a}}]\n  deep: {}\n", nested(depth));
    for form in [&json as &dyn Fn(usize) -> String, &yaml] {
        piped(&["run", "--strict=false", "--module", &module()], form(128)).exits(0).prints("1 admitted (1 changed)");
        for depth in [129, 100_000] {
            piped(&["run"], form(depth)).exits(2).complains("limit of 128 levels");
        }
    }
}

#[test]
fn alias_expansion() {
    let laughs = |levels| {
        let level = |index: usize| format!("  l{index}: &l{index} [{}]\n", format!("*l{}, ", index - 1).repeat(10));
        format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  l0: &l0 ha\n{}", (1..=levels).map(level).collect::<String>())
    };
    piped(&["run", "--strict=false"], laughs(5)).exits(0).prints("1 skipped");
    for levels in [6, 30] {
        piped(&["run"], laughs(levels)).exits(2).complains("aliases expand past the limit of 8 MiB");
    }
}

#[test]
fn the_costliest_requests_within_the_limits_end_well_inside_the_caps() {
    let meter = Meter::default();
    let many = |count, make: &dyn Fn(usize) -> Value| (0..count).map(make).collect::<Value>();
    let labels: Value = (0..100_000).map(|index| (format!("k{index}"), "v")).collect();
    let pools = json!({"pools": many(500, &|index| exclusive_pool(&format!("team-{index}")))});
    let zoned = json!({"pools": [{"name": "zoned", "namespaces": ["shop"], "zones": ["a"]}]});
    let wide = json!({"pools": [{"name": "wide", "namespaces": ["shop"], "nodeAffinity":
        requiring(many(256, &|index| term("a", "In", &[&index.to_string()])))["nodeAffinity"]}]});
    let huge_term = requiring(
        json!([{"matchExpressions": [{"key": "b", "operator": "In", "values": many(100_000, &|index| index.to_string().into())}]}]),
    );
    for (spec, settings, expected) in [
        (
            json!({"containers": many(50_000, &|index| json!({"name": format!("c{index}"), "image": "a"}))}),
            json!({}),
            "mutated_object",
        ),
        (
            json!({"nodeSelector": labels}),
            json!({"podNodeSelector": {"whitelists": {"shop": "a=b"}}}),
            "and 99900 more violations",
        ),
        (json!({"tolerations": many(1024, &|_| json!({"operator": "Exists"}))}), pools, "exclusive pool"),
        (json!({"affinity": huge_term}), zoned, "mutated_object"),
        (json!({"affinity": huge_term}), wide, "limit of 1 MiB"),
        (
            json!({"containers": [{"name": "a", "image": "a".repeat(1 << 20)}]}),
            json!({"alwaysPullImages": {"exceptImages": [format!("{}*b*", "*a".repeat(1000))]}}),
            "mutated_object",
        ),
    ] {
        let measured = meter.validate(&creating(&pod("shop", "app", spec)), &settings, &namespace("shop", json!({})));
        assert_contains(&measured.reply.to_string(), expected);
        assert!(measured.instructions < 3_000_000_000, "{expected}: {} instructions", measured.instructions);
        assert!(measured.memory < 128 << 20, "{expected}: {} bytes", measured.memory);
    }
}

//! Inputs in which two sizes could multiply, each beside a tenth of itself.

use podfence_e2e::{Scratch, http::collection, objects::*, proxy};
use serde_json::{Value, json};

use crate::{percentile, scale::time_and_memory, table};

const ROUNDS: usize = 9;

/// The command line for a size, with its files written.
type Shape = fn(&Scratch, usize) -> Vec<String>;

/// `SHAPES=reach` picks those whose names have that word.
pub fn run() {
    let shapes: [(&str, usize, i32, Shape); 19] = [
        ("`run`, an exclusive pool for each of N tenants", 2_000, 0, |at, n| on_tenants(at, "run", own_pools(n), n)),
        ("`audit`, the same", 2_000, 1, |at, n| on_tenants(at, "audit", own_pools(n), n)),
        ("Gatekeeper export, the same", 2_000, 0, |at, n| {
            let settings = at.write("s.json", own_pools(n).to_string());
            words(&["manifest", "--host", "gatekeeper", "--ca-bundle", "e2e/example-ca.crt", "-s", &settings])
        }),
        ("`audit`, one pool for N tenants", 10_000, 1, |at, n| {
            on_tenants(at, "audit", json!({"pools": [tenants_pool()]}), n)
        }),
        ("`run`, N broken JSON values", 50_000, 2, |at, n| words(&["run", &at.write("a.json", "{\"a\":\n".repeat(n))])),
        ("`audit`, N namespaces whose selector none of N/2 Nodes meets", 10_000, 1, unsatisfiable),
        ("`audit --evict`, N misplaced Pods that fit nowhere", 50_000, 1, eviction_plan),
        ("`test`, N cases on N pools", 1_000, 0, suite),
        ("`run`, a Pod with N preferred terms", 1_000, 0, preferred_terms),
        ("`settings suggest`, N tenants", 2_000, 0, suggestion),
        ("`audit`, N exceptions with suffix patterns, in N namespaces", 3_000, 0, suffix_exceptions),
        ("`audit`, N different `Gt` affinities on N Nodes", 5_000, 1, bounds),
        ("`audit`, N different taints", 2_000, 1, own_taints),
        ("`audit`, N pools on request for N namespaces", 600, 0, pools_on_request),
        ("`reach`, N tenants on 5 N Nodes, one pool", 1_000, 0, |at, n| {
            reach(at, json!({"pools": [tenants_pool()]}), n)
        }),
        ("`reach`, the same with a pool each", 1_000, 0, |at, n| reach(at, own_pools(n), n)),
        ("`reach`, one pool, and all tenants in `warn`", 1_000, 1, |at, n| {
            reach(
                at,
                json!({"pools": [tenants_pool()], "exceptions": [{"name": "all", "namespaces": ["team-*"], "mode": "warn"}]}),
                n,
            )
        }),
        ("`reach`, a pool each, and a reserved label for 3 in 10", 1_000, 0, reserved_labels),
        ("`reach --since`, one pool, which becomes exclusive", 1_000, 0, |at, n| {
            let earlier = json!({"pools": [merged(tenants_pool(), json!({"exclusive": false}))]});
            [
                reach(at, json!({"pools": [tenants_pool()]}), n),
                words(&["--since", &at.write("earlier.json", earlier.to_string())]),
            ]
            .concat()
        }),
    ];
    table(&["Shape", "N", "Time", "Peak memory", "Time against N/10", "Memory against N/10"]);
    let wanted = std::env::var("SHAPES").unwrap_or_default();
    for (name, size, exit, shape) in shapes.into_iter().filter(|(name, ..)| name.contains(&wanted)) {
        let inputs = [size / 10, size].map(|size| {
            let scratch = Scratch::default();
            (shape(&scratch, size), scratch)
        });
        let measure = |args: &[String]| time_and_memory(&args.iter().map(String::as_str).collect::<Vec<_>>(), exit);
        // The sizes take turns, so that a slow spell of the machine affects both.
        let rounds: Vec<_> = (0..ROUNDS).map(|_| inputs.each_ref().map(|(args, _)| measure(args))).collect();
        let [(small_time, small_memory), (time, memory)] = [0, 1].map(|input| {
            let mut runs: Vec<_> = rounds.iter().map(|round| round[input]).collect();
            percentile(&mut runs, 50)
        });
        let (slower, larger) = (time.div_duration_f64(small_time), memory as f64 / small_memory as f64);
        println!(
            "| {name} | {size} | {:.2} s | {} MiB | {slower:.1} | {larger:.1} |",
            time.as_secs_f64(),
            memory >> 10
        );
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

fn teams(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|index| format!("team-{index}"))
}

fn own_pools(count: usize) -> Value {
    json!({"pools": teams(count).map(|team| exclusive_pool(&team)).collect::<Value>()})
}

fn reach(scratch: &Scratch, settings: Value, count: usize) -> Vec<String> {
    let of_team = |team: String| {
        let node = |index| {
            node(&format!("{team}-{index}"), json!({"pool": team, HOSTNAME: format!("{team}-{index}")}), taints(&team))
        };
        (0..5).map(node).chain([tenant(&team)]).collect::<Vec<_>>()
    };
    let objects = list_of(&teams(count).flat_map(of_team).chain([namespace("default", json!({}))]).collect::<Vec<_>>());
    words(&["reach", &scratch.write("a.json", objects), "-s", &scratch.write("s.json", settings.to_string())])
}

fn reserved_labels(scratch: &Scratch, count: usize) -> Vec<String> {
    let mut settings = own_pools(count);
    (0..count * 3 / 10).for_each(|index| settings["pools"][index]["reservedLabel"] = "pool".into());
    reach(scratch, settings, count)
}

fn on_tenants(scratch: &Scratch, command: &str, settings: Value, count: usize) -> Vec<String> {
    let of_team = |team: String| {
        let spec = if command == "run" { json!({}) } else { json!({"nodeName": team}) };
        [tenant(&team), node(&team, json!({"pool": team}), taints(&team)), pod(&team, "app", spec)]
    };
    let objects = list_of(&teams(count).flat_map(of_team).collect::<Vec<_>>());
    words(&[command, &scratch.write("a.json", objects), "-s", &scratch.write("s.json", settings.to_string())])
}

fn suggestion(scratch: &Scratch, count: usize) -> Vec<String> {
    let of_team = |team: String| {
        let running = replica(&team, "app", merged(placed_in(&team), json!({"nodeName": team})));
        [tenant(&team), node(&team, json!({"pool": team}), taints(&team)), running]
    };
    words(&[
        "settings",
        "suggest",
        &scratch.write("a.json", list_of(&teams(count).flat_map(of_team).collect::<Vec<_>>())),
    ])
}

fn unsatisfiable(scratch: &Scratch, count: usize) -> Vec<String> {
    let namespaces = teams(count).map(|team| namespace(&team, json!({SELECTOR: "pool=none"})));
    let nodes = teams(count / 2).map(|team| node(&team, json!({"pool": team}), json!([])));
    words(&["audit", &scratch.write("a.json", list_of(&namespaces.chain(nodes).collect::<Vec<_>>()))])
}

/// Lists come from memory, so that etcd's own growth is not in the figure. The plan needs no other request.
fn eviction_plan(scratch: &Scratch, count: usize) -> Vec<String> {
    let objects = homeless(count);
    let url = proxy::serve(move |_, path, _| {
        let resource = path.split('?').next().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let is_listed = |object: &&Value| collection(object).rsplit('/').next() == Some(resource);
        proxy::reply(200, list_of(&objects.iter().filter(is_listed).cloned().collect::<Vec<_>>()))
    });
    words(&["audit", "--evict", "--kubeconfig", &proxy::kubeconfig(scratch, &url)])
}

/// Pods in workloads of five, on a tenth as many Nodes, none of which has the label that they need.
fn homeless(count: usize) -> Vec<Value> {
    let nodes = teams(count / 10).map(|team| node(&team, json!({"env": "dev"}), json!([])));
    let workloads = (0..count / 5).map(|index| workload("ReplicaSet", "shop", &format!("app-{index}"), json!({})));
    let pods = (0..count).map(|index| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("app-{}", index / 5), "controller": true});
        let pod = pod("shop", &format!("pod-{index}"), json!({"nodeName": format!("team-{}", index / 10)}));
        merged(pod, json!({"metadata": {"ownerReferences": [owner]}}))
    });
    [namespace("shop", json!({SELECTOR: "env=prod"}))].into_iter().chain(nodes).chain(workloads).chain(pods).collect()
}

fn audit_of(scratch: &Scratch, settings: Value, objects: impl Iterator<Item = Value>) -> Vec<String> {
    let dump = scratch.write("a.json", list_of(&objects.collect::<Vec<_>>()));
    words(&["audit", &dump, "-s", &scratch.write("s.json", settings.to_string())])
}

fn suffix_exceptions(scratch: &Scratch, count: usize) -> Vec<String> {
    let exceptions: Value =
        teams(count).map(|team| json!({"name": team, "namespaces": [format!("*-{team}")]})).collect();
    let of_team = |team| {
        let name = format!("prod-{team}");
        [namespace(&name, json!({})), deployment(&name, "web", 1, json!({}))]
    };
    audit_of(scratch, json!({"exceptions": exceptions}), teams(count).flat_map(of_team))
}

/// Only the last Nodes meet the first bounds, and none meets the last.
fn bounds(scratch: &Scratch, count: usize) -> Vec<String> {
    let of_index = |index: usize| {
        let (name, above) = (format!("n-{index:05}"), (count / 2 + index).to_string());
        let affinity = json!({"affinity": requiring(json!([term("rank", "Gt", &[&above])]))});
        [node(&name, json!({"rank": index.to_string()}), json!([])), deployment("shop", &name, 1, affinity)]
    };
    audit_of(scratch, json!({}), (0..count).flat_map(of_index).chain([namespace("shop", json!({}))]))
}

/// Each Node has a common taint and one of its own, and every other workload tolerates only its own.
fn own_taints(scratch: &Scratch, count: usize) -> Vec<String> {
    let of_team = |(index, team): (usize, String)| {
        let both = [json!({"key": team, "effect": "NoSchedule"}), json!({"key": "spot", "effect": "NoSchedule"})];
        let tolerating = json!({"tolerations": both[..1 + index % 2]});
        [node(&team, json!({}), json!(both)), namespace(&team, json!({})), deployment(&team, "web", 1, tolerating)]
    };
    audit_of(scratch, json!({}), teams(count).enumerate().flat_map(of_team))
}

fn pools_on_request(scratch: &Scratch, count: usize) -> Vec<String> {
    let pool = |team: String| merged(exclusive_pool(&team), json!({"namespaces": ["*"], "onRequest": {}}));
    let of_team = |team: String| {
        let asking = deployment(&team, "web", 1, json!({"tolerations": taints(&team)}));
        [namespace(&team, json!({})), node(&team, json!({"pool": team}), taints(&team)), asking]
    };
    audit_of(scratch, json!({"pools": teams(count).map(pool).collect::<Value>()}), teams(count).flat_map(of_team))
}

fn suite(scratch: &Scratch, count: usize) -> Vec<String> {
    let case =
        |team: String| json!({"name": team, "object": pod(&team, "app", json!({})), "expect": {"allowed": true}});
    let namespaces: Value = teams(count).map(|team| (team, json!({}))).collect();
    let suite = json!({"settings": own_pools(count), "namespaces": namespaces, "cases": teams(count).map(case).collect::<Value>()});
    words(&["test", &scratch.write("suite.json", suite.to_string())])
}

fn preferred_terms(scratch: &Scratch, count: usize) -> Vec<String> {
    let preferring = |prefix: &str| {
        let terms = teams(count).map(|team| json!({"weight": 1, "preference": term(prefix, "In", &[&team])}));
        json!({"preferredDuringSchedulingIgnoredDuringExecution": terms.collect::<Value>()})
    };
    let settings = json!({"pools": [{"name": "all", "namespaces": ["*"], "nodeAffinity": preferring("ours")}]});
    let pod = pod("shop", "app", json!({"affinity": {"nodeAffinity": preferring("theirs")}}));
    let objects = list_of(&[namespace("shop", json!({})), pod]);
    words(&["run", &scratch.write("a.json", objects), "-s", &scratch.write("s.json", settings.to_string())])
}

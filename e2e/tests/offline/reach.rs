//! `podfence reach` leaves out no Node that a Pod can get onto, and says what opens each hole.

use std::collections::{BTreeMap, BTreeSet};

use podfence_e2e::{
    Scratch, assert_contains,
    cli::{Finished, piped, podfence},
    generate::Generator,
    items,
    objects::{exclusive_pool, list_of, merged, namespace, node, taints, tenant, tenants_pool},
    root,
};
use podfence_input::Inputs;
use podfence_model::{ApiServer, Fleet, User, reach::Question};
use podfence_policy::Policy;
use serde_json::{Value, json};

/// Whether a witness does something, so that the search can be judged as if it had not tried that.
type Way = fn(&Value) -> bool;

const WAYS: [(&str, Way); 7] = [
    ("labels", |it| it["kind"] == "Pod" && it["metadata"]["labels"].is_object()),
    ("a DaemonSet", |it| it["kind"] == "DaemonSet"),
    ("tolerations", |it| it["spec"]["tolerations"].is_array()),
    ("a toleration without a key", |it| items(&it["spec"]["tolerations"]).iter().any(|it| it["key"].is_null())),
    ("a selector", |it| it["spec"]["nodeSelector"].is_object()),
    ("a resource", |it| it["spec"]["containers"][0]["resources"].is_object()),
    ("nodeName", |it| it["spec"]["nodeName"].is_string()),
];

#[test]
fn no_admitted_pod_fits_a_node_that_is_left_out() {
    let (mut landings, mut needed) = (0, BTreeSet::new());
    for seed in 0..std::env::var("SEEDS").map_or(500, |count| count.parse().unwrap()) {
        let mut random = Generator::new(seed);
        let settings = random.tenant_settings();
        let Ok(policy) = Policy::new(&settings.to_string()) else { continue };
        let (nodes, name) = (random.nodes_for(&settings), random.pick(&["t-1", "t-2", "guest-1"]));
        let hostile: Vec<_> = (0..120).map(|_| random.hostile(name, &nodes)).collect();
        let mut inputs = Inputs::new("default", User::default());
        assert!(
            inputs
                .read("world", &list_of(&[&nodes[..], &hostile, &[random.tenant_namespace(name)]].concat()))
                .is_empty()
        );
        let subjects = std::mem::take(&mut inputs.subjects);
        let Inputs { namespaces, surroundings, .. } = &inputs;
        let (user, all) = (&User::default(), inputs.nodes.iter().collect());
        let question = Question {
            settings: &settings,
            since: None,
            namespaces,
            only: None,
            nodes: all,
            surroundings,
            user,
            accepted: &[],
        };
        let report = question.answer().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut witnesses = BTreeMap::new();
        for reach in &report.namespaces[0].reaches {
            let groups = report.node_groups.iter().filter(|group| reach.node_groups.contains(&group.id));
            witnesses.extend(groups.flat_map(|group| &group.nodes).map(|node| (node, &reach.witness)));
        }

        let (fleet, api_server) =
            (Fleet::new(&inputs.nodes, surroundings), ApiServer::new(surroundings, policy.settings()));
        for (subject, manifest) in subjects.into_iter().zip(&hostile) {
            let explained = subject.admit(api_server, &|request| Ok(policy.review(request, namespaces))).unwrap();
            let [_, Some(replicas)] = explained.replicas(namespaces, surroundings) else { continue };
            for place in fleet.places.iter().filter(|place| replicas.reasons(**place).is_empty()) {
                let witness = witnesses.get(&place.node.name);
                let witness =
                    witness.unwrap_or_else(|| panic!("seed {seed}: {:?}\n{manifest}\n{settings}", place.node));
                needed.extend(WAYS.iter().filter(|(_, is_used_by)| is_used_by(witness)).map(|(way, _)| *way));
                landings += 1;
            }
        }
    }
    // The search tries the least Pod first, so without one of these it would have missed such a landing.
    assert_eq!(needed, WAYS.iter().map(|(way, _)| *way).collect(), "{landings} landings");
    assert!(landings > 5000, "{landings}");
}

fn tenants(count: usize) -> Vec<Value> {
    let of_tenant = |name: String| [tenant(&name), node(&format!("{name}-1"), json!({"pool": name}), taints(&name))];
    let others = [namespace("tools", json!({})), node("shared-1", json!({}), json!([]))];
    (0..count).flat_map(|index| of_tenant(format!("team-{index}"))).chain(others).collect()
}

fn reach(objects: &[Value], settings: &Value, flags: &[&str]) -> Finished {
    piped(&[&["reach", "-", "--settings-json", &settings.to_string()], flags].concat(), list_of(objects))
}

fn fenced() -> Value {
    json!({"pools": [tenants_pool()]})
}

fn with_debug_exception(name: &str) -> Value {
    merged(
        fenced(),
        json!({"exceptions": [{"name": name, "namespaces": ["team-*"], "podSelector": {"matchLabels": {"debug": "on"}}}]}),
    )
}

#[test]
fn sixty_fenced_tenants_fit_one_screen_and_so_does_a_hole_in_each() {
    let closed = reach(&tenants(60), &fenced(), &[])
        .exits(0)
        .prints("no tenant reaches another's Nodes")
        .prints("takes on trust");
    assert!(closed.stdout.lines().count() < 12 && !closed.stdout.contains("is off"), "{}", closed.stdout);
    reach(&tenants(2), &merged(fenced(), json!({"bindingGuard": false, "namespaceGuard": false})), &[])
        .exits(0)
        .prints("since bindingGuard is off")
        .prints("since namespaceGuard is off");

    let settings = with_debug_exception("debug");
    let open = reach(&tenants(60), &settings, &[])
        .exits(1)
        .prints("intrusion: team-0, ")
        .prints("escape: ")
        .prints("debug: \"on\"");
    assert!(open.prints("through exception \"debug\"").prints("to close it").stdout.lines().count() < 40);
    reach(&tenants(3), &settings, &["--accept", "debug"]).exits(0).prints("accepted: ");
    reach(&tenants(3), &settings, &["--accept", "typo"]).exits(2).complains("no exception of that name");
}

#[test]
fn each_hole_names_its_own_cause() {
    let causes = |objects: &[Value], settings: &Value, flags: &[&str]| -> BTreeSet<_> {
        let report = reach(objects, settings, &[&["-o", "json"], flags].concat()).exits(1).json();
        items(&report["holes"])
            .iter()
            .map(|it| {
                format!("{} {} {} {}", it["type"], it["namespace"], it["cause"], it["accepted"])
                    .replace(['"', '\\'], "")
            })
            .collect()
    };
    let untainted = [tenants(1), vec![node("late", json!({"pool": "team-0"}), json!([]))]].concat();
    // The exception applies to that Pod too, but is not what lets it through.
    let harmless =
        merged(fenced(), json!({"exceptions": [{"name": "free", "namespaces": ["tools"], "rules": ["placement"]}]}));
    assert_eq!(
        causes(&untainted, &harmless, &["--accept", "free"]),
        ["intrusion tools a Node without its taint false".into()].into()
    );
    reach(&untainted, &json!({"pools": [merged(tenants_pool(), json!({"reservedLabel": "pool"}))]}), &[]).exits(0);

    let on_request = |name: &str, replaced: &str| json!({"name": name, "namespaces": ["team-*"], "nodeSelector": {name: "yes"}, "onRequest": {"podSelector": {"matchLabels": {name: "yes"}}, "replaces": [replaced]}});
    let home = json!({"name": "tenants", "namespaces": ["team-*"], "nodeSelector": "pool=$(namespace.name)"});
    let chain = json!({"pools": [home, on_request("gpu", "tenants"), on_request("spot", "gpu")]});
    let spot = [tenant("team-a"), node("other", json!({"pool": "team-b", "spot": "yes"}), json!([]))];
    assert_contains(causes(&spot, &chain, &[]).first().unwrap(), "escape team-a pool spot, on request");

    let by_user = merged(fenced(), json!({"exceptions": [{"name": "ops", "groups": ["ops"]}]}));
    reach(&tenants(1), &by_user, &[]).exits(0).prints("user of exception \"ops\"");
    assert!(causes(&tenants(1), &by_user, &["--as-group", "ops"]).contains("intrusion tools exception ops false"));
    let by_controller = merged(fenced(), json!({"exempt": {"groups": ["system:serviceaccounts"]}}));
    reach(&tenants(1), &by_controller, &[]).exits(1).prints("through an exemption").prints("kind: Deployment");
}

#[test]
fn a_change_fails_only_if_it_opens_or_weakens_something() {
    let scratch = Scratch::default();
    let since = |earlier: &Value, later: &Value, flags: &[&str]| {
        reach(&tenants(2), later, &[&["--since", &scratch.write("earlier.json", earlier.to_string())], flags].concat())
    };
    let open = with_debug_exception("debug");
    since(&fenced(), &open, &[])
        .exits(1)
        .prints("gained: team-0 can now reach 2 Nodes (shared-1, team-1-1)")
        .prints("kind: Pod");
    since(&fenced(), &open, &["--accept", "debug"]).exits(0);
    since(&open, &open, &[]).exits(0).prints("opens no Node");
    since(&open, &fenced(), &[]).exits(0).prints("lost: team-0 can no longer reach");
    for (patch, words) in [
        (json!({"bindingGuard": false}), "bindingGuard is switched off"),
        (json!({"namespaceGuard": {"trustedGroups": ["dev"]}}), "namespaceGuard.trustedGroups now has \"dev\""),
        (json!({"exempt": {"namespaces": ["tools"]}}), "tools can now reach"),
        (json!({"monitor": true}), "nothing is enforced"),
    ] {
        since(&fenced(), &merged(fenced(), patch), &[]).exits(1).prints(words);
    }
    let listing = merged(fenced(), json!({"namespaceGuard": {"trustedUsers": ["ops"]}}));
    since(&listing, &fenced(), &[]).exits(1).prints("namespaceGuard now trusts whoever may update namespaces");
    since(&listing, &listing, &[]).exits(0);
}

#[test]
fn names_stay_text_in_the_terminal_and_in_markdown() {
    let settings = with_debug_exception("<img> | @all [x](y)");
    let objects = [tenants(1), vec![node("odd\u{1b}[2J|`", json!({"pool": "other"}), taints("other"))]].concat();
    assert!(!reach(&objects, &settings, &[]).exits(1).stdout.contains('\u{1b}'));
    let markdown = reach(&objects, &settings, &["-o", "markdown"])
        .exits(1)
        .prints(r"\<img\> \| @&#8203;all \[x\](y)")
        .prints(r"odd?\[2J\|\`");
    assert!(!markdown.stdout.contains('\u{1b}'));
}

#[test]
fn it_gives_no_answer_rather_than_part_of_one() {
    let refused = |objects: &[Value], settings: &Value, cause: &str| {
        assert_eq!(reach(objects, settings, &[]).exits(2).complains(cause).stdout, "")
    };
    refused(&[tenant("a")], &fenced(), "no Nodes; make a dump with kubectl get ns,nodes");
    refused(&[node("a", json!({}), json!([]))], &fenced(), "no Namespaces");
    let exception = |index| json!({"name": format!("e{index}"), "namespaces": ["*"], "podSelector": {"matchLabels": {format!("k{index}"): "a"}}});
    refused(
        &tenants(1),
        &json!({"exceptions": (0..20).map(exception).collect::<Value>()}),
        "over 4096 combinations of labels",
    );
    let offer = |index| json!({"name": format!("p{index}"), "namespaces": ["*"], "taints": taints(&format!("p{index}")), "onRequest": {}});
    refused(&tenants(1), &json!({"pools": (0..20).map(offer).collect::<Value>()}), "in over 2000 ways");
    let by_taint = |index| merged(exclusive_pool(&format!("team-{index}")), json!({"nodeSelector": null}));
    refused(&tenants(300), &json!({"pools": (0..300).map(by_taint).collect::<Value>()}), "over 50000 pairs");
}

#[test]
fn no_recipe_has_a_hole_that_it_does_not_own_to() {
    let known = BTreeMap::from([
        // Node agents must run on every Node, and only administrators may use their namespace.
        ("node-agents", &["through exception \"node-agents\""][..]),
        // The rollout is under way: one wave only warns, and the taint comes last.
        ("waves", &["through a Node without its taint", "through exception \"later-waves\""]),
    ]);
    for recipe in std::fs::read_dir(root().join("e2e/recipes")).unwrap().map(|entry| entry.unwrap().path()) {
        let [settings, namespaces, nodes] =
            ["settings", "namespaces", "nodes"].map(|name| format!("{}/{name}.yaml", recipe.display()));
        let causes = known.get(recipe.file_name().unwrap().to_str().unwrap()).copied().unwrap_or_default();
        let run = podfence(&["reach", &namespaces, &nodes, "-s", &settings]).exits((!causes.is_empty()).into());
        assert_eq!(run.stdout.matches("\n  through ").count(), causes.len(), "{}", run.stdout);
        causes.iter().for_each(|cause| assert_contains(&run.stdout, cause));
    }
}

#[test]
fn a_node_with_a_misspelt_kind_is_an_error_and_not_left_out() {
    let dump = std::fs::read_to_string(podfence_e2e::root().join("e2e/cluster/dump.yaml")).unwrap();
    let reach = |dump: &str| podfence_e2e::cli::piped(&["reach", "-s", "e2e/cluster/settings.yaml", "-"], dump);
    reach(&dump).exits(0);
    for slip in ["kind: NODE", "kind: Nod", "kind: nod"] {
        reach(&dump.replacen("kind: Node", slip, 1)).exits(2).complains("write apiVersion: v1 and kind: Node");
    }
}

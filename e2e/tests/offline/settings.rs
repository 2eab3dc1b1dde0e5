//! Settings that are refused at load, and why.

use podfence_e2e::{
    assert_contains,
    cli::{piped, podfence},
    documents,
    meter::Meter,
};
use serde_json::json;

#[test]
fn the_module_refuses_bad_settings_with_the_path_of_the_key() {
    let pool = |rest: &str| format!("pools: [{{name: a, namespaces: [a], {rest}}}]");
    let required = |terms: &str| {
        pool(&format!(
            "nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}"
        ))
    };
    let shared = "taints: [{key: k, effect: NoSchedule}]";
    let meter = Meter::default();
    for (settings, message) in [
        ("[]".into(), "settings: expected an object, found a list"),
        ("compatability: safe".into(), "compatability: unknown key; did you mean \"compatibility\"?"),
        ("zzz: null".into(), "zzz: unknown key; expected one of plugins, "),
        (
            "plugins: [AlwaysPullImage]".into(),
            "plugins[0]: unknown value \"AlwaysPullImage\"; did you mean \"AlwaysPullImages\"?",
        ),
        ("exempt: []".into(), "exempt: expected an object, found a list"),
        ("exempt: {users: admin}".into(), "exempt.users: expected a list, found a string"),
        ("denyNodeName: 'true'".into(), "denyNodeName: expected a boolean, found a string"),
        ("bindingGuard: 'off'".into(), "bindingGuard: expected"),
        ("namespaceGuard: {trustedUser: [a]}".into(), "namespaceGuard.trustedUser: unknown key; did you mean"),
        ("podSecurity: {enforce: strict}".into(), "podSecurity.enforce: unknown value"),
        (
            "podNodeSelector: {whitelists: {a: {gpu: true}}}".into(),
            "whitelists.a.gpu: expected a string, found a boolean; put it in quotes",
        ),
        (
            "podNodeSelector: {clusterDefaultNodeSelector: {a b: c}}".into(),
            "clusterDefaultNodeSelector: \"a b\" is not a valid label key",
        ),
        (
            "podTolerationRestriction: {default: [{kye: a}]}".into(),
            "default[0].kye: unknown key; did you mean \"key\"?",
        ),
        (
            "podTolerationRestriction: {whitelist: [{value: a}]}".into(),
            "whitelist[0]: a toleration without a key needs operator Exists",
        ),
        ("podTolerationRestriction: {default: [{key: a, tolerationSeconds: 1}]}".into(), "needs effect NoExecute"),
        ("pools: [{namespaces: [a]}]".into(), "pools[0].name: is missing"),
        ("pools: [{name: a, namespaces: []}]".into(), "pools[0].namespaces: the pool has no members"),
        (
            "pools: [{name: a, namespaces: [a]}, {name: a, namespaces: [b]}]".into(),
            "pools[1].name: another pool is already named \"a\"",
        ),
        (pool("zones: [a], zoneIds: [b]"), "pools[0].zoneIds: set zones or zoneIds, not both"),
        (pool("exclusive: true"), "pools[0].exclusive: needs taints"),
        (
            pool("exclusive: true, taints: [{key: a, effect: PreferNoSchedule}]"),
            "pools[0].exclusive: needs taints with effect",
        ),
        (pool("taints: [{key: a}]"), "pools[0].taints[0].effect: is missing"),
        (pool("zones: [a], nodeSelector: topology.kubernetes.io/zone=b"), "pools[0]: no node can meet"),
        (
            pool("namespaceSelector: {matchLabel: {}}"),
            "namespaceSelector.matchLabel: unknown key; did you mean \"matchLabels\"?",
        ),
        (
            pool("namespaceSelector: {matchExpressions: [{key: a, operator: Gt}]}"),
            "matchExpressions[0].operator: unknown value \"Gt\"",
        ),
        (required("[]"), "nodeSelectorTerms: needs at least one term"),
        (required("[{}]"), "an empty term matches no node"),
        (
            required("[{matchExpressions: [{key: a, operator: in, values: [b]}]}]"),
            "operator: unknown value \"in\"; did you mean \"In\"?",
        ),
        (required("[{matchExpressions: [{key: a, operator: In}]}]"), "values: In and NotIn need at least one value"),
        (
            format!(
                "pools: [{{name: a, namespaces: [a], exclusive: true, {shared}}}, {{name: b, namespaces: [b], {shared}}}]"
            ),
            "pools[1].taints[0]: k:NoSchedule is also a taint of pool \"a\"",
        ),
    ] {
        let verdict = meter.call("validate_settings", documents(&settings)[0].to_string().as_bytes(), b"").reply;
        assert_eq!(verdict["valid"], false, "{settings}");
        assert_contains(verdict["message"].as_str().unwrap(), message);
    }
    assert_eq!(meter.call("validate_settings", br#"{"exempt": null}"#, b"").reply, json!({"valid": true}));
}

#[test]
fn check_shows_the_line() {
    let settings = "pools:\n  - name: a\n    namespaces: [a]\n    zone: [b]\n";
    piped(&["settings", "check", "-"], settings).exits(1).complains("<stdin>:4:5").complains("did you mean \"zones\"?");
    podfence(&["settings", "check", "missing.yaml"]).exits(2).complains("cannot read missing.yaml");
    piped(&["settings", "check", "-"], "phase: mutate\n---\nphase: validate").exits(1).complains("this is a second");
}

#[test]
fn check_points_out_what_undoes_isolation_or_refuses_every_pod() {
    let exclusive = "name: a, exclusive: true, taints: [{key: a, effect: NoSchedule}]";
    for (settings, warning) in [
        ("pools: [{name: a, namespaces: [kube-system], zones: [a]}]".into(), "set exempt.kubeSystem: false"),
        ("exempt: {kubeSystem: false, namespaces: [kube-*]}".into(), "kubeSystem: false has no effect"),
        (format!("{{denyNodeName: false, pools: [{{{exclusive}, namespaces: [a]}}]}}"), "false has no effect"),
        ("pools: [{name: a, namespaces: [a], zones: []}]".into(), "has no selector, affinity, zones or taints"),
        (format!("pools: [{{{exclusive}, namespaceSelector: {{matchLabels: null}}}}]"), "every namespace is a member"),
        ("exempt: {groups: ['system:serviceaccounts:kube-system']}".into(), "for every tenant"),
        (
            "podTolerationRestriction: {default: [{key: a}], whitelist: [{key: b}]}".into(),
            "is not in the cluster's whitelist",
        ),
        (
            format!(
                "{{podTolerationRestriction: {{default: [{{key: a}}]}}, pools: [{{{exclusive}, namespaces: [a]}}]}}"
            ),
            "tolerates a taint",
        ),
        (
            "pools: [{name: a, namespaces: [x], nodeSelector: k=a}, {name: b, namespaces: [x], nodeSelector: k=b}]"
                .into(),
            "disagree on k",
        ),
    ] {
        piped(&["settings", "check", "-"], settings).exits(0).complains(warning);
    }
    assert_eq!(podfence(&["settings", "check", "e2e/recipes/prod-and-non-prod/settings.yaml"]).exits(0).stderr, "");
}

#[test]
fn check_points_out_what_has_no_effect() {
    let settings = "{plugins: [], exempt: {namespaces: [team-.*]}, alwaysPullImages: {exceptImages: [a]}}";
    let checked = podfence(&["settings", "check", "--settings-json", settings]).exits(0).prints("valid");
    checked
        .complains("\"team-.*\" can match no namespace")
        .complains("AlwaysPullImages has settings but is not in plugins");
}

#[test]
fn a_fence_with_a_gap_gets_an_error_or_a_note() {
    let check = |settings: &str| podfence_e2e::cli::piped(&["settings", "check", "-"], settings);
    let pool = |name: &str, rest: &str| format!("{{name: {name}, namespaces: [{name}], nodeSelector: pool=a, {rest}}}");
    let pools = |all: &[String]| format!("pools: [{}]", all.join(", "));
    let (reserving, tainted) =
        (pool("a", "exclusive: true, reservedLabel: pool"), "exclusive: true, taints: [{key: a, effect: NoSchedule}]");
    assert_eq!(check(&pools(std::slice::from_ref(&reserving))).exits(0).stderr, "");
    for (settings, error) in [
        (pools(&[pool("a", "exclusive: true, reservedLabel: other")]), "must be a key of the pool's nodeSelector"),
        (pools(&[pool("a", "reservedLabel: pool")]), "needs exclusive: true"),
        (pools(&[reserving, pool("b", "")]), "pool=a is reserved by pool \"a\""),
        (pools(&[pool("a", "allowedPriorityClasses: [high]")]), "set that too"),
        (pools(&[pool("a", "runtimeClassName: No Name")]), "must be the name of a RuntimeClass"),
    ] {
        let run = check(&settings);
        assert!(run.code != 0 && (run.stdout + &run.stderr).contains(error), "{settings}");
    }
    let chain = [pool("a", ""), pool("b", "onRequest: {replaces: [a]}"), pool("c", "onRequest: {replaces: [b]}")];
    for (settings, note) in [
        (format!("bindingGuard: false\n{}", pools(&[pool("a", tainted)])), "whoever may create a Binding"),
        (pools(&chain), "keeps the selector of neither \"b\" nor \"a\""),
        ("bindingGuard: {trustedGroups: [system:authenticated]}".into(), "bindingGuard trusts everyone"),
        ("namespaceGuard: {trustedUsers: ['*']}".into(), "namespaceGuard trusts everyone"),
    ] {
        check(&settings).exits(0).complains(note);
    }
    assert_eq!(check(&pools(&[pool("a", tainted)])).exits(0).stderr, "");
}

//! `podfence settings import`

use podfence_e2e::{Scratch, cli::podfence, documents};
use serde_json::json;

const CONFIGURATION: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - {name: PodNodeSelector, path: selector.yaml}
  - name: PodTolerationRestriction
    configuration: {kind: Configuration, default: [{key: a, operator: Exists}], whitelist: []}
  - name: PodSecurity
    configuration:
      defaults: {enforce: baseline, enforce-version: v1.30, warn: restricted, warn-version: latest}
      exemptions: {namespaces: [kube-system], usernames: []}
  - {name: EventRateLimit, path: elsewhere.yaml}
";

#[test]
fn carries_over_what_it_can_and_names_the_rest() {
    let scratch = Scratch::default();
    let file = scratch.write("admission.yaml", CONFIGURATION);
    podfence(&["settings", "import", &file]).exits(2).complains("cannot follow the path of PodNodeSelector");
    scratch
        .write("selector.yaml", "podNodeSelectorPluginConfig: {clusterDefaultNodeSelector: env=dev, shop: env=prod}");

    let enabled =
        "--enable-admission-plugins=NodeRestriction,AlwaysPullImages,PodNodeSelector,PodTolerationRestriction";
    let import = podfence(&["settings", "import", &file, enabled]).exits(0);
    let expected = json!({
        "plugins": ["PodNodeSelector", "PodTolerationRestriction", "AlwaysPullImages"],
        "podNodeSelector": {"clusterDefaultNodeSelector": "env=dev", "whitelists": {"shop": "env=prod"}},
        "podTolerationRestriction": {"default": [{"key": "a", "operator": "Exists"}]},
        "podSecurity": {"enforce": "baseline", "warn": "restricted"},
    });
    assert_eq!(documents(&import.stdout), [expected]);
    assert_eq!(import.stderr.matches("not carried over").count(), 4, "{}", import.stderr);
    import
        .complains("enforce-version")
        .complains("exemptions.namespaces")
        .complains("EventRateLimit")
        .complains("NodeRestriction");

    let fewer = podfence(&["settings", "import", &file, "--enable-admission-plugins=PodNodeSelector"]).exits(0);
    assert!(!fewer.complains("PodTolerationRestriction, which is not enabled").stdout.contains("Toleration"));
}

#[test]
fn refuses_what_is_no_admission_configuration() {
    podfence(&["settings", "import", "metadata.yml"]).exits(2).complains("is not an AdmissionConfiguration");
    podfence(&["settings", "import", "--enable-admission-plugins=AlwaysPullImage"]).exits(2).complains("did you mean");
}

#[test]
fn a_policy_engines_rules_are_named_with_the_way_to_move_them() {
    let assign = json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign"});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy"}]});
    for (rules, engine) in [(format!("{assign}\n---\n{assign}"), "Gatekeeper"), (list.to_string(), "Kyverno")] {
        let scratch = Scratch::default();
        podfence(&["settings", "import", &scratch.write("rules.yaml", rules)])
            .exits(2)
            .complains(&format!("holds {engine} rules"))
            .complains("settings suggest");
    }
}

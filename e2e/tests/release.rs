//! What `make release` wrote into dist/.

use std::{fs, process::Command};

use podfence_e2e::{
    Scratch, assert_contains, binary,
    cli::{Finished, finish},
    items, module,
    registry::Registry,
    root,
};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn released(suffix: &str) -> String {
    root().join(format!("dist/podfence-{VERSION}{suffix}")).display().to_string()
}

fn run(folder: &str, command: &[&str]) -> Finished {
    let mut process = Command::new(command[0]);
    process.args(&command[1..]).current_dir(folder).env("HOME", folder).env("KUBECONFIG", "/dev/null");
    finish(process.envs([("COSIGN_PASSWORD", ""), ("DOCKER_CONFIG", folder)]), "")
}

#[test]
fn each_binary_runs_the_demo_and_the_fixtures_without_a_library() {
    let [suites, recipes] = ["e2e/suites", "e2e/recipes"].map(|folder| root().join(folder).display().to_string());
    for machine in ["x86_64", "aarch64"] {
        let scratch = Scratch::default();
        let folder = scratch.path("");
        run(&folder, &["tar", "-xzf", &released(&format!("-linux-{machine}.tar.gz")), "--strip-components=1"]).exits(0);
        let headers = run(&folder, &["readelf", "--program-headers", "--dynamic", "podfence"]).exits(0).stdout;
        assert!(headers.contains("LOAD") && !headers.contains("INTERP") && !headers.contains("NEEDED"), "{headers}");

        let emulator = (machine != std::env::consts::ARCH).then(|| format!("qemu-{machine}"));
        for engine in [&[][..], &["--module", "artifacts/podfence.wasm"]] {
            for (args, code) in [(&["run", "e2e/demo"][..], 1), (&["test", &suites, &recipes], 0)] {
                let with = |program: &[&str]| run(&folder, &[program, args, engine].concat()).exits(code).stdout;
                let printed = with(&Vec::from_iter(emulator.as_deref().into_iter().chain(["./podfence"])));
                assert_eq!(printed, with(&[&binary()]));
                eprintln!("{machine} {} {engine:?}: {}", args[0], printed.lines().last().unwrap());
            }
        }
    }
}

#[test]
fn the_sbom_lists_what_the_binaries_hold() {
    let sbom: Value = serde_json::from_slice(&fs::read(released(".spdx.json")).unwrap()).unwrap();
    let has = |name: &str| items(&sbom["packages"]).iter().any(|package| package["name"] == name);
    assert_eq!(["podfence-policy", "wasmtime", "rustls", "podfence-e2e"].map(has), [true, true, true, false]);
}

#[test]
fn what_is_published_verifies_with_its_key_and_with_no_other() {
    let (registry, scratch) = (Registry::start(None), Scratch::default());
    let (folder, script) = (scratch.path(""), root().join(".ci/publish").display().to_string());
    let run = |command: &[&str]| run(&folder, command);
    run(&["cp", "-R", &root().join("dist").display().to_string(), "dist"]).exits(0);
    for name in ["ours", "other"] {
        run(&["cosign", "generate-key-pair", "--output-key-prefix", name]).exits(0);
    }
    let (program, team) = (format!("PODFENCE={}", binary()), format!("{}/team", registry.address));
    let publish =
        || run(&["env", "KEY=ours.key", "PRIVATE=1", "PLAIN_HTTP=1", &program, &script, "dist", VERSION, &team]);
    let pinned = publish().exits(0).stdout;

    let cosign =
        |verb, key, rest: &[&str]| run(&[&["cosign", verb, "--key", key, "--insecure-ignore-tlog"], rest].concat());
    let [_image, policy, _chart] = pinned.lines().collect::<Vec<_>>()[..] else { panic!("{pinned}") };
    for reference in pinned.lines() {
        cosign("verify", "ours.pub", &["--allow-http-registry", reference]).exits(0);
        cosign("verify", "other.pub", &["--allow-http-registry", reference]).exits(12).complains("invalid signature");
    }
    // This is where Kubewarden looks for a signature.
    let (repository, digest) = policy.split_once("@sha256:").unwrap();
    run(&["oras", "resolve", "--plain-http", &format!("{repository}:sha256-{digest}.sig")]).exits(0);
    let checksums = ["--bundle", "dist/SHA256SUMS.bundle", "dist/SHA256SUMS"];
    cosign("verify-blob", "ours.pub", &checksums).exits(0);
    cosign("verify-blob", "other.pub", &checksums).exits(1).complains("invalid signature");

    run(&[&binary(), "pull", "--plain-http", policy, "-o", "pulled.wasm"]).exits(0);
    assert!(fs::read(scratch.path("pulled.wasm")).unwrap() == fs::read(module()).unwrap());
    let (chart, image) = (format!("oci://{team}/charts/podfence"), format!("{team}/podfence-server"));
    let rendered = run(&[
        "helm",
        "template",
        &chart,
        "--plain-http",
        "--set-json=settings={}",
        &format!("--set=image.repository={image}"),
    ])
    .exits(0);
    assert_contains(&rendered.stdout, &format!("{image}:v{VERSION}"));
    for platform in ["linux/amd64", "linux/arm64"] {
        run(&["oras", "resolve", "--plain-http", "--platform", platform, &format!("{image}:v{VERSION}")]).exits(0);
    }

    scratch.write(&format!("dist/podfence-{VERSION}.wasm"), "changed");
    publish().exits(1).complains("did NOT match");
}

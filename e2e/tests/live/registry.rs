//! Push and pull against the real registry, cross-checked with oras.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use base64::Engine;
use podfence_e2e::{
    Scratch, binary,
    cli::{command, finish, podfence},
    items, module,
    objects::pod,
    pki::Authority,
    process::free_port,
    registry::Registry,
    root,
};
use serde_json::{Value, json};

fn oras(args: &[&str], folder: &str) -> String {
    finish(Command::new("oras").args(args).arg("--plain-http").current_dir(folder).env("DOCKER_CONFIG", folder), "")
        .exits(0)
        .stdout
}

#[test]
fn the_artifact_has_kwctls_layout_and_comes_back_whole() {
    let (registry, scratch) = (Registry::start(None), Scratch::default());
    let (tagged, pinned) = (format!("{}/podfence:v1", registry.address), registry.push_module());
    let (folder, original) = (scratch.path(""), fs::read(module()).unwrap());
    assert_eq!(
        pinned,
        format!("registry://{}/podfence@{}", registry.address, oras(&["resolve", &tagged], &folder).trim())
    );

    let manifest: Value = serde_json::from_str(&oras(&["manifest", "fetch", &tagged], &folder)).unwrap();
    assert_eq!(
        manifest.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["annotations", "config", "layers", "schemaVersion"]
    );
    assert_eq!(
        (&manifest["config"]["mediaType"], &manifest["config"]["size"]),
        (&json!("application/vnd.wasm.config.v1+json"), &json!(2))
    );
    let (layer_type, digest) =
        ("application/vnd.wasm.content.layer.v1+wasm", manifest["layers"][0]["digest"].as_str().unwrap());
    assert_eq!(manifest["layers"], json!([{"digest": digest, "mediaType": layer_type, "size": original.len()}]));
    assert_eq!(manifest["annotations"]["io.kubewarden.policy.title"], "podfence");
    assert_eq!(manifest["annotations"]["io.kubewarden.policy.usage"], Value::Null);
    oras(&["blob", "fetch", "--output", "blob.wasm", &format!("{}/podfence@{digest}", registry.address)], &folder);
    assert!(fs::read(scratch.path("blob.wasm")).unwrap() == original);

    let (theirs, output) = (format!("{}/by-oras:v1", registry.address), scratch.path("pulled.wasm"));
    oras(&["push", &theirs, &format!("blob.wasm:{layer_type}")], &folder);
    for reference in [&tagged, &pinned, &theirs] {
        podfence(&["pull", "--plain-http", reference, "-o", &output]).exits(0);
        assert!(fs::read(&output).unwrap() == original);
        fs::remove_file(&output).unwrap();
    }
    podfence(&["test", "--plain-http", "--module", &pinned, "e2e/recipes"]).exits(0).prints(&pinned);

    let pull =
        |reference: &str, flags: &[&str]| podfence(&[&["pull", reference, "-o", &output], flags].concat()).exits(2);
    pull(&tagged.replace(":v1", ":v2"), &["--plain-http"]).complains("was not found in the registry");
    pull(&format!("127.0.0.1:{}/podfence:v1", free_port()), &["--plain-http"]).complains("cannot reach registry");
    pull(&tagged, &[]).complains("pass --plain-http");
    oras(&["push", &theirs, "blob.wasm:text/plain"], &folder);
    pull(&theirs, &["--plain-http"]).complains("is not a policy");

    let hex = digest.trim_start_matches("sha256:");
    let mut damaged = original;
    damaged[1000] ^= 1;
    registry.scratch.write(&format!("storage/docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]), damaged);
    pull(&tagged, &["--plain-http"]).complains("does not match its digest");
    assert!(!Path::new(&output).exists());
}

#[test]
fn credentials_come_from_dockers_config_or_its_helpers() {
    let (authority, scratch) = (Authority::default(), Scratch::default());
    let registry = Registry::start(Some(&authority));
    let (reference, ca) = (format!("{}/podfence:v1", registry.address), scratch.write("ca.pem", &authority.pem));
    let helper = scratch.write(
        "docker-credential-test",
        "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"ci\", \"Secret\": \"secret\"}'",
    );
    fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
    let login =
        |pair: &str| json!({"auths": {&registry.address: {"auth": base64::prelude::BASE64_STANDARD.encode(pair)}}});
    let with = |config: &Value, args: &[&str]| {
        scratch.write("config.json", config.to_string());
        let path = format!("{}:{}", scratch.path(""), std::env::var("PATH").unwrap());
        finish(command(args).env("DOCKER_CONFIG", scratch.path("")).env("PATH", path), "")
    };

    let (module, output) = (module(), scratch.path("pulled.wasm"));
    for args in [
        ["push", &module, &reference, "--ca-file", &ca].as_slice(),
        &["pull", &reference, "-o", &output, "--ca-file", &ca],
    ] {
        with(&json!({}), args).exits(2).complains("needs credentials");
        with(&login("ci:wrong"), args).exits(2).complains("refused the credentials");
        with(&login("ci:secret"), &args[..args.len() - 2]).exits(2).complains("--ca-file");
        with(&login("ci:secret"), args).exits(0);
        with(&json!({"credHelpers": {&registry.address: "test"}}), args).exits(0);
    }
    assert!(fs::read(&output).unwrap() == fs::read(&module).unwrap());

    scratch.write("docker-credential-test", "#!/bin/sh\ncat >/dev/null\necho 'the login has expired'\nexit 1");
    with(&json!({"credHelpers": {&registry.address: "test"}}), &["push", &module, &reference])
        .exits(2)
        .complains("the login has expired");
}

#[test]
fn the_image_is_pushed_unpacked_and_run() {
    const ENTRYPOINT: &str = "/usr/local/bin/podfence";
    let (registry, scratch) = (Registry::start(None), Scratch::default());
    let (folder, reference) = (scratch.path(""), format!("{}/podfence-server:v1", registry.address));
    let run = |program: &str, args: &[&str]| finish(Command::new(program).args(args).current_dir(&folder), "").exits(0);
    let other = scratch.write("other", "for another architecture");
    run(
        root().join(".ci/image").to_str().unwrap(),
        &["built", &format!("amd64={}", binary()), &format!("arm64={other}")],
    );
    run("oras", &["cp", "--from-oci-layout", "--to-plain-http", "built:latest", &reference]);
    let fetch = |args: &[&str]| serde_json::from_str::<Value>(&oras(&[args, &[&reference]].concat(), &folder)).unwrap();
    assert_eq!(items(&fetch(&["manifest", "fetch"])["manifests"]).len(), 2);

    for (architecture, binary) in [("arm64", other), ("amd64", binary())] {
        let platform = format!("--platform=linux/{architecture}");
        let config = fetch(&["manifest", "fetch-config", &platform]);
        assert_eq!([&config["architecture"], &config["config"]["User"]], [architecture, "65532:65532"]);
        assert_eq!(config["config"]["Entrypoint"], json!([ENTRYPOINT]));
        let [layer] = &fetch(&["manifest", "fetch", &platform])["layers"].as_array().unwrap().clone()[..] else {
            panic!()
        };
        let blob = format!("{}/podfence-server@{}", registry.address, layer["digest"].as_str().unwrap());
        oras(&["blob", "fetch", "--output", "layer.tar.gz", &blob], &folder);
        // Unlike containerd, tar and scanners fail on a file that is cut short.
        run("tar", &["--extract", "--file", "layer.tar.gz", "--one-top-level=root"]);
        assert!(fs::read(scratch.path(&format!("root{ENTRYPOINT}"))).unwrap() == fs::read(binary).unwrap());
    }

    // A release's binary is static, and `make e2e-node` runs that one.
    run("sh", &["-c", &format!("ldd root{ENTRYPOINT} | awk '/=>/ {{ print $3 }}' | xargs install -D -t root/usr/lib")]);
    run(
        "sh",
        &["-c", &format!("ldd root{ENTRYPOINT} | awk '$1 ~ /^\\// {{ print $1 }}' | xargs cp --parents -t root")],
    );
    let mut inside = Command::new("unshare");
    inside
        .args(["--map-root-user", "--root", &scratch.path("root"), ENTRYPOINT, "run", "--strict=false"])
        .env("LD_LIBRARY_PATH", "/usr/lib");
    finish(&mut inside, pod("shop", "app", json!({})).to_string()).exits(0).prints("imagePullPolicy: Always");
}

//! `run` and `audit` on large inputs, and on a tenth of them.

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Stdio,
    thread,
    time::Duration,
};

use podfence_e2e::{
    Scratch, cli, module,
    objects::{annotated_namespace, exclusive_pool, merged, service_pod, taints, with_defaults, workload},
    process::memory_kib,
};
use podfence_input::yaml;
use serde_json::{Value, json};

use crate::{table, timed};

const POOLS: usize = 500;

pub fn run() {
    let scratch = Scratch::default();
    let pools: Value = (0..POOLS).map(|index| exclusive_pool(&team(index))).collect();
    let settings = scratch.write("settings.json", json!({"pools": pools}).to_string());
    table(&["Command", "Input", "Size", "Time", "Peak memory"]);
    for count in [1_000, 10_000] {
        let (input, file) = (format!("{count} Deployments"), scratch.write("workloads.yaml", workloads(count)));
        measure("`run`", &input, &file, &["run"], 0);
        measure("`run --module`", &input, &file, &["run", "--module", &module()], 0);
    }
    for (pods, nodes) in [(15_000, 500), (150_000, 5_000)] {
        let file = scratch.path("dump.json");
        write_dump(&file, pods, nodes).expect("room for the dump");
        let input = format!("{pods} Pods on {nodes} Nodes");
        measure("`audit`, 500 pools", &input, &file, &["audit", "-s", &settings], 1);
        measure("`settings suggest`", &input, &file, &["settings", "suggest"], 0);
    }
}

fn team(index: usize) -> String {
    format!("team-{}", index % POOLS)
}

fn workloads(count: usize) -> String {
    let deployment =
        |index| workload("Deployment", "shop", &format!("service-{index}"), service_pod("shop", 1, 10)["spec"].take());
    yaml::to_documents(&(0..count).map(deployment).chain([annotated_namespace("shop")]).collect::<Vec<_>>())
}

/// Indented, as kubectl writes it. Every workload has five replicas, and one Node in a hundred has drifted.
fn write_dump(path: &str, pods: usize, nodes: usize) -> std::io::Result<()> {
    let namespaces = (0..POOLS).map(|index| annotated_namespace(&team(index)));
    let node = |index: usize| {
        let labels = json!({"pool": team(index), "env": if index.is_multiple_of(100) { "dev" } else { "prod" }});
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("node-{index}"), "labels": labels},
            "spec": {"taints": taints(&team(index))},
        })
    };
    let template = with_defaults(&service_pod("shop", 2, 12));
    let pod = |index: usize| {
        let owner = json!({"kind": "ReplicaSet", "name": format!("service-{}", index / 5), "controller": true});
        let metadata =
            json!({"name": format!("pod-{index}"), "namespace": team(index / 5), "ownerReferences": [owner]});
        let mut pod = merged(
            template.clone(),
            json!({"metadata": metadata, "spec": {"nodeName": format!("node-{}", index / 5 % nodes)}}),
        );
        pod["spec"]["containers"][0]["image"] = format!("registry.example/service-{}:1", index / 5).into();
        pod
    };
    let mut file = BufWriter::new(File::create(path)?);
    write!(file, r#"{{"apiVersion": "v1", "kind": "List", "items": ["#)?;
    for (index, item) in namespaces.chain((0..nodes).map(node)).chain((0..pods).map(pod)).enumerate() {
        file.write_all(if index == 0 { b"" } else { b"," })?;
        serde_json::to_writer_pretty(&mut file, &item)?;
    }
    write!(file, "]}}")?;
    file.flush()
}

fn measure(name: &str, input: &str, file: &str, args: &[&str], exit: i32) {
    let (took, peak) = time_and_memory(&[args, &[file]].concat(), exit);
    let megabytes = std::fs::metadata(file).expect("the input").len() / 1_000_000;
    println!("| {name} | {input} | {megabytes} MB | {:.2} s | {} MiB |", took.as_secs_f64(), peak >> 10);
}

/// The memory is in KiB.
pub fn time_and_memory(args: &[&str], exit: i32) -> (Duration, u64) {
    let (peak, took) = timed(|| {
        let mut child = cli::command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("podfence");
        let samples = std::iter::from_fn(|| {
            thread::sleep(Duration::from_millis(1));
            memory_kib(child.id(), "VmHWM")
        });
        let peak = samples.max().unwrap_or_default();
        assert_eq!(child.wait().expect("an exit").code(), Some(exit), "podfence {}", args.join(" "));
        peak
    });
    (took, peak)
}

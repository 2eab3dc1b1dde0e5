//! Runs of `install` and `uninstall` that overlap, and are killed. `SEEDS=100..120` tries others.

use std::{
    process::Stdio,
    sync::mpsc::{TryRecvError, channel},
    thread,
    time::{Duration, Instant},
};

use podfence_e2e::{cli, cluster::Cluster, objects::pod};
use serde_json::{Value, json};

use super::{OBJECTS, in_pool, run, start, under_load, versions};

/// One run: the pool that it installs, or null for an uninstallation.
struct Planned {
    pool: Value,
    starts_after: Duration,
    is_killed_after: Option<Duration>,
}

/// Returns its exit status unless it was killed, and when it ended.
fn carry_out(planned: &Planned, admin: &str) -> (Option<i32>, Instant) {
    thread::sleep(planned.starts_after);
    let mut command = match planned.pool.as_str() {
        Some(pool) => cli::command(&["install", "--settings-json", &in_pool(pool).to_string()]),
        None => cli::command(&["uninstall"]),
    };
    let mut child = command.args(["--kubeconfig", admin]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if planned.is_killed_after.is_some_and(|time| started.elapsed() > time) {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(20));
    }
    let (ended, output) = (Instant::now(), child.wait_with_output().unwrap());
    let complaint = String::from_utf8_lossy(&output.stderr);
    let has_yielded = complaint.contains("nothing was changed") && complaint.contains("another");
    assert!(output.status.code().is_none_or(|code| code == 0 || has_yielded), "{}: {complaint}", output.status);
    (output.status.code(), ended)
}

/// The pool that a Pod gets, and whether one that chooses another is refused.
fn behaviour(cluster: &Cluster) -> (Value, bool) {
    let create = |selector| cluster.api.dry_run(&pod("shop", "app", json!({"nodeSelector": selector})));
    (create(json!({})).ok()["spec"]["nodeSelector"]["pool"].take(), !create(json!({"pool": "other"})).is_ok())
}

/// If `status` claims something both before and after the cluster is tried, that must be what the cluster does.
/// Returns the pool that it claims, or null for none.
fn hold_status_to_the_truth(cluster: &Cluster, admin: &str) -> Option<Value> {
    let status = || run(admin, &["status", "-o", "json"]);
    let (before, settings, behaviour, after) =
        (status(), run(admin, &["settings", "get"]), behaviour(cluster), status());
    if before.stdout != after.stdout || before.json()["differences"] != json!([]) {
        return None;
    }
    let pool = podfence_e2e::documents(&settings.stdout).pop().unwrap_or_default()["pools"][0]["name"].clone();
    assert_eq!((&behaviour.0, behaviour.1), (&pool, before.code == 0), "{}", before.stdout);
    Some(pool)
}

#[test]
fn whichever_run_exits_with_0_last_the_cluster_is_as_it_said() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..8".into());
    let [first, end] = <[_; 2]>::from(seeds.split_once("..").unwrap()).map(|bound| bound.parse::<u64>().unwrap());
    let (cluster, (running, ended)) = (&start(), channel::<()>());
    let admin = &cluster.kubeconfig("admin");
    let mut outcomes = Vec::new();
    under_load(cluster, |_| {
        thread::scope(|scope| {
            let watcher = scope.spawn(move || {
                while ended.try_recv() == Err(TryRecvError::Empty) {
                    hold_status_to_the_truth(cluster, admin);
                    thread::sleep(Duration::from_millis(200));
                }
            });
            for seed in first..end {
                let mut random = fastrand::Rng::with_seed(seed);
                let plans = [0, 4000].map(|latest_start| Planned {
                    pool: random.choice([json!("a"), json!("b"), Value::Null]).unwrap(),
                    starts_after: Duration::from_millis(random.u64(0..=latest_start)),
                    is_killed_after: (random.u8(0..3) == 0).then(|| Duration::from_millis(random.u64(1000..8000))),
                });
                let mut ends = thread::scope(|scope| {
                    plans
                        .each_ref()
                        .map(|plan| scope.spawn(move || (carry_out(plan, admin), &plan.pool)))
                        .map(|it| it.join().unwrap())
                });
                ends.sort_by_key(|((_, ended), _)| *ended);
                outcomes.extend(ends.iter().map(|((code, _), _)| *code));
                // One that yields has changed nothing. One that was killed may have.
                if let Some(((Some(0), _), pool)) = ends.iter().rfind(|((code, _), _)| *code != Some(2)) {
                    assert_eq!(hold_status_to_the_truth(cluster, admin).as_ref(), Some(*pool), "seed {seed}");
                }
            }
            drop(running);
            watcher.join().unwrap();
        });
        super::install(admin, &in_pool("last"), &[]).exits(0);
    });
    assert_eq!((hold_status_to_the_truth(cluster, admin), versions(cluster).len()), (Some("last".into()), OBJECTS));
    assert!([Some(0), Some(2), None].iter().all(|code| outcomes.contains(code)), "{outcomes:?}");
}

//! The host against modules that misbehave.

use podfence_e2e::{
    Scratch,
    cli::{Finished, piped, podfence},
    objects::{list_of, module_that, namespace, pod},
};
use serde_json::json;

fn run_with(module: impl AsRef<[u8]>) -> Finished {
    let scratch = Scratch::default();
    let objects = list_of(&[namespace("shop", json!({})), pod("shop", "app", json!({}))]);
    let run = piped(&["run", "--module", &scratch.write("module.wasm", module)], objects);
    assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
    run.exits(2)
}

#[test]
fn one_that_loops_is_stopped() {
    run_with(module_that("(loop $again (br $again))")).complains("time limit of 2 s");
}

#[test]
fn one_that_traps_is_reported() {
    run_with(module_that("unreachable")).complains("it trapped");
}

#[test]
fn one_that_grows_without_end_is_denied_the_memory() {
    // It would go on to answer if it were given 1 GiB.
    let greedy = "(if (i32.eq (memory.grow (i32.const 16384)) (i32.const -1)) (then unreachable))";
    run_with(module_that(greedy)).complains("memory limit of 512 MiB");
}

#[test]
fn one_that_points_outside_its_memory_is_reported() {
    run_with(module_that("(call $respond (i32.const 70000) (i32.const 9))")).complains("outside its memory");
}

#[test]
fn what_is_no_policy_is_named_as_such() {
    run_with("kind: Pod").complains("is not a WebAssembly module");
    run_with(b"\0asm\x01\0\0\0\x05").complains("is not a valid WebAssembly module");
    run_with(b"\0asm\x01\0\0\0").complains("does not export __guest_call");
    run_with(module_that("")).complains("does not answer like a Kubewarden policy");
}

#[test]
fn an_unannotated_module_is_not_pushed() {
    let scratch = Scratch::default();
    let module = scratch.write("bare.wasm", module_that(""));
    podfence(&["push", &module, "127.0.0.1:1/podfence:v1"]).exits(2).complains("is not annotated");
}

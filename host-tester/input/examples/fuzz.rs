//! `make fuzz`

#![no_main]

#[path = "../tests/fuzz_target.rs"]
mod target;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| target::exercise(std::env::var("PARSER").ok().as_deref(), bytes));

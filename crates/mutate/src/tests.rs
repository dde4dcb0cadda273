use std::hint::black_box;
use std::process::Command;

use super::*;

const SAMPLE: &[u8] = b"\x01\0\0\0\0\0\0\0 and then some text";

fn failure(parse: impl Fn(&[u8]) -> bool + Sync, seed: u64, count: u64) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| run(&[SAMPLE], &parse, seed, count, PATIENCE))).unwrap_err();
    panic.downcast_ref::<&str>().map_or_else(|| panic.downcast_ref::<String>().unwrap().clone(), |text| (*text).into())
}

#[test]
fn a_sound_parser_passes() {
    run(&[SAMPLE, b""], &|input| input.is_ascii(), 1, 1000, PATIENCE);
}

#[test]
fn a_panic_is_reported_with_a_seed_that_repeats_it() {
    let careless = |input: &[u8]| input[8] == b' ';
    let report = failure(careless, 1, 1000);
    let seed = report.split_once("TENON_SEED=").unwrap().1.split(':').next().unwrap();
    assert_eq!(failure(careless, seed.parse().unwrap(), 1), report);
}

#[test]
fn a_parser_must_accept_the_samples_and_refuse_something() {
    assert!(failure(|_| false, 1, 1000).contains("failed on a sample"));
    assert!(failure(|_| true, 1, 1000).contains("no mutant was refused"));
}

/// These faults end the process, so the test runs itself again as a child.
#[test]
fn a_hang_and_runaway_memory_are_reported() {
    const FAULT: &str = "TENON_TEST_FAULT";
    if let Ok(fault) = std::env::var(FAULT) {
        let parse = |input: &[u8]| match fault.as_str() {
            _ if input == SAMPLE => true,
            "one request" => black_box(Vec::<u8>::with_capacity(1 << 60)).is_empty(),
            "many requests" => loop {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            },
            _ => loop {
                thread::park();
            },
        };
        let patience = if fault == "hang" { Duration::from_millis(500) } else { PATIENCE };
        return run(&[SAMPLE], &parse, 1, 10, patience);
    }
    for (fault, expected) in [("one request", "asked for"), ("many requests", "asked for"), ("hang", "hung")] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_hang_and_runaway_memory").env(FAULT, fault).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && printed.contains(expected) && printed.contains("b\""), "{printed}");
    }
}

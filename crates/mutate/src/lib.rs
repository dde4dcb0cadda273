//! For tests: feeds a parser damaged copies of good input, and fails if it panics, hangs or hoards memory.
//!
//! The damage is seeded and blind, so it runs with `cargo test` on a stable compiler and repeats exactly. The
//! price is that it reaches less deep than a fuzzer guided by coverage, so the samples must be varied.

mod budget;
mod damage;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use budget::Budget;

const DEFAULT_MUTATIONS: u64 = 3000;
/// Far more than any input needs on a busy machine: this finds endless loops, not slow code.
const PATIENCE: Duration = Duration::from_secs(60);
/// Twice the longest record that a reader takes, and room to grow a buffer to that.
const MOST_BYTES: usize = 256 << 20;

/// Asserts that `parse` accepts each sample, refuses some mutants of them, and comes through all. It returns
/// whether it accepted its input. Only the memory that it takes on its own thread is counted.
///
/// `TENON_MUTATIONS` sets the number of mutants, and `TENON_SEED` the first of them.
pub fn survives(samples: &[&[u8]], parse: impl Fn(&[u8]) -> bool + Sync) {
    run(samples, &parse, setting("TENON_SEED", 1), setting("TENON_MUTATIONS", DEFAULT_MUTATIONS), PATIENCE);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The input that is being parsed.
struct Case {
    /// `None` for a sample.
    seed: Option<u64>,
    input: Vec<u8>,
    started: Instant,
}

impl Case {
    fn report(&self, fault: &str) -> String {
        let origin = self.seed.map_or("a sample".to_owned(), |seed| format!("the first mutant of TENON_SEED={seed}"));
        format!("the parser {fault} on {origin}: b\"{}\"", self.input.escape_ascii())
    }
}

fn run(samples: &[&[u8]], parse: &(dyn Fn(&[u8]) -> bool + Sync), first_seed: u64, count: u64, patience: Duration) {
    assert!(!samples.is_empty(), "there are no samples");
    let budget = Budget::new(MOST_BYTES);
    let watcher = thread::current();
    let case = Mutex::new(Case { seed: None, input: Vec::new(), started: Instant::now() });
    let current = || case.lock().unwrap_or_else(PoisonError::into_inner);
    let accepts = |seed, input: &[u8]| {
        *current() = Case { seed, input: input.to_vec(), started: Instant::now() };
        let outcome = budget.applied_to(|| catch_unwind(AssertUnwindSafe(|| parse(input))));
        outcome.unwrap_or_else(|_| panic!("{}", current().report("panicked")))
    };
    let work = || {
        samples.iter().for_each(|sample| assert!(accepts(None, sample), "{}", current().report("failed")));
        let mut seed = first_seed;
        let mut refused = 0;
        for _ in 0..count {
            let mut random = fastrand::Rng::with_seed(seed);
            refused += u64::from(!accepts(Some(seed), &damage::mutant(samples, &mut random)));
            seed = random.u64(..);
        }
        // A short run, to repeat one failure, may well have none.
        assert!(refused > 0 || count < 100, "no mutant was refused, so the parser may never have seen them");
        println!("{count} mutants from seed {first_seed}, {refused} refused");
    };
    // A stack overflow prints nothing but the thread's name.
    let name = format!("{} with TENON_SEED={first_seed}", watcher.name().unwrap_or("mutation"));
    thread::scope(|scope| {
        let worker = thread::Builder::new().name(name.clone()).spawn_scoped(scope, work).expect("a thread");
        while !worker.is_finished() {
            thread::sleep(Duration::from_millis(20));
            let case = current();
            let overdraft = budget.overdraft().map(|bytes| format!("asked for {bytes} bytes in all"));
            if let Some(fault) = overdraft.or_else(|| (case.started.elapsed() > patience).then(|| "hung".to_owned())) {
                // The worker cannot be stopped, so the process ends, and would take captured output with it.
                let _ = writeln!(std::io::stderr(), "\n{name}: {}", case.report(&fault));
                std::process::exit(101);
            }
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

#[cfg(test)]
mod tests;

//! The races between reading, joining, repairing and committing, on one thread and in a seeded order.
//!
//! The stages, the deliverer and the repair are the real ones. The threads, the database and the targets are not, so a
//! seed repeats exactly, and covers in a moment more interleavings than servers would in hours.

mod database;
mod model;
mod rows;
mod scheduler;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::scheduler::Simulation;

const SEEDS: u64 = 2000;

#[test]
fn a_target_equals_its_join_in_whatever_order_things_happen() {
    let seeds = std::env::var("TENON_SIMULATIONS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut races = [0; 4];
    for seed in 0..seeds {
        let mut simulation = Simulation::new(seed);
        let outcome = catch_unwind(AssertUnwindSafe(|| simulation.run()));
        assert!(outcome.is_ok(), "seed {seed} fails, with {:?}", simulation.model);
        let state = simulation.world.lock();
        races[0] += u64::from(simulation.late_mirrors);
        races[1] += u64::from(state.lost_answers);
        races[2] += simulation.repaired_rows;
        races[3] += state.rows_read_back as u64;
    }
    assert!(races.iter().all(|&count| count > seeds / 10), "too few of the races came about: {races:?}");
}

//! Work on each of a pipeline's targets, which mostly waits for the sink.

use tenon_core::{Error, Result, on_threads};

/// Enough to hide a catalog's latency, and few enough for its rate limits.
pub const THREADS: usize = 16;

/// Fails with the errors of all the tables that someone has to act on, or at once with any other.
pub fn for_each<T: Send, R: Send>(tables: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let outcomes = each_outcome(tables, work)?;
    Error::all(outcomes.iter().filter_map(|outcome| outcome.as_ref().err().cloned()))?;
    Ok(outcomes.into_iter().flatten().collect())
}

/// Fails only with an error that is more than its table's.
pub fn each_outcome<T: Send, R: Send>(tables: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<Result<R>>> {
    on_threads(THREADS, tables, |table| match work(table) {
        Err(error) if !error.stops_one_table() => Err(error),
        outcome => Ok(outcome),
    })
}

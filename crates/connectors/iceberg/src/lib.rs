//! Iceberg tables as targets, through a REST catalog or an embedded one.
//!
//! An upsert writes the new row and a position delete for the old, which a key index in memory locates.
//! Equality deletes would need no index, but several engines cannot read them and all pay for them on every
//! scan. The price is memory for each live key, and a read of the key columns at every start.
//!
//! The `iceberg` crate supplies the file formats. It has no commit with deletes, so snapshots, maintenance and
//! the catalog clients are ours.

mod adopt;
mod catalog;
mod changes;
mod conform;
mod connector;
mod contents;
mod credentials;
mod data_file;
mod defaults;
mod deletes;
mod evolution;
mod file_log;
mod grace;
mod key_index;
mod keys;
mod known_properties;
mod ledger;
mod live_rows;
mod maintenance;
mod metrics;
mod opaque;
mod open;
mod partition;
mod position;
mod properties;
mod remote;
mod revisit;
mod scan;
mod schema;
mod session;
mod settings;
mod snapshot;
mod spool;
mod storage;
mod target;
mod widen;
mod write_settings;
mod writer;

pub use connector::CONNECTOR;

#[cfg(test)]
mod tests;

use std::sync::{Mutex, OnceLock, PoisonError};

use tenon_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

/// Waits for the asynchronous clients of storage and catalog. One worker keeps their connections alive between calls.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?));
    runtime.as_ref().map_err(Error::clone)?.block_on(work)
}

fn failure(error: iceberg::Error) -> Error {
    Error::caused_by(ErrorKind::Failed, &error)
}

/// Enough to hide the latency of an object store, or of a disk's syncs.
const IO_THREADS: usize = 8;

/// For work that mostly waits for storage. The results are in the order of the items.
fn in_parallel<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    on_threads(IO_THREADS, items, work)
}

fn on_threads<T: Send, R: Send>(threads: usize, items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let locked = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let drain = || {
        let results = std::iter::from_fn(|| locked().next()).map(|(at, item)| Ok((at, work(item)?)));
        results.collect::<Result<Vec<_>>>().inspect_err(|_| locked().by_ref().for_each(drop))
    };
    let shares = std::thread::scope(|scope| {
        let helpers = Vec::from_iter((0..helpers).map(|_| scope.spawn(drain)));
        let joined =
            helpers.into_iter().map(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        std::iter::once_with(drain).chain(joined).collect::<Result<Vec<_>>>()
    });
    let mut results = Vec::from_iter(shares?.into_iter().flatten());
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

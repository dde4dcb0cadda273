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
mod custody;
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

use std::sync::OnceLock;

use tenon_core::{Error, ErrorKind, Result, on_threads};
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

//! Iceberg tables as targets, through a REST catalog or an embedded one.
//!
//! An upsert writes the new row and a position delete for the old, which a key index in memory locates.
//! Equality deletes would need no index, but several engines cannot read them and all pay for them on every
//! scan. The price is memory for each live key, and a read of the key columns at every start.
//!
//! The `iceberg` crate supplies the file formats and storage. It has no commit with deletes, so snapshots
//! and the catalog clients are ours.

mod catalog;
mod changes;
mod data_file;
mod evolution;
mod key_index;
mod position;
mod scan;
mod schema;
mod sink;
mod snapshot;
mod storage;

pub use catalog::{Catalog, connect};
pub use scan::read_table;
pub use sink::IcebergSink;

#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use tenon_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};

/// Waits for the asynchronous clients of storage and catalog. One worker keeps their connections alive between calls.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?));
    runtime.as_ref().map_err(Error::clone)?.block_on(work)
}

/// Object storage says only in its errors' text what went wrong, and whether trying again may help.
fn failure(error: iceberg::Error) -> Error {
    let mut message = Error::caused_by(ErrorKind::Failed, &error).message().to_owned();
    // A dump of the request and the response, which may hold credentials.
    while let Some(start) = message.find(", context: {") {
        let end = message[start..].find("} => ").map_or(message.len(), |end| start + end + 1);
        message.replace_range(start..end, "");
    }
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    if says(&["PermissionDenied", "ConfigInvalid"]) && !says(&["ExpiredToken"]) {
        Error::failed(message).with_help("check the bucket, and the S3 settings in `sink.properties` or the catalog")
    } else if says(&["(temporary)", "(persistent)", "ExpiredToken"]) && !says(&["NotFound"]) {
        Error::transient(message)
    } else {
        Error::failed(message)
    }
}

//! One table's output, in transactions that also hold its side messages and its position.
//!
//! From a database or files, the transactional id is the table's, so a new run fences the old one. From topics, writers
//! fence by their claims. The broker answers a transaction that timed out in the same way, so a fenced writer looks at
//! the stored epoch before it decides that it was replaced.
//!
//! Many tables of a database share a few ids instead. A table's position then names the one id that may commit on top of
//! it. That changes only by a commit under the id that it names, or once that id has been fenced.

mod courier;
mod custody;
mod hub;
mod options;
mod removal;
mod target;
mod transaction;

pub use custody::KafkaCustody;
pub use hub::HubCell;
pub use options::SinkOptions;
pub use transaction::KafkaSink;

//! Brings the rows of an upsert target up to date with their references, just before a commit.
//!
//! Word of a changed key travels down the queue behind the last rows that were joined to its old values, so those
//! have been written by the time that it is acted on. Nothing about a repair is stored. A run starts by comparing all
//! rows instead, which also covers whatever changed while none was running. A query whose references are all followed is
//! spared that, unless its position says that a repair was put off.

mod dropped;
mod filters;
mod mend;
mod readback;
mod repairer;
mod requery;
mod rerun;
mod search;

pub use filters::Filters;
pub use mend::{mend, rejoin};
pub use repairer::Repairer;
pub use rerun::Rerun;

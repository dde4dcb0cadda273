//! MySQL as a source and as a reference.
//!
//! The client is our own, small and blocking, with `mysql_common` for the login. General drivers allocate for
//! every row or value; this one decodes from its read buffer straight into Arrow builders. The price is
//! that every type is decoded twice over, from results and from the log, and tests hold the two equal.

mod binlog;
mod copy;
mod gtid;
mod preflight;
mod reference;
mod results;
mod source;
mod table;
mod temporal;
mod wire;

pub use reference::MysqlReference;
pub use source::{MysqlSource, SourceOptions};

/// The reason under which dates such as `0000-00-00` are counted.
const INVALID_DATES: &str = "zero or invalid dates written as null";

//! Postgres as a source and as a reference.
//!
//! Every value is read as text, which every type has, and which the same function writes for a query and for
//! the log. So one decoder serves the copy, the log and references, and they cannot disagree. The price is
//! parsing numbers and times. The client is our own, small and blocking, with `postgres-protocol` for the login.

mod catalog;
mod collation;
mod connector;
mod contents;
mod custody;
mod directory;
mod history;
mod instance;
mod lineage;
mod log;
mod lsn;
mod names;
mod owner;
mod preflight;
mod publication;
mod publisher;
mod ranges;
mod reference;
mod server;
mod settings;
mod slot;
mod snapshot;
mod sql;
mod sql_catalog;
mod stamps;
mod types;
mod uri;
mod values;
mod wire;

pub use connector::CONNECTOR;

//! A query on Postgres as a reference. Values are decoded from the binary protocol.

mod reference;
mod values;

pub use reference::PostgresReference;

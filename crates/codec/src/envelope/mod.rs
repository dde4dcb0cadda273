//! What stands around a row: Kafka Connect's `schema` and `payload`, and Debezium's change event.

pub mod connect;
pub mod debezium;
mod provenance;
mod tables;
mod unchanged;

pub use provenance::Provenance;
pub use tables::Tables;
pub use unchanged::is_placeholder;

/// Connect's wrapper is not among these, since a record shows whether it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    None,
    Debezium,
}

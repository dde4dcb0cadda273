//! Values that come with a schema, whether that is Avro's or Kafka Connect's.

mod columns;
mod datum;
mod decimal;
mod declared;
mod meaning;
mod printed;
mod schema;
mod value;
mod wire;

pub use columns::{columns_of, grown};
pub use datum::Datum;
pub use decimal::unscaled;
pub use declared::reconcile;
pub use meaning::Meaning;
pub use printed::interval as write_interval;
pub use schema::{Codec, Schema, Type};
pub use value::Scratch;
pub use wire::{Member, TypeId, Wire};

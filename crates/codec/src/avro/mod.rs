//! Avro's binary encoding, one record at a time.

mod cursor;
mod schema;
mod write;

pub use cursor::Cursor;
pub use schema::parse_schema;
pub use write::{AvroEncoder, avro_name};

//! JSON, Avro, CSV and Parquet, between bytes and batches.
//!
//! The readers of text and of Avro are our own because Arrow's fail a whole batch on one bad record, and cannot say
//! which it was. Those of text also guess: they read `1.9` as the integer 1, and a quoted empty cell as null.
//!
//! A record has a codec and an envelope. Both codecs give a `typed::Datum`, so envelopes, keys and logical types are
//! written once.

mod avro;
mod csv;
mod envelope;
mod folders;
mod frame;
mod input;
mod json;
mod open;
mod options;
pub mod parquet;
mod reader;
mod record;
mod request;
mod typed;
mod values;
mod window;

pub use avro::{AvroEncoder, avro_name};
pub use csv::CsvEncoder;
pub use envelope::{Envelope, Provenance};
pub use frame::{Registered, Registry, framed, prefix};
pub use input::Input;
pub use json::{KeyEncoder, RecordEncoder, records_help};
pub use open::open;
pub use options::{CsvOptions, FileOptions, HeaderLine, Quoting};
pub use reader::{Emit, FileReader, Selection, Tombstones, read_all, schema_of};
pub use record::{Decoded, Describer, KeyDecoder, Record, RecordDecoder, RecordFormat, describe_file};
pub use request::{FolderColumn, Names, Request};
pub use typed::Codec;

#[cfg(test)]
mod mutation_tests;

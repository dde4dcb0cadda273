//! JSON, CSV and Parquet, between bytes and batches.
//!
//! The text readers are our own because Arrow's fail a whole batch on one bad record, cannot say on which
//! line it was, and guess: they read `1.9` as the integer 1, and a quoted empty cell as null.

mod code_page;
mod csv;
mod input;
mod json;
mod open;
mod options;
pub mod parquet;
mod reader;
mod values;
mod window;

pub use csv::CsvEncoder;
pub use input::Input;
pub use json::{Decoded, RecordDecoder, RecordEncoder};
pub use open::open;
pub use options::{CsvOptions, FileOptions, HeaderLine};
pub use reader::{Emit, FileReader, Names, Selection, read_all, schema_of};

#[cfg(test)]
mod mutation_tests;

//! JSON, CSV and Parquet, and files of them as a source, a reference and a sink.
//!
//! The text readers are our own because Arrow's fail a whole batch on one bad record, cannot say on which
//! line it was, and guess: they read `1.9` as the integer 1, and a quoted empty cell as null.

mod code_page;
mod csv;
mod dead_letter;
pub mod durable;
mod estimate;
mod input;
mod json;
mod naming;
pub mod parquet;
mod reader;
mod reference;
mod sink;
mod source;
mod values;
mod window;

pub use dead_letter::DeadLetterFile;
pub use json::{Decoded, RecordDecoder, RecordEncoder};
pub use naming::{format_of, output_format};
pub use reader::{Selection, schema_of};
pub use reference::FileReference;
pub use sink::file_sink;
pub use source::FileSource;

#[cfg(test)]
mod mutation_tests;
#[cfg(test)]
mod tests;

//! One record at a time, from a topic or a file, whatever its codec and its envelope.

mod changes;
mod decoder;
mod describe;
mod file;
mod key;
mod layout;
mod members;
mod parts;
#[cfg(test)]
mod tests;

pub use decoder::RecordDecoder;
pub use describe::Describer;
pub use file::{JsonReader, describe_file};
pub use key::KeyDecoder;
pub use parts::{Decoded, Record, RecordFormat};

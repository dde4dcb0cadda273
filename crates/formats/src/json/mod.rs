mod debezium;
mod decode;
mod read;
mod split;
mod write;

pub use read::JsonReader;
pub use write::{write_lines, write_truncate};

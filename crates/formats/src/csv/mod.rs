mod header;
mod read;
mod split;
mod write;

pub use read::CsvReader;
pub use write::CsvEncoder;

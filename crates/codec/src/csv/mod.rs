mod header;
mod lines;
mod numbers;
mod read;
mod split;
mod title;
mod write;

pub use read::CsvReader;
pub use write::CsvEncoder;

mod cells;
mod columns;
mod footer;
mod header;
mod read;
mod sample;
mod split;
mod write;

pub use read::CsvReader;
pub use write::CsvEncoder;

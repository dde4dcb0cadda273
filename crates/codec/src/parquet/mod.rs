mod error;
mod read;
mod write;

pub use error::parquet_error;
pub use read::ParquetReader;
pub use write::{Bounds, ParquetWriter};

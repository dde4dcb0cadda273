mod batches;
mod error;
mod read;
mod write;

pub use batches::{batch_rows, for_reading, pieces};
pub use error::parquet_error;
pub use read::ParquetReader;
pub use write::{ParquetWriter, usual_properties};

mod batches;
mod damage;
mod error;
mod footer;
mod read;
mod types;
mod write;

pub use batches::{batch_rows, for_reading, pieces};
pub use error::parquet_error;
pub use read::ParquetReader;
pub use write::{ParquetWriter, usual_properties};

use parquet::errors::ParquetError;
use tenon_core::{Error, ErrorKind};

/// Keeps the kind of an error that came from our own storage.
pub fn parquet_error(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => Error::from(*cause),
            Err(cause) => {
                cause.downcast().map_or_else(|cause| Error::caused_by(ErrorKind::Failed, &*cause), |ours| *ours)
            }
        },
        other => Error::caused_by(ErrorKind::Failed, &other),
    }
}

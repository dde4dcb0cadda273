//! Where a table's files are: on local disk or in S3, as each location says.

mod location;
mod s3;
mod upload;

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use tenon_core::{Context, Error, Result};

use self::location::local_path;
pub use self::location::{file_name, is_within};
pub use self::s3::{Lender, Properties};
use self::s3::{S3, failure};
pub use self::upload::Upload;
use crate::block_on;

#[derive(Clone)]
pub struct Storage(Arc<S3>);

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Storage {
    /// `lender` gets new properties when the credentials among these are about to expire.
    pub fn new(location: &str, properties: Properties, lender: Option<Lender>) -> Result<Self> {
        if local_path(location).is_none() {
            s3::split(location)?;
        }
        Ok(Self(Arc::new(S3::new(properties, lender))))
    }

    /// `None` if there is no such file.
    pub fn read_if_present(&self, location: &str) -> Result<Option<Bytes>> {
        let read = || match local_path(location) {
            Some(path) => Ok(unless_absent(fs::read(path))?.map(Bytes::from)),
            None => {
                let (bucket, key) = self.0.open(location)?;
                block_on(async {
                    match bucket.read(key).await {
                        Err(error) if error.kind() == opendal::ErrorKind::NotFound => Ok(None),
                        read => Ok(Some(read.map_err(failure)?.to_bytes())),
                    }
                })
            }
        };
        read().within(location)
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        self.read_if_present(location)?.ok_or_else(|| Error::failed(format!("{location} is missing")))
    }

    /// The range must lie within the file.
    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let Some(path) = local_path(location) else {
            let (bucket, key) = self.0.open(location)?;
            return Ok(bucket.read_with(key).range(range).await.map_err(failure)?.to_bytes());
        };
        let file = File::open(path)?;
        if range.start > range.end || range.end > file.metadata()?.len() {
            return Err(Error::failed("it is shorter than the table says"));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        Ok(file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())?)
    }

    pub fn create(&self, location: &str) -> Upload {
        Upload::new(self.0.clone(), location)
    }

    pub fn write(&self, location: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.create(location);
        upload.write_all(bytes)?;
        upload.close()
    }

    /// It is no fault if it is gone already.
    pub fn delete(&self, location: &str) -> Result<()> {
        let delete = || match local_path(location) {
            Some(path) => Ok(unless_absent(fs::remove_file(path)).map(drop)?),
            None => self
                .0
                .open(location)
                .and_then(|(bucket, key)| block_on(async { bucket.delete(key).await.map_err(failure) })),
        };
        delete().within(location)
    }

    /// For a file that no commit names. One that stays behind costs only space.
    pub fn discard(&self, location: &str) {
        let _ = self.delete(location);
    }

    /// The files directly in a folder, each with when it was last written.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let list = || {
            let Some(path) = local_path(folder) else {
                let (bucket, key) = self.0.open(folder)?;
                let entries = block_on(async { bucket.list(&format!("{key}/")).await.map_err(failure) })?;
                let files = entries.iter().filter(|entry| entry.metadata().is_file());
                return Ok(files
                    .filter_map(|file| Some((file.name().to_owned(), file.metadata().last_modified()?.into())))
                    .collect());
            };
            let mut files = Vec::new();
            for entry in unless_absent(fs::read_dir(path))?.into_iter().flatten() {
                let entry = entry?;
                if let Some(metadata) = unless_absent(entry.metadata())?.filter(fs::Metadata::is_file) {
                    files.push((entry.file_name().to_string_lossy().into_owned(), metadata.modified()?));
                }
            }
            Ok::<_, Error>(files)
        };
        Ok(list().within(folder)?.into_iter().map(|(name, time)| (format!("{folder}/{name}"), time)).collect())
    }
}

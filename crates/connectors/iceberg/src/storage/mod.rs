//! Where a table's files are: on local disk, or in S3, GCS or Azure, as each location says.

mod azure;
mod buckets;
mod gcs;
mod grant;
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

use self::buckets::Buckets;
pub use self::grant::{Grant, Grantor};
use self::location::Object;
pub use self::location::{file_name, is_within, local_path};
pub use self::upload::Upload;
use crate::block_on;
use crate::grace::Grace;

/// The default one has only local disk.
#[derive(Clone, Default)]
pub struct Storage(Option<Arc<Buckets>>);

fn unless_absent<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Storage {
    /// Fails if the table's `location` is in a store that Tenon does not know.
    pub fn new(location: &str, grant: Grant, grantor: Box<dyn Grantor>, grace: Grace) -> Result<Self> {
        if local_path(location).is_none() {
            Object::at(location)?;
        }
        Ok(Self(Some(Arc::new(Buckets::new(grant, grantor, grace)))))
    }

    fn buckets(&self) -> Result<&Arc<Buckets>> {
        let lacking = || Error::failed("the embedded catalog has only local disk").with_help("use a REST catalog");
        self.0.as_ref().ok_or_else(lacking)
    }

    /// `None` if there is no such file.
    pub fn read_if_present(&self, location: &str) -> Result<Option<Bytes>> {
        if let Some(path) = local_path(location) {
            return Ok(unless_absent(fs::read(path)).within(location)?.map(Bytes::from));
        }
        let read = block_on(async {
            let (bucket, key) = self.buckets()?.open(location).await?;
            let read = async {
                match bucket.read(key).await {
                    Err(error) if error.kind() == opendal::ErrorKind::NotFound => Ok(None),
                    read => Ok(Some(read?.to_bytes())),
                }
            };
            self.buckets()?.wait(read).await
        });
        read.within(location)
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        self.read_if_present(location)?.ok_or_else(|| Error::failed(format!("{location} is missing")))
    }

    /// The range must lie within the file.
    pub async fn read_range(&self, location: &str, range: Range<u64>) -> Result<Bytes> {
        let Some(path) = local_path(location) else {
            let (bucket, key) = self.buckets()?.open(location).await?;
            return Ok(self.buckets()?.wait(bucket.read_with(key).range(range)).await?.to_bytes());
        };
        let file = File::open(path)?;
        if range.start > range.end || range.end > file.metadata()?.len() {
            return Err(Error::failed("it is shorter than the table says"));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        Ok(file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())?)
    }

    pub fn create(&self, location: &str) -> Upload {
        Upload::new(self.buckets().cloned(), location)
    }

    pub fn write(&self, location: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.create(location);
        upload.write_all(bytes)?;
        upload.close()
    }

    /// False where deleting is another's job.
    pub fn may_delete(&self, location: &str) -> bool {
        local_path(location).is_some() || self.buckets().is_ok_and(|buckets| buckets.may_delete(location))
    }

    /// It is no fault if it is gone already, or is another's to delete.
    pub fn delete(&self, location: &str) -> Result<()> {
        let deleted = match local_path(location) {
            Some(path) => unless_absent(fs::remove_file(path)).map(drop).map_err(Error::from),
            None if !self.may_delete(location) => Ok(()),
            None => block_on(async {
                let (bucket, key) = self.buckets()?.open(location).await?;
                self.buckets()?.wait(bucket.delete(key)).await
            }),
        };
        deleted.within(location)
    }

    /// For a file that no commit names. One that stays behind costs only space.
    pub fn discard(&self, location: &str) {
        let _ = self.delete(location);
    }

    /// The files directly in a folder, each with when it was last written.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let list = || {
            let Some(path) = local_path(folder) else {
                let entries = block_on(async {
                    let (bucket, key) = self.buckets()?.open(folder).await?;
                    self.buckets()?.wait(bucket.list(&format!("{key}/"))).await
                })?;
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

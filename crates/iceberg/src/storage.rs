use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use iceberg::arrow::ArrowFileReader;
use iceberg::io::{FileIO, FileIOBuilder, FileMetadata, FileWrite, OutputFile};
use iceberg_storage_opendal::OpenDalStorageFactory;
use tenon_core::{Context, Error, Result};
use tenon_formats::durable;

use crate::{block_on, failure};

/// Where one table's files are.
#[derive(Clone)]
pub struct Storage {
    io: FileIO,
    /// Halfway through the life of credentials that the catalog lent.
    renew_at: Option<SystemTime>,
}

fn local_path(location: &str) -> Option<&Path> {
    let path = location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
    path.starts_with('/').then(|| Path::new(path))
}

impl Storage {
    pub fn new(location: &str, mut properties: HashMap<String, String>) -> Result<Self> {
        if local_path(location).is_some() {
            return Ok(Self { io: FileIO::new_with_fs(), renew_at: None });
        }
        if !["s3://", "s3a://", "s3n://"].iter().any(|scheme| location.starts_with(scheme)) {
            return Err(Error::failed(format!("the table is stored at {location}"))
                .with_help("Tenon writes to S3 and to local disk"));
        }
        // Stores other than Amazon's mostly want the bucket in the path, and take any region.
        if properties.get("s3.endpoint").is_some_and(|endpoint| !endpoint.contains(".amazonaws.com")) {
            properties.entry("s3.path-style-access".into()).or_insert("true".into());
            properties
                .entry("s3.region".into())
                .or_insert_with(|| std::env::var("AWS_REGION").unwrap_or("us-east-1".into()));
        }
        let expires = properties.get("s3.session-token-expires-at-ms").and_then(|millis| millis.parse().ok());
        let (now, expires) = (SystemTime::now(), expires.map(|millis| UNIX_EPOCH + Duration::from_millis(millis)));
        let renew_at = expires.map(|expires| now + expires.duration_since(now).unwrap_or_default() / 2);
        let factory = OpenDalStorageFactory::S3 { customized_credential_load: None };
        Ok(Self { io: FileIOBuilder::new(Arc::new(factory)).with_props(properties).build(), renew_at })
    }

    pub fn needs_renewal(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= SystemTime::now())
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        block_on(async { self.io.new_input(location).map_err(failure)?.read().await.map_err(failure) }).within(location)
    }

    pub fn parquet_reader(&self, location: &str, size: u64) -> Result<ArrowFileReader> {
        let reader = block_on(async { self.io.new_input(location).map_err(failure)?.reader().await.map_err(failure) })?;
        Ok(ArrowFileReader::new(FileMetadata { size }, reader))
    }

    /// Closing its writer syncs a local file. `seal` must follow.
    pub fn output(&self, location: &str) -> Result<OutputFile> {
        local_path(location).map_or(Ok(()), durable::create_folder_of).within(location)?;
        self.io.new_output(location).map_err(failure)
    }

    /// Makes the name of a closed file durable.
    pub fn seal(&self, location: &str) -> Result<()> {
        local_path(location).map_or(Ok(()), durable::sync_folder_of).within(location)
    }

    pub fn create(&self, location: &str) -> Result<Upload> {
        let output = self.output(location)?;
        let writer = block_on(async { output.writer().await.map_err(failure) }).within(location)?;
        let part_bytes = if local_path(location).is_some() { 1 << 20 } else { 8 << 20 };
        Ok(Upload { storage: self.clone(), location: location.to_owned(), writer, part: Vec::new(), part_bytes })
    }

    pub fn write(&self, location: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.create(location)?;
        upload.write_all(bytes)?;
        upload.close()
    }

    /// For a file that no commit names. One that stays behind costs only space.
    pub fn discard(&self, location: &str) {
        let _ = block_on(async { self.io.delete(location).await.map_err(failure) });
    }
}

/// A file that is sent a part at a time, and is durable once it is closed.
pub struct Upload {
    storage: Storage,
    location: String,
    writer: Box<dyn FileWrite>,
    part: Vec<u8>,
    part_bytes: usize,
}

impl Upload {
    fn send_part(&mut self) -> Result<()> {
        let part = std::mem::take(&mut self.part);
        block_on(async { self.writer.write(part.into()).await.map_err(failure) }).within(&self.location)
    }

    pub fn close(&mut self) -> Result<()> {
        self.send_part()?;
        block_on(async { self.writer.close().await.map_err(failure) }).within(&self.location)?;
        self.storage.seal(&self.location)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() == self.part_bytes {
            self.send_part()?;
            self.part.reserve_exact(self.part_bytes);
        }
        let taken = bytes.len().min(self.part_bytes - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// A short part may only be the last.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

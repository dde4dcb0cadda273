use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use iceberg::arrow::ArrowFileReader;
use iceberg::io::{FileIO, FileIOBuilder, FileMetadata, OutputFile};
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

    pub fn write(&self, location: &str, bytes: Vec<u8>) -> Result<()> {
        let output = self.output(location)?;
        block_on(async {
            let mut writer = output.writer().await.map_err(failure)?;
            writer.write(bytes.into()).await.map_err(failure)?;
            writer.close().await.map_err(failure)
        })?;
        self.seal(location)
    }

    /// For a file that no commit names. One that stays behind costs only space.
    pub fn discard(&self, location: &str) {
        let _ = block_on(async { self.io.delete(location).await.map_err(failure) });
    }
}

use std::path::Path;

use tenon_core::{Error, Result};

pub fn local_path(location: &str) -> Option<&Path> {
    let path = location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
    path.starts_with('/').then(|| Path::new(path))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cloud {
    S3,
    Gcs,
    Azure,
}

pub struct Object<'a> {
    pub cloud: Cloud,
    /// In Azure, `container@host`.
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Object<'a> {
    pub fn at(location: &'a str) -> Result<Self> {
        let (scheme, path) = location.split_once("://").unwrap_or_default();
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let cloud = match scheme {
            "s3" | "s3a" | "s3n" => Cloud::S3,
            "gs" | "gcs" => Cloud::Gcs,
            "abfs" | "abfss" | "wasb" | "wasbs" if bucket.contains('@') => Cloud::Azure,
            _ => {
                return Err(Error::failed(format!("the table is stored at {location}"))
                    .with_help("Tenon writes to s3://, gs://, abfss://container@host and local disk"));
            }
        };
        Ok(Self { cloud, bucket, key })
    }
}

/// The last part of a location, which is the same however its scheme is spelled.
pub fn file_name(location: &str) -> &str {
    location.rsplit('/').next().unwrap_or(location)
}

/// Whether a location is under a folder, whatever their schemes.
pub fn is_within(location: &str, folder: &str) -> bool {
    let [location, folder] =
        [location, folder].map(|text| text.split_once(':').map_or(text, |(_, rest)| rest).trim_matches('/'));
    location.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/') && !rest.contains("/../"))
}

//! The JSON file that holds one version of a table.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use iceberg::spec::TableMetadata;
use tenon_core::{Context, Error, Result};

use super::Table;
use crate::opaque;
use crate::properties::Lookup;
use crate::storage::{Storage, file_name};

/// `None` if there is no such file.
pub fn read_json(storage: &Storage, location: &str) -> Result<Option<Bytes>> {
    storage.read_if_present(location)?.map(|stored| unpacked(location, stored)).transpose()
}

pub fn unpacked(location: &str, stored: Bytes) -> Result<Bytes> {
    if !location.ends_with(".gz.metadata.json") && !location.ends_with(".gz") {
        return Ok(stored);
    }
    let mut json = Vec::new();
    GzDecoder::new(&stored[..]).read_to_end(&mut json).within(location)?;
    Ok(json.into())
}

pub fn parse(json: &[u8]) -> Result<TableMetadata> {
    opaque::parse(json, "").map_err(Error::failed)
}

fn to_json(metadata: &TableMetadata) -> serde_json::Result<Vec<u8>> {
    let mut fields = metadata.schemas_iter().flat_map(|schema| schema.as_struct().fields());
    if !fields.any(|field| opaque::is_disguised(field)) {
        return serde_json::to_vec(metadata);
    }
    let mut whole = serde_json::to_value(metadata)?;
    whole["schemas"].as_array_mut().into_iter().flatten().for_each(opaque::reveal);
    serde_json::to_vec(&whole)
}

/// Writes the version after the one at `before`, and returns its location.
pub fn write(table: &Table, before: Option<&str>) -> Result<String> {
    let version = before.and_then(|before| file_name(before).split('-').next()?.parse::<u64>().ok());
    let name = format!("{:05}-{}", version.map_or(0, |version| version + 1), uuid::Uuid::new_v4());
    let mut json = to_json(&table.metadata).map_err(Error::failed)?;
    let codec = table.metadata.properties().text("write.metadata.compression-codec");
    let is_compressed = codec.is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
    if is_compressed {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&json)?;
        json = gzip.finish()?;
    }
    let location = table.metadata_path(&format!("{name}{}.metadata.json", if is_compressed { ".gz" } else { "" }));
    table.storage.write(&location, &json).map(|()| location)
}

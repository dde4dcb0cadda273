//! The files that say which rows of a data file are gone: Parquet under format 2, and vectors under format 3.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, StringArray};
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, FormatVersion};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::json;
use tenon_core::{BATCH_ROWS, Context, Error, ErrorKind, Result};

use crate::catalog::Table;
use crate::contents::File;
use crate::data_file::DataFileWriter;
use crate::schema::Columns;
use crate::storage::local_path;
use crate::{block_on, in_parallel, scan};

const PUFFIN_MAGIC: &[u8] = b"PFA1";
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];
const ROW_POSITION_FIELD: i32 = i32::MAX - 2;

/// By the path of each data file that a delete file is about. Ours are about one.
pub type Positions = HashMap<String, Arc<RoaringBitmap>>;

pub fn read(table: &Table, file: &File) -> Result<Positions> {
    let listing = &file.listing;
    let mut positions = HashMap::<String, RoaringBitmap>::new();
    match (listing.content_type(), listing.file_format()) {
        (DataContentType::PositionDeletes, DataFileFormat::Puffin) => {
            positions.extend([read_vector(table, file).within(file.path())?])
        }
        (DataContentType::PositionDeletes, DataFileFormat::Parquet) => {
            scan::read_file(table, file, &Columns::position_deletes()?, &mut |columns, _| {
                let rows =
                    columns[0].as_string::<i32>().iter().flatten().zip(columns[1].as_primitive::<Int64Type>().values());
                for (path, position) in rows {
                    match positions.get_mut(path) {
                        Some(positions) => positions.insert(*position as u32),
                        None => positions.entry(path.to_owned()).or_default().insert(*position as u32),
                    };
                }
                Ok(())
            })?;
        }
        _ => return Err(scan::unreadable(file)),
    }
    Ok(positions.into_iter().map(|(path, positions)| (path, Arc::new(positions))).collect())
}

fn read_vector(table: &Table, file: &File) -> Result<(String, RoaringBitmap)> {
    let listing = &file.listing;
    let damaged = || Error::failed("a deletion vector is damaged");
    let (start, length) = listing.content_offset().zip(listing.content_size_in_bytes()).ok_or_else(damaged)?;
    let blob = block_on(table.storage.read_range(file.path(), start as u64..start.saturating_add(length) as u64))?;
    let (checked, checksum) = blob.get(4..).and_then(<[u8]>::split_last_chunk).ok_or_else(damaged)?;
    let vector = checked.strip_prefix(&VECTOR_MAGIC).filter(|_| crc32fast::hash(checked).to_be_bytes() == *checksum);
    let vector = RoaringTreemap::deserialize_from(vector.ok_or_else(damaged)?)?;
    let positions = vector.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone());
    Ok((listing.referenced_data_file().ok_or_else(damaged)?, positions.unwrap_or_default()))
}

/// Returns a delete file for each data file, in order.
pub fn write(table: &Table, deletes: &[(Arc<File>, Arc<RoaringBitmap>)]) -> Result<Vec<File>> {
    match table.metadata.format_version() {
        _ if deletes.is_empty() => Ok(Vec::new()),
        FormatVersion::V3 => write_vectors(table, deletes),
        _ => in_parallel(Vec::from_iter(deletes), |(data, positions)| write_parquet(table, data, positions)),
    }
}

pub fn write_parquet(table: &Table, data: &File, positions: &RoaringBitmap) -> Result<File> {
    let paths =
        StringArray::from_iter_values(std::iter::repeat_n(data.path(), BATCH_ROWS.min(positions.len() as usize)));
    let mut file = DataFileWriter::for_deletes(table, data)?;
    let mut positions = positions.iter().map(i64::from).peekable();
    while positions.peek().is_some() {
        let chunk = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS));
        file.write(&[Arc::new(paths.slice(0, chunk.len())), Arc::new(chunk)])?;
    }
    file.finish()
}

fn vector_blob(positions: &RoaringBitmap) -> Result<Vec<u8>> {
    let mut checked = VECTOR_MAGIC.to_vec();
    let mut compact = positions.clone();
    compact.optimize();
    RoaringTreemap::from_bitmaps([(0, compact)]).serialize_into(&mut checked)?;
    Ok([&(checked.len() as u32).to_be_bytes()[..], &checked, &crc32fast::hash(&checked).to_be_bytes()].concat())
}

/// All go into one Puffin file: its magic, the blobs, and a footer that lists them.
///
/// DuckDB 1.5 stretches a read over a following gap that is no longer than the read, and later takes a blob in that gap
/// for the first one. So the blobs go from short to long, a byte apart, and no such gap can hold one.
pub fn write_vectors(table: &Table, deletes: &[(Arc<File>, Arc<RoaringBitmap>)]) -> Result<Vec<File>> {
    let vectors = deletes.iter().map(|(_, positions)| vector_blob(positions));
    let mut vectors = Vec::from_iter(vectors.collect::<Result<Vec<_>>>()?.into_iter().enumerate());
    vectors.sort_by_key(|(_, blob)| blob.len());
    let mut puffin = PUFFIN_MAGIC.to_vec();
    let mut places = vec![(0, 0); deletes.len()];
    let mut blobs = Vec::new();
    for (at, blob) in vectors {
        puffin.extend((!blobs.is_empty()).then_some(0));
        let (data, positions) = &deletes[at];
        let offset = puffin.len();
        let length = blob.len();
        puffin.extend(blob);
        places[at] = (offset as i64, length as i64);
        blobs.push(json!({
            "type": "deletion-vector-v1", "fields": [ROW_POSITION_FIELD], "snapshot-id": -1, "sequence-number": -1,
            "offset": offset, "length": length,
            "properties": {"referenced-data-file": data.path(), "cardinality": positions.len().to_string()},
        }));
    }
    let footer =
        json!({"blobs": blobs, "properties": {"created-by": concat!("tenon ", env!("CARGO_PKG_VERSION"))}}).to_string();
    puffin.extend(
        [PUFFIN_MAGIC, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &[0; 4], PUFFIN_MAGIC].concat(),
    );
    let location = table.data_path(&format!("{}-deletes.puffin", table.new_file_id()));
    table.storage.write(&location, &puffin).map_err(|error| {
        match error.kind() == ErrorKind::Failed && local_path(&location).is_none() {
            true => error
                .with_help("check the login's privileges; if the bucket takes no Puffin files, use formatVersion: 2"),
            false => error,
        }
    })?;

    let files = deletes.iter().zip(places).map(|((data, positions), (offset, length))| {
        let listing = DataFileBuilder::default()
            .content(DataContentType::PositionDeletes)
            .file_format(DataFileFormat::Puffin)
            .file_path(location.clone())
            .file_size_in_bytes(puffin.len() as u64)
            .partition(data.listing.partition().clone())
            .record_count(positions.len())
            .referenced_data_file(Some(data.path().to_owned()))
            .content_offset(Some(offset))
            .content_size_in_bytes(Some(length))
            .build();
        Ok(File { listing: listing.map_err(Error::failed)?, spec_id: data.spec_id })
    });
    files.collect()
}

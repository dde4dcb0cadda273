//! Reads the footer of a Parquet file that may be damaged.

use std::fs::File;
use std::os::unix::fs::FileExt;

use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FileMetaData, FooterTail, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::SchemaDescriptor;
use tenon_core::{Error, Result, types};

use super::damage::{damaged, undecodable, walk};
use super::parquet_error;
use super::types::too_deep;

const MAX_BYTES: u64 = 256 << 20;
/// A list or a map takes two levels of groups, and the root is one.
const MAX_GROUP_DEPTH: usize = 2 * types::MAX_DEPTH + 1;

pub fn read(file: &File) -> Result<ParquetMetaData> {
    let not_parquet =
        || Error::failed("it does not end as a Parquet file does").with_help("check that it is a whole Parquet file");
    let end = file.metadata()?.len().checked_sub(FOOTER_SIZE as u64).ok_or_else(not_parquet)?;
    let mut tail = [0; FOOTER_SIZE];
    file.read_exact_at(&mut tail, end)?;
    let tail = FooterTail::try_new(&tail).map_err(|_| not_parquet())?;
    if tail.is_encrypted_footer() {
        return Err(Error::failed("it is encrypted").with_help("write it without encryption"));
    }
    let length = tail.metadata_length() as u64;
    let bytes = read_part(file, end.wrapping_sub(length), length)?;
    check(&bytes)?;
    let footer = ParquetMetaDataReader::decode_metadata(&bytes).map_err(|error| undecodable(&error))?;
    with_offset_index(file, footer)
}

fn read_part(file: &File, start: u64, length: u64) -> Result<Vec<u8>> {
    if length > MAX_BYTES || start.saturating_add(length) > file.metadata()?.len() {
        return Err(damaged("its footer has a length beyond the file, or above 256 MiB"));
    }
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

/// The schema is a list in which each group is followed by its children.
fn check(footer: &[u8]) -> Result<()> {
    let mut children = Vec::new();
    walk(footer, &mut |path, number| match (path, children.last_mut()) {
        ([2, 0], _) => children.push(0),
        ([2, 5], Some(last)) => *last = number,
        _ => {}
    })
    .map_err(|_| damaged("its footer cannot be read"))?;
    let mut owed = Vec::new();
    for count in children {
        if let Some(of_parent) = owed.last_mut() {
            *of_parent -= 1;
        }
        owed.push(count);
        if owed.len() > MAX_GROUP_DEPTH + 1 {
            return Err(too_deep());
        }
        while owed.pop_if(|left| *left == 0).is_some() {}
    }
    if owed.is_empty() { Ok(()) } else { Err(damaged("its schema is not whole")) }
}

/// For the decoder. It has no index of pages, so that just the headers that have been checked are read.
pub fn for_decoding(footer: &ParquetMetaData) -> Result<ParquetMetaData> {
    let own = footer.file_metadata();
    let schema = SchemaDescriptor::new(super::types::for_decoding(own.schema(), own.schema().name())?);
    // Some writers leave the total at zero, and the decoder would then give no rows.
    let file = FileMetaData::new(own.version(), count_rows(footer)?, None, None, schema.into(), None);
    Ok(ParquetMetaData::new(file, footer.row_groups().to_vec()))
}

fn count_rows(footer: &ParquetMetaData) -> Result<i64> {
    let mut counts = footer.row_groups().iter().map(|group| group.num_rows());
    let rows = counts.try_fold(0i64, |all, more| all.checked_add(more).filter(|_| more >= 0));
    rows.ok_or_else(|| damaged("its count of rows cannot be"))
}

fn with_offset_index(file: &File, footer: ParquetMetaData) -> Result<ParquetMetaData> {
    for chunk in footer.row_groups().iter().flat_map(|group| group.columns()) {
        let Some((start, length)) = chunk.offset_index_offset().zip(chunk.offset_index_length()) else {
            return Ok(footer);
        };
        let index = read_part(file, start as u64, length as u64)?;
        walk(&index[..], &mut |_, _| {}).map_err(|_| damaged("its index of pages cannot be read"))?;
    }
    let mut reader =
        ParquetMetaDataReader::new_with_metadata(footer).with_offset_index_policy(PageIndexPolicy::Optional);
    reader.read_page_indexes(file).and_then(|()| reader.finish()).map_err(parquet_error)
}

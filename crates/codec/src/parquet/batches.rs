//! Sizes the batches of a Parquet file by their decoded bytes. The encoded size says little, since a dictionary stores
//! a large value once for any number of rows.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use tenon_core::{BATCH_BYTES, BATCH_ROWS};

/// A stretch of a column this large is small enough to hold, so how its bytes are spread does not matter.
const STRETCH_BYTES: i64 = 16 << 20;

/// A column that may swell is read as views into its dictionary. `pieces` then cuts the batch before it is cast.
pub fn for_reading(metadata: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata, ParquetError> {
    // Without the writer's hints, the same Parquet type is always the same Arrow type.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;
    let mut leaves = 0..plain.parquet_schema().num_columns();
    let mut hint = |of: &DataType, is_root: bool| {
        let Some(leaf) = leaves.next() else { return of.clone() };
        let may_swell = || metadata.row_groups().iter().filter_map(|group| group.columns().get(leaf)).any(may_swell);
        match of {
            DataType::Utf8 if is_root && may_swell() => DataType::Utf8View,
            DataType::Binary if is_root && may_swell() => DataType::BinaryView,
            // As nanoseconds, Spark's years before 1677 and after 2262 would wrap around.
            DataType::Timestamp(_, zone) if plain.parquet_schema().column(leaf).physical_type() == Type::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => of.clone(),
        }
    };
    let fields = Vec::from_iter(plain.schema().fields().iter().map(|field| hinted(field, true, &mut hint)));
    if fields[..] == plain.schema().fields()[..] {
        return Ok(plain);
    }
    ArrowReaderMetadata::try_new(metadata, options.with_schema(Schema::new(fields).into()))
}

/// The reader takes a schema only if all but its leaves are to the letter its own.
fn hinted(field: &FieldRef, is_root: bool, hint: &mut dyn FnMut(&DataType, bool) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(hinted(item, false, hint)),
        DataType::Map(entry, is_sorted) => DataType::Map(hinted(entry, false, hint), *is_sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| hinted(member, false, hint)).collect())
        }
        leaf => hint(leaf, is_root),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn may_swell(chunk: &ColumnChunkMetaData) -> bool {
    chunk.encodings().any(|encoding| encoding.to_string().contains("DICTIONARY"))
        && chunk.unencoded_byte_array_data_bytes().is_none_or(|bytes| bytes > 2 * STRETCH_BYTES)
}

/// How many rows of a row group make a batch, even where its rows are largest.
pub fn batch_rows(metadata: &ParquetMetaData, group: usize, projection: &ProjectionMask) -> usize {
    let leaves = (0..metadata.row_group(group).num_columns()).filter(|&leaf| projection.leaf_included(leaf));
    let row_bytes: f64 = leaves.map(|leaf| row_bytes(metadata, group, leaf)).sum();
    ((BATCH_BYTES as f64 / row_bytes) as usize).clamp(1, BATCH_ROWS)
}

fn row_bytes(metadata: &ParquetMetaData, group: usize, leaf: usize) -> f64 {
    let rows = metadata.row_group(group).num_rows();
    let chunk = metadata.row_group(group).column(leaf);
    let width = match chunk.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT | Type::BYTE_ARRAY => 4,
        Type::INT64 | Type::DOUBLE | Type::INT96 => 8,
        Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length(),
    };
    let decoded =
        chunk.num_values() as f64 * f64::from(width) + chunk.unencoded_byte_array_data_bytes().unwrap_or(0) as f64;
    let mut most = decoded.max(chunk.uncompressed_size() as f64) / rows.max(1) as f64;

    let Some(index) = metadata.offset_index().and_then(|groups| groups.get(group)?.get(leaf)) else { return most };
    let ends = index.page_locations().iter().skip(1).map(|page| page.first_row_index).chain([rows]);
    let mut start = 0;
    let mut bytes = 0i64;
    for (end, more) in ends.zip(index.unencoded_byte_array_data_bytes().into_iter().flatten()) {
        bytes = bytes.saturating_add(*more);
        if bytes >= STRETCH_BYTES {
            most = most.max(bytes as f64 / end.saturating_sub(start).max(1) as f64);
            (start, bytes) = (end, 0);
        }
    }
    most
}

/// Cuts a batch where its views stand for more bytes than a batch should hold.
pub fn pieces(batch: &RecordBatch) -> Vec<RecordBatch> {
    let views = Vec::from_iter(batch.columns().iter().filter_map(|column| {
        column.as_string_view_opt().map(|text| text.views()).or(column.as_binary_view_opt().map(|bytes| bytes.views()))
    }));
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for row in (0..batch.num_rows()).take_while(|_| !views.is_empty()) {
        // A view starts with its length.
        bytes += views.iter().map(|views| views[row] as u32 as usize).sum::<usize>();
        if bytes >= 2 * BATCH_BYTES {
            pieces.push(batch.slice(start, row + 1 - start));
            (start, bytes) = (row + 1, 0);
        }
    }
    pieces.extend((start < batch.num_rows()).then(|| batch.slice(start, batch.num_rows() - start)));
    pieces
}

//! Reads a table's live rows: for the key index, for compaction, for repairs, and for `tenon show`.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, new_null_array};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use iceberg::spec::{DataContentType, DataFileFormat, Transform};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use roaring::RoaringBitmap;
use tenon_codec::parquet::parquet_error;
use tenon_core::{BATCH_ROWS, Context, Error, Result};

use crate::block_on;
use crate::catalog::Table;
use crate::contents::File;
use crate::schema::Columns;
use crate::storage::Storage;

/// This much of a file's end is read at once, which is all of a small file.
const TAIL_BYTES: u64 = 256 << 10;

/// Fewer than one row in this many are fetched page by page. More would take a request for nearly every page.
const SPARSE: u64 = 5_000;

pub fn is_readable(file: &File) -> bool {
    match (file.listing.content_type(), file.listing.file_format()) {
        (DataContentType::Data, DataFileFormat::Parquet) => file.listing.record_count() < u32::MAX.into(),
        (content, format) => {
            content == DataContentType::PositionDeletes
                && matches!(format, DataFileFormat::Parquet | DataFileFormat::Puffin)
        }
    }
}

pub fn unreadable(file: &File) -> Error {
    let what = match file.listing.content_type() {
        DataContentType::EqualityDeletes => "holds equality deletes".to_owned(),
        _ => format!("is a file of {} rows in the format {}", file.listing.record_count(), file.listing.file_format()),
    };
    Error::failed(format!("{} {what}, which Tenon does not read", file.path()))
        .with_help("compact the table into Parquet with another engine")
}

struct StoredFile {
    storage: Storage,
    location: String,
    size: u64,
    tail: Bytes,
    seeks_pages: bool,
}

impl StoredFile {
    fn open(table: &Table, file: &File, seeks_pages: bool) -> Result<Self> {
        let location = file.path().to_owned();
        let size = file.listing.file_size_in_bytes();
        let tail = block_on(table.storage.read_range(&location, size.saturating_sub(TAIL_BYTES)..size))?;
        Ok(Self { storage: table.storage.clone(), location, size, tail, seeks_pages })
    }
}

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        let read = async move {
            match range.start.checked_sub(self.size - self.tail.len() as u64) {
                Some(start) if range.start <= range.end && range.end <= self.size => {
                    Ok(self.tail.slice(start as usize..).slice(..(range.end - range.start) as usize))
                }
                _ => Ok(self.storage.read_range(&self.location, range).await.map_err(std::io::Error::from)?),
            }
        };
        read.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let size = self.size;
        let policy = if self.seeks_pages { PageIndexPolicy::Optional } else { PageIndexPolicy::Skip };
        let reader = ParquetMetaDataReader::new().with_offset_index_policy(policy);
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

type OnColumns<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, u32) -> Result<()>;

/// Hands over batches of the columns, in the table's present types, each with the position of its first row.
pub fn read_file(table: &Table, file: &File, columns: &Columns, on_columns: OnColumns<'_>) -> Result<()> {
    read_rows(table, file, columns, None, on_columns)
}

/// With `only`, it reads just those rows, and the positions count among them.
pub fn read_rows(
    table: &Table,
    file: &File,
    columns: &Columns,
    only: Option<&RoaringBitmap>,
    on_columns: OnColumns<'_>,
) -> Result<()> {
    let path = file.path();
    let is_sparse = only.is_some_and(|only| only.len() * SPARSE < file.listing.record_count());
    let reader = StoredFile::open(table, file, is_sparse).within(path)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = block_on(async {
        ParquetRecordBatchStreamBuilder::new_with_options(reader, options).await.map_err(parquet_error)
    });
    let mut builder = builder.within(path)?;
    if let Some(only) = only {
        let mut rows = only.iter();
        let total = file.listing.record_count() as usize;
        let runs = std::iter::from_fn(|| rows.next_range()).map(|run| *run.start() as usize..*run.end() as usize + 1);
        builder = builder.with_row_selection(RowSelection::from_consecutive_ranges(runs, total));
    }

    let stored = builder.parquet_schema().root_schema().get_fields().iter().map(|field| field.get_basic_info());
    let ids: Option<Vec<i32>> = stored.map(|info| info.has_id().then(|| info.id())).collect();
    let mut ids = ids.ok_or_else(|| {
        Error::failed(format!("{path} has no field ids")).with_help("compact the table with another engine")
    })?;
    let is_wanted = |id: &i32| columns.fields.iter().any(|field| field.id == *id);
    let projection = ProjectionMask::roots(builder.parquet_schema(), (0..ids.len()).filter(|&at| is_wanted(&ids[at])));
    ids.retain(is_wanted);
    let partitions = table.metadata.partition_spec_by_id(file.spec_id).map_or(&[][..], |spec| spec.fields());
    for (field, value) in partitions.iter().zip(file.listing.partition().iter()) {
        let is_left_out = is_wanted(&field.source_id) && !ids.contains(&field.source_id);
        if is_left_out && field.transform == Transform::Identity && value.is_some() {
            return Err(Error::failed(format!("{path} leaves the column `{}` to its partition", field.name))
                .with_help("compact the table with another engine"));
        }
    }

    let mut batches = builder.with_projection(projection).with_batch_size(BATCH_ROWS).build().map_err(parquet_error)?;
    let mut position = 0;
    while let Some(batch) = block_on(async { batches.try_next().await.map_err(parquet_error) }).within(path)? {
        let arrays = columns.fields.iter().zip(columns.parquet.fields()).map(|(field, wanted)| {
            match ids.iter().position(|id| *id == field.id) {
                Some(at) => arrow_cast::cast(batch.column(at), wanted.data_type()).within(path),
                None => Ok(new_null_array(wanted.data_type(), batch.num_rows())),
            }
        });
        on_columns(arrays.collect::<Result<_>>()?, position)?;
        position += batch.num_rows() as u32;
    }
    Ok(())
}

/// Which of `count` rows from the position `first` are not deleted.
pub fn live_rows(deleted: &RoaringBitmap, first: u32, count: usize) -> BooleanArray {
    let mut live = vec![true; count];
    deleted.range(first..first + count as u32).for_each(|row| live[(row - first) as usize] = false);
    live.into()
}

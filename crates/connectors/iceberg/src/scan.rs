//! Reads a table's live rows: for the key index, for compaction, for repairs, and for `tenon show`.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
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
use tenon_codec::parquet::{batch_rows, for_reading, parquet_error, pieces};
use tenon_core::{Context, Error, Result};

use crate::block_on;
use crate::catalog::Table;
use crate::conform::conform;
use crate::contents::File;
use crate::defaults::Rows;
use crate::schema::{Columns, arrow_field};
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

#[derive(Clone)]
struct StoredFile {
    storage: Storage,
    location: String,
    size: u64,
    tail: Bytes,
}

impl StoredFile {
    fn open(table: &Table, file: &File) -> Result<(Self, Arc<ParquetMetaData>)> {
        let location = file.path().to_owned();
        let size = file.listing.file_size_in_bytes();
        let open = async {
            let tail = table.storage.read_range(&location, size.saturating_sub(TAIL_BYTES)..size).await?;
            let mut stored = Self { storage: table.storage.clone(), location, size, tail };
            let footer = stored.get_metadata(None).await.map_err(parquet_error)?;
            Ok((stored, footer))
        };
        block_on(open).within(file.path())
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
        let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Optional);
        async move { reader.load_and_finish(self, size).await.map(Arc::new) }.boxed()
    }
}

/// Why the file's rows cannot be written again, if it holds a column that Tenon would lose.
pub fn unhandled_in(table: &Table, file: &File) -> Result<Option<Error>> {
    let fields = table.metadata.current_schema().as_struct().fields().iter();
    let unhandled = Vec::from_iter(fields.filter_map(|field| Some((field.id, arrow_field(field).err()?))));
    if unhandled.is_empty() {
        return Ok(None);
    }
    let ids = ids_in(&StoredFile::open(table, file)?.1, file)?;
    Ok(unhandled.into_iter().find(|(id, _)| ids.contains(id)).map(|(_, reason)| reason))
}

/// Those of the columns that a file holds, in its order.
fn ids_in(footer: &ParquetMetaData, file: &File) -> Result<Vec<i32>> {
    let stored = footer.file_metadata().schema().get_fields().iter().map(|field| field.get_basic_info());
    stored.map(|info| info.has_id().then(|| info.id())).collect::<Option<_>>().ok_or_else(|| {
        Error::failed(format!("{} has no field ids", file.path())).with_help("compact the table with another engine")
    })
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
    let (reader, footer) = StoredFile::open(table, file)?;
    let mut ids = ids_in(&footer, file)?;
    let is_wanted = |id: &i32| columns.fields.iter().any(|field| field.id == *id);
    let roots = (0..ids.len()).filter(|&at| is_wanted(&ids[at]));
    let projection = ProjectionMask::roots(footer.file_metadata().schema_descr(), roots);
    ids.retain(is_wanted);
    let partitions = table.metadata.partition_spec_by_id(file.spec_id).map_or(&[][..], |spec| spec.fields());
    for (field, value) in partitions.iter().zip(file.listing.partition().iter()) {
        let is_left_out = is_wanted(&field.source_id) && !ids.contains(&field.source_id);
        if is_left_out && field.transform == Transform::Identity && value.is_some() {
            return Err(Error::failed(format!("{path} leaves the column `{}` to its partition", field.name))
                .with_help("compact the table with another engine"));
        }
    }
    let places = Vec::from_iter(columns.fields.iter().map(|field| ids.iter().position(|id| *id == field.id)));

    let groups = row_groups(&footer, &projection, only);
    let is_sparse = only.is_some_and(|only| only.len() * SPARSE < file.listing.record_count());
    let footer = if is_sparse {
        footer
    } else {
        Arc::unwrap_or_clone(footer).into_builder().set_offset_index(None).build().into()
    };
    let stored = for_reading(footer).map_err(parquet_error).within(path)?;
    let mut position = 0;
    for RowGroup { number, batch_rows, selection } in groups {
        let builder = ParquetRecordBatchStreamBuilder::new_with_metadata(reader.clone(), stored.clone())
            .with_row_groups(vec![number])
            .with_projection(projection.clone())
            .with_batch_size(batch_rows);
        let builder = selection.into_iter().fold(builder, ParquetRecordBatchStreamBuilder::with_row_selection);
        let mut batches = builder.build().map_err(parquet_error).within(path)?;
        while let Some(batch) = block_on(async { batches.try_next().await.map_err(parquet_error) }).within(path)? {
            for piece in pieces(&batch) {
                on_columns(as_columns(&piece, &places, columns).within(path)?, position)?;
                position += piece.num_rows() as u32;
            }
        }
    }
    Ok(())
}

struct RowGroup {
    number: usize,
    batch_rows: usize,
    selection: Option<RowSelection>,
}

/// Those that hold any of the rows.
fn row_groups(footer: &ParquetMetaData, projection: &ProjectionMask, only: Option<&RoaringBitmap>) -> Vec<RowGroup> {
    let mut rest = only.map(|only| {
        let mut rows = only.iter();
        let runs = std::iter::from_fn(|| rows.next_range()).map(|run| *run.start() as usize..*run.end() as usize + 1);
        RowSelection::from_consecutive_ranges(runs, footer.file_metadata().num_rows() as usize)
    });
    let groups = footer.row_groups().iter().enumerate().map(|(number, group)| RowGroup {
        number,
        batch_rows: batch_rows(footer, number, projection),
        selection: rest.as_mut().map(|rest| rest.split_off(group.num_rows() as usize)),
    });
    groups.filter(|group| group.selection.as_ref().is_none_or(RowSelection::selects_any)).collect()
}

/// `places` says where in the batch each column is.
fn as_columns(batch: &RecordBatch, places: &[Option<usize>], columns: &Columns) -> Result<Vec<ArrayRef>> {
    let wanted = columns.fields.iter().zip(columns.parquet.fields());
    let arrays = wanted.zip(places).map(|((field, wanted), place)| match place {
        Some(at) => conform(Rows::Old, batch.column(*at), field, wanted.data_type()),
        None => Rows::Old.filled(field, wanted.data_type(), batch.num_rows()),
    });
    arrays.collect()
}

/// Which of `count` rows from the position `first` are not deleted.
pub fn live_rows(deleted: &RoaringBitmap, first: u32, count: usize) -> BooleanArray {
    let mut live = vec![true; count];
    deleted.range(first..first + count as u32).for_each(|row| live[(row - first) as usize] = false);
    live.into()
}

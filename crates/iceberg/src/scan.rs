//! Reads a table's live rows: for the key index, and for `tenon show`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow_schema::{Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use futures::TryStreamExt;
use iceberg::spec::{DataContentType, DataFile, DataFileFormat, ManifestEntry};
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use roaring::RoaringBitmap;
use tenon_core::{BATCH_ROWS, Context, Error, Result};
use tenon_formats::parquet::parquet_error;

use crate::catalog::{Catalog, Table};
use crate::schema::Columns;
use crate::{block_on, snapshot};

/// A data file with the positions that have been deleted from it.
pub struct LiveFile {
    pub file: DataFile,
    pub deleted: RoaringBitmap,
}

pub fn live_files(table: &Table) -> Result<Vec<LiveFile>> {
    let (mut data, mut deleted) = (Vec::new(), HashMap::<String, RoaringBitmap>::new());
    let mut entries = snapshot::live_entries(table, &snapshot::manifests(table)?)?;
    entries.sort_by_key(ManifestEntry::sequence_number);
    for ManifestEntry { data_file: file, .. } in entries {
        match (file.content_type(), file.file_format()) {
            (DataContentType::Data, DataFileFormat::Parquet) if file.record_count() < u32::MAX.into() => {
                data.push(file)
            }
            (DataContentType::PositionDeletes, DataFileFormat::Parquet) => {
                read_file(table, &file, &Columns::position_deletes()?, &mut |columns, _| {
                    let positions = columns[1].as_primitive::<Int64Type>().values();
                    for (path, position) in columns[0].as_string::<i32>().iter().flatten().zip(positions) {
                        match deleted.get_mut(path) {
                            Some(positions) => positions.insert(*position as u32),
                            None => deleted.entry(path.to_owned()).or_default().insert(*position as u32),
                        };
                    }
                    Ok(())
                })?;
            }
            (content, format) => {
                return Err(Error::failed(format!(
                    "{} holds {content:?} as {format}, which Tenon does not read",
                    file.file_path()
                ))
                .with_help("compact the table into Parquet with another engine"));
            }
        }
    }
    let live =
        data.into_iter().map(|file| LiveFile { deleted: deleted.remove(file.file_path()).unwrap_or_default(), file });
    Ok(live.filter(|live| live.deleted.len() < live.file.record_count()).collect())
}

type OnColumns<'a> = &'a mut dyn FnMut(Vec<ArrayRef>, u32) -> Result<()>;

/// Hands over batches of the columns, in the table's present types, each with the position of its first row.
pub fn read_file(table: &Table, file: &DataFile, columns: &Columns, on_columns: OnColumns<'_>) -> Result<()> {
    let path = file.file_path();
    let reader = table.storage.parquet_reader(path, file.file_size_in_bytes()).within(path)?;
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = block_on(async {
        ParquetRecordBatchStreamBuilder::new_with_options(reader, options).await.map_err(parquet_error)
    });
    let builder = builder.within(path)?;

    let stored = builder.parquet_schema().root_schema().get_fields().iter().map(|field| field.get_basic_info());
    let ids: Option<Vec<i32>> = stored.map(|info| info.has_id().then(|| info.id())).collect();
    let mut ids = ids.ok_or_else(|| {
        Error::failed(format!("{path} has no field ids")).with_help("compact the table with another engine")
    })?;
    let is_wanted = |id: &i32| columns.fields.iter().any(|field| field.id == *id);
    let projection = ProjectionMask::roots(builder.parquet_schema(), (0..ids.len()).filter(|&at| is_wanted(&ids[at])));
    ids.retain(is_wanted);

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

/// Hands over the live rows, oldest file first, until `on_rows` fails. Returns the table's columns.
pub fn read_table(
    catalog: &dyn Catalog,
    name: &str,
    on_rows: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<SchemaRef> {
    let table = catalog
        .load(name)?
        .ok_or_else(|| Error::failed("there is no such table yet").with_help("run the pipeline first"))?;
    let columns = Columns::new(table.metadata.current_schema().as_struct().fields().to_vec())?;
    let fields = columns.fields.iter().zip(columns.parquet.fields());
    let schema = Arc::new(Schema::new(Vec::from_iter(
        fields.map(|(field, stored)| Field::new(&field.name, stored.data_type().clone(), true)),
    )));
    for LiveFile { file, deleted } in live_files(&table)? {
        read_file(&table, &file, &columns, &mut |arrays, first| {
            let rows = RecordBatch::try_new(schema.clone(), arrays)?;
            let live: BooleanArray =
                (first..).take(rows.num_rows()).map(|position| Some(!deleted.contains(position))).collect();
            on_rows(filter_record_batch(&rows, &live)?)
        })?;
    }
    Ok(schema)
}

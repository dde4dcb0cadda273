//! Writes one Parquet file of a table, and describes it for a manifest.

use std::collections::HashMap;

use arrow_array::ArrayRef;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, NestedField, PrimitiveType};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;
use tenon_core::{Error, Result};
use tenon_formats::parquet::{Bounds, ParquetWriter};

use crate::catalog::Table;
use crate::schema::Columns;
use crate::storage::Upload;

pub struct DataFileWriter {
    pub location: String,
    pub rows: usize,
    columns: Columns,
    parquet: ParquetWriter<Upload>,
    /// The data file whose rows this one deletes, if it is a delete file.
    deletes_from: Option<String>,
}

impl DataFileWriter {
    pub fn create(table: &Table, columns: Columns, sample: &[ArrayRef], deletes_from: Option<String>) -> Result<Self> {
        // Some readers match a delete file to its data file by the bounds of its paths.
        let (suffix, bounds) =
            if deletes_from.is_some() { ("-deletes", Bounds::Exact) } else { ("", Bounds::Truncated) };
        let location = table.path("data", &format!("{}{suffix}.parquet", uuid::Uuid::new_v4()));
        let parquet = ParquetWriter::new(table.storage.create(&location)?, columns.parquet.clone(), sample, bounds)?;
        Ok(Self { location, rows: 0, columns, parquet, deletes_from })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.rows += columns[0].len();
        self.parquet.write(columns)
    }

    pub fn bytes_written(&self) -> usize {
        self.parquet.bytes_written()
    }

    pub fn finish(mut self, table: &Table) -> Result<DataFile> {
        let footer = self.parquet.finish()?;
        self.parquet.output().close()?;

        let metrics = Metrics::of(&footer, &self.columns);
        DataFileBuilder::default()
            .content(if self.deletes_from.is_some() { DataContentType::PositionDeletes } else { DataContentType::Data })
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(table.metadata.default_partition_spec_id())
            .record_count(self.rows as u64)
            .file_size_in_bytes(self.bytes_written() as u64)
            .file_path(self.location)
            .referenced_data_file(self.deletes_from)
            .split_offsets(Some(
                footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64).collect(),
            ))
            .value_counts(metrics.sizes.keys().map(|&id| (id, self.rows as u64)).collect())
            .column_sizes(metrics.sizes)
            .null_value_counts(metrics.nulls)
            .lower_bounds(metrics.lower)
            .upper_bounds(metrics.upper)
            .build()
            .map_err(Error::failed)
    }
}

/// By field id. What is not known for every row group is left out, since readers skip files by these.
#[derive(Default)]
struct Metrics {
    sizes: HashMap<i32, u64>,
    nulls: HashMap<i32, u64>,
    lower: HashMap<i32, Datum>,
    upper: HashMap<i32, Datum>,
}

impl Metrics {
    fn of(footer: &ParquetMetaData, columns: &Columns) -> Self {
        let mut metrics = Self::default();
        // A list has one leaf, like any other column, but its figures are not those of rows.
        for (at, field) in columns.fields.iter().enumerate().filter(|(_, field)| field.field_type.is_primitive()) {
            let chunks = || footer.row_groups().iter().map(|group| group.column(at));
            let nulls = |chunk: &ColumnChunkMetaData| chunk.statistics()?.null_count_opt();
            metrics.sizes.insert(field.id, chunks().map(|chunk| chunk.compressed_size() as u64).sum());
            metrics.nulls.extend(chunks().map(nulls).sum::<Option<u64>>().map(|nulls| (field.id, nulls)));

            let with_values = chunks().filter(|chunk| nulls(chunk) != Some(chunk.num_values() as u64));
            let bounds: Option<Vec<_>> = with_values.map(|chunk| bounds(chunk.statistics()?, field)).collect();
            let widest = bounds.into_iter().flatten().reduce(|(lower, upper), (low, high)| {
                (if low < lower { low } else { lower }, if high > upper { high } else { upper })
            });
            if let Some((lower, upper)) = widest {
                metrics.lower.insert(field.id, lower);
                metrics.upper.insert(field.id, upper);
            }
        }
        metrics
    }
}

fn bounds(statistics: &Statistics, field: &NestedField) -> Option<(Datum, Datum)> {
    let of = field.field_type.as_primitive_type()?;
    let datum = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        // Parquet keeps a short decimal as a little-endian integer, and Iceberg wants it big-endian.
        if matches!((of, statistics), (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))) {
            bytes.reverse();
        }
        Datum::try_from_bytes(&bytes, of.clone()).ok()
    };
    match of {
        // Bounds of floats need a count of NaNs beside them, and engines disagree on the order of UUIDs.
        PrimitiveType::Float | PrimitiveType::Double | PrimitiveType::Uuid => None,
        _ => datum(statistics.min_bytes_opt()?).zip(datum(statistics.max_bytes_opt()?)),
    }
}

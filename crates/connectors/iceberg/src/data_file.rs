//! Writes one Parquet file of a table, and describes it for a manifest.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_schema::DataType;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Struct};
use tenon_codec::parquet::ParquetWriter;
use tenon_core::{Error, Result};

use crate::catalog::Table;
use crate::contents::File;
use crate::metrics::{Metrics, Mode};
use crate::schema::Columns;
use crate::storage::Upload;
use crate::write_settings::WriteSettings;

/// Keeps positions within 32 bits, however well the rows compress.
pub const FILE_ROWS: usize = 1 << 30;

/// If it is dropped unfinished, it leaves nothing behind.
pub struct DataFileWriter {
    pub rows: usize,
    location: String,
    columns: Columns,
    metrics: Vec<Mode>,
    parquet: ParquetWriter<Upload>,
    /// With the id of its partitioning.
    partition: (i32, Struct),
    nans: HashMap<i32, u64>,
    /// The data file whose rows this one deletes, if it is a delete file.
    deletes_from: Option<String>,
}

impl DataFileWriter {
    /// `sample` is the rows that will be written first.
    pub fn for_rows(table: &Table, columns: Columns, partition: (i32, Struct), sample: &[ArrayRef]) -> Result<Self> {
        Self::create(table, columns, partition, sample, None)
    }

    pub fn for_deletes(table: &Table, data: &File) -> Result<Self> {
        let partition = (data.spec_id, data.listing.partition().clone());
        Self::create(table, Columns::position_deletes()?, partition, &[], Some(data.path().to_owned()))
    }

    fn create(
        table: &Table,
        columns: Columns,
        partition: (i32, Struct),
        sample: &[ArrayRef],
        deletes_from: Option<String>,
    ) -> Result<Self> {
        let settings = WriteSettings::of(&table.metadata)?;
        // Some readers match a delete file to its data file by the bounds of its paths.
        let (suffix, metrics) = match deletes_from {
            Some(_) => ("-deletes", vec![Mode::Full; columns.fields.len()]),
            None => ("", settings.metrics(&columns)),
        };
        let properties = settings.parquet(&columns, &metrics, deletes_from.is_some())?;
        let location = table.data_path(&format!("{}{suffix}.parquet", table.new_file_id()));
        let parquet = ParquetWriter::new(table.storage.create(&location), columns.parquet.clone(), sample, properties)?;
        Ok(Self { rows: 0, location, columns, metrics, parquet, partition, nans: HashMap::new(), deletes_from })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.rows += columns[0].len();
        for (field, column) in self.columns.fields.iter().zip(columns) {
            let nans = match column.data_type() {
                DataType::Float32 => {
                    column.as_primitive::<Float32Type>().iter().flatten().filter(|value| value.is_nan()).count()
                }
                DataType::Float64 => {
                    column.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_nan()).count()
                }
                _ => continue,
            };
            *self.nans.entry(field.id).or_default() += nans as u64;
        }
        self.parquet.write(columns)
    }

    pub fn has_reached(&mut self, bytes: usize) -> Result<bool> {
        self.parquet.has_reached(bytes)
    }

    pub fn finish(mut self) -> Result<File> {
        let footer = self.parquet.finish()?;
        self.parquet.output().close()?;

        let metrics = Metrics::of(&footer, &self.columns, &self.metrics);
        self.nans.retain(|id, _| metrics.sizes.contains_key(id));
        let (spec_id, partition) = self.partition;
        let listing = DataFileBuilder::default()
            .content(if self.deletes_from.is_some() { DataContentType::PositionDeletes } else { DataContentType::Data })
            .file_format(DataFileFormat::Parquet)
            .partition(partition)
            .record_count(self.rows as u64)
            .file_size_in_bytes(self.parquet.bytes_written() as u64)
            .file_path(self.location)
            .referenced_data_file(self.deletes_from)
            .nan_value_counts(self.nans)
            .split_offsets(Some(
                footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64).collect(),
            ))
            .value_counts(metrics.sizes.keys().map(|&id| (id, self.rows as u64)).collect())
            .column_sizes(metrics.sizes)
            .null_value_counts(metrics.nulls)
            .lower_bounds(metrics.lower)
            .upper_bounds(metrics.upper)
            .build();
        Ok(File { listing: listing.map_err(Error::failed)?, spec_id })
    }
}

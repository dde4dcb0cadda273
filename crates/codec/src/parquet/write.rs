use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::Write;

use arrow_array::ArrayRef;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use tenon_core::{Keys, Result};

use super::parquet_error;

const ROW_GROUP_ROWS: usize = 1 << 20;
const ROW_GROUP_BYTES: usize = 48 << 20;
/// Rows this large in a file gain nothing from a long row group, and its writer and each reader hold all of it.
const LARGE_ROW_BYTES: usize = 2 << 10;
const LARGE_ROWS_GROUP_BYTES: usize = 16 << 20;

pub fn usual_properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_created_by(concat!("tenon version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
}

/// Encodes and compresses a batch's columns on all cores.
pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    schema: SchemaRef,
    factory: ArrowRowGroupWriterFactory,
    /// The open row group.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// `sample` is the first columns to be written, or none. It decides which get a dictionary.
    pub fn new(
        out: W,
        schema: SchemaRef,
        sample: &[ArrayRef],
        mut properties: WriterPropertiesBuilder,
    ) -> Result<Self> {
        for (field, _) in schema.fields().iter().zip(sample).filter(|(_, column)| is_mostly_distinct(column)) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(out, schema.clone(), options);
        let (file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(parquet_error)?;
        Ok(Self { file, schema, factory, columns: Vec::new(), rows: 0 })
    }

    pub fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let rows = columns.first().map_or(0, |column| column.len());
        let Some(limit) = self.file.properties().max_row_group_bytes().filter(|own| *own < ROW_GROUP_BYTES) else {
            return self.encode(columns, ROW_GROUP_BYTES).map_err(parquet_error);
        };
        // A whole batch could be far beyond a small limit.
        let bytes: usize = columns.iter().map(|column| column.get_buffer_memory_size()).sum();
        let step = rows.div_ceil(bytes.div_ceil(limit.div_ceil(4)).max(1)).max(1);
        for start in (0..rows).step_by(step) {
            let slices = Vec::from_iter(columns.iter().map(|column| column.slice(start, step.min(rows - start))));
            self.encode(&slices, limit).map_err(parquet_error)?;
        }
        Ok(())
    }

    fn encode(&mut self, columns: &[ArrayRef], most_bytes: usize) -> Result<(), ParquetError> {
        if self.columns.is_empty() {
            self.columns = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let mut leaves = Vec::new();
        for (field, column) in self.schema.fields().iter().zip(columns) {
            leaves
                .extend(compute_leaves(field, column)?.into_iter().map(|leaf| (leaf, column.get_buffer_memory_size())));
        }
        // The largest first, or it would still be at work when the other cores have run out.
        let mut tasks = Vec::from_iter(self.columns.iter_mut().zip(leaves));
        tasks.sort_by_key(|(_, (_, bytes))| Reverse(*bytes));
        tasks.into_iter().par_bridge().try_for_each(|(writer, (leaf, _))| writer.write(&leaf))?;
        self.rows += columns.first().map_or(0, |column| column.len());
        let buffered: usize = self.columns.iter().map(ArrowColumnWriter::memory_size).sum();
        // Memory includes dictionaries and Bloom filters, which a table's own limit is not about.
        let most_bytes = most_bytes.min(LARGE_ROWS_GROUP_BYTES.max(self.rows * LARGE_ROW_BYTES));
        let is_full = self.rows >= ROW_GROUP_ROWS || buffered >= ROW_GROUP_BYTES || self.encoded_bytes() >= most_bytes;
        if is_full { self.end_row_group() } else { Ok(()) }
    }

    /// A guess at the size of the open row group.
    fn encoded_bytes(&self) -> usize {
        self.columns.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn end_row_group(&mut self) -> Result<(), ParquetError> {
        let chunks = self.columns.par_drain(..).map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }

    /// Whether the file is about this large. The open row group's size is a guess, so it may be ended to see.
    pub fn has_reached(&mut self, bytes: usize) -> Result<bool> {
        if self.bytes_written() + self.encoded_bytes() < bytes {
            return Ok(false);
        }
        self.end_row_group().map_err(parquet_error)?;
        Ok(self.bytes_written() >= bytes / 4 * 3)
    }

    /// Not counting the open row group.
    pub fn bytes_written(&self) -> usize {
        self.file.bytes_written()
    }

    /// Writes the footer. Nothing may be written afterwards.
    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.end_row_group().and_then(|()| self.file.finish()).map_err(parquet_error)
    }

    pub fn output(&mut self) -> &mut W {
        self.file.inner_mut()
    }
}

/// A dictionary of such a column is built at some cost, and then thrown away for its size.
fn is_mostly_distinct(column: &ArrayRef) -> bool {
    let sample = column.slice(0, column.len().min(4096));
    let distinct = match Keys::encode(std::slice::from_ref(&sample)) {
        Ok(Keys::Int(keys)) => keys.iter().collect::<HashSet<_>>().len(),
        Ok(Keys::Bytes(keys)) => keys.iter().collect::<HashSet<_>>().len(),
        Err(_) => 0,
    };
    sample.len() >= 1024 && distinct * 4 > sample.len() * 3
}

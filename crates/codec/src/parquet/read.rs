use std::fs::File;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;
use tenon_core::{Batch, Context, Count, Event, Result, Shape};

use super::damage::{check_pages, damaged, guarded, undecodable};
use super::types::{convert, count_cut, schema_of};
use super::{batch_rows, footer, for_reading, parquet_error, pieces};
use crate::input::Input;
use crate::reader::{Emit, FileReader, Selection, emit_count};
use crate::values::cut_key;

pub struct ParquetReader {
    file: File,
    footer: ParquetMetaData,
    stored: ArrowReaderMetadata,
    schema: SchemaRef,
}

impl ParquetReader {
    pub fn open(input: Input) -> Result<Self> {
        let file = input.into_file()?;
        let footer = guarded(|| footer::read(&file))?;
        let stored = guarded(|| for_reading(footer::for_decoding(&footer)?.into()).map_err(parquet_error))?;
        Ok(Self {
            schema: schema_of(stored.schema(), footer.file_metadata().schema_descr())?.into(),
            file,
            footer,
            stored,
        })
    }

    pub fn rows(&self) -> u64 {
        self.stored.metadata().file_metadata().num_rows() as u64
    }

    /// Those of one row group.
    fn batches(
        &self,
        stored: &ArrowReaderMetadata,
        group: usize,
        projection: &ProjectionMask,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, stored.clone())
            .with_row_groups(vec![group])
            .with_projection(projection.clone())
            .with_batch_size(rows);
        let mut batches = guarded(|| builder.build().map_err(parquet_error))?;
        let mut next = move || batches.next().transpose().map_err(|error| undecodable(&error));
        Ok(std::iter::from_fn(move || guarded(&mut next).transpose()))
    }

    /// How many of a row group's values in a column of `INT96` are cut. They are read as microseconds, which hides that.
    fn cut_in_old_timestamps(&self, group: usize, root: usize) -> Result<u64> {
        let stored = &self.stored.parquet_schema().root_schema().get_fields()[root];
        if !self.schema.field(root).data_type().is_temporal()
            || !stored.is_primitive()
            || stored.get_physical_type() != Type::INT96
        {
            return Ok(0);
        }
        let as_written = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let as_written =
            ArrowReaderMetadata::try_new(self.stored.metadata().clone(), as_written).map_err(parquet_error)?;
        let projection = ProjectionMask::roots(self.stored.parquet_schema(), [root]);
        let [nanos, micros] =
            [&as_written, &self.stored].map(|unit| self.batches(unit, group, &projection, tenon_core::BATCH_ROWS));
        nanos?.zip(micros?).map(|(nanos, micros)| count_cut(nanos?.column(0), micros?.column(0))).sum()
    }
}

impl FileReader for ParquetReader {
    fn shape(&self) -> Shape {
        Shape::Rows(self.schema.clone())
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let kept: Vec<usize> =
            (0..self.schema.fields().len()).filter(|&at| selection.keeps(self.schema.field(at).name())).collect();
        let schema = Arc::new(self.schema.project(&kept)?);
        let projection = ProjectionMask::roots(self.stored.parquet_schema(), kept.iter().copied());
        let unless_key =
            |name: &str, cut: u64| if cut > 0 && selection.requires(name) { Err(cut_key(name)) } else { Ok(cut) };
        for (number, group) in self.footer.row_groups().iter().enumerate() {
            match (group.num_rows(), group.columns().iter().any(|chunk| chunk.num_values() != 0)) {
                // A writer may give an empty one no place in the file.
                (0, false) => continue,
                (0, true) => return Err(damaged("a row group has values and no rows")),
                _ => {}
            }
            let mut chunks = group.columns().iter().enumerate().filter(|(leaf, _)| projection.leaf_included(*leaf));
            guarded(|| chunks.try_for_each(|(_, chunk)| check_pages(&self.file, chunk)))?;
            let mut cut_times = 0;
            for &root in &kept {
                cut_times += unless_key(self.schema.field(root).name(), self.cut_in_old_timestamps(number, root)?)?;
            }
            let mut rows_read = 0;
            for batch in
                self.batches(&self.stored, number, &projection, batch_rows(&self.footer, number, &projection))?
            {
                for piece in pieces(&batch?) {
                    let mut columns = Vec::new();
                    for (column, field) in piece.columns().iter().zip(schema.fields()) {
                        let mut cut = 0;
                        columns.push(
                            convert(column, field.data_type(), &mut cut)
                                .within(format_args!("column `{}`", field.name()))?,
                        );
                        cut_times += unless_key(field.name(), cut)?;
                    }
                    rows_read += piece.num_rows() as i64;
                    let rows = RecordBatchOptions::new().with_row_count(Some(piece.num_rows()));
                    emit(Event::Changes(Batch::inserts(RecordBatch::try_new_with_options(
                        schema.clone(),
                        columns,
                        &rows,
                    )?)))?;
                }
            }
            if rows_read != group.num_rows() {
                return Err(damaged(&format!("a row group has {rows_read} rows, and claims {}", group.num_rows())));
            }
            emit_count(Count::CutTimes, cut_times, emit)?;
        }
        Ok(())
    }
}

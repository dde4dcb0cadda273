use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use tenon_core::{Batch, Context, Error, Event, Result, Shape, types};

use super::{batch_rows, for_reading, parquet_error, pieces};
use crate::input::Input;
use crate::reader::{Emit, FileReader, Selection};

pub struct ParquetReader {
    file: std::fs::File,
    stored: ArrowReaderMetadata,
    schema: SchemaRef,
}

impl ParquetReader {
    pub fn open(input: Input) -> Result<Self> {
        let file = input.into_file()?;
        let footer = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let open =
            || footer.parse_and_finish(&file).and_then(|footer| for_reading(footer.into())).map_err(parquet_error);
        let stored = guarded(open).map_err(|error| error.with_help("check that it is a whole Parquet file"))?;
        let roots = stored.parquet_schema().root_schema().get_fields();
        let fields = stored.schema().fields().iter().zip(roots).map(|(field, stored)| {
            let is_uuid = stored.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
            Field::new(field.name(), if is_uuid { types::UUID } else { our_type(field.data_type()) }, true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { file, stored, schema })
    }

    pub fn rows(&self) -> u64 {
        self.stored.metadata().file_metadata().num_rows().max(0) as u64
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
        let projection = ProjectionMask::roots(self.stored.parquet_schema(), kept);
        for group in 0..self.stored.metadata().num_row_groups() {
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.stored.clone())
                    .with_row_groups(vec![group])
                    .with_projection(projection.clone())
                    .with_batch_size(batch_rows(self.stored.metadata(), group, &projection));
            let mut batches = guarded(|| builder.build().map_err(parquet_error))?;
            while let Some(batch) = guarded(|| Ok(batches.next().transpose()?))? {
                for piece in pieces(&batch) {
                    let columns = piece.columns().iter().zip(schema.fields()).map(|(column, field)| {
                        convert(column, field.data_type()).within(format_args!("column `{}`", field.name()))
                    });
                    let rows = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
                    emit(Event::Changes(Batch::inserts(rows)))?;
                }
            }
        }
        Ok(())
    }
}

/// The decoder panics on some damaged files. That is bad input and no bug of ours, so no backtrace is printed.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    decoded.unwrap_or_else(|_| Err(Error::failed("the file is damaged").with_help("write or copy it again")))
}

fn our_type(stored: &DataType) -> DataType {
    match stored {
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => types::UNSIGNED_LONG,
        DataType::Float16 => DataType::Float32,
        DataType::Time32(_) | DataType::Time64(_) => types::TIME,
        DataType::Timestamp(_, None) => types::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => types::timestamptz(),
        DataType::FixedSizeBinary(_) | DataType::BinaryView => DataType::Binary,
        DataType::Null | DataType::Utf8View => DataType::Utf8,
        other => other.clone(),
    }
}

fn convert(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if let DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) = column.data_type() {
        let nanos = cast(column, &DataType::Int64)?;
        if nanos.as_primitive::<Int64Type>().iter().flatten().any(|nanos| nanos % 1000 != 0) {
            return Err(Error::failed("a value has nanoseconds, and Tenon keeps microseconds")
                .with_help("round the column, or leave it out with `columnFilter`"));
        }
    }
    Ok(cast_with_options(column, wanted, &CastOptions { safe: false, ..Default::default() })?)
}

use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::types::{Time64MicrosecondType, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray};
use arrow_array::{ListArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, SchemaRef};

use crate::{Context, Error, Result};

/// A source ends a batch at this many rows or bytes: enough to amortise dispatch, small enough for the cache.
pub const BATCH_ROWS: usize = 16 * 1024;
pub const BATCH_BYTES: usize = 2 << 20;

/// One decoded value on its way into a column. It borrows, so decoding allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Integers, days and microseconds.
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// Text, binary and UUIDs.
    Bytes(&'a [u8]),
}

impl<'a> From<Option<&'a [u8]>> for Value<'a> {
    fn from(bytes: Option<&'a [u8]>) -> Self {
        bytes.map_or(Self::Null, Self::Bytes)
    }
}

impl From<Option<i64>> for Value<'_> {
    fn from(number: Option<i64>) -> Self {
        number.map_or(Self::Null, Self::Int)
    }
}

#[derive(Debug)]
enum Values {
    Bool(Vec<bool>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    I128(Vec<i128>),
    Uuid(Vec<u8>),
    Bytes { offsets: Vec<i32>, data: Vec<u8> },
    List { offsets: Vec<i32>, field: FieldRef, items: Box<ColumnBuilder> },
}

/// Builds a column of any of Tenon's types. Unlike Arrow's builders it can take back a half-written row.
#[derive(Debug)]
pub struct ColumnBuilder {
    data_type: DataType,
    values: Values,
    nulls: NullBufferBuilder,
}

impl ColumnBuilder {
    pub fn new(data_type: &DataType) -> Self {
        let values = match data_type {
            DataType::Boolean => Values::Bool(Vec::new()),
            DataType::Int32 | DataType::Date32 => Values::I32(Vec::new()),
            DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..) => Values::I64(Vec::new()),
            DataType::Float32 => Values::F32(Vec::new()),
            DataType::Float64 => Values::F64(Vec::new()),
            DataType::Decimal128(..) => Values::I128(Vec::new()),
            DataType::FixedSizeBinary(_) => Values::Uuid(Vec::new()),
            DataType::List(field) => {
                Values::List { offsets: vec![0], field: field.clone(), items: Box::new(Self::new(field.data_type())) }
            }
            _ => Values::Bytes { offsets: vec![0], data: Vec::new() },
        };
        Self { data_type: data_type.clone(), values, nulls: NullBufferBuilder::new(0) }
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Fails, and adds nothing, if the value does not fit the column's type.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> Result<()> {
        match (&mut self.values, value) {
            (_, Value::Null) => {
                self.push_null();
                return Ok(());
            }
            (Values::Bool(values), Value::Bool(value)) => values.push(value),
            (Values::I32(values), Value::Int(value)) if i32::try_from(value).is_ok() => values.push(value as i32),
            (Values::I64(values), Value::Int(value)) => values.push(value),
            (Values::F32(values), Value::Float(value)) => values.push(value as f32),
            (Values::F64(values), Value::Float(value)) => values.push(value),
            (Values::I128(values), Value::Decimal(value)) => values.push(value),
            (Values::Uuid(data), Value::Bytes(bytes)) if bytes.len() == 16 => data.extend_from_slice(bytes),
            (Values::Bytes { offsets, data }, Value::Bytes(bytes)) if data.len() + bytes.len() <= i32::MAX as usize => {
                data.extend_from_slice(bytes);
                offsets.push(data.len() as i32);
            }
            _ => return Err(self.misfit()),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Adds a list, whose items `fill` pushes.
    pub fn push_list(&mut self, fill: impl FnOnce(&mut ColumnBuilder) -> Result<()>) -> Result<()> {
        let Values::List { offsets, items, .. } = &mut self.values else { return Err(self.misfit()) };
        fill(items)?;
        offsets.push(i32::try_from(items.nulls.len()).map_err(|_| items.misfit())?);
        self.nulls.append_non_null();
        Ok(())
    }

    #[cold]
    fn misfit(&self) -> Error {
        Error::failed(format!("the value does not fit the type {}", crate::types::name(&self.data_type)))
    }

    pub fn push_null(&mut self) {
        self.nulls.append_null();
        self.resize(self.nulls.len());
    }

    fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        self.resize(rows);
    }

    /// Cuts the values to `rows`, or pads them to it with zeros.
    fn resize(&mut self, rows: usize) {
        match &mut self.values {
            Values::Bool(values) => values.resize(rows, false),
            Values::I32(values) => values.resize(rows, 0),
            Values::I64(values) => values.resize(rows, 0),
            Values::F32(values) => values.resize(rows, 0.0),
            Values::F64(values) => values.resize(rows, 0.0),
            Values::I128(values) => values.resize(rows, 0),
            Values::Uuid(data) => data.resize(rows * 16, 0),
            Values::Bytes { offsets, data } => {
                offsets.resize(rows + 1, data.len() as i32);
                data.truncate(offsets[rows] as usize);
            }
            Values::List { offsets, items, .. } => {
                offsets.resize(rows + 1, offsets.last().copied().unwrap_or(0));
                items.truncate(offsets[rows] as usize);
            }
        }
    }

    fn variable_bytes(&self) -> usize {
        match &self.values {
            Values::Bytes { data, .. } => data.len(),
            Values::List { items, .. } => items.variable_bytes() + items.nulls.len() * 8,
            _ => 0,
        }
    }

    /// Hands over the column and starts another. Fails on text that is not UTF-8.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let nulls = self.nulls.finish();
        let data_type = &self.data_type;
        Ok(match (&mut self.values, data_type) {
            (Values::Bool(values), _) => Arc::new(BooleanArray::new(renew(values).into(), nulls)),
            (Values::I32(values), DataType::Date32) => primitive::<Date32Type>(values, nulls, data_type),
            (Values::I32(values), _) => primitive::<Int32Type>(values, nulls, data_type),
            (Values::I64(values), DataType::Time64(_)) => primitive::<Time64MicrosecondType>(values, nulls, data_type),
            (Values::I64(values), DataType::Timestamp(..)) => {
                primitive::<TimestampMicrosecondType>(values, nulls, data_type)
            }
            (Values::I64(values), _) => primitive::<Int64Type>(values, nulls, data_type),
            (Values::F32(values), _) => primitive::<Float32Type>(values, nulls, data_type),
            (Values::F64(values), _) => primitive::<Float64Type>(values, nulls, data_type),
            (Values::I128(values), _) => primitive::<Decimal128Type>(values, nulls, data_type),
            (Values::Uuid(data), _) => Arc::new(FixedSizeBinaryArray::try_new(16, renew(data).into(), nulls)?),
            (Values::List { offsets, field, items }, _) => {
                Arc::new(ListArray::try_new(field.clone(), renew_offsets(offsets), items.finish()?, nulls)?)
            }
            (Values::Bytes { offsets, data }, _) => {
                let finished = renew_offsets(offsets);
                match data_type {
                    DataType::Utf8 => Arc::new(StringArray::try_new(finished, renew(data).into(), nulls)?),
                    _ => Arc::new(BinaryArray::try_new(finished, renew(data).into(), nulls)?),
                }
            }
        })
    }
}

/// Takes the values and leaves room for as many, since the next batch is likely to be alike.
fn renew<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 16))
}

fn renew_offsets(offsets: &mut Vec<i32>) -> OffsetBuffer<i32> {
    let finished = OffsetBuffer::new(renew(offsets).into());
    offsets.push(0);
    finished
}

fn primitive<T: ArrowPrimitiveType>(values: &mut Vec<T::Native>, nulls: Option<NullBuffer>, of: &DataType) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(renew(values).into(), nulls).with_data_type(of.clone()))
}

/// Builds batches a row at a time: push one value to each column, then call `end_row` or `discard_row`.
#[derive(Debug)]
pub struct RowsBuilder {
    schema: SchemaRef,
    pub columns: Vec<ColumnBuilder>,
    rows: usize,
}

impl RowsBuilder {
    pub fn new(schema: SchemaRef) -> Self {
        let columns = schema.fields().iter().map(|field| ColumnBuilder::new(field.data_type())).collect();
        Self { schema, columns, rows: 0 }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn end_row(&mut self) {
        self.rows += 1;
    }

    pub fn discard_row(&mut self) {
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows));
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.columns.iter().map(ColumnBuilder::variable_bytes).sum::<usize>() >= BATCH_BYTES
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        let columns = std::iter::zip(&mut self.columns, self.schema.fields())
            .map(|(column, field)| column.finish().within(format_args!("column `{}`", field.name())))
            .collect::<Result<_>>()?;
        let rows = Some(std::mem::take(&mut self.rows)).filter(|_| self.columns.is_empty());
        let options = RecordBatchOptions::new().with_row_count(rows);
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use arrow_schema::{Field, Schema};

    use super::*;

    #[test]
    fn a_discarded_row_leaves_no_trace() {
        let fields = vec![Field::new("a", DataType::Utf8, true), Field::new("b", DataType::Int32, true)];
        let mut rows = RowsBuilder::new(Arc::new(Schema::new(fields)));
        rows.columns[0].push(Value::Bytes(b"gone")).unwrap();
        assert!(rows.columns[1].push(Value::Int(i64::MAX)).is_err());
        rows.discard_row();
        rows.columns[0].push(Value::Bytes(b"kept")).unwrap();
        rows.columns[1].push(Value::Null).unwrap();
        rows.end_row();

        let batch = rows.finish().unwrap();
        assert_eq!(batch.column(0).as_string::<i32>().iter().collect::<Vec<_>>(), [Some("kept")]);
        assert_eq!(batch.column(1).null_count(), 1);
    }

    #[test]
    fn a_discarded_list_takes_its_items_with_it() {
        let fields = vec![Field::new("a", crate::types::list(DataType::Int32), true)];
        let mut rows = RowsBuilder::new(Arc::new(Schema::new(fields)));
        let push = |rows: &mut RowsBuilder, numbers: &[i64]| {
            rows.columns[0].push_list(|items| numbers.iter().try_for_each(|number| items.push(Value::Int(*number))))
        };
        push(&mut rows, &[1, 2]).unwrap();
        rows.end_row();
        assert!(push(&mut rows, &[3, i64::MAX]).is_err());
        rows.discard_row();
        rows.columns[0].push_null();
        rows.end_row();
        push(&mut rows, &[4]).unwrap();
        rows.end_row();

        let batch = rows.finish().unwrap();
        assert_eq!([0, 1, 2].map(|row| crate::text::cell(batch.column(0), row)), ["[1,2]", "null", "[4]"]);
    }
}

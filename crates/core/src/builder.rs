use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::types::{Time64MicrosecondType, TimestampMicrosecondType};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray};
use arrow_array::{ListArray, MapArray, PrimitiveArray, StringArray, StructArray};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, FieldRef, Fields};

use crate::{Error, Result, Value};

#[derive(Debug)]
enum Values {
    Bool(Vec<bool>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    I128(Vec<i128>),
    Uuid(Vec<u8>),
    Bytes {
        offsets: Vec<i32>,
        data: Vec<u8>,
    },
    /// Or a map, whose items are its entries.
    List {
        offsets: Vec<i32>,
        field: FieldRef,
        items: Box<ColumnBuilder>,
    },
    Struct {
        fields: Fields,
        members: Vec<ColumnBuilder>,
    },
}

/// Builds a column of any of Tenon's types. Unlike Arrow's builders it can take back a half-written row.
#[derive(Debug)]
pub struct ColumnBuilder {
    data_type: DataType,
    values: Values,
    nulls: NullBufferBuilder,
    /// The rows whose times were cut to microseconds.
    cut: Vec<usize>,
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
            DataType::List(field) | DataType::Map(field, _) => {
                Values::List { offsets: vec![0], field: field.clone(), items: Box::new(Self::new(field.data_type())) }
            }
            DataType::Struct(fields) => {
                let members = fields.iter().map(|field| Self::new(field.data_type())).collect();
                Values::Struct { fields: fields.clone(), members }
            }
            _ => Values::Bytes { offsets: vec![0], data: Vec::new() },
        };
        Self { data_type: data_type.clone(), values, nulls: NullBufferBuilder::new(0), cut: Vec::new() }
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
            (Values::I64(values), Value::Nanos(nanos)) if let Ok(micros) = i64::try_from(nanos.div_euclid(1000)) => {
                self.cut.push(values.len());
                values.push(micros);
            }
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

    /// Adds a map. `fill` pushes as many keys as values, and no key that is null.
    pub fn push_map(&mut self, fill: impl FnOnce(&mut Self, &mut Self) -> Result<()>) -> Result<()> {
        self.push_list(|entries| {
            let Values::Struct { members, .. } = &mut entries.values else { return Err(entries.misfit()) };
            let [keys, values] = &mut members[..] else { return Err(entries.misfit()) };
            fill(keys, values)?;
            entries.nulls.append_n_non_nulls(keys.nulls.len() - entries.nulls.len());
            Ok(())
        })
    }

    /// Adds a struct. The members that `fill` gives no value are null.
    pub fn push_struct(&mut self, fill: impl FnOnce(&mut StructMembers<'_>) -> Result<()>) -> Result<()> {
        let Values::Struct { fields, members } = &mut self.values else { return Err(self.misfit()) };
        fill(&mut StructMembers { fields, members, row: self.nulls.len(), next: 0 })?;
        self.nulls.append_non_null();
        self.resize(self.nulls.len());
        Ok(())
    }

    /// How many times it has cut to microseconds since it was last finished, at any depth.
    #[inline]
    pub fn cut_times(&self) -> u64 {
        match &self.values {
            Values::List { items, .. } => items.cut_times(),
            Values::Struct { members, .. } => members.iter().map(Self::cut_times).sum(),
            _ => self.cut.len() as u64,
        }
    }

    #[cold]
    fn misfit(&self) -> Error {
        Error::failed(format!("the value does not fit the type {}", crate::types::name(&self.data_type)))
    }

    pub fn push_null(&mut self) {
        self.nulls.append_null();
        self.resize(self.nulls.len());
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        while self.cut.pop_if(|row| *row >= rows).is_some() {}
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
            Values::Struct { members, .. } => {
                for member in members {
                    if member.nulls.len() < rows { member.push_null() } else { member.truncate(rows) }
                }
            }
        }
    }

    pub(crate) fn variable_bytes(&self) -> usize {
        match &self.values {
            Values::Bytes { data, .. } => data.len(),
            Values::List { items, .. } => items.variable_bytes() + items.nulls.len() * 8,
            Values::Struct { members, .. } => {
                members.iter().map(|member| member.variable_bytes() + member.nulls.len() * 8).sum()
            }
            _ => 0,
        }
    }

    /// Hands over the column and starts another. Fails on text that is not UTF-8.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        self.cut.clear();
        let rows = self.nulls.len();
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
            (Values::Struct { fields, members }, _) => {
                let members = members.iter_mut().map(Self::finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), members, nulls, rows)?)
            }
            (Values::List { offsets, field, items }, DataType::Map(..)) => {
                let entries = items.finish()?.as_struct().clone();
                Arc::new(MapArray::try_new(field.clone(), renew_offsets(offsets), entries, nulls, false)?)
            }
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

/// The members of the struct that is being added.
pub struct StructMembers<'a> {
    fields: &'a Fields,
    members: &'a mut [ColumnBuilder],
    row: usize,
    /// Members mostly come in their order.
    next: usize,
}

impl StructMembers<'_> {
    /// The column that takes this member's value. A value that it was given before is taken back.
    pub fn named(&mut self, name: &[u8]) -> Option<&mut ColumnBuilder> {
        let mut places = (self.next..self.fields.len()).chain(0..self.next);
        let at = places.find(|&at| self.fields[at].name().as_bytes() == name)?;
        self.next = at + 1;
        self.members[at].truncate(self.row);
        Some(&mut self.members[at])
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

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use arrow_schema::TimeUnit::Microsecond;

use crate::{Error, Result, types};

/// The keys of a batch, in a form that is cheap to hash and compare. A key with a null part is null.
#[derive(Clone, Debug)]
pub enum Keys {
    Int(Int64Array),
    /// Two keys are equal exactly when their bytes are.
    Bytes(BinaryArray),
}

impl Keys {
    /// Floats have no useful equality, and nested values no single encoding.
    pub fn supports(data_type: &DataType) -> bool {
        !data_type.is_floating() && !data_type.is_nested()
    }

    /// A lone integer or text column is reused as it is.
    pub fn encode(columns: &[ArrayRef]) -> Result<Self> {
        let parts = columns.iter().map(Part::new).collect::<Result<Vec<_>>>()?;
        match parts.as_slice() {
            [Part::Int(values)] => return Ok(Self::Int(values.clone())),
            [Part::Variable(values)] => return Ok(Self::Bytes(values.clone())),
            _ => {}
        }
        let rows = columns.first().map_or(0, |column| column.len());
        let nulls = columns.iter().fold(None, |nulls, column| NullBuffer::union(nulls.as_ref(), column.nulls()));
        let mut data = Vec::new();
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        for row in 0..rows {
            parts.iter().for_each(|part| part.append(row, &mut data));
            offsets.push(i32::try_from(data.len()).map_err(|_| Error::failed("the keys take more than 2 GiB"))?);
        }
        Ok(Self::Bytes(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), data.into(), nulls)?))
    }

    pub fn as_array(&self) -> &dyn Array {
        match self {
            Self::Int(keys) => keys,
            Self::Bytes(keys) => keys,
        }
    }
}

enum Part {
    Int(Int64Array),
    Fixed16(Buffer),
    Variable(BinaryArray),
}

impl Part {
    fn new(column: &ArrayRef) -> Result<Self> {
        Ok(match column.data_type() {
            DataType::Int64 => Self::Int(column.as_primitive::<Int64Type>().clone()),
            DataType::Int32 => Self::Int(column.as_primitive::<Int32Type>().unary(i64::from)),
            DataType::Date32 => Self::Int(column.as_primitive::<Date32Type>().unary(i64::from)),
            DataType::Time64(Microsecond) => {
                Self::Int(column.as_primitive::<Time64MicrosecondType>().reinterpret_cast())
            }
            DataType::Timestamp(Microsecond, _) => {
                Self::Int(column.as_primitive::<TimestampMicrosecondType>().reinterpret_cast())
            }
            DataType::Boolean => Self::Int(column.as_boolean().iter().map(|flag| flag.map(i64::from)).collect()),
            DataType::Decimal128(..) => {
                Self::Fixed16(column.as_primitive::<arrow_array::types::Decimal128Type>().values().inner().clone())
            }
            DataType::FixedSizeBinary(16) => Self::Fixed16(column.as_fixed_size_binary().values().clone()),
            DataType::Utf8 => Self::Variable(column.as_string::<i32>().clone().into()),
            DataType::Binary => Self::Variable(column.as_binary().clone()),
            other => return Err(Error::failed(format!("a {} cannot be a key", types::name(other)))),
        })
    }

    fn append(&self, row: usize, key: &mut Vec<u8>) {
        match self {
            Self::Int(values) => key.extend_from_slice(&values.value(row).to_le_bytes()),
            Self::Fixed16(values) => key.extend_from_slice(&values[row * 16..][..16]),
            Self::Variable(values) => {
                // The length keeps ("ab", "c") apart from ("a", "bc").
                key.extend_from_slice(&values.value_length(row).to_le_bytes());
                key.extend_from_slice(values.value(row));
            }
        }
    }
}

//! Rows of the binary protocol into Arrow.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tenon_core::types::TextKind;
use tenon_core::{Context, Error, Result, RowsBuilder, Value, text, types};
use tenon_database::{OnRows, Unfits};

use crate::temporal::{Clock, DateTime};
use crate::wire::column_type::*;
use crate::wire::{ColumnDefinition, Connection, Cursor, Parameter, big_endian, little_endian, malformed};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Codec {
    Int {
        width: usize,
        unsigned: bool,
    },
    Float,
    Double,
    Decimal {
        scale: i8,
    },
    Date,
    DateTime {
        decimals: u8,
    },
    /// A date, or one with a time, as text.
    Spelled {
        decimals: Option<u8>,
    },
    Time,
    Bit {
        wide: bool,
    },
    Bytes,
}

fn codec(column: &ColumnDefinition) -> Result<(Codec, DataType)> {
    let int = |width, data_type| (Codec::Int { width, unsigned: column.unsigned }, data_type);
    Ok(match (column.column_type, column.unsigned) {
        (TINY, _) => int(1, DataType::Int32),
        (SHORT | YEAR, _) => int(2, DataType::Int32),
        (INT24, _) | (LONG, false) => int(4, DataType::Int32),
        (LONG, true) => int(4, DataType::Int64),
        (LONGLONG, false) => int(8, DataType::Int64),
        (LONGLONG, true) => int(8, types::UNSIGNED_LONG),
        (FLOAT, _) => (Codec::Float, DataType::Float32),
        (DOUBLE, _) => (Codec::Double, DataType::Float64),
        (DECIMAL, _) => {
            // The length counts the point and the sign.
            let precision = column.length.saturating_sub(u32::from(column.decimals > 0) + u32::from(!column.unsigned));
            match types::decimal(precision, column.decimals.into()) {
                Some(decimal) => (Codec::Decimal { scale: column.decimals as i8 }, decimal),
                None => (Codec::Bytes, DataType::Utf8),
            }
        }
        (DATE, _) => (Codec::Date, DataType::Date32),
        (DATETIME, _) => (Codec::DateTime { decimals: column.decimals }, types::TIMESTAMP),
        (TIMESTAMP, _) => (Codec::DateTime { decimals: column.decimals }, types::timestamptz()),
        (TIME, _) => (Codec::Time, DataType::Int64),
        (BIT, _) if column.length == 64 => (Codec::Bit { wide: true }, types::UNSIGNED_LONG),
        (BIT, _) => (Codec::Bit { wide: false }, DataType::Int64),
        (JSON | NULL, _) => (Codec::Bytes, DataType::Utf8),
        (VARCHAR | ENUM | SET | TINY_BLOB..=STRING, _) => {
            (Codec::Bytes, if column.binary { DataType::Binary } else { DataType::Utf8 })
        }
        (GEOMETRY | VECTOR, _) => (Codec::Bytes, DataType::Binary),
        (other, _) => {
            return Err(Error::failed(format!(
                "column `{}` has the type number {other}, which Tenon does not handle",
                column.name
            )));
        }
    })
}

/// An integer of `bytes.len()` bytes. Only an unsigned one of eight needs a decimal.
#[inline(always)]
pub fn integer(bytes: &[u8], unsigned: bool) -> Value<'static> {
    let bits = little_endian(bytes);
    let unused = 64 - 8 * bytes.len() as u32;
    match (unsigned, unused) {
        (true, 0) => Value::Decimal(bits.into()),
        (true, _) => Value::Int(bits as i64),
        (false, _) => Value::Int((bits << unused) as i64 >> unused),
    }
}

pub fn bits(bytes: &[u8], wide: bool) -> Value<'static> {
    if wide { Value::Decimal(big_endian(bytes).into()) } else { Value::Int(big_endian(bytes) as i64) }
}

pub fn schema_of(columns: &[ColumnDefinition]) -> Result<SchemaRef> {
    let fields = columns.iter().map(|column| {
        Ok(match codec(column)?.1 {
            DataType::Utf8 if column.column_type == DECIMAL => TextKind::Number.field(&column.name),
            data_type => Field::new(&column.name, data_type, true),
        })
    });
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

pub struct RowDecoder {
    /// It may have fewer columns than the result, whose last ones are then passed over.
    pub rows: RowsBuilder,
    unfit: Unfits,
    codecs: Vec<Codec>,
}

impl RowDecoder {
    pub fn new(columns: &[ColumnDefinition], kept: usize) -> Result<Self> {
        let codecs = columns.iter().map(|column| Ok(codec(column)?.0)).collect::<Result<_>>()?;
        Ok(Self {
            rows: RowsBuilder::new(schema_of(columns.get(..kept).ok_or_else(malformed)?)?),
            unfit: Unfits::default(),
            codecs,
        })
    }

    /// Reads as text the dates that are text in this schema.
    pub fn spelling_as(mut self, wanted: &Schema) -> Self {
        let mut fields = self.rows.schema().fields().to_vec();
        for ((codec, field), wanted) in self.codecs.iter_mut().zip(&mut fields).zip(wanted.fields()) {
            if field.data_type().is_temporal() && *wanted.data_type() == DataType::Utf8 {
                *codec = Codec::Spelled { decimals: codec.decimals() };
                *field = wanted.clone();
            }
        }
        Self { rows: RowsBuilder::new(Schema::new(fields).into()), ..self }
    }

    pub fn finish(&mut self, on_rows: OnRows<'_>) -> Result<()> {
        on_rows(self.rows.finish()?, std::mem::take(&mut self.unfit))
    }

    #[inline]
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let number = self.rows.len();
        let mut row = Cursor(row);
        let nulls = row.take(1 + (self.codecs.len() + 9) / 8)?;
        for (column, (values, codec)) in self.rows.columns.iter_mut().zip(&self.codecs).enumerate() {
            let mut start = row;
            if Connection::is_null(nulls, column) {
                values.push_null();
            } else if let Some(value) = codec.read(&mut row)? {
                values.push(value).within(format_args!("column {}", column + 1))?;
            } else if let Codec::Spelled { decimals } = codec {
                values.push(Value::Bytes(date_time(start.bytes()?).spelled(*decimals).as_bytes()))?;
            } else {
                date_time(start.bytes()?).report(codec.decimals(), number, column, &mut self.unfit);
                values.push_null();
            }
        }
        self.rows.end_row();
        Ok(())
    }

    /// Each value of a row, in the form in which it can be bound to a statement again.
    pub fn parameters(&self, row: &[u8], columns: &[ColumnDefinition]) -> Result<Vec<Parameter>> {
        let mut row = Cursor(row);
        let nulls = row.take(1 + (self.codecs.len() + 9) / 8)?;
        let parameters = self.codecs.iter().zip(columns).enumerate().map(|(at, (codec, column))| {
            let start = row.0;
            if !Connection::is_null(nulls, at) {
                codec.read(&mut row)?;
            }
            let column_type = match column.column_type {
                INT24 => LONG,
                YEAR => SHORT,
                TINY_BLOB..=STRING if column.binary => BLOB,
                TINY_BLOB..=STRING => VAR_STRING,
                other => other,
            };
            Ok(Parameter::new(column_type, column.unsigned, &start[..start.len() - row.0.len()]))
        });
        parameters.collect()
    }
}

impl Codec {
    fn decimals(self) -> Option<u8> {
        if let Self::DateTime { decimals } = self { Some(decimals) } else { None }
    }

    /// `None` for a date that is invalid, or wanted as text.
    #[inline(always)]
    fn read<'a>(self, row: &mut Cursor<'a>) -> Result<Option<Value<'a>>> {
        Ok(Some(match self {
            Self::Int { width, unsigned } => integer(row.take(width)?, unsigned),
            Self::Bytes => Value::Bytes(row.bytes()?),
            Self::Float => Value::Float(f32::from_bits(row.int(4)? as u32).into()),
            Self::Double => Value::Float(f64::from_bits(row.int(8)?)),
            Self::Decimal { scale } => {
                Value::Decimal(text::parse_decimal(row.bytes()?, 38, scale).ok_or_else(malformed)?)
            }
            Self::Bit { wide } => bits(row.bytes()?, wide),
            Self::Date => return Ok(date_time(row.bytes()?).days().map(Value::Int)),
            Self::Spelled { .. } => return row.bytes().map(|_| None),
            Self::DateTime { .. } => return Ok(date_time(row.bytes()?).micros().map(Value::Int)),
            Self::Time => {
                let [negative, a, b, c, d, rest @ ..] = padded::<12>(row.bytes()?);
                let mut clock = clock(rest);
                clock.hour =
                    clock.hour.saturating_add(u32::from_le_bytes([a, b, c, d]).saturating_mul(24)).min(1 << 20);
                Value::Int(if negative == 1 { -clock.total_micros() } else { clock.total_micros() })
            }
        }))
    }
}

/// The protocol leaves out trailing fields that are zero.
#[inline(always)]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().unwrap_or_else(|_| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

#[inline(always)]
fn clock([hour, minute, second, micros @ ..]: [u8; 7]) -> Clock {
    Clock { hour: hour.into(), minute: minute.into(), second: second.into(), micros: u32::from_le_bytes(micros) }
}

#[inline(always)]
fn date_time(bytes: &[u8]) -> DateTime {
    let [low, high, month, day, rest @ ..] = padded::<11>(bytes);
    DateTime { year: u16::from_le_bytes([low, high]).into(), month: month.into(), day: day.into(), clock: clock(rest) }
}

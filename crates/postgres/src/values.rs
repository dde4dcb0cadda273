use std::io::Write;

use arrow_schema::DataType;
use tenon_core::text::{self, MICROS_PER_DAY};
use tenon_core::{Value, types};
use tokio_postgres::types::{FromSql, Kind, Type};

/// Postgres counts from 2000.
const EPOCH_DAYS: i64 = 10_957;

/// A value's bytes, whatever its type.
pub struct Raw<'a>(pub &'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub enum Codec {
    Bool,
    Int,
    Oid,
    Float,
    Double,
    Decimal(u8, i8),
    /// A numeric with no precision, or more than Iceberg has.
    DecimalText,
    Date,
    Time,
    Timestamp,
    Bytes,
    /// CHAR(n), whose trailing spaces mean nothing to Postgres and would spoil a key.
    Padded,
    Jsonb,
}

impl Codec {
    pub fn of(column_type: &Type, modifier: i32) -> Option<(Self, DataType)> {
        Some(match *column_type {
            Type::BOOL => (Self::Bool, DataType::Boolean),
            Type::INT2 | Type::INT4 => (Self::Int, DataType::Int32),
            Type::INT8 => (Self::Int, DataType::Int64),
            Type::OID => (Self::Oid, DataType::Int64),
            Type::FLOAT4 => (Self::Float, DataType::Float32),
            Type::FLOAT8 => (Self::Double, DataType::Float64),
            Type::NUMERIC => {
                let packed = (modifier - 4) as u32;
                match types::decimal(packed >> 16, packed & 0xffff) {
                    Some(decimal @ DataType::Decimal128(precision, scale)) => {
                        (Self::Decimal(precision, scale), decimal)
                    }
                    _ => (Self::DecimalText, DataType::Utf8),
                }
            }
            Type::DATE => (Self::Date, DataType::Date32),
            Type::TIME => (Self::Time, types::TIME),
            Type::TIMESTAMP => (Self::Timestamp, types::TIMESTAMP),
            Type::TIMESTAMPTZ => (Self::Timestamp, types::timestamptz()),
            Type::UUID => (Self::Bytes, types::UUID),
            Type::BYTEA => (Self::Bytes, DataType::Binary),
            Type::TEXT | Type::VARCHAR | Type::NAME | Type::JSON | Type::XML => (Self::Bytes, DataType::Utf8),
            Type::BPCHAR => (Self::Padded, DataType::Utf8),
            Type::JSONB => (Self::Jsonb, DataType::Utf8),
            _ if matches!(column_type.kind(), Kind::Enum(_)) || column_type.name() == "citext" => {
                (Self::Bytes, DataType::Utf8)
            }
            _ => return None,
        })
    }

    /// `None` for a value that the column's type cannot hold.
    pub fn decode<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
        let signed = || {
            Some(
                bytes[1.min(bytes.len())..]
                    .iter()
                    .fold(i64::from(*bytes.first()? as i8), |n, &byte| n << 8 | i64::from(byte)),
            )
        };
        Some(match self {
            Self::Bytes => Value::Bytes(bytes),
            Self::Padded => {
                Value::Bytes(&bytes[..bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)])
            }
            Self::Jsonb => Value::Bytes(bytes.strip_prefix(&[1])?),
            Self::Bool => Value::Bool(signed()? != 0),
            Self::Int => Value::Int(signed()?),
            Self::Oid => Value::Int((signed()? as u32).into()),
            Self::Float => Value::Float(f32::from_bits(signed()? as u32).into()),
            Self::Double => Value::Float(f64::from_bits(signed()? as u64)),
            Self::Date => Value::Int(signed().filter(|days| days.abs() < i32::MAX.into())? + EPOCH_DAYS),
            Self::Time => Value::Int(signed().filter(|micros| *micros < MICROS_PER_DAY)?),
            Self::Timestamp => {
                Value::Int(signed().filter(|micros| *micros != i64::MIN)?.checked_add(EPOCH_DAYS * MICROS_PER_DAY)?)
            }
            Self::DecimalText => Value::Bytes(numeric(bytes, scratch)?),
            Self::Decimal(precision, scale) => {
                Value::Decimal(text::parse_decimal(numeric(bytes, scratch)?, precision, scale)?)
            }
        })
    }
}

/// Prints a numeric: its count of digits, the weight of the first, its sign, its scale, then digits in base 10,000.
fn numeric<'a>(bytes: &[u8], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let word = |at: usize| Some(u16::from_be_bytes(*bytes.get(at * 2..)?.first_chunk()?));
    let (weight, scale) = (i32::from(word(1)? as i16), usize::from(word(3)?));
    let digit = |place: i32| usize::try_from(weight - place).ok().and_then(|at| word(4 + at)).unwrap_or(0);
    out.clear();
    match word(2)? {
        0 => {}
        0x4000 => out.push(b'-'),
        0xd000 => return Some(b"Infinity"),
        0xf000 => return Some(b"-Infinity"),
        _ => return Some(b"NaN"),
    }
    write!(out, "{}", digit(weight.max(0))).ok()?;
    (0..weight).rev().try_for_each(|place| write!(out, "{:04}", digit(place))).ok()?;
    if scale > 0 {
        out.push(b'.');
        let end = out.len() + scale;
        (1..=scale.div_ceil(4) as i32).try_for_each(|place| write!(out, "{:04}", digit(-place))).ok()?;
        out.truncate(end);
    }
    Some(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numerics_keep_every_digit() {
        for (words, expected) in [
            (&[3, 1, 0x4000, 2, 12, 34, 5000][..], "-120034.50"),
            (&[1, 0xfffe, 0, 8, 7], "0.00000007"),
            (&[1, 2, 0, 0, 1], "100000000"),
            (&[0, 0, 0, 1], "0.0"),
        ] {
            let bytes: Vec<u8> = words.iter().copied().flat_map(u16::to_be_bytes).collect();
            assert_eq!(numeric(&bytes, &mut Vec::new()), Some(expected.as_bytes()));
        }
    }
}

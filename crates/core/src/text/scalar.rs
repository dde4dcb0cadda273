use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray};
use arrow_array::{Float32Array, Float64Array, Int32Array, Int64Array, StringArray};
use arrow_array::{Time64MicrosecondArray, TimestampMicrosecondArray};
use arrow_schema::{DataType, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{Datelike, NaiveDate};

use super::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::{Error, Result, Value, types};

/// A column that is not nested, with its type resolved once, ready to write values in the form that `parse` reads.
pub enum ScalarColumn<'a> {
    Text(&'a StringArray),
    Bool(&'a BooleanArray),
    Int(&'a Int32Array),
    Long(&'a Int64Array),
    Float(&'a Float32Array),
    Double(&'a Float64Array),
    Decimal(&'a Decimal128Array),
    Date(&'a Date32Array),
    Time(&'a Time64MicrosecondArray),
    Timestamp(&'a TimestampMicrosecondArray),
    Uuid(&'a FixedSizeBinaryArray),
    Binary(&'a BinaryArray),
}

impl<'a> ScalarColumn<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Utf8 => Self::Text(array.as_string()),
            DataType::Boolean => Self::Bool(array.as_boolean()),
            DataType::Int32 => Self::Int(array.as_primitive()),
            DataType::Int64 => Self::Long(array.as_primitive()),
            DataType::Float32 => Self::Float(array.as_primitive()),
            DataType::Float64 => Self::Double(array.as_primitive()),
            DataType::Decimal128(_, 0..) => Self::Decimal(array.as_primitive()),
            DataType::Date32 => Self::Date(array.as_primitive()),
            DataType::Time64(TimeUnit::Microsecond) => Self::Time(array.as_primitive()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Self::Timestamp(array.as_primitive()),
            DataType::FixedSizeBinary(16) => Self::Uuid(array.as_fixed_size_binary()),
            DataType::Binary => Self::Binary(array.as_binary()),
            other => return Err(Error::failed(format!("a {} cannot be written as text", types::name(other)))),
        })
    }

    /// The row must not be null.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Text(array) => out.extend_from_slice(array.value(row).as_bytes()),
            Self::Bool(array) => out.extend_from_slice(if array.value(row) { b"true" } else { b"false" }),
            Self::Int(array) => write_integer(array.value(row), out),
            Self::Long(array) => write_integer(array.value(row), out),
            Self::Float(array) => write_float(array.value(row), out),
            Self::Double(array) => write_float(array.value(row), out),
            Self::Decimal(array) => write_decimal(array.value(row), array.scale() as usize, out),
            Self::Date(array) => write_date(array.value(row).into(), out),
            Self::Time(array) => write_time(array.value(row), out),
            Self::Timestamp(array) => write_timestamp(array.value(row), array.timezone().is_some(), out),
            Self::Uuid(array) => write_uuid(array.value(row), out),
            Self::Binary(array) => write_base64(array.value(row), out),
        }
    }
}

/// Writes one value as a column of its type would. A null is no text.
pub fn write_value(value: Value<'_>, data_type: &DataType, out: &mut Vec<u8>) {
    match (value, data_type) {
        (Value::Null, _) => {}
        (Value::Bool(flag), _) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
        (Value::Int(days), DataType::Date32) => write_date(days, out),
        (Value::Int(micros), DataType::Time64(_)) => write_time(micros, out),
        (Value::Int(micros), DataType::Timestamp(_, zone)) => write_timestamp(micros, zone.is_some(), out),
        (Value::Int(number), _) => write_integer(number, out),
        (Value::Nanos(nanos), _) => write_nanos(nanos, data_type, out),
        (Value::Float(number), DataType::Float32) => write_float(number as f32, out),
        (Value::Float(number), _) => write_float(number, out),
        (Value::Decimal(unscaled), DataType::Decimal128(_, scale)) => write_decimal(unscaled, *scale as usize, out),
        (Value::Decimal(whole), _) => write_integer(whole, out),
        (Value::Bytes(bytes), DataType::FixedSizeBinary(_)) => write_uuid(bytes, out),
        (Value::Bytes(bytes), DataType::Binary) => write_base64(bytes, out),
        (Value::Bytes(text), _) => out.extend_from_slice(text),
    }
}

fn write_nanos(nanos: i128, data_type: &DataType, out: &mut Vec<u8>) {
    let seconds = nanos.div_euclid(1_000_000_000) as i64;
    write_value(Value::Int(seconds.saturating_mul(MICROS_PER_SECOND)), data_type, out);
    let zone = out.pop_if(|last| *last == b'Z');
    out.push(b'.');
    padded::<9>(nanos.rem_euclid(1_000_000_000) as u64, out);
    out.extend(zone);
}

fn write_timestamp(micros: i64, is_zoned: bool, out: &mut Vec<u8>) {
    write_date(micros.div_euclid(MICROS_PER_DAY), out);
    out.push(b'T');
    write_time(micros.rem_euclid(MICROS_PER_DAY), out);
    out.extend(is_zoned.then_some(b'Z'));
}

fn write_uuid(bytes: &[u8], out: &mut Vec<u8>) {
    let uuid = uuid::Uuid::from_slice(bytes).unwrap_or_default();
    out.extend_from_slice(uuid.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(BASE64_STANDARD.encode(bytes).as_bytes());
}

fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn write_float(number: impl ryu::Float, out: &mut Vec<u8>) {
    out.extend_from_slice(match ryu::Buffer::new().format(number) {
        "inf" => b"Infinity",
        "-inf" => b"-Infinity",
        finite => finite.as_bytes(),
    });
}

fn write_decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    // Dividing 128 bits is several times slower, and is seldom needed.
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

fn padded<const WIDTH: usize>(mut number: u64, out: &mut Vec<u8>) {
    let mut digits = [0; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    out.extend_from_slice(&digits);
}

fn write_date(days: i64, out: &mut Vec<u8>) {
    // The calendar repeats every 400 years, which brings any day within chrono's range.
    const DAYS_PER_CYCLE: i64 = 146_097;
    let date = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
    match i64::from(date.year()) + days.div_euclid(DAYS_PER_CYCLE) * 400 {
        year @ 0..=9999 => padded::<4>(year as u64, out),
        year => drop(write!(out, "{year:+05}")),
    }
    out.push(b'-');
    padded::<2>(date.month().into(), out);
    out.push(b'-');
    padded::<2>(date.day().into(), out);
}

fn write_time(micros: i64, out: &mut Vec<u8>) {
    let seconds = (micros / MICROS_PER_SECOND) as u64;
    let fraction = (micros % MICROS_PER_SECOND) as u64;
    padded::<2>(seconds / 3600, out);
    out.push(b':');
    padded::<2>(seconds / 60 % 60, out);
    out.push(b':');
    padded::<2>(seconds % 60, out);
    if fraction != 0 {
        out.push(b'.');
        if fraction.is_multiple_of(1000) { padded::<3>(fraction / 1000, out) } else { padded::<6>(fraction, out) }
    }
}

//! One value of a row in the log. The layout has already cut its bytes to the right length.

use tenon_core::text::MICROS_PER_SECOND;
use tenon_core::{Result, Value};

use super::mariadb::{self, Printed};
use super::{decimal, json};
use crate::charset::Charset;
use crate::results::{bits, integer};
use crate::temporal::{Clock, DateTime};
use crate::wire::{big_endian, little_endian, malformed};

pub enum Codec {
    Int {
        unsigned: bool,
    },
    Year,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    DecimalText {
        precision: u8,
        scale: u8,
        zero_fill: bool,
    },
    Date,
    Time,
    DateTime,
    Timestamp,
    /// One of those three, as text with so many decimals.
    Spelled(Box<Codec>, Option<u8>),
    Bit {
        wide: bool,
    },
    Enum(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
    Json,
    Bytes(Charset),
    /// MariaDB's COMPRESSED.
    Compressed(Charset),
    Printed(Printed),
    /// BINARY, whose trailing zeros the log leaves out.
    Padded(usize),
}

impl Codec {
    #[inline(always)]
    pub fn date_time(&self, bytes: &[u8]) -> DateTime {
        match self {
            Self::Date => {
                let packed = little_endian(bytes) as u32;
                DateTime { year: packed >> 9, month: packed >> 5 & 15, day: packed & 31, ..Default::default() }
            }
            Self::DateTime => {
                let (whole, fraction) = bytes.split_at(5);
                DateTime::unpack(
                    (big_endian(whole) & ((1 << 39) - 1)) << 24 | micros(big_endian(fraction), fraction.len()),
                )
            }
            _ => DateTime::of_timestamp(timestamp(bytes)),
        }
    }

    /// `None` for an invalid date.
    #[inline(always)]
    pub fn decode<'a>(&'a self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Option<Value<'a>>> {
        scratch.clear();
        Ok(Some(match self {
            Self::Int { unsigned } => integer(bytes, *unsigned),
            Self::Bytes(charset) => Value::Bytes(charset.to_utf8(bytes, scratch)),
            Self::Compressed(charset) => {
                let mut converted = Vec::new();
                *scratch = charset.to_utf8(mariadb::inflate(bytes, scratch)?, &mut converted).to_vec();
                Value::Bytes(scratch)
            }
            Self::Printed(of) => of.write(bytes, scratch).map(|()| Value::Bytes(scratch))?,
            Self::Year => Value::Int(if bytes[0] == 0 { 0 } else { 1900 + i64::from(bytes[0]) }),
            Self::Float => Value::Float(f32::from_bits(little_endian(bytes) as u32).into()),
            Self::Double => Value::Float(f64::from_bits(little_endian(bytes))),
            Self::Decimal { precision, scale } => Value::Decimal(decimal::unscaled(bytes, *precision, *scale)?),
            Self::DecimalText { precision, scale, zero_fill } => {
                decimal::write(bytes, *precision, *scale, *zero_fill, scratch)?;
                Value::Bytes(scratch)
            }
            Self::Date => return Ok(Self::Date.date_time(bytes).days().map(Value::Int)),
            Self::DateTime => return Ok(Self::DateTime.date_time(bytes).micros().map(Value::Int)),
            Self::Timestamp => return Ok(Some(timestamp(bytes)).filter(|micros| *micros != 0).map(Value::Int)),
            Self::Spelled(of, decimals) => {
                scratch.extend_from_slice(of.date_time(bytes).spelled(*decimals).as_bytes());
                Value::Bytes(scratch)
            }
            Self::Time => Value::Int(time(bytes)),
            Self::Bit { wide } => bits(bytes, *wide),
            Self::Enum(labels) => Value::Bytes(match (little_endian(bytes) as usize).checked_sub(1) {
                None => b"",
                Some(label) => labels.get(label).ok_or_else(malformed)?,
            }),
            Self::Set(labels) => {
                let members = little_endian(bytes);
                for (_, label) in labels.iter().take(64).enumerate().filter(|(bit, _)| members >> bit & 1 == 1) {
                    if !scratch.is_empty() {
                        scratch.push(b',');
                    }
                    scratch.extend_from_slice(label);
                }
                Value::Bytes(scratch)
            }
            Self::Json => json::write(bytes, scratch).map(|()| Value::Bytes(scratch))?,
            Self::Padded(length) => {
                scratch.extend_from_slice(bytes);
                scratch.resize(bytes.len().max(*length), 0);
                Value::Bytes(scratch)
            }
        }))
    }
}

#[inline(always)]
fn timestamp(bytes: &[u8]) -> i64 {
    let (seconds, fraction) = bytes.split_at(4);
    big_endian(seconds) as i64 * MICROS_PER_SECOND + micros(big_endian(fraction), fraction.len()) as i64
}

/// Each byte of a fraction holds two digits.
#[inline(always)]
fn micros(fraction: u64, width: usize) -> u64 {
    fraction * [0, 10_000, 100, 1][width]
}

/// The whole value, fraction included, is one number that is offset so that it sorts as bytes.
fn time(bytes: &[u8]) -> i64 {
    let signed = big_endian(bytes) as i64 - (1 << (bytes.len() * 8 - 1));
    let magnitude = signed.unsigned_abs();
    let width = bytes.len() - 3;
    let whole = magnitude >> (8 * width);
    let fraction = magnitude & ((1 << (8 * width)) - 1);
    signed.signum() * Clock::unpack(whole << 24 | micros(fraction, width)).total_micros()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_times_borrow_from_their_seconds() {
        assert_eq!(time(&[0x7f, 0xff, 0xff, 0xe7]), -250_000);
        assert_eq!(time(&[0x4b, 0x91, 0x05, 0x00]), -3_020_399_000_000);
        assert_eq!(time(&[0x80, 0x00, 0x01, 0x00, 0x00, 0x07]), 1_000_007);
    }
}

//! A datum as one of Tenon's values, and as plain JSON.

use arrow_schema::DataType;
use tenon_core::text::{self, EpochUnit, FIRST_DAY, LAST_DAY, MICROS_PER_DAY};
use tenon_core::{ColumnBuilder, Context, Error, Result, Value, json, saved, types};

use super::decimal::{unscaled, write_digits};
use super::{Codec, Datum, Meaning, Wire, printed};
use crate::avro::Cursor;

const FIRST_MOMENT: i64 = FIRST_DAY * MICROS_PER_DAY;
const LAST_MOMENT: i64 = (LAST_DAY + 1) * MICROS_PER_DAY - 1;
/// What Debezium writes for them, which depends on the unit and on its version.
const INFINITIES: [i64; 2] = [9_223_372_036_825_200_000, i64::MAX];
const MINUS_INFINITIES: [i64; 2] = [-9_223_372_036_832_400_000, i64::MIN];
const INFINITE_DAYS: [i64; 2] = [2_146_033_979, -2_147_472_692];
const MINUS_INFINITE_DAY: i64 = -2_147_472_691;

#[derive(Default)]
pub struct Scratch {
    unescaped: Vec<u8>,
    bytes: Vec<u8>,
    converted: Vec<u8>,
}

impl<'a> Datum<'a> {
    /// As its layout has it.
    #[inline]
    fn raw<'s>(self, unescaped: &'s mut Vec<u8>, bytes: &'s mut Vec<u8>) -> Option<Value<'s>>
    where
        'a: 's,
    {
        if self.schema.codec == Codec::Avro {
            return Cursor::new(self.bytes).scalar(&self.of.wire);
        }
        let data_type = match self.of.wire {
            Wire::Boolean => DataType::Boolean,
            Wire::Int | Wire::Long => DataType::Int64,
            Wire::Float => DataType::Float32,
            Wire::Double => DataType::Float64,
            // `true` and `1234` happen to be base64.
            Wire::Bytes if self.word().is_some() => DataType::Binary,
            Wire::Text => DataType::Utf8,
            _ => return None,
        };
        text::parse(json::text_of(self.bytes, unescaped)?, &data_type, bytes)
    }

    /// In the type `of.scalar`. `None` if that cannot hold it.
    #[inline]
    pub fn value<'s>(self, scratch: &'s mut Scratch) -> Option<Value<'s>>
    where
        'a: 's,
    {
        let Scratch { unescaped, bytes, converted } = scratch;
        let data_type = self.of.scalar.as_ref()?;
        converted.clear();
        match (&self.of.meaning, self.raw(unescaped, bytes)) {
            (Meaning::Plain | Meaning::Json, raw) => raw,
            (Meaning::Uuid, raw) if self.of.wire != Wire::Text => raw,
            (Meaning::Decimal { scale, .. }, Some(Value::Bytes(digits))) => match data_type {
                DataType::Decimal128(precision, _) => unscaled(digits, *precision).map(Value::Decimal),
                _ => write_digits(digits, *scale, converted).map(|()| Value::Bytes(converted)),
            },
            // Connect's `decimal.format=NUMERIC`.
            (Meaning::Decimal { .. }, None) if matches!(self.bytes, [b'-' | b'0'..=b'9', ..]) => {
                text::parse(self.bytes, data_type, converted)
            }
            (Meaning::Interval, Some(Value::Int(micros))) => Some(printed::interval(micros, converted)),
            (Meaning::ZonedTime, Some(Value::Bytes(time))) => Some(printed::zoned_time(time, converted)),
            (Meaning::SpacedJson, Some(Value::Bytes(text))) => Some(printed::spaced_json(text, converted)),
            (Meaning::Bits(length), Some(Value::Bytes(bits))) => Some(printed::bits(bits, *length, converted)),
            (meaning, Some(Value::Int(count))) => moment(count, meaning.unit()?, data_type),
            (Meaning::ZonedTimestamp, Some(Value::Bytes(b"infinity"))) => Some(Value::Int(LAST_MOMENT)),
            (Meaning::ZonedTimestamp, Some(Value::Bytes(b"-infinity"))) => Some(Value::Int(FIRST_MOMENT)),
            (Meaning::ZonedTimestamp | Meaning::Uuid, Some(Value::Bytes(text))) => {
                text::parse(text, data_type, converted).or_else(|| saved::parse_time(text, data_type))
            }
            (Meaning::BitField(_), Some(Value::Bytes(bits))) => {
                let number =
                    bits.iter().rev().try_fold(0u64, |all, byte| all.checked_mul(256)?.checked_add((*byte).into()))?;
                match data_type {
                    DataType::Int64 => i64::try_from(number).ok().map(Value::Int),
                    _ => Some(Value::Decimal(number.into())),
                }
            }
            _ => self.write_record(converted).map(|()| Value::Bytes(converted)),
        }
    }

    /// For the records that stand for one value.
    fn write_record(self, out: &mut Vec<u8>) -> Option<()> {
        let [mut first, mut second] = [Scratch::default(), Scratch::default()];
        let names = match self.of.meaning {
            Meaning::VariableDecimal => ["value", "scale"],
            Meaning::Point => ["x", "y"],
            _ => ["wkb", "srid"],
        };
        let [one, other] = self.fields(names);
        match (
            &self.of.meaning,
            one?.value(&mut first)?,
            other.map_or(Some(Value::Int(0)), |other| other.value(&mut second))?,
        ) {
            (Meaning::VariableDecimal, Value::Bytes(digits), Value::Int(scale)) => {
                write_digits(digits, scale.try_into().ok()?, out)?
            }
            (Meaning::Point, Value::Float(x), Value::Float(y)) => out.extend(format!("({x},{y})").bytes()),
            (Meaning::StoredGeometry, Value::Bytes(wkb), Value::Int(srid)) => {
                out.extend((srid as u32).to_le_bytes().iter().chain(wkb))
            }
            _ => return None,
        }
        Some(())
    }

    #[cold]
    fn unfit(self) -> Error {
        let mut shown = Vec::new();
        match self.raw(&mut Vec::new(), &mut Vec::new()).filter(|_| self.schema.codec == Codec::Avro) {
            Some(raw) => text::write_value(raw, &DataType::Utf8, &mut shown),
            None if self.schema.codec == Codec::Avro => shown.extend(self.bytes.escape_ascii()),
            None => shown.extend_from_slice(self.bytes),
        }
        let wanted = match (&self.of.scalar, &self.of.wire) {
            (Some(scalar), _) => types::name(scalar),
            (None, Wire::Array(_)) => "list".to_owned(),
            (None, Wire::Map(_)) => "map".to_owned(),
            (None, _) => "struct".to_owned(),
        };
        Error::failed(format!("`{}` is not a {wanted}, which its schema makes it", text::excerpt(&shown))).with_help(
            match self.of.meaning.unit() {
                Some(_) => "declare it as a long in `columns`, which takes the count as it is",
                None => "correct the value, or leave it out with `columnFilter`",
            },
        )
    }

    /// The column has the datum's type, a wider one, or text.
    #[inline]
    pub fn push_to(self, column: &mut ColumnBuilder, scratch: &mut Scratch) -> Result<()> {
        match (column.data_type(), &self.of.scalar) {
            (DataType::List(_), _) if self.is_array() => {
                column.push_list(|items| self.each_item(|item| push_part(item, items, scratch)))
            }
            (DataType::Struct(_), _) if self.is_object() => column.push_struct(|members| {
                self.each_field(|name, _, value| {
                    members.named(name).map_or(Ok(()), |member| push_part(value, member, scratch))
                })
            }),
            (DataType::Map(..), _) if self.is_object() => column.push_map(|keys, values| {
                self.each_field(|key, _, value| {
                    keys.push(Value::Bytes(key)).and_then(|()| push_part(value, values, scratch))
                })
            }),
            (DataType::Utf8, own) if *own != Some(DataType::Utf8) => {
                let mut written = Vec::new();
                self.write_json(&mut written, scratch)?;
                column.push(json::text_of(&written, &mut scratch.unescaped).into())
            }
            _ => column.push(self.value(scratch).ok_or_else(|| self.unfit())?),
        }
    }

    /// As Tenon writes rows: decimals as numbers, times as ISO 8601, and bytes as base64.
    pub fn write_json(self, out: &mut Vec<u8>, scratch: &mut Scratch) -> Result<()> {
        let is_as_written = matches!(self.of.meaning, Meaning::Plain) && self.schema.codec == Codec::Json;
        match (&self.of.scalar, &self.of.wire) {
            (_, Wire::Any) | (Some(_), _) if is_as_written => out.extend_from_slice(self.bytes),
            (Some(data_type), _) => match self.value(scratch).ok_or_else(|| self.unfit())? {
                Value::Bytes(digits) if self.of.meaning.is_decimal() => out.extend_from_slice(digits),
                Value::Bytes(text) if *data_type == DataType::Utf8 => json::write_string(text, out),
                value => {
                    let is_quoted = data_type.is_temporal()
                        || matches!(value, Value::Bytes(_))
                        || matches!(value, Value::Float(number) if !number.is_finite());
                    out.extend(is_quoted.then_some(b'"'));
                    text::write_value(value, data_type, out);
                    out.extend(is_quoted.then_some(b'"'));
                }
            },
            _ if self.is_array() => {
                out.push(b'[');
                self.each_item(|item| write_part(item, out, scratch))?;
                close(b']', out);
            }
            _ if self.is_object() => self.write_object(&|_| true, out, scratch)?,
            _ => out.extend_from_slice(self.bytes),
        }
        Ok(())
    }

    /// With the fields that are wanted.
    pub fn write_object(
        self,
        is_wanted: &dyn Fn(&[u8]) -> bool,
        out: &mut Vec<u8>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        out.push(b'{');
        self.each_field(|name, _, value| {
            if !is_wanted(name) {
                return Ok(());
            }
            json::write_string(name, out);
            out.push(b':');
            write_part(value, out, scratch).within(format_args!("column `{}`", name.escape_ascii()))
        })?;
        close(b'}', out);
        Ok(())
    }
}

fn push_part(part: Option<Datum<'_>>, column: &mut ColumnBuilder, scratch: &mut Scratch) -> Result<()> {
    match part {
        Some(part) => part.push_to(column, scratch),
        None => column.push(Value::Null),
    }
}

fn write_part(part: Option<Datum<'_>>, out: &mut Vec<u8>, scratch: &mut Scratch) -> Result<()> {
    match part {
        Some(part) => part.write_json(out, scratch)?,
        None => out.extend_from_slice(b"null"),
    }
    out.push(b',');
    Ok(())
}

fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Days for a date, and otherwise a time.
#[inline]
fn moment(count: i64, unit: EpochUnit, data_type: &DataType) -> Option<Value<'static>> {
    let micros = match (count, unit, data_type) {
        (MINUS_INFINITE_DAY, _, DataType::Date32) => return Some(Value::Int(FIRST_DAY)),
        (days, _, DataType::Date32) if INFINITE_DAYS.contains(&days) => return Some(Value::Int(LAST_DAY)),
        (days, _, DataType::Date32) => return Some(Value::Int(days)),
        _ if INFINITIES.contains(&count) => LAST_MOMENT,
        _ if MINUS_INFINITIES.contains(&count) => FIRST_MOMENT,
        (_, EpochUnit::Days, _) => count.checked_mul(MICROS_PER_DAY)?,
        (_, EpochUnit::Seconds, _) => count.checked_mul(1_000_000)?,
        (_, EpochUnit::Millis, _) => count.checked_mul(1000)?,
        (_, EpochUnit::Micros, _) => count,
        (_, EpochUnit::Nanos, _) => count.div_euclid(1000),
    };
    let is_finer = unit == EpochUnit::Nanos && count % 1000 != 0 && micros == count.div_euclid(1000);
    let value = if is_finer { Value::Nanos(count.into()) } else { Value::Int(micros) };
    (*data_type != types::TIME || (0..MICROS_PER_DAY).contains(&micros)).then_some(value)
}

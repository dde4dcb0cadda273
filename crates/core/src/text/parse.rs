use arrow_schema::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::NaiveDate;

use super::{MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

/// Reads text as a value of the type. `None` if that would take a guess or lose a digit.
#[inline]
pub fn parse<'a>(text: &'a [u8], data_type: &DataType, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    if matches!(data_type, DataType::Utf8) {
        return Some(Value::Bytes(text));
    }
    let text = text.trim_ascii();
    Some(match data_type {
        DataType::Int64 => Value::Int(parse_integer(text)?),
        DataType::Int32 => Value::Int(i32::try_from(parse_integer(text)?).ok()?.into()),
        DataType::Decimal128(precision, scale) => Value::Decimal(parse_decimal(text, *precision, *scale)?),
        DataType::Float64 => Value::Float(float::<f64>(text)?),
        DataType::Float32 => Value::Float(float::<f32>(text)?),
        DataType::Boolean => Value::Bool(boolean(text)?),
        DataType::Date32 => Value::Int(Cursor(text).whole(Cursor::date)?),
        DataType::Time64(_) => Value::Int(Cursor(text).whole(Cursor::time)?),
        DataType::Timestamp(_, zone) => Value::Int(Cursor(text).whole(|text| text.timestamp(zone.is_some()))?),
        DataType::FixedSizeBinary(16) => {
            scratch.clear();
            scratch.extend_from_slice(uuid::Uuid::try_parse_ascii(text).ok()?.as_bytes());
            Value::Bytes(scratch)
        }
        DataType::Binary => {
            scratch.clear();
            BASE64_STANDARD.decode_vec(text, scratch).ok()?;
            Value::Bytes(scratch)
        }
        _ => return None,
    })
}

/// Reads a count since 1970 (or since midnight, for a time).
pub fn parse_epoch(text: &[u8], unit: EpochUnit, data_type: &DataType) -> Option<Value<'static>> {
    let text = text.trim_ascii();
    const NANOS_PER_DAY: i128 = MICROS_PER_DAY as i128 * 1000;
    let nanos = match unit {
        EpochUnit::Days => i128::from(parse_integer(text)?) * NANOS_PER_DAY,
        EpochUnit::Seconds => parse_decimal(text, 38, 9)?,
        EpochUnit::Millis => parse_decimal(text, 38, 6)?,
        EpochUnit::Micros => parse_decimal(text, 38, 3)?,
        EpochUnit::Nanos => parse_decimal(text, 38, 0)?,
    };
    let value = Value::from_nanos(nanos)?;
    match data_type {
        DataType::Date32 => value
            .as_int()
            .filter(|micros| micros % MICROS_PER_DAY == 0)
            .map(|micros| Value::Int(micros / MICROS_PER_DAY)),
        DataType::Time64(_) => (0..NANOS_PER_DAY).contains(&nanos).then_some(value),
        _ => Some(value),
    }
}

/// For a time with more than six digits after the second. `micros` is given the text without the others.
pub fn parse_finer(text: &[u8], micros: impl FnOnce(&[u8]) -> Option<i64>) -> Option<Value<'static>> {
    let (kept, rest) = text.split_at_checked(memchr::memrchr(b'.', text)? + 7)?;
    let (finer, after) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if finer.is_empty() || !kept[kept.len() - 6..].iter().all(u8::is_ascii_digit) {
        return None;
    }
    let nanos = finer.iter().chain(b"00").take(3).fold(0, |nanos, digit| nanos * 10 + i128::from(digit - b'0'));
    micros(&[kept, after].concat()).map(|micros| Value::Nanos(i128::from(micros) * 1000 + nanos))
}

/// Takes `7.0` too, since tools that hold every number as a float write it.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    if (1..=18).contains(&text.len()) && text.iter().all(u8::is_ascii_digit) {
        return Some(text.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')));
    }
    // `1.000` is a thousand in much of the world, and `1E5` may be a code that a spreadsheet has rounded.
    let whole = text.strip_suffix(b".0").or_else(|| text.strip_suffix(b".00")).unwrap_or(text);
    std::str::from_utf8(whole).ok()?.parse().ok()
}

/// The unscaled value, if it fits without rounding.
#[inline]
pub fn parse_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    // As databases write most: with no sign, and just the digits of the scale.
    let point = usize::try_from(scale).ok().and_then(|scale| text.len().checked_sub(scale + 1));
    if let Some((whole @ [_, ..], [b'.', fraction @ ..])) =
        point.filter(|_| text.len() <= 19).map(|point| text.split_at(point))
    {
        let add = |number: u64, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0'));
        if let Some(unscaled) = whole.iter().try_fold(0, add).and_then(|number| fraction.iter().try_fold(number, add)) {
            return (u128::from(unscaled) < *POWERS_OF_TEN.get(usize::from(precision))?).then_some(unscaled.into());
        }
    }
    parse_any_decimal(text, precision, scale)
}

fn parse_any_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (mantissa, exponent) = match text.iter().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], std::str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|&byte| byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // Digits past this many lie below the scale, and must be zeros.
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut unscaled: u128 = 0;
    for (at, &digit) in whole.iter().chain(fraction).enumerate() {
        match digit {
            b'0'..=b'9' if (at as i64) < kept && unscaled < POWERS_OF_TEN[37] => {
                unscaled = unscaled * 10 + u128::from(digit - b'0');
            }
            b'0' if at as i64 >= kept => {}
            _ => return None,
        }
    }
    let padding = kept - (whole.len() + fraction.len()) as i64;
    if padding > 0 && unscaled != 0 {
        unscaled = unscaled.checked_mul(*POWERS_OF_TEN.get(padding as usize)?)?;
    }
    (unscaled < *POWERS_OF_TEN.get(usize::from(precision))?)
        .then(|| if negative { -(unscaled as i128) } else { unscaled as i128 })
}

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

fn float<F: std::str::FromStr + Into<f64>>(text: &[u8]) -> Option<f64> {
    let number: f64 = std::str::from_utf8(text).ok()?.parse::<F>().ok()?.into();
    let overflowed = number.is_infinite() && text.iter().any(u8::is_ascii_digit);
    (!overflowed).then_some(number)
}

fn boolean(text: &[u8]) -> Option<bool> {
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_one_of(["true", "t", "yes", "1"]) {
        Some(true)
    } else {
        is_one_of(["false", "f", "no", "0"]).then_some(false)
    }
}

/// `None` for a day that the calendar does not have.
#[inline]
pub fn days_since_epoch(year: u32, month: u32, day: u32) -> Option<i64> {
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days().into())
}

/// `Z`, `+02`, `+0200` or `+02:00`, in microseconds.
pub fn parse_offset(text: &str) -> Option<i64> {
    Cursor(text.as_bytes()).whole(Cursor::offset)
}

/// Reads ISO 8601 dates and times.
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn whole(mut self, read: impl FnOnce(&mut Self) -> Option<i64>) -> Option<i64> {
        read(&mut self).filter(|_| self.0.is_empty())
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn digits(&mut self, count: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        digits.iter().try_fold(0, |number, &digit| Some(number * 10 + char::from(digit).to_digit(10)?))
    }

    fn date(&mut self) -> Option<i64> {
        let year = self.digits(4)?;
        let separator = self.eat(b"-/")?;
        let month = self.digits(2)?;
        self.eat(&[separator])?;
        days_since_epoch(year, month, self.digits(2)?)
    }

    fn time(&mut self) -> Option<i64> {
        let hour = self.digits(2).filter(|hour| *hour < 24)?;
        self.eat(b":")?;
        let minute = self.digits(2).filter(|minute| *minute < 60)?;
        let second = if self.eat(b":").is_some() { self.digits(2).filter(|second| *second < 60)? } else { 0 };
        let mut micros = 0;
        if self.0.first() == Some(&b'.') {
            let (fraction, rest) =
                self.0.split_at(1 + self.0[1..].iter().take_while(|byte| byte.is_ascii_digit()).count());
            micros = parse_decimal(fraction, 6, 6)? as i64;
            self.0 = rest;
        }
        Some(i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + micros)
    }

    /// An instant must state its offset, and a timestamp without a zone must not.
    fn timestamp(&mut self, zoned: bool) -> Option<i64> {
        let mut micros = self.date()? * MICROS_PER_DAY;
        if self.eat(b"Tt ").is_some() {
            micros += self.time()?;
        }
        if zoned { Some(micros - self.offset()?) } else { Some(micros) }
    }

    fn offset(&mut self) -> Option<i64> {
        self.eat(b" ");
        let sign = match self.eat(b"Zz+-")? {
            b'+' => 1,
            b'-' => -1,
            _ => return Some(0),
        };
        let hours = self.digits(2).filter(|hours| *hours < 24)?;
        let has_minutes = self.eat(b":").is_some() || !self.0.is_empty();
        let minutes = if has_minutes { self.digits(2).filter(|minutes| *minutes < 60)? } else { 0 };
        Some(sign * i64::from(hours * 3600 + minutes * 60) * MICROS_PER_SECOND)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]

        #[test]
        fn the_short_way_to_a_decimal_agrees_with_the_long(
            text in "-?[0-9]{0,18}\\.[0-9e]{0,3}", precision in 1..=20u8, scale in -1..=3i8,
        ) {
            let text = text.as_bytes();
            prop_assert_eq!(parse_decimal(text, precision, scale), parse_any_decimal(text, precision, scale));
        }
    }
}

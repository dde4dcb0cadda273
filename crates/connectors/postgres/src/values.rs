//! Values from the text that Postgres writes under the connection's settings.

use tenon_core::text::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use tenon_core::{ColumnBuilder, Context, Error, Result, RowsBuilder, Value, types};

use crate::types::{ColumnType, Scalar};

pub struct RowDecoder {
    types: Vec<ColumnType>,
    scratch: [Vec<u8>; 2],
}

impl RowDecoder {
    pub fn new<'a>(types: impl IntoIterator<Item = &'a String>) -> Self {
        Self { types: types.into_iter().map(|name| ColumnType::named(name)).collect(), scratch: Default::default() }
    }

    /// Pushes `value_of` each column, and returns how many values their types could not hold.
    #[inline]
    pub fn push<'a>(
        &mut self,
        rows: &mut RowsBuilder,
        mut value_of: impl FnMut(usize) -> Result<Option<&'a [u8]>>,
    ) -> Result<u64> {
        let [scratch, element] = &mut self.scratch;
        let mut unheld = 0;
        for at in 0..self.types.len().min(rows.columns.len()) {
            let ColumnType { scalar, delimiter } = self.types[at];
            let column = &mut rows.columns[at];
            let pushed = match (value_of(at)?, delimiter) {
                (None, _) => column.push(Value::Null),
                (Some(text), None) => push_scalar(scalar, text, column, scratch, &mut unheld),
                // Other bounds than from 1, or several dimensions.
                (Some([b'[', ..] | [b'{', b'{', ..]), Some(_)) => {
                    unheld += 1;
                    column.push(Value::Null)
                }
                (Some(text), Some(delimiter)) => column.push_list(|items| {
                    each_element(text, delimiter, element, |text| match text {
                        None => items.push(Value::Null),
                        Some(text) => push_scalar(scalar, text, items, scratch, &mut unheld),
                    })
                }),
            };
            pushed.within(format_args!("column `{}`", rows.schema().field(at).name()))?;
        }
        Ok(unheld)
    }
}

#[inline(always)]
fn push_scalar(
    of: Scalar,
    text: &[u8],
    column: &mut ColumnBuilder,
    scratch: &mut Vec<u8>,
    unheld: &mut u64,
) -> Result<()> {
    let value = parse(of, text, scratch).ok_or_else(|| unreadable(text))?;
    *unheld += u64::from(value == Value::Null);
    column.push(value)
}

#[cold]
fn unreadable(text: &[u8]) -> Error {
    Error::failed(format!("Postgres sent `{}`, which is not of its type", text::excerpt(text)))
}

/// Null for a value that the type cannot hold, and `None` for text that is no value.
#[inline(always)]
fn parse<'a>(of: Scalar, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    Some(match (of, text) {
        (Scalar::Text, _) => Value::Bytes(text),
        (Scalar::Padded, _) => {
            Value::Bytes(&text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)])
        }
        (Scalar::Int | Scalar::Long, _) => Value::Int(text::parse_integer(text)?),
        (Scalar::Bool, [letter @ (b't' | b'f')]) => Value::Bool(*letter == b't'),
        (Scalar::Float, _) => Value::Float(std::str::from_utf8(text).ok()?.parse::<f32>().ok()?.into()),
        (Scalar::Double, _) => Value::Float(std::str::from_utf8(text).ok()?.parse().ok()?),
        (Scalar::Decimal(..), b"NaN") | (Scalar::Time, b"24:00:00") => Value::Null,
        (Scalar::Date | Scalar::Timestamp { .. }, b"infinity" | b"-infinity") => Value::Null,
        (Scalar::Decimal(precision, scale), _) => Value::Decimal(text::parse_decimal(text, precision, scale)?),
        (Scalar::Date, _) => Value::Int(Clock(text).date()?),
        (Scalar::Time, _) => Value::Int(Clock(text).time()?),
        (Scalar::Timestamp { .. }, _) => i64::try_from(Clock(text).timestamp()?).ok().into(),
        (Scalar::Uuid, _) => text::parse(text, &types::UUID, scratch)?,
        (Scalar::Bytes, [b'\\', b'x', hex @ ..]) if hex.len().is_multiple_of(2) => {
            scratch.clear();
            for pair in hex.chunks(2) {
                scratch.push((char::from(pair[0]).to_digit(16)? << 4 | char::from(pair[1]).to_digit(16)?) as u8);
            }
            Value::Bytes(scratch)
        }
        (Scalar::Bool | Scalar::Bytes, _) => return None,
    })
}

/// Reads `0044-03-15 12:00:00.5+00 BC` and its parts. A year may have seven digits.
struct Clock<'a>(&'a [u8]);

impl Clock<'_> {
    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.0.split_off_first().is_some()
    }

    /// With how many digits it had.
    #[inline(always)]
    fn digits(&mut self) -> Option<(i64, u32)> {
        let length = self.0.iter().take(7).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..length).filter(|digits| !digits.is_empty())?;
        Some((digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')), length as u32))
    }

    #[inline(always)]
    fn after(&mut self, separator: u8) -> Option<i64> {
        Some(self.eat(separator).then(|| self.digits())??.0)
    }

    #[inline(always)]
    fn date(&mut self) -> Option<i64> {
        // The calendar repeats every 400 years, which brings any year within the range of the usual arithmetic.
        const DAYS_PER_CYCLE: i64 = 146_097;
        let year = self.digits()?.0;
        let month = self.after(b'-')?;
        let day = self.after(b'-')?;
        let year = if self.0.ends_with(b" BC") { 1 - year } else { year };
        Some(
            text::days_since_epoch(year.rem_euclid(400) as u32, month as u32, day as u32)?
                + year.div_euclid(400) * DAYS_PER_CYCLE,
        )
    }

    /// An offset may stop after its hours or minutes.
    #[inline(always)]
    fn time(&mut self) -> Option<i64> {
        let seconds = self.digits()?.0 * 3600 + self.after(b':').unwrap_or(0) * 60 + self.after(b':').unwrap_or(0);
        let (fraction, digits) = if self.eat(b'.') { self.digits()? } else { (0, 6) };
        Some(seconds * MICROS_PER_SECOND + fraction * 10i64.pow(6u32.checked_sub(digits)?))
    }

    #[inline(always)]
    fn timestamp(&mut self) -> Option<i128> {
        let days = self.date()?;
        let time = self.eat(b' ').then(|| self.time())??;
        let offset = if self.eat(b'+') {
            self.time()?
        } else if self.eat(b'-') {
            -self.time()?
        } else {
            0
        };
        Some(i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(time - offset))
    }
}

/// Reads `{1,NULL,"a \"b\""}`.
fn each_element(
    array: &[u8],
    delimiter: u8,
    scratch: &mut Vec<u8>,
    mut on_element: impl FnMut(Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let [b'{', elements @ .., b'}'] = array else { return Err(unreadable(array)) };
    let mut rest = elements;
    while !rest.is_empty() {
        if let [b'"', quoted @ ..] = rest {
            scratch.clear();
            let mut bytes = quoted.iter();
            while let &byte = bytes.next().ok_or_else(|| unreadable(array))?
                && byte != b'"'
            {
                scratch.push(if byte == b'\\' { *bytes.next().ok_or_else(|| unreadable(array))? } else { byte });
            }
            rest = bytes.as_slice();
            on_element(Some(scratch))?;
        } else {
            let bare;
            (bare, rest) = rest.split_at(rest.iter().position(|&byte| byte == delimiter).unwrap_or(rest.len()));
            on_element(Some(bare).filter(|bare| *bare != b"NULL"))?;
        }
        if rest.split_off_first().is_some_and(|&next| next != delimiter) {
            return Err(unreadable(array));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use arrow_schema::{Field, Schema};

    use super::*;

    fn decoded(name: &str, text: &str) -> Result<(String, u64)> {
        let mut rows =
            RowsBuilder::new(Schema::new(vec![Field::new("c", ColumnType::named(name).data_type(), true)]).into());
        let unheld = RowDecoder::new([&name.to_owned()]).push(&mut rows, |_| Ok(Some(text.as_bytes())))?;
        Ok((text::cell(rows.finish()?.column(0), 0), unheld))
    }

    #[test]
    fn a_value_is_exact_or_null_and_counted() {
        for (name, text, expected, unheld) in [
            ("date", "0044-03-15 BC", "-0043-03-15", 0),
            ("date", "5874897-12-31", "+5874897-12-31", 0),
            ("timestamptz", "1883-01-01 00:00:00.5+05:53:28", "1882-12-31T18:06:32.500Z", 0),
            ("timestamp", "294276-12-31 23:59:59", "null", 1),
            ("numeric(5,2)[]", "{1.50,NaN,NULL}", "[1.50,null,null]", 1),
            ("text[]", r#"{"NULL",NULL,"a \"b\" \\",""}"#, r#"["NULL",null,"a \"b\" \\",""]"#, 0),
            ("text[;]", "{(1,1),(0,0);(2,2),(0,0)}", r#"["(1,1),(0,0)","(2,2),(0,0)"]"#, 0),
            ("int4[]", "{{1},{2}}", "null", 1),
            ("int4[]", "[0:0]={1}", "null", 1),
        ] {
            assert_eq!(decoded(name, text).unwrap(), (expected.to_owned(), unheld), "{text}");
        }
    }

    #[test]
    fn text_in_another_form_is_refused() {
        for (name, text) in
            [("date", "15/03/2031"), ("bytea", r"\001"), ("numeric(5,2)", "1.234"), ("text[]", r#"{"a}"#)]
        {
            assert!(decoded(name, text).is_err(), "{text}");
        }
    }
}

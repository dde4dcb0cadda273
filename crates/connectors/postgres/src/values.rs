//! Values from the text that Postgres writes under the connection's settings.

use std::collections::HashSet;

use arrow_schema::{DataType, Schema};
use tenon_core::text::{self, FIRST_DAY, LAST_DAY, MICROS_PER_DAY, MICROS_PER_SECOND};
use tenon_core::{ColumnBuilder, Context, Error, Result, RowsBuilder, Value, types};
use tenon_database::Unfits;

use crate::types::{ColumnType, Scalar};

pub struct RowDecoder {
    types: Vec<ColumnType>,
    scratch: [Vec<u8>; 2],
}

impl RowDecoder {
    /// `schema` has the same columns. One that is text there is read as text, whatever its type.
    pub fn new<'a>(types: impl IntoIterator<Item = &'a String>, schema: &Schema) -> Self {
        let types = types.into_iter().zip(schema.fields()).map(|(name, field)| match ColumnType::named(name) {
            own if *field.data_type() == DataType::Utf8 && own.data_type() != DataType::Utf8 => {
                ColumnType::named("text")
            }
            own => own,
        });
        Self { types: types.collect(), scratch: Default::default() }
    }

    /// Pushes `value_of` each column.
    #[inline]
    pub fn push<'a>(
        &mut self,
        rows: &mut RowsBuilder,
        unfit: &mut Unfits,
        mut value_of: impl FnMut(usize) -> Result<Option<&'a [u8]>>,
    ) -> Result<()> {
        let [scratch, element] = &mut self.scratch;
        for at in 0..self.types.len().min(rows.columns.len()) {
            let ColumnType { scalar, delimiter } = self.types[at];
            let column = &mut rows.columns[at];
            let Some(text) = value_of(at)? else {
                column.push_null();
                continue;
            };
            let mut fits = true;
            let pushed = match delimiter.map(|delimiter| (without_bounds(text), delimiter)) {
                None => push_scalar(scalar, text, column, scratch, &mut fits),
                Some(([b'{', b'{', ..], _)) => {
                    fits = false;
                    column.push(Value::Null)
                }
                Some((text, delimiter)) => column.push_list(|items| {
                    each_element(text, delimiter, element, |text| match text {
                        None => items.push(Value::Null),
                        Some(text) => push_scalar(scalar, text, items, scratch, &mut fits),
                    })
                }),
            };
            pushed.within(format_args!("column `{}`", rows.schema().field(at).name()))?;
            if !fits {
                unfit.note(rows.len(), at, text);
            }
        }
        Ok(())
    }
}

/// Those in a value of an enum, or of an array of one, that are not among the known.
pub fn unknown_labels(text: &[u8], type_name: &str, known: &HashSet<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut unknown = Vec::new();
    let mut check = |label: Option<&[u8]>| {
        unknown.extend(label.filter(|label| !known.contains(*label)).map(<[u8]>::to_vec));
        Ok(())
    };
    let _ = match (type_name.ends_with(']'), without_bounds(text)) {
        _ if known.contains(text) => Ok(()),
        (true, [b'{', b'{', ..]) | (false, [b'{', ..]) => Ok(()),
        (true, elements) => each_element(elements, b',', &mut Vec::new(), check),
        (false, _) => check(Some(text)),
    };
    unknown
}

/// An array whose first index is not 1 starts as `[0:1]=` does.
#[inline(always)]
fn without_bounds(array: &[u8]) -> &[u8] {
    match array {
        [b'[', ..] => array.splitn(2, |&byte| byte == b'=').last().unwrap_or(array),
        _ => array,
    }
}

#[inline(always)]
fn push_scalar(
    of: Scalar,
    text: &[u8],
    column: &mut ColumnBuilder,
    scratch: &mut Vec<u8>,
    fits: &mut bool,
) -> Result<()> {
    let value = parse(of, text, scratch).ok_or_else(|| unreadable(text))?;
    *fits &= value != Value::Null;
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
        (Scalar::Date, b"infinity") => Value::Int(LAST_DAY),
        (Scalar::Date, b"-infinity") => Value::Int(FIRST_DAY),
        (Scalar::Timestamp { .. }, b"infinity") => Value::Int((LAST_DAY + 1) * MICROS_PER_DAY - 1),
        (Scalar::Timestamp { .. }, b"-infinity") => Value::Int(FIRST_DAY * MICROS_PER_DAY),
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
    use arrow_schema::Field;

    use super::*;

    fn decoded(name: &str, text: &str) -> Result<(String, bool)> {
        let mut unfit = Unfits::default();
        let mut rows =
            RowsBuilder::new(Schema::new(vec![Field::new("c", ColumnType::named(name).data_type(), true)]).into());
        RowDecoder::new([&name.to_owned()], rows.schema())
            .push(&mut rows, &mut unfit, |_| Ok(Some(text.as_bytes())))?;
        let rows = rows.finish()?;
        Ok((text::cell(rows.column(0), 0), unfit.refuse_any(&rows).is_ok()))
    }

    #[test]
    fn a_value_is_exact_or_noted_as_unfit() {
        for (name, text, expected, fits) in [
            ("date", "0044-03-15 BC", "-0043-03-15", true),
            ("date", "5874897-12-31", "+5874897-12-31", true),
            ("timestamptz", "1883-01-01 00:00:00.5+05:53:28", "1882-12-31T18:06:32.500Z", true),
            ("timestamp", "294276-12-31 23:59:59", "null", false),
            ("numeric(5,2)[]", "{1.50,NaN,NULL}", "[1.50,null,null]", false),
            ("text[]", r#"{"NULL",NULL,"a \"b\" \\",""}"#, r#"["NULL",null,"a \"b\" \\",""]"#, true),
            ("text[;]", "{(1,1),(0,0);(2,2),(0,0)}", r#"["(1,1),(0,0)","(2,2),(0,0)"]"#, true),
            ("int4[]", "{{1},{2}}", "null", false),
            ("int4[]", "[0:0][1:1]={{1}}", "null", false),
            ("int4[]", "[0:1]={7,8}", "[7,8]", true),
            ("date[]", "{infinity,-infinity}", r#"["9999-12-31","0001-01-01"]"#, true),
            ("timestamp", "infinity", "9999-12-31T23:59:59.999999", true),
            ("timestamptz", "-infinity", "0001-01-01T00:00:00Z", true),
        ] {
            assert_eq!(decoded(name, text).unwrap(), (expected.to_owned(), fits), "{text}");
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

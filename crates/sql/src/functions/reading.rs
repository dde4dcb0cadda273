//! Reads a text as another type. Postgres fails on what it cannot read, and MySQL takes as much as is a number.

use std::sync::Arc;

use arrow_array::{ListArray, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use tenon_core::catalog::Integer;
use tenon_core::{Result, Value, json, text, types};

use super::arithmetic::within;
use super::calendar::{DAY, parse_time, parse_timestamp};
use super::cast::no_cast;
use super::coerce::parse_float;
use super::library::{Library, append, give};
use crate::expr::Expr;
use crate::kernel::{Fault, Kernel, OUT_OF_RANGE, bytes, flags, floats, texts, wholes};
use crate::number::{Finite, Number};
use crate::types::Type;

const NO_INTEGER: Fault = "a text is not an integer";
const NO_NUMBER: Fault = "a text is not a number, or is out of range";
const NO_TIME: Fault = "a text is not a date or a time in the order of 2031-07-14 09:30:00";

impl Library<'_> {
    /// Fails where MySQL would give null.
    pub(super) fn read_literal(&self, text: Expr, to: &Type) -> Result<Expr> {
        let read = self.read(text, to)?;
        if read.is_null() { Err(read.refusal("the calendar has no such day", "correct it")) } else { Ok(read) }
    }

    pub(super) fn read(&self, text: Expr, to: &Type) -> Result<Expr> {
        let is_mysql = self.is_mysql();
        let any_number = Type::Numeric { whole: None, scale: None };
        let kernel = match *to {
            Type::Int(integer) if is_mysql => wholes(move |row| Some(leading_integer(row.text(0)?, integer))),
            Type::Int(integer) => wholes(move |row| {
                Some(trimmed(row.text(0)?).parse().or(Err(NO_INTEGER)).and_then(|own| within(integer, own)))
            }),
            Type::Decimal { .. } | Type::Numeric { .. } => {
                let kernel = texts(move |row, out| {
                    let own = row.text(0)?;
                    let number = Number::parse(if is_mysql { leading_number(own) } else { trimmed(own) });
                    Some(number.map(|number| append(out, number)).ok_or(NO_NUMBER))
                });
                return self.to_exact(text.implicit(any_number, kernel), to.clone());
            }
            Type::Float { .. } if is_mysql => floats(|row| {
                Some(
                    leading_number(row.text(0)?)
                        .parse()
                        .map(|own: f64| own.clamp(f64::MIN, f64::MAX))
                        .or(Err(NO_NUMBER)),
                )
            }),
            Type::Float { is_single, .. } => {
                floats(move |row| Some(parse_float(trimmed(row.text(0)?), is_single).ok_or(NO_NUMBER)))
            }
            Type::Bool => flags(|row| Some(boolean(trimmed(row.text(0)?)).ok_or("a text is not a boolean"))),
            Type::Time => {
                wholes(|row| Some(parse_time(trimmed(row.text(0)?)).filter(|micros| *micros < DAY).ok_or(NO_TIME)))
            }
            Type::Date | Type::Timestamp(_) | Type::Instant(_) => return self.read_date(text, to),
            Type::Uuid => bytes(|row, out| {
                let uuid = text::parse(row.bytes(0)?, &types::UUID, out);
                Some(if matches!(uuid, Some(Value::Bytes(_))) { Ok(()) } else { Err("a text is not a UUID") })
            }),
            Type::Bytes if is_mysql => {
                return Ok(self
                    .as_bytes(text)?
                    .implicit(Type::Bytes, bytes(|row, out| row.bytes(0).map(|own| out.extend(own)))));
            }
            Type::Bytes => bytes(|row, out| Some(unescape_bytes(row.bytes(0)?, out).ok_or("a text is not a bytea"))),
            Type::Json { is_binary: false } => texts(|row, out| {
                let own = row.text(0)?;
                Some(if is_json(own) { give(out, own) } else { Err("a text is not JSON") })
            }),
            Type::Labels { has_one_spelling: true, .. } if text.ty == Type::Unknown => {
                return Ok(text.retyped(to.clone()));
            }
            Type::Network { is_cidr } => return Ok(self.to_network(text, is_cidr)),
            // What stands in for the aggregate of no rows.
            Type::Json { .. } if matches!(text.as_text(), Some("[]" | "{}")) => return Ok(text.retyped(to.clone())),
            Type::Opaque(_, DataType::List(ref item)) if text.as_text() == Some("{}") => {
                let items = new_empty_array(item.data_type());
                let empty = ListArray::try_new(item.clone(), OffsetBuffer::new_zeroed(1), items, None)?;
                return Ok(Expr::constant(Arc::new(empty), to.clone()).at(text.span));
            }
            _ => return Err(no_cast(&text, to)),
        };
        Ok(text.implicit(to.clone(), kernel))
    }

    fn read_date(&self, text: Expr, to: &Type) -> Result<Expr> {
        let has_offset =
            text.as_text().and_then(|own| parse_timestamp(trimmed(own))).is_some_and(|own| own.offset.is_some());
        let kernel = if self.is_mysql() {
            self.mysql_dates(&text, to, has_offset)
        } else {
            self.postgres_dates(&text, to, has_offset)?
        };
        let read = text.implicit(to.clone(), kernel);
        Ok(if *to == Type::Date || to.fraction() == 6 { read } else { self.shortened(read) })
    }

    fn postgres_dates(&self, text: &Expr, to: &Type, has_offset: bool) -> Result<Kernel> {
        if has_offset && matches!(to, Type::Timestamp(_)) {
            return Err(text.refusal("a timestamp without a time zone would ignore this offset", "remove the offset"));
        }
        let is_date = *to == Type::Date;
        let is_instant = matches!(to, Type::Instant(_));
        let zone = (is_instant && !has_offset).then(|| self.session_zone(text)).transpose()?;
        Ok(wholes(move |row| {
            let own = trimmed(row.text(0)?);
            let Some(written) = parse_timestamp(own) else {
                let micros = match own.to_ascii_lowercase().as_str() {
                    "infinity" => (i128::from(text::LAST_DAY) + 1) * DAY - 1,
                    "-infinity" => i128::from(text::FIRST_DAY) * DAY,
                    _ => return Some(Err(NO_TIME)),
                };
                return Some(Ok(if is_date { micros.div_euclid(DAY) } else { micros }));
            };
            let Some(days) = written.days else { return Some(Err("the calendar has no such day")) };
            let local = days * DAY + written.micros;
            Some(Ok(match (written.offset, &zone) {
                _ if is_date => days,
                (Some(offset), _) if is_instant => local - offset,
                (_, Some(zone)) => zone.instant(local),
                _ => local,
            }))
        }))
    }

    /// MySQL moves a time that ends as in `+02:00` to the session's clock. It ignores a `Z`, and MariaDB any offset.
    fn mysql_dates(&self, text: &Expr, to: &Type, has_offset: bool) -> Kernel {
        let unit = if *to == Type::Date { DAY } else { 1 };
        let is_mariadb = self.is_mariadb();
        let zone = (!is_mariadb && (has_offset || text.tables != 0)).then(|| self.session_zone(text).ok()).flatten();
        wholes(move |row| {
            let own = trimmed(row.text(0)?);
            let Some(written) = parse_timestamp(own) else {
                return own.contains(|c: char| c.is_ascii_digit()).then_some(Err(NO_TIME));
            };
            let local = written.days? * DAY + written.micros;
            let is_plain = matches!(own.as_bytes(), [.., b'0'..=b'9' | b'.', b'+' | b'-', _, _, b':', _, _]);
            Some(match (written.offset.filter(|_| !is_mariadb && !own.ends_with('Z')), &zone) {
                (None, _) => Ok(local.div_euclid(unit)),
                (Some(offset), Some(zone)) if is_plain => Ok(zone.local(local - offset).div_euclid(unit)),
                _ => Err("a time has an offset that is not as in +02:00, or the server's time zone has no name"),
            })
        })
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c'])
}

pub fn is_json(text: &str) -> bool {
    json::value_end(text.as_bytes(), 0).is_ok_and(|end| text[end..].trim_ascii().is_empty())
}

fn digits_end(text: &str, start: usize) -> usize {
    start + text[start..].bytes().take_while(u8::is_ascii_digit).count()
}

/// Zero if it starts with none.
fn leading_number(text: &str) -> &str {
    let text = trimmed(text);
    let mut end = digits_end(text, usize::from(text.starts_with(['+', '-'])));
    if text[end..].starts_with('.') {
        end = digits_end(text, end + 1);
    }
    if Finite::parse(&text[..end]).is_none() {
        return "0";
    }
    let Some(exponent) = text[end..].strip_prefix(['e', 'E']) else { return &text[..end] };
    let digits = end + 1 + usize::from(exponent.starts_with(['+', '-']));
    &text[..Some(digits_end(text, digits)).filter(|last| *last > digits).unwrap_or(end)]
}

fn leading_integer(text: &str, integer: Integer) -> Result<i128, Fault> {
    let text = text.trim_start_matches([' ', '\t']);
    let sign = usize::from(text.starts_with(['+', '-']));
    let digits = &text[..digits_end(text, sign)];
    let value = if digits.len() == sign { 0 } else { digits.parse::<i128>().or(Err(OUT_OF_RANGE))? };
    let bits = value.clamp(i64::MIN.into(), u64::MAX.into());
    Ok(if integer.is_unsigned { (bits as u64).into() } else { (bits as i64).into() })
}

fn boolean(text: &str) -> Option<bool> {
    let text = text.to_ascii_lowercase();
    let is_start_of =
        |words: [&str; 4]| !text.is_empty() && text != "o" && words.iter().any(|word| word.starts_with(&text));
    if is_start_of(["true", "yes", "on", "1"]) {
        Some(true)
    } else {
        is_start_of(["false", "no", "off", "0"]).then_some(false)
    }
}

/// Postgres's two forms: `\x` and hex, or bytes among which a backslash starts another or three octal digits.
fn unescape_bytes(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let number = |digits: &[u8], radix: u32| {
        u8::try_from(digits.iter().try_fold(0, |all, digit| Some(all * radix + char::from(*digit).to_digit(radix)?))?)
            .ok()
    };
    let is_hex = text.starts_with(b"\\x");
    text = &text[if is_hex { 2 } else { 0 }..];
    loop {
        let (byte, length) = match if is_hex { text.trim_ascii_start() } else { text } {
            [] => return Some(()),
            rest if is_hex => (number(rest.get(..2)?, 16)?, text.len() - rest.len() + 2),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', rest @ ..] => (number(rest.get(..3)?, 8)?, 4),
            [byte, ..] => (*byte, 1),
        };
        out.push(byte);
        text = &text[length..];
    }
}

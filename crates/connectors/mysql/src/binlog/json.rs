//! MySQL's binary JSON as the text that SELECT shows, to the byte, so that the log agrees with the copy.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_core::{Result, Value};

use super::decimal;
use crate::results::integer;
use crate::temporal::{Clock, DateTime};
use crate::wire::{Cursor, column_type, little_endian, malformed};

/// The server's own limit.
pub const MAX_DEPTH: usize = 100;
/// An escape makes six bytes of one. Offsets that point at one value many times could make far more.
const MAX_GROWTH: usize = 16;

const LARGE_OBJECT: u8 = 1;
const LARGE_ARRAY: u8 = 3;
const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const UINT32: u8 = 8;
const UINT64: u8 = 10;
const DOUBLE: u8 = 11;
const STRING: u8 = 12;
const OPAQUE: u8 = 15;

pub fn write(document: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let (kind, value) = split(document);
    Printer::new(document.len(), out).value(kind, value, 0)
}

/// An empty value is what a NOT NULL column gets when it is added, or given NULL outside strict mode.
pub fn split(document: &[u8]) -> (u8, Cursor<'_>) {
    document.split_first().map_or((LITERAL, Cursor(&[0])), |(kind, value)| (*kind, Cursor(value)))
}

/// `None` if it is not an array either.
pub fn is_object(kind: u8) -> Option<bool> {
    (kind <= LARGE_ARRAY).then_some(kind <= LARGE_OBJECT)
}

/// A container has a count and a size, an entry for each key, an entry for each value, and then what they point at.
pub fn each_member<'a>(
    kind: u8,
    bytes: &'a [u8],
    mut on_member: impl FnMut(Option<&'a [u8]>, u8, Cursor<'a>) -> Result<()>,
) -> Result<()> {
    let is_object = kind <= LARGE_OBJECT;
    let width = if kind % 2 == 1 { 4 } else { 2 };
    let at = |offset: u64| bytes.get(offset as usize..).map(Cursor).ok_or_else(malformed);
    let mut values = Cursor(bytes);
    let count = values.int(width)? as usize;
    let _size = values.int(width)?;
    let mut keys = Cursor(values.take(if is_object { count * (width + 2) } else { 0 })?);
    for _ in 0..count {
        let key = if is_object { Some(at(keys.int(width)?)?.take(keys.int(2)? as usize)?) } else { None };
        let kind = values.byte()?;
        let entry = values.take(width)?;
        let is_inline = (LITERAL..=if width == 4 { UINT32 } else { UINT16 }).contains(&kind);
        on_member(key, kind, if is_inline { Cursor(entry) } else { at(little_endian(entry))? })?;
    }
    Ok(())
}

pub struct Printer<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
}

impl<'a> Printer<'a> {
    pub fn new(input_bytes: usize, out: &'a mut Vec<u8>) -> Self {
        Self { limit: out.len() + 64 + input_bytes * MAX_GROWTH, out }
    }

    pub fn value(&mut self, kind: u8, mut value: Cursor<'_>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH || self.out.len() > self.limit {
            return Err(malformed());
        }
        match kind {
            ..=LARGE_ARRAY => self.enclose(kind <= LARGE_OBJECT, |printer| {
                each_member(kind, value.0, |key, kind, member| {
                    printer.start_member(key)?;
                    printer.value(kind, member, depth + 1)
                })
            })?,
            LITERAL => {
                let literal = ["null", "true", "false"].get(usize::from(value.byte()?)).ok_or_else(malformed)?;
                self.out.extend_from_slice(literal.as_bytes());
            }
            INT16..=UINT64 => match integer(value.take(2 << ((kind - INT16) / 2))?, kind.is_multiple_of(2)) {
                Value::Decimal(number) => write!(self.out, "{number}")?,
                Value::Int(number) => self.out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
                _ => return Err(malformed()),
            },
            DOUBLE => self.double(f64::from_bits(value.int(8)?))?,
            STRING => self.string(sized(&mut value)?)?,
            OPAQUE => self.opaque(value.byte()?, sized(&mut value)?)?,
            _ => return Err(malformed()),
        }
        Ok(())
    }

    pub fn enclose(&mut self, is_object: bool, members: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let [open, close] = if is_object { *b"{}" } else { *b"[]" };
        self.out.push(open);
        members(self).map(|()| self.out.push(close))
    }

    pub fn start_member(&mut self, key: Option<&[u8]>) -> Result<()> {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.extend_from_slice(b", ");
        }
        key.map_or(Ok(()), |key| self.string(key).map(|()| self.out.extend_from_slice(b": ")))
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                0x08..=0x0a | 0x0c | 0x0d => self.out.extend([b'\\', b"btn_fr"[usize::from(byte - 0x08)]]),
                ..0x20 => write!(self.out, "\\u{byte:04x}")?,
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
        Ok(())
    }

    /// The shortest digits, with an exponent only far from 1, and always with a point or an exponent.
    fn double(&mut self, number: f64) -> Result<()> {
        let scientific = format!("{number:e}");
        let (digits, exponent) = scientific.split_once('e').ok_or_else(malformed)?;
        let point = exponent.parse::<i32>().map_err(|_| malformed())? + 1;
        let digits = digits.bytes().filter(u8::is_ascii_digit).count() as i32;
        if point < -14 || (point > 15 && digits <= point) {
            self.out.extend_from_slice(scientific.as_bytes());
        } else {
            write!(self.out, "{number}{}", if digits <= point { ".0" } else { "" })?;
        }
        Ok(())
    }

    /// A value of a SQL type that JSON does not have.
    fn opaque(&mut self, sql_type: u8, bytes: &[u8]) -> Result<()> {
        let clock = |Clock { hour, minute, second, micros }| format!("{hour:02}:{minute:02}:{second:02}.{micros:06}");
        let packed = little_endian(bytes) as i64;
        let DateTime { year, month, day, clock: time_of_day } = DateTime::unpack(packed as u64);
        let date = || format!("{year:04}-{month:02}-{day:02}");
        let text = match (sql_type, bytes) {
            (column_type::DECIMAL, [precision, scale, digits @ ..]) => {
                return decimal::write(digits, *precision, *scale, false, self.out);
            }
            (column_type::DATE, _) => date(),
            (column_type::DATETIME | column_type::TIMESTAMP, _) => format!("{} {}", date(), clock(time_of_day)),
            (column_type::TIME, _) => {
                format!("{}{}", if packed < 0 { "-" } else { "" }, clock(Clock::unpack(packed.unsigned_abs())))
            }
            (column_type::VAR_STRING, _) => return self.string(bytes),
            _ => {
                let lines: Vec<String> = bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
                format!("base64:type{sql_type}:{}", lines.join("\n"))
            }
        };
        self.string(text.as_bytes())
    }
}

/// Bytes after their length, which has seven bits in each byte.
fn sized<'a>(value: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = value.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value.take(length);
        }
    }
    Err(malformed())
}

#[cfg(test)]
mod tests {

    use super::*;

    /// `{"a": [true, "x"]}`
    const DOCUMENT: [u8; 25] = [0, 1, 0, 24, 0, 11, 0, 1, 0, 2, 12, 0, b'a', 2, 0, 12, 0, 4, 1, 0, 12, 10, 0, 1, b'x'];

    fn printed(document: &[u8]) -> Result<String> {
        let mut text = Vec::new();
        write(document, &mut text).map(|()| String::from_utf8_lossy(&text).into_owned())
    }

    #[test]
    fn prints_as_the_server_does() {
        assert_eq!(printed(&DOCUMENT).unwrap(), r#"{"a": [true, "x"]}"#);
        for (number, text) in
            [(1e14, "100000000000000.0"), (1e15, "1e15"), (-0.25, "-0.25"), (1.5e-16, "1.5e-16"), (0.0, "0.0")]
        {
            assert_eq!(printed(&[&[DOUBLE], &f64::to_le_bytes(number)[..]].concat()).unwrap(), text);
        }
    }
}

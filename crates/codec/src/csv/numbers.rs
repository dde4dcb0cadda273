//! Numbers as spreadsheets print them: with a decimal comma, or with marks between thousands.

use arrow_schema::DataType;
use tenon_core::settings::Column;
use tenon_core::{ColumnBuilder, Error, Result, text};

use crate::values::{mistyped, value_of};

const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// A file has one decimal mark: the stated one, or else that of the first number to show one.
pub struct Numbers {
    mark: Option<char>,
    is_stated: bool,
    pointed: Vec<u8>,
    plain: String,
}

impl Numbers {
    pub fn new(stated: Option<char>) -> Self {
        Self { mark: stated, is_stated: stated.is_some(), pointed: Vec::new(), plain: String::new() }
    }

    /// Adds a cell of any type to its column.
    #[inline(always)]
    pub fn push(
        &mut self,
        cell: &[u8],
        column: &Column,
        values: &mut ColumnBuilder,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let plain = match (self.mark, &column.data_type) {
            (Some(','), data_type) if data_type.is_numeric() => {
                let is_doubtful =
                    cell.contains(&b'.') || (!self.is_stated && matches!(cell.trim_ascii(), [.., b',', _, _, _]));
                self.pointed.clear();
                self.pointed.extend(cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
                (!is_doubtful).then_some(&self.pointed[..])
            }
            // The first point must be noted.
            (None, DataType::Decimal128(..) | DataType::Float32 | DataType::Float64) if cell.contains(&b'.') => None,
            _ => Some(cell),
        };
        if let Some(value) = plain.and_then(|plain| value_of(plain, column, scratch)) {
            return values.push(value);
        }
        self.push_respelled(cell, column, values)
    }

    #[cold]
    fn push_respelled(&mut self, cell: &[u8], column: &Column, values: &mut ColumnBuilder) -> Result<()> {
        let written = std::str::from_utf8(cell).ok().filter(|_| column.data_type.is_numeric());
        let written = written.ok_or_else(|| mistyped(cell, column))?.trim();
        let mark = self.mark.or(mark_shown(written));
        let mut scratch = Vec::new();
        let is_point_odd = mark == Some(',') || column.data_type.is_integer();
        if !self.is_stated && could_be_thousands(written, if is_point_odd { &['.', ','] } else { &[','] }) {
            return Err(undecided(written, column, "could have a decimal mark or a mark between thousands"));
        }
        let is_number = respell(written, mark.unwrap_or('.'), &mut self.plain).is_some();
        match text::parse(self.plain.as_bytes(), &column.data_type, &mut scratch).filter(|_| is_number) {
            Some(value) => {
                self.mark = mark;
                values.push(value)
            }
            None if mark_shown(written).is_some_and(|shown| Some(shown) != mark) && !is_number => {
                let origin = if self.is_stated { "`csv.decimal`" } else { "the numbers before it" };
                Err(undecided(written, column, &format!("does not have the decimal mark of {origin}")))
            }
            None if written.contains(char::is_numeric) => Err(mistyped(cell, column)),
            None => Err(mistyped(cell, column).with_help("correct the value; if it means null, name it in `csv.null`")),
        }
    }
}

fn undecided(written: &str, column: &Column, problem: &str) -> Error {
    Error::failed(format!("column `{}`: `{}` {problem}", column.name, text::excerpt(written.as_bytes())))
        .with_help("name the file's one decimal mark in `csv.decimal`, as in csv: {decimal: \",\"}")
}

/// The last point or comma is the decimal mark, unless it is repeated.
fn mark_shown(number: &str) -> Option<char> {
    let last = number.chars().rfind(|c| matches!(c, '.' | ','))?;
    Some(if (number.matches(last).count() == 1) == (last == '.') { '.' } else { ',' })
}

fn split_sign(number: &str) -> (&str, &str) {
    match number.strip_prefix(['-', '−']) {
        Some(digits) => ("-", digits),
        None => number.strip_prefix('+').map_or(("", number), |digits| ("+", digits)),
    }
}

/// Such as `1,234`.
fn could_be_thousands(number: &str, marks: &[char]) -> bool {
    let digits = split_sign(number).1;
    marks.iter().any(|&mark| digits.matches(mark).count() == 1 && is_grouped(digits, mark))
}

fn is_grouped(whole: &str, mark: char) -> bool {
    !whole.starts_with('0')
        && whole.split(mark).enumerate().all(|(at, group)| {
            (group.len() == 3 || (at == 0 && (1..3).contains(&group.len())))
                && group.bytes().all(|b| b.is_ascii_digit())
        })
}

/// Writes the number with a decimal point and no other marks. `None` if its marks are out of place.
fn respell(number: &str, decimal_mark: char, plain: &mut String) -> Option<()> {
    let (sign, digits) = split_sign(number);
    let (whole, fraction) = digits.split_once(decimal_mark).map_or((digits, None), |(a, b)| (a, Some(b)));
    let group_mark = whole.chars().find(|c| GROUP_MARKS.contains(c));
    if group_mark.is_some_and(|mark| !is_grouped(whole, mark)) || fraction.is_some_and(|f| f.contains(GROUP_MARKS)) {
        return None;
    }
    plain.replace_range(.., sign);
    plain.extend(whole.chars().filter(|&c| Some(c) != group_mark));
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(())
}

//! The first lines of a CSV file, from which its delimiter, its header and its decimal mark are found.

use tenon_core::Result;
use tenon_core::saved::{Line, find_delimiter, shown_mark};
use tenon_core::settings::Column;

use super::split::{Cell, Dialect, Record, split};
use crate::options::{CsvOptions, HeaderLine};
use crate::window::Window;

/// Besides remarks.
const MOST_LINES: usize = 100;
const ENOUGH_BYTES: usize = 1 << 20;

pub struct Clues<'a> {
    pub options: &'a CsvOptions,
    /// The columns that the spec needs of this file.
    pub names: &'a [&'a str],
    /// Whether those are only what an earlier look at a file took for its header.
    pub are_names_guessed: bool,
    pub delimiter: Option<u8>,
    /// Whether looking ahead could hold up rows that have already come.
    pub can_stall: bool,
}

/// With the delimiter. It consumes nothing.
pub fn first_lines(window: &mut Window, clues: &Clues<'_>) -> Result<(u8, Vec<Line>)> {
    window.fill(if clues.can_stall { 0 } else { ENOUGH_BYTES })?;
    loop {
        let under = |delimiter| lines_of(window, &Dialect::new(delimiter, true, clues.options));
        let delimiter = clues.delimiter.map_or_else(|| find_delimiter(under, clues.names), Ok)?;
        let lines = under(delimiter);
        let rows = lines.iter().filter(|line| !line.is_comment).count();
        let is_clear =
            |line: &Line| if clues.names.is_empty() { rows > 1 || line.width() > 1 } else { line.has_all(clues.names) };
        let is_enough =
            rows > 0 && (rows >= MOST_LINES || window.text().len() >= ENOUGH_BYTES || lines.iter().any(is_clear));
        if is_enough || window.at_end {
            // A file that is named `.tsv` and has no tab may have another delimiter in every line.
            let may_be_misnamed = clues.options.delimiter.is_none() && clues.options.header != HeaderLine::Absent;
            if may_be_misnamed && lines.iter().all(|line| line.width() == 1 && !line.has_all(clues.names)) {
                let other = find_delimiter(under, clues.names)?;
                let split = under(other);
                if split.iter().all(|line| line.width() > 1 && !line.is_spaced) {
                    return Ok((other, split));
                }
            }
            return Ok((delimiter, lines));
        }
        window.extend()?;
    }
}

/// The whole records in the window, each with its text and its cells, until `on_record` says false.
fn each_record(window: &Window, dialect: &Dialect, mut on_record: impl FnMut(&Record, &[u8], &[Cell]) -> bool) {
    let mut text = window.text();
    let mut cells = Vec::new();
    while let Some(record) = split(text, dialect, window.at_end, &mut cells).filter(|_| !text.is_empty())
        && on_record(&record, &text[..record.length], &cells)
    {
        text = &text[record.length..];
    }
}

fn lines_of(window: &Window, dialect: &Dialect) -> Vec<Line> {
    let mut number = window.line;
    let mut lines = Vec::new();
    let mut left = MOST_LINES;
    let mut scratch = Vec::new();
    each_record(window, dialect, |record, text, cells| {
        let cells = cells.iter().map(|cell| String::from_utf8_lossy(cell.text(text, &mut scratch)).trim().to_owned());
        let line = Line {
            number,
            cells: cells.collect(),
            is_spaced: is_spaced(text, dialect.delimiter),
            is_comment: record.is_comment,
        };
        if !is_blank(text) {
            left -= usize::from(!line.is_remark());
            lines.push(line);
        }
        number += record.lines;
        left > 0
    });
    lines
}

/// Those of the first numbers to show one. Each column comes with its cell.
pub fn shown_marks(window: &Window, dialect: &Dialect, columns: &[(Column, usize)]) -> Vec<char> {
    let numbers = Vec::from_iter(columns.iter().filter(|(column, _)| column.data_type.is_numeric()));
    let mut shown = Vec::new();
    let mut scratch = Vec::new();
    each_record(window, dialect, |record, text, cells| {
        shown.extend(numbers.iter().filter(|_| !record.is_comment).filter_map(|(column, at)| {
            shown_mark(
                str::from_utf8(cells.get(*at)?.text(text, &mut scratch)).ok()?.trim(),
                column.data_type.is_integer(),
            )
        }));
        !numbers.is_empty() && shown.len() < MOST_LINES
    });
    shown
}

/// Under any of the usual delimiters.
pub fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t,;\r\n".contains(byte))
}

fn is_spaced(record: &[u8], delimiter: u8) -> bool {
    let unquoted = record.split(|&byte| byte == b'"').step_by(2);
    let mut after = unquoted.flat_map(|part| part.split(|&byte| byte == delimiter).skip(1)).peekable();
    after.peek().is_some_and(|cell| cell.starts_with(b" "))
        && after.all(|cell| cell.starts_with(b" ") || matches!(cell, [b'\r' | b'\n', ..]))
}

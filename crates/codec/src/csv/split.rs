//! RFC 4180 records, with any of the three line endings.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3};
use tenon_core::{Error, Result};

use crate::options::{CsvOptions, Quoting};
use crate::window::Window;

/// A spreadsheet has no more.
pub const MAX_COLUMNS: usize = 16_384;

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a space follows each delimiter, as it does in the header.
    pub spaced: bool,
    pub quoting: Quoting,
    pub comment: Option<String>,
}

impl Dialect {
    pub fn new(delimiter: u8, spaced: bool, options: &CsvOptions) -> Self {
        let usual = if delimiter == b'\t' { Quoting::WithinLine } else { Quoting::With(b'"') };
        Self { delimiter, spaced, quoting: options.quote.unwrap_or(usual), comment: options.comment.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// Without its quotes.
    range: Range<usize>,
    pub quoted: bool,
    /// The quote, if the cell has one that is written twice.
    doubled: Option<u8>,
}

impl Cell {
    #[inline]
    pub fn text<'a>(&self, record: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let mut text = &record[self.range.clone()];
        let Some(quote) = self.doubled else { return text };
        scratch.clear();
        while let Some(at) = memchr(quote, text) {
            scratch.extend_from_slice(&text[..=at]);
            text = &text[at + 2..];
        }
        scratch.extend_from_slice(text);
        scratch
    }

    pub fn is_blank(&self, record: &[u8]) -> bool {
        !self.quoted && record[self.range.clone()].trim_ascii().is_empty()
    }
}

/// The record at the start of a window's text.
pub struct Record {
    /// With its line ending.
    pub length: usize,
    pub lines: u64,
    /// Whether text follows a closing quote, in which case the cells stop there.
    pub malformed: bool,
    pub is_comment: bool,
}

/// Reads on until a whole record is in the window. `before_read` runs ahead of each read.
#[inline]
pub fn next_record(
    window: &mut Window,
    dialect: &Dialect,
    cells: &mut Vec<Cell>,
    mut before_read: impl FnMut() -> Result<()>,
) -> Result<Option<Record>> {
    loop {
        match split(window.text(), dialect, window.at_end, cells) {
            _ if window.at_end && window.text().is_empty() => return Ok(None),
            Some(record) => return Ok(Some(record)),
            None if window.at_end => {
                return Err(Error::failed(format!("line {}: a quote is never closed", window.line))
                    .with_help("the file may be cut short; a quote inside a quoted cell is written twice; for a file that is never quoted, set `csv.quote` to none"));
            }
            None => before_read().and_then(|()| window.extend())?,
        }
    }
}

/// `None` if the text ends before the record does. It keeps one cell more than a file may have, and no others.
pub fn split(text: &[u8], dialect: &Dialect, at_end: bool, cells: &mut Vec<Cell>) -> Option<Record> {
    let &Dialect { delimiter, spaced, .. } = dialect;
    let end_or = |found: Option<usize>, from: usize| found.map(|at| from + at).or(at_end.then_some(text.len()));
    let is_comment = dialect.comment.as_ref().is_some_and(|mark| text.starts_with(mark.as_bytes()));
    let quoting = if is_comment { Quoting::Never } else { dialect.quoting };
    let ends_cell = |at: usize| text.get(at).is_none_or(|byte| [delimiter, b'\r', b'\n'].contains(byte));
    let mut line_end = None;
    let mut at = 0;
    let mut lines = 1;
    let mut malformed = false;
    cells.clear();
    loop {
        let quoted = match (quoting, text.get(at)) {
            (Quoting::With(quote), Some(first)) if *first == quote => Some(quoted_cell(text, at)?),
            (Quoting::WithinLine, Some(b'"')) => {
                line_end = line_end.or_else(|| end_or(memchr2(b'\r', b'\n', text), 0));
                quoted_cell(&text[..line_end?], at).filter(|cell| ends_cell(cell.range.end + 1))
            }
            _ => None,
        };
        let cell = if let Some(cell) = quoted {
            lines += memchr_iter(b'\n', &text[cell.range.clone()]).count() as u64;
            at = cell.range.end + 1;
            if !ends_cell(at) {
                malformed = true;
                at = end_or(memchr2(b'\r', b'\n', &text[at..]), at)?;
            }
            cell
        } else {
            let end = end_or(memchr3(delimiter, b'\r', b'\n', &text[at..]), at)?;
            Cell { range: std::mem::replace(&mut at, end)..end, quoted: false, doubled: None }
        };
        if cells.len() <= MAX_COLUMNS {
            cells.push(cell);
        }
        let ending = match &text[at..] {
            [next, ..] if *next == delimiter => {
                at += 1 + usize::from(spaced && text.get(at + 1) == Some(&b' '));
                continue;
            }
            [] | [b'\r'] if !at_end => return None,
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        return Some(Record { length: at + ending, lines, malformed, is_comment });
    }
}

/// The cell whose quote is at `open`. `None` if that is not closed.
#[inline]
fn quoted_cell(text: &[u8], open: usize) -> Option<Cell> {
    let quote = text[open];
    let mut doubled = None;
    let mut close = open + 1 + memchr(quote, &text[open + 1..])?;
    while text.get(close + 1) == Some(&quote) {
        doubled = Some(quote);
        close += 2 + memchr(quote, &text[close + 2..])?;
    }
    Some(Cell { range: open + 1..close, quoted: true, doubled })
}

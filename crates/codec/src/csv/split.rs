//! RFC 4180 records, with any of the three line endings.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3};
use tenon_core::{Error, Result};

use crate::window::Window;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// Whether a space follows each delimiter, as it does in the header.
    pub spaced: bool,
}

#[derive(Clone, Debug)]
pub struct Cell {
    /// Without its quotes.
    range: Range<usize>,
    pub quoted: bool,
    has_quotes: bool,
}

impl Cell {
    #[inline]
    pub fn text<'a>(&self, record: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let mut text = &record[self.range.clone()];
        if !self.has_quotes {
            return text;
        }
        scratch.clear();
        while let Some(quote) = memchr(b'"', text) {
            scratch.extend_from_slice(&text[..=quote]);
            text = &text[quote + 2..];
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
}

/// Reads on until a whole record is in the window. `before_read` runs ahead of each read.
#[inline]
pub fn next_record(
    window: &mut Window,
    dialect: Dialect,
    cells: &mut Vec<Cell>,
    mut before_read: impl FnMut() -> Result<()>,
) -> Result<Option<Record>> {
    loop {
        match split(window.text(), dialect, window.at_end, cells) {
            _ if window.at_end && window.text().is_empty() => return Ok(None),
            Some(record) => return Ok(Some(record)),
            None if window.at_end => {
                return Err(Error::failed(format!("line {}: a quote is never closed", window.line))
                    .with_help("the file may be cut short; a quote inside a quoted cell is written twice"));
            }
            None => before_read().and_then(|()| window.extend())?,
        }
    }
}

/// `None` if the text ends before the record does.
pub fn split(
    text: &[u8],
    Dialect { delimiter, spaced }: Dialect,
    at_end: bool,
    cells: &mut Vec<Cell>,
) -> Option<Record> {
    cells.clear();
    let end_or = |found: Option<usize>, from: usize| found.map(|at| from + at).or(at_end.then_some(text.len()));
    let mut at = 0;
    let mut lines = 1;
    let mut malformed = false;
    loop {
        if text.get(at) == Some(&b'"') {
            let start = at + 1;
            let mut has_quotes = false;
            at = start + memchr(b'"', &text[start..])? + 1;
            while text.get(at) == Some(&b'"') {
                has_quotes = true;
                at += memchr(b'"', &text[at + 1..])? + 2;
            }
            lines += memchr_iter(b'\n', &text[start..at]).count() as u64;
            cells.push(Cell { range: start..at - 1, quoted: true, has_quotes });
            if text.get(at).is_some_and(|byte| ![delimiter, b'\r', b'\n'].contains(byte)) {
                malformed = true;
                at = end_or(memchr2(b'\r', b'\n', &text[at..]), at)?;
            }
        } else {
            let end = end_or(memchr3(delimiter, b'\r', b'\n', &text[at..]), at)?;
            cells.push(Cell { range: at..end, quoted: false, has_quotes: false });
            at = end;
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
        return Some(Record { length: at + ending, lines, malformed });
    }
}

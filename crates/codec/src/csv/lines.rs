//! Single lines at the start of a CSV file, before its dialect is known.

use memchr::memchr2;
use tenon_core::{Error, Result};

use super::split::{Dialect, split};
use crate::window::Window;

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The line that starts at `offset`, and its length with its ending.
pub fn peek_line(window: &mut Window, offset: usize) -> Result<(Vec<u8>, usize)> {
    loop {
        let text = &window.text()[offset..];
        let end = memchr2(b'\r', b'\n', text).unwrap_or(text.len());
        match &text[end..] {
            [] | [b'\r'] if !window.at_end => window.extend()?,
            [b'\r', b'\n', ..] => return Ok((text[..end].to_vec(), end + 2)),
            _ => return Ok((text[..end].to_vec(), text.len().min(end + 1))),
        }
    }
}

pub fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t,;".contains(byte))
}

/// Each possible delimiter after its count outside quotes, the most frequent last.
fn delimiters_in(line: &[u8]) -> [(usize, u8); 4] {
    let unquoted = || line.split(|&byte| byte == b'"').step_by(2).flatten();
    let mut counts = DELIMITERS.map(|candidate| (unquoted().filter(|&&byte| byte == candidate).count(), candidate));
    counts.sort_unstable();
    counts
}

pub fn detect_delimiter(line: &[u8]) -> Result<u8> {
    match delimiters_in(line) {
        [.., (0, _)] => Ok(b','),
        [.., (second, a), (most, b)] if second == most => {
            Err(Error::failed(format!("the delimiter could be {:?} or {:?}", a as char, b as char))
                .with_help("set `csv.delimiter`"))
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}

pub fn dialect_of(header: &[u8], delimiter: u8) -> Dialect {
    let spaced = header.contains(&delimiter)
        && header.split(|&byte| byte == delimiter).skip(1).all(|cell| cell.starts_with(b" "));
    Dialect { delimiter, spaced }
}

/// A line as it would read if it were the header.
pub struct Line {
    /// Trimmed.
    pub cells: Vec<String>,
    pub is_spaced: bool,
    /// Whether its last cell goes on in the next line.
    pub goes_on: bool,
}

impl Line {
    pub fn parse(mut line: Vec<u8>, delimiter: Option<u8>) -> Self {
        let dialect = dialect_of(&line, delimiter.unwrap_or(delimiters_in(&line)[3].1));
        let mut cells = Vec::new();
        let mut scratch = Vec::new();
        let goes_on = split(&line, dialect, true, &mut cells).is_none();
        if goes_on {
            line.push(b'"');
            split(&line, dialect, true, &mut cells);
        }
        let cells = cells.iter().map(|cell| String::from_utf8_lossy(cell.text(&line, &mut scratch)).trim().to_owned());
        Self { cells: cells.collect(), is_spaced: dialect.spaced, goes_on }
    }

    pub fn is_all_words(&self) -> bool {
        self.cells.iter().all(|cell| cell.starts_with(|c: char| c.is_alphabetic() || c == '_'))
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// A spreadsheet pads a title with empty cells.
    pub fn is_one_cell(&self) -> bool {
        self.cells.iter().skip(1).all(String::is_empty)
    }
}

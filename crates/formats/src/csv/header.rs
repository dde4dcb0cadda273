//! The start of a CSV file: its delimiter and the names of its columns.

use arrow_schema::DataType;
use memchr::memchr2;
use tenon_core::settings::{Column, CsvOptions};
use tenon_core::{Error, Result, suggest};

use super::read::not_utf8;
use super::split::{Dialect, next_record};
use crate::window::Window;

const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Header {
    pub dialect: Dialect,
    /// Empty for an empty file.
    pub names: Vec<String>,
}

pub fn read(window: &mut Window, delimiter: Option<u8>, options: &CsvOptions) -> Result<Header> {
    let mut delimiter = options.delimiter.or(delimiter);
    let first_line = loop {
        let (line, length) = peek_line(window)?;
        match line.as_slice() {
            _ if length == 0 => {
                return Ok(Header { dialect: Dialect { delimiter: b',', spaced: false }, names: Vec::new() });
            }
            // Excel's own way to name the delimiter.
            &[b's', b'e', b'p', b'=', named] if window.line == 1 => delimiter = delimiter.or(Some(named)),
            _ if window.line < options.header_line.unwrap_or(1) => {}
            _ if line.iter().all(|byte| b" \t,;".contains(byte)) => {}
            _ => break line,
        }
        window.consume(length, 1);
    };
    let is_detected = delimiter.is_none();
    let delimiter = delimiter.map_or_else(|| detect_delimiter(&first_line), Ok)?;
    let spaced = first_line.contains(&delimiter)
        && first_line.split(|&byte| byte == delimiter).skip(1).all(|cell| cell.starts_with(b" "));
    let dialect = Dialect { delimiter, spaced: spaced && options.header_line.is_some() };

    let (mut cells, mut scratch) = (Vec::new(), Vec::new());
    let record = next_record(window, dialect, &mut cells, || Ok(()))?.filter(|record| !record.malformed);
    let record = record
        .ok_or_else(|| Error::failed("text follows a closing quote in the header").with_help("set `csv.delimiter`"))?;
    let mut names = Vec::new();
    for (number, cell) in (1..).zip(&cells) {
        let name = std::str::from_utf8(cell.text(window.text(), &mut scratch)).map_err(|_| not_utf8())?.trim();
        names.push(if name.is_empty() || options.header_line.is_none() {
            format!("column{number}")
        } else {
            name.to_owned()
        });
    }
    if options.header_line.is_some() {
        window.consume(record.length, record.lines);
    }
    // A title has fewer cells than the header under it, or only empty ones after the first.
    let named = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    if is_detected && options.header_line == Some(1) && named == 1 && looks_like_a_header(&peek_line(window)?.0) {
        return Err(Error::failed("the first line has one cell, and looks like a title")
            .with_help("set `csv.header` to the header's line, or `csv.delimiter` if this is the header"));
    }
    Ok(Header { dialect, names })
}

/// The next line, and its length with its ending.
fn peek_line(window: &mut Window) -> Result<(Vec<u8>, usize)> {
    loop {
        let text = window.text();
        let end = memchr2(b'\r', b'\n', text).unwrap_or(text.len());
        match &text[end..] {
            [] | [b'\r'] if !window.at_end => window.extend()?,
            [b'\r', b'\n', ..] => return Ok((text[..end].to_vec(), end + 2)),
            _ => return Ok((text[..end].to_vec(), text.len().min(end + 1))),
        }
    }
}

fn looks_like_a_header(line: &[u8]) -> bool {
    let is_empty_row = !line.trim_ascii().is_empty() && line.iter().all(|byte| b" \t,;".contains(byte));
    is_empty_row || unquoted(line).any(|byte| DELIMITERS.contains(byte))
}

fn unquoted(line: &[u8]) -> impl Iterator<Item = &u8> {
    line.split(|&byte| byte == b'"').step_by(2).flatten()
}

fn detect_delimiter(line: &[u8]) -> Result<u8> {
    let mut counts = DELIMITERS.map(|candidate| (unquoted(line).filter(|&&byte| byte == candidate).count(), candidate));
    counts.sort_unstable();
    match counts {
        [.., (0, _)] => Ok(b','),
        [.., (second, a), (most, b)] if second == most => {
            Err(Error::failed(format!("the delimiter could be {:?} or {:?}", a as char, b as char))
                .with_help("set `csv.delimiter`"))
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}

impl Header {
    /// The declared columns and then the others, as text, each with its cell.
    pub fn columns(&self, declared: &[Column], by_position: bool) -> Result<Vec<(Column, usize)>> {
        if by_position && !self.names.is_empty() && declared.len() > self.names.len() {
            let message = format!("it has {} cells a row, and `columns` declares {}", self.names.len(), declared.len());
            return Err(Error::failed(message).with_help("without a header, columns are declared in order"));
        }
        let cell = |(position, column): (usize, &Column)| {
            Ok((column.clone(), if by_position { position } else { self.cell_of(column)? }))
        };
        let mut columns = declared.iter().enumerate().map(cell).collect::<Result<Vec<_>>>()?;
        for (position, name) in self.names.iter().enumerate() {
            if !columns[..declared.len()].iter().any(|(column, cell)| *cell == position || column.name.value == *name) {
                let text = Column { name: name.as_str().into(), data_type: DataType::Utf8, from: None, epoch: None };
                columns.push(cell((position, &text))?);
            }
        }
        Ok(columns)
    }

    /// The cell of a declared column: by its exact name, or else by the only name that differs just in case.
    fn cell_of(&self, column: &Column) -> Result<usize> {
        let wanted = column.from.as_deref().unwrap_or(&column.name);
        let find =
            |same: &dyn Fn(&str) -> bool| (0..self.names.len()).filter(|&cell| same(&self.names[cell])).collect();
        let mut found: Vec<usize> = find(&|name| name == wanted);
        if found.is_empty() {
            found = find(&|name| name.to_lowercase() == wanted.to_lowercase());
        }
        match found[..] {
            [cell] => Ok(cell),
            [] => {
                let help = suggest(wanted, self.names.iter().map(String::as_str));
                Err(Error::failed(format!("the header has no column `{wanted}`"))
                    .with_help(format!("{help} (if a title stands above the header, set `csv.header` to its line)")))
            }
            _ => Err(Error::failed(format!("the header has two columns named `{wanted}`")).with_help("rename one")),
        }
    }
}

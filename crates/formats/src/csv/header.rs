//! The start of a CSV file: its delimiter and the names of its columns.

use memchr::memchr2;
use tenon_core::settings::{Column, CsvOptions};
use tenon_core::{Error, Result, suggest};

use super::read::not_utf8;
use super::split::next_record;
use crate::window::Window;

pub struct Header {
    pub delimiter: u8,
    /// Empty for an empty file.
    pub names: Vec<String>,
}

pub fn read(window: &mut Window, delimiter: Option<u8>, options: &CsvOptions) -> Result<Header> {
    let mut delimiter = options.delimiter.or(delimiter);
    let first_line = loop {
        let (line, length) = peek_line(window)?;
        match line.as_slice() {
            _ if length == 0 => return Ok(Header { delimiter: b',', names: Vec::new() }),
            // Excel's own way to name the delimiter.
            &[b's', b'e', b'p', b'=', named] if window.line == 1 => delimiter = delimiter.or(Some(named)),
            _ if window.line < options.header_line.unwrap_or(1) => {}
            _ if line.iter().all(|byte| b" \t,;".contains(byte)) => {}
            _ => break line,
        }
        window.consume(length, 1);
    };
    let delimiter = delimiter.map_or_else(|| detect_delimiter(&first_line), Ok)?;

    let (mut cells, mut scratch) = (Vec::new(), Vec::new());
    let record = next_record(window, delimiter, &mut cells, || Ok(()))?.filter(|record| !record.malformed);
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
    Ok(Header { delimiter, names })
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

fn detect_delimiter(line: &[u8]) -> Result<u8> {
    let unquoted = || line.split(|&byte| byte == b'"').step_by(2).flatten();
    let mut counts = b",;\t|".map(|candidate| (unquoted().filter(|&&byte| byte == candidate).count(), candidate));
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
    /// The cell of a declared column: by its exact name, or else by the only name that differs just in case.
    pub fn cell_of(&self, column: &Column) -> Result<usize> {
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

//! The start of a CSV file: its delimiter and the names of its columns.

use std::collections::HashSet;

use arrow_schema::DataType;
use tenon_core::settings::Column;
use tenon_core::{Error, Result, suggest, text};

use super::lines::{detect_delimiter, dialect_of, is_blank, peek_line};
use super::split::{Dialect, next_record};
use super::title::{Clues, find_title};
use crate::code_page::Finding;
use crate::options::HeaderLine;
use crate::window::Window;

pub struct Header {
    pub dialect: Dialect,
    /// Empty for an empty file.
    pub names: Vec<String>,
    /// If its line had to be worked out.
    pub warning: Option<String>,
}

pub fn read(window: &mut Window, place: HeaderLine, mut clues: Clues<'_>, encoding: &Finding) -> Result<Header> {
    let mut least_line = if let HeaderLine::At(line) = place { line } else { 1 };
    let mut may_be_title = place == HeaderLine::Detected;
    let mut warning = None;
    let first_line = loop {
        let (line, length) = peek_line(window, 0)?;
        match line.as_slice() {
            _ if length == 0 => {
                return Ok(Header { dialect: dialect_of(b"", b','), names: Vec::new(), warning });
            }
            // Excel's own way to name the delimiter.
            &[b's', b'e', b'p', b'=', named] if window.line == 1 => clues.delimiter = clues.delimiter.or(Some(named)),
            _ if window.line < least_line || is_blank(&line) => {}
            _ if std::mem::take(&mut may_be_title) => {
                let title = find_title(window, &clues)?;
                (least_line, warning) = (window.line + title.lines, title.warning);
                continue;
            }
            _ => break line,
        }
        window.consume(length, 1);
    };
    let has_names = place != HeaderLine::Absent;
    let mut dialect = dialect_of(&first_line, clues.delimiter.map_or_else(|| detect_delimiter(&first_line), Ok)?);
    dialect.spaced &= has_names;

    let mut cells = Vec::new();
    let mut scratch = Vec::new();
    let record = next_record(window, dialect, &mut cells, || Ok(()))?.filter(|record| !record.malformed);
    let record = record
        .ok_or_else(|| Error::failed("text follows a closing quote in the header").with_help("set `csv.delimiter`"))?;
    let mut names = Vec::new();
    for (number, cell) in (1..).zip(&cells) {
        let name = std::str::from_utf8(cell.text(window.text(), &mut scratch)).map_err(|_| encoding.not_utf8())?.trim();
        names.push(if name.is_empty() || !has_names { format!("column{number}") } else { name.to_owned() });
    }
    if has_names {
        window.consume(record.length, record.lines);
    }
    Ok(Header { dialect, names, warning })
}

impl Header {
    /// Gives the columns that the spec uses the spec's spelling, so that all else can compare names exactly.
    pub fn respell(&mut self, used: &[&str]) {
        for name in used {
            if let [cell] = self.cells_named(name)[..]
                && !used.contains(&self.names[cell].as_str())
            {
                self.names[cell] = (*name).to_owned();
            }
        }
    }

    fn cells_named(&self, name: &str) -> Vec<usize> {
        text::find_name(self.names.iter().map(String::as_str), name)
    }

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
        let mut seen = HashSet::new();
        for (position, name) in self.names.iter().enumerate() {
            let is_first = seen.insert(name);
            if !columns[..declared.len()].iter().any(|(column, cell)| *cell == position || column.name.value == *name) {
                let text = Column { name: name.as_str().into(), data_type: DataType::Utf8, from: None, format: None };
                columns.push(if is_first { (text, position) } else { return Err(named_twice(name)) });
            }
        }
        Ok(columns)
    }

    fn cell_of(&self, column: &Column) -> Result<usize> {
        let wanted = column.from.as_deref().unwrap_or(&column.name);
        match self.cells_named(wanted)[..] {
            [cell] => Ok(cell),
            [] => {
                let help = suggest(wanted, self.names.iter().map(String::as_str));
                Err(Error::failed(format!("the header has no column `{wanted}`"))
                    .with_help(format!("{help} (if a title stands above the header, set `csv.header` to its line)")))
            }
            _ => Err(named_twice(wanted)),
        }
    }
}

fn named_twice(name: &str) -> Error {
    Error::failed(format!("the header has two columns named `{name}`")).with_help("rename one")
}

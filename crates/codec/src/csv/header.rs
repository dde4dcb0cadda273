//! The start of a CSV file: its dialect and the names of its columns.

use memchr::memchr2;
use tenon_core::saved::find_header;
use tenon_core::{Context, Error, Result};

use super::cells::not_utf8;
use super::sample::{Clues, first_lines};
use super::split::{Dialect, MAX_COLUMNS, next_record};
use crate::options::HeaderLine;
use crate::window::Window;

pub struct Header {
    pub dialect: Dialect,
    /// Empty for an empty file.
    pub names: Vec<String>,
    /// If its line had to be worked out.
    pub warning: Option<String>,
    /// How many were above it.
    pub comments: u64,
}

pub fn read(window: &mut Window, mut clues: Clues<'_>) -> Result<Header> {
    let place = clues.options.header;
    // Excel's own way to name the delimiter.
    let length = line_length(window)?;
    if let [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] = window.text()[..length] {
        clues.delimiter = clues.delimiter.or(Some(named));
        window.consume(length, 1);
    }
    if let HeaderLine::At(line) = place {
        skip_to(window, line)?;
    }
    let (delimiter, lines) = first_lines(window, &clues)?;
    let first = match place {
        HeaderLine::Detected => find_header(&lines, clues.names)?,
        HeaderLine::At(_) => lines.first(),
        HeaderLine::Absent => lines.iter().find(|line| !line.is_comment),
    };
    let has_names = place != HeaderLine::Absent;
    let dialect = Dialect::new(delimiter, has_names && first.is_some_and(|line| line.is_spaced), clues.options);
    let mut header = Header { dialect, names: Vec::new(), warning: None, comments: 0 };
    let mut cells = Vec::new();
    let Some(first) = first else {
        // A quote that is never closed gives no line either.
        return next_record(window, &header.dialect, &mut cells, || Ok(())).map(|_| header);
    };
    let number = first.number;
    let above = Vec::from_iter(lines.iter().take_while(|line| line.number < number));
    header.comments = above.iter().filter(|line| line.is_comment).count() as u64;
    header.warning = match place {
        _ if header.comments < above.len() as u64 => {
            Some(format!("the header is taken from line {number}, under a title; `csv.header` can name the line"))
        }
        HeaderLine::Detected if first.has_a_number() && clues.are_names_guessed => Some(format!(
            "line {number} is taken for the header, though it has a number; `csv.header` can be false, or name the line"
        )),
        _ => None,
    };
    skip_to(window, number)?;
    window.consume(clues.options.comment.as_ref().filter(|_| first.is_comment).map_or(0, String::len), 0);

    let record = next_record(window, &header.dialect, &mut cells, || Ok(()))?.filter(|record| !record.malformed);
    let record = record.ok_or_else(|| {
        Error::failed(format!("line {number}: text follows a closing quote in the header"))
            .with_help("check `csv.delimiter`, `csv.header` and `csv.quote`")
    })?;
    if cells.len() > MAX_COLUMNS {
        return Err(Error::failed(format!("line {number} has more than {MAX_COLUMNS} columns"))
            .with_help("check `csv.delimiter`, or split the file"));
    }
    let mut scratch = Vec::new();
    for (column, cell) in (1..).zip(&cells) {
        let name = if has_names { cell.text(window.text(), &mut scratch) } else { b"" };
        let name = std::str::from_utf8(name).map_err(|_| not_utf8()).within(format_args!("line {number}"))?.trim();
        header.names.push(if name.is_empty() { format!("column{column}") } else { name.to_owned() });
    }
    if has_names {
        window.consume(record.length, record.lines);
    }
    Ok(header)
}

/// Of the window's first line, with its ending.
fn line_length(window: &mut Window) -> Result<usize> {
    loop {
        let text = window.text();
        let end = memchr2(b'\r', b'\n', text).unwrap_or(text.len());
        match &text[end..] {
            [] | [b'\r'] if !window.at_end => window.extend()?,
            [b'\r', b'\n', ..] => return Ok(end + 2),
            _ => return Ok(text.len().min(end + 1)),
        }
    }
}

fn skip_to(window: &mut Window, line: u64) -> Result<()> {
    while window.line < line
        && let length @ 1.. = line_length(window)?
    {
        window.consume(length, 1);
    }
    Ok(())
}

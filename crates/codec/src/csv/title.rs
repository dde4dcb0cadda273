//! Tells the header from a title, or from the details of an export, above it.

use tenon_core::{Error, Result, text};

use super::lines::{Line, peek_line};
use crate::window::Window;

const MOST_LINES: usize = 50;

pub struct Clues<'a> {
    /// The columns that the spec needs of this file.
    pub names: &'a [&'a str],
    pub delimiter: Option<u8>,
    /// Whether looking ahead could hold up rows that have already come.
    pub can_stall: bool,
}

#[derive(Default)]
pub struct Title {
    pub lines: u64,
    pub warning: Option<String>,
}

/// The window starts at a line that is not blank.
pub fn find_title(window: &mut Window, clues: &Clues<'_>) -> Result<Title> {
    let mut lines = Vec::<Line>::new();
    let mut offset = 0;
    while lines.len() < MOST_LINES && !is_settled(&lines, clues) && !lines.last().is_some_and(|last| last.goes_on) {
        match peek_line(window, offset)? {
            (_, 0) => break,
            (line, length) => {
                lines.push(Line::parse(line, clues.delimiter));
                offset += length;
            }
        }
    }
    let named = lines.iter().position(|line| holds_all(line, clues.names));
    let named = named.filter(|&at| could_be_title(&lines[..at], &lines[at], clues.names.len() > 1));
    let title = |above: usize, doubt: &str| {
        let line = window.line + above as u64;
        let warning = format!("the header is taken from line {line}, {doubt}; `csv.header` can name the line");
        Title { lines: above as u64, warning: Some(warning) }
    };
    match (named.or_else(|| by_shape(&lines, clues.delimiter.is_some())), &lines[..]) {
        (Some(0), _) => Ok(Title::default()),
        (Some(above), _) => Ok(title(above, "under a title")),
        (None, [first, second, ..]) if clues.delimiter.is_none() && first.is_one_cell() && second.cells.len() > 1 => {
            Err(Error::failed("the first line has one cell, and looks like a title")
                .with_help("set `csv.header` to the number of the header's line, even if that is 1"))
        }
        (None, [first, rest @ ..])
            if first.filled() < first.cells.len() && rest.iter().take(3).any(Line::is_all_words) =>
        {
            Ok(title(0, "which has empty cells and may be a title"))
        }
        _ => Ok(Title::default()),
    }
}

fn is_settled(lines: &[Line], clues: &Clues<'_>) -> bool {
    match lines {
        [first] if !clues.names.is_empty() => holds_all(first, clues.names),
        [first] => clues.can_stall && first.filled() > 1,
        [_, second] => clues.can_stall && clues.names.is_empty() && second.cells.len() == 1 && second.filled() == 1,
        _ => false,
    }
}

fn holds_all(line: &Line, names: &[&str]) -> bool {
    let holds = |name: &&str| !text::find_name(line.cells.iter().map(String::as_str), name).is_empty();
    !names.is_empty() && names.iter().all(holds)
}

/// Lines as full as the header are more likely a table that lacks a column, and has its name as a value.
fn could_be_title(above: &[Line], header: &Line, is_sure: bool) -> bool {
    above.iter().filter(|line| line.filled() >= header.filled()).count() <= usize::from(is_sure)
}

/// Without names to go by: the first of the widest lines, if it is all words and the lines above it are sparse.
fn by_shape(lines: &[Line], is_delimiter_given: bool) -> Option<usize> {
    let widest = lines.iter().map(Line::filled).max().filter(|&widest| widest > 1)?;
    let at = lines.iter().position(|line| line.filled() == widest)?;
    let ([above @ .., last], [header, row, ..]) = lines.split_at(at) else { return None };
    let most_above = above.iter().chain([last]).map(Line::filled).max()?;
    // One column of `Smith, John` also has a first line of one cell, and then lines of two.
    let stands_apart = match last.filled() {
        0 => most_above * 2 <= header.filled(),
        _ => most_above == 1 && at < 4 && header.filled() > 2 && !header.is_spaced && !is_delimiter_given,
    };
    (header.is_all_words() && stands_apart && (row.goes_on || row.cells.len() == header.cells.len())).then_some(at)
}

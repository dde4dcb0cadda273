//! The delimiter is the one that splits the first lines most evenly.

use std::cmp::Reverse;

use super::line::{Line, table_width, witnesses};
use crate::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// `lines_under` splits the start of the file by a delimiter. `names` are the columns that the spec needs.
pub fn find_delimiter(lines_under: impl Fn(u8) -> Vec<Line>, names: &[&str]) -> Result<u8> {
    let rank = |delimiter| {
        let lines = lines_under(delimiter);
        let width = Some(table_width(&lines)).filter(|width| *width > 1);
        let has_names = lines.iter().any(|line| line.width() > 1 && line.has_all(names));
        // The commas in a title are no delimiters, and decimal commas may be in every row.
        let is_prose = |line: &Line| line.is_spaced && lines.last().is_some_and(|row| !row.is_spaced);
        let unsplit = witnesses(&lines).filter(|line| line.width() == 1 || is_prose(line)).count();
        let uneven = witnesses(&lines).filter(|line| Some(line.width()) != width).count();
        let splits_first = lines.first().is_some_and(|first| first.width() > 1);
        (width.is_some() || splits_first).then_some(((has_names, Reverse((unsplit, uneven)), width), delimiter))
    };
    let mut ranked = Vec::from_iter(DELIMITERS.into_iter().filter_map(rank));
    ranked.sort_unstable();
    match ranked[..] {
        [] => Ok(b','),
        [.., (second, a), (best, b)] if second == best => {
            Err(Error::failed(format!("the delimiter could be {:?} or {:?}", a as char, b as char))
                .with_help("set `csv.delimiter`"))
        }
        [.., (_, delimiter)] => Ok(delimiter),
    }
}

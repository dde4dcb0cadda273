use std::collections::HashMap;

use super::NameIndex;

/// One of the first lines of a file that are not blank, as some delimiter splits it.
pub struct Line {
    pub number: u64,
    /// Trimmed.
    pub cells: Vec<String>,
    /// Whether a space follows each delimiter, as in a sentence.
    pub is_spaced: bool,
    /// By `csv.comment`.
    pub is_comment: bool,
}

impl Line {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// Whether it is a comment, or starts as they mostly do.
    pub fn is_remark(&self) -> bool {
        self.is_comment || self.cells[0].starts_with('#')
    }

    /// Columns are often named after years, and seldom after other numbers.
    pub fn has_a_number(&self) -> bool {
        self.cells.iter().any(|cell| cell.len() != 4 && cell.contains(char::is_numeric) && cell.parse::<f64>().is_ok())
    }

    pub fn has_all(&self, names: &[&str]) -> bool {
        (1..=self.width()).contains(&names.len()) && {
            let index = NameIndex::new(&self.cells);
            names.iter().all(|name| !index.find(name).is_empty())
        }
    }
}

/// The lines that say what the table is like. Of the remarks, only the last above the others may be its header.
pub fn witnesses(lines: &[Line]) -> impl Iterator<Item = &Line> + Clone {
    let first_other = lines.iter().position(|line| !line.is_remark());
    let counts = move |at: usize, line: &Line| first_other.is_none_or(|first| at + 1 == first || !line.is_remark());
    lines.iter().enumerate().filter(move |(at, line)| counts(*at, line)).map(|(_, line)| line)
}

pub fn table_width(lines: &[Line]) -> usize {
    usual(witnesses(lines).map(Line::width))
}

/// The commonest size, from the first above 1. One such line among several others is a row of a single column.
pub fn usual(sizes: impl Iterator<Item = usize> + Clone) -> usize {
    let mut counts = HashMap::new();
    for size in sizes.clone().skip_while(|size| *size <= 1) {
        *counts.entry(size).or_insert(0) += 1;
    }
    let is_stray = sizes.clone().filter(|size| *size > 1).count() == 1 && sizes.count() > 2;
    counts.into_iter().max_by_key(|&(size, count)| (count, size)).filter(|_| !is_stray).map_or(1, |(size, _)| size)
}

//! Finds the spec's columns in a header.

use std::collections::HashSet;

use arrow_schema::DataType;
use tenon_core::saved::NameIndex;
use tenon_core::settings::Column;
use tenon_core::{Error, Result, suggest};

use super::header::Header;

impl Header {
    /// Gives the columns that the spec uses the spec's spelling, so that all else can compare names exactly.
    pub fn respell(&mut self, used: &[&str]) {
        let index = NameIndex::new(&self.names);
        let is_used: HashSet<&str> = used.iter().copied().collect();
        for name in used {
            if let [cell] = *index.find(name)
                && !is_used.contains(self.names[cell].as_str())
            {
                self.names[cell] = (*name).to_owned();
            }
        }
    }

    /// The declared columns and then the others, as text, each with its cell.
    pub fn columns(&self, declared: &[Column], by_position: bool) -> Result<Vec<(Column, usize)>> {
        if by_position && !self.names.is_empty() && declared.len() > self.names.len() {
            let message = format!("it has {} cells a row, and `columns` declares {}", self.names.len(), declared.len());
            return Err(Error::failed(message).with_help("without a header, columns are declared in order"));
        }
        let index = NameIndex::new(&self.names);
        let cell = |(position, column): (usize, &Column)| {
            Ok((column.clone(), if by_position { position } else { self.cell_of(column, &index)? }))
        };
        let mut columns = declared.iter().enumerate().map(cell).collect::<Result<Vec<_>>>()?;
        let declared_cells: HashSet<usize> = columns.iter().map(|(_, cell)| *cell).collect();
        let declared_names: HashSet<&String> = declared.iter().map(|column| &column.name.value).collect();
        let mut seen = HashSet::new();
        for (position, name) in self.names.iter().enumerate() {
            let is_first = seen.insert(name);
            if !declared_cells.contains(&position) && !declared_names.contains(name) {
                let text = Column { name: name.as_str().into(), data_type: DataType::Utf8, from: None, format: None };
                columns.push(if is_first { (text, position) } else { return Err(named_twice(name)) });
            }
        }
        Ok(columns)
    }

    fn cell_of(&self, column: &Column, index: &NameIndex) -> Result<usize> {
        let wanted = column.from.as_deref().unwrap_or(&column.name);
        match *index.find(wanted) {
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
    Error::failed(format!("the header has two columns named `{name}`"))
        .with_help("rename one; if its line is a title or a row, set `csv.header` to the header's line, or to false")
}

//! The cells of a CSV record into columns.

use arrow_schema::DataType;
use tenon_core::saved::{DecimalMark, Unread};
use tenon_core::settings::Column;
use tenon_core::{ColumnBuilder, Context, Error, Result, RowsBuilder, text};

use super::split::{Cell, Dialect};
use crate::input::ENCODING_HELP;
use crate::json::nested;
use crate::options::{CsvOptions, Quoting};
use crate::values::{cut_key, missing_key, mistyped, value_of};

pub struct CellDecoder<'a> {
    /// The kept ones, each with its cell, and whether it is of a key that must be whole.
    pub columns: Vec<(&'a Column, usize, bool)>,
    pub width: usize,
    pub dialect: &'a Dialect,
    pub options: &'a CsvOptions,
    pub mark: DecimalMark,
    pub unquoted: Vec<u8>,
    pub scratch: nested::Scratch,
}

impl CellDecoder<'_> {
    pub fn push(&mut self, record: &[u8], cells: &[Cell], malformed: bool, rows: &mut RowsBuilder) -> Result<()> {
        if malformed || cells.len() != self.width {
            return Err(self.misshapen(cells.len(), malformed));
        }
        simdutf8::basic::from_utf8(record).map_err(|_| not_utf8())?;
        let Self { columns, options, mark, unquoted, scratch, .. } = self;
        for (&(column, cell, is_key), values) in columns.iter().zip(&mut rows.columns) {
            let cell = &cells[cell];
            let data_type = &column.data_type;
            let text = cell.text(record, unquoted);
            let is_text = matches!(data_type, DataType::Utf8 | DataType::Binary);
            let is_null_as =
                |text: &[u8]| text.is_empty() || options.null.as_ref().is_some_and(|null| null.as_bytes() == text);
            let is_null = is_null_as(text) || (!is_text && is_null_as(text.trim_ascii()));
            // Some programs quote every cell, and only text and bytes can be empty without being null.
            if is_null && !(cell.quoted && is_text) {
                if is_key {
                    return Err(missing_key(column));
                }
                values.push_null();
                continue;
            }
            let plain = if data_type.is_numeric() { mark.pointed(text) } else { Some(text) };
            match plain.and_then(|plain| value_of(plain, column, &mut scratch[0])) {
                Some(value) => values.push(value)?,
                None if data_type.is_numeric() => push_number(text, column, mark, values)
                    .map_err(|unread| no_number(unread, text, column, options))?,
                None if data_type.is_nested() => {
                    nested::push_text(text, values, scratch).within(format_args!("column `{}`", column.name))?
                }
                None => return Err(mistyped(text, column)),
            }
            if is_key && values.cut_times() > 0 {
                return Err(cut_key(&column.name));
            }
        }
        rows.end_row();
        Ok(())
    }

    #[cold]
    fn misshapen(&self, cells: usize, malformed: bool) -> Error {
        if malformed {
            return Error::failed("text follows a closing quote").with_help(
                "write a quote inside a quoted cell twice; for a file that is never quoted, set `csv.quote` to none",
            );
        }
        let quotes = match self.dialect.quoting {
            Quoting::WithinLine => {
                "set `csv.quote` to '\"' if quoted cells span lines, or to none if no cell is quoted"
            }
            _ => "quote cells that hold the delimiter",
        };
        Error::failed(format!("the row has {cells} cells, and the header has {}", self.width)).with_help(format!(
            "{quotes}; check `csv.delimiter` and `csv.header`; skip lines that are no rows with `csv.comment` or `csv.footer`"
        ))
    }
}

fn push_number(cell: &[u8], column: &Column, mark: &mut DecimalMark, values: &mut ColumnBuilder) -> Result<(), Unread> {
    let written = str::from_utf8(cell).map_err(|_| Unread::NoNumber)?.trim();
    let plain = mark.respell(written, column.data_type.is_integer())?;
    let mut scratch = Vec::new();
    let value = text::parse(plain.as_bytes(), &column.data_type, &mut scratch);
    value.and_then(|value| values.push(value).ok()).ok_or(Unread::NoNumber)
}

#[cold]
fn no_number(unread: Unread, cell: &[u8], column: &Column, options: &CsvOptions) -> Error {
    let problem = match unread {
        Unread::NoNumber => {
            return mistyped(cell, column).with_help(
                "write the number alone, as in -1234.5, or correct the type in `columns`; name text that means null in \
                 `csv.null`; skip last lines such as totals with `csv.footer`",
            );
        }
        Unread::Doubtful => "could have a decimal mark or a mark between thousands",
        Unread::OtherMark if options.decimal_mark.is_some() => "does not have the decimal mark of `csv.decimal`",
        Unread::OtherMark => "does not have the decimal mark of the other numbers",
    };
    Error::failed(format!("column `{}`: `{}` {problem}", column.name, text::excerpt(cell.trim_ascii())))
        .with_help("name the file's one decimal mark in `csv.decimal`, as in csv: {decimal: \",\"}")
}

#[cold]
pub fn not_utf8() -> Error {
    Error::failed("the text is not UTF-8").with_help(ENCODING_HELP)
}

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema};
use tenon_core::text::{self, TextColumn};
use tenon_core::{Context, Error, Result};

use crate::options::{CsvOptions, HeaderLine, Quoting};

pub struct CsvEncoder {
    delimiter: u8,
    quote: Option<u8>,
    options: CsvOptions,
}

impl CsvEncoder {
    pub fn new(schema: &Schema, default_delimiter: u8, options: &CsvOptions) -> Result<Self> {
        if let Some(nested) = schema.fields().iter().find(|field| field.data_type().is_nested()) {
            return Err(Error::failed(format!("CSV cannot hold the nested column `{}`", nested.name()))
                .with_help("leave it out with `columnFilter`, or write JSON Lines or Parquet"));
        }
        let encoding = options.encoding.as_ref().and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
        if encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8) {
            return Err(Error::failed("CSV is written as UTF-8 only").with_help("remove the sink's `csv.encoding`"));
        }
        if options.comment.is_some() || options.footer > 0 {
            return Err(Error::failed("CSV is written without comments or a footer")
                .with_help("remove the sink's `csv.comment` and `csv.footer`"));
        }
        let quote = match options.quote {
            Some(Quoting::Never) => None,
            Some(Quoting::With(quote)) => Some(quote),
            Some(Quoting::WithinLine) | None => Some(b'"'),
        };
        Ok(Self { delimiter: options.delimiter.unwrap_or(default_delimiter), quote, options: options.clone() })
    }

    pub fn write_header(&self, schema: &Schema, out: &mut Vec<u8>) -> Result<()> {
        if self.options.header != HeaderLine::Absent {
            for field in schema.fields() {
                self.write_cell(field.name().as_bytes(), true, out)?;
                out.push(self.delimiter);
            }
            end_row(out);
        }
        Ok(())
    }

    pub fn write(&self, rows: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let columns = rows.columns().iter().zip(rows.schema_ref().fields()).map(|(array, field)| {
            Ok((array, TextColumn::new(array).within(format_args!("column `{}`", field.name()))?))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut cell = Vec::new();
        for row in 0..rows.num_rows() {
            for (array, column) in &columns {
                if array.is_null(row) {
                    out.extend_from_slice(self.options.null.as_deref().unwrap_or_default().as_bytes());
                } else {
                    cell.clear();
                    column.write(row, &mut cell);
                    if self.options.decimal_mark == Some(',') && array.data_type().is_numeric() {
                        cell.iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
                    }
                    self.write_cell(&cell, *array.data_type() == DataType::Utf8, out)?;
                }
                out.push(self.delimiter);
            }
            end_row(out);
        }
        Ok(())
    }

    fn write_cell(&self, cell: &[u8], is_text: bool, out: &mut Vec<u8>) -> Result<()> {
        let guard = is_text && self.options.escape_formulas && is_formula(cell);
        let looks_null =
            cell.trim_ascii().is_empty() || self.options.null.as_ref().is_some_and(|null| null.as_bytes() == cell);
        let marks = [self.delimiter, self.quote.unwrap_or(self.delimiter), b'\r', b'\n'];
        let has_mark = cell.iter().any(|byte| marks.contains(byte));
        match self.quote {
            Some(quote) if guard || looks_null || has_mark => {
                out.push(quote);
                for &byte in guard.then_some(&b'\'').into_iter().chain(cell) {
                    out.extend_from_slice(&[byte, byte][..1 + usize::from(byte == quote)]);
                }
                out.push(quote);
            }
            None if has_mark => {
                return Err(Error::failed(format!("`{}` holds the delimiter or a line break", text::excerpt(cell)))
                    .with_help("remove the sink's `csv.quote`, so that such cells are quoted"));
            }
            _ => {
                out.extend(guard.then_some(b'\''));
                out.extend_from_slice(cell);
            }
        }
        Ok(())
    }
}

/// A signed number is not one, though an undeclared column holds it as text.
fn is_formula(cell: &[u8]) -> bool {
    match cell.first() {
        Some(b'=' | b'@' | b'\t' | b'\r') => true,
        Some(b'+' | b'-') => text::parse(cell, &DataType::Float64, &mut Vec::new()).is_none(),
        _ => false,
    }
}

/// Puts the line ending in place of the last delimiter.
fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

use std::sync::Arc;

use arrow_schema::{DataType, Schema, SchemaRef};
use tenon_core::settings::{Column, CsvOptions};
use tenon_core::types::TextKind;
use tenon_core::{Batch, Error, Event, Result, RowsBuilder, Shape};

use super::header::{self, Header};
use super::split::{Cell, next_record};
use crate::input::Input;
use crate::reader::{Emit, Reader, Selection, missing_key, mistyped, push_text, schema_of};
use crate::window::Window;

pub struct CsvReader {
    window: Window,
    can_stall: bool,
    header: Header,
    options: CsvOptions,
    schema: SchemaRef,
    /// Each column with the cell that holds it.
    columns: Vec<(Column, usize)>,
}

impl CsvReader {
    pub fn open(
        input: Input,
        delimiter: Option<u8>,
        options: &CsvOptions,
        declared: Option<&[Column]>,
    ) -> Result<Self> {
        let can_stall = input.can_stall();
        let mut window = Window::new(input.into_text(options.encoding.as_deref())?);
        let header = header::read(&mut window, delimiter, options)?;
        if header.names.is_empty() && (declared.is_none() || options.header_line.is_some()) {
            return Err(
                Error::failed("it is empty, without even a header").with_help("write the header, or remove the file")
            );
        }
        let columns = header.columns(declared.unwrap_or_default(), options.header_line.is_none())?;
        let declared = schema_of(declared.unwrap_or_default());
        let undeclared = columns[declared.fields().len()..]
            .iter()
            .map(|(column, _)| Arc::new(TextKind::Untyped.field(&column.name)));
        let schema = Arc::new(Schema::new(Vec::from_iter(declared.fields().iter().cloned().chain(undeclared))));
        Ok(Self { window, can_stall, header, options: options.clone(), schema, columns })
    }
}

impl Reader for CsvReader {
    fn shape(&self) -> Shape {
        Shape::Rows(self.schema.clone())
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let Self { mut window, can_stall, header, options, schema, columns } = *self;
        let kept: Vec<usize> = (0..columns.len()).filter(|&at| selection.keeps(&columns[at].0.name)).collect();
        let mut rows = RowsBuilder::new(Arc::new(schema.project(&kept)?));
        let mut decoder = Decoder {
            columns: kept
                .iter()
                .map(|&at| &columns[at])
                .map(|(column, cell)| (column, *cell, selection.requires(&column.name)))
                .collect(),
            width: header.names.len(),
            options: &options,
            scratch: Default::default(),
        };
        let (mut cells, mut blank_rows) = (Vec::new(), 0);
        while let Some(record) = next_record(&mut window, header.dialect, &mut cells, || {
            if can_stall { flush(&mut rows, emit) } else { Ok(()) }
        })? {
            let text = &window.text()[..record.length];
            if cells.iter().all(|cell| cell.is_blank(text)) {
                blank_rows += 1;
            } else if let Err(error) = decoder.push(text, &cells, record.malformed, &mut rows) {
                rows.discard_row();
                flush(&mut rows, emit)?;
                emit(selection.reject(window.line, text.trim_ascii_end(), error))?;
            } else if rows.is_full() {
                flush(&mut rows, emit)?;
            }
            window.consume(record.length, record.lines);
        }
        flush(&mut rows, emit)?;
        emit(Event::Counted { reason: "empty rows skipped", count: blank_rows })
    }
}

fn flush(rows: &mut RowsBuilder, emit: Emit<'_>) -> Result<()> {
    if rows.is_empty() { Ok(()) } else { emit(Event::Changes(Batch::inserts(rows.finish()?))) }
}

pub fn not_utf8() -> Error {
    Error::failed("the text is not UTF-8").with_help("name its encoding, as in csv: {encoding: windows-1252}")
}

struct Decoder<'a> {
    /// Each with its cell, and whether it must not be null.
    columns: Vec<(&'a Column, usize, bool)>,
    width: usize,
    options: &'a CsvOptions,
    scratch: [Vec<u8>; 3],
}

impl Decoder<'_> {
    fn push(&mut self, record: &[u8], cells: &[Cell], malformed: bool, rows: &mut RowsBuilder) -> Result<()> {
        if malformed {
            return Err(
                Error::failed("text follows a closing quote").with_help("write a quote inside a quoted cell twice")
            );
        }
        if cells.len() != self.width {
            return Err(Error::failed(format!("the row has {} cells, and the header has {}", cells.len(), self.width))
                .with_help("quote cells that hold the delimiter, and check `csv.delimiter` and `csv.header`"));
        }
        simdutf8::basic::from_utf8(record).map_err(|_| not_utf8())?;
        let [unquoted, pointed, scratch] = &mut self.scratch;
        for (&(column, cell, required), values) in self.columns.iter().zip(&mut rows.columns) {
            let (cell, is_text) = (&cells[cell], column.data_type == DataType::Utf8);
            let mut text = cell.text(record, unquoted);
            let is_null = text.is_empty() || self.options.null.as_ref().is_some_and(|null| null.as_bytes() == text);
            // Some programs quote every cell, and only text and bytes can be empty without being null.
            if is_null && !(cell.quoted && (is_text || column.data_type == DataType::Binary)) {
                if required {
                    return Err(missing_key(column));
                }
                values.push_null();
                continue;
            }
            if self.options.decimal_comma && column.data_type.is_numeric() {
                if text.contains(&b'.') {
                    return Err(mistyped(text, column).with_help("with decimal commas, thousands cannot be marked"));
                }
                pointed.clear();
                pointed.extend(text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
                text = pointed;
            }
            push_text(text, column, values, scratch)?;
        }
        rows.end_row();
        Ok(())
    }
}

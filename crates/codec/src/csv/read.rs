use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{DataType, Schema, SchemaRef};
use tenon_core::settings::Column;
use tenon_core::types::TextKind;
use tenon_core::{Batch, Count, Error, Event, Result, RowsBuilder, Shape};

use super::header::{self, Header};
use super::numbers::Numbers;
use super::split::{Cell, next_record};
use super::title::Clues;
use crate::code_page::{Finding, Unlabelled};
use crate::input::Input;
use crate::options::{CsvOptions, HeaderLine};
use crate::reader::{Emit, FileReader, Names, Selection, schema_of, warn_once};
use crate::values::missing_key;
use crate::window::Window;

pub struct CsvReader {
    window: Window,
    can_stall: bool,
    encoding: Finding,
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
        named: &Names,
    ) -> Result<Self> {
        let can_stall = input.can_stall();
        let encoding = Finding::default();
        let mut window = Window::new(match input.into_text(options.encoding.as_deref())? {
            (text, true) => text,
            (bytes, false) => Box::new(Unlabelled { bytes, can_stall, finding: encoding.clone() }),
        });
        let names = |undeclared| header_names(declared.unwrap_or_default(), undeclared);
        let used = names(&named.used);
        let known = names(&named.known);
        let names = if used.is_empty() { &known } else { &used };
        let clues = Clues { names, delimiter: options.delimiter.or(delimiter), can_stall };
        let mut header = header::read(&mut window, options.header, clues, &encoding)?;
        let by_position = options.header == HeaderLine::Absent;
        if !by_position {
            header.respell(&[used, known].concat());
        }
        if header.names.is_empty() && (declared.is_none() || !by_position) {
            return Err(
                Error::failed("it is empty, without even a header").with_help("write the header, or remove the file")
            );
        }
        let columns = header.columns(declared.unwrap_or_default(), by_position)?;
        let declared = schema_of(declared.unwrap_or_default());
        let undeclared = columns[declared.fields().len()..]
            .iter()
            .map(|(column, _)| Arc::new(TextKind::Untyped.field(&column.name)));
        let schema = Arc::new(Schema::new(Vec::from_iter(declared.fields().iter().cloned().chain(undeclared))));
        Ok(Self { window, can_stall, encoding, header, options: options.clone(), schema, columns })
    }
}

/// Each once, and a declared column as its `from`.
fn header_names<'a>(declared: &'a [Column], named: &'a [String]) -> Vec<&'a str> {
    let undeclared = named.iter().filter(|name| !declared.iter().any(|column| column.name.value == **name));
    let declared = declared.iter().map(|column| column.from.as_ref().unwrap_or(&column.name.value));
    let mut seen = HashSet::new();
    declared.chain(undeclared).map(String::as_str).filter(|name| seen.insert(*name)).collect()
}

impl FileReader for CsvReader {
    fn shape(&self) -> Shape {
        Shape::Rows(self.schema.clone())
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let Self { mut window, can_stall, encoding, header, options, schema, columns } = *self;
        let file = &selection.file;
        header.warning.iter().for_each(|warning| warn_once(format!("{file}: {warning}")));
        let mut has_warned = false;
        let mut warn_of_encoding = || {
            if encoding.is_windows_1252() && !std::mem::replace(&mut has_warned, true) {
                warn_once(format!(
                    "{file}: it is not UTF-8, and is read as windows-1252; `csv.encoding` can name the encoding"
                ));
            }
        };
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
            encoding: &encoding,
            numbers: Numbers::new(options.decimal_mark),
            scratch: Default::default(),
        };
        let mut cells = Vec::new();
        let mut blank_rows = 0;
        while let Some(record) = next_record(&mut window, header.dialect, &mut cells, || {
            warn_of_encoding();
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
        warn_of_encoding();
        flush(&mut rows, emit)?;
        emit(Event::Counted { reason: Count::EmptyRows, count: blank_rows })
    }
}

fn flush(rows: &mut RowsBuilder, emit: Emit<'_>) -> Result<()> {
    if rows.is_empty() { Ok(()) } else { emit(Event::Changes(Batch::inserts(rows.finish()?))) }
}

struct Decoder<'a> {
    /// Each with its cell, and whether it must not be null.
    columns: Vec<(&'a Column, usize, bool)>,
    width: usize,
    options: &'a CsvOptions,
    encoding: &'a Finding,
    numbers: Numbers,
    scratch: [Vec<u8>; 2],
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
        simdutf8::basic::from_utf8(record).map_err(|_| self.encoding.not_utf8())?;
        let [unquoted, scratch] = &mut self.scratch;
        for (&(column, cell, required), values) in self.columns.iter().zip(&mut rows.columns) {
            let cell = &cells[cell];
            let is_text = column.data_type == DataType::Utf8;
            let text = cell.text(record, unquoted);
            let is_null = text.is_empty() || self.options.null.as_ref().is_some_and(|null| null.as_bytes() == text);
            // Some programs quote every cell, and only text and bytes can be empty without being null.
            if is_null && !(cell.quoted && (is_text || column.data_type == DataType::Binary)) {
                if required {
                    return Err(missing_key(column));
                }
                values.push_null();
                continue;
            }
            self.numbers.push(text, column, values, scratch)?;
        }
        rows.end_row();
        Ok(())
    }
}

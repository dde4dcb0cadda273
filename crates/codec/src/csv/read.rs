use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use tenon_core::saved::DecimalMark;
use tenon_core::settings::{Column, Format};
use tenon_core::types::TextKind;
use tenon_core::{Batch, Count, Error, Event, Result, RowsBuilder, Shape};

use super::cells::CellDecoder;
use super::footer::WithoutFooter;
use super::header::{self, Header};
use super::sample::{Clues, shown_marks};
use super::split::next_record;
use crate::input::Input;
use crate::options::{CsvOptions, HeaderLine};
use crate::reader::{Emit, FileReader, Selection, emit_count, schema_of, warn_once};
use crate::request::Request;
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
    pub fn open(input: Input, request: Request<'_>) -> Result<Self> {
        let options = &request.options.csv;
        let can_stall = input.can_stall();
        let text = input.into_text(options.encoding.as_deref())?;
        let mut window =
            Window::new(if options.footer > 0 { Box::new(WithoutFooter::new(text, options.footer)) } else { text });

        let mut declared = request.columns.unwrap_or_default().to_vec();
        let [used, known] = [&request.names.used, &request.names.known].map(|names| header_names(&declared, names));
        let are_names_guessed = used.is_empty();
        let mut needed = if are_names_guessed { known.clone() } else { used.clone() };
        let by_position = options.header == HeaderLine::Absent;
        needed.retain(|name| !by_position && request.folders.iter().all(|folder| folder.name != *name));
        let delimiter = options.delimiter.or((request.format == Format::Tsv).then_some(b'\t'));
        let mut header =
            header::read(&mut window, Clues { options, names: &needed, are_names_guessed, delimiter, can_stall })?;
        if !by_position {
            header.respell(&[used, known].concat());
        }
        if header.names.is_empty() && (request.columns.is_none() || !by_position) {
            let help = if options.footer > 0 { "lower `csv.footer`" } else { "write the header, or remove the file" };
            return Err(Error::failed("it is empty, without even a header").with_help(help));
        }
        for folder in request.folders.iter().filter(|folder| !header.names.contains(&folder.name)) {
            declared.retain(|column| !folder.is_read_by(column));
        }
        let columns = header.columns(&declared, by_position)?;
        let undeclared =
            columns[declared.len()..].iter().map(|(column, _)| Arc::new(TextKind::Untyped.field(&column.name)));
        let schema =
            Arc::new(Schema::new(Vec::from_iter(schema_of(&declared).fields().iter().cloned().chain(undeclared))));
        Ok(Self { window, can_stall, header, options: options.clone(), schema, columns })
    }
}

/// Each once, and a declared column as its `from`.
fn header_names<'a>(declared: &'a [Column], named: &'a [String]) -> Vec<&'a str> {
    let own_names: HashSet<&String> = declared.iter().map(|column| &column.name.value).collect();
    let undeclared = named.iter().filter(|name| !own_names.contains(name));
    let declared = declared.iter().map(|column| column.from.as_ref().unwrap_or(&column.name.value));
    let mut seen = HashSet::new();
    declared.chain(undeclared).map(String::as_str).filter(|name| seen.insert(*name)).collect()
}

impl FileReader for CsvReader {
    fn shape(&self) -> Shape {
        Shape::Rows(self.schema.clone())
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let Self { mut window, can_stall, header, options, schema, columns } = *self;
        if let Some(warning) = &header.warning {
            warn_once(format!("{}: {warning}", selection.file));
        }
        let kept: Vec<usize> = (0..columns.len()).filter(|&at| selection.keeps(&columns[at].0.name)).collect();
        let mut rows = RowsBuilder::new(Arc::new(schema.project(&kept)?));
        let kept = kept.iter().map(|&at| &columns[at]);
        let mut decoder = CellDecoder {
            columns: kept.map(|(column, cell)| (column, *cell, selection.requires(&column.name))).collect(),
            width: header.names.len(),
            dialect: &header.dialect,
            options: &options,
            mark: DecimalMark::new(
                options.decimal_mark,
                &shown_marks(&window, &header.dialect, &columns),
                header.dialect.delimiter,
            ),
            unquoted: Vec::new(),
            scratch: Default::default(),
        };
        let mut cells = Vec::new();
        let mut blank_rows = 0;
        let mut comments = header.comments + options.footer as u64;
        while let Some(record) = next_record(&mut window, &header.dialect, &mut cells, || {
            if can_stall { flush(&mut rows, emit) } else { Ok(()) }
        })? {
            let text = &window.text()[..record.length];
            if record.is_comment {
                comments += 1;
            } else if cells.iter().all(|cell| cell.is_blank(text)) {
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
        emit_count(Count::CommentLines, comments, emit)?;
        emit_count(Count::EmptyRows, blank_rows, emit)
    }
}

fn flush(rows: &mut RowsBuilder, emit: Emit<'_>) -> Result<()> {
    emit_count(Count::CutTimes, rows.cut_times(), emit)?;
    if rows.is_empty() { Ok(()) } else { emit(Event::Changes(Batch::inserts(rows.finish()?))) }
}

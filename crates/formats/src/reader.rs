//! What the readers of all formats have in common.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tenon_core::settings::{Column, FileOptions, Format, SourceTable};
use tenon_core::{BadRecord, ColumnBuilder, Error, Event, Result, Shape, Value, text, types};

use crate::csv::CsvReader;
use crate::input::Input;
use crate::json::JsonReader;
use crate::parquet::ParquetReader;

pub type Emit<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// One opened file.
pub trait Reader: Send {
    /// With every column that it has.
    fn shape(&self) -> Shape;

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names the file in the positions of bad records.
    pub file: String,
    /// The columns or members to keep, if not all. They come in the file's order.
    pub only: Option<Vec<String>>,
    pub key: Vec<String>,
    /// Whether a record without its whole key is a bad one.
    pub needs_key: bool,
}

impl Selection {
    pub fn of(table: &SourceTable, needs_key: bool) -> Self {
        let only = table.column_filter.as_ref().map(|kept| kept.iter().map(|name| name.value.clone()).collect());
        Self { file: String::new(), only, key: table.declared_key().unwrap_or_default(), needs_key }
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|kept| kept == name))
    }

    pub fn requires(&self, name: &str) -> bool {
        self.needs_key && self.key.iter().any(|part| part == name)
    }

    pub fn reject(&self, line: u64, bytes: &[u8], error: Error) -> Event {
        Event::Rejected(BadRecord {
            position: format!("{}, line {line}", self.file),
            error,
            bytes: bytes.to_vec(),
            key: None,
            headers: Default::default(),
        })
    }
}

pub fn open(
    input: Input,
    format: Format,
    options: &FileOptions,
    columns: Option<&[Column]>,
) -> Result<Box<dyn Reader>> {
    Ok(match format {
        Format::Json | Format::Debezium => Box::new(JsonReader::new(input, format == Format::Debezium, columns)),
        Format::Csv => Box::new(CsvReader::open(input, None, &options.csv, columns)?),
        Format::Tsv => Box::new(CsvReader::open(input, Some(b'\t'), &options.csv, columns)?),
        Format::Parquet if columns.is_some() => {
            return Err(
                Error::failed("`columns` does not apply to Parquet, which has its own types").with_help("remove it")
            );
        }
        Format::Parquet => Box::new(ParquetReader::open(input)?),
    })
}

/// Names the file in the reader's own errors, and passes on those of `emit` as they are.
pub fn read_all(reader: Box<dyn Reader>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
    let mut emit_failed = false;
    let read = reader.read(selection, &mut |event| emit(event).inspect_err(|_| emit_failed = true));
    read.map_err(|error| if emit_failed { error } else { error.within(&selection.file) })
}

pub fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let fields = columns.into_iter().map(|column| Field::new(&*column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Adds the text of a cell or a JSON value to its column.
#[inline(always)]
pub fn push_text(text: &[u8], column: &Column, values: &mut ColumnBuilder, scratch: &mut Vec<u8>) -> Result<()> {
    let value: Option<Value<'_>> = match column.epoch {
        Some(unit) => text::parse_epoch(text, unit, &column.data_type),
        None => text::parse(text, &column.data_type, scratch),
    };
    values.push(value.ok_or_else(|| mistyped(text, column))?)
}

#[cold]
pub fn mistyped(text: &[u8], column: &Column) -> Error {
    let help = match column.data_type {
        _ if column.epoch.is_some() => "its `format` asks for a count since 1970, to the microsecond",
        DataType::Date32 => {
            "write 2031-03-04, or, for a count of days since 1970 (not a spreadsheet's), declare format: epochDays"
        }
        DataType::Timestamp(_, None) => {
            "write 2031-03-04T09:00:00, or declare timestamptz or a `format` such as epochMillis"
        }
        DataType::Timestamp(..) => "write 2031-03-04T09:00:00Z, or declare timestamp or a `format` such as epochMillis",
        DataType::Decimal128(..) | DataType::Float32 | DataType::Float64 if text.contains(&b',') => {
            "remove marks between thousands; for decimal commas, set csv: {decimal: \",\"}"
        }
        DataType::Decimal128(..) if text.iter().any(u8::is_ascii_alphabetic) => {
            "correct the value; in Debezium, set decimal.handling.mode=string"
        }
        _ => "correct the value, or the type in `columns`",
    };
    let (value, data_type) = (text::excerpt(text), types::name(&column.data_type));
    Error::failed(format!("column `{}`: `{value}` is not a {data_type}", column.name)).with_help(help)
}

#[cold]
pub fn missing_key(column: &Column) -> Error {
    Error::failed(format!("the primary key's column `{}` is null", column.name))
        .with_help("an upsert needs the whole key of every record")
}

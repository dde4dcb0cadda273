//! What a column of the catalog or of a position decodes to.

use arrow_schema::{DataType, Field};
use tenon_core::types::TextKind;
use tenon_core::{Error, Result, types};
use tenon_database::{Definition, SourceColumn};

use crate::column_type::ColumnType;
use crate::ddl::parse_type;
use crate::wire::column_type::*;

impl ColumnType {
    pub fn of(column: &SourceColumn) -> Result<Self> {
        parse_type(&column.declared_type)
            .ok_or_else(|| Error::failed(format!("`{}` is not a type", column.declared_type)))
    }
}

/// This must agree with the fields that `results` gives to the same columns.
pub fn field(column: &SourceColumn) -> Result<Field> {
    Ok(match data_type(column)? {
        DataType::Utf8 if ColumnType::of(column)?.logged_as() == DECIMAL => TextKind::Number.field(&column.name),
        data_type if column.as_text && data_type.is_temporal() => Field::new(&column.name, DataType::Utf8, true),
        data_type if column.as_text && data_type != DataType::Utf8 => {
            let message = format!("`{}` is a {}, which holds all its values", column.name, types::name(&data_type));
            return Err(Error::failed(message).with_help("remove it from `columns`, which is for dates"));
        }
        data_type => Field::new(&column.name, data_type, true),
    })
}

pub fn data_type(column: &SourceColumn) -> Result<DataType> {
    let of = ColumnType::of(column)?;
    Ok(match (of.logged_as(), of.unsigned) {
        (TINY | SHORT | INT24 | YEAR, _) | (LONG, false) => DataType::Int32,
        (BIT, _) if of.size(0) == 64 => types::UNSIGNED_LONG,
        (LONG | TIME2 | BIT, _) | (LONGLONG, false) => DataType::Int64,
        (LONGLONG, true) => types::UNSIGNED_LONG,
        (FLOAT, _) => DataType::Float32,
        (DOUBLE, _) => DataType::Float64,
        (DECIMAL, _) => types::decimal(of.size(0), of.size(1)).unwrap_or(DataType::Utf8),
        (DATE, _) => DataType::Date32,
        (DATETIME2, _) => types::TIMESTAMP,
        (TIMESTAMP2, _) => types::timestamptz(),
        (JSON, _) => DataType::Utf8,
        (NULL, _) => {
            let message = format!("column `{}` has the type {of}, which Tenon does not handle", column.name);
            return Err(Error::failed(message).with_help("leave it out with `columnFilter`"));
        }
        _ if column.charset.is_some() || ["uuid", "inet4", "inet6"].contains(&&*of.base) => DataType::Utf8,
        _ => DataType::Binary,
    })
}

/// The catalog shows a character of four bytes as `?`, so such labels have to come from the log itself.
pub fn has_doubtful_labels(column: &SourceColumn) -> bool {
    column.charset.as_deref() == Some("utf8mb4") && column.declared_type.contains('?')
}

pub fn agree(tracked: &Definition, catalog: &Definition) -> bool {
    let is_same = |(a, b): (&SourceColumn, &SourceColumn)| {
        (&a.name, &a.declared_type, &a.charset) == (&b.name, &b.declared_type, &b.charset)
    };
    tracked.charset == catalog.charset
        && tracked.columns.len() == catalog.columns.len()
        && tracked.columns.iter().zip(&catalog.columns).all(is_same)
}

/// Whether the log's values mean the same under both. Lengths that the log states itself do not matter.
pub fn decode_alike(a: &SourceColumn, b: &SourceColumn) -> bool {
    let essence = |column: &SourceColumn| {
        let of = ColumnType::of(column).ok()?;
        let as_shown = |label: &String| label.replace(|c: char| c.len_utf8() == 4, "?").replace("????", "?");
        let labels = Vec::from_iter(of.labels.iter().map(as_shown));
        Some((of.logged_as(), of.unsigned, labels, data_type(column).ok(), column.charset.clone()))
    };
    essence(a) == essence(b)
}

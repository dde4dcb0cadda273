//! Holds `columns` against a schema.
//!
//! A record is written out as plain JSON by its schema, and its declared columns are then read from that. So a column
//! that asks for the value as it was sent has the meaning taken off its type here.

use arrow_schema::DataType;
use tenon_core::settings::{Column, ColumnFormat};
use tenon_core::{Error, Result, types};

use super::{Meaning, Schema, Type, TypeId, Wire};
use crate::values::pointer_of;

/// Fails with each column that would misread its member of the record.
pub fn reconcile<'a>(schema: &mut Schema, record: TypeId, columns: impl Iterator<Item = &'a Column>) -> Result<()> {
    let mut problems = Vec::new();
    let mut agreed = Vec::new();
    for column in columns {
        let pointer = pointer_of(column);
        let found = pointer.steps().try_fold(record, |parent, step| {
            let parent = schema.required(parent);
            agreed.push((parent, Meaning::Plain));
            match schema.types[parent].wire {
                Wire::Array(child) | Wire::Map(child) => Some(child),
                _ => schema.member(parent, step),
            }
        });
        let Some(at) = found.map(|of| schema.required(of)) else { continue };
        match agreed_meaning(column, &schema.types[at]) {
            Some(meaning) if agreed.iter().any(|(same, other)| *same == at && *other != meaning) => problems.push(
                Error::spec(
                    column.name.span,
                    format!("`{}` reads a member in another way than an earlier column does", column.name),
                )
                .with_help("give each date or time that is read from it a `format`, such as epochMicros"),
            ),
            Some(meaning) => agreed.push((at, meaning)),
            None => problems.push(contradiction(column, &schema.types[at])),
        }
    }
    for (at, meaning) in agreed {
        schema.types[at].set_meaning(meaning);
    }
    Error::all(problems)
}

fn agreed_meaning(column: &Column, own: &Type) -> Option<Meaning> {
    let declared = &column.data_type;
    let scale = if let DataType::Decimal128(_, scale) = declared { i32::from(*scale) } else { 0 };
    let is_alike = |own: &DataType| {
        matches!(
            (own, declared),
            (DataType::Date32, DataType::Date32)
                | (DataType::Date32 | DataType::Timestamp(..), DataType::Timestamp(..))
                | (DataType::Time64(_) | DataType::Int64, DataType::Time64(_))
        )
    };
    if let Some(unit) = own.meaning.unit() {
        let is_alike = own.scalar.as_ref().is_some_and(is_alike);
        return match &column.format {
            Some(format) => (is_alike && *format == ColumnFormat::Epoch(unit)).then_some(Meaning::Plain),
            None if declared.is_integer() => Some(Meaning::Plain),
            None => is_alike.then(|| Meaning::Count(unit, declared.clone())),
        };
    }
    let fits = match (&own.meaning, declared) {
        (Meaning::Decimal { scale: own, .. }, _) if column.format == Some(ColumnFormat::Base64) => scale == *own,
        (Meaning::Decimal { scale: own, .. }, _) if declared.is_numeric() => declared.is_floating() || scale >= *own,
        (Meaning::VariableDecimal, _) if declared.is_numeric() => true,
        (Meaning::Decimal { .. } | Meaning::VariableDecimal, _) => own.scalar.as_ref() == Some(declared),
        (Meaning::Interval, DataType::Int64 | DataType::Time64(_))
        | (
            Meaning::ZonedTimestamp | Meaning::ZonedTime | Meaning::SpacedJson | Meaning::StoredGeometry,
            DataType::Utf8,
        )
        | (Meaning::Bits(_) | Meaning::BitField(_), DataType::Binary) => return Some(Meaning::Plain),
        (Meaning::Plain, _) if own.scalar == Some(DataType::Binary) && declared.is_numeric() => {
            column.format == Some(ColumnFormat::Base64)
        }
        _ => true,
    };
    fits.then(|| own.meaning.clone())
}

fn contradiction(column: &Column, own: &Type) -> Error {
    let name = &column.name;
    let wanted = own.scalar.as_ref().map(types::name).unwrap_or_default();
    let unit = own.meaning.unit().map(|unit| format!(" in epoch{unit:?}")).unwrap_or_default();
    Error::spec(name.span, format!("`columns` contradicts the schema, in which `{name}` is a {wanted}{unit}"))
        .with_help(format!("write {name}: \"{wanted}\", or remove `columns` to have the schema's"))
}

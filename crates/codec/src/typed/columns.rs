//! The columns that schemas give.
//!
//! Partitions deliver old and new schemas in any order, so columns only ever grow: a schema adds those that are new and
//! widens those that it can, and a column that it lacks is null.

use arrow_schema::{DataType, Field, FieldRef};
use tenon_core::types::{self, TextKind};
use tenon_core::{Error, ErrorKind, Result};

use super::{Schema, TypeId, Wire};

/// One for each member of a record. What Tenon has no type for is JSON.
pub fn columns_of(schema: &Schema, record: TypeId) -> Vec<Field> {
    let scalar = |of: TypeId| match &schema.types[schema.required(of)] {
        several if matches!(several.wire, Wire::Union(_)) => Some(DataType::Utf8),
        one => one.scalar.clone(),
    };
    let column = |name: &str, of: TypeId| {
        let own = &schema.types[schema.required(of)];
        match (scalar(of), &own.wire) {
            (Some(DataType::Utf8), _) if own.meaning.is_decimal() => TextKind::Number.field(name),
            (Some(data_type), _) => Field::new(name, data_type, true),
            (_, Wire::Array(items)) if let Some(item) = scalar(*items) => Field::new(name, types::list(item), true),
            _ => TextKind::Json.field(name),
        }
    };
    schema.members(record).iter().map(|member| column(&member.name, member.of)).collect()
}

/// Makes room in `known` for one more column, and returns whether that changed anything.
pub fn grown(known: &mut Vec<FieldRef>, column: &Field) -> Result<bool> {
    let Some(old) = known.iter_mut().find(|old| old.name() == column.name()) else {
        known.push(column.clone().into());
        return Ok(true);
    };
    let is_json = |field: &Field| TextKind::of(field) == Some(TextKind::Json);
    if is_json(old) != is_json(column) || !types::are_compatible(old.data_type(), column.data_type()) {
        let name = |field: &Field| if is_json(field) { "record".to_owned() } else { types::name(field.data_type()) };
        let message =
            format!("the column `{}` is a {} in one schema, and a {} in another", old.name(), name(old), name(column));
        return Err(Error::new(ErrorKind::Spec, message)
            .with_help("declare `columns` with a type that holds both, or leave it out with `columnFilter`"));
    }
    let widens = types::widens(old.data_type(), column.data_type());
    if widens {
        *old = column.clone().into();
    }
    Ok(widens)
}

//! The columns that schemas give.
//!
//! Partitions deliver old and new schemas in any order, so columns only ever grow: a schema adds those that are new and
//! widens those that it can, and a column that it lacks is null.

use arrow_schema::{DataType, Field, FieldRef};
use tenon_core::types::{self, TextKind};
use tenon_core::{Error, ErrorKind, Result};

use super::{Schema, TypeId, Wire};

/// A named type can be used any number of times, so a short schema can stand for a huge column.
const MOST_PARTS: usize = 4096;

/// One for each member of a record. What Tenon has no type for is JSON.
pub fn columns_of(schema: &Schema, record: TypeId) -> Vec<Field> {
    let column = |name: &str, of: TypeId| {
        let mut parts_left = MOST_PARTS;
        match type_of(schema, of, 0, &mut parts_left) {
            Some(DataType::Utf8) if schema.types[schema.required(of)].meaning.is_decimal() => {
                TextKind::Number.field(name)
            }
            Some(data_type) => Field::new(name, data_type, true),
            None => TextKind::Json.field(name),
        }
    };
    schema.members(record).iter().map(|member| column(&member.name, member.of)).collect()
}

/// `None` if a part of it has no type, has no members, or contains itself.
fn type_of(schema: &Schema, of: TypeId, depth: usize, parts_left: &mut usize) -> Option<DataType> {
    let own = &schema.types[schema.required(of)];
    *parts_left = parts_left.checked_sub(1)?;
    let mut part = |of: TypeId| type_of(schema, of, depth + 1, parts_left);
    match &own.wire {
        _ if own.scalar.is_some() => own.scalar.clone(),
        Wire::Union(_) => Some(DataType::Utf8),
        _ if depth == types::MAX_DEPTH => None,
        Wire::Array(items) => part(*items).map(types::list),
        Wire::Map(values) => part(*values).map(|values| types::map(DataType::Utf8, values)),
        Wire::Record(members) if !members.is_empty() => {
            let members = members.iter().map(|member| Some((&member.name, part(member.of)?)));
            members.collect::<Option<Vec<_>>>().map(types::structure)
        }
        _ => None,
    }
}

/// Makes room in `known` for one more column, and returns whether that changed anything.
pub fn grown(known: &mut Vec<FieldRef>, column: &Field) -> Result<bool> {
    let Some(old) = known.iter_mut().find(|old| old.name() == column.name()) else {
        known.push(column.clone().into());
        return Ok(true);
    };
    let is_json = |field: &Field| TextKind::of(field) == Some(TextKind::Json);
    let both = types::merged(old.data_type(), column.data_type()).filter(|_| is_json(old) == is_json(column));
    let Some(both) = both else {
        let name = |field: &Field| if is_json(field) { "record".to_owned() } else { types::name(field.data_type()) };
        let message =
            format!("the column `{}` is a {} in one schema, and a {} in another", old.name(), name(old), name(column));
        return Err(Error::new(ErrorKind::Spec, message)
            .with_help("declare `columns` with a type that holds both, or leave it out with `columnFilter`"));
    };
    let widens = both != *old.data_type();
    if widens {
        *old = column.clone().with_data_type(both).into();
    }
    Ok(widens)
}

//! Changes a column's type in place, so that its files stay valid.

use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use iceberg::spec::{Literal, NestedField, StructType, Type};
use tenon_core::{Result, types};

use crate::failure;
use crate::schema::{check_case, iceberg_type, new_field, stored_type};

/// `to` is what `types::merged` made of the field's type and another. Each part keeps its id.
pub fn widen(field: &mut NestedField, to: &DataType, next_id: &mut dyn FnMut() -> i32) -> Result<()> {
    if stored_type(field)? == *to {
        return Ok(());
    }
    let mut wider = Type::clone(&field.field_type);
    match (&mut wider, to) {
        (Type::List(list), DataType::List(item)) => {
            widen(Arc::make_mut(&mut list.element_field), item.data_type(), next_id)?
        }
        (Type::Map(map), _) if let Some((_, value)) = types::key_and_value(to) => {
            widen(Arc::make_mut(&mut map.value_field), value, next_id)?
        }
        (Type::Struct(stored), DataType::Struct(members)) => *stored = with_members(stored, members, next_id)?,
        (leaf, _) => *leaf = iceberg_type(to, next_id)?,
    }
    for default in [&mut field.initial_default, &mut field.write_default] {
        let json = default.take().map(|value| value.try_into_json(&field.field_type)).transpose();
        *default = json
            .and_then(|json| json.map_or(Ok(None), |json| Literal::try_from_json(json, &wider)))
            .map_err(failure)?;
    }
    *field.field_type = wider;
    Ok(())
}

/// The stored members come first in `members`.
fn with_members(stored: &StructType, members: &Fields, next_id: &mut dyn FnMut() -> i32) -> Result<StructType> {
    check_case(members)?;
    let mut fields = stored.fields().to_vec();
    for (field, member) in fields.iter_mut().zip(members) {
        widen(Arc::make_mut(field), member.data_type(), next_id)?;
    }
    for member in members.iter().skip(fields.len()) {
        fields.push(new_field(member, next_id)?.into());
    }
    Ok(StructType::new(fields))
}

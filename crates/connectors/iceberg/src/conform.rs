//! Brings a column to the type that its table has today.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_cast::cast;
use arrow_schema::{DataType, FieldRef, Fields};
use iceberg::spec::{NestedField, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tenon_core::Result;

use crate::defaults::Rows;

/// `wanted` has the field's shape, under any names. The members of old rows go by their ids, since they may have been
/// renamed, moved, added or dropped. Those of new rows go by their names.
pub fn conform(rows: Rows, column: &ArrayRef, field: &NestedField, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (&*field.field_type, column.data_type(), wanted) {
        (Type::Struct(of), DataType::Struct(_), DataType::Struct(members)) => {
            Arc::new(conform_struct(rows, column.as_struct(), of.fields(), members)?)
        }
        (Type::List(of), DataType::List(_), DataType::List(element)) => {
            let list = column.as_list::<i32>();
            let values = conform(rows, list.values(), &of.element_field, element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, list.nulls().cloned())?)
        }
        (Type::Map(of), DataType::Map(..), DataType::Map(entry, _))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let map = column.as_map();
            let keys = conform(rows, map.keys(), &of.key_field, pair[0].data_type())?;
            let values = conform(rows, map.values(), &of.value_field, pair[1].data_type())?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), false)?)
        }
        _ => cast(column, wanted)?,
    })
}

fn conform_struct(rows: Rows, own: &StructArray, fields: &[Arc<NestedField>], wanted: &Fields) -> Result<StructArray> {
    let members = fields.iter().zip(wanted).map(|(field, wanted)| {
        let id = field.id.to_string();
        let is_it = |member: &FieldRef| match rows {
            Rows::Old => member.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&id),
            Rows::New => *member.name() == field.name,
        };
        match own.fields().iter().position(is_it) {
            Some(at) => conform(rows, own.column(at), field, wanted.data_type()),
            None => rows.filled(field, wanted.data_type(), own.len()),
        }
    });
    let members = members.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(wanted.clone(), members, own.nulls().cloned(), own.len())?)
}

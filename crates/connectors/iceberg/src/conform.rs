//! Brings a stored column to the type that its table has today.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_cast::cast;
use arrow_schema::{DataType, Fields};
use iceberg::spec::{NestedField, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tenon_core::Result;

use crate::defaults::Rows;

/// The members of a struct go by their ids, since they may have been renamed, moved, added or dropped.
pub fn conform(stored: &ArrayRef, field: &NestedField, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (&*field.field_type, stored.data_type(), wanted) {
        (Type::Struct(of), DataType::Struct(_), DataType::Struct(members)) => {
            Arc::new(conform_struct(stored.as_struct(), of.fields(), members)?)
        }
        (Type::List(of), DataType::List(_), DataType::List(element)) => {
            let list = stored.as_list::<i32>();
            let values = conform(list.values(), &of.element_field, element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, list.nulls().cloned())?)
        }
        (Type::Map(of), DataType::Map(..), DataType::Map(entry, _))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let map = stored.as_map();
            let keys = conform(map.keys(), &of.key_field, pair[0].data_type())?;
            let values = conform(map.values(), &of.value_field, pair[1].data_type())?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), false)?)
        }
        _ => cast(stored, wanted)?,
    })
}

fn conform_struct(stored: &StructArray, fields: &[Arc<NestedField>], wanted: &Fields) -> Result<StructArray> {
    let members = fields.iter().zip(wanted).map(|(field, wanted)| {
        let id = field.id.to_string();
        match stored.fields().iter().position(|one| one.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&id)) {
            Some(at) => conform(stored.column(at), field, wanted.data_type()),
            None => Rows::Old.filled(field, wanted.data_type(), stored.len()),
        }
    });
    let members = members.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(wanted.clone(), members, stored.nulls().cloned(), stored.len())?)
}

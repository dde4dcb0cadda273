//! Brings lists, maps and structs to another type of their shape. Arrow's own cast pairs members by their places.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use crate::{Result, types};

/// Converts a column that is not nested, or not as the type is.
pub type Leaf<'a> = &'a mut dyn FnMut(&ArrayRef, &DataType) -> Result<ArrayRef>;

/// Members go by name, and one that the column lacks is null. A map and a list of its entries can become each other.
pub fn convert(column: &ArrayRef, to: &DataType, leaf: Leaf<'_>) -> Result<ArrayRef> {
    let nulls = || column.nulls().cloned();
    Ok(match to {
        _ if column.data_type() == to => column.clone(),
        DataType::Struct(wanted) if let Some(own) = column.as_struct_opt() => {
            let members = wanted.iter().enumerate().map(|(at, member)| {
                let is_in_place = own.fields().get(at).is_some_and(|field| field.name() == member.name());
                match if is_in_place { Some(own.column(at)) } else { own.column_by_name(member.name()) } {
                    Some(values) => convert(values, member.data_type(), leaf),
                    None => Ok(new_null_array(member.data_type(), own.len())),
                }
            });
            let members = members.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(wanted.clone(), members, nulls(), own.len())?)
        }
        DataType::List(item) if let Some((offsets, items)) = items_of(column)? => {
            Arc::new(ListArray::try_new(item.clone(), offsets, convert(&items, item.data_type(), leaf)?, nulls())?)
        }
        DataType::Map(entry, _) if let Some((offsets, items)) = items_of(column)? => {
            match convert(&items, entry.data_type(), leaf)?.as_struct_opt() {
                Some(entries) => Arc::new(MapArray::try_new(entry.clone(), offsets, entries.clone(), nulls(), false)?),
                None => leaf(column, to)?,
            }
        }
        _ => leaf(column, to)?,
    })
}

/// Of a list or a map. A map's entries get Tenon's names, since each writer has its own.
pub fn items_of(column: &ArrayRef) -> Result<Option<(OffsetBuffer<i32>, ArrayRef)>> {
    let Some(map) = column.as_map_opt() else {
        return Ok(column.as_list_opt().map(|list| (list.offsets().clone(), list.values().clone())));
    };
    let entries = StructArray::try_from(vec![("key", map.keys().clone()), ("value", map.values().clone())])?;
    Ok(Some((map.offsets().clone(), Arc::new(entries))))
}

/// With a list of entries for each map, for Arrow's row format, which has none.
pub fn without_maps(of: &DataType) -> DataType {
    match (of, types::key_and_value(of)) {
        (_, Some((key, value))) => {
            types::list(types::structure([("key", without_maps(key)), ("value", without_maps(value))]))
        }
        (DataType::List(item), _) => types::list(without_maps(item.data_type())),
        (DataType::Struct(members), _) => {
            types::structure(members.iter().map(|member| (member.name(), without_maps(member.data_type()))))
        }
        _ => of.clone(),
    }
}

//! The values of a column that a file or the pipeline lacks.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    ListArray, MapArray, StringArray, StructArray, UInt32Array, new_empty_array, new_null_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::concat::concat;
use arrow_select::take::take;
use iceberg::spec::{Literal, NestedField, PrimitiveLiteral, Type};
use tenon_core::{Error, Result};

/// A column has one default for the rows that were there before it, and another for those written since.
#[derive(Clone, Copy)]
pub enum Rows {
    Old,
    New,
}

impl Rows {
    pub fn filled(self, field: &NestedField, wanted: &DataType, count: usize) -> Result<ArrayRef> {
        match self.default_of(field) {
            None => Ok(new_null_array(wanted, count)),
            default => Ok(take(&self.one(default, field, wanted)?, &UInt32Array::from_value(0, count), None)?),
        }
    }

    fn default_of(self, field: &NestedField) -> Option<&Literal> {
        match self {
            Self::Old => field.initial_default.as_ref(),
            Self::New => field.write_default.as_ref(),
        }
    }

    /// An array of just this value.
    fn one(self, value: Option<&Literal>, field: &NestedField, wanted: &DataType) -> Result<ArrayRef> {
        let unfit =
            || Error::failed(format!("the default of `{}` is not of its type", field.name)).with_help("remove it");
        let all = |values: Vec<Option<&Literal>>, field: &NestedField, wanted: &DataType| {
            let arrays = values.into_iter().map(|value| self.one(value, field, wanted));
            let arrays = arrays.chain([Ok(new_empty_array(wanted))]).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
        };
        Ok(match (value, &*field.field_type, wanted) {
            (None, ..) => new_null_array(wanted, 1),
            (Some(Literal::Primitive(value)), ..) => cast(&single(value, wanted).ok_or_else(unfit)?, wanted)?,
            (Some(Literal::Struct(values)), Type::Struct(of), DataType::Struct(members)) => {
                let arrays = of.fields().iter().zip(members).zip(values.iter()).map(|((field, member), value)| {
                    self.one(value.or(self.default_of(field)), field, member.data_type())
                });
                Arc::new(StructArray::try_new_with_length(members.clone(), arrays.collect::<Result<_>>()?, None, 1)?)
            }
            (Some(Literal::List(values)), Type::List(of), DataType::List(element)) => {
                let values = all(values.iter().map(Option::as_ref).collect(), &of.element_field, element.data_type())?;
                Arc::new(ListArray::try_new(element.clone(), OffsetBuffer::from_lengths([values.len()]), values, None)?)
            }
            (Some(Literal::Map(map)), Type::Map(of), DataType::Map(entry, _))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                let pairs = Vec::from_iter(map.clone());
                let keys = all(pairs.iter().map(|(key, _)| Some(key)).collect(), &of.key_field, pair[0].data_type())?;
                let values =
                    all(pairs.iter().map(|(_, value)| value.as_ref()).collect(), &of.value_field, pair[1].data_type())?;
                let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    OffsetBuffer::from_lengths([pairs.len()]),
                    entries,
                    None,
                    false,
                )?)
            }
            _ => return Err(unfit()),
        })
    }
}

fn single(value: &PrimitiveLiteral, wanted: &DataType) -> Option<ArrayRef> {
    Some(match value {
        PrimitiveLiteral::Boolean(flag) => Arc::new(BooleanArray::from(vec![*flag])),
        PrimitiveLiteral::Int(number) => Arc::new(Int32Array::from(vec![*number])),
        PrimitiveLiteral::Long(number) => Arc::new(Int64Array::from(vec![*number])),
        PrimitiveLiteral::Float(number) => Arc::new(Float32Array::from(vec![number.0])),
        PrimitiveLiteral::Double(number) => Arc::new(Float64Array::from(vec![number.0])),
        PrimitiveLiteral::String(text) => Arc::new(StringArray::from(vec![text.as_str()])),
        PrimitiveLiteral::Binary(bytes) => Arc::new(BinaryArray::from_vec(vec![bytes])),
        PrimitiveLiteral::UInt128(uuid) => Arc::new(BinaryArray::from_vec(vec![&uuid.to_be_bytes()])),
        PrimitiveLiteral::Int128(unscaled) if matches!(wanted, DataType::Decimal128(..)) => {
            Arc::new(Decimal128Array::from(vec![*unscaled]).with_data_type(wanted.clone()))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::arrow_field;

    #[test]
    fn a_default_of_any_type_fills_every_row() {
        let list = json!({"type": "list", "element-id": 2, "element": "int", "element-required": false});
        let map = json!({"type": "map", "key-id": 2, "key": "string", "value-id": 3, "value": "long", "value-required": true});
        let member = json!({"id": 2, "name": "a", "required": false, "type": "int", "write-default": 7});
        for (of, default, text) in [
            (json!("date"), json!("2024-02-29"), "2024-02-29"),
            (json!("decimal(5,2)"), json!("-1.50"), "-1.50"),
            (list.clone(), json!([]), "[]"),
            (list, json!([1, null]), "[1,null]"),
            (map, json!({"keys": ["k"], "values": [5]}), r#"{"k":5}"#),
            (json!({"type": "struct", "fields": [member]}), json!({}), r#"{"a":7}"#),
        ] {
            let field = json!({"id": 1, "name": "c", "required": false, "type": of, "write-default": default});
            let field: NestedField = serde_json::from_value(field).unwrap();
            let wanted = arrow_field(&field).unwrap().data_type().clone();
            assert_eq!(tenon_core::text::cell(&Rows::New.filled(&field, &wanted, 3).unwrap(), 2), text);
            assert_eq!(Rows::Old.filled(&field, &wanted, 3).unwrap().null_count(), 3);
        }
    }
}

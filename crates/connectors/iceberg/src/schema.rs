//! Between Tenon's columns and a table's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use iceberg::spec::{ListType, NestedField, PrimitiveType, Schema, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tenon_core::{Error, ErrorKind, Result, types};

/// Tenon's names for types are Iceberg's. A list takes the id of its element from `next_id`.
pub fn iceberg_type(column: &Field, next_id: impl FnOnce() -> i32) -> Result<Type> {
    let primitive = |of: &DataType| {
        serde_json::from_value::<PrimitiveType>(types::name(of).into()).map(Type::Primitive).map_err(|_| {
            let name = column.name();
            let of = types::name(column.data_type());
            Error::new(ErrorKind::Spec, format!("column `{name}` is a {of}, which Tenon does not write to Iceberg"))
                .with_help("leave it out with `columnFilter` or `select`")
        })
    };
    match column.data_type() {
        DataType::List(item) => {
            let element = NestedField::list_element(next_id(), primitive(item.data_type())?, false);
            Ok(Type::List(ListType::new(element.into())))
        }
        other => primitive(other),
    }
}

/// As it is written to Parquet.
pub fn arrow_field(field: &NestedField) -> Result<Field> {
    let data_type = match &*field.field_type {
        Type::List(list) if list.element_field.field_type.is_primitive() => {
            DataType::List(arrow_field(&list.element_field)?.into())
        }
        other => types::parse(&other.to_string())
            .map_err(|_| Error::failed(format!("column `{}` is a {other}, which Tenon does not handle", field.name)))?,
    };
    let mut metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    // Without it, Parquet has only sixteen bytes.
    metadata.extend((data_type == types::UUID).then(|| ("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())));
    Ok(Field::new(escaped(&field.name, char::is_alphanumeric), data_type, !field.required).with_metadata(metadata))
}

/// Some of a table's columns, as they are written to Parquet and read from it.
#[derive(Clone)]
pub struct Columns {
    pub fields: Vec<Arc<NestedField>>,
    pub parquet: SchemaRef,
}

impl Columns {
    pub fn new(fields: Vec<Arc<NestedField>>) -> Result<Self> {
        let parquet = fields.iter().map(|field| arrow_field(field));
        Ok(Self { parquet: Arc::new(ArrowSchema::new(parquet.collect::<Result<Vec<_>>>()?)), fields })
    }

    pub fn named<'a>(schema: &Schema, names: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let find = |name: &String| {
            let found = schema.as_struct().fields().iter().find(|field| field.name == *name);
            found.cloned().ok_or_else(|| Error::transient(format!("it has lost the column `{name}`")))
        };
        Self::new(names.into_iter().map(find).collect::<Result<_>>()?)
    }

    /// A row's id, and the sequence number of its last change.
    pub fn lineage() -> [Arc<NestedField>; 2] {
        let fields = [(i32::MAX - 107, "_row_id"), (i32::MAX - 108, "_last_updated_sequence_number")];
        fields.map(|(id, name)| Arc::new(NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long))))
    }

    pub fn position_deletes() -> Result<Self> {
        let field = |id, name, of| Arc::new(NestedField::required(id, name, Type::Primitive(of)));
        Self::new(vec![
            field(i32::MAX - 101, "file_path", PrimitiveType::String),
            field(i32::MAX - 102, "pos", PrimitiveType::Long),
        ])
    }
}

/// As Iceberg's own writers spell it. Readers go by field id, but some take a dot for nesting all the same.
pub fn escaped(name: &str, is_plain: fn(char) -> bool) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if is_plain(c) || c == '_' => c.to_string(),
        _ => format!("_x{:X}", c as u32),
    };
    name.char_indices().map(escape).collect()
}

//! Between Tenon's columns and a table's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema as ArrowSchema, SchemaRef, TimeUnit};
use iceberg::spec::{ListType, MapType, NestedField, PrimitiveType, Schema, StructType, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tenon_core::{Context, Error, ErrorKind, Result, types};

use crate::opaque;

/// Tenon's names for types are Iceberg's. The parts of a nested type take their ids from `next_id`.
pub fn iceberg_type(of: &DataType, next_id: &mut dyn FnMut() -> i32) -> Result<Type> {
    Ok(match (of, types::key_and_value(of)) {
        (_, Some((key, value))) => {
            let key = NestedField::map_key_element(next_id(), iceberg_type(key, next_id)?);
            let value = NestedField::map_value_element(next_id(), iceberg_type(value, next_id)?, false);
            Type::Map(MapType::new(key.into(), value.into()))
        }
        (DataType::List(item), _) => {
            let element = NestedField::list_element(next_id(), iceberg_type(item.data_type(), next_id)?, false);
            Type::List(ListType::new(element.into()))
        }
        (DataType::Struct(members), _) => {
            check_case(members)?;
            let members = members.iter().map(|member| new_field(member, next_id).map(Arc::new));
            Type::Struct(StructType::new(members.collect::<Result<_>>()?))
        }
        _ => Type::Primitive(serde_json::from_value(types::name(of).into()).map_err(|_| {
            Error::new(ErrorKind::Spec, format!("Tenon does not write a {} to Iceberg", types::name(of)))
                .with_help("leave it out with `columnFilter` or `select`")
        })?),
    })
}

/// Most engines would take two members that differ only in case for one.
pub fn check_case(members: &Fields) -> Result<()> {
    let mut seen = HashMap::new();
    for name in members.iter().map(|member| member.name()) {
        if let Some(twin) = seen.insert(name.to_lowercase(), name) {
            return Err(Error::failed(format!(
                "it would have the members `{twin}` and `{name}`, which differ only in case"
            ))
            .with_help("give them one spelling, or two names"));
        }
    }
    Ok(())
}

pub fn new_field(column: &Field, next_id: &mut dyn FnMut() -> i32) -> Result<NestedField> {
    let id = next_id();
    let of = iceberg_type(column.data_type(), next_id).within(format_args!("column `{}`", column.name()))?;
    Ok(NestedField::optional(id, column.name(), of))
}

/// As the pipeline would have it: optional throughout, and with no ids.
pub fn stored_type(field: &NestedField) -> Result<DataType> {
    Ok(types::with_leaves(arrow_field(field)?.data_type(), &mut DataType::clone))
}

/// As it is written to Parquet. Fails for a type that Tenon can only leave alone, such as `variant`.
pub fn arrow_field(field: &NestedField) -> Result<Field> {
    // Members keep their own names, since pyiceberg goes by those in deeper levels.
    let column = stored_field(field).ok_or_else(|| {
        let of = opaque::type_name(field);
        Error::failed(format!("column `{}` is a {of}, which Tenon does not read or write", field.name))
    })?;
    Ok(column.with_name(escaped(&field.name, char::is_alphanumeric)))
}

fn stored_field(field: &NestedField) -> Option<Field> {
    let data_type = match &*field.field_type {
        Type::List(list) => DataType::List(stored_field(&list.element_field)?.into()),
        Type::Struct(of) => {
            DataType::Struct(of.fields().iter().map(|field| stored_field(field)).collect::<Option<_>>()?)
        }
        Type::Map(map) => {
            let entry = DataType::Struct(vec![stored_field(&map.key_field)?, stored_field(&map.value_field)?].into());
            DataType::Map(Field::new("key_value", entry, false).into(), false)
        }
        Type::Primitive(PrimitiveType::TimestampNs) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Type::Primitive(PrimitiveType::TimestamptzNs) => {
            DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into()))
        }
        Type::Primitive(PrimitiveType::Fixed(bytes)) => DataType::FixedSizeBinary(i32::try_from(*bytes).ok()?),
        Type::Primitive(other) => types::parse(&other.to_string()).ok()?,
        Type::Variant(_) => return None,
    };
    let mut metadata = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    // Without it, Parquet has only sixteen bytes.
    let is_uuid = *field.field_type == Type::Primitive(PrimitiveType::Uuid);
    metadata.extend(is_uuid.then(|| ("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())));
    Some(Field::new(&field.name, data_type, !field.required).with_metadata(metadata))
}

pub fn is_handled(field: &NestedField) -> bool {
    stored_field(field).is_some()
}

/// The column of this name, or else the one whose name differs only in case. Most engines would take the two for one.
pub fn find<'a>(schema: &'a Schema, name: &str) -> Option<&'a Arc<NestedField>> {
    let columns = schema.as_struct();
    let lower = name.to_lowercase();
    columns.field_by_name(name).or_else(|| columns.fields().iter().find(|field| field.name.to_lowercase() == lower))
}

/// By field id, which of these names each column has.
pub fn spellings<'a>(schema: &Schema, names: impl IntoIterator<Item = &'a String>) -> HashMap<i32, &'a String> {
    let mut spellings = HashMap::new();
    for (field, name) in names.into_iter().filter_map(|name| Some((find(schema, name)?, name))) {
        if field.name == *name || !spellings.contains_key(&field.id) {
            spellings.insert(field.id, name);
        }
    }
    spellings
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
        let column = |name: &String| {
            find(schema, name).cloned().ok_or_else(|| Error::transient(format!("it has lost the column `{name}`")))
        };
        Self::new(names.into_iter().map(column).collect::<Result<_>>()?)
    }

    /// Followed by the table's other columns that have a default. If a file lacked those, readers would give its rows
    /// the default for old rows.
    pub fn with_defaulted(mut self, schema: &Schema) -> Result<Self> {
        let has_default = |field: &&Arc<NestedField>| field.write_default.is_some() || field.initial_default.is_some();
        let mut defaulted = Vec::from_iter(schema.as_struct().fields().iter().filter(has_default).cloned());
        defaulted.retain(|field| self.fields.iter().all(|own| own.id != field.id));
        self.fields.extend(defaulted);
        Self::new(self.fields)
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

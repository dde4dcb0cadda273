//! Between Tenon's columns and a table's.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use iceberg::spec::{NestedField, PrimitiveType, Schema, TableMetadata, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tenon_core::{Error, ErrorKind, Result, types};

use crate::failure;

/// Tenon's names for types are Iceberg's.
fn iceberg_type(field: &Field) -> Result<Type> {
    let name = types::name(field.data_type());
    serde_json::from_value::<PrimitiveType>(name.as_str().into()).map(Type::Primitive).map_err(|_| {
        Error::new(
            ErrorKind::Spec,
            format!("column `{}` is a {name}, which Tenon does not write to Iceberg", field.name()),
        )
        .with_help("leave it out with `columnFilter` or `select`")
    })
}

pub fn arrow_type(field: &NestedField) -> Result<DataType> {
    types::parse(&field.field_type.to_string()).map_err(|_| {
        Error::failed(format!("column `{}` is a {}, which Tenon does not handle", field.name, field.field_type))
    })
}

/// Only the key is required, since a delete or a miss may leave any other column null.
pub fn for_new_table(columns: &ArrowSchema, key: &[String]) -> Result<Schema> {
    let fields = (1..).zip(columns.fields()).map(|(id, field)| {
        Ok(Arc::new(NestedField::new(id, field.name(), iceberg_type(field)?, key.contains(field.name()))))
    });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let identifiers: Vec<i32> = fields.iter().filter(|field| field.required).map(|field| field.id).collect();
    Schema::builder().with_fields(fields).with_identifier_field_ids(identifiers).build().map_err(failure)
}

fn widens(from: &Type, to: &Type) -> bool {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    match (from.as_primitive_type(), to.as_primitive_type()) {
        (Some(Int), Some(Long)) | (Some(Float), Some(Double)) => true,
        (Some(Decimal { precision, scale }), Some(Decimal { precision: wider, scale: same })) => {
            precision < wider && scale == same
        }
        _ => false,
    }
}

/// The schema that the table needs to take these columns, unless it has it. None is ever dropped.
pub fn evolve(metadata: &TableMetadata, columns: &ArrowSchema) -> Result<Option<Schema>> {
    let current = metadata.current_schema();
    let (mut fields, mut last_id) = (current.as_struct().fields().to_vec(), metadata.last_column_id());
    let help = "alter the table, or choose another target";
    if let Some(field) = fields.iter().find(|field| field.required && columns.column_with_name(&field.name).is_none()) {
        return Err(
            Error::failed(format!("it requires the column `{}`, which the pipeline lacks", field.name)).with_help(help)
        );
    }
    for column in columns.fields() {
        let ours = iceberg_type(column)?;
        match fields.iter_mut().find(|field| field.name == *column.name()) {
            Some(field) if *field.field_type == ours || widens(&ours, &field.field_type) => {}
            Some(field) if widens(&field.field_type, &ours) => *Arc::make_mut(field).field_type = ours,
            Some(field) => {
                let message =
                    format!("its column `{}` is a {}, and the pipeline's is a {ours}", field.name, field.field_type);
                return Err(Error::failed(message).with_help(help));
            }
            None => {
                last_id += 1;
                fields.push(Arc::new(NestedField::optional(last_id, column.name(), ours)));
            }
        }
    }
    if fields == current.as_struct().fields() {
        return Ok(None);
    }
    let next_id = metadata.schemas_iter().map(|schema| schema.schema_id() + 1).max().unwrap_or(0);
    let evolved = Schema::builder()
        .with_schema_id(next_id)
        .with_fields(fields)
        .with_identifier_field_ids(current.identifier_field_ids());
    evolved.build().map(Some).map_err(failure)
}

/// Some of a table's columns, as they are written to Parquet and read from it.
#[derive(Clone)]
pub struct Columns {
    pub fields: Vec<Arc<NestedField>>,
    pub parquet: SchemaRef,
}

impl Columns {
    pub fn new(fields: Vec<Arc<NestedField>>) -> Result<Self> {
        let parquet = fields.iter().map(|field| {
            let id = [(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())];
            Ok(Field::new(parquet_name(&field.name), arrow_type(field)?, !field.required).with_metadata(id.into()))
        });
        Ok(Self { parquet: Arc::new(ArrowSchema::new(parquet.collect::<Result<Vec<_>>>()?)), fields })
    }

    pub fn named<'a>(schema: &Schema, names: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let find = |name: &String| {
            let found = schema.as_struct().fields().iter().find(|field| field.name == *name);
            found.cloned().ok_or_else(|| Error::transient(format!("it has lost the column `{name}`")))
        };
        Self::new(names.into_iter().map(find).collect::<Result<_>>()?)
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
fn parquet_name(name: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '0'..='9' if at == 0 => format!("_{c}"),
        _ if c.is_alphanumeric() || c == '_' => c.to_string(),
        _ => format!("_x{:X}", c as u32),
    };
    name.char_indices().map(escape).collect()
}

//! Changes to a table's schema. They are gathered here and stored by the commit that has the rows which need them,
//! so the schema always stands at the position.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema as ArrowSchema};
use iceberg::TableUpdate;
use iceberg::spec::{NestedField, Schema, SchemaRef, TableMetadata, Type};
use tenon_core::settings::WriteMode;
use tenon_core::{Error, RESYNC, Reshape, Result, types};

use crate::failure;
use crate::schema::{arrow_field, iceberg_type};

pub fn for_new_table(columns: &ArrowSchema, key: &[String]) -> Result<Schema> {
    let empty = Arc::new(Schema::builder().build().map_err(failure)?);
    let mut evolution = Evolution::new(Vec::new(), empty, 0);
    evolution.start_afresh(columns, key)?;
    Ok(Schema::clone(&evolution.current))
}

pub struct Evolution {
    /// The table's schemas, and after them those that are not stored yet.
    schemas: Vec<SchemaRef>,
    stored: usize,
    stored_id: i32,
    current: SchemaRef,
    /// The fields of the next schema.
    fields: Vec<NestedField>,
    last_id: i32,
}

impl Evolution {
    pub fn of(metadata: &TableMetadata) -> Self {
        Self::new(
            metadata.schemas_iter().cloned().collect(),
            metadata.current_schema().clone(),
            metadata.last_column_id(),
        )
    }

    fn new(schemas: Vec<SchemaRef>, current: SchemaRef, last_id: i32) -> Self {
        let fields = current.as_struct().fields().iter().map(|field| NestedField::clone(field)).collect();
        Self { stored: schemas.len(), stored_id: current.schema_id(), schemas, current, fields, last_id }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.current
    }

    pub fn is_pending(&self) -> bool {
        self.schemas.len() > self.stored || self.current.schema_id() != self.stored_id
    }

    /// Every schema on the way is stored, so that an id which a file has used is never given out again.
    pub fn updates(&self) -> Vec<TableUpdate> {
        let added =
            self.schemas[self.stored..].iter().map(|schema| TableUpdate::AddSchema { schema: Schema::clone(schema) });
        let is_last_added = self.schemas[self.stored..].last().is_some_and(|last| Arc::ptr_eq(last, &self.current));
        let schema_id = if is_last_added { -1 } else { self.current.schema_id() };
        added.chain(self.is_pending().then_some(TableUpdate::SetCurrentSchema { schema_id })).collect()
    }

    /// An append target is a history, so it keeps a column that the source has dropped.
    pub fn follow(&mut self, change: &Reshape, mode: WriteMode) -> Result<()> {
        let new_name = |name: &str| change.renamed.iter().find(|(from, _)| from == name).map(|(_, to)| to.clone());
        // After a rollback the schema is ahead of the position, and a rename may have been made already.
        let is_there = |name: &str| self.current.as_struct().field_by_name(name).is_some();
        let is_taken = |name: &String| {
            change.added.contains(name) || change.renamed.iter().any(|(from, to)| to == name && is_there(from))
        };
        self.fields.retain_mut(|field| {
            match (new_name(&field.name), mode) {
                (Some(name), _) => field.name = name,
                (None, WriteMode::Upsert) => return !change.dropped.contains(&field.name) && !is_taken(&field.name),
                (None, WriteMode::Append) if is_taken(&field.name) => {
                    field.name = format!("{}_dropped_{}", field.name, field.id)
                }
                (None, WriteMode::Append) => {}
            }
            true
        });
        self.accept(change.schema.fields())?;
        self.check_required(&change.schema)?;
        self.finish(self.current.identifier_field_ids().collect())
    }

    /// For a table whose rows all go. Only the key is required, since a delete or a miss may leave any other column null.
    pub fn start_afresh(&mut self, columns: &ArrowSchema, key: &[String]) -> Result<()> {
        self.fields.retain(|field| {
            let is_same =
                |column: &Field| stored_type(field).is_ok_and(|stored| stored.equals_datatype(column.data_type()));
            columns.field_with_name(&field.name).is_ok_and(is_same)
        });
        self.accept(columns.fields())?;
        self.fields.sort_by_key(|field| columns.index_of(&field.name).ok());
        self.fields.iter_mut().for_each(|field| field.required = key.contains(&field.name));
        self.finish(self.fields.iter().filter(|field| field.required).map(|field| field.id).collect())
    }

    /// Adds or widens what these columns need.
    pub fn accept(&mut self, columns: &[FieldRef]) -> Result<()> {
        for column in columns {
            let Some(field) = self.fields.iter_mut().find(|field| field.name == *column.name()) else {
                let id = self.next_id();
                let of = iceberg_type(column, || self.next_id())?;
                self.fields.push(NestedField::optional(id, column.name(), of));
                continue;
            };
            let (stored, ours) = (stored_type(field)?, column.data_type());
            if types::widens(&stored, ours) {
                let element = if let Type::List(list) = &*field.field_type { list.element_field.id } else { 0 };
                *field.field_type = iceberg_type(column, || element)?;
            } else if !stored.equals_datatype(ours) && !types::widens(ours, &stored) {
                let (name, stored, ours) = (&field.name, types::name(&stored), types::name(ours));
                return Err(Error::failed(format!(
                    "its column `{name}` is a {stored}, and the pipeline's is a {ours}"
                ))
                .with_help(format!("restore the type, or {RESYNC}")));
            }
        }
        Ok(())
    }

    pub fn check_required(&self, columns: &ArrowSchema) -> Result<()> {
        match self.fields.iter().find(|field| field.required && columns.column_with_name(&field.name).is_none()) {
            None => Ok(()),
            Some(field) => {
                Err(Error::failed(format!("it requires the column `{}`, which the pipeline lacks", field.name))
                    .with_help("alter the table, or choose another target"))
            }
        }
    }

    fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    /// Catalogs keep one id for equal schemas, so an earlier one is taken up again.
    fn finish(&mut self, identifiers: Vec<i32>) -> Result<()> {
        let id = self.schemas.iter().map(|schema| schema.schema_id() + 1).max().unwrap_or(0);
        let schema = Schema::builder().with_schema_id(id).with_identifier_field_ids(identifiers);
        let schema = schema.with_fields(self.fields.iter().cloned().map(Arc::new)).build().map_err(failure)?;
        let key = |schema: &Schema| std::collections::BTreeSet::from_iter(schema.identifier_field_ids());
        let is_equal = |known: &&SchemaRef| known.as_struct() == schema.as_struct() && key(known) == key(&schema);
        let known = std::iter::once(&self.current).chain(&self.schemas).find(is_equal).cloned();
        self.current = known.unwrap_or_else(|| self.schemas.push_mut(Arc::new(schema)).clone());
        Ok(())
    }
}

fn stored_type(field: &NestedField) -> Result<DataType> {
    Ok(match arrow_field(field)?.data_type() {
        DataType::List(element) => types::list(element.data_type().clone()),
        other => other.clone(),
    })
}

//! Adds the columns that a file's folders give. A file's own column of that name wins.

use std::sync::Arc;

use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use tenon_core::json::{self, DocumentsBuilder, Pointer};
use tenon_core::settings::Column;
use tenon_core::types::TextKind;
use tenon_core::{ColumnBuilder, Data, Detail, Event, Result, Shape};

use crate::reader::{Emit, FileReader, Selection};
use crate::request::FolderColumn;
use crate::values::{mistyped, value_of};

pub struct WithFolders {
    reader: Box<dyn FileReader>,
    folders: Vec<FolderColumn>,
    /// Those that the reader does not give.
    added: Vec<Added>,
}

struct Added {
    field: FieldRef,
    column: Column,
    folder: FolderColumn,
}

impl WithFolders {
    pub fn new(reader: Box<dyn FileReader>, folders: &[FolderColumn], declared: &[Column]) -> Self {
        let own = reader.shape();
        let added = folders.iter().map(|folder| {
            let name = folder.name.as_str();
            let (field, column) = match declared.iter().find(|column| folder.is_read_by(column)) {
                Some(column) => (Field::new(&*column.name, column.data_type.clone(), true), column.clone()),
                None => (
                    TextKind::Untyped.field(name),
                    Column { name: name.into(), data_type: DataType::Utf8, from: None, format: None },
                ),
            };
            Added { field: field.into(), column, folder: folder.clone() }
        });
        // Most engines take names that differ only in case for one.
        let own = Vec::from_iter(
            own.columns().into_iter().flat_map(|own| own.fields()).map(|field| field.name().to_lowercase()),
        );
        let added = added.filter(|added| !own.contains(&added.field.name().to_lowercase())).collect();
        Self { reader, folders: folders.to_vec(), added }
    }
}

impl FileReader for WithFolders {
    fn shape(&self) -> Shape {
        let Shape::Rows(own) = self.reader.shape() else { return Shape::Documents };
        let added = self.added.iter().map(|added| &added.field);
        Shape::Rows(Schema::new(Vec::from_iter(own.fields().iter().chain(added).cloned())).into())
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let Self { reader, folders, mut added } = *self;
        added.retain(|added| selection.keeps(added.field.name()));
        reader.read(&Selection { folders, ..selection.clone() }, &mut |mut event| {
            if let Event::Changes(batch) = &mut event {
                batch.details.remove(Detail::Outline);
                batch.data = match &batch.data {
                    Data::Rows(rows) => Data::Rows(with_columns(rows, &added)?),
                    Data::Documents(documents) => Data::Documents(with_members(documents, &added)?),
                };
            }
            emit(event)
        })
    }
}

fn with_columns(rows: &RecordBatch, added: &[Added]) -> Result<RecordBatch> {
    let mut fields = rows.schema_ref().fields().to_vec();
    let mut columns = rows.columns().to_vec();
    for Added { field, column, folder } in added {
        let mut scratch = Vec::new();
        let value = match folder.value.as_ref().map(String::as_bytes) {
            Some(text) => value_of(text, column, &mut scratch).ok_or_else(|| mistyped(text, column))?,
            None => tenon_core::Value::Null,
        };
        let mut values = ColumnBuilder::new(field.data_type());
        (0..rows.num_rows()).try_for_each(|_| values.push(value))?;
        fields.push(field.clone());
        columns.push(values.finish()?);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

fn with_members(documents: &BinaryArray, added: &[Added]) -> Result<BinaryArray> {
    let members = Vec::from_iter(added.iter().map(|Added { folder, .. }| {
        let mut name = Vec::new();
        json::write_string(folder.name.as_bytes(), &mut name);
        (Pointer::member(&folder.name), name, folder.as_json())
    }));
    let mut extended = DocumentsBuilder::with_capacity(documents.value_data().len());
    for document in documents.iter().flatten() {
        extended.reopen(document);
        for (_, name, value) in members.iter().filter(|(place, ..)| place.find(document).is_none()) {
            extended.push_member(name, value);
        }
        extended.close();
    }
    extended.finish()
}

//! What the readers of all formats have in common.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow_schema::{Field, Schema, SchemaRef};
use tenon_core::json::Pointer;
use tenon_core::settings::{Column, SourceTable};
use tenon_core::{BadRecord, Count, Detail, Error, Event, Result, Shape};

use crate::request::FolderColumn;
use crate::values::pointer_of;

pub type Emit<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// One opened file.
pub trait FileReader: Send {
    /// With every column that it has.
    fn shape(&self) -> Shape;

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()>;
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names the file in the positions of bad records.
    pub file: String,
    /// The columns or members to keep, if not all. They come in the file's order.
    pub only: Option<Vec<String>>,
    pub key: Vec<String>,
    /// Whether a record without its whole key is a bad one.
    pub needs_key: bool,
    /// Whether a change replaces the row of its key, as in an upsert or a reference.
    pub is_keyed: bool,
    pub tombstones: Tombstones,
    /// The kept columns, if they come from the records' schemas.
    pub described: Option<SchemaRef>,
    /// The columns or members that steps look up.
    pub lookups: Vec<String>,
    /// Whether an update may leave out values that have not changed.
    pub allows_gaps: bool,
    /// Whether the user vouches that no two tables in the input share a key.
    pub assume_unique: bool,
    pub wants_old_rows: bool,
    /// What the file's path gives, for a record that lacks such a column.
    pub folders: Vec<FolderColumn>,
}

/// What becomes of a message that has no value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tombstones {
    #[default]
    Skip,
    /// A delete of which little but the message key is known.
    Pass,
    /// A delete of the row whose primary key is the message key.
    DeleteRow,
}

impl Selection {
    pub fn of(table: &SourceTable, needs_key: bool) -> Self {
        let only = table.column_filter.as_ref().map(|kept| kept.iter().map(|name| name.value.clone()).collect());
        Self {
            only,
            key: table.declared_key().unwrap_or_default(),
            needs_key,
            is_keyed: needs_key,
            lookups: table.lookup_columns.clone(),
            allows_gaps: needs_key && table.recalls_values,
            assume_unique: table.assume_unique,
            wants_old_rows: table.details.contains(&Detail::Before),
            ..Default::default()
        }
    }

    pub fn keeps(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| only.iter().any(|kept| kept == name))
    }

    pub fn kept_of(&self, all: &Schema) -> SchemaRef {
        Schema::new(Vec::from_iter(all.fields().iter().filter(|field| self.keeps(field.name())).cloned())).into()
    }

    pub fn requires(&self, name: &str) -> bool {
        self.needs_key && self.key.iter().any(|part| part == name)
    }

    /// Each column of the key, with where a record has it.
    pub(crate) fn key_places(&self, declared: Option<&[Column]>) -> Vec<(String, Pointer)> {
        let column = |name: &String| declared.into_iter().flatten().find(|column| column.name.value == *name);
        self.key
            .iter()
            .map(|name| (name.clone(), column(name).map_or_else(|| Pointer::member(name), pointer_of)))
            .collect()
    }

    /// Whether the spec itself reaches into Connect's `payload`, so that it has to stay.
    pub(crate) fn looks_into_wrapper(&self, declared: Option<&[Column]>) -> bool {
        let named = self.lookups.iter().chain(self.only.iter().flatten()).filter(|_| declared.is_none());
        let mut places = declared.into_iter().flatten().map(pointer_of).chain(named.map(|name| Pointer::new(name)));
        places.any(|place| place.first() == "payload" && place.steps().count() > 1)
    }

    pub fn reject(&self, line: u64, bytes: &[u8], error: Error) -> Event {
        Event::Rejected(BadRecord {
            position: format!("{}, line {line}", self.file),
            error,
            bytes: bytes.to_vec(),
            key: None,
            headers: Default::default(),
        })
    }
}

/// Names the file in the reader's own errors, and passes on those of `emit` as they are.
pub fn read_all(reader: Box<dyn FileReader>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
    let mut emit_failed = false;
    let read = reader.read(selection, &mut |event| emit(event).inspect_err(|_| emit_failed = true));
    read.map_err(|error| if emit_failed { error } else { error.within(&selection.file) })
}

pub fn emit_count(reason: Count, count: u64, emit: Emit<'_>) -> Result<()> {
    if count == 0 { Ok(()) } else { emit(Event::Counted { reason, count }) }
}

pub fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    let fields = columns.into_iter().map(|column| Field::new(&*column.name, column.data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// A file is read again at each refresh and after each passing fault, and has the same quirks every time.
pub fn warn_once(warning: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().is_ok_and(|mut given| given.insert(warning.clone())) {
        tracing::warn!("{warning}");
    }
}

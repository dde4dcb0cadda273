use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use tenon_codec::{FileOptions, FileReader, Input, Names, Selection, read_all};
use tenon_core::settings::{Column, Format};
use tenon_core::types::TextKind;
use tenon_core::{
    Batch, Context, Data, Error, ErrorKind, Event, OnBatch, Reference, Result, RowsBuilder, Shape, Stop, Value, Wanted,
    json,
};

use crate::naming::format_of;

/// Undeclared JSON gets a column for each name, and a file keyed by ids would have millions.
const MAX_MEMBER_NAMES: usize = 4096;

/// A file that is cut off between two records looks whole, so a refresh takes one only once it has not grown for this long.
const QUIET: Duration = Duration::from_secs(1);

/// A file that is opened and read whole at every load, so that no way of replacing it goes unseen.
pub struct FileReference {
    path: PathBuf,
    options: FileOptions,
    columns: Option<Vec<Column>>,
    /// `known` are the columns that `describe` settled on.
    names: Names,
    has_loaded: bool,
    stop: Stop,
}

impl FileReference {
    pub fn new(path: PathBuf, options: FileOptions, columns: Option<Vec<Column>>, stop: &Stop) -> Self {
        Self { path, options, columns, names: Names::default(), has_loaded: false, stop: stop.clone() }
    }

    fn open(&self) -> Result<Box<dyn FileReader>> {
        let format = format_of(&self.path.to_string_lossy(), &self.options)?;
        if format == Format::Debezium {
            return Err(Error::failed("a reference cannot be a file of changes").with_help("remove format: debezium"));
        }
        let file = File::open(&self.path)
            .map_err(|error| Error::from(error).with_help("a relative path starts at the spec's folder"))?;
        tenon_codec::open(Input::File(file), format, &self.options, self.columns.as_deref(), &self.names)
    }

    fn read(&self, only: Option<Vec<String>>, on_batch: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let file = self.path.display().to_string();
        let reader = self.open().within(&file)?;
        let selection = Selection { file, only, ..Default::default() };
        read_all(reader, &selection, &mut |event| match event {
            Event::Changes(batch) => on_batch(batch),
            Event::Rejected(record) => Err(record.error.within(record.position)),
            _ => Ok(()),
        })
    }

    /// In the order in which they first appear. It reads no further than it takes to see the wanted ones.
    fn member_names(&self, wanted: &Wanted) -> Result<Vec<String>> {
        let mut names = Vec::<String>::new();
        let mut scratch = Vec::new();
        let read = self.read(None, &mut |batch| {
            let Data::Documents(documents) = batch.data else { return Ok(()) };
            for member in documents.iter().flatten().flat_map(json::members).flatten() {
                if !names.iter().any(|name| member.is_named(name.as_bytes())) {
                    names.extend(
                        json::text_of(member.name, &mut scratch).map(|name| String::from_utf8_lossy(name).into()),
                    );
                }
                if names.len() > MAX_MEMBER_NAMES {
                    return Err(Error::failed(format!(
                        "{}: its objects have more than {MAX_MEMBER_NAMES} names",
                        self.path.display()
                    ))
                    .with_help("write one object for each row, and declare `columns`"));
                }
            }
            match wanted {
                Wanted::Named(wanted) if wanted.iter().all(|name| names.contains(name)) => Err(Error::stopped()),
                _ => Ok(()),
            }
        });
        match (read, wanted) {
            (Err(error), _) if error.kind() != ErrorKind::Stopped => Err(error),
            // An empty file says nothing against any name.
            (_, Wanted::Named(wanted)) if names.is_empty() => Ok(wanted.clone()),
            _ => Ok(names),
        }
    }
}

impl Reference for FileReference {
    fn describe(&mut self, wanted: &Wanted, _row_limit: usize) -> Result<SchemaRef> {
        if let Wanted::Named(names) = wanted {
            self.names.used.clone_from(names);
        }
        let schema = match self.open().within(self.path.display())?.shape() {
            Shape::Rows(schema) => schema,
            Shape::Documents => members_schema(&self.member_names(wanted)?),
        };
        let names = schema.fields().iter().map(|field| field.name().clone());
        self.names.known = names.filter(|name| wanted.includes(name)).collect();
        Ok(schema)
    }

    fn estimate_rows(&mut self) -> Option<u64> {
        crate::estimate::rows_in(std::slice::from_ref(&self.path), &self.options)
    }

    fn load(&mut self, _row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let schema = members_schema(&self.names.known);
        // By a handle, since a file that another has been renamed over was whole.
        let file = File::open(&self.path).within(self.path.display())?;
        let state = || file.metadata().and_then(|now| Ok((now.len(), now.modified()?))).within(self.path.display());
        let before = state()?;
        let read = self.read(Some(self.names.known.clone()), &mut |batch| match batch.data {
            Data::Rows(rows) => on_batch(rows),
            Data::Documents(documents) => on_batch(split_members(&documents, schema.clone())?),
        });
        if self.has_loaded {
            self.stop.sleep(QUIET.saturating_sub(before.1.elapsed().unwrap_or_default()))?;
        }
        if state()? != before {
            return Err(Error::transient(format!("{} is being written", self.path.display())));
        }
        read.inspect(|()| self.has_loaded = true)
    }
}

fn members_schema(names: &[String]) -> SchemaRef {
    Arc::new(Schema::new(names.iter().map(|name| TextKind::Json.field(name)).collect::<Vec<_>>()))
}

fn split_members(documents: &BinaryArray, schema: SchemaRef) -> Result<RecordBatch> {
    let mut rows = RowsBuilder::new(schema.clone());
    let mut values = vec![Value::Null; schema.fields().len()];
    for document in documents.iter().flatten() {
        values.fill(Value::Null);
        for member in json::members(document).flatten() {
            if let Some(column) = schema.fields().iter().position(|field| member.is_named(field.name().as_bytes())) {
                values[column] = Value::Bytes(member.value);
            }
        }
        rows.columns.iter_mut().zip(&values).try_for_each(|(column, value)| column.push(*value))?;
        rows.end_row();
    }
    rows.finish()
}

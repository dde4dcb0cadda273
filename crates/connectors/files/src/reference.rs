use std::fs::{File, Metadata};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use tenon_codec::{FileOptions, FileReader, Input, Names, Selection, read_all, records_help};
use tenon_core::settings::{Column, Format};
use tenon_core::types::TextKind;
use tenon_core::{
    Context, Data, Error, ErrorKind, Event, OnBatch, Reference, Result, RowsBuilder, Shape, Stop, Value, Wanted, json,
};

use crate::fileset::{FileSet, reorder};
use crate::listing::InputFolder;
use crate::naming::format_of;

/// Undeclared JSON gets a column for each name, and a file keyed by ids would have millions.
const MAX_MEMBER_NAMES: usize = 4096;

/// A file that is cut off between two records looks whole, so a refresh takes one only once it has not grown for this long.
const QUIET: Duration = Duration::from_secs(1);

/// Files that are listed, opened and read whole at every load, so that no way of replacing them goes unseen.
pub struct FileReference {
    folder: InputFolder,
    pattern: String,
    options: FileOptions,
    columns: Option<Vec<Column>>,
    /// `known` are the columns that `describe` settled on.
    names: Names,
    has_loaded: bool,
    stop: Stop,
}

/// A file's length, and when it was last written.
type State = (u64, SystemTime);

fn state_of(metadata: Metadata) -> std::io::Result<State> {
    Ok((metadata.len(), metadata.modified()?))
}

impl FileReference {
    pub fn new(
        folder: InputFolder,
        pattern: String,
        options: FileOptions,
        columns: Option<Vec<Column>>,
        stop: &Stop,
    ) -> Self {
        Self { folder, pattern, options, columns, names: Names::default(), has_loaded: false, stop: stop.clone() }
    }

    /// As messages have it.
    fn path_of(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn list(&self) -> Result<FileSet> {
        let files = self.folder.list(&self.pattern)?;
        // Opening it says what is wrong.
        Ok(FileSet::new(if files.is_empty() { vec![self.pattern.clone()] } else { files }))
    }

    fn open(&self, set: &FileSet, name: &str) -> Result<Box<dyn FileReader>> {
        let open = || {
            let file = File::open(self.folder.join(name))
                .map_err(|error| Error::from(error).with_help("a relative path starts at the spec's folder"))?;
            if format_of(name, &self.options)? == Format::Debezium {
                return Err(
                    Error::failed("a reference cannot be a file of changes").with_help("remove format: debezium")
                );
            }
            set.open(name, Input::File(file), &self.options, self.columns.as_deref(), &self.names)
        };
        open().within(self.path_of(name))
    }

    fn read(
        &self,
        set: &FileSet,
        only: Option<Vec<String>>,
        on_data: &mut dyn FnMut(Data) -> Result<()>,
    ) -> Result<()> {
        let mut selection = Selection { only, ..Default::default() };
        let mut first = None;
        for name in &set.files {
            let reader = self.open(set, name)?;
            let first = &*first.get_or_insert_with(|| reader.shape());
            selection.file = self.path_of(name);
            set.check_alike(first, &selection.file, &reader.shape(), &selection)?;
            let kept = first.columns().map(|columns| selection.kept_of(columns));
            read_all(reader, &selection, &mut |event| match (event, &kept) {
                (Event::Changes(batch), Some(kept)) => on_data(Data::Rows(reorder(batch.rows()?, kept)?)),
                (Event::Changes(batch), None) => on_data(batch.data),
                (Event::Rejected(record), _) => Err(record.error.within(record.position)),
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    fn states(&self, set: &FileSet) -> Vec<Option<State>> {
        set.files.iter().map(|name| self.folder.join(name).metadata().and_then(state_of).ok()).collect()
    }

    /// In the order in which they first appear. It reads no further than it takes to see the wanted ones.
    fn member_names(&self, set: &FileSet, wanted: &Wanted) -> Result<Vec<String>> {
        let mut names = Vec::<String>::new();
        let mut scratch = Vec::new();
        let mut wrapper_help = None;
        let read = self.read(set, None, &mut |data| {
            let Data::Documents(documents) = data else { return Ok(()) };
            if names.is_empty() && documents.len() == 1 {
                wrapper_help = records_help(documents.value(0));
            }
            for member in documents.iter().flatten().flat_map(json::members).flatten() {
                if !names.iter().any(|name| member.is_named(name.as_bytes())) {
                    names.extend(
                        json::text_of(member.name, &mut scratch).map(|name| String::from_utf8_lossy(name).into()),
                    );
                }
                if names.len() > MAX_MEMBER_NAMES {
                    return Err(Error::failed(format!(
                        "{}: its objects have more than {MAX_MEMBER_NAMES} names",
                        self.path_of(&self.pattern)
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
            (_, Wanted::Named(wanted))
                if let Some(help) = wrapper_help.filter(|_| !wanted.iter().any(|name| names.contains(name))) =>
            {
                let file = self.path_of(&self.pattern);
                Err(Error::failed(format!("{file}: it is one document, with none of the columns that the spec names"))
                    .with_help(help))
            }
            _ => Ok(names),
        }
    }
}

impl Reference for FileReference {
    fn describe(&mut self, wanted: &Wanted, _row_limit: usize) -> Result<SchemaRef> {
        if let Wanted::Named(names) = wanted {
            self.names.used.clone_from(names);
        }
        let set = self.list()?;
        let schema = match self.open(&set, &set.files[0])?.shape() {
            Shape::Rows(schema) => schema,
            Shape::Documents => members_schema(&self.member_names(&set, wanted)?),
        };
        let names = schema.fields().iter().map(|field| field.name().clone());
        self.names.known = names.filter(|name| wanted.includes(name)).collect();
        Ok(schema)
    }

    fn estimate_rows(&mut self) -> Option<u64> {
        let files = Vec::from_iter(self.list().ok()?.files.iter().map(|name| self.folder.join(name)));
        crate::estimate::rows_in(&files, &self.options)
    }

    fn load(&mut self, _row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let schema = members_schema(&self.names.known);
        let set = self.list()?;
        // A lone file is watched by a handle, since one that another has been renamed over was whole.
        let lone = if let [name] = &set.files[..] { File::open(self.folder.join(name)).ok() } else { None };
        let states = || match &lone {
            Some(file) => vec![file.metadata().and_then(state_of).ok()],
            None => self.states(&set),
        };
        let before = states();
        let read = self.read(&set, Some(self.names.known.clone()), &mut |data| match data {
            Data::Rows(rows) => on_batch(rows),
            Data::Documents(documents) => on_batch(split_members(&documents, schema.clone())?),
        });
        let written = before.iter().flatten().map(|(_, written)| written).max();
        if let Some(written) = written.filter(|_| self.has_loaded) {
            self.stop.sleep(QUIET.saturating_sub(written.elapsed().unwrap_or_default()))?;
        }
        if states() != before || self.list()?.files != set.files {
            return Err(Error::transient(format!("{} is being written", self.path_of(&self.pattern))));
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

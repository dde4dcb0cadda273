use std::fs::File;
use std::path::PathBuf;

use arrow_schema::SchemaRef;
use tenon_codec::{
    Describer, Emit, Envelope, FileOptions, FileReader, Input, Names, RecordFormat, Selection, describe_file, read_all,
};
use tenon_core::settings::{Format, SourceTable, WriteMode};
use tenon_core::{
    Context, Count, Data, Error, Event, Feed, Progress, RESYNC, Result, Shape, Source, Start, Stop, Stream, ignore_stop,
};

use crate::delivered::{Delivered, hash_of};
use crate::estimate;
use crate::fileset::{FileSet, reorder};
use crate::listing::InputFolder;
use crate::naming::{STANDARD_STREAM, format_of};

/// Opening a file costs about as much as reading this many bytes.
const OPENING_BYTES: u64 = 4 << 10;

/// Reads each table's files whole, in the order of their names. Checkpoints come between files.
pub struct FileSource {
    folder: InputFolder,
    options: FileOptions,
    stop: Stop,
    tables: Vec<Table>,
}

struct Table {
    settings: SourceTable,
    set: FileSet,
    names: Names,
    /// Opened to describe it, and readable only once.
    standard_input: Option<Box<dyn FileReader>>,
    /// Before and after `columnFilter`.
    whole: Shape,
    shape: Shape,
    /// Whether the shape comes from the schemas in its records.
    is_described: bool,
}

impl FileSource {
    pub fn new(folder: PathBuf, options: FileOptions, outputs: &[PathBuf], stop: &Stop) -> Self {
        Self { folder: InputFolder::new(folder, outputs), options, stop: stop.clone(), tables: Vec::new() }
    }

    fn list(&self, pattern: &str) -> Result<Vec<String>> {
        let mut files = self.folder.list(pattern)?;
        files.retain(|name| self.folder.join(name).is_file());
        if files.is_empty() {
            return Err(Error::failed(format!("no file matches {}", self.folder.join(pattern).display())).with_help(
                "`source.uri` is a folder, and a table's `source` is a file, a folder or a glob in it, such as *.csv",
            ));
        }
        Ok(files)
    }

    fn open_file(&self, name: &str) -> Result<File> {
        File::open(self.folder.join(name)).within(name)
    }

    /// The columns that Connect's schemas in the records give, if the table needs some and declares none. Declared ones are
    /// held against the first schema.
    fn describe(&self, files: &[String], table: &SourceTable) -> Result<Option<SchemaRef>> {
        let envelope = match format_of(&files[0], &self.options)? {
            Format::Json => Envelope::None,
            Format::Debezium => Envelope::Debezium,
            _ => return Ok(None),
        };
        let mut describer = Describer::new(RecordFormat::json(envelope));
        let mut add = |name: &String| {
            describe_file(
                Input::File(self.open_file(name)?),
                &self.options,
                &mut describer,
                table.columns.is_some(),
                &self.stop,
            )
            .within(name)
        };
        match &table.columns {
            Some(declared) => {
                add(&files[0]).and_then(|()| describer.check(declared, &Selection::of(table, false))).map(|()| None)
            }
            None if table.needs_columns => files.iter().try_for_each(add).map(|()| describer.columns()),
            None => Ok(None),
        }
    }

    /// The files to read, each with its hash if the target keeps a position.
    fn unread<'a>(
        &self,
        table: &'a Table,
        start: &Start,
        delivered: &Delivered,
    ) -> Result<Vec<(&'a str, Option<u128>)>> {
        let files = table.set.files.iter().map(String::as_str);
        if start.progress.is_none() {
            return Ok(files.map(|name| (name, None)).collect());
        }
        if delivered.is_lost && start.mode == WriteMode::Append {
            return Err(Error::failed("the target was rolled back to a snapshot whose input files are not known")
                .with_help(format!("undo the rollback, or {RESYNC}")));
        }
        let mut unread = Vec::new();
        for name in files {
            let hash = hash_of(&mut self.open_file(name)?, &self.stop).within(name)?;
            match (delivered.is_unchanged(name, hash), start.mode) {
                (Some(false), WriteMode::Append) => {
                    return Err(Error::failed(format!("{name} has changed since its rows were appended"))
                        .with_help("restore it and put new rows in a new file, or give the table a `primaryKey`"));
                }
                // Under upsert the last file wins, so those after one that is read are read too.
                (Some(true), mode) if mode == WriteMode::Append || unread.is_empty() => {}
                _ => unread.push((name, Some(hash))),
            }
        }
        Ok(unread)
    }

    fn read_table(&mut self, number: usize, start: &Start, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        match self.tables[number].standard_input.take() {
            None => self.read_files(number, start, feed, stop)?,
            Some(reader) => {
                read_standard_input(&self.tables[number], reader, start, &mut |event| feed.send(number, event))?
            }
        }
        feed.send(number, Event::Complete)
    }

    fn read_files(&self, number: usize, start: &Start, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        let table = &self.tables[number];
        let mut delivered = start.progress.as_ref().map_or(Ok(Delivered::default()), Delivered::read)?;
        let unread = self.unread(table, start, &delivered)?;
        let skipped = (table.set.files.len() - unread.len()) as u64;
        feed.send(number, Event::Counted { reason: Count::DeliveredFiles, count: skipped })?;
        delivered.forget(unread.iter().map(|(name, _)| *name));
        let mut read_bytes = 0;
        for (at, &(name, hash)) in unread.iter().enumerate() {
            let mut file = self.open_file(name)?;
            let columns = table.settings.columns.as_deref();
            let reader = table
                .set
                .open(name, Input::File(file.try_clone()?), &self.options, columns, &table.names)
                .within(name)?;
            table.read(reader, name, start, &mut |event| stop.check().and_then(|()| feed.send(number, event)))?;
            if let Some(hash) = hash {
                if hash_of(&mut file, stop).within(name)? != hash {
                    return Err(Error::failed(format!("{name} changed while it was being read"))
                        .with_help("write files under another name, and rename them when they are whole"));
                }
                delivered.add(name, hash);
            }
            // A position for each of many small files would cost more than the files.
            read_bytes += OPENING_BYTES + file.metadata()?.len();
            if read_bytes >= delivered.stored_bytes() || at + 1 == unread.len() {
                feed.send(number, Event::Checkpoint(delivered.progress()?))?;
                read_bytes = 0;
            }
        }
        Ok(())
    }
}

impl Source for FileSource {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let is_standard = settings.name.value == STANDARD_STREAM;
        let set = FileSet::new(if is_standard { vec![STANDARD_STREAM.to_owned()] } else { self.list(&settings.name)? });
        let files = &set.files;
        let input =
            if is_standard { Input::Standard(self.stop.clone()) } else { Input::File(self.open_file(&files[0])?) };
        let Selection { key, only, .. } = Selection::of(settings, false);
        let used = [key, only.unwrap_or_default(), settings.lookup_columns.clone()].concat();
        let mut names = Names { used, known: Vec::new() };
        let reader =
            set.open(&files[0], input, &self.options, settings.columns.as_deref(), &names).within(&files[0])?;
        let whole = reader.shape();
        let described = if is_standard { None } else { self.describe(files, settings)? };
        let shape = settings.filtered(&described.clone().map_or(whole.clone(), Shape::Rows))?;
        if let Shape::Rows(schema) = &shape {
            names.known.extend(schema.fields().iter().map(|field| field.name().clone()));
        }
        let stream = Stream {
            shape: shape.clone(),
            primary_key: settings.declared_key().unwrap_or_default(),
            has_changes: format_of(&files[0], &self.options)? == Format::Debezium,
            endless: false,
            replayable: !is_standard,
            gains_columns: false,
            retention: None,
            warnings: Vec::new(),
        };
        self.tables.push(Table {
            settings: settings.clone(),
            set,
            names,
            standard_input: is_standard.then_some(reader),
            is_described: described.is_some(),
            whole,
            shape,
        });
        Ok(stream)
    }

    fn run(&mut self, starts: &[Start], feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        starts.iter().enumerate().try_for_each(|(number, start)| self.read_table(number, start, feed, stop))
    }

    fn scan(&mut self, table: usize, mode: WriteMode, feed: &mut dyn Feed, stop: &Stop) -> Result<()> {
        self.read_table(table, &Start::alone(None, mode), feed, stop)
    }

    fn has_lost_part_of(&mut self, table: usize, held: &Progress, _: &Stop) -> Result<bool> {
        Ok(Delivered::read(held)?.has_others_than(&self.tables[table].set.files))
    }

    fn estimate_rows(&mut self, table: usize, _: &Stop) -> Option<u64> {
        let files = Vec::from_iter(self.tables[table].set.files.iter().map(|name| self.folder.join(name)));
        estimate::rows_in(&files, &self.options)
    }
}

/// Nothing can be read twice, so every batch is a checkpoint and a stop counts as the end.
fn read_standard_input(table: &Table, reader: Box<dyn FileReader>, start: &Start, emit: Emit<'_>) -> Result<()> {
    ignore_stop(table.read(reader, "standard input", start, &mut |event| {
        emit(event)?;
        emit(Event::Checkpoint(start.progress.clone().unwrap_or_default()))
    }))
}

impl Table {
    fn read(&self, reader: Box<dyn FileReader>, name: &str, start: &Start, emit: Emit<'_>) -> Result<()> {
        let selection = Selection {
            file: name.to_owned(),
            described: self.shape.columns().filter(|_| self.is_described).cloned(),
            ..Selection::of(&self.settings, start.mode == WriteMode::Upsert)
        };
        self.set.check_alike(&self.whole, name, &reader.shape(), &selection)?;
        read_all(reader, &selection, &mut |mut event| {
            if let (Event::Changes(batch), Shape::Rows(schema)) = (&mut event, &self.shape)
                && let Data::Rows(rows) = &mut batch.data
            {
                *rows = reorder(rows, schema)?;
            }
            emit(event)
        })
    }
}

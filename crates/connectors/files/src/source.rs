use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};
use tenon_codec::{
    Describer, Emit, Envelope, FileOptions, FileReader, Input, Names, RecordFormat, Selection, describe_file, read_all,
};
use tenon_core::settings::{Format, SourceTable, WriteMode};
use tenon_core::{
    Context, Count, Data, Error, Event, Feed, Progress, Result, Shape, Source, Start, Stop, Stream, ignore_stop, types,
};
use xxhash_rust::xxh3::Xxh3;

use crate::estimate;
use crate::naming::{STANDARD_STREAM, format_of};

/// Reads each table's files whole, in the order of their names. A checkpoint follows each file.
pub struct FileSource {
    folder: PathBuf,
    options: FileOptions,
    /// What the pipeline writes, which a glob must not pick up on the next run.
    outputs: Vec<PathBuf>,
    stop: Stop,
    tables: Vec<Table>,
}

/// This source's part of a position. It is a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    /// The hash of each file that was read whole, by its name under the folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<String, String>,
}

struct Table {
    settings: SourceTable,
    /// By their names under the folder.
    files: Vec<String>,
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
        let outputs = outputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self { folder, options, outputs, stop: stop.clone(), tables: Vec::new() }
    }

    fn list(&self, pattern: &str) -> Result<Vec<String>> {
        let is_output = |path: &Path| path.canonicalize().is_ok_and(|path| self.outputs.contains(&path));
        let path = self.folder.join(pattern);
        if is_output(&path) {
            return Err(Error::failed(format!("the pipeline would overwrite its input {}", path.display()))
                .with_help("choose another target"));
        }
        if path.is_file() {
            return Ok(vec![pattern.to_owned()]);
        }
        let folder = self.folder.canonicalize().within(self.folder.display())?;
        let glob = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let visible = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let mut files = Vec::new();
        for found in glob::glob_with(&glob.to_string_lossy(), visible).map_err(Error::failed)? {
            let found = found.map_err(Error::failed)?;
            if found.is_file() && !is_output(&found) {
                files.push(found.strip_prefix(&folder).unwrap_or(&found).to_string_lossy().into_owned());
            }
        }
        if files.is_empty() {
            return Err(Error::failed(format!("no file matches {}", path.display())).with_help(
                "`source.uri` is a folder, and a table's `source` is a file or a glob in it, such as *.csv",
            ));
        }
        files.sort();
        Ok(files)
    }

    fn open(&self, name: &str, input: Input, table: &SourceTable, names: &Names) -> Result<Box<dyn FileReader>> {
        tenon_codec::open(input, format_of(name, &self.options)?, &self.options, table.columns.as_deref(), names)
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
            describe_file(Input::File(self.open_file(name)?), &mut describer, table.columns.is_some(), &self.stop)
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
    fn unread(&self, table: &Table, start: &Start) -> Result<Vec<(String, Option<String>)>> {
        let Some(progress) = &start.progress else {
            return Ok(table.files.iter().map(|name| (name.clone(), None)).collect());
        };
        let delivered: Bookmark = progress.bookmark.read()?;
        let mut unread = Vec::new();
        for name in &table.files {
            let hash = hash_of(&mut self.open_file(name)?, &self.stop).within(name)?;
            match (delivered.files.get(name), start.mode) {
                (Some(held), WriteMode::Append) if *held != hash => {
                    return Err(Error::failed(format!("{name} has changed since its rows were appended"))
                        .with_help("restore it and put new rows in a new file, or give the table a `primaryKey`"));
                }
                // Under upsert the last file wins, so those after one that is read are read too.
                (Some(held), mode) if *held == hash && (mode == WriteMode::Append || unread.is_empty()) => {}
                _ => unread.push((name.clone(), Some(hash))),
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
        let unread = self.unread(table, start)?;
        let skipped = (table.files.len() - unread.len()) as u64;
        feed.send(number, Event::Counted { reason: Count::DeliveredFiles, count: skipped })?;
        let mut delivered: Bookmark = start.progress.clone().unwrap_or_default().bookmark.read()?;
        delivered.files.retain(|held, _| !unread.iter().any(|(name, _)| name == held));
        for (name, hash) in unread {
            let mut file = self.open_file(&name)?;
            let reader =
                self.open(&name, Input::File(file.try_clone()?), &table.settings, &table.names).within(&name)?;
            table.read(reader, &name, start, &mut |event| stop.check().and_then(|()| feed.send(number, event)))?;
            if let Some(hash) = hash {
                if hash_of(&mut file, stop).within(&name)? != hash {
                    return Err(Error::failed(format!("{name} changed while it was being read"))
                        .with_help("write files under another name, and rename them when they are whole"));
                }
                delivered.files.insert(name, hash);
            }
            feed.send(number, Event::Checkpoint(Progress::at(&delivered)?))?;
        }
        Ok(())
    }
}

impl Source for FileSource {
    fn add_table(&mut self, settings: &SourceTable) -> Result<Stream> {
        let is_standard = settings.name.value == STANDARD_STREAM;
        let files = if is_standard { vec![STANDARD_STREAM.to_owned()] } else { self.list(&settings.name)? };
        let input =
            if is_standard { Input::Standard(self.stop.clone()) } else { Input::File(self.open_file(&files[0])?) };
        let Selection { key, only, .. } = Selection::of(settings, false);
        let used = [key, only.unwrap_or_default(), settings.lookup_columns.clone()].concat();
        let mut names = Names { used, known: Vec::new() };
        let reader = self.open(&files[0], input, settings, &names).within(&files[0])?;
        let whole = reader.shape();
        let described = if is_standard { None } else { self.describe(&files, settings)? };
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
            files,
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
        let delivered: Bookmark = held.bookmark.read()?;
        Ok(delivered.files.keys().any(|name| self.tables[table].files.binary_search(name).is_err()))
    }

    fn estimate_rows(&mut self, table: usize, _: &Stop) -> Option<u64> {
        let files = Vec::from_iter(self.tables[table].files.iter().map(|name| self.folder.join(name)));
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
        let first = describe(&self.whole, &selection);
        let this = describe(&reader.shape(), &selection);
        if first != this {
            return Err(Error::failed(format!("{name} has {this}, and {} has {first}", self.files[0]))
                .with_help("declare `columns`, set `columnFilter`, or read them as two tables"));
        }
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

/// The kept columns, in an order that does not depend on the file's.
fn describe(shape: &Shape, selection: &Selection) -> String {
    let Shape::Rows(schema) = shape else { return "documents".to_owned() };
    let kept = schema.fields().iter().filter(|field| selection.keeps(field.name()));
    let mut columns: Vec<_> =
        kept.map(|field| format!("{} {}", field.name(), types::name(field.data_type()))).collect();
    columns.sort();
    format!("the columns ({})", columns.join(", "))
}

fn reorder(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().filter_map(|field| rows.column_by_name(field.name()).cloned());
    Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
}

/// Part of the stored position: XXH3, 128 bits, of the bytes on disk.
fn hash_of(file: &mut File, stop: &Stop) -> Result<String> {
    file.rewind()?;
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; 256 << 10];
    loop {
        stop.check()?;
        match file.read(&mut buffer)? {
            0 => return Ok(format!("{:032x}", hasher.digest128())),
            read => hasher.update(&buffer[..read]),
        }
    }
}

//! A followed table's mirror beside a file target: a journal of its changes, which is rewritten when it has doubled.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow_array::{Array, RecordBatch, UInt32Array};
use arrow_schema::SchemaRef;
use arrow_select::take::take;
use tenon_core::{
    Batch, Boundary, Change, Commit, Contract, Data, Event, Fenced, Holding, Keys, Op, Opened, Position, Replay,
    Result, Resync, Share, Target, Writer, durable,
};

use super::journal::{self, Entry, HEADER};

/// A smaller file is not worth rewriting.
const SMALL_BYTES: u64 = if cfg!(test) { 1 } else { 4 << 20 };

pub struct Mirror {
    /// `None` if nothing is kept.
    path: Option<PathBuf>,
    contract: Contract,
}

impl Mirror {
    pub fn new(path: Option<PathBuf>, contract: Contract) -> Self {
        Self { path, contract }
    }

    /// The last position, and where it ends.
    fn stored(&self) -> Result<(Position, u64)> {
        let last = self.path.as_ref().filter(|path| path.exists()).map(|path| last_position(path)).transpose()?;
        Ok(last.flatten().unwrap_or_else(|| (Position::new(self.contract.clone()), 0)))
    }
}

pub fn mirror_name(target: &str, step: &str) -> Option<PathBuf> {
    let path = Path::new(target);
    Some(path.with_file_name(format!(".{}.{step}.mirror", path.file_name()?.display())))
}

pub fn is_one(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with('.') && name.ends_with(".mirror"))
}

pub fn serves(mirror: &Path, target: &Path) -> bool {
    mirror.to_string_lossy().starts_with(&*durable::hidden_beside(target, "").to_string_lossy())
}

/// With where it ends.
pub fn last_position(path: &Path) -> Result<Option<(Position, u64)>> {
    let mut last = None;
    journal::read(&File::open(path)?, |entry, end| {
        if let Entry::Position(position) = entry {
            last = Some((*position, end));
        }
        Ok(())
    })?;
    Ok(last)
}

/// For the same rows as the last.
pub fn replace_position(path: &Path, position: Position) -> Result<()> {
    let mut file = open(path, last_position(path)?.map_or(0, |(_, end)| end))?;
    Entry::Position(position.into()).write(&mut file)?;
    Ok(file.sync_data()?)
}

impl Target for Mirror {
    fn check(&mut self) -> Result<Option<Holding>> {
        let progress = self.stored()?.0.continued_under(&self.contract)?.progress;
        Ok((!progress.resync).then_some(Holding { progress, ..Default::default() }))
    }

    /// Its target's lock keeps other runs away.
    fn fence(&mut self, _: Option<&Share>) -> Result<Fenced<'_>> {
        Ok(Fenced::new(|| {
            let Some(path) = &self.path else { return Ok(Opened { writer: Box::new(Nowhere), progress: None }) };
            let (position, end) = self.stored()?;
            let position = position.continued_under(&self.contract)?;
            let progress = Some(position.progress.clone());
            let journal = Journal { file: open(path, end)?, path, position, rewritten_bytes: 0, has_replaced: false };
            Ok(Opened { writer: Box::new(journal), progress })
        }))
    }

    /// Whether that is needed is for its target to say.
    fn request_resync(&mut self) -> Result<Resync> {
        self.path.iter().filter(|path| path.exists()).try_for_each(std::fs::remove_file)?;
        Ok(Resync::Needless)
    }
}

/// Cut to this length.
fn open(path: &Path, length: u64) -> Result<File> {
    durable::create_folder_of(path)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.set_len(length)?;
    file.write_all(if length == 0 { HEADER } else { &[] })?;
    durable::sync_folder_of(path)?;
    Ok(file)
}

struct Journal<'a> {
    file: File,
    path: &'a Path,
    position: Position,
    /// Its size when this run last rewrote it.
    rewritten_bytes: u64,
    /// Whether it has rows that a copy has replaced, which may show what a new query hides.
    has_replaced: bool,
}

impl Journal<'_> {
    /// A delete may be of a row that a query hides, so only its key is written.
    fn without_deleted_values(&self, batch: &Batch) -> Result<Batch> {
        let rows = batch.rows()?;
        let others = UInt32Array::from_iter((0..).zip(&batch.ops).map(|(row, op)| (*op != Op::Delete).then_some(row)));
        let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, column)| {
            let is_kept = others.null_count() == 0 || self.position.contract.primary_key.contains(field.name());
            if is_kept { Ok(column.clone()) } else { take(column, &others, None) }
        });
        Ok(Batch::new(
            Data::Rows(RecordBatch::try_new(rows.schema(), columns.collect::<Result<_, _>>()?)?),
            batch.ops.clone(),
        ))
    }

    /// Keeps each key's last row.
    fn rewrite(&mut self) -> Result<()> {
        let mut last = HashMap::<Vec<u8>, (u64, usize)>::new();
        journal::read(&self.file, |entry, end| {
            match entry {
                Entry::Rows(batch) => {
                    for (row, key) in self.keys(&batch)?.into_iter().enumerate() {
                        _ = if batch.ops[row] == Op::Delete { last.remove(&key) } else { last.insert(key, (end, row)) };
                    }
                }
                Entry::Truncate => last.clear(),
                Entry::Position(_) => {}
            }
            Ok(())
        })?;
        let draft = self.path.with_added_extension("new");
        let mut out = BufWriter::new(open(&draft, 0)?);
        journal::read(&self.file, |entry, end| {
            let Entry::Rows(batch) = entry else { return Ok(()) };
            let is_last =
                self.keys(&batch)?.into_iter().enumerate().map(|(row, key)| Some(last.get(&key) == Some(&(end, row))));
            let kept = batch.filter(&is_last.collect())?;
            if kept.is_empty() { Ok(()) } else { Entry::Rows(kept.into()).write(&mut out) }
        })?;
        Entry::Position(self.position.clone().into()).write(&mut out)?;
        self.file = out.into_inner().map_err(|error| error.into_error())?;
        self.file.sync_data()?;
        self.rewritten_bytes = self.file.metadata()?.len();
        Ok(durable::rename(&draft, self.path)?)
    }

    fn keys(&self, batch: &Batch) -> Result<Vec<Vec<u8>>> {
        let rows = batch.rows()?;
        let key = self
            .position
            .contract
            .primary_key
            .iter()
            .map(|name| Ok(rows.column(rows.schema_ref().index_of(name)?).clone()));
        Ok(match Keys::encode(&key.collect::<Result<Vec<_>>>()?)? {
            Keys::Int(keys) => keys.values().iter().map(|key| key.to_le_bytes().to_vec()).collect(),
            Keys::Bytes(keys) => keys.iter().map(|key| key.unwrap_or_default().to_vec()).collect(),
        })
    }
}

impl Writer for Journal<'_> {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        match change {
            Change::Rows(batch) => Entry::Rows(self.without_deleted_values(batch)?.into()).write(&mut self.file),
            Change::Truncate => Entry::Truncate.write(&mut self.file),
            Change::Replace => {
                self.has_replaced = true;
                Entry::Truncate.write(&mut self.file)
            }
            Change::Reshape(_) => Ok(()),
        }
    }

    fn commit(&mut self, boundary: Boundary<'_>) -> Result<Commit> {
        let Boundary::Checkpoint(progress) = boundary else { return Ok(Commit::Needless) };
        self.position.progress = progress.clone();
        // The rows are durable before the position that vouches for them.
        self.file.sync_data()?;
        Entry::Position(self.position.clone().into()).write(&mut self.file)?;
        self.file.sync_data()?;
        if std::mem::take(&mut self.has_replaced)
            || self.file.metadata()?.len() > SMALL_BYTES.max(self.rewritten_bytes * 2)
        {
            self.rewrite()?;
        }
        Ok(Commit::Stored)
    }

    fn as_replay(&mut self) -> Option<&mut dyn Replay> {
        Some(self)
    }
}

impl Replay for Journal<'_> {
    fn replay(&mut self, _: &SchemaRef, on_event: &mut dyn FnMut(Event) -> Result<()>) -> Result<()> {
        journal::read(&self.file, |entry, _| match entry {
            Entry::Rows(batch) => on_event(Event::Changes(*batch)),
            Entry::Truncate => on_event(Event::Truncate),
            Entry::Position(_) => Ok(()),
        })
    }
}

struct Nowhere;

impl Writer for Nowhere {
    fn write(&mut self, _: Change<'_>) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Boundary<'_>) -> Result<Commit> {
        Ok(Commit::Stored)
    }
}

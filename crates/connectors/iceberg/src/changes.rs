//! What has been written since the last commit, and the key index that includes it.
//!
//! An entry of the index may point into a file that is gone. It then counts for nothing, so a file's removal
//! needs no work. A live row, however, is always indexed, unless its file is not in `indexed`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_select::filter::FilterBuilder;
use roaring::RoaringBitmap;
use tenon_core::{Context, Error, Keys, Op, Result};

use crate::catalog::Table;
use crate::conform::conform;
use crate::contents::File;
use crate::defaults::Rows;
use crate::key_index::{KeyIndex, Location};
use crate::ledger::{Delta, Ledger, LiveFile};
use crate::scan;
use crate::schema::Columns;
use crate::writer::RowWriter;

const SPARE_KEYS: u64 = if cfg!(test) { 0 } else { 100_000 };

#[derive(Default)]
pub struct Changes {
    /// `None` until the columns are known.
    writer: Option<RowWriter>,
    /// The key's columns; none in append mode.
    key: Vec<usize>,
    index: KeyIndex,
    indexed: HashSet<u32>,
    closed: Vec<(u32, Arc<File>)>,
    deleted: BTreeMap<u32, RoaringBitmap>,
    /// For when another engine moves the rows before the commit.
    deleted_keys: Vec<Keys>,
    /// The rows among `deleted` that another row of the same key has outdone, which holds only while that is there.
    outdone: Vec<Location>,
    truncates: bool,
    /// Whether a commit may have taken the closed files.
    pub is_offered: bool,
    /// How many uncommitted keys were found in the files of each sequence number.
    pub clashes: BTreeMap<i64, u64>,
}

fn filter(arrays: &[ArrayRef], keep: impl Iterator<Item = bool>) -> Result<Vec<ArrayRef>> {
    let keep = FilterBuilder::new(&keep.map(Some).collect::<BooleanArray>()).optimize().build();
    Ok(arrays.iter().map(|array| keep.filter(array)).collect::<Result<_, _>>()?)
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        !self.truncates
            && self.closed.is_empty()
            && self.deleted.is_empty()
            && self.writer.as_ref().is_none_or(RowWriter::is_empty)
    }

    /// Later rows go to other files, unless they would be written just as the earlier ones.
    pub fn set_writer(&mut self, writer: RowWriter, key: Vec<usize>) -> Result<()> {
        if !self.writer.as_ref().is_some_and(|old| !old.is_empty() && old.writes_as(&writer)) {
            self.close_files()?;
            self.writer = Some(writer);
        }
        self.key = key;
        Ok(())
    }

    pub fn write(&mut self, ledger: &mut Ledger, arrays: &[ArrayRef], ops: &[Op]) -> Result<()> {
        let writer = self.writer.as_mut().ok_or_else(|| Error::failed("it is written before its columns are known"))?;
        let columns = writer.columns();
        let fields = columns.fields.iter().zip(columns.parquet.fields());
        let arrays = arrays.iter().zip(fields).map(|(array, (field, stored))| {
            conform(Rows::New, array, field, stored.data_type()).within(format_args!("column `{}`", field.name))
        });
        let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
        if let Some(&null) = self.key.iter().find(|&&at| arrays[at].null_count() > 0) {
            return Err(Error::failed(format!(
                "the primary key's column `{}` is null in a row",
                columns.fields[null].name
            ))
            .with_help("choose a `primaryKey` that is never null or a zero date, or use writeMode: append"));
        }
        let key = Vec::from_iter(self.key.iter().map(|&at| arrays[at].clone()));
        if !key.is_empty() && ops.contains(&Op::Delete) {
            self.deleted_keys.push(Keys::encode(&filter(&key, ops.iter().map(|op| *op == Op::Delete))?)?);
            arrays = filter(&arrays, ops.iter().map(|op| *op != Op::Delete))?;
        }
        if let Some((field, _)) =
            columns.fields.iter().zip(&arrays).find(|(field, array)| field.required && array.null_count() > 0)
        {
            return Err(Error::failed(format!("the table requires `{}`, and a row has null there", field.name))
                .with_help("make the column optional"));
        }
        let mut locations = writer.write(arrays, &mut || ledger.next_number(), &mut self.closed)?.into_iter();
        if !key.is_empty() {
            let keys = Keys::encode(&key)?;
            for (at, op) in ops.iter().enumerate() {
                let old = self.index.replace(&keys, at, if *op == Op::Delete { None } else { locations.next() });
                self.delete(old);
            }
        }
        Ok(())
    }

    #[inline]
    fn delete(&mut self, location: Option<Location>) {
        if let Some(Location { file, row }) = location {
            self.deleted.entry(file).or_default().insert(row);
        }
    }

    pub fn close_files(&mut self) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.close(&mut self.closed))
    }

    /// Finishes the open files, and lists all that hold rows.
    pub fn files(&mut self, ledger: &Ledger) -> Result<Vec<(u32, Arc<File>)>> {
        self.close_files()?;
        let live = ledger.live.iter().filter(|_| !self.truncates).map(|(number, live)| (*number, live.file.clone()));
        Ok(live.chain(self.closed.iter().cloned()).collect())
    }

    /// The rows that are gone from a file, committed or not.
    pub fn gone_from(&self, ledger: &Ledger, file: u32) -> RoaringBitmap {
        let committed = ledger.live.get(&file).map(LiveFile::deleted).unwrap_or_default();
        self.deleted.get(&file).into_iter().fold(committed, |all, more| all | more)
    }

    /// Which of these rows have a key that no finished file holds.
    pub fn lacks(&self, ledger: &Ledger, arrays: &[ArrayRef]) -> Result<BooleanArray> {
        let keys = Keys::encode(&Vec::from_iter(self.key.iter().map(|&at| arrays[at].clone())))?;
        let is_live = |Location { file, row }| match ledger.live.get(&file) {
            Some(live) => !live.is_deleted(row),
            None => self.closed.iter().any(|(number, _)| *number == file),
        };
        Ok((0..keys.as_array().len()).map(|at| Some(!self.index.get(&keys, at).is_some_and(is_live))).collect())
    }

    pub fn truncate(&mut self, table: &Table) {
        self.discard(table);
        (self.index, self.indexed, self.truncates) = (KeyIndex::default(), HashSet::new(), true);
    }

    /// Forgets all that is uncommitted. The files whose rows it moved are read again by the next `catch_up`.
    pub fn discard(&mut self, table: &Table) {
        self.writer.iter_mut().for_each(RowWriter::discard);
        if !self.is_offered {
            self.closed.iter().for_each(|(_, file)| table.storage.discard(file.path()));
        }
        self.indexed.retain(|number| !self.deleted.contains_key(number));
        self.clear();
    }

    fn clear(&mut self) {
        (self.closed, self.deleted, self.deleted_keys, self.outdone) = Default::default();
        (self.truncates, self.is_offered) = (false, false);
    }

    /// Finishes the data files, and writes the deletes against the table as the ledger has it.
    pub fn delta(&mut self, table: &Table, ledger: &Ledger, in_use: &HashSet<u32>) -> Result<Delta> {
        self.close_files()?;
        ledger.complete(table, ledger.removing((!self.truncates).then_some(&[])), &self.closed, &self.deleted, in_use)
    }

    pub fn committed(&mut self, table: &Table, ledger: &mut Ledger, delta: Delta) {
        let added: HashSet<&str> = delta.added.iter().map(|file| file.path()).collect();
        self.closed
            .iter()
            .filter(|(_, file)| !added.contains(file.path()))
            .for_each(|(_, emptied)| table.storage.discard(emptied.path()));
        self.indexed.extend(self.closed.iter().map(|(number, _)| *number));
        ledger.expect(delta, &self.closed);
        self.clear();
    }

    /// Brings the ledger and the index to the table, by reading the keys of the files that are new to them. Uncommitted
    /// changes stay on top; their files must be closed. `key` is empty in append mode.
    pub fn catch_up(&mut self, table: &Table, ledger: &mut Ledger, key: &[String]) -> Result<()> {
        let revived = ledger.catch_up(table)?;
        for Location { file, row } in self.outdone.drain(..) {
            self.deleted.entry(file).or_default().remove(row);
            self.indexed.remove(&file);
        }
        self.deleted.retain(|_, rows| !rows.is_empty());
        self.indexed.retain(|number| ledger.live.contains_key(number) && !revived.contains(number));
        if key.is_empty() || self.truncates {
            return Ok(());
        }
        ledger.fault.clone().map_or(Ok(()), Err)?;
        // The keys that other writers delete stay behind in the index, until they are most of it.
        let rows: u64 = ledger.live.values().map(|live| live.file.listing.record_count()).sum();
        if self.is_empty() && self.index.len() as u64 > 2 * rows + SPARE_KEYS {
            (self.index, self.indexed) = Default::default();
        }
        let unread = Vec::from_iter(ledger.live.iter().filter(|(number, _)| !self.indexed.contains(number)));
        if unread.is_empty() {
            return Ok(());
        }
        let columns = Columns::named(table.metadata.current_schema(), key)?;
        let uncommitted: HashSet<u32> = self.closed.iter().map(|(number, _)| *number).collect();
        for (&file, live) in unread {
            let deleted = live.deleted();
            // If another engine has added a second row for a key, the newer stays.
            let is_newer = |other: Location, row: u32| match ledger.live.get(&other.file) {
                Some(theirs) => {
                    !theirs.is_deleted(other.row)
                        && (theirs.sequence, other.file, other.row) > (live.sequence, file, row)
                }
                None => uncommitted.contains(&other.file),
            };
            scan::read_file(table, &live.file, &columns, &mut |arrays, first| {
                let keys = Keys::encode(&arrays)?;
                let nulls = keys.as_array().nulls();
                for (at, row) in (0..arrays[0].len()).zip(first..) {
                    if deleted.contains(row) || nulls.is_some_and(|nulls| nulls.is_null(at)) {
                        continue;
                    }
                    let here = Location { file, row };
                    let loser = match self.index.replace(&keys, at, Some(here)).filter(|other| *other != here) {
                        Some(other) if is_newer(other, row) => {
                            *self.clashes.entry(live.sequence).or_default() +=
                                u64::from(uncommitted.contains(&other.file));
                            self.index.replace(&keys, at, Some(other))
                        }
                        other => other.filter(|other| {
                            ledger.live.get(&other.file).is_some_and(|live| !live.is_deleted(other.row))
                        }),
                    };
                    self.outdone.extend(loser);
                    self.delete(loser);
                }
                Ok(())
            })?;
            self.indexed.insert(file);
        }
        for keys in self.deleted_keys.clone() {
            for at in 0..keys.as_array().len() {
                match self.index.replace(&keys, at, None) {
                    Some(again) if uncommitted.contains(&again.file) => {
                        _ = self.index.replace(&keys, at, Some(again));
                    }
                    moved => self.delete(moved),
                }
            }
        }
        Ok(())
    }
}

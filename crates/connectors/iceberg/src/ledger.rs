//! What the table holds at its current snapshot: each data file, with the rows that are gone from it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::FormatVersion;
use roaring::{MultiOps, RoaringBitmap};
use tenon_core::{Error, Result};

use crate::catalog::Table;
use crate::contents::{Contents, File, FileId};
use crate::deletes::{self, Positions};
use crate::{in_parallel, scan};

/// Under format 2, a delete file this small is always written again with the new positions.
const FEW_POSITIONS: u64 = 10_000;

#[derive(Clone)]
pub struct LiveFile {
    pub file: Arc<File>,
    pub sequence: i64,
    deletes: Vec<Deletes>,
}

#[derive(Clone)]
struct Deletes {
    file: Arc<File>,
    positions: Arc<RoaringBitmap>,
    /// Whether that file is about other data files too.
    is_shared: bool,
}

impl LiveFile {
    pub fn deleted(&self) -> RoaringBitmap {
        self.deletes.iter().map(|deletes| &*deletes.positions).union()
    }

    pub fn is_deleted(&self, row: u32) -> bool {
        self.deletes.iter().any(|deletes| deletes.positions.contains(row))
    }

    /// The share of its rows that are gone. It may be too high if another engine deleted some twice.
    pub fn deleted_share(&self) -> f64 {
        let deleted: u64 = self.deletes.iter().map(|deletes| deletes.positions.len()).sum();
        (deleted as f64 / self.file.listing.record_count().max(1) as f64).min(1.0)
    }
}

/// What one commit adds and removes.
#[derive(Default)]
pub struct Delta {
    pub added: Vec<Arc<File>>,
    pub removed: HashSet<FileId>,
    /// Whether the table's rows are the same afterwards.
    pub is_rewrite: bool,
    /// What the added delete files say, so that they need not be read back.
    positions: Vec<(FileId, Positions)>,
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }
}

#[derive(Default)]
pub struct Ledger {
    pub contents: Contents,
    /// By numbers that are never used twice, so one that is not here stands for a file that is gone.
    pub live: BTreeMap<u32, LiveFile>,
    /// Set if there are files whose rows cannot be told.
    pub fault: Option<Error>,
    numbers: HashMap<String, u32>,
    last_number: u32,
    positions: HashMap<FileId, Positions>,
    /// Delete files that are about no live file.
    dangling: Vec<FileId>,
}

impl Ledger {
    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// Takes note of a commit of ours, before `catch_up`.
    pub fn expect(&mut self, delta: Delta, numbered: &[(u32, Arc<File>)]) {
        self.positions.extend(delta.positions);
        self.numbers.extend(numbered.iter().map(|(number, file)| (file.path().to_owned(), *number)));
    }

    /// Reads what has changed. Returns the files in which rows have come back, as after a rollback.
    pub fn catch_up(&mut self, table: &Table) -> Result<Vec<u32>> {
        let contents =
            self.contents.moved_to(&table.storage, table.metadata.current_snapshot().map(|now| now.manifest_list()))?;
        let (readable, others): (Vec<_>, Vec<_>) = contents.entries().partition(|entry| scan::is_readable(&entry.file));
        let (mut data, deletes): (Vec<_>, Vec<_>) = readable.into_iter().partition(|entry| entry.file.is_data());
        let unread = Vec::from_iter(deletes.iter().filter(|entry| !self.positions.contains_key(&entry.file.id())));
        self.positions.extend(in_parallel(unread, |entry| Ok((entry.file.id(), deletes::read(table, &entry.file)?)))?);

        // Nothing fails from here on.
        self.fault = others.first().map(|entry| scan::unreadable(&entry.file));
        let mut numbers = std::mem::take(&mut self.numbers);
        let mut positions = std::mem::take(&mut self.positions);
        let before = std::mem::take(&mut self.live);
        data.sort_by_key(|entry| entry.sequence);
        for entry in data {
            let (path, number) = numbers
                .remove_entry(entry.file.path())
                .unwrap_or_else(|| (entry.file.path().to_owned(), self.next_number()));
            self.numbers.insert(path, number);
            self.live
                .insert(number, LiveFile { file: entry.file.clone(), sequence: entry.sequence, deletes: Vec::new() });
        }
        self.dangling.clear();
        for entry in deletes {
            let Some((id, of_files)) = positions.remove_entry(&entry.file.id()) else { continue };
            let mut is_used = false;
            for (path, rows) in &of_files {
                if let Some(live) = self.numbers.get(path).and_then(|number| self.live.get_mut(number)) {
                    live.deletes.push(Deletes {
                        file: entry.file.clone(),
                        positions: rows.clone(),
                        is_shared: of_files.len() > 1,
                    });
                    is_used = true;
                }
            }
            self.dangling.extend((!is_used && self.fault.is_none()).then(|| id.clone()));
            self.positions.insert(id, of_files);
        }
        let has_lost_deletes = |old: &LiveFile, now: &LiveFile| {
            let is_kept = |old: &Deletes| now.deletes.iter().any(|now| Arc::ptr_eq(&old.positions, &now.positions));
            !old.deletes.iter().all(is_kept) && !old.deleted().is_subset(&now.deleted())
        };
        let revived =
            before.iter().filter(|(number, old)| self.live.get(number).is_some_and(|now| has_lost_deletes(old, now)));
        let revived = revived.map(|(number, _)| *number).collect();
        self.contents = contents;
        Ok(revived)
    }

    /// Starts a commit that removes these data files, or with `None` all that the table holds.
    pub fn removing(&self, numbers: Option<&[u32]>) -> Delta {
        let mut delta = Delta::default();
        match numbers {
            None => delta.removed.extend(self.contents.entries().map(|entry| entry.file.id())),
            Some(numbers) => {
                numbers.iter().filter_map(|number| self.live.get(number)).for_each(|live| remove(&mut delta, live))
            }
        }
        delta
    }

    /// Completes a commit with new data files, and with deletes from those or from live ones, which it writes.
    /// A file that has no row left is removed, unless it is `in_use`.
    pub fn complete(
        &self,
        table: &Table,
        mut delta: Delta,
        new: &[(u32, Arc<File>)],
        deleted: &BTreeMap<u32, RoaringBitmap>,
        in_use: &HashSet<u32>,
    ) -> Result<Delta> {
        let is_empty = |file: &File, deleted: &RoaringBitmap| deleted.len() >= file.listing.record_count();
        let mut to_write = Vec::new();
        for (number, file) in new {
            let positions = deleted.get(number);
            if !positions.is_some_and(|positions| is_empty(file, positions)) {
                delta.added.push(file.clone());
                to_write.extend(positions.map(|positions| (file.clone(), Arc::new(positions.clone()))));
            }
        }
        for (number, live, fresh) in
            deleted.iter().filter_map(|(number, fresh)| Some((number, self.live.get(number)?, fresh)))
        {
            let all = live.deleted() | fresh;
            if is_empty(&live.file, &all) && !in_use.contains(number) {
                remove(&mut delta, live);
                continue;
            }
            // A vector must hold all. Parquet files are merged by size, so that a position is rewritten only a few times.
            let is_vector = table.metadata.format_version() == FormatVersion::V3;
            let mut own = Vec::from_iter(live.deletes.iter().filter(|deletes| !deletes.is_shared));
            own.sort_by_key(|deletes| deletes.positions.len());
            let mut merged = if is_vector { all } else { fresh.clone() };
            for deletes in own {
                if is_vector || deletes.positions.len() <= FEW_POSITIONS.max(merged.len() * 2) {
                    merged |= &*deletes.positions;
                    delta.removed.insert(deletes.file.id());
                }
            }
            to_write.push((live.file.clone(), Arc::new(merged)));
        }
        for (file, (data, positions)) in deletes::write(table, &to_write)?.into_iter().zip(to_write) {
            delta.positions.push((file.id(), [(data.path().to_owned(), positions)].into()));
            delta.added.push(Arc::new(file));
        }
        // An `append` snapshot may remove nothing.
        if !delta.removed.is_empty() || !delta.positions.is_empty() {
            delta.removed.extend(self.dangling.iter().cloned());
        }
        Ok(delta)
    }
}

/// A shared delete file stays, until it is found dangling.
fn remove(delta: &mut Delta, live: &LiveFile) {
    let own = live.deletes.iter().filter(|deletes| !deletes.is_shared).map(|deletes| &deletes.file);
    delta.removed.extend(own.chain([&live.file]).map(|file| file.id()));
}

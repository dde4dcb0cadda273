//! Rewrites small and delete-heavy data files.
//!
//! A rewrite keeps the order of the rows. So a row that the stream deletes meanwhile is found in the new file by
//! counting, and no work is ever lost to a conflict with the stream.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use arrow_select::filter::FilterBuilder;
use iceberg::spec::FormatVersion;
use roaring::RoaringBitmap;
use tenon_core::{Error, Result, Stop};

use crate::catalog::Table;
use crate::contents::File;
use crate::data_file::{DataFileWriter, FILE_ROWS};
use crate::ledger::{Ledger, LiveFile};
use crate::open::{Open, RACES};
use crate::remote::{Outcome, Remote};
use crate::scan;
use crate::schema::{Columns, is_handled};
use crate::storage::Storage;

const FEWEST_FILES: usize = 5;
const MOST_DELETED: f64 = 0.25;
/// A file this small joins any rewrite. A larger one waits for company of its own size.
const TINY_BYTES: u64 = 256 << 10;
const MOST_FILES: usize = 2000;

pub struct Input {
    pub number: u32,
    live: LiveFile,
    deleted: RoaringBitmap,
}

/// Its file is removed when it is dropped, unless a commit may have taken it.
pub struct Rewrite {
    inputs: Vec<Input>,
    /// `None` if no row was left.
    output: Option<Arc<File>>,
    /// Where the output is, for as long as it is ours to remove.
    storage: Option<Storage>,
}

impl Drop for Rewrite {
    fn drop(&mut self) {
        if let (Some(storage), Some(output)) = (&self.storage, &self.output) {
            storage.discard(output.path());
        }
    }
}

/// The files that each new one is to be made of. They take no more than twice the target size in all.
pub fn plan(ledger: &Ledger, target_bytes: u64, spared: &HashSet<String>) -> Vec<Vec<Input>> {
    let live_bytes =
        |live: &LiveFile| (live.file.listing.file_size_in_bytes() as f64 * (1.0 - live.deleted_share())) as u64;
    let is_heavy = |live: &LiveFile| live.deleted_share() >= MOST_DELETED;
    let mut partitions = HashMap::<_, Vec<_>>::new();
    for (number, live) in ledger.live.iter().filter(|_| ledger.fault.is_none()) {
        if (is_heavy(live) || live_bytes(live) < target_bytes / 2) && !spared.contains(live.file.path()) {
            partitions.entry((live.file.spec_id, live.file.listing.partition())).or_default().push((*number, live));
        }
    }
    let mut groups = Vec::new();
    let mut total_bytes = 0;
    let mut total_files = 0;
    for mut files in partitions.into_values() {
        files.sort_by_key(|(_, live)| (!is_heavy(live), live_bytes(live)));
        let mut bytes = 0;
        let mut rows = 0;
        let mut taken = 0;
        for (at, (_, live)) in files.iter().enumerate().take(MOST_FILES) {
            let more = live_bytes(live);
            let before = bytes;
            (bytes, rows) = (bytes + more, rows + live.file.listing.record_count());
            if at > 0 && (bytes > target_bytes || rows > FILE_ROWS as u64) {
                break;
            }
            let has_company = at + 1 >= FEWEST_FILES || (at > 0 && bytes >= target_bytes / 2);
            let is_worth_it = match more {
                _ if is_heavy(live) => true,
                ..=TINY_BYTES => has_company || is_heavy(files[0].1),
                _ => has_company && more <= before * 2,
            };
            if is_worth_it {
                taken = at + 1;
            }
        }
        files.truncate(taken);
        files.sort_by_key(|(number, _)| *number);
        (total_bytes, total_files) =
            (total_bytes + files.iter().map(|(_, live)| live_bytes(live)).sum::<u64>(), total_files + taken);
        let inputs = Vec::from_iter(files.into_iter().map(|(number, live)| Input {
            number,
            live: live.clone(),
            deleted: live.deleted(),
        }));
        groups.extend((taken > 0).then_some(inputs));
        if total_bytes >= target_bytes || total_files >= MOST_FILES {
            break;
        }
    }
    groups
}

/// The files that hold a column which a rewrite would lose, each with the reason.
pub fn unfit(table: &Table, groups: &[Vec<Input>]) -> Result<Vec<(String, Error)>> {
    let mut unfit = Vec::new();
    for Input { live, .. } in groups.iter().flatten() {
        unfit.extend(scan::unhandled_in(table, &live.file)?.map(|reason| (live.file.path().to_owned(), reason)));
    }
    Ok(unfit)
}

/// None of the files may be `unfit`.
pub fn rewrite(table: &Table, groups: Vec<Vec<Input>>, stop: &Stop) -> Result<Vec<Rewrite>> {
    let mut fields = table.metadata.current_schema().as_struct().fields().to_vec();
    fields.retain(|field| is_handled(field));
    let has_lineage = table.metadata.format_version() == FormatVersion::V3;
    fields.extend(Columns::lineage().into_iter().filter(|_| has_lineage));
    let columns = Columns::new(fields)?;
    let rewrite = |inputs: Vec<Input>| {
        // One thread decodes while this one encodes.
        let output = std::thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(2);
            let inputs = &inputs;
            let columns = &columns;
            let reading = scope.spawn(move || {
                inputs.iter().try_for_each(|input| {
                    input.read(table, columns, has_lineage, |arrays| {
                        stop.check().and_then(|()| sender.send(arrays).map_err(|_| Error::stopped()))
                    })
                })
            });
            let mut output = None;
            for arrays in batches.into_iter().filter(|arrays| !arrays[0].is_empty()) {
                let File { spec_id, listing } = &*inputs[0].live.file;
                let create = || {
                    DataFileWriter::for_rows(table, columns.clone(), (*spec_id, listing.partition().clone()), &arrays)
                };
                let file = output.take().map_or_else(create, Ok)?;
                output.insert(file).write(&arrays)?;
            }
            reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            output.map(DataFileWriter::finish).transpose()
        })?;
        Ok(Rewrite { inputs, output: output.map(Arc::new), storage: Some(table.storage.clone()) })
    };
    groups.into_iter().map(rewrite).collect()
}

impl Input {
    /// Hands over the rows that were live when it was chosen.
    fn read(
        &self,
        table: &Table,
        columns: &Columns,
        has_lineage: bool,
        mut on_rows: impl FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let Self { live, deleted, .. } = self;
        scan::read_file(table, &live.file, columns, &mut |mut arrays, first| {
            if let (true, [.., ids, sequences]) = (has_lineage, &mut arrays[..]) {
                inherit(ids, |at| live.file.listing.first_row_id().map(|id| id + i64::from(first) + at));
                inherit(sequences, |_| Some(live.sequence));
            }
            let kept = FilterBuilder::new(&scan::live_rows(deleted, first, arrays[0].len())).optimize().build();
            on_rows(arrays.iter().map(|array| kept.filter(array)).collect::<Result<_, _>>()?)
        })
    }
}

/// Fills in what a row that has not been moved before leaves to its file.
fn inherit(column: &mut ArrayRef, value_at: impl Fn(i64) -> Option<i64>) {
    let values = column.as_primitive::<Int64Type>().iter().zip(0..).map(|(own, at)| own.or_else(|| value_at(at)));
    *column = Arc::new(values.collect::<Int64Array>());
}

impl Rewrite {
    /// The new file's rows that have been deleted since. `None` if an input is gone or has had rows brought back.
    fn late_deletes(&self, ledger: &Ledger) -> Option<RoaringBitmap> {
        let mut late = RoaringBitmap::new();
        let mut first = 0;
        for Input { number, live, deleted } in &self.inputs {
            let now = ledger.live.get(number).filter(|now| now.file.path() == live.file.path())?.deleted();
            deleted.is_subset(&now).then_some(())?;
            late.extend((now - deleted).iter().map(|row| (first + u64::from(row) - deleted.rank(row)) as u32));
            first += live.file.listing.record_count() - deleted.len();
        }
        Some(late)
    }
}

/// If another writer gets in between, the files that it has left alone are tried again.
pub fn commit(remote: &Remote, open: &mut Open, mut rewrites: Vec<Rewrite>) -> Result<()> {
    for _ in 0..if open.has_peers() { RACES } else { 2 } {
        let began = Instant::now();
        open.refresh(remote)?;
        let mut new = Vec::new();
        let mut deleted = BTreeMap::new();
        rewrites.retain(|rewrite| {
            let Some(late) = rewrite.late_deletes(&open.ledger).filter(|_| open.ledger.fault.is_none()) else {
                return false;
            };
            if let Some(output) = &rewrite.output {
                let number = open.ledger.next_number();
                new.push((number, output.clone()));
                deleted.extend((!late.is_empty()).then_some((number, late)));
            }
            true
        });
        if rewrites.is_empty() || !open.changes.is_empty() {
            break;
        }
        let inputs = Vec::from_iter(rewrites.iter().flat_map(|rewrite| &rewrite.inputs).map(|input| input.number));
        let mut delta =
            open.ledger.complete(&open.table, open.ledger.removing(Some(&inputs)), &new, &deleted, &HashSet::new())?;
        delta.is_rewrite = true;
        let added: HashSet<&str> = delta.added.iter().map(|file| file.path()).collect();
        let offered = rewrites
            .iter_mut()
            .filter(|rewrite| rewrite.output.as_ref().is_some_and(|output| added.contains(output.path())));
        let offered = Vec::from_iter(offered.map(|rewrite| (rewrite.storage.take(), rewrite)));
        match open.offer(remote, &delta, Some(&open.position))? {
            Outcome::Landed(now) => {
                tracing::info!(
                    target = remote.target.name,
                    files = inputs.len(),
                    "{}: compacted {} files into {}",
                    remote.target.name,
                    inputs.len(),
                    offered.len()
                );
                open.ledger.expect(delta, &new);
                return open.adopt(remote, now, open.position.clone());
            }
            Outcome::Overtaken { now, is_sure } => {
                offered.into_iter().filter(|_| is_sure).for_each(|(storage, rewrite)| rewrite.storage = storage);
                open.give_way(remote, now, began)?;
            }
        }
    }
    Ok(())
}

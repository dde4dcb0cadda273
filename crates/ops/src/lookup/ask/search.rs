//! Asks a database for the keys that its last load lacks, when the events that miss them are newer than that.
//!
//! An answer may have more rows than were asked for, and those whose keys are new are all taken. So reading the whole
//! query is an answer too. It is the fallback for any search, and it settles every event that came before it.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{Array, Int64Array, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use hashbrown::HashSet;
use tenon_core::sql::Among;
use tenon_core::{Batch, Detail, Error, ErrorKind, Finder, OnBatch, Result, Stop, now_millis};

use super::absent::Absent;
use super::pace::{PACE, passing};
use crate::lookup::image::column_of;
use crate::lookup::key::{Misfit, as_bytes, bytes_of};
use crate::lookup::slot::Loaded;
use crate::lookup::sorted::keys_at;
use crate::lookup::{Duplicates, Image, Join, Slot};

/// Fewer keys than this are searched for, however small the reference.
const MANY_KEYS: usize = 1000;
/// A search that takes less is not slow, however quick a whole read is.
const SLOW: Duration = Duration::from_millis(100);

pub struct Searcher {
    finder: Box<dyn Finder>,
    max_rows: usize,
    absent: Absent,
    /// When the load began that `absent` adds to.
    load: Option<Instant>,
    /// When the last whole read began.
    read_all_at: Option<Instant>,
    next_query: Instant,
    /// The moment of the last events that were searched for, and the time that all events of that moment have cost.
    spent: Option<(Instant, Duration)>,
    last_search: Option<Range<Instant>>,
}

impl Searcher {
    pub fn new(finder: Box<dyn Finder>, max_rows: usize) -> Self {
        Self {
            finder,
            max_rows,
            absent: Absent::default(),
            load: None,
            read_all_at: None,
            next_query: Instant::now(),
            spent: None,
            last_search: None,
        }
    }

    /// Adds to the slot whatever the database has for the events that `missed`.
    pub fn ask(&mut self, slot: &Slot, join: &Join, batch: &Batch, missed: &BooleanBuffer, stop: &Stop) -> Result<()> {
        let Some((visible_by, loaded)) = batch.details.visible_by.zip(slot.loaded()) else { return Ok(()) };
        if visible_by <= loaded.began.max(self.read_all_at.unwrap_or(loaded.began)) {
            return Ok(());
        }
        if self.load.replace(loaded.began) != Some(loaded.began) {
            self.absent = Absent::default();
        }
        let columns = join.event_keys(batch)?.0;
        let encoded = join.encode(&columns, batch.len())?;
        let keys = bytes_of(encoded.clone())?;
        let mut distinct = HashSet::<_, foldhash::fast::RandomState>::default();
        let is_open =
            |event: &usize| !self.absent.has(keys.value(*event), visible_by) && distinct.insert(keys.value(*event));
        let events = Vec::from_iter(missed.set_indices().filter(is_open));
        if events.is_empty() {
            return Ok(());
        }

        let waiting_since = Instant::now();
        self.wait_for_turn(visible_by, stop)?;
        let asked = Instant::now();
        let asked_millis = now_millis();
        let spent = self.spent.filter(|(moment, _)| *moment == visible_by).map_or(Duration::ZERO, |(_, spent)| spent);
        let is_sorted = join.settings.is_sorted();
        let room = self.max_rows.saturating_sub(if is_sorted { 0 } else { loaded.rows + slot.size().rows });
        let mut rows = None;
        let mut reads_all =
            join.keys.is_empty() || self.is_cheaper_to_read_all(&loaded, events.len(), spent, visible_by);
        if !reads_all {
            let among = join.conditions(batch, &columns, &events)?;
            let mut is_searched = false;
            rows = new_rows(slot, join, room, |on_batch| self.search(&among, on_batch).map(|done| is_searched = done))?;
            reads_all = !is_searched || rows.as_ref().is_some_and(|rows| !is_sorted && needs_order(join, rows));
            self.last_search = Some(asked..Instant::now());
            self.spent = Some((visible_by, spent + waiting_since.elapsed()));
            if reads_all {
                self.wait_for_turn(visible_by, stop)?;
            }
        }
        if reads_all {
            rows = new_rows(slot, join, room, |on_batch| self.finder.read_all(on_batch).map_err(passing))?;
        }
        if is_sorted {
            // An answer has all the rows of a key, which take the place of those that the image had.
            let asked_for = UInt32Array::from_iter_values(events.iter().map(|event| *event as u32));
            let asked_for = (!reads_all).then(|| keys_at(&encoded, &asked_for)).transpose()?;
            let own = |rows| if reads_all { Ok(rows) } else { with_keys(join, &rows, |key| distinct.contains(key)) };
            slot.replace_found(asked, asked_for, rows.map(own).transpose()?)?;
        } else if let Some(rows) = rows {
            // Rows that disagree stop the run only when an event needs their key.
            let chosen = one_for_each_key(join, &rows).or_else(|_| {
                reads_all = false;
                one_for_each_key(join, &with_keys(join, &rows, |key| distinct.contains(key))?)
            });
            let mut found = Batch::inserts(chosen?);
            found.details.set(Detail::Time, Arc::new(Int64Array::from_value(asked_millis, found.len())));
            slot.add_found(&found)?;
        }
        if reads_all {
            self.read_all_at = Some(asked);
        }
        // Those that were found will hit, and not be looked for here.
        for event in events {
            self.absent.add(keys.value(event), asked);
        }
        Ok(())
    }

    fn wait_for_turn(&mut self, visible_by: Instant, stop: &Stop) -> Result<()> {
        stop.sleep(self.next_query.max(visible_by).saturating_duration_since(Instant::now()))?;
        self.next_query = Instant::now() + PACE;
        Ok(())
    }

    /// A whole read settles the rest of a copy or of a backlog, and the events that a slow search has kept waiting.
    fn is_cheaper_to_read_all(&self, loaded: &Loaded, keys: usize, spent: Duration, visible_by: Instant) -> bool {
        let is_behind_slow_search = self
            .last_search
            .as_ref()
            .is_some_and(|search| visible_by < search.end && search.end - search.start > (loaded.took / 2).max(SLOW));
        keys >= loaded.rows.max(MANY_KEYS) || spent > loaded.took.max(SLOW) || is_behind_slow_search
    }

    /// Returns false if only a whole read can answer.
    fn search(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        if among.iter().any(|among| among.values.is_empty()) {
            return Ok(true);
        }
        match self.finder.find(among, on_batch) {
            // It may be a query that cannot be nested, or a key that the column's character set lacks.
            Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Spec) => {
                tracing::debug!("a search failed, so the whole query is read: {error}");
                Ok(false)
            }
            searched => searched.map_err(passing),
        }
    }
}

/// A search need not keep the order that says which of a key's rows is the first.
fn needs_order(join: &Join, rows: &RecordBatch) -> bool {
    join.settings.duplicates != Duplicates::Fail && Image::build(join, rows).is_ok_and(|image| image.has_repeats)
}

/// Those of an answer's rows whose keys the slot lacks, or for a sorted image all. `None` if there are none.
fn new_rows(
    slot: &Slot,
    join: &Join,
    mut room: usize,
    answer: impl FnOnce(OnBatch<'_>) -> Result<()>,
) -> Result<Option<RecordBatch>> {
    let mut batches = Vec::new();
    let mut is_full = false;
    let answered = answer(&mut |rows| {
        let keys = join.reference_keys(|field| column_of(&rows, field), Misfit::Miss)?.0;
        let new = match join.settings.is_sorted() {
            true => rows,
            false => filter_record_batch(&rows, &slot.lacks(&keys, &Batch::inserts(rows.clone()))?.into())?,
        };
        is_full = new.num_rows() > room;
        room = room.saturating_sub(new.num_rows());
        batches.extend((new.num_rows() > 0).then_some(new));
        if is_full { Err(Error::stopped()) } else { Ok(()) }
    });
    if is_full {
        return Err(Error::failed("it has grown past its `maxRows`")
            .with_help("narrow the reference, or raise `maxRows` if it fits in memory"));
    }
    answered?;
    Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
}

fn with_keys(join: &Join, rows: &RecordBatch, is_wanted: impl Fn(&[u8]) -> bool) -> Result<RecordBatch> {
    let keys = as_bytes(&join.reference_keys(|field| column_of(rows, field), Misfit::Miss)?.0)?;
    let wanted = BooleanBuffer::collect_bool(rows.num_rows(), |row| is_wanted(keys.value(row)));
    Ok(filter_record_batch(rows, &wanted.into())?)
}

fn one_for_each_key(join: &Join, rows: &RecordBatch) -> Result<RecordBatch> {
    let keys = join.reference_keys(|field| column_of(rows, field), Misfit::Fail)?.0;
    let chosen = Image::build(join, rows)?.probe(&keys, &BooleanBuffer::new_set(rows.num_rows()))?;
    let is_chosen = |row: usize| chosen.is_valid(row) && chosen.value(row) as usize == row;
    Ok(filter_record_batch(rows, &BooleanBuffer::collect_bool(rows.num_rows(), is_chosen).into())?)
}

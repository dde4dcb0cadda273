//! A reference that follows a stream of changes: append-only segments, and an index that is updated in place.
//!
//! A change appends its row and marks the one that it replaces as dead. A segment that is mostly dead, or one
//! of many small ones, has its live rows moved to a new segment. So a change never copies the image, and dead
//! rows are never more than half of it.

mod history;
mod index;
mod segment;
mod shared;
mod twins;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use hashbrown::HashTable;
use tenon_core::{BATCH_ROWS, Batch, Detail, Op, Result};

use self::history::{Held, History};
use self::index::LiveIndex;
use self::segment::{JOIN_KEY, Place, RECORD_KEY, Segment, Segments};
use super::changing::{Changing, Under};
use super::records::column_of;
use super::stale::Stale;
use crate::lookup::find::{Slot, find_all};
use crate::lookup::found::Found;
use crate::lookup::join::Identity;
use crate::lookup::key::as_bytes;
use crate::lookup::numbers::Spelling;
use crate::lookup::{Duplicates, Join, OnChange, image};

pub(in crate::lookup) const BEFORE_ALL: i64 = i64::MIN;

const SMALL_ROWS: usize = 1024;
const MOST_SMALL_SEGMENTS: usize = 32;

#[derive(Default)]
pub struct LiveImage {
    segments: Segments,
    index: LiveIndex,
    history: History,
    rows: usize,
    arrived: u64,
    /// Of every key that it has had.
    pub(in crate::lookup) spellings: Vec<Spelling>,
    /// What it was before it was emptied, until the next `settle`.
    emptied: Option<Box<Self>>,
    /// The keys that have changed, if the join repairs.
    pub changed: Stale,
    /// The rows whose traced values have yet to be added to those.
    untraced: Vec<Place>,
    widest_row: usize,
}

impl LiveImage {
    pub(in crate::lookup) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.index.tables[JOIN_KEY].iter().filter_map(|place| self.segments.key(JOIN_KEY, *place))
    }

    /// Counting the dead ones.
    #[cfg(test)]
    pub(in crate::lookup) fn stored_rows(&self) -> usize {
        self.segments.iter().map(|(_, segment)| segment.is_live.len()).sum()
    }

    /// Comes before any row is moved.
    fn trace(&mut self, join: &Join) -> Result<()> {
        let places = std::mem::take(&mut self.untraced);
        if !places.is_empty() {
            let values = join.traced().map(|at| self.segments.gather(&places, |segment| &segment.payload[at]));
            self.changed.values.push(values.collect::<Result<_>>()?);
        }
        Ok(())
    }

    /// An event that found a key by another spelling may no longer do so.
    fn take_spellings(&mut self, join: &Join, more: Vec<Spelling>) {
        self.spellings.resize_with(more.len(), Spelling::default);
        let changes = self.spellings.iter_mut().zip(more).map(|(known, more)| known.add(more));
        if changes.filter(|has_changed| *has_changed).count() > 0 && join.settings.on_change == OnChange::Repair {
            self.changed.digests.extend(Vec::from_iter(self.keys().map(|key| join.digest(key))));
        }
    }

    fn replace(&mut self, join: &Join, old: Option<Place>, new: Option<Place>, transaction: Option<i64>) {
        let Self { segments, index, .. } = self;
        let keys = [old, new].map(|place| segments.key(JOIN_KEY, place?));
        if let Some(transaction) = transaction {
            for key in keys.into_iter().flatten() {
                self.history.note(key, transaction, index.held(key, index.find(segments, JOIN_KEY, key)));
            }
        }
        // Among twins, even a repeat can change which is the last.
        let is_repeat = || {
            keys[0] == keys[1]
                && keys[0].is_some_and(|key| !index.twins.contains_key(key))
                && old.zip(new).is_some_and(|(old, new)| !segments.differ(old, new))
        };
        if join.settings.on_change == OnChange::Repair && !is_repeat() {
            self.changed.digests.extend(keys.into_iter().flatten().map(|key| join.digest(key)));
            self.untraced.extend([old, new].into_iter().flatten().filter(|_| !join.settings.traced.is_empty()));
        }
        if let Some(old) = old {
            index.remove(segments, &join.settings, old);
            segments.set_live(old, false);
            self.rows -= 1;
        }
        if let Some(new) = new {
            index.insert(segments, &join.settings, new);
            segments.set_live(new, true);
            self.rows += 1;
        }
    }

    /// Removes the records whose time is before this, and counts their keys as changed.
    pub(in crate::lookup) fn expire(&mut self, join: &Join, time: i64) -> Result<()> {
        let is_old = |place: &Place| self.segments.stamp(*place).is_some_and(|(own, _)| own < time);
        for old in Vec::from_iter(self.index.tables[JOIN_KEY].iter().copied().filter(is_old)) {
            self.replace(join, Some(old), None, None);
        }
        self.trace(join)?;
        self.reclaim()
    }

    pub(in crate::lookup) fn check_duplicates(&self, join: &Join) -> Result<()> {
        let labels =
            self.index.twins.values().filter(|twins| twins.disagree()).filter_map(|twins| twins.label.as_ref());
        labels.min().map_or(Ok(()), |key| Err(join.duplicate(key)))
    }

    /// The image to probe as of `BEFORE_ALL`, for what it held at the last `settle`.
    pub(in crate::lookup) fn settled(&self) -> &Self {
        self.emptied.as_deref().unwrap_or(self)
    }

    fn reclaim(&mut self) -> Result<()> {
        let is_small = |segment: &Segment| segment.is_live.len() < SMALL_ROWS;
        let merges_small = self.segments.iter().filter(|(_, segment)| is_small(segment)).count() > MOST_SMALL_SEGMENTS;
        let mut emptied = Vec::new();
        let mut moving = Vec::new();
        for (number, segment) in self.segments.iter() {
            if segment.live_rows * 2 <= segment.is_live.len() || (merges_small && is_small(segment)) {
                emptied.push(number as usize);
                let live = (0..).zip(&segment.is_live).filter(|(_, is_live)| **is_live);
                moving.extend(live.map(|(row, _)| (number, row)));
            }
        }
        for places in moving.chunks(BATCH_ROWS) {
            let number = self.segments.add(self.segments.copy(places)?);
            for (row, old) in (0..).zip(places) {
                self.index.relocate(&self.segments, *old, (number, row));
            }
        }
        for number in emptied {
            self.segments.0[number] = None;
        }
        Ok(())
    }

    /// Copies the payload of the hits. An event sees the changes up to the transaction that `as_of` gives for it, or
    /// else all.
    pub(in crate::lookup) fn probe(
        &self,
        join: &Join,
        keys: &[ArrayRef],
        asked: &BooleanBuffer,
        events: &Batch,
        as_of: &dyn Fn(usize) -> Option<i64>,
    ) -> Result<Found> {
        let keys = as_bytes(keys)?;
        let key_of = |place| self.segments.key(JOIN_KEY, place).unwrap_or_default();
        let LiveIndex { tables, hasher, .. } = &self.index;
        let current = find_all(&tables[JOIN_KEY], hasher, keys.len(), |event| keys.value(event), key_of);

        let mut places = Vec::with_capacity(keys.len());
        let mut duplicate = None;
        let rows = keys.iter().enumerate().map(|(event, key)| {
            let key = key.filter(|_| asked.value(event))?;
            let now = || self.index.held(key, Some(current[event]).filter(|place| *place != Place::NONE));
            match self.history.as_of(key, || as_of(event)).unwrap_or_else(now) {
                Held::Row(place) => {
                    places.push(place);
                    return Some(places.len() as u32 - 1);
                }
                Held::Duplicates => _ = duplicate.get_or_insert(event),
                Held::Nothing => {}
            }
            None
        });
        let rows = rows.collect();
        if let Some(event) = duplicate {
            return Err(join.duplicate(&join.key_of_event(join.key_texts(events, asked)?.value(event))));
        }
        Ok((rows, self.segments.gather_payload(&places)?))
    }
}

impl Changing for LiveImage {
    fn rows(&self) -> usize {
        self.rows
    }

    fn memory_size(&self) -> usize {
        let segments = self.segments.iter().map(|(_, segment)| {
            // The second keys share the buffers of the first, unless they have an index.
            let keys = segment.keys.iter().zip(&self.index.tables).filter(|(_, index)| !index.is_empty());
            keys.map(|(keys, _)| keys.get_array_memory_size()).sum::<usize>()
                + image::memory_size(&segment.payload)
                + size_of_val(&segment.stamps[..])
                + segment.is_live.len()
        });
        segments.chain(self.index.tables.iter().map(HashTable::allocation_size)).sum()
    }

    fn apply(&mut self, join: &Join, batch: &Batch) -> Result<usize> {
        let (segment, spellings) = Segment::of(join, batch, self.arrived)?;
        self.arrived += batch.len() as u64;
        self.widest_row = self.widest_row.max(image::widest_row(&segment.payload));
        self.take_spellings(join, spellings);
        let number = self.segments.add(segment);
        let transactions = batch.details.numbers(Detail::Transaction);
        // Nothing can delete a record that has no key, so those after it could never be the first.
        let keeps_keyless =
            join.settings.duplicates == Duplicates::First && matches!(join.identity, Identity::MessageKey);
        let mut skipped = 0;
        for (row, op) in (0..).zip(&batch.ops) {
            let place = (number, row);
            let has_key = self.segments.key(JOIN_KEY, place).is_some();
            let old = self.index.earlier(&self.segments, place);
            let new = (has_key && *op != Op::Delete).then_some(place);
            skipped += usize::from(!has_key && *op != Op::Delete);
            if old.is_some() && keeps_keyless && self.segments.key(RECORD_KEY, place).is_none() {
                continue;
            }
            self.replace(join, old, new, transactions(row as usize));
            if let Some(key) = new.and_then(|new| self.segments.key(JOIN_KEY, new))
                && let Some(twins) = self.index.twins.get_mut(key).filter(|twins| twins.disagree())
            {
                twins.label = Some(join.key_of_row(|field| column_of(batch, field), row as usize)?);
            }
        }
        self.trace(join)?;
        if self.history.is_empty() {
            self.reclaim()?;
        }
        Ok(skipped)
    }

    fn empty(&mut self) {
        let mut before = std::mem::take(self);
        self.emptied = before.emptied.take().or(Some(Box::new(before)));
    }

    fn settle(&mut self) -> Result<bool> {
        self.history = History::default();
        self.reclaim().map(|()| self.emptied.take().is_some())
    }

    fn recall(&mut self, join: &Join, rows: &Batch, under: Under) -> Result<(BooleanBuffer, Vec<ArrayRef>)> {
        let number = self.segments.add(Segment::of(join, rows, 0)?.0);
        let key = |place| self.segments.key(JOIN_KEY, place);
        let own = |new: Place| {
            self.index.earlier(&self.segments, new).filter(|old| under == Under::AnyKey || key(*old) == key(new))
        };
        let places = Vec::from_iter((0..rows.len() as u32).map(|row| own((number, row))));
        self.segments.0[number as usize] = None;
        let is_held = places.iter().map(Option::is_some).collect();
        Ok((is_held, self.segments.gather_payload(&Vec::from_iter(places.into_iter().flatten()))?))
    }

    fn widest_row(&self) -> usize {
        self.widest_row
    }

    fn take_changed(&mut self, _: &Join) -> Result<Stale> {
        Ok(std::mem::take(&mut self.changed))
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    fn traced_where(
        &self,
        join: &Join,
        pick: &dyn Fn(&[ArrayRef]) -> Result<BooleanBuffer>,
    ) -> Result<Vec<Vec<ArrayRef>>> {
        let pieces = self.segments.iter().map(|(_, own)| join.traced_among(&own.payload, pick(&own.payload)?));
        pieces.filter_map(Result::transpose).collect()
    }
}

#[cfg(test)]
mod followed_tests;
#[cfg(test)]
mod tests;

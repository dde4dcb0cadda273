//! A reference that follows a stream of changes: append-only segments, and an index that is updated in place.
//!
//! A change appends its row and marks the one that it replaces as dead. A segment that is mostly dead, or one
//! of many small ones, has its live rows moved to a new segment. So a change never copies the image, and dead
//! rows are never more than half of it.

mod history;
mod segment;

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::interleave::interleave;
use foldhash::fast::RandomState;
use hashbrown::hash_table::Entry;
use hashbrown::{HashMap, HashTable};
use tenon_core::{BATCH_ROWS, Batch, Detail, Details, Op, Result, now_millis};

use self::history::History;
use self::segment::{Place, Segment, segment_of};
use crate::compare::comparison;
use crate::lookup::find::{Slot, find_all};
use crate::lookup::join::Identity;
use crate::lookup::key::as_bytes;
use crate::lookup::{Join, OnChange, changes, image};

pub(in crate::lookup) const BEFORE_ALL: i64 = i64::MIN;

const SMALL_ROWS: usize = 1024;
const MOST_SMALL_SEGMENTS: usize = 32;

/// The two ways to find a row. The second is used only if the join is not on what identifies a record.
const JOIN_KEY: usize = 0;
const RECORD_KEY: usize = 1;

#[derive(Default)]
pub struct LiveImage {
    segments: Vec<Option<Segment>>,
    indexes: [HashTable<Place>; 2],
    hasher: RandomState,
    /// A followed table's live rows whose join key the index has for another row.
    twins: HashMap<Box<[u8]>, BTreeSet<Place>, RandomState>,
    history: History,
    /// What it was before it was emptied, until the next `settle`.
    emptied: Option<Box<Self>>,
    /// The digests of the keys that have changed, if the join repairs.
    pub changed: Vec<u32>,
    /// The most bytes that any hit has ever added.
    pub widest_row: usize,
}

#[inline]
fn key_at(segments: &[Option<Segment>], index: usize, (segment, row): Place) -> Option<&[u8]> {
    let keys = &segments[segment as usize].as_ref()?.keys[index];
    keys.is_valid(row as usize).then(|| keys.value(row as usize))
}

impl LiveImage {
    pub fn rows(&self) -> usize {
        self.indexes[JOIN_KEY].len().max(self.indexes[RECORD_KEY].len())
    }

    pub fn memory_size(&self) -> usize {
        let segments = self.segments.iter().flatten().map(|segment| {
            // The second keys share the buffers of the first, unless they have an index.
            let keys = segment.keys.iter().zip(&self.indexes).filter(|(_, index)| !index.is_empty());
            keys.map(|(keys, _)| keys.get_array_memory_size()).sum::<usize>()
                + image::memory_size(&segment.payload)
                + size_of_val(&segment.times[..])
                + segment.is_live.len()
        });
        segments.chain(self.indexes.iter().map(HashTable::allocation_size)).sum()
    }

    pub(in crate::lookup) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.indexes[JOIN_KEY].iter().filter_map(|place| key_at(&self.segments, JOIN_KEY, *place))
    }

    /// Counting the dead ones.
    #[cfg(test)]
    pub(in crate::lookup) fn stored_rows(&self) -> usize {
        self.segments.iter().flatten().map(|segment| segment.is_live.len()).sum()
    }

    /// The last change of a key wins. Returns how many rows were skipped for want of a key of the right type.
    pub fn apply(&mut self, join: &Join, batch: &Batch) -> Result<usize> {
        let segment = segment_of(join, batch)?;
        self.widest_row = self.widest_row.max(image::widest_row(&segment.payload));
        let number = self.add(segment);
        let transactions = batch.details.numbers(Detail::Transaction);
        let mut skipped = 0;
        for (row, op) in (0..).zip(&batch.ops) {
            let place = (number, row);
            let [key, record] = [JOIN_KEY, RECORD_KEY].map(|index| key_at(&self.segments, index, place));
            // Another record with the same join key stays if this one is deleted, or is a row of a table.
            let evicts = record.is_none() || (*op != Op::Delete && !matches!(join.identity, Identity::Columns(_)));
            let own = record.and_then(|record| self.find(RECORD_KEY, record));
            let evicted = key.filter(|_| evicts).and_then(|key| self.find(JOIN_KEY, key));
            let old = [own, evicted.filter(|_| evicted != own)];
            let new = key.filter(|_| *op != Op::Delete).map(|_| place);
            skipped += usize::from(key.is_none() && *op != Op::Delete);

            let touched =
                old.into_iter().chain([new]).flatten().filter_map(|place| key_at(&self.segments, JOIN_KEY, place));
            if let Some(transaction) = transactions(row as usize) {
                for key in touched.clone() {
                    let before = self.find(JOIN_KEY, key);
                    self.history.note(key, transaction, before);
                }
            }
            if join.settings.on_change == OnChange::Repair && !self.is_repeat(old, new)? {
                self.changed.extend(touched.map(changes::digest));
            }
            old.into_iter().flatten().for_each(|old| self.set_live(old, false));
            new.into_iter().for_each(|new| self.set_live(new, true));
        }
        if self.history.is_empty() {
            self.reclaim()?;
        }
        Ok(skipped)
    }

    /// Whether a row takes the place of just one, with the same key and selected values.
    fn is_repeat(&self, old: [Option<Place>; 2], new: Option<Place>) -> Result<bool> {
        let ([Some(old), None] | [None, Some(old)], Some(new)) = (old, new) else { return Ok(false) };
        let [before, after] = [old, new]
            .map(|(segment, _)| self.segments[segment as usize].as_ref().map_or(&[][..], |segment| &segment.payload));
        Ok(key_at(&self.segments, JOIN_KEY, old) == key_at(&self.segments, JOIN_KEY, new)
            && !comparison(before, after)?(old.1 as usize, new.1 as usize))
    }

    /// Empties a followed table. A repair goes on seeing what it had, since the transaction may fill it again.
    pub fn empty(&mut self) {
        let mut before = std::mem::take(self);
        self.emptied = before.emptied.take().or(Some(Box::new(before)));
    }

    /// Forgets a followed table's earlier states, once all events up to its last change have been joined.
    /// Returns whether it had been emptied.
    pub fn settle(&mut self) -> Result<bool> {
        self.history = History::default();
        self.reclaim().map(|()| self.emptied.take().is_some())
    }

    /// The image to probe as of `BEFORE_ALL`, for what it held at the last `settle`.
    pub(in crate::lookup) fn settled(&self) -> &Self {
        self.emptied.as_deref().unwrap_or(self)
    }

    fn add(&mut self, segment: Segment) -> u32 {
        let number = self.segments.iter().position(Option::is_none).unwrap_or(self.segments.len());
        self.segments.resize_with(self.segments.len().max(number + 1), || None);
        self.segments[number] = Some(segment);
        number as u32
    }

    #[inline]
    fn find(&self, index: usize, key: &[u8]) -> Option<Place> {
        self.indexes[index]
            .find(self.hasher.hash_one(key), |place| key_at(&self.segments, index, *place) == Some(key))
            .copied()
    }

    /// Puts a row into the indexes, or takes it out.
    fn set_live(&mut self, place: Place, is_live: bool) {
        let Self { segments, indexes, hasher, twins, .. } = self;
        for (index, table) in indexes.iter_mut().enumerate() {
            let key_of = |place: &Place| key_at(segments, index, *place);
            let Some(key) = key_of(&place) else { continue };
            let hash = |place: &Place| hasher.hash_one(key_of(place).unwrap_or_default());
            match (table.entry(hasher.hash_one(key), |other| key_of(other) == Some(key), hash), is_live) {
                (Entry::Vacant(slot), true) => drop(slot.insert(place)),
                (Entry::Vacant(_), false) => {}
                (Entry::Occupied(mut slot), true) => {
                    twins.entry(key.into()).or_default().insert(std::mem::replace(slot.get_mut(), place));
                }
                (Entry::Occupied(mut slot), false) => match twins.get_mut(key).filter(|_| index == JOIN_KEY) {
                    None => drop(slot.remove()),
                    Some(others) => {
                        if !others.remove(&place) {
                            *slot.get_mut() = others.pop_last().unwrap_or(place);
                        }
                        if others.is_empty() {
                            twins.remove(key);
                        }
                    }
                },
            }
        }
        if let Some(segment) = &mut segments[place.0 as usize] {
            segment.is_live[place.1 as usize] = is_live;
            segment.live_rows = if is_live { segment.live_rows + 1 } else { segment.live_rows - 1 };
        }
    }

    fn reclaim(&mut self) -> Result<()> {
        let is_small = |segment: &Segment| segment.is_live.len() < SMALL_ROWS;
        let merges_small =
            self.segments.iter().flatten().filter(|segment| is_small(segment)).count() > MOST_SMALL_SEGMENTS;
        let mut emptied = Vec::new();
        let mut moving = Vec::new();
        for (number, segment) in
            (0..).zip(&self.segments).filter_map(|(number, segment)| Some((number, segment.as_ref()?)))
        {
            if segment.live_rows * 2 <= segment.is_live.len() || (merges_small && is_small(segment)) {
                emptied.push(number as usize);
                moving
                    .extend((0..).zip(&segment.is_live).filter(|(_, is_live)| **is_live).map(|(row, _)| (number, row)));
            }
        }
        for places in moving.chunks(BATCH_ROWS) {
            let keys =
                |index: usize| self.gather(places, |segment| &segment.keys[index]).map(|keys| keys.as_binary().clone());
            let times = places.iter().filter_map(|place| self.time_at(*place)).collect();
            let segment = Segment {
                keys: [keys(JOIN_KEY)?, keys(RECORD_KEY)?],
                times,
                payload: self.gather_payload(places)?,
                is_live: vec![false; places.len()],
                live_rows: 0,
            };
            let number = self.add(segment);
            for (row, old) in (0..).zip(places) {
                self.set_live(*old, false);
                self.set_live((number, row), true);
            }
        }
        emptied.into_iter().for_each(|number| self.segments[number] = None);
        Ok(())
    }

    fn time_at(&self, (segment, row): Place) -> Option<i64> {
        self.segments[segment as usize].as_ref()?.times.get(row as usize).copied()
    }

    /// One column's values at these places, of which there is at least one.
    fn gather<'a>(&'a self, places: &[Place], column: impl Fn(&'a Segment) -> &'a dyn Array) -> Result<ArrayRef> {
        let mut arrays = Vec::new();
        let mut positions = vec![None; self.segments.len()];
        let rows = places.iter().map(|&(segment, row)| {
            let position = positions[segment as usize].get_or_insert_with(|| {
                arrays.extend(self.segments[segment as usize].as_ref().map(&column));
                arrays.len() - 1
            });
            (*position, row as usize)
        });
        let rows: Vec<_> = rows.collect();
        Ok(interleave(&arrays, &rows)?)
    }

    fn gather_payload(&self, places: &[Place]) -> Result<Vec<ArrayRef>> {
        let first = places.first().and_then(|(segment, _)| self.segments[*segment as usize].as_ref());
        (0..first.map_or(0, |segment| segment.payload.len()))
            .map(|at| self.gather(places, |segment| &segment.payload[at]))
            .collect()
    }

    /// A copy of the payload of the hits, and for each event its row of that. An event sees the changes up to the
    /// transaction that `as_of` gives for it, or else all.
    pub(in crate::lookup) fn probe(
        &self,
        join: &Join,
        keys: &[ArrayRef],
        asked: &BooleanBuffer,
        details: &Details,
        as_of: &dyn Fn(usize) -> Option<i64>,
    ) -> Result<(UInt32Array, Vec<ArrayRef>)> {
        let keys = as_bytes(keys)?;
        let times = details.numbers(Detail::Time);
        let now = now_millis();
        let is_timely = |event, place| {
            let apart = || Some(self.time_at(place)?.abs_diff(times(event).unwrap_or(now)));
            join.settings
                .within
                .is_none_or(|within| apart().is_some_and(|apart| u128::from(apart) <= within.as_millis()))
        };
        let key_of = |place| key_at(&self.segments, JOIN_KEY, place).unwrap_or_default();
        let current = find_all(&self.indexes[JOIN_KEY], &self.hasher, keys.len(), |event| keys.value(event), key_of);

        let mut places = Vec::with_capacity(keys.len());
        let rows = keys.iter().enumerate().map(|(event, key)| {
            let key = key.filter(|_| asked.value(event))?;
            let now = || Some(current[event]).filter(|place| *place != Place::NONE);
            let place = self.history.as_of(key, || as_of(event)).unwrap_or_else(now);
            places.push(place.filter(|place| is_timely(event, *place))?);
            Some(places.len() as u32 - 1)
        });
        Ok((rows.collect(), self.gather_payload(&places)?))
    }
}

#[cfg(test)]
mod followed_tests;
#[cfg(test)]
mod tests;
